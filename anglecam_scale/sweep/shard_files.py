"""A shard's one file: the catalogue's word on each photo, joined with the photo's result."""

import io
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale.errors import UsageError
from anglecam_scale.reasons import PASSING
from anglecam_scale.sources.source import EXTRA_PREFIX
from anglecam_scale.storage import output
from anglecam_scale.storage.schema import photo_schema
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.catalogue import Shard
from anglecam_scale.sweep.records import RESULT
from anglecam_scale.sweep.strata import with_strata

_TALLY_KEY = b"anglecam_scale"


@dataclass(frozen=True)
class Tally:
    """Kept in the file's footer, so that it lands with the rows and is quick to read."""

    digest: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # by "status" or "status reason"

    def left(self, shard: Shard, retried: frozenset[str]) -> int:
        done = (n for key, n in self.counts.items() if key.removeprefix("failed ") not in retried)
        return max(shard.photos - sum(done), 0)


def tallies(store: Store, shards: list[Shard]) -> dict[int, Tally]:
    present = set(output.photo_files(store))

    def read(shard: Shard) -> Tally:
        if (name := output.shard_file(shard.number)) not in present:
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


def commit(store: Store, shard: Shard, listed: pa.Table, new: list[pa.Table]) -> Tally:
    """Replaces the file with its earlier results and `new`, under the catalogue's present names."""
    catalogue = pl.DataFrame(listed)
    results = pl.concat([_earlier_results(store, shard.number), *map(pl.DataFrame, new)])
    # The result of a file that has since changed no longer counts.
    rows = catalogue.join(
        results.unique("photo_id", keep="last"), on=["photo_id", "stamp"], nulls_equal=True
    )
    key = pl.concat_str("status", "reason", separator=" ", ignore_nulls=True)
    tally = Tally(shard.digest, Counter(rows.filter(~pl.col("dropped")).select(key).to_series()))
    _write(store, output.shard_file(shard.number), rows, {_TALLY_KEY: json.dumps(vars(tally))})
    return tally


def write_columns_file(store: Store, catalogue_schema: pa.Schema) -> None:
    nothing = pl.DataFrame(catalogue_schema.empty_table())
    rows = nothing.join(pl.DataFrame(RESULT.empty_table()), on=["photo_id", "stamp"])
    _write(store, output.COLUMNS_FILE, rows, {})


def _earlier_results(store: Store, shard: int) -> pl.DataFrame:
    try:
        rows = pl.read_parquet(io.BytesIO(store.read(output.shard_file(shard))))
    except FileNotFoundError:
        return pl.DataFrame(RESULT.empty_table())
    return rows.with_columns(
        exif_observed_on=pl.when("date_from_exif").then("observed_on"),
        exif_latitude=pl.when("position_from_exif").then("latitude"),
        exif_longitude=pl.when("position_from_exif").then("longitude"),
    ).select(RESULT.names)


def _write(store: Store, name: str, rows: pl.DataFrame, footer: dict[bytes, str]) -> None:
    rows = with_strata(_with_exif(rows)).with_columns(
        will_retry=pl.col("reason").is_in(sorted(PASSING)).fill_null(False)
    )
    schema = photo_schema()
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
    encoded = io.BytesIO()
    pq.write_table(table.replace_schema_metadata(footer), encoded, compression="zstd")
    store.write(name, encoded.getvalue())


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
