"""A model's error on an output's own photos, from a labelled random sample of them."""

import hashlib
import math
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anglecam_scale.analysis.line_fit import Floats, Pairs, line_of
from anglecam_scale.errors import UsageError
from anglecam_scale.labels import picks as picks_file
from anglecam_scale.labels import unusable
from anglecam_scale.labels.label_files import read_leaves, read_liads
from anglecam_scale.labels.picks import LEAST_AUDITED, Pick, Picks, band_of
from anglecam_scale.models.liad import mean_angle
from anglecam_scale.results import model_error, outdated_fits, output, views_file
from anglecam_scale.results.connection import connect, explained_errors
from anglecam_scale.sources.local.verdict_files import is_unusable
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.url_secrets import without_secrets
from anglecam_scale.sweep import measured_copy

FULL_LABEL_LEAVES = 20


def audit(folder: str | os.PathLike[str], labels: str | os.PathLike[str]) -> model_error.Fit:
    """Stores the fit in the output, in place of an earlier one, and returns it as `audit_fit`."""
    store, place = Store(os.fspath(folder)), Path(labels).expanduser()
    picks = _audit_picks(place, store)
    with outdated_fits.unmentioned():
        unusable.apply_labels(store, place)
        judged = _judged(place, picks)
        _add_predictions(_labelled(judged), picks, place, store)
    keys = outdated_fits.excluded_keys(store)
    excluded = [photo for photo in _labelled(judged) if outdated_fits.is_excluded(photo, keys)]
    for photo in excluded:  # like an unusable one, it stands for photos that no mean counts
        photo["labelled_deg"] = None
    photos = _labelled(judged)
    if len(photos) < LEAST_AUDITED:
        raise UsageError(
            f"{place} has {len(photos)} usable photos with labels, and an audit needs "
            f"{LEAST_AUDITED}.\nLabel more with `anglecam-scale label {store.url} --purpose audit "
            f"--out {place} --count {max(picks.count, LEAST_AUDITED)}`, or a larger count."
        )
    _add_weights(judged, picks)
    _allow_for_leaves(photos)
    columns = ("labelled_deg", "predicted_deg", "weight", "stratum", "label_noise")
    fit = {
        "model": output.actors_record(store, output.LIAD)["model"],
        "n_photos": len(photos),
        "n_unusable": len(judged) - len(photos),
        "n_picked": len(picks.photos),
        "n_population": sum(stratum.photos for stratum in picks.strata.values()),
        **fitted(*(np.array([photo[name] for photo in photos]) for name in columns)),
    }
    model_error.write_audit(store, fit, photos, excluded)
    views_file.write(store)
    return fit


def fitted(
    labelled: Floats,
    predicted: Floats,
    weights: Floats,
    strata: NDArray[np.str_],
    label_noise: Floats | float = 0,
) -> model_error.Fit:
    """Prediction is regressed on label, and the views solve that line for the label.

    The other way round suits one photo, but would shrink differences between groups, whose means
    have lost the noise. `label_noise` is each label's variance, which would flatten the slope.
    """
    none = np.zeros(len(labelled))
    pairs = Pairs(labelled, predicted, none + label_noise, none, weights, strata)
    if pairs.is_flat():
        raise UsageError(
            "The audit's labels, or its predictions, are nearly all one angle, which gives no "
            "slope.\nCheck the labels, or label more photos."
        )
    line, rises = line_of(pairs)
    noise_deg = float(np.average(pairs.x_noise, weights=weights) ** 0.5)
    return line | {"label_noise_deg": noise_deg, "corrects": rises}


def _audit_picks(place: Path, store: Store) -> Picks:
    model, picks = output.actors_record(store, output.LIAD)["model"], picks_file.read_picks(place)
    way_out = f"Pick one with `anglecam-scale label {store.url} --purpose audit`."
    if picks is None:
        raise UsageError(f"{place} is not an audit: it has no {picks_file.FILE}.\n{way_out}")
    if picks.purpose != "audit":
        raise UsageError(f"{place} was picked for {picks.purpose}, not at random.\n{way_out}")
    if model_error.short_hash(picks.model) != model_error.short_hash(model):
        raise UsageError(
            f"{place} audits {picks.model}, but {store.url} was measured with {model}.\n{way_out}"
        )
    if any(pick.stratum not in picks.strata for pick in picks.photos):
        raise UsageError(f"{place / picks_file.FILE} has a photo in no stratum. Restore it.")
    return picks


