"""The commands that read a sweep's output, or publish from it."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from anglecam_scale import api
from anglecam_scale.cli.options import Folder, Mirror, PrivateHosts, argument, option
from anglecam_scale.cli.terminal import WRITERS, plain_table, progress_bar
from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.progress import reporting
from anglecam_scale.sweep.options import ActorName

_DATASETS_SHOWN = 20
_BIOMES_SHOWN = 20


def views(
    folder: Folder,
    show: Annotated[bool, typer.Option("--print", help="Print it, and write nothing.")] = False,
) -> None:
    """Write DIR/views.sql, which gives any DuckDB client the views and macros."""
    from anglecam_scale.results import views_file
    from anglecam_scale.storage.store import Store

    store = Store(folder)
    if show:
        print(views_file.script(store), end="")
    elif views_file.write(store):
        print(f"Wrote {store.url}/{views_file.FILE}")
    else:
        raise UsageError(f"{store.url}/{views_file.FILE} is your own. Move it, or use --print.")


def query(
    folder: Folder,
    sql: Annotated[str, argument("SQL", 'Such as "FROM by_species".')],
    output_format: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
) -> None:
    """Run DuckDB SQL over a sweep's results. SHOW TABLES lists the views."""
    from anglecam_scale.results import output
    from anglecam_scale.results.connection import explained_errors
    from anglecam_scale.storage.store import Store

    with explained_errors():
        WRITERS[output_format](api.query(folder, sql))
    record = output.read_record(Store(folder))
    is_all_maize = output.MAIZE.record_in(record) and not output.LIAD.record_in(record)
    if is_all_maize and "maize" not in sql.lower():
        print(f'Note: {folder} has only maize results. Try "FROM maize_plots".', file=sys.stderr)


def report(
    folder: Folder,
    out: Annotated[str | None, option("FILE", "Default: DIR/report.html.")] = None,
    photos: Annotated[bool, typer.Option(help="Fetch thumbnails for the galleries.")] = True,
    photo_seconds: Annotated[float, option("S", "The time limit for all thumbnails.")] = 10,
    seed: Annotated[int, option("N", "Draws other photos.")] = 0,
    photo_base_url: Mirror = None,
    allow_private_hosts: PrivateHosts = False,
) -> None:
    """Show a sweep's results on one HTML page that works offline."""
    options: dict[str, Any] = dict(locals())
    with reporting() as warnings:
        file = api.report(**options)
    for warning in warnings:
        print(f"Note: {warning}")
    print(file)


def export(
    folder: Folder,
    out: Annotated[
        str | None,
        option("PATH", "A .csv, .parquet, .pdf, .svg, .png, .tif or folder. Default: DIR/export."),
    ] = None,
    views: Annotated[
        list[str] | None, option("NAME", "Any view; repeatable. Default: the summaries.", "--view")
    ] = None,
    sql: Annotated[str | None, option("QUERY", "Any query, in place of a view.")] = None,
    figures: Annotated[
        list[str] | None,
        option("NAME", "Such as species, biomes, seasons, map or maize; repeatable.", "--figure"),
    ] = None,
    file_format: Annotated[
        Literal["csv", "parquet", "pdf", "svg", "png"] | None,
        option(None, "For a folder. The last three give every figure.", "--format"),
    ] = None,
    cell_deg: Annotated[
        float | None, option("DEGREES", "The map's cell size. Default: 1 in a GeoTIFF.")
    ] = None,
    species: Annotated[str | None, option("NAME", "Map only this species.")] = None,
) -> None:
    """Write tables as CSV or Parquet, the report's figures as PDF, SVG or PNG, or a GeoTIFF."""
    options: dict[str, Any] = dict(locals())
    print(*api.export(**options), sep="\n")


def cite(
    folder: Folder,
    out: Annotated[str | None, option("FOLDER", "For the files. Default: DIR/citation.")] = None,
    all_photos: Annotated[
        bool, typer.Option("--all-photos", help="Credit rejected and failed photos too.")
    ] = False,
) -> None:
    """List photo credits, references, and the counts for a GBIF derived dataset."""
    citation = api.cite(folder, out, all_photos=all_photos)
    paragraphs = ["\n".join(f"{purpose}: {text}" for purpose, text in citation.references)]
    for heading, counts in (
        ("licence", citation.licences),
        ("main credits", citation.main_credits),
    ):
        if counts:
            rows = [(name or "(not stated)", photos) for name, photos in counts.items()]
            paragraphs.append(plain_table([heading, "photos"], rows))
    if not citation.licences:
        paragraphs.append("No photo was measured. --all-photos credits the others.")
    if datasets := list(citation.datasets.items()):
        paragraphs += [
            plain_table(["GBIF data set", "occurrences"], datasets[:_DATASETS_SHOWN]),
            f"For a DOI, upload gbif_datasets.csv, which has all {len(datasets):,}, to the derived "
            "dataset tool on gbif.org.",
        ]
    else:
        paragraphs.append(
            "No photo has a GBIF data set, so there is no derived dataset to register."
        )
    print(*paragraphs, "\n".join(f"Wrote {file}" for file in citation.files), sep="\n\n")


