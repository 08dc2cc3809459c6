"""The photos of an earlier sweep, fetched again under the rules of that sweep."""

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.reasons import PASSING, Failure, PhotoError
from anglecam_scale.results import output, result_files
from anglecam_scale.results.exclusions import Lookup
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.catalogue.catalogue_file import CatalogueFile, fullest_copy
from anglecam_scale.sweep.loader import Loader, Row
from anglecam_scale.sweep.settings import load_settings
from anglecam_scale.sweep.shard_files import with_columns, with_fields


def loader_for(
    record: dict[str, Any], photo_base_url: str | None, allow_private_hosts: bool
) -> Loader:
    options = {"photo_base_url": photo_base_url, "allow_private_hosts": allow_private_hosts}
    settings = load_settings(None, options | {"fetch_size": record["identity"]["fetch_size"]})
    return Loader(settings.access(record["runs"]), threads=1)


class ChangedError(UsageError):
    def __init__(self, photo_id: str) -> None:
        super().__init__(f"{photo_id} has changed since it was measured. Rerun the sweep.")


def fetched_again(loader: Loader, row: Row, sizes: tuple[str, ...]) -> bytes:
    try:
        return loader.one(row, sizes)
    except PhotoError as error:
        kind = UnavailableError if error.reason in PASSING else UsageError
        moved = " If it has moved, sweep its new place." * (error.reason == Failure.NOT_FOUND)
        raise kind(f"Cannot read {row['photo_id']} again: {error.detail}.{moved}") from None


class MaizePhotos:
    def __init__(
        self, folder: str, photo_base_url: str | None = None, allow_private_hosts: bool = False
    ) -> None:
        self.store = Store(folder)
        self.record = output.actors_record(self.store, output.MAIZE)
        self._loader = loader_for(self.record, photo_base_url, allow_private_hosts)

    def shards(self) -> Iterator[pl.DataFrame]:
        """The table's rows, with the catalogue's word on where it is."""
        store, part = self.store, output.MAIZE
        with tempfile.TemporaryDirectory() as scratch:
            present = set(part.files(store))
            if not (file := fullest_copy(store, part, Path(scratch))):
                if present - {part.columns_file}:
                    raise result_files.damage(store, [part.catalogue])
                return
            catalogue = CatalogueFile(file)
            for shard in (n for n in catalogue.shards if part.shard_file(n) in present):
                rows = pl.read_parquet(result_files.read_intact(store, part.shard_file(shard)))
                listed = pl.DataFrame(catalogue.whereabouts(shard)).drop("stamp", "dropped", "host")
                rows = with_columns(rows, "duplicate_of").select(part.schema.names)
                rows = with_fields(rows, pl.Schema(part.schema))
                yield rows.filter(~pl.col("dropped")).drop("uri").join(listed, on="photo_id")

    def doubtful_first(self, count: int | None) -> Iterator[Row]:
        """Those that count: the `count` least confident, or all of them in any order."""
        is_shown = (pl.col("status") != "failed") & pl.col("duplicate_of").is_null()
        is_excluded = pl.col("photo_id", "sha256").is_in(Lookup.in_force(self.store).keys("maize"))
        is_shown &= ~pl.any_horizontal(is_excluded.fill_null(False))
        shards = (rows.filter(is_shown) for rows in self.shards())
        if count is None:
            yield from (row for rows in shards for row in rows.iter_rows(named=True))
            return
        if count < 1:
            raise UsageError("Give a count of 1 or more.")
        # By the model's confidence, so that correcting a photo does not move it.
        confidence = pl.col("model_collars").list.first().struct.field("confidence")
        kept: list[pl.DataFrame] = []
        for rows in shards:
            kept = [pl.concat([*kept, rows]).sort(confidence, "photo_id").head(count)]
        yield from (row for rows in kept for row in rows.iter_rows(named=True))

    def file(self, row: Row) -> bytes:
        """The very file that was measured, since points mean nothing on another."""
        data = fetched_again(self._loader, row, self._loader.large_sizes)
        if hashlib.sha256(data).hexdigest() != row["sha256"]:
            raise ChangedError(row["photo_id"])
        return data
