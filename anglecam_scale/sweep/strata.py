"""Season and biome, from a row's date and position."""

import polars as pl

from anglecam_scale.sweep import climate

TROPIC_DEG = 23.44
# The map's cells are 3 km wide, and iNaturalist obscures a position within about 30 km.
VAGUE_M = 10_000
_METRES_A_DEGREE = 111_000
_NORTHERN_SEASONS = dict(enumerate(["winter", "spring", "summer", "autumn"]))


def with_strata(rows: pl.DataFrame) -> pl.DataFrame:
    """Needs latitude, longitude, coordinate_uncertainty_m, observed_on and month."""
    uncertainty = pl.col("coordinate_uncertainty_m").fill_null(0)
    placed = rows.select(pl.when(uncertainty <= VAGUE_M).then(pl.col("latitude"))).to_series()
    classes = climate.climates(placed.to_numpy(), rows["longitude"].to_numpy())
    return rows.with_columns(
        month=pl.coalesce(pl.col("observed_on").dt.month(), "month"),
        climate=pl.Series(classes, dtype=pl.String),
    ).with_columns(
        season=_season(pl.when(uncertainty > VAGUE_M).then(uncertainty).otherwise(0)),
        biome=pl.col("climate").replace_strict(climate.BIOMES, default=None),
        biome_scheme=pl.lit(climate.SCHEME),
    )


def _season(vagueness_m: pl.Expr) -> pl.Expr:
    """A vague position gives a season only if all of it lies on one side of the tropic."""
    latitude, leeway = pl.col("latitude"), vagueness_m / _METRES_A_DEGREE
    month = pl.col("month") + pl.when(latitude < 0).then(6).otherwise(0)
    return (
        pl.when(latitude.abs() + leeway <= TROPIC_DEG)
        .then(pl.lit("tropical"))
        .when(latitude.abs() - leeway > TROPIC_DEG)
        .then((month % 12 // 3).replace_strict(_NORTHERN_SEASONS, default=None))
    )
