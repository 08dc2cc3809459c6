"""Files for papers and models: views and SQL as tables, the report's figures, and a GeoTIFF."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from duckdb import DuckDBPyConnection, DuckDBPyRelation, StatementType

from anglecam_scale.analysis import grid
from anglecam_scale.analysis.products import Location, destination, save_csv, save_parquet
from anglecam_scale.analysis.provenance import Provenance
from anglecam_scale.errors import UsageError
from anglecam_scale.results import output
from anglecam_scale.results.connection import (
    EXAMPLE,
    connect,
    explained_errors,
    view_hint,
    view_names,
)
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.url_secrets import public, without_folders
from anglecam_scale.sweep.catalogue.intake import IS_PUBLISHED
from anglecam_scale.tables.database import identifier

# The first of each is the one for a single file.
SUMMARIES = {
    output.LIAD: (
        *("by_species_biome_season", "by_species", "by_biome", "by_season"),
        *("biome_contrasts", "season_contrasts", "funnel"),
    ),
    output.MAIZE: (
        *("maize_plots", "maize_plants", "maize_leaves"),
        *("maize_genotypes", "maize_genotype_days"),
    ),
}
_TABLES = {"csv": save_csv, "parquet": save_parquet}
_FIGURES = ("pdf", "svg", "png")
_RASTERS = ("tif", "tiff")
# With any other ending, such as in `tables.v2`, a path is a folder.
_NOT_WRITTEN = """xlsx xls ods json geojson tsv txt gz zip shp gpkg nc rds feather html docx pptx
    jpg jpeg gif webp bmp eps ps emf ai svgz pq""".split()  # noqa: SIM905
_KINDS = "Give a .csv, .parquet, .pdf, .svg, .png or .tif file, or a folder."
_IDS = {"photo_id", "observation_id", "plant"}


@dataclass
class _Order:
    """What was asked for."""

    views: list[str]
    sql: str | None
    figures: list[str]
    has_map_options: bool


@dataclass
class _Plan:
    """Where each thing goes."""

    views: dict[str, Path] = field(default_factory=dict)
    answer: Path | None = None
    figures: Path | None = None  # in a folder, each gets its own name
    raster: Path | None = None


def export(
    folder: Location,
    out: Location | None = None,
    *,
    views: str | list[str] | None = None,
    sql: str | None = None,
    figures: str | list[str] | None = None,
    file_format: str | None = None,
    cell_deg: float | None = None,
    species: str | None = None,
) -> list[Path]:
    """`out` is a file, whose ending says what it holds, or a folder. Returns the files written.

    With nothing named, a folder gets the summaries, and the map if any measured photo has a place.
    With a `file_format` of pdf, svg or png, it gets every figure instead.
    """
    store = Store(os.fspath(folder))
    provenance, target = Provenance.of(store), destination(store, out, "export")
    usual = [view for part in provenance.records for view in SUMMARIES[part]] or ["by_species"]
    kind, file_format = target.suffix.lower()[1:], file_format and file_format.lower()
    is_folder = kind not in (*_TABLES, *_FIGURES, *_RASTERS)
    if kind in _NOT_WRITTEN and not target.is_dir():
        raise UsageError(f"Cannot write {target.name}. {_KINDS}")
    if file_format not in (None, *((*_TABLES, *_FIGURES) if is_folder else [kind])):
        raise UsageError(f"--format {file_format} does not suit {target.name}. {_KINDS}")
    grid.check_cell(cell_deg)
    with connect(store.url) as db, explained_errors(db):
        asked = [_view(db, name) for name in _listed(views)]
        order = _Order(asked, sql, _listed(figures), cell_deg is not None or species is not None)
        if is_folder:
            plan = _in_folder(order, target, file_format, usual)
        else:
            plan = _in_file(order, target, kind, usual[0])
        needs_map = order.has_map_options or kind in _RASTERS
        if list(provenance.records) == [output.MAIZE]:
            _refuse_leaf_angles(store, plan.views, needs_map)
        tables = {file: _rows(db, view) for view, file in plan.views.items()}
        tables |= {plan.answer: _answer(db, sql or "")} if plan.answer else {}
        _keep_out_of_results(store, tables)
        pictures = []
        # Both are imported late, since a table needs neither GDAL nor Matplotlib.
        if plan.raster:
            from anglecam_scale.analysis.angle_map import save_angle_map

            if save_angle_map(db, provenance, plan.raster, cell_deg, species):
                pictures.append(plan.raster)
            elif needs_map:
                raise UsageError(grid.why_empty(db, species))
        if plan.figures:
            from anglecam_scale.analysis.export_figures import chosen_figures, save

            drawn = chosen_figures(db, provenance, order.figures, cell_deg, species)
            pictures += save(drawn, plan.figures, is_folder)
        saved = [_TABLES[file.suffix.lower()[1:]](rows, file) for file, rows in tables.items()]
    return saved + pictures


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _in_file(order: _Order, file: Path, kind: str, usual_view: str) -> _Plan:
    n_tables = len(order.views) + (order.sql is not None)
    if kind in _TABLES:
        if n_tables > 1 or order.figures or order.has_map_options:
            raise UsageError(
                f"A .{kind} file holds one view or query, and no figure or map. Give a folder."
            )
        view = (order.views or [usual_view])[0]
        return _Plan({view: file}) if order.sql is None else _Plan(answer=file)
    if n_tables:
        raise UsageError(f"A .{kind} file holds no view. Give a .csv, a .parquet or a folder.")
    if kind in _RASTERS and order.figures:
        raise UsageError(f"A .{kind} file holds the map's data. For a figure, give a .png file.")
    if kind != "pdf" and len(order.figures) > 1:
        raise UsageError(f"A .{kind} file holds one figure. Give a .pdf file or a folder.")
    return _Plan(raster=file) if kind in _RASTERS else _Plan(figures=file)


def _in_folder(order: _Order, folder: Path, file_format: str | None, usual: list[str]) -> _Plan:
    has_figures = bool(order.figures) or file_format in _FIGURES
    is_usual = not (order.views or order.sql is not None or has_figures)
    if file_format in _TABLES and has_figures and not order.views and order.sql is None:
        raise UsageError(f"A figure cannot be {file_format}. Give --format pdf, svg or png.")
    table = file_format if file_format in _TABLES else "csv"
    figure = file_format if file_format in _FIGURES else "pdf"
    has_raster = is_usual or (order.has_map_options and not has_figures)
    return _Plan(
        {view: folder / f"{view}.{table}" for view in (usual if is_usual else order.views)},
        None if order.sql is None else folder / f"query.{table}",
        folder / f"figures.{figure}" if has_figures else None,
        folder / "mean_angle.tif" if has_raster else None,
    )


def _keep_out_of_results(store: Store, files: Iterable[Path]) -> None:
    """Other programs read every Parquet file in these folders as photos."""
    own = {Path(store.url, part.folder).resolve() for part in output.PARTS.values()}
    for file in files:
        if file.suffix.lower() == ".parquet" and own & set(file.resolve().parents):
            raise UsageError(f"{file} would lie among the sweep's results. Give another --out.")


def _view(db: DuckDBPyConnection, name: str) -> str:
    if name.lower() not in (known := view_names(db)):
        hint = view_hint(name, known)
        raise UsageError(f"There is no view {name!r}.{hint} The views: {', '.join(known)}.")
    return name.lower()


def _answer(db: DuckDBPyConnection, sql: str) -> DuckDBPyRelation:
    """Settings and macros may come before the query."""
    statements = db.extract_statements(sql)
    if not statements or statements[-1].type != StatementType.SELECT:
        raise UsageError(f"--sql must end in a query. {EXAMPLE}")
    return _without_secrets(db.sql(sql))


def _rows(db: DuckDBPyConnection, view: str) -> DuckDBPyRelation:
    """Only a table of photos says where they are. In others, a photo's id may stand for a plant."""
    rows = db.sql(f"FROM {identifier(view)}")
    if "uri" in rows.columns:
        return _without_secrets(rows)
    return _with_texts(rows, lambda name, cell: without_folders(cell) if name in _IDS else cell)


def _without_secrets(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Until its next sweep, an older output holds URLs whole, in any column."""
    if "uri" not in rows.columns:
        return rows
    is_published = IS_PUBLISHED if rows.columns.count("source") == 1 else "false"
    return _with_texts(rows, lambda _, cell: public(cell, is_published))


def _with_texts(rows: DuckDBPyRelation, shown: Callable[[str, str], str]) -> DuckDBPyRelation:
    """`shown` gives the SQL for a column of text. They go by position, since names may repeat."""
    columns = [
        f"{shown(name, f'#{n}') if kind.id == 'varchar' else f'#{n}'} AS {identifier(name)}"
        for n, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
    ]
    return rows.select(", ".join(columns))


def _refuse_leaf_angles(store: Store, views: Iterable[str], is_map_asked: bool) -> None:
    if is_map_asked or any(not view.startswith("maize") for view in views):
        raise UsageError(
            f"{store.url} has only maize results, which give no map and no other views.\n"
            f"Give --view maize, {', '.join(SUMMARIES[output.MAIZE])}, or no option."
        )
