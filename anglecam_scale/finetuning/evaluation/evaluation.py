"""Scores a model on labelled photos."""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pydantic_core

from anglecam_scale.errors import UsageError
from anglecam_scale.finetuning.evaluation import phylogeny
from anglecam_scale.finetuning.evaluation.collar_evaluation import (
    CollarEvaluation,
    evaluate_collars,
)
from anglecam_scale.finetuning.evaluation.comparison import LEAST_GROUPS, Comparison, distance_deg
from anglecam_scale.imaging.resize import Squashed, for_screening
from anglecam_scale.labels.label_set import LabelledPhoto, read_labels, split_name
from anglecam_scale.labels.manual_angles import Zero, has_angles
from anglecam_scale.labels.picks import picks_of
from anglecam_scale.models import networks
from anglecam_scale.models.liad import mean_angle
from anglecam_scale.models.predictor import Predictor, input_of
from anglecam_scale.models.scores import Score, Values
from anglecam_scale.models.verdicts import modality_of
from anglecam_scale.storage.filesystems import printable
from anglecam_scale.storage.whole_file import check_replaceable, for_writing, replace_file
from anglecam_scale.sweep.options import is_maize, refuse_options

GROUPS = ("band", "modality", "genus")
_RECORD = "evaluation.json"
_PLOTS = ("mean-angles.png", "bin-errors.png", "tree-errors.png", "collar-angles.png")
_ALL, _UNSPLIT = "all", "unsplit"
_HELD_OUT = ("validation", "testing", "audit", "phylo")
_LEARNT_FROM = ("training", "calibration")


@dataclass(frozen=True)
class Evaluation:
    model: str
    engine: str
    split: str
    left_out: dict[str, int]  # photos of the other splits
    warnings: list[str]
    comparison: Comparison
    scores: dict[str, Score]
    signal: phylogeny.Signal | None

    def json(self) -> str:
        """A figure that is not defined is null."""
        comparison = self.comparison
        record = {
            "format_version": 1,
            **{name: value for name, value in vars(self).items() if name != "comparison"},
            "scores": {name: score._asdict() for name, score in self.scores.items()},
            **{f"by_{group}": comparison.by(group).to_dicts() for group in GROUPS},
            "by_bin": comparison.by_bin().to_dicts(),
            "photos": comparison.photos.to_dicts(),
        }
        return pydantic_core.to_json(record, indent=2, inf_nan_mode="null").decode()


def evaluate(
    labels: str | Path,
    model: str | os.PathLike[str] | None = None,
    split: str | None = None,
    tree: str | Path | None = None,
    out: str | Path | None = None,
    exact: bool = False,
    *,
    actor: str = "liad",
    photos: str | Path | None = None,
    angle: Zero | None = None,
) -> Evaluation | CollarEvaluation:
    """`out` is a folder for evaluation.json and the plots.

    For maize, `labels` is a table of manual angles, and `photos` a sweep or a folder of photos.
    """
    name = None if model is None else os.fspath(model)
    folder = None if out is None else _checked(for_writing(out))
    if not is_maize(actor):
        refuse_options(actor, photos=photos, angle=angle)
        return _evaluate_liads(labels, name or networks.PUBLISHED, split, tree, folder, exact)
    refuse_options(actor, split=split, tree=tree, exact=exact)
    result = evaluate_collars(labels, photos, name, angle)
    if folder:
        from anglecam_scale.finetuning.evaluation import plots

        _begin(folder, result.json())
        plots.collar_angles(result, folder / "collar-angles.png")
    return result


def _checked(out: Path) -> Path:
    """Only an earlier evaluation's files may be replaced."""
    is_ours = False
    with suppress(OSError, ValueError, AttributeError):
        keys = json.loads((out / _RECORD).read_bytes()).keys()
        is_ours = keys >= {"format_version", "model", "warnings"}
    for name in (_RECORD, *_PLOTS):
        check_replaceable(out / name, is_ours)
    return out


def _begin(out: Path, record: str) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name in _PLOTS:  # an earlier run's would pass for this one's
        (out / name).unlink(missing_ok=True)
    replace_file(out / _RECORD, f"{record}\n".encode())


def _labelled_photos(labels: str | Path) -> list[LabelledPhoto]:
    try:
        return read_labels(labels)
    except UsageError as error:
        if has_angles(Path(labels).expanduser()):
            cause, _, way_out = str(error).partition("\n")
            hint = f"{way_out} For a table of maize leaf angles, add --actor maize."
            raise UsageError(f"{cause}\n{hint.strip()}") from None
        raise


