"""An output's species means beside field measurements, and the step from one scale to the other."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from scipy import stats

from anglecam_scale.analysis.field_table import FieldMean, read_field_means, species_key
from anglecam_scale.analysis.line_fit import Floats, Moments, Pairs, line_of
from anglecam_scale.errors import UsageError
from anglecam_scale.progress import warn
from anglecam_scale.results import model_error, outdated_fits, output, views_file
from anglecam_scale.results.connection import connect, explained_errors
from anglecam_scale.storage.store import Store

LEAST_SPECIES = 10
_NAMES_SHOWN = 5
_SMALL_NOISE = 20.0  # the variance of a mean of about 20 leaves
_LINE = (
    *("bias_deg", "bias_low_deg", "bias_high_deg"),
    *("slope", "slope_low", "slope_high", "rmse_deg"),
)


def field(folder: str | os.PathLike[str], table: str | os.PathLike[str]) -> model_error.Fit:
    """Stores the fit in the output, in place of an earlier one, and returns it as `field_fit`."""
    store, file = Store(os.fspath(folder)), Path(table).expanduser()
    model = output.actors_record(store, output.LIAD)["model"]
    measured = read_field_means(file)
    basis = outdated_fits.basis(store)
    with outdated_fits.unmentioned(), connect(store.url) as db, explained_errors():
        variances = _photo_variances(db)
        photographed = _photographed(db, variances)
    matched = [mean for mean in measured if mean.key in photographed]
    if unmatched := [mean.name for mean in measured if mean.key not in photographed]:
        some = ", ".join(name[:60] for name in unmatched[:_NAMES_SHOWN])
        warn(
            f"{len(unmatched):,} of the table's {len(measured):,} names have no measured photo, or "
            f"are flagged plants, such as {some}."
        )
    if len(matched) < LEAST_SPECIES:
        raise UsageError(
            f"{len(matched)} of the {len(measured):,} names in {file} are species with a measured "
            f"photo in {store.url}, and a comparison needs {LEAST_SPECIES}.\n"
            "Sweep more of the table's species, or give them the output's scientific names."
        )
    species = [_side_by_side(mean, photographed[str(mean.key)]) for mean in matched]
    columns = ("field_deg", "photo_deg", "field_noise", "photo_noise")
    fit = {
        "model": model,
        "n_species": len(matched),
        "n_unmatched": len(unmatched),
        **fitted(*(np.array([row[name] for row in species]) for name in columns)),
        **variances,
        "leaf_spread": _leaf_spread(measured),
    }
    evidence = {"table": file.name, "species": species, "unmatched": unmatched, "basis": basis}
    model_error.write_field(store, fit, **evidence)
    views_file.write(store)
    return fit


def fitted(
    measured: Floats, photographed: Floats, field_noise: Floats, photo_noise: Floats
) -> model_error.Fit:
    """The line is of photos on the field, as in an audit. The prediction runs the other way.

    A species departs from the line in a way of its own, which no number of photos averages out.
    So the best guess of its field mean is drawn towards the others', the more so with few photos.
    """
    # As in an audit, a mean of unusually few leaves counts in proportion to them.
    usual_noise = max(float(np.median(field_noise)), _SMALL_NOISE)
    weights = usual_noise / np.maximum(field_noise, usual_noise)
    strata = np.full(len(measured), "")
    pairs = Pairs(measured, photographed, field_noise, photo_noise, weights, strata)
    if pairs.is_flat():
        raise UsageError(
            "The species' means are nearly all one angle, in the table or in the photos, which "
            "gives no slope.\nCheck the table's angles."
        )
    line, rises = line_of(pairs)
    [others] = pairs.without_each()
    gain = others.xy / (_photo_variance(others) + photo_noise)
    guesses = others.x + gain * (photographed - others.y)
    error, constant = (
        np.sqrt(np.average((guess - measured) ** 2, weights=weights))
        for guess in (guesses, others.x)
    )
    correlation = stats.pearsonr(measured, photographed)
    low, high = correlation.confidence_interval()
    whole = pairs.moments()
    without_noise = float(whole.xy / np.sqrt(whole.xx * whole.yy))
    figures = {
        **{name: line[name] for name in _LINE},
        "r": correlation.statistic,
        "r_low": low,
        "r_high": high,
        "left_out_rmse_deg": error,
        "constant_rmse_deg": constant,
        **_scale(pairs),
    }
    numbers = {name: float(value) for name, value in figures.items()}
    return numbers | {
        "r_without_noise": without_noise if abs(without_noise) <= 1 else None,
        "beats_constant": bool(rises and error < constant),
    }


def _photo_variance(moments: Moments) -> Floats:
    """Too generous an allowance for noise must not give a correlation above 1."""
    return np.maximum(moments.yy, moments.xy**2 / moments.xx)


def _scale(pairs: Pairs) -> dict[str, Any]:
    """What `by_species_field` in schemas/views/ predicts with."""
    whole = pairs.moments()
    (shared, _, unexplained), [errors] = pairs.jackknife(
        lambda m: [m.xy, m.yy, m.xx - m.xy**2 / m.yy]
    )
    line = np.polyfit(pairs.y, pairs.x, 1, w=pairs.weights**0.5)
    residuals = pairs.x - np.polyval(line, pairs.y)
    centre_variance = np.average(residuals**2, weights=pairs.weights) / (len(residuals) - 2)
    unexplained += 2 * centre_variance  # what fitting the line took up
    # By chance that can be near zero, or below. So take its median, given that it is positive.
    doubt = max(np.sqrt(errors[2, 2]), 1e-9)
    return {
        "field_centre_deg": whole.x,
        "photo_centre_deg": whole.y,
        "centre_variance": centre_variance,
        "shared": shared,
        "photo_variance": _photo_variance(whole),
        "unexplained": stats.truncnorm.median(-unexplained / doubt, np.inf, unexplained, doubt),
        "shared_error": errors[0, 0],
        "photo_variance_error": errors[1, 1],
        "joint_error": errors[0, 1],
    }


def _photo_variances(db: DuckDBPyConnection) -> dict[str, float]:
    """Of observations and of observers, within species. Leaves the table `photographed`."""
    db.execute("CREATE TABLE photographed AS SELECT * EXCLUDE (liad) FROM _photographed('photos')")
    [(observations, observers)] = db.sql(
        """SELECT
            coalesce(sum(total_squares - between_squares)
                / nullif(sum(n_observations - n_independent), 0), 0) AS own,
            greatest((sum(between_squares) - own * sum(n_independent - 1))
                / nullif(sum(n_observations * (1 - concentration)), 0), 0)
        FROM photographed WHERE taxon_flag IS NULL"""
    ).fetchall()
    return {"observation_variance": observations, "observer_variance": observers}


def _photographed(db: DuckDBPyConnection, variances: dict[str, float]) -> dict[str, list[Any]]:
    """Rows of name, observations, mean and noise. Subspecies are several under one key."""
    rows = db.sql(
        f"""SELECT {species_key("species")} AS key, species, n_observations, mean_angle_deg,
            $observation_variance / n_observations + $observer_variance * concentration
        FROM photographed WHERE taxon_flag IS NULL AND key IS NOT NULL ORDER BY species""",
        params=variances,
    )
    by_key = defaultdict(list)
    for key, *row in rows.fetchall():
        by_key[key].append(row)
    return by_key


def _side_by_side(measured: FieldMean, photographed: list[Any]) -> dict[str, Any]:
    names, counts, means, noises = zip(*photographed, strict=True)
    shares = np.array(counts) / sum(counts)
    return {
        "names": names,
        "n_values": measured.n_values,
        "field_deg": measured.mean_deg,
        "field_noise": measured.noise,
        "photo_deg": float(shares @ means),
        "photo_noise": float(shares**2 @ noises),
    }


def _leaf_spread(measured: list[FieldMean]) -> float | None:
    """The leaves' variance as a share of the most that their mean allows, which fixes a beta."""
    shares = [
        mean.sd_deg**2 / (mean.mean_deg * (90 - mean.mean_deg))
        for mean in measured
        if mean.sd_deg and 0 < mean.mean_deg < 90
    ]
    return float(np.median(shares)) if len(shares) >= LEAST_SPECIES else None
