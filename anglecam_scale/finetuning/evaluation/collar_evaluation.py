"""Scores the maize actor against manual measurements."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pydantic_core

from anglecam_scale.errors import UsageError
from anglecam_scale.fetching.files import read_file
from anglecam_scale.fetching.policy import FetchPolicy
from anglecam_scale.imaging import decode
from anglecam_scale.labels.label_set import photos_under
from anglecam_scale.labels.manual_angles import RANGES, Subject, Zero, read_manual_angles
from anglecam_scale.maize.collar import Collar, collar_of, is_whole_plant
from anglecam_scale.maize.methods import collar_model, collars_in, finder
from anglecam_scale.maize.trials.photo_paths import name_key, name_keys, path_of
from anglecam_scale.models.scores import Score, Values, bootstrap
from anglecam_scale.progress import collected, reporting, warn
from anglecam_scale.reasons import NO_COLLAR, PhotoError
from anglecam_scale.results import output
from anglecam_scale.storage.filesystems import printable
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import measured_copy

OUTLIER_DEG = 8  # the paper's limit

Outcome = list[Collar] | str  # or the reason why there are none


@dataclass(frozen=True)
class ComparedPhoto:
    photo: str
    manual_deg: float  # the mean, if it was measured more than once
    model_deg: float | None
    reason: str | None  # why the model gave none
    leaf_number: int | None = None  # of a whole plant, which has an entry for each leaf


@dataclass(frozen=True)
class AngleScores:
    """Over the photos that the model measured. The constant is their median manual angle."""

    measured: int
    not_measured: dict[str, int]  # by reason
    constant_deg: float | None
    scores: dict[str, Score]
    constant_scores: dict[str, Score]
    photos: list[ComparedPhoto]


@dataclass(frozen=True)
class CollarEvaluation:
    model: str
    warnings: list[str]
    angles: dict[Zero, AngleScores]

    def json(self) -> str:
        def named(scores: dict[str, Score]) -> dict[str, dict[str, float]]:
            return {name: score._asdict() for name, score in scores.items()}

        angles = {
            f"angle_from_{zero}_deg": vars(found)
            | {"scores": named(found.scores), "constant_scores": named(found.constant_scores)}
            for zero, found in self.angles.items()
        }
        record = {"format_version": 1, "model": self.model, "warnings": self.warnings, **angles}
        return pydantic_core.to_json(record, indent=2, inf_nan_mode="null").decode()


@dataclass(frozen=True)
class _Answers:
    model: str
    photos: list[str]
    of: Callable[[str], Outcome]


@reporting()
def evaluate_collars(
    table: str | Path,
    photos: str | Path | None = None,
    model: str | None = None,
    angle: Zero | None = None,
) -> CollarEvaluation:
    """`photos` is a maize sweep's folder or a folder of photos; by default, the table's."""
    if angle not in (None, *RANGES):
        raise UsageError(f"The angle cannot be {angle!r}: give stem or horizontal.")
    if (file := Path(table).expanduser()).is_dir():
        raise UsageError(
            f"{table} is a folder. Give the table of manual angles, and the folder as --photos."
        )
    manual = read_manual_angles(file, angle)
    store = Store(os.fspath(file.parent if photos is None else photos))
    answers = _swept(store, model) if store.exists(output.RECORD) else _fresh(store, model)
    names = {_parts(subject)[0] for by_subject in manual.values() for subject in by_subject}
    meant = _matched(names, answers, store.url)
    outcomes = {photo: answers.of(photo) for photo in sorted(set(meant.values()))}
    angles = {}
    for zero, by_subject in manual.items():
        by_leaf: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
        for subject, values in by_subject.items():
            name, leaf = _parts(subject)
            by_leaf[meant.get(name, name), leaf] += values
        if apart := [p for (p, _), values in by_leaf.items() if np.ptp(values) > 2 * OUTLIER_DEG]:
            warn(
                f"Photos whose manual angles differ by over {2 * OUTLIER_DEG}° and were averaged: "
                f"{len(apart):,}, such as {apart[0]}."
            )
        leaves = Counter(photo for photo, _ in by_leaf)
        compared = []
        for (photo, leaf), values in sorted(by_leaf.items()):
            found = _collar(outcomes.get(photo, "not_found"), leaf, leaves[photo] > 1)
            compared.append(_compared(photo, leaf or None, float(np.mean(values)), found, zero))
        angles[zero] = _scored(compared)
    return CollarEvaluation(answers.model, collected(), angles)


def _swept(store: Store, model: str | None) -> _Answers:
    """The model's own answers: a correction would score the person who made it."""
    from anglecam_scale.sweep.swept_photos import MaizePhotos

    if model:
        raise UsageError(
            f"{store.url} is a sweep, which has its model. Leave out --model, or give the photos."
        )
    swept = MaizePhotos(store.url)
    columns = ("uri", "model_collars", "reason", "sha256", "stamp")
    by_uri = {r["uri"]: r for rows in swept.shards() for r in rows[columns].to_dicts() if r["uri"]}

    def outcome(uri: str) -> Outcome:
        collars = (row := by_uri[uri])["model_collars"]
        with suppress(OSError):  # a sweep is scored without its photos too
            if row["stamp"] and measured_copy.differs(row, Path(uri).read_bytes()):
                return measured_copy.CHANGED
        return row["reason"] if collars is None else list(map(collar_of, collars)) or NO_COLLAR

    return _Answers(swept.record["model"], list(by_uri), outcome)


