"""Rebuilds and scores the bundled model: python -m anglecam_scale.training.bundled --help"""

from enum import StrEnum
from pathlib import Path

import numpy as np
import torch
import typer
from rich.progress import Progress, track
from safetensors.torch import load_file, save_file
from torch import Tensor

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.models.bundled import Head
from anglecam_scale.models.bundled_interval import TABLE_NAME, WEIGHTS_FILE, calibrate
from anglecam_scale.models.liad import mean_angle
from anglecam_scale.scenes.vectors import Array
from anglecam_scale.training.bundled_features import FeatureCache, as_input
from anglecam_scale.training.bundled_fit import Examples, Recipe, fit
from anglecam_scale.training.bundled_photos import real_photos
from anglecam_scale.training.bundled_report import Report, show

TRAINING_CHUNKS = 44
CALIBRATION_CHUNKS = 4

app = typer.Typer(add_completion=False, no_args_is_help=True)


class Scored(StrEnum):
    RENDERS = "renders"
    TILTED = "tilted"
    DEVELOPMENT = "development"
    TEST = "test"
    LASER = "laser"
    SPECIES = "species"


@app.command()
def train(out: Path = WEIGHTS_FILE, work: Path | None = None) -> None:
    """Render, cache features in WORK, fit the head and calibrate its interval."""
    cache = FeatureCache(_work_folder(work))
    renders, truth = _rendered(cache, "train", TRAINING_CHUNKS)
    labelled = [photo for photo in real_photos("train") if np.isfinite(photo.leaf_angle_deg)]
    unlabelled = [p for p in real_photos("train") if p.label == "doubtful" and p not in labelled]
    photos = [*cache.of_photos("labelled", labelled), *cache.of_photos("unlabelled", unlabelled)]
    labels = torch.tensor([photo.leaf_angle_deg for photo in labelled + unlabelled])
    recipe = Recipe()
    torch.manual_seed(recipe.seed)
    head = Head()
    with Progress() as progress:
        task = progress.add_task("Training", total=recipe.steps)
        fit(
            head,
            Examples(renders, truth, photos, labels),
            recipe,
            lambda step: progress.update(task, completed=step),
        )
    export(head, cache, out)


@app.command()
def score(sets: list[Scored], weights: Path = WEIGHTS_FILE, work: Path | None = None) -> None:
    """Print the card's figures. Keep `test` and `laser` for release candidates."""
    if not weights.is_file():
        raise UsageError(f"There is no file {weights}. Give the output of `train`.")
    report = Report(load_file(weights), _work_folder(work))
    for name in sets:
        split_of_photos = name in (Scored.DEVELOPMENT, Scored.TEST)
        show(report.photos(name) if split_of_photos else getattr(report, name)())


@torch.no_grad()
def export(head: Head, cache: FeatureCache, out: Path) -> None:
    features, truth = _rendered(cache, "development", CALIBRATION_CHUNKS)
    liad = torch.cat([head(as_input(image[None])).liad for image in features])
    weights = head.state_dict()
    weights[TABLE_NAME] = torch.from_numpy(
        calibrate(mean_angle(liad.numpy()), mean_angle(truth["liad"].numpy()))
    )
    # The head learnt on standardised features; folding that in lets it read the backbone directly.
    weights["project.weight"] = weights["project.weight"] / cache.deviation
    weights["project.bias"] = weights["project.bias"] - weights["project.weight"] @ cache.mean
    out.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, out)


def _rendered(cache: FeatureCache, name: str, count: int) -> tuple[list[Array], dict[str, Tensor]]:
    chunks = [cache.of_renders(name, index) for index in track(range(count), f"Rendering {name}")]
    truth = {
        key: torch.from_numpy(np.concatenate([columns[key] for _, columns in chunks]))
        for key in ("liad", "cover", "patch_angle", "pitch")
    }
    return [image for features, _ in chunks for image in features], truth


def _work_folder(work: Path | None) -> Path:
    folder = work or cache_dir("bundled-training")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


if __name__ == "__main__":
    try:
        app()
    except (UsageError, UnavailableError) as error:
        raise SystemExit(str(error)) from None
