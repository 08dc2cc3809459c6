"""Everything that decides a photo's result. One output never mixes two methods."""

from dataclasses import dataclass
from typing import Any

from anglecam_scale.errors import UsageError
from anglecam_scale.models.networks import Network
from anglecam_scale.storage import output
from anglecam_scale.storage.store import Store


@dataclass(frozen=True)
class Method:
    screen: Network
    model: Network
    keep_all: bool
    exact: bool
    fetch_size: str

    @property
    def weight_files(self) -> set[str]:
        return {*self.screen.weight_files, *self.model.weight_files}

    def record(self) -> dict[str, Any]:
        identity = {
            "actor": "liad",
            "model": self.model.sha256,
            "screen": self.screen.sha256,
            "keep_all": self.keep_all,
            "exact": self.exact,
            "fetch_size": self.fetch_size,
        }
        return {"model": self.model.version, "screen": self.screen.version, "identity": identity}

    def require_same(self, earlier: dict[str, Any], folder: str) -> None:
        now = self.record()
        differences = [
            f"{_shown(name, earlier)}, not {_shown(name, now)}"
            for name, value in now["identity"].items()
            if earlier["identity"].get(name) != value
        ]
        if differences:
            raise UsageError(
                f"{folder} was made with other settings: {'; '.join(differences)}.\n"
                "Use the same ones, or give another --out."
            )


def opened_record(store: Store, method: Method) -> dict[str, Any]:
    """The output's record, for a run with this method. Until there are results, any will do."""
    files = set(output.photo_files(store)) - {output.COLUMNS_FILE}
    if not store.exists(output.RECORD):
        if files or store.exists(output.CATALOGUE):
            raise UsageError(
                f"{store.url} has tables where a sweep puts its own, but no {output.RECORD}. "
                "Give another --out."
            )
        return {**method.record(), "runs": []}
    record = output.read_record(store)
    if files:
        method.require_same(record, store.url)
        return record
    return record | method.record()


def _shown(name: str, record: dict[str, Any]) -> str:
    value, flag = record.get(name, record["identity"].get(name)), f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return f"{flag} {'on' if value else 'off'}"
    return f"{flag} {value}"
