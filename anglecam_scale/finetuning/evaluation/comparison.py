"""Predicted against labelled distributions, overall and by group."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.models.scores import Score, Values, angle_scores, bootstrap

_BAND_DEG = 15
LEAST_GROUPS = 10  # resampling fewer gives intervals that are far too narrow


def distance_deg(one: Values, other: Values) -> Values:
    """The earth mover's distance: how far the average leaf turns from one to the other."""
    return np.abs(np.cumsum(one - other, axis=-1, dtype=float)).sum(axis=-1) * NODES_DEG[1]


@dataclass(frozen=True)
class Comparison:
    # photo, genus, modality, weight (in an audit), labelled_deg, predicted_deg and distance_deg
    photos: pl.DataFrame
    predicted: Values
    labelled: Values
    groups: Values | None  # a number for each observation or camera; None if no photos share one

    @property
    def has_few_groups(self) -> bool:
        return self.groups is not None and self.groups.max() + 1 < LEAST_GROUPS

    def scores(self) -> dict[str, Score]:
        predicted, true, distances, weights = (
            self.photos[name].to_numpy()
            for name in ("predicted_deg", "labelled_deg", "distance_deg", "weight")
        )
        errors, scored = predicted - true, partial(bootstrap, groups=self.groups)
        scores = angle_scores(predicted, true, self.groups) | {
            "mae_deg": scored(np.mean, np.abs(errors)),
            "distance_deg": scored(np.mean, distances),
            "constant_distance_deg": scored(
                np.mean, distance_deg(self.labelled, self.labelled.mean(axis=0))
            ),
        }
        if np.ptp(true) < 1e-3:  # only rounding would be left to explain
            scores |= dict.fromkeys(("slope", "r2", "determination"), Score(*[np.nan] * 3))
        if np.isfinite(weights).all():
            scores["weighted_bias_deg"] = scored(lambda e, w: e @ w / w.sum(), errors, weights)
            scores["weighted_rmse_deg"] = scored(
                lambda e, w: np.sqrt(e**2 @ w / w.sum()), errors, weights
            )
        if self.has_few_groups:
            return {name: Score(score.value, np.nan, np.nan) for name, score in scores.items()}
        return scores

    def by(self, group: str) -> pl.DataFrame:
        """By `genus`, `modality` or `band`. The constant is the mean of all the labels."""
        true = pl.col("labelled_deg")
        error = pl.col("predicted_deg") - true
        start = (true.round(3).clip(0, 89) // _BAND_DEG * _BAND_DEG).cast(int)
        band = pl.format("{}-{}", start.cast(str).str.zfill(2), start + _BAND_DEG)
        return (
            self.photos.with_columns(band=band, constant_error=true.mean() - true)
            .group_by(group)
            .agg(
                photos=pl.len(),
                bias_deg=error.mean(),
                mae_deg=error.abs().mean(),
                rmse_deg=error.pow(2).mean().sqrt(),
                constant_rmse_deg=pl.col("constant_error").pow(2).mean().sqrt(),
                distance_deg=pl.col("distance_deg").mean(),
            )
            .sort(group, nulls_last=True)
        )

    def by_bin(self) -> pl.DataFrame:
        """Predicted minus labelled probability, at each of the 43 angles."""
        errors = self.predicted - self.labelled
        low, high = np.quantile(errors, [0.1, 0.9], axis=0)
        return pl.DataFrame(
            {"angle_deg": NODES_DEG, "mean": errors.mean(axis=0), "p10": low, "p90": high}
        )
