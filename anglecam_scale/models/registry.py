"""Named models with numbered versions, on any fsspec store. See docs/registry.md.

One file lists a name's versions and which is in use, so every change is a single atomic write.
That needs a file lock or a conditional write, and only disks and S3 have been tried.

    NAME/model.json        the versions, the order in which they were used, and the holdout
    NAME/weights/SHA256    a model file as `train` writes it
    NAME/data/SHA256.json  a challenger's photos, with the side, digest and label of each
    _work/NAME/            the lock and checkpoint of a run under way
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import platformdirs

from anglecam_scale.errors import UsageError
from anglecam_scale.models import weight_files
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import has_digest
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import replace_file

FORMAT_VERSION = 1
INDEX = "model.json"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_BUILT_IN = (weight_files.PUBLISHED, weight_files.BUNDLED)


@dataclass(frozen=True)
class Version:
    number: int
    sha256: str
    created: str
    note: str
    data: str | None = None  # the digest of the file that lists its photos and their labels
    settings: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)


@dataclass
class Model:
    name: str
    versions: list[Version] = field(default_factory=list)
    used: list[int] = field(default_factory=list)  # in the order of promotion; the last is current
    holdout: list[str] = field(default_factory=list)  # digests of photos, fixed once

    @property
    def current(self) -> Version:
        return self.versions[self.used[-1] - 1]

    def version(self, wanted: int | str) -> Version:
        """By its number, or by the 12 digits of its digest that a sweep records."""
        for version in self.versions:
            if str(wanted) in (str(version.number), version.sha256[:12]):
                return version
        raise UsageError(f"{self.name} has no version {wanted}. `models list` shows its versions.")


class Registry:
    def __init__(self, location: str | None = None) -> None:
        default = Path(platformdirs.user_data_dir("anglecam-scale"), "registry")
        self.store = Store(location or os.environ.get("ANGLECAM_REGISTRY") or str(default))

    def models(self) -> list[Model]:
        paths = (name.partition("/") for name in self.store.list())
        return [self.model(name) for name, _, rest in paths if rest == INDEX]

    def has(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and self.store.exists(f"{name}/{INDEX}")

    def model(self, name: str) -> Model:
        if not self.has(name):
            raise UsageError(f"{self.store.url} has no model {name}. `models list` shows them.")
        try:
            index = json.loads(self.store.read(f"{name}/{INDEX}"))
            if (found := index["format_version"]) > FORMAT_VERSION:
                raise UsageError(f"{name} has format {found}. Upgrade anglecam-scale to open it.")
            versions = [Version(**version) for version in index["versions"]]
            model = Model(name, versions, index["used"], index["holdout"])
            model.version(model.current.number)
        except (ValueError, LookupError, TypeError):
            raise UsageError(f"{self.store.url}/{name}/{INDEX} is damaged. Restore it.") from None
        return model

    def file(self, name: str, version: Version) -> Path:
        """A checked copy on this machine, which no later promotion touches."""
        copy = cache_entry(f"registry/{version.sha256}")
        if not has_digest(copy, version.sha256):
            stored = f"{name}/weights/{version.sha256}"
            content = self.store.read(stored) if self.store.exists(stored) else b""
            if hashlib.sha256(content).hexdigest() != version.sha256:
                raise UsageError(f"{self.store.url}/{stored} is missing or damaged. Restore it.")
            replace_file(copy, content)
        return copy

    def named(self, model: str) -> tuple[str, Path]:
        """The name and the file of NAME or NAME@VERSION."""
        name, pinned, version = model.partition("@")
        if not self.has(name):
            raise UsageError(
                f"There is no model {model}. Give {', '.join(_BUILT_IN)}, the path of a checkpoint "
                "or a name from `models list`."
            )
        found = self.model(name)
        return name, self.file(name, found.version(version) if pinned else found.current)

    def add(self, name: str, model: str) -> Version:
        """Stores whatever `--model` takes. Only a name's first version is put to use by this."""
        shown, file = weight_files.named(model) or self.named(model)
        _, sha256 = weight_files.keep_angle_model(file)
        with self.changing(name) as change:
            return change.add(file.read_bytes(), f"added from {shown}@{sha256[:12]}")

    def use(self, name: str, version: int | str) -> Version:
        self.file(name, chosen := self.model(name).version(version))
        with self.changing(name) as change:
            if change.model.current != chosen:
                change.model.used.append(chosen.number)
        return chosen

    def rollback(self, name: str) -> Version:
        """Back to the version that was in use before the current one."""
        self.model(name)
        with self.changing(name) as change:
            if len(change.model.used) < 2:
                raise UsageError(f"{name} was never at another version. Try `models use`.")
            change.model.used.pop()
            return change.model.current

    def folder(self, name: str, parent: str = "") -> Store:
        if not _NAME.fullmatch(name) or name in _BUILT_IN:
            raise UsageError(
                f"{name} cannot name a model. Use lower-case letters, digits, - and _, "
                f"and neither {' nor '.join(_BUILT_IN)}."
            )
        return Store(f"{self.store.url}/{parent}{name}")

    @contextmanager
    def changing(self, name: str) -> Iterator["Change"]:
        """All of the change takes effect, or none."""
        with sole_writer(store := self.folder(name)):
            change = Change(store, self.model(name) if self.has(name) else Model(name))
            yield change
            index = {"format_version": FORMAT_VERSION, **asdict(change.model)}
            store.write(INDEX, json.dumps(index, indent=2).encode())


@dataclass(frozen=True)
class Change:
    store: Store
    model: Model

    def add(self, weights: bytes, note: str, data: bytes | None = None, **details: Any) -> Version:
        version = Version(
            number=len(self.model.versions) + 1,
            sha256=self._keep("weights/{}", weights),
            created=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            note=note,
            data=self._keep("data/{}.json", data) if data else None,
            **details,
        )
        self.model.versions.append(version)
        self.model.used = self.model.used or [version.number]
        return version

    def _keep(self, pattern: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        self.store.write(pattern.format(digest), content)
        return digest
