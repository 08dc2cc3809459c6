"""What the report says of leaf angles. However large the output, it is few rows."""

from duckdb import DuckDBPyConnection

from anglecam_scale.analysis import grid
from anglecam_scale.analysis.report.excerpts import Excerpt, Row, fate, largest, rows, unmeasured
from anglecam_scale.analysis.report.figures.world import Frame
from anglecam_scale.analysis.report.galleries import Listing
from anglecam_scale.errors import UsageError
from anglecam_scale.results.connection import outdated_fit_notes

MOST_SPECIES = 40
MOST_GROUPS = 40
MOST_BIOMES = 20
MOST_CONTRASTS = 12
MOST_CELLS = 20_000
_WITH_CURVE = "* EXCLUDE (liad), liad_density(liad) AS density"
_SPECIES = "coalesce(species, '')"
_GROUP = "species, genus, family, biome, biome_scheme, season"
_LISTED = f"list_contains($names, {_SPECIES})"
# What no mean needs. A user's own columns are left behind too.
_UNUSED = {
    *("uri", "source", "licence", "attribution", "dataset_key", "quality_grade", "reason"),
    *("detail", "will_retry", "view_score", "modality", "model", "engine", "fetched_px"),
    *("stamp", "sha256", "mean_angle_low_deg", "mean_angle_high_deg"),
}
# A group this large is thin only for want of observers or species, so its pass rate is not needed.
_AMPLE_PHOTOS = 10_000


def leaf_angles(db: DuckDBPyConnection, columns: list[str]) -> Row:
    """`columns` are those that every table of photos has."""
    tables = ("audit_fit", "model_error", "field_gap", "field_fit")
    found: Row = {table: next(iter(rows(db, f"FROM {table}")), None) for table in tables}
    found["outdated"] = outdated_fit_notes(db)
    [found["least"]] = rows(
        db,
        """SELECT _least_observations() AS observations, _least_observers() AS observers,
            _least_species() AS species""",
    )
    db.begin()
    try:
        found |= _outcomes(db)
        _read_once(db, columns)
        found["totals"] = _totals(db)
        if not found["totals"]["photos"]:
            return found | {"listing": Listing(_SPECIES, {})}
        found |= _species(db, has_scale=bool((found["field_fit"] or {}).get("beats_constant")))
        return found | _strata(db) | mapped(db) | {"checks": rows(db, "FROM sweep_checks")[0]}
    finally:
        db.rollback()


def _read_once(db: DuckDBPyConnection, columns: list[str]) -> None:
    """Narrows `photos`, or every view would read and decode all the files again.

    Of a rejected photo, only its group is left. That is enough for pass rates.
    """
    present = set(db.table("photos").columns)
    needed = ", ".join(name for name in columns if name in present and name not in _UNUSED)
    db.execute(
        f"""CREATE TABLE screened AS FROM species_checks;
        CREATE TABLE measured AS SELECT {needed},
            _is_tilted(status, passed_screen, tilted) AS is_tilted
        FROM photos WHERE status = 'measured' AND duplicate_of IS NULL;
        CREATE OR REPLACE VIEW photos AS FROM measured UNION ALL BY NAME
        SELECT {_GROUP}, fate AS status, passed_screen, unnest(range(n)) AS _number FROM tally
        WHERE fate IN ('rejected', 'failed') AND NOT is_copy;
        CREATE TABLE sampled AS
        SELECT species, count(*) AS n_observations FROM observations GROUP BY 1"""
    )


def _outcomes(db: DuckDBPyConnection) -> Row:
    db.execute(
        f"""CREATE TABLE tally AS SELECT {_GROUP}, {fate("liad")} AS fate, passed_screen,
            duplicate_of IS NOT NULL AS is_copy, count(*) AS n
        FROM stored.photos GROUP BY ALL"""
    )
    groups = {kind: unmeasured(db, "tally", kind) for kind in ("species", "biome", "season")}
    return {"funnel": rows(db, "FROM funnel"), "unmeasured": groups}


