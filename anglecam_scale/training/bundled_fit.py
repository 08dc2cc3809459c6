"""Trains the bundled model's head on cached features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from anglecam_scale.models.bundled import PATCHES, Head, Reading
from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.scenes.vectors import Array
from anglecam_scale.training.bundled_features import as_input
from anglecam_scale.training.bundled_photos import VIEWS

_NODES = torch.tensor(NODES_DEG, dtype=torch.float32)


@dataclass(frozen=True)
class Recipe:
    steps: int = 1900
    renders: int = 48  # a step
    photos: int = 3  # a step, each in two views
    patches: int = 96  # of each image; leaving the rest out is quicker and curbs overfitting
    rate: float = 3e-3
    decay: float = 0.1
    dropout: float = 0.05  # of input channels
    dense_weight: float = 3.0
    pitch_weight: float = 1.0
    label_weight: float = 0.4
    consistency_weight: float = 0.7
    seed: int = 0


@dataclass(frozen=True)
class Examples:
    """Features stay on disk, one array for each row."""

    renders: list[Array]
    truth: dict[str, Tensor]
    photos: list[Array]
    labels_deg: Tensor  # NaN for a photo that only teaches consistency


def fit(head: Head, examples: Examples, recipe: Recipe, progress: Callable[[int], object]) -> None:
    rng = np.random.default_rng(recipe.seed)
    matrices = [
        p
        for name, p in head.named_parameters()
        if p.ndim == 2 and name.startswith(("project", "mix"))
    ]
    others = [p for p in head.parameters() if all(p is not matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, recipe.rate, recipe.decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, recipe.rate, weight_decay=0.01),
    ]
    renders = _batches(rng, len(examples.renders), recipe.renders)
    photos = _batches(rng, len(examples.photos), recipe.photos)
    for step in range(recipe.steps):
        loss = _render_loss(rng, head, examples, next(renders), recipe)
        loss = loss + _photo_loss(rng, head, examples, next(photos), recipe)
        head.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = recipe.rate * min(
                (step + 1) / 30, 1 - step / recipe.steps
            )
            optimiser.step()
        progress(step + 1)


def _batches(rng: Generator, count: int, size: int) -> Iterator[Array]:
    while True:
        yield from rng.permutation(count)[: count // size * size].reshape(-1, size)


def _read(head: Head, features: list[Array], patches: Array, dropout: float) -> Reading:
    batch = as_input(np.stack([image[kept] for image, kept in zip(features, patches, strict=True)]))
    batch *= functional.dropout(torch.ones(len(batch), 1, batch.shape[2]), dropout)
    return head(batch, torch.from_numpy(patches))


def _some_patches(rng: Generator, images: int, count: int) -> Array:
    return np.sort(rng.random((images, PATCHES)).argsort(axis=1)[:, :count])


def _render_loss(
    rng: Generator, head: Head, examples: Examples, rows: Array, recipe: Recipe
) -> Tensor:
    patches = _some_patches(rng, len(rows), recipe.patches)
    reading = _read(head, [examples.renders[row] for row in rows], patches, recipe.dropout)
    truth = {name: column[rows] for name, column in examples.truth.items()}
    cover, angle = (
        truth[name].gather(1, torch.from_numpy(patches)) for name in ("cover", "patch_angle")
    )
    excess = reading.liad - truth["liad"]
    earth_moved_deg = excess.cumsum(dim=1).abs().sum(dim=1) * NODES_DEG[1]
    dense = (cover * _penalty(reading.patch_angle_deg - angle)).sum() / cover.sum()
    dense = dense + functional.binary_cross_entropy_with_logits(reading.cover_logit, cover)
    return (
        _penalty(excess @ _NODES).mean()
        + earth_moved_deg.mean() / 20
        + recipe.dense_weight * dense
        + recipe.pitch_weight * _penalty(reading.pitch_deg - truth["pitch"]).mean()
    )


def _photo_loss(
    rng: Generator, head: Head, examples: Examples, rows: Array, recipe: Recipe
) -> Tensor:
    """Two views of a real photo should agree with each other, and roughly with its label."""
    pairs = [examples.photos[row][view] for row in rows for view in rng.permutation(VIEWS)[:2]]
    reading = _read(head, pairs, np.tile(np.arange(PATCHES), (len(pairs), 1)), 0)
    angles = (reading.liad @ _NODES).reshape(-1, 2)
    labels = examples.labels_deg[rows]
    off_label = _penalty(angles.mean(dim=1) - labels.nan_to_num()) * labels.isfinite()
    disagreement = _penalty(angles[:, 0] - angles[:, 1])
    return (recipe.label_weight * off_label + recipe.consistency_weight * disagreement).mean()


def _penalty(error_deg: Tensor) -> Tensor:
    """Quadratic up to about 10°, and linear beyond."""
    return torch.sqrt(1 + (error_deg / 10) ** 2) * 2 - 2
