"""What the report says of a maize trial. However large the output, it is few rows."""

from itertools import accumulate

from duckdb import DuckDBPyConnection

from anglecam_scale.analysis.report.excerpts import Excerpt, Row, fate, largest, rows, unmeasured
from anglecam_scale.analysis.report.galleries import Listing
from anglecam_scale.maize.trials.left_out import notes_on_means

MOST_NAMES = 80
MOST_ROWS = 240
# Two trials may each have a plot 101.
_KEYS = {"genotype": "coalesce(genotype, '')", "plot": "(trial, plot)::VARCHAR"}
_SOURCES = {
    "genotype": """*, NULL AS observed_on, plain_from_{0}_deg AS plain_deg,
        low_from_{0}_deg AS low_deg, high_from_{0}_deg AS high_deg,
        heritability_from_{0} AS heritability FROM maize_genotypes""",
    "plot": """*, sd_from_{0}_deg AS sd_deg,
        angle_deg - sd_deg AS low_deg, angle_deg + sd_deg AS high_deg FROM maize_plots""",
}
_COUNTED = "status = 'measured' AND duplicate_of IS NULL"


def maize(db: DuckDBPyConnection) -> Row:
    [totals] = rows(
        db,
        f"""SELECT count(*) AS photos, count(DISTINCT genotype) AS genotypes,
            count(DISTINCT (trial, plot)) FILTER (plot IS NOT NULL) AS plots,
            count(angle_from_stem_deg) AS from_stem,
            (SELECT count(*) FROM maize_leaves WHERE left_out = 'turned') AS turned
        FROM maize WHERE {_COUNTED}""",
    )
    [corrected] = rows(
        db,
        """SELECT count(*) AS photos, count(*) FILTER (status != 'measured') AS to_no_collar
        FROM maize WHERE corrected""",
    )
    origin = "stem" if totals["from_stem"] * 2 > totals["photos"] else "horizontal"
    level = "genotype" if totals["genotypes"] else "plot"
    tally = f"""(SELECT genotype, plot || coalesce(' of trial ' || trial, '') AS plot, 1 AS n,
        {fate("maize")} AS fate FROM stored.maize)"""
    return _groups(db, level, origin) | {
        "totals": totals,
        "corrected": corrected,
        "notes": notes_on_means(db),
        "origin": origin,
        "level": level,
        "unmeasured": {kind: unmeasured(db, tally, kind) for kind in _KEYS},
        "funnel": rows(
            db,
            """SELECT status, reason, count(*) AS n_photos
            FROM (SELECT status, reason FROM maize UNION ALL
                SELECT 'excluded', reason FROM exclusions WHERE actor = 'maize')
            GROUP BY ALL ORDER BY n_photos DESC, reason""",
        ),
        "histogram": rows(
            db,
            f"""SELECT 5 * floor(angle_from_{origin}_deg / 5)::INT AS from_deg, count(*) AS n_leaves
            FROM maize_leaves WHERE counted AND from_deg IS NOT NULL GROUP BY 1 ORDER BY 1""",
        ),
    }


def _groups(db: DuckDBPyConnection, level: str, origin: str) -> Row:
    """A genotype or plot is shown with all its leaves and dates, unless they alone are too many."""
    key = _KEYS[level]
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE maize_groups AS
        SELECT {key} AS key, {level} AS name, angle_from_{origin}_deg AS angle_deg,
            _leaf_order(leaf_position) AS leaf_order, {_SOURCES[level].format(origin)}"""
    )
    names = """(SELECT key, any_value(name) AS name, min(trial) AS trial, count(*) AS n_rows,
        sum(n_photos) AS n_photos FROM maize_groups GROUP BY key)"""
    best = largest(db, names, "n_photos", "key", MOST_NAMES).rows
    fitting = sum(total <= MOST_ROWS for total in accumulate(row["n_rows"] for row in best))
    chosen = Excerpt(best[: max(fitting, 1)])
    listed = {row["key"]: row for row in sorted(chosen.rows, key=lambda row: row["key"])}
    groups = "(FROM maize_groups WHERE list_contains($keys::VARCHAR[], key))"
    identity = "key, trial, treatment, leaf_position, observed_on"
    return {
        "chosen": chosen,
        "listing": Listing(key, listed),
        "groups": largest(db, groups, "n_photos", identity, MOST_ROWS, keys=list(listed)),
    }
