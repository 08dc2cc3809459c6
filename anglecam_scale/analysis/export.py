"""An output's views as CSV files, and its mean angles as a map."""

import os
from pathlib import Path

from duckdb import DuckDBPyConnection

from anglecam_scale.analysis.products import Location, destination, save_csv
from anglecam_scale.analysis.provenance import Provenance
from anglecam_scale.analysis.query import connect, explained_errors
from anglecam_scale.errors import UsageError
from anglecam_scale.sources.database import identifier
from anglecam_scale.storage import output
from anglecam_scale.storage.store import Store

# The first of each is the one for a single file.
SUMMARIES = {
    output.LIAD: (
        *("by_species_biome_season", "by_species", "by_biome", "by_season"),
        *("biome_contrasts", "season_contrasts", "funnel"),
    ),
    output.MAIZE: ("maize_plots", "maize_plants", "maize_genotypes"),
}
_MAP_NAME = "mean_angle.tif"


def export(
    folder: Location,
    out: Location | None = None,
    *,
    views: str | list[str] | None = None,
    cell_deg: float | None = None,
    species: str | None = None,
) -> list[Path]:
    """`out` is a .csv for one view, a .tif for the map, or a folder. Returns the files written.

    With no `views`, a folder gets the summaries, and the map if any measured photo has a place.
    """
    store = Store(os.fspath(folder))
    provenance, target = Provenance.of(store), destination(store, out, "export")
    asked = [views] if isinstance(views, str) else list(views or [])
    usual = [view for part in provenance.records for view in SUMMARIES[part]] or ["by_species"]
    is_map_asked = cell_deg is not None or species is not None
    map_file: Path | None
    with connect(store.url) as db, explained_errors():
        asked = [_view(db, name) for name in asked]
        match target.suffix.lower():
            case ".csv":
                if len(asked) > 1 or is_map_asked:
                    raise UsageError("A .csv file holds one view and no map. Give a folder.")
                tables, map_file = {(asked or usual)[0]: target}, None
            case ".tif" | ".tiff":
                if asked:
                    raise UsageError("A .tif file holds no view. Give a .csv file or a folder.")
                tables, map_file, is_map_asked = {}, target, True
            case ".xlsx" | ".xls" | ".json" | ".parquet" | ".tsv" | ".gz" | ".png" | ".shp":
                raise UsageError(f"Cannot write {target.name}. Give a .csv, a .tif or a folder.")
            case _:
                tables = {view: target / f"{view}.csv" for view in asked or usual}
                map_file = target / _MAP_NAME if is_map_asked or not asked else None
        files = []
        if map_file:
            from anglecam_scale.analysis.angle_map import save_angle_map

            if save_angle_map(db, provenance, map_file, cell_deg, species):
                files.append(map_file)
            elif is_map_asked:
                raise UsageError(
                    f"No measured photo{f' of {species!r}' if species else ''} has a position that "
                    "fits a cell.\nSee the view `by_species`, or give a larger --cell-deg."
                )
        csvs = [save_csv(db.sql(f"FROM {identifier(view)}"), tables[view]) for view in tables]
    return csvs + files


def _view(db: DuckDBPyConnection, name: str) -> str:
    known = [view for (view,) in db.sql("SHOW TABLES").fetchall()]
    if name.lower() not in known:
        raise UsageError(f"There is no view {name!r}. Give one of: {', '.join(known)}.")
    return name.lower()
