"""Season and biome, from a row's date and position."""

from typing import TYPE_CHECKING

import polars as pl

from anglecam_scale.biomes import climate
from anglecam_scale.biomes.choice import KOPPEN, Choice, chosen_map, read_choice
from anglecam_scale.storage.store import Store

if TYPE_CHECKING:
    from anglecam_scale.biomes.maps import BiomeMap

TROPIC_DEG = 23.44
# The map's cells are 3 km wide, and iNaturalist obscures a position within about 30 km.
VAGUE_M = 10_000
IS_VAGUE = pl.col("coordinate_uncertainty_m").fill_null(0) > VAGUE_M
_SURE_LATITUDE = pl.when(~IS_VAGUE).then("latitude")
_METRES_A_DEGREE = 111_000
_NORTHERN_SEASONS = dict(enumerate(["winter", "spring", "summer", "autumn"]))


def with_strata(rows: pl.DataFrame, store: Store | None = None) -> pl.DataFrame:
    """Needs latitude, longitude, coordinate_uncertainty_m, observed_on and month.

    Biomes come from the map that `store` was last labelled with, or else from the packaged one.
    """
    latitude = rows.select(_SURE_LATITUDE).to_series().to_numpy()
    rows = rows.with_columns(
        month=pl.coalesce(pl.col("observed_on").dt.month(), "month"),
        climate=pl.Series(
            climate.climates(latitude, rows["longitude"].to_numpy()), dtype=pl.String
        ),
    ).with_columns(season=_season(pl.when(IS_VAGUE).then("coordinate_uncertainty_m").otherwise(0)))
    choice = read_choice(store) if store else KOPPEN
    return with_biomes(rows, choice, None if choice == KOPPEN else chosen_map(store, choice))


def with_biomes(rows: pl.DataFrame, choice: Choice, biome_map: "BiomeMap | None") -> pl.DataFrame:
    """With no map, the biome is the one that the row's `climate` stands for."""
    biomes: pl.Expr | pl.Series
    if biome_map:
        latitude = rows.select(_SURE_LATITUDE).to_series().to_numpy()
        found = biome_map.biomes(latitude, rows["longitude"].to_numpy(), choice.coast_km)
        biomes = pl.Series(found, dtype=pl.String)
    else:
        biomes = pl.col("climate").replace_strict(climate.BIOMES, default=None)
    return rows.with_columns(biome=biomes, biome_scheme=pl.lit(choice.scheme))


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
