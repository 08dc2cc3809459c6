"""A shard's one file: the catalogue's word on each photo, joined with the photo's result."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale.biomes.strata import with_strata
from anglecam_scale.reasons import PASSING
from anglecam_scale.results import parquet, result_files
from anglecam_scale.results.result_files import Inspection
from anglecam_scale.sources.source import EXTRA_PREFIX
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.protocol import Actor, Notes
from anglecam_scale.sweep.catalogue import copies
from anglecam_scale.sweep.catalogue.catalogue_file import Shard

_DAMAGED = "damaged"


@dataclass(frozen=True)
class Tally:
    """Kept in the file's footer, so that it lands with the rows and is quick to read."""

    digest: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # by "status" or "status reason"
    columns: pa.Schema | None = None  # of the file, if there is one that can be read

    @property
    def is_damaged(self) -> bool:
        return self.digest == _DAMAGED

    def left(self, shard: Shard, retried: frozenset[str]) -> int:
        done = (n for key, n in self.counts.items() if key.removeprefix("failed ") not in retried)
        return max(shard.photos - sum(done), 0)


class ShardFiles:
    def __init__(self, store: Store, actor: type[Actor]) -> None:
        self._store, self._actor, self._part = store, actor, actor.part
        self._no_results = pl.DataFrame(actor.results.empty_table())
        self._schemas: dict[bytes, pa.Schema] = {}

    def tallies(self, names: list[str], files: Inspection) -> list[Tally]:
        def read(name: str) -> Tally:
            if name not in files.own or name in files.damaged:
                return Tally(_DAMAGED if name in files.own else "")
            with self._store.open(name) as file:
                columns = pq.read_schema(file)
            notes = (columns.metadata or {}).get(parquet.NOTES_KEY.encode())
            if notes is None and name != self._part.columns_file:  # another program rewrote it
                return Tally(_DAMAGED)
            return Tally(**json.loads(notes or "{}"), columns=self._shared(columns))

        with ThreadPoolExecutor(1 if self._store.is_local else 32) as pool:
            return list(pool.map(read, names))

    def digests(self, shards: list[Shard], notes: Notes | None = None) -> dict[int, str]:
        """What each shard's tally would say after a write."""
        noted = (notes or self._actor.notes(self._store)).digests([x.number for x in shards])
        return {shard.number: shard.digest + noted[shard.number] for shard in shards}

    def results(self, shard: int) -> pl.DataFrame:
        content = result_files.read_intact(self._store, self._part.shard_file(shard))
        return self.results_in(pl.read_parquet(content))

    def results_in(self, stored: pl.DataFrame) -> pl.DataFrame:
        """From the table's columns back to the actor's."""
        # Earlier files lack `tilted`, unless it is among the user's own columns, which come last.
        if "tilted" not in takewhile(lambda name: name != "liad", stored.columns):
            stored = stored.with_columns(tilted=pl.lit(None, pl.Boolean))
        stored = with_fields(stored, self._no_results.schema)
        return with_columns(stored, "sha256").with_columns(
            exif_observed_on=pl.when("date_from_exif").then("observed_on"),
            exif_latitude=pl.when("position_from_exif").then("latitude"),
            exif_longitude=pl.when("position_from_exif").then("longitude"),
        )[self._no_results.columns]

    def write(self, shard: Shard, listed: pa.Table, results: list[pl.DataFrame]) -> Tally:
        """Under the catalogue's present names. A photo's last result is the one that counts."""
        notes, names = self._actor.notes(self._store), self._no_results.columns
        whole = pl.concat([self._no_results, *(x[names] for x in results)], how="vertical_relaxed")
        rows = _joined(listed, whole.unique("photo_id", keep="last"), notes)
        key = pl.concat_str("status", "reason", separator=" ", ignore_nulls=True)
        counts = dict(rows.filter(~pl.col("dropped")).group_by(key).len().iter_rows())
        digest, table = self.digests([shard], notes)[shard.number], self._table(rows)
        footer = {parquet.NOTES_KEY: json.dumps({"digest": digest, "counts": counts})}
        content = parquet.encoded(table.replace_schema_metadata(footer))
        self._store.write(self._part.shard_file(shard.number), content)
        return Tally(digest, counts, self._shared(table.schema))

    def blank(self, catalogue_schema: pa.Schema) -> pa.Table:
        """The table's columns, with no rows."""
        notes = self._actor.notes(self._store)
        return self._table(_joined(catalogue_schema.empty_table(), self._no_results, notes))

    def _shared(self, columns: pa.Schema) -> pa.Schema:
        """A copy for each of thousands of files would fill the memory."""
        columns = columns.remove_metadata()
        return self._schemas.setdefault(columns.serialize().to_pybytes(), columns)

    def _table(self, rows: pl.DataFrame) -> pa.Table:
        rows = with_strata(_with_exif(rows), self._store).with_columns(
            will_retry=pl.col("reason").is_in(sorted(PASSING)).fill_null(False)
        )
        rows, schema = rows.sort("species", "photo_id"), self._part.schema
        table = rows.select(schema.names).to_arrow().cast(schema)
        taken = set(schema.names)
        for column in (column for column in rows.columns if column.startswith(EXTRA_PREFIX)):
            own = column.removeprefix(EXTRA_PREFIX)
            while own.lower() in taken:
                own = f"user_{own}"
            taken.add(own.lower())
            values = rows[column].to_arrow(compat_level=pl.CompatLevel.oldest())
            table = table.append_column(own, values)
        return table


def _joined(listed: pa.Table, results: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    # The result of a file that has since changed no longer counts.
    rows = pl.DataFrame(listed).join(results, on=["photo_id", "stamp"], nulls_equal=True)
    rows = with_columns(rows, "duplicate_of", "disputed")
    for fact, columns in copies.FACTS.items() if rows["disputed"].count() else ():
        is_disputed = pl.col("disputed").str.contains(fact, literal=True).fill_null(False)
        rows = rows.with_columns(pl.when(~is_disputed).then(pl.col(columns)))
    return notes.applied(rows)


def with_columns(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    """For those that format 1 lacks."""
    return rows.with_columns(pl.lit(None, pl.String).alias(x) for x in names if x not in rows)


def with_fields(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """For those that the collars of formats 1 and 2 lack."""
    for name, kind in schema.items():
        if isinstance(kind, pl.List) and kind.inner == pl.Struct and rows.schema[name] != kind:
            rows = rows.with_columns(pl.Series(name, rows[name].to_list(), kind))
    return rows


def _with_exif(rows: pl.DataFrame) -> pl.DataFrame:
    """EXIF is used, and kept, only where the catalogue is silent."""
    dated = pl.col("observed_on").is_not_null() | pl.col("month").is_not_null()
    placed = pl.col("latitude").is_not_null() & pl.col("longitude").is_not_null()
    exif_placed = ~placed & pl.col("exif_latitude").is_not_null()
    return rows.with_columns(
        date_from_exif=~dated & pl.col("exif_observed_on").is_not_null(),
        observed_on=pl.when(dated).then("observed_on").otherwise("exif_observed_on"),
        position_from_exif=exif_placed,
        latitude=pl.when(exif_placed).then("exif_latitude").otherwise("latitude"),
        longitude=pl.when(exif_placed).then("exif_longitude").otherwise("longitude"),
        coordinate_uncertainty_m=pl.when(~exif_placed).then("coordinate_uncertainty_m"),
    )
