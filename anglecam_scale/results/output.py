"""The layout of a sweep's folder, and its record of how it was made."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import SCHEMAS
from anglecam_scale.storage.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 3
RECORD = "sweep.json"


@dataclass(frozen=True)
class Part:
    """One actor's share of the folder. No actor writes to another's."""

    actor: str
    folder: str
    catalogue: str

    @cached_property
    def schema(self) -> "pa.Schema":
        """The table's own columns, as schemas/ defines them."""
        import duckdb

        with duckdb.connect() as db:
            db.execute((SCHEMAS / f"{self.folder}.sql").read_text(encoding="utf-8"))
            [(table,)] = db.sql("SHOW TABLES").fetchall()
            return db.table(table).to_arrow_table().schema

    @property
    def columns_file(self) -> str:
        """It has no rows, and lets any reader open the table before the first shard lands."""
        return f"{self.folder}/columns.parquet"

    def shard_file(self, shard: int) -> str:
        return f"{self.folder}/shard-{shard:06d}.parquet"

    def owns(self, name: str) -> bool:
        return bool(re.fullmatch(rf"{self.folder}/(columns|shard-[0-9]{{6}})\.parquet", name))

    def shards(self, store: Store) -> set[int]:
        """Those that have a file."""
        return {int(name[-14:-8]) for name in self.files(store) if name != self.columns_file}

    def files(self, store: Store) -> list[str]:
        return list(filter(self.owns, store.list(self.folder)))

    def record_in(self, whole: dict[str, Any]) -> dict[str, Any] | None:
        """None if this actor has not run here. The leaf-angle actor's keys are at the top."""
        own = whole if self == LIAD else whole.get(self.actor, {})
        return own if "identity" in own else None

    def update_record(self, store: Store, **own: Any) -> None:
        whole = read_record(store) if store.exists(RECORD) else {}
        changes = own if self == LIAD else {self.actor: whole.get(self.actor, {}) | own}
        write_record(store, whole | changes)


LIAD = Part("liad", "photos", "catalogue.parquet")
MAIZE = Part("maize", "maize", "maize-catalogue.parquet")
PARTS = {part.actor: part for part in (LIAD, MAIZE)}

PHOTOS, CATALOGUE, COLUMNS_FILE = LIAD.folder, LIAD.catalogue, LIAD.columns_file
shard_file = LIAD.shard_file


def actors_record(store: Store, part: Part) -> dict[str, Any]:
    if (own := part.record_in(read_record(store))) is None:
        raise UsageError(
            f"{store.url} has no results of --actor {part.actor}. "
            "Sweep with that actor first, or give another folder."
        )
    return own


def read_record(store: Store) -> dict[str, Any]:
    if not store.exists(RECORD):
        why = f"it has no {RECORD}" if not store.is_local or store.exists("") else "no such folder"
        raise UsageError(
            f"{store.url} is not the output of a sweep: {why}.\n"
            "Give the folder that `anglecam-scale sweep` had as --out."
        )
    try:
        record: dict[str, Any] = json.loads(store.read(RECORD))
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(
            f"{store.url}/{RECORD} was not written by a sweep, or is damaged. "
            "Restore it, or choose another folder."
        ) from None
    if version > FORMAT_VERSION:
        raise UsageError(f"{store.url} has format {version}. Upgrade anglecam-scale to open it.")
    return record


def write_record(store: Store, record: dict[str, Any]) -> None:
    text = json.dumps(record | {"format_version": FORMAT_VERSION}, indent=2, default=str)
    store.write(RECORD, f"{text}\n".encode())
