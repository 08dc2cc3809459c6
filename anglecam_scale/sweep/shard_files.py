"""A shard's one file: the catalogue's word on each photo, joined with the photo's result."""

import io
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale.biomes.strata import with_strata
from anglecam_scale.errors import UsageError
from anglecam_scale.reasons import PASSING
from anglecam_scale.sources.source import EXTRA_PREFIX
from anglecam_scale.storage import output, parquet
from anglecam_scale.storage.schema import maize_schema, photo_schema
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.catalogue import Shard
from anglecam_scale.sweep.maize_notes import MaizeNotes, read_notes
from anglecam_scale.sweep.records import MAIZE_RESULT, RESULT

_TALLY_KEY = b"anglecam_scale"
_RESULTS = {output.LIAD: RESULT, output.MAIZE: MAIZE_RESULT}
_SCHEMAS = {output.LIAD: photo_schema, output.MAIZE: maize_schema}


@dataclass(frozen=True)
class Tally:
    """Kept in the file's footer, so that it lands with the rows and is quick to read."""

    digest: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # by "status" or "status reason"

    def left(self, shard: Shard, retried: frozenset[str]) -> int:
        done = (n for key, n in self.counts.items() if key.removeprefix("failed ") not in retried)
        return max(shard.photos - sum(done), 0)


def tallies(store: Store, shards: list[Shard]) -> dict[int, Tally]:
    present = {name for part in {shard.part for shard in shards} for name in part.files(store)}

    def read(shard: Shard) -> Tally:
        if (name := shard.file) not in present:
            return Tally()
        with store.open(name) as file:
            try:
                return Tally(**json.loads(pq.read_metadata(file).metadata[_TALLY_KEY]))
            except (pa.ArrowInvalid, KeyError, TypeError):
                raise UsageError(
                    f"{store.url}/{name} is damaged, or was rewritten by another program.\n"
                    "Restore it, or delete it and rerun the sweep to measure its photos again."
                ) from None

    with ThreadPoolExecutor(1 if store.is_local else 32) as pool:
        return dict(zip((shard.number for shard in shards), pool.map(read, shards), strict=True))


def digests(store: Store, shards: list[Shard]) -> dict[int, str]:
    """What each shard's tally would say after a commit."""
    return _digests(shards, _notes(store, shards[0].part)) if shards else {}


def commit(store: Store, shard: Shard, listed: pa.Table, new: list[pa.Table]) -> Tally:
    """Replaces the file with its earlier results and `new`, under the catalogue's present names."""
    notes = _notes(store, shard.part)
    results = pl.concat([_earlier_results(store, shard), *map(pl.DataFrame, new)])
    rows = _joined(listed, results.unique("photo_id", keep="last"), notes)
    key = pl.concat_str("status", "reason", separator=" ", ignore_nulls=True)
    counts = Counter(rows.filter(~pl.col("dropped")).select(key).to_series())
    tally = Tally(_digests([shard], notes)[shard.number], counts)
    _write(store, shard.file, shard.part, rows, {_TALLY_KEY: json.dumps(vars(tally))})
    return tally


def write_columns_file(
    store: Store, catalogue_schema: pa.Schema, part: output.Part = output.LIAD
) -> None:
    nothing = pl.DataFrame(_RESULTS[part].empty_table())
    rows = _joined(catalogue_schema.empty_table(), nothing, _notes(store, part))
    _write(store, part.columns_file, part, rows, {})


def _notes(store: Store, part: output.Part) -> MaizeNotes | None:
    return read_notes(store) if part == output.MAIZE else None


def _digests(shards: list[Shard], notes: MaizeNotes | None) -> dict[int, str]:
    noted = notes.digests([shard.number for shard in shards]) if notes else {}
    return {shard.number: shard.digest + noted.get(shard.number, "") for shard in shards}


def _joined(listed: pa.Table, results: pl.DataFrame, notes: MaizeNotes | None) -> pl.DataFrame:
    # The result of a file that has since changed no longer counts.
    rows = pl.DataFrame(listed).join(results, on=["photo_id", "stamp"], nulls_equal=True)
    return notes.applied(rows) if notes else rows


def _earlier_results(store: Store, shard: Shard) -> pl.DataFrame:
    columns = _RESULTS[shard.part]
    try:
        rows = pl.read_parquet(io.BytesIO(store.read(shard.file)))
    except FileNotFoundError:
        return pl.DataFrame(columns.empty_table())
    return rows.with_columns(
        exif_observed_on=pl.when("date_from_exif").then("observed_on"),
        exif_latitude=pl.when("position_from_exif").then("latitude"),
        exif_longitude=pl.when("position_from_exif").then("longitude"),
    ).select(columns.names)


def _write(
    store: Store, name: str, part: output.Part, rows: pl.DataFrame, footer: dict[bytes, str]
) -> None:
    rows = with_strata(_with_exif(rows), store).with_columns(
        will_retry=pl.col("reason").is_in(sorted(PASSING)).fill_null(False)
    )
    schema = _SCHEMAS[part]()
    rows = rows.sort("species", "photo_id")
    table = rows.select(schema.names).to_arrow().cast(schema)
    taken = set(schema.names)
    for column in (column for column in rows.columns if column.startswith(EXTRA_PREFIX)):
        own = column.removeprefix(EXTRA_PREFIX)
        while own.lower() in taken:
            own = f"user_{own}"
        taken.add(own.lower())
        table = table.append_column(
            own, rows[column].to_arrow(compat_level=pl.CompatLevel.oldest())
        )
    store.write(name, parquet.encoded(table.replace_schema_metadata(footer)))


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
