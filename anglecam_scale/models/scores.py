"""Accuracy figures, each with a 95% bootstrap interval over photos."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from anglecam_scale.models.liad import NODES_DEG, mean_angle

Values = NDArray[Any]
_RESAMPLES = 2000


class Score(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        value, low, high = (format(number, spec or ".2f") for number in self)
        return f"{value} ({low} to {high})"


Section = tuple[str, dict[str, Score]]


def show(sections: Iterable[Section]) -> None:
    for title, scores in sections:
        print(title, *(f"  {name:18} {score}" for name, score in scores.items()), sep="\n")


def bootstrap(
    statistic: Callable[..., Any], *columns: Values, groups: Values | None = None
) -> Score:
    """Resamples the rows of the columns together. A resample that gives NaN is left out.

    `groups` numbers the rows from 0, with no gap. Those that share a number are drawn as one.
    """
    count = len(columns[0]) if groups is None else groups.max() + 1
    rng = np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
    if groups is not None:
        every = np.arange(len(groups))
        draws = (every.repeat(np.bincount(drawn, minlength=count)[groups]) for drawn in draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.array([statistic(*(column[rows] for column in columns)) for rows in draws])
        value = float(statistic(*columns))
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) else (np.nan, np.nan)
    return Score(value, float(low), float(high))


def rmse(predicted: Values, true: Values) -> float:
    return float(np.sqrt(np.mean((predicted - true) ** 2)))


def slope(predicted: Values, true: Values) -> float:
    """Of predicted on true: under 1, the model pulls towards the middle."""
    centred = true - true.mean()
    return float(centred @ predicted / (centred @ centred))


def squared_correlation(predicted: Values, true: Values) -> float:
    """What the AngleCam paper calls R². It is blind to offset and scale."""
    return slope(predicted, true) * slope(true, predicted)


def auc(score: Values, positive: Values) -> float:
    """The chance that a positive outranks a negative, with ties counted half."""
    if not (pairs := positive.sum() * (~positive).sum()):
        return np.nan
    test = scipy.stats.mannwhitneyu(score[positive], score[~positive], method="asymptotic")
    return float(test.statistic / pairs)


def precision_at_recall(score: Values, positive: Values) -> float:
    """At a recall of 0.8."""
    if not positive.any():
        return np.nan
    return float(positive[score >= np.quantile(score[positive], 0.2, method="lower")].mean())


def spread(liad: Values) -> Values:
    """The standard deviation of each distribution, in degrees."""
    return np.sqrt(np.maximum(liad @ NODES_DEG**2 - mean_angle(liad) ** 2, 0))


def angle_scores(predicted: Values, true: Values, groups: Values | None = None) -> dict[str, Score]:
    """The constant guess is the mean of the truth, which is the best that a constant can do."""
    scored = partial(bootstrap, groups=groups)
    return {
        "rmse_deg": scored(rmse, predicted, true),
        "constant_rmse_deg": scored(np.std, true),
        "bias_deg": scored(np.mean, predicted - true),
        "slope": scored(slope, predicted, true),
        "r2": scored(squared_correlation, predicted, true),
        "determination": scored(lambda p, t: 1 - np.mean((p - t) ** 2) / t.var(), predicted, true),
    }