def field(
    folder: Folder,
    table: Annotated[Path, argument("TABLE", "Columns species and angle_deg, or a TRY export.")],
) -> None:
    """Compare species means with field measurements, and put them on that scale if it helps."""
    with reporting() as warnings:
        try:
            fit = api.field(folder, table)
        finally:  # they may say why too few species matched
            for warning in warnings:
                print(f"Note: {warning}")
    lines = [
        "Species compared: {n_species:,}; names in the table not matched: {n_unmatched:,}",
        "Bias: {bias_deg:+.1f}° (95% interval {bias_low_deg:+.1f} to {bias_high_deg:+.1f})",
        "Slope: {slope:.2f} (95% interval {slope_low:.2f} to {slope_high:.2f})",
        "r: {r:.2f} (95% interval {r_low:.2f} to {r_high:.2f})"
        + ("" if fit["r_without_noise"] is None else "; {r_without_noise:.2f} without noise"),
        "RMSE: {rmse_deg:.1f}° as photographed, {left_out_rmse_deg:.1f}° for a species left out of "
        "the fit, and {constant_rmse_deg:.1f}° for a constant guess",
        "The view by_species_field now has every unflagged species on the field's scale."
        if fit["beats_constant"]
        else "The fit does not clearly beat the constant, so no means are predicted.",
    ]
    print("\n".join(lines).format_map(fit))


def biomes(
    folder: Folder,
    map_name: Annotated[
        str,
        option(
            "resolve|koppen|PATH",
            "RESOLVE Ecoregions 2017, the packaged climate map, or your raster or polygons.",
            "--map",
        ),
    ],
    field: Annotated[
        str | None, option("NAME", "The polygons' field, or a raster legend's column, to use.")
    ] = None,
    legend: Annotated[Path | None, option("CSV", "Names for the map's values.")] = None,
    layer: Annotated[str | None, option("NAME", "For a file with several.")] = None,
    crs: Annotated[
        str | None, option("EPSG:N", "For a map that states none, or a wrong one.", "--crs")
    ] = None,
    coast_km: Annotated[
        float | None, option("KM", "Label any point this near the map. Default: 25, by the sea.")
    ] = None,
) -> None:
    """Give a sweep's results the biomes of another map, without measuring again."""
    from anglecam_scale.biomes.strata import VAGUE_M

    with progress_bar():
        done = api.relabel_biomes(
            folder, map_name, field=field, legend=legend, layer=layer, crs=crs, coast_km=coast_km
        )
    rows = done.biomes.most_common(_BIOMES_SHOWN)
    if (more := len(done.biomes) - len(rows)) > 0:
        rows.append((f"{more:,} more", done.biomes.total() - sum(count for _, count in rows)))
    blanks = {
        "no position": done.unplaced,
        f"position uncertain by over {VAGUE_M / 1000:g} km": done.vague,
        "outside the map": done.off_the_map,
    }
    rows += [(f"(none: {cause})", count) for cause, count in blanks.items() if count]
    for warning in done.warnings:
        print(f"Note: {warning}")
    print(plain_table(["biome", "photos"], rows))
    print(f"Files rewritten: {done.rewritten_files:,}. Later sweeps use {done.scheme} too.")


def overlays(
    folder: Folder,
    out: Annotated[str, option("FOLDER", "For the pictures.")],
    count: Annotated[int | None, option("N", "Only the least confident photos.", min=1)] = None,
    species: Annotated[str | None, option("NAME", "Only this species' photos.")] = None,
    actor: Annotated[
        ActorName | None, typer.Option(help="For a folder with both. Default: maize.")
    ] = None,
    photo_base_url: Mirror = None,
    allow_private_hosts: PrivateHosts = False,
) -> None:
    """Draw what was measured on each photo: its foliage and slopes, or its maize collars."""
    options: dict[str, Any] = dict(locals())
    with progress_bar():
        done = api.overlays(**options)
    print(f"{done.drawn:,} overlays in {done.folder}")
    if done.problems:
        raise UnavailableError(f"{len(done.problems):,} more were not drawn. {done.problems[0]}")
