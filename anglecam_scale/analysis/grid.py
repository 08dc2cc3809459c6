"""The cells of a map of mean angle, for the GeoTIFF and the figure alike."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from duckdb import DuckDBPyConnection

from anglecam_scale.errors import UsageError

VALUES = (
    *("mean_angle_deg", "n_observations", "n_photos", "n_species", "n_observers"),
    *("sampling_low_deg", "sampling_high_deg", "thin", "corrected_mean_angle_deg"),
)
_KEPT = """status = 'measured'
    AND ($species::VARCHAR IS NULL OR lower(species) = lower(trim($species)))"""
_CELL_RANGE_DEG = (0.0001, 90)

Strip = tuple[float, float, float, float]  # west, east, south and north


def check_cell(cell_deg: float | None) -> None:
    if cell_deg is not None and not _CELL_RANGE_DEG[0] <= cell_deg <= _CELL_RANGE_DEG[1]:
        raise UsageError("--cell-deg must be from {:g} to {:g}.".format(*_CELL_RANGE_DEG))


def cells(db: DuckDBPyConnection, cell_deg: float, species: str | None) -> pl.DataFrame:
    sql = f"""SELECT latitude, longitude, {", ".join(VALUES)}
        FROM grid({float(cell_deg)}::DOUBLE, keep := {_KEPT})
        WHERE latitude IS NOT NULL AND longitude IS NOT NULL"""
    with _admitting(db, species):
        return db.sql(sql, params={"species": species}).pl()


def strips(db: DuckDBPyConnection, species: str | None) -> list[Strip]:
    """The extent of the photos in each degree of longitude that has any, from the west."""
    sql = f"""SELECT min(longitude), max(longitude), min(latitude), max(latitude)
        FROM poolable_photos WHERE isfinite(latitude + longitude) AND {_KEPT}
        GROUP BY floor(longitude) ORDER BY 1"""
    with _admitting(db, species):
        return db.sql(sql, params={"species": species}).fetchall()


@contextmanager
def _admitting(db: DuckDBPyConnection, species: str | None) -> Iterator[None]:
    """One species is pooled with no other, so it is mapped even if its kind is flagged."""
    [(before,)] = db.sql("SELECT getvariable('include_flagged')").fetchall()  # by the user's SQL
    db.execute("SET VARIABLE include_flagged = ?", [species is not None])
    yield
    db.execute("SET VARIABLE include_flagged = ?", [before])


def why_empty(db: DuckDBPyConnection, species: str | None) -> str:
    counts = "SELECT species, count(latitude) FROM photos WHERE status = 'measured' GROUP BY 1"
    measured = [(name or "", count) for name, count in db.sql(counts).fetchall()]
    placed = [n for name, n in measured if not species or name.lower() == species.strip().lower()]
    if species and not placed:
        close = difflib.get_close_matches(species, [name for name, _ in measured], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "The view by_species lists the names."
        return f"No measured photo of {species!r} is in this output. {hint}"
    photo = f"No measured photo of {species!r}" if species else "No measured photo"
    if not any(placed):
        return f"{photo} has a position.\nSweep a manifest with latitude and longitude columns."
    return (
        f"{photo} has a position that fits a cell.\n"
        "Give a larger --cell-deg, or name a flagged plant with --species."
    )