def _fresh(store: Store, model: str | None) -> _Answers:
    if not (store.is_local and Path(store.url).is_dir()):
        raise UsageError(f"{store.url} is neither a sweep nor a folder on this machine.")
    files = {printable(str(file)): file for file in photos_under(Path(store.url))}
    chosen = collar_model(model)
    find = cache(lambda: finder(chosen))  # only once names have matched

    def outcome(photo: str) -> Outcome:
        try:
            pixels = decode.upright(read_file(files[photo], FetchPolicy()))
            return collars_in(pixels, find()) or NO_COLLAR
        except PhotoError as error:
            return error.reason.value

    return _Answers(chosen.version, list(files), outcome)


def _matched(names: set[str], answers: _Answers, shown: str) -> dict[str, str]:
    """The photo that each name means. A name that means none is left out."""
    wanted = {name: name_key(str(path_of(name))) for name in names}
    keys = set(wanted.values())
    owners = defaultdict(list)
    for photo in answers.photos:
        for key in keys.intersection(name_keys(path_of(photo))):
            owners[key].append(photo)
    meant = {}
    for name in sorted(names):
        first, *others = owners[wanted[name]] or [""]
        if others:
            raise UsageError(
                f"{name} could be {first} or {others[0]}.\n"
                "Write its folder in the table too, or give --photos only one of the folders."
            )
        if first:
            meant[name] = first
    if not meant:
        raise UsageError(
            f"No photo of the table, such as {min(names)!r}, is in {shown}. "
            "Give their folder or their sweep as --photos."
        )
    return meant


def _parts(subject: Subject) -> tuple[str, int]:
    """0 stands for no leaf number."""
    return (subject, 0) if isinstance(subject, str) else subject


def _collar(outcome: Outcome, leaf: int, has_several_leaves: bool) -> Collar | str:
    """The only leaf of a close-up is its main collar, whatever its number on the plant."""
    if isinstance(outcome, str):
        return outcome
    if not (leaf and (has_several_leaves or is_whole_plant(outcome))):
        return outcome[0]
    own = (each for each in outcome if (each.stem_number, each.leaf_number) == (1, leaf))
    return next(own, "leaf_not_found")


def _compared(
    photo: str, leaf: int | None, manual_deg: float, found: Collar | str, zero: Zero
) -> ComparedPhoto:
    if isinstance(found, str):
        return ComparedPhoto(photo, manual_deg, None, found, leaf)
    angle = found.angle_from_stem_deg if zero == "stem" else found.angle_from_horizontal_deg
    return ComparedPhoto(photo, manual_deg, angle, "no_stem" if angle is None else None, leaf)


def _scored(photos: list[ComparedPhoto]) -> AngleScores:
    missed = dict(Counter(photo.reason for photo in photos if photo.reason).most_common())
    pairs = [(photo.model_deg, photo.manual_deg) for photo in photos if not photo.reason]
    if not pairs:
        return AngleScores(0, missed, None, {}, {}, photos)
    found, manual = np.array(pairs).T
    names, groups = np.unique([x.photo for x in photos if not x.reason], return_inverse=True)
    scored = partial(_scores, groups=groups if len(names) < len(pairs) else None)
    constant = float(np.median(manual))
    guessed = scored(np.full_like(manual, constant), manual)
    return AngleScores(len(pairs), missed, constant, scored(found, manual), guessed, photos)


def _scores(found: Values, manual: Values, groups: Values | None) -> dict[str, Score]:
    """The leaves of one photo share their errors, so `groups` are resampled whole."""
    errors, norm, scored = found - manual, np.linalg.norm, partial(bootstrap, groups=groups)
    return {
        "mae_deg": scored(np.mean, np.abs(errors)),
        "bias_deg": scored(np.mean, errors),
        "outlier_share": scored(np.mean, np.abs(errors).round(6) > OUTLIER_DEG),
        "cosine_similarity": scored(lambda a, b: a @ b / (norm(a) * norm(b)), found, manual),
    }