def _totals(db: DuckDBPyConnection) -> Row:
    return rows(
        db,
        """SELECT count(*) AS photos, count(DISTINCT species) AS species,
            count(DISTINCT observer) AS observers, count(*) FILTER (is_tilted) AS tilted,
            count(*) FILTER (NOT passed_screen AND NOT is_tilted) AS unscreened,
            count(DISTINCT biome_scheme) AS schemes,
            (SELECT sum(n_observations)::BIGINT FROM sampled) AS observations,
            (SELECT count(*) FROM sampled WHERE n_observations = 1) AS single_species,
            (SELECT count(*) FROM poolable_photos WHERE status = 'measured') AS poolable
        FROM measured""",
    )[0]


def _species(db: DuckDBPyConnection, has_scale: bool) -> Row:
    chosen = largest(db, "sampled", "n_observations", "species", MOST_SPECIES)
    names = [row["species"] or "" for row in chosen.rows]

    def listed(columns: str, view: str, order: str) -> list[Row]:
        sql = f"SELECT {columns} FROM {view} WHERE {_LISTED} ORDER BY {order}, species"
        return rows(db, sql, names=names)

    # Beside a ranking, species of one observation go by name.
    angle = "if(n_observations = 1, 0, mean_angle_deg)"
    angle = angle if chosen.rows[0]["n_observations"] > 1 else "mean_angle_deg"
    species = listed(
        f"{_WITH_CURVE}, de_wit_class(liad) AS de_wit",
        "by_species",
        f"n_observations = 1, thin, species IS NULL, {angle}",
    )
    groups = f"""(SELECT {_WITH_CURVE}, _season_order(season) AS season_order
        FROM by_species_biome_season WHERE {_LISTED} AND n_observations > 1)"""
    identity = "species, biome, season"
    return {
        "chosen": chosen,
        "species": species,
        "listing": Listing(_SPECIES, {row["species"] or "": row for row in species}),
        "groups": largest(db, groups, "n_observations", identity, MOST_GROUPS, names=names),
        "screened": listed("*", "screened", "species IS NULL, share_passed"),
        # Even with no rows to give, that view would read the photos.
        "scaled": listed(_WITH_CURVE, "by_species_field", "field_mean_deg") if has_scale else [],
    }


def _strata(db: DuckDBPyConnection) -> Row:
    def contrasts(kind: str) -> Excerpt:
        pair = f"{kind}_a, {kind}_b"
        return largest(db, f"{kind}_contrasts", "n_observations", pair, MOST_CONTRASTS)

    def is_ample(kind: str) -> str:
        return f"""hash({kind}) IN (SELECT hash({kind}) FROM poolable_photos
            WHERE status = 'measured' GROUP BY 1 HAVING count(*) >= {_AMPLE_PHOTOS})"""

    # Most of a large sweep is rejected photos, which would double the time of these views.
    db.execute(f"DELETE FROM tally WHERE {is_ample('biome')} AND {is_ample('season')}")
    more = f"if(n_photos < {_AMPLE_PHOTOS}, more_photos, NULL) AS more_photos"
    biomes, seasons = (
        f"(SELECT * REPLACE ({more}) FROM (SELECT {_WITH_CURVE} FROM by_{kind}))"
        for kind in ("biome", "season")
    )
    return {
        "biomes": largest(db, biomes, "n_observations", "biome", MOST_BIOMES),
        "seasons": rows(db, f"FROM {seasons} ORDER BY _season_order(season)"),
        "contrasts": {kind: contrasts(kind) for kind in ("biome", "season")},
    }


def mapped(
    db: DuckDBPyConnection, cell_deg: float | None = None, species: str | None = None
) -> Row:
    """By default, cells are of a size that suits the frame."""
    if not (strips := grid.strips(db, species)):
        return {"frame": None, "cells": []}
    frame = Frame.around(strips, cell_deg)
    cells = grid.cells(db, frame.cell_deg, species)
    if len(cells) > MOST_CELLS:
        raise UsageError(
            f"The map would have {len(cells):,} cells, and a figure's limit is {MOST_CELLS:,}. "
            "Give a larger --cell-deg, or a .tif file."
        )
    return {"frame": frame, "cells": cells.to_dicts()}
