"""Rendered sets for the bundled model, kept on disk in chunks so that a rerun resumes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from anglecam_scale.imaging.resize import MEASURE_PX, for_measuring
from anglecam_scale.models.backbone import PATCH_PX
from anglecam_scale.scenes.scene import Scene, Shot, random_shot, render
from anglecam_scale.scenes.screen_set import ENOUGH_LEAVES, LEVEL_DEG
from anglecam_scale.scenes.sensor import jpeg
from anglecam_scale.scenes.vectors import Array

CHUNK = 250
# Each set has its own stream of seeds; the screen's set has 1 and the packaged sample 2.
_STREAMS = {"train": 3, "development": 4, "test": 5, "tilted": 6}


def rendered_chunk(
    folder: Path, name: str, index: int, backdrops: Sequence[Array] = ()
) -> dict[str, Array]:
    """Model inputs and their truth, as columns."""
    path = folder / f"{name}-{index:03d}.npz"
    if not path.exists():
        rngs = (np.random.default_rng([_STREAMS[name], index, row]) for row in range(CHUNK))
        rows = [_row(rng, _scene(rng, name, backdrops)) for rng in rngs]
        unfinished = path.with_suffix(".part.npz")
        np.savez(
            unfinished,
            allow_pickle=False,
            **{key: np.array([row[key] for row in rows]) for key in rows[0]},
        )
        unfinished.replace(path)
    with np.load(path) as columns:
        return dict(columns)


def _scene(rng: Generator, name: str, backdrops: Sequence[Array]) -> Scene:
    while True:
        if name == "train":  # wider than the screen lets through, since the screen errs
            pitch = rng.normal(-4, 16)
        else:
            pitch = rng.uniform(-1, 1) * (60 if name == "tilted" else LEVEL_DEG)
        shot = random_shot(rng, pitch, held_out=name in ("test", "tilted"))
        if name == "train":
            shot = _varied(rng, shot)
        scene = render(rng, shot, backdrops=backdrops)
        if scene.truth.distinct_leaves >= ENOUGH_LEAVES:
            return scene


def _varied(rng: Generator, shot: Shot) -> Shot:
    """Smaller, larger and more crumpled leaves than the default, as real photos have."""
    species, (bend, fold, ripple) = shot.species, 1 + rng.exponential(0.45, 3).clip(max=1.5)
    species = replace(
        species, bend=species.bend * bend, fold=species.fold * fold, ripple=species.ripple * ripple
    )
    return replace(
        shot, species=species, leaf_scale=rng.uniform(0.65, 1.2), night=rng.random() < 0.22
    )


def _row(rng: Generator, scene: Scene) -> dict[str, object]:
    saved = np.frombuffer(jpeg(scene.photo, int(rng.integers(60, 96))), np.uint8)
    cover, patch_angle = scene.truth.patches(MEASURE_PX // PATCH_PX)
    return {
        "photo": for_measuring(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB))),
        "liad": scene.truth.liad.astype(np.float32),
        "cover": cover.ravel(),
        "patch_angle": patch_angle.ravel(),
        "pitch": np.float32(scene.shot.pitch_deg),
        "night": scene.shot.night,
        "kind": scene.shot.species.kind,
        "leaves": len(scene.truth.angles_deg),
    }