def _evaluate_liads(
    labels: str | Path,
    model: str,
    split: str | None,
    tree: str | Path | None,
    out: Path | None,
    exact: bool,
) -> Evaluation:
    everything = _labelled_photos(labels)
    counts = Counter(map(_split_of, everything))
    split = _chosen_split(counts, split, for_tree=tree is not None)
    photos = [photo for photo in everything if split in (_ALL, _split_of(photo))]
    kinship = None
    if tree is not None:
        genera = Counter(phylogeny.genus_of(photo.species) for photo in photos)
        common = [genus for genus, n in genera.items() if genus and n >= phylogeny.LEAST_PHOTOS]
        kinship = phylogeny.read_kinship(Path(tree).expanduser(), common)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    predictor = Predictor(model, exact)
    comparison = _compared(photos, predictor)
    warnings = _overlaps(photos, everything)
    if comparison.has_few_groups:
        warnings.append(
            f"The scores have no intervals, which need {LEAST_GROUPS} observations or cameras. "
            "Photos of one plant share their errors."
        )
    if kinship:
        by_genus = dict(comparison.by("genus")["genus", "mae_deg"].iter_rows())
        errors = np.array([by_genus[genus] for genus in kinship.genera])
    result = Evaluation(
        model=predictor.network.version,
        engine=predictor.engine.name,
        split=split,
        left_out={name: n for name, n in counts.items() if split not in (_ALL, name)},
        warnings=warnings,
        comparison=comparison,
        scores=comparison.scores(),
        signal=phylogeny.signal(kinship, errors) if kinship else None,
    )
    if out is not None:
        from anglecam_scale.finetuning.evaluation import plots

        title = result.model if split == _UNSPLIT else f"{result.model}, {split}"
        _begin(out, result.json())
        plots.mean_angles(comparison, result.scores, title, out / "mean-angles.png")
        plots.bin_errors(comparison, title, out / "bin-errors.png")
        if kinship and result.signal:
            plots.tree_errors(kinship, errors, result.signal, title, out / "tree-errors.png")
    return result


def _split_of(photo: LabelledPhoto) -> str:
    return photo.split or photo.purpose or _UNSPLIT


def _chosen_split(counts: Counter[str], asked: str | None, for_tree: bool) -> str:
    present = ", ".join(f"{name} ({n})" for name, n in counts.items())
    if asked is not None:
        if (name := split_name(asked)) not in (*counts, _ALL):
            raise UsageError(f"There is no split {asked}. The labels have {present}.")
        return name
    preferred = [name for name in ("phylo",) * for_tree + _HELD_OUT if name in counts]
    # Beside other splits, an unknown name such as `fit` may well be the training rows.
    if not preferred and (len(counts) > 1 or counts.keys() & _LEARNT_FROM):
        raise UsageError(
            f"The labels have {present}, and none is known to be held out from training.\n"
            "Name the one to score with --split."
        )
    return (preferred or list(counts))[0]


def _overlaps(scored: list[LabelledPhoto], everything: list[LabelledPhoto]) -> list[str]:
    learnt = [photo for photo in everything if _split_of(photo) in _LEARNT_FROM]
    marks = {mark for photo in learnt for mark in (photo.digest, photo.group) if mark}
    count = sum(photo.digest in marks or photo.group in marks for photo in scored)
    warning = (
        f"{count} of the scored photos are meant for training, or share an observation or camera "
        "with such photos. A model that learnt from those looks better here than it is."
    )
    return [warning] if count else []


def _compared(photos: list[LabelledPhoto], predictor: Predictor) -> Comparison:
    modalities = []

    def loaded(photo: LabelledPhoto) -> Squashed:
        shown = input_of(photo.photo)
        modalities.append(modality_of(for_screening(shown.pixels)))
        return shown

    predicted = predictor.liads(map(loaded, photos))
    labelled = np.stack([photo.liads[0] for photo in photos])
    weights = {path: pick.weight for path, (pick, _) in picks_of(p.photo for p in photos).items()}
    rows = {
        "photo": [printable(str(photo.photo)) for photo in photos],
        "genus": pl.Series(
            [phylogeny.genus_of(photo.species) for photo in photos], dtype=pl.String
        ),
        "modality": modalities,
        "weight": pl.Series([weights.get(photo.photo) for photo in photos], dtype=pl.Float64),
        "labelled_deg": mean_angle(labelled),
        "predicted_deg": mean_angle(predicted),
        "distance_deg": distance_deg(predicted, labelled),
    }
    return Comparison(pl.DataFrame(rows), predicted, labelled, _groups(photos))


def _groups(photos: list[LabelledPhoto]) -> Values | None:
    numbers: dict[str | Path, int] = {}
    groups = [numbers.setdefault(photo.group or photo.photo, len(numbers)) for photo in photos]
    return np.array(groups) if len(numbers) < len(photos) else None