def _judged(place: Path, picks: Picks) -> list[dict[str, Any]]:
    """The photos that have a label, and those marked as unusable, whose label is None."""
    judged = []
    for pick in picks.photos:
        if not pick.filename:
            continue
        if is_unusable(photo := place / pick.filename):
            angle = None
        elif (liads := read_liads(photo)) is not None:
            angle = float(mean_angle(liads[0]))
        else:
            continue
        leaves = [] if angle is None else [leaf.angle for leaf in read_leaves(photo)]
        label = {"labelled_deg": angle, "leaves_deg": leaves}
        judged.append({"photo_id": pick.photo_id, "stratum": pick.stratum, **label})
    return judged


def _labelled(judged: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [photo for photo in judged if photo["labelled_deg"] is not None]


def _add_weights(judged: list[dict[str, Any]], picks: Picks) -> None:
    """From the photos that were judged, so that an unfinished audit stands for the whole output.

    A band with fewer than two labels has no variance of its own, and is joined to the next.
    """
    labels = Counter(photo["stratum"] for photo in _labelled(judged))
    runs: list[list[str]] = [[]]
    for band in sorted(picks.strata):
        runs[-1].append(band)
        if sum(labels[name] for name in runs[-1]) >= 2:
            runs.append([])
    runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        members = [photo for photo in judged if photo["stratum"] in run]
        counts = Counter(photo["stratum"] for photo in members)
        sizes = {band: picks.strata[band].photos for band in run}
        unseen = sum(size for band, size in sizes.items() if not counts[band])
        for photo in members:
            band = photo["stratum"]
            photo["weight"] = sizes[band] / counts[band] + unseen / len(members)
            photo["stratum"] = " ".join(run)


def _allow_for_leaves(photos: list[dict[str, Any]]) -> None:
    """A label is the mean of a few leaves, so it has noise, and counts for less with fewer.

    Each band keeps its weight. A distribution that came without its leaves is taken as exact.
    """
    samples = [leaves for photo in photos if (leaves := photo["leaves_deg"])]
    squares = sum(np.var(leaves) * len(leaves) for leaves in samples)
    variance = float(squares / max(sum(len(leaves) - 1 for leaves in samples), 1))
    before: dict[str, float] = defaultdict(float)
    after: dict[str, float] = defaultdict(float)
    for photo in photos:
        leaves = len(photo["leaves_deg"]) or math.inf
        photo["label_noise"] = variance / leaves
        before[photo["stratum"]] += photo["weight"]
        photo["weight"] *= min(leaves / FULL_LABEL_LEAVES, 1)
        after[photo["stratum"]] += photo["weight"]
    for photo in photos:
        photo["weight"] *= before[photo["stratum"]] / after[photo["stratum"]]


def _add_predictions(photos: list[dict[str, Any]], picks: Picks, place: Path, store: Store) -> None:
    """A label and a prediction are paired by the photo's content, since names can coincide."""
    picked, digests = {pick.photo_id: pick for pick in picks.photos}, {}
    for pick in (picked[photo["photo_id"]] for photo in photos):
        copy = _copy_of(pick, place)
        digests[pick.photo_id] = hashlib.sha256(copy).hexdigest() if copy else pick.sha256
    with connect(store.url) as db, explained_errors():
        rows = measured_copy.rows_of(db, digests)
    for photo in photos:
        pick, row = picked[photo["photo_id"]], rows.get(photo["photo_id"])
        if not row or row["status"] != "measured":
            raise UsageError(
                f"{store.url} has no measurement of the audit's photo {pick.photo_id}.\n"
                "Give the output that the audit was picked from."
            )
        if not _is_same_photo(pick, place, digests[pick.photo_id], row):
            raise UsageError(
                f"{place / str(pick.filename)} is not the photo that {store.url} measured as "
                f"{pick.photo_id}: it was picked from another sweep, or one of them has changed.\n"
                "Give the output that it was picked from, or remove this photo's labels."
            )
        photo.update(predicted_deg=row["mean_angle_deg"], sha256=row["sha256"])


def _is_same_photo(pick: Pick, place: Path, digest: str | None, row: dict[str, Any]) -> bool:
    """Releases up to 0.3.0 kept no hash, so there everything that they did keep must agree."""
    if digest and row["sha256"]:
        return bool(digest == row["sha256"])
    if band_of(row["mean_angle_deg"]) != pick.stratum:
        return False
    if row["stamp"] and (copy := _copy_of(pick, place)):
        return not measured_copy.differs(row, copy)
    return len({without_secrets(uri).partition("?")[0] for uri in (pick.uri, row["uri"])}) == 1


def _copy_of(pick: Pick, place: Path) -> bytes | None:
    file = place / str(pick.filename)
    return file.read_bytes() if file.is_file() else None
