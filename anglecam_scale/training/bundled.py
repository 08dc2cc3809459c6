"""Rebuilds and scores the bundled model: python -m anglecam_scale.training.bundled --help"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.torch import load_file, save

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.models import networks
from anglecam_scale.models.backbone import under
from anglecam_scale.models.bundled import Head, correction_terms
from anglecam_scale.models.bundled_interval import (
    TABLE_NAME,
    TILTED_TABLE_NAME,
    WEIGHTS_FILE,
    calibrate,
)
from anglecam_scale.models.liad import mean_angle
from anglecam_scale.models.scores import show
from anglecam_scale.models.verdicts import MAX_PITCH_DEG
from anglecam_scale.models.weight_files import LEVEL
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.training.bundled_features import BundledFeatures, FeatureCache
from anglecam_scale.training.bundled_fit import Recipe, fit, read_all
from anglecam_scale.training.bundled_photos import features_of, mirrored_pair
from anglecam_scale.training.bundled_report import CHUNKS, Report
from anglecam_scale.training.descent import Checkpoint
from anglecam_scale.training.judged_views import judged_views
from anglecam_scale.training.labelled_photos import corrected_labels

TRAINING_CHUNKS = 56

app = typer.Typer(add_completion=False, no_args_is_help=True)


class Scored(StrEnum):
    DEVELOPMENT = "development"
    TEST = "test"
    MESHES = "meshes"
    LASER = "laser"


@app.command()
def train(
    start: Path | None = None,
    chunks: int = TRAINING_CHUNKS,
    steps: int = Recipe.steps,
    out: Path = WEIGHTS_FILE,
    work: Path | None = None,
) -> None:
    """Render, cache features in WORK, fit the head from START or afresh, and calibrate it.

    Run it again to resume. WORK takes 8 GB, and several runs at once share the rendering. Training
    afresh would need far more chunks and steps, and has not been run.
    """
    base = networks.angle_model(str(start)) if start else None
    cache = FeatureCache(work or cache_dir("bundled-features"))
    renders, photos = cache.renders("train", chunks), _labelled_photos(cache)
    torch.manual_seed(0)
    head, recipe = cache.head_from(base.weights()) if base else Head(), Recipe(steps)
    head.level = None
    head.correction.zero_()
    key = digest([base and base.sha256, chunks, repr(recipe), photos.truth["angle"].tolist()])
    fit(head, renders, photos, recipe, Checkpoint(Store(str(cache.folder / key)), key))

    level = {}
    if start and base:  # it learnt from more level renders than this run, and is kept for those
        stored = load_file(start)
        level = {LEVEL + x: w for x, w in (under(LEVEL, stored) or stored).items()}
        first = cache.head_from(base.weights())
        head.level = first.level or first
    development = cache.renders("development", CHUNKS["development"])
    undo_pull_and_leak(head, development)
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_file(out, save(cache.weights_of(head) | level | _intervals(head, development)))


@app.command()
def score(sets: list[Scored], weights: Path = WEIGHTS_FILE, work: Path | None = None) -> None:
    """Print the card's figures. Keep all but `development` for release candidates."""
    if not weights.is_file():
        raise UsageError(f"There is no file {weights}. Give the output of `train`.")
    cache = FeatureCache(work or cache_dir("bundled-features"))
    report = Report(networks.angle_model(str(weights)), cache)
    for name in sets:
        if name in (Scored.DEVELOPMENT, Scored.TEST):
            show([*report.renders(name), *report.photos(name)])
        else:
            show(getattr(report, name)())


def _labelled_photos(cache: FeatureCache) -> BundledFeatures:
    """Only level ones have an angle."""
    angles = corrected_labels()
    views = [view for view in judged_views("train") if view.is_foliage or view.name in angles]
    photos = features_of(cache, views, mirrored_pair)
    labels = [(angles.get(view.name, np.nan), view.pitch_deg) for view in views]
    angle, pitch = torch.tensor(labels, dtype=torch.float32).repeat_interleave(2, dim=0).T
    return replace(photos, truth=photos.truth | {"angle": angle, "pitch": pitch})


def undo_pull_and_leak(head: Head, renders: BundledFeatures) -> None:
    """Sets the correction so that the error depends on neither the true angle nor the pitch."""
    true = torch.from_numpy(mean_angle(renders.truth["liad"].numpy())).float()
    unrelated_to = correction_terms(true, renders.truth["pitch"])
    angles, pitches = _angles_and_pitches(head, renders)
    terms = correction_terms(angles, pitches)
    head.correction += torch.linalg.solve(unrelated_to.T @ terms, unrelated_to.T @ (true - angles))


def _intervals(head: Head, renders: BundledFeatures) -> dict[str, torch.Tensor]:
    predicted = _angles_and_pitches(head, renders)[0].numpy()
    true = mean_angle(renders.truth["liad"].numpy())
    is_level = (renders.truth["pitch"].abs() <= MAX_PITCH_DEG).numpy()
    level, tilted = (calibrate(predicted[rows], true[rows]) for rows in (is_level, ~is_level))
    # A tail holds few renders, so by chance alone a tilted view's could come out the shorter.
    tilted[1:] = np.maximum(tilted[1:], [np.interp(tilted[0], level[0], x) for x in level[1:]])
    return {TABLE_NAME: torch.from_numpy(level), TILTED_TABLE_NAME: torch.from_numpy(tilted)}


def _angles_and_pitches(head: Head, renders: BundledFeatures) -> tuple[torch.Tensor, torch.Tensor]:
    read = [(x.liad @ head.nodes_deg, x.pitch_deg) for x in read_all(head, renders)]
    angles, pitches = map(torch.cat, zip(*read, strict=True))
    return angles, pitches


if __name__ == "__main__":
    try:
        app()
    except (UsageError, UnavailableError) as error:
        raise SystemExit(str(error)) from None
