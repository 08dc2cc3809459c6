"""Gives an output's rows the biomes of another map. No photo is fetched and no model runs."""

import io
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale.biomes import strata
from anglecam_scale.biomes.choice import KOPPEN, Choice, read_choice, write_choice
from anglecam_scale.biomes.map_files import BIOME_FIELD, MapFile, resolve_map
from anglecam_scale.biomes.maps import BiomeMap
from anglecam_scale.errors import UsageError
from anglecam_scale.progress import reporting, say
from anglecam_scale.results import output, parquet, result_files
from anglecam_scale.storage.filesystems import printable
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store

MAX_COAST_KM = 500
_LABELS = ("biome", "biome_scheme")
_READ = ("latitude", "longitude", "coordinate_uncertainty_m", "climate", "dropped")

Location = str | os.PathLike[str]


@dataclass
class Relabelling:
    scheme: str
    coast_km: float
    warnings: list[str]
    rewritten_files: int = 0
    biomes: Counter[str] = field(default_factory=Counter)  # rows in each
    # Rows with no biome, by cause.
    unplaced: int = 0
    vague: int = 0
    off_the_map: int = 0


def relabel_biomes(
    folder: Location,
    map: Location,
    *,
    field: str | None = None,
    legend: Location | None = None,
    layer: str | None = None,
    crs: str | None = None,
    coast_km: float | None = None,
) -> Relabelling:
    """`map` is "resolve", "koppen" or a file. Later sweeps into `folder` use it too.

    Each file is replaced whole, so an interrupted call is finished by calling again.
    """
    store = Store(os.fspath(folder))
    output.read_record(store)
    if coast_km is not None and not 0 <= coast_km <= MAX_COAST_KM:
        raise UsageError(f"--coast-km cannot be {coast_km:g}. Give 0 to {MAX_COAST_KM}.")
    file = MapFile(Path(map).expanduser(), field, Path(legend) if legend else None, layer, crs)
    name = map.lower().replace("ö", "o") if isinstance(map, str) else ""
    with reporting() as warnings, sole_writer(store):
        before = read_choice(store)
        say("Reading the map")
        choice, biome_map = _opened(name, file, coast_km)
        if biome_map and choice.kind == "own":
            store.write(choice.copy_name, biome_map.encoded())
        write_choice(store, choice)
        if before.kind == "own" and before.sha256 != choice.sha256:
            with suppress(FileNotFoundError), store.explained("read"):
                store.fs.rm_file(store.path(before.copy_name))
        done = Relabelling(choice.scheme, choice.coast_km, warnings)
        files = [name for part in output.PARTS.values() for name in part.files(store)]
        for number, shard in enumerate(files):
            say(f"Relabelling: {number:,} of {len(files):,} files")
            _relabel(store, shard, choice, biome_map, done)
    return done


def _opened(name: str, file: MapFile, coast_km: float | None) -> tuple[Choice, BiomeMap | None]:
    given = vars(file) | {"coast-km": coast_km}
    allowed = {"koppen": ["path"], "resolve": ["path", "field", "coast-km"]}.get(name, given)
    if extra := [key for key, value in given.items() if value is not None and key not in allowed]:
        raise UsageError(f"--map {name} takes no --{extra[0]}. Leave it out.")
    if name == "koppen":
        return KOPPEN, None
    if name == "resolve":
        field = (file.field or BIOME_FIELD).upper()
        found = resolve_map(field)
        scheme = "resolve-2017" if field == BIOME_FIELD else f"resolve-2017-{field.lower()}"
        choice = Choice(kind="resolve", scheme=scheme, field=field)
    else:
        found, origin = file.read(), printable(file.path.name)
        scheme = f"{Path(origin).stem}@{found.sha256[:12]}"
        choice = Choice(kind="own", scheme=scheme, field=file.field, origin=origin)
    by_default = {"only_by_the_sea": choice.kind == "own" and found.is_regional()}
    coast = by_default if coast_km is None else {"coast_km": coast_km}
    return choice.model_copy(update={**coast, "sha256": found.sha256}), found


def _relabel(
    store: Store, name: str, choice: Choice, biome_map: BiomeMap | None, done: Relabelling
) -> None:
    try:
        file = pq.ParquetFile(io.BytesIO(result_files.read_intact(store, name)))
        rows = pl.DataFrame(file.read([*_READ, *_LABELS], use_threads=False))
        labelled = strata.with_biomes(rows.select(_READ), choice, biome_map)
        _count(labelled, done)
        if labelled.select(_LABELS).equals(rows.select(_LABELS)):
            return
        table = file.read(use_threads=False)
    except (pa.ArrowException, OSError, pl.exceptions.ColumnNotFoundError):
        raise UsageError(
            f"{store.url}/{name} is damaged, or was not written by a sweep.\n"
            "Restore it or move it away, and rerun."
        ) from None
    for label in _LABELS:
        index = table.schema.get_field_index(label)
        column = table.field(index)
        table = table.set_column(index, column, labelled[label].to_arrow().cast(column.type))
    store.write(name, parquet.encoded(table))
    done.rewritten_files += 1


def _count(rows: pl.DataFrame, done: Relabelling) -> None:
    rows = rows.filter(~pl.col("dropped"))
    done.biomes.update(dict(rows["biome"].drop_nulls().value_counts().iter_rows()))
    blank = rows.filter(pl.col("biome").is_null())
    placed = blank.drop_nulls(["latitude", "longitude"])
    vague = len(placed.filter(strata.IS_VAGUE))
    done.unplaced += len(blank) - len(placed)
    done.vague += vague
    done.off_the_map += len(placed) - vague
