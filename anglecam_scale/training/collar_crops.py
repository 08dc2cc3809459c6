"""The windows of an example that the collar detector's networks learn from."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.heads import TURN_UNIT_DEG, Locator, peaks
from anglecam_scale.maize.patches import PatchReader, segments
from anglecam_scale.maize.stems import same
from anglecam_scale.maize.windows import Pose, Pyramid, Window
from anglecam_scale.scenes.geometry import log_uniform, smooth_noise
from anglecam_scale.training.collar_examples import WHOLE_PLANTS, CollarExample

_SMALLEST_GAUGED = 0.1  # of a window's half side; the search looks closer at anything smaller


@dataclass(frozen=True)
class Crop:
    """An altered window of an example as the frozen backbone reads it, and what is true of it."""

    example: CollarExample
    window: Window
    patches: Tensor  # (rows, columns, channels), in half precision
    poses: list[Pose]  # of a close-up: its one collar, or none
    segments: Tensor | None = None
    turn: float = math.nan


def locator_crops(rng: Generator, reader: PatchReader, example: CollarExample) -> list[Crop]:
    """The whole photo, and closer looks such as the search would take."""
    photo = Pyramid(_altered(rng, example))
    whole = photo.overview
    if rng.random() < 0.3:
        turn = cmath.exp(complex(rng.normal(0, 0.06), rng.normal(0, 0.14)))
        whole = replace(whole, axis=whole.axis * turn)
    windows, half_side = [whole], abs(whole.axis)
    if not example.collars and rng.random() < 0.7:
        centre = whole.centre + half_side * complex(*rng.uniform(-0.5, 0.5, 2))
        windows.append(Window(centre, half_side * log_uniform(rng, 0.25, 0.65)))
    for index in rng.permutation(len(example.collars))[: 1 + min(2, len(example.collars) // 3)]:
        collar = example.collars[index]
        closer = collar.reach_px * log_uniform(rng, 3, 7)
        if closer < 0.7 * half_side:
            centre = complex(*collar.junction) + closer * complex(*rng.normal(0, [0.2, 0.35]))
            windows.append(Window(centre, closer * cmath.exp(1j * rng.normal(0, 0.05))))
    mirrored = (replace(each, mirrored=rng.random() < 0.5) for each in windows)
    return [
        Crop(
            example,
            window,
            _patches(reader, reader.picture(photo, window)),
            [window.pose(x) for x in example.collars if window.holds(x.junction, 1.04)],
        )
        for window in mirrored
    ]


def close_up_crops(rng: Generator, reader: PatchReader, example: CollarExample) -> list[Crop]:
    """Of up to three collars of a whole plant; otherwise of one, usually the main one."""
    order = rng.permutation(len(example.collars)).tolist()
    if not order:
        return []
    is_whole = example.setting in (*WHOLE_PLANTS, "photo")
    chosen = order[:3] if is_whole else [order[0] if rng.random() < 0.4 else 0]
    photo = Pyramid(_altered(rng, example))
    return [_collar_crop(rng, reader, example, photo, index) for index in chosen]


def _collar_crop(
    rng: Generator, reader: PatchReader, example: CollarExample, photo: Pyramid, index: int
) -> Crop:
    """Framed about as badly as the locator frames it."""
    collar = example.collars[index]
    window = photo.close_up(collar)
    slip = rng.normal(0, [0.11, 0.15, 0.2, 0.09, 0.2]) * rng.uniform(0.3, 1.4)
    guess = Pose(*(np.array(window.pose(collar)) + slip))
    opening = np.clip(guess.leaf - guess.stem, 0.05, 3.1)
    window = photo.close_up(window.collar(guess._replace(leaf=guess.stem + opening)))
    turn = example.turns_deg[index] / TURN_UNIT_DEG if example.turns_deg else math.nan
    crop = _close_up(reader, example, photo, window)
    return replace(crop, poses=[window.pose(collar)], turn=turn)


@torch.no_grad()
def mistakes(
    locator: Locator, overviews: Sequence[Crop]
) -> list[tuple[float, CollarExample, Collar]]:
    """Each photo's strongest candidate that is no collar, with its logit; the worst come first."""
    found = []
    for crop in overviews:
        if crop.example.complete:
            sightings = locator(crop.patches.float().permute(2, 0, 1)[None])
            for logit, pose in peaks(sightings, -9)[:12]:
                collar = crop.window.collar(pose)
                near = (*crop.example.collars, *crop.example.emerging)
                if math.exp(pose.log_reach) > _SMALLEST_GAUGED and not any(
                    same(collar, true) for true in near
                ):
                    found.append((logit, crop.example, collar))
                    break
    return sorted(found, key=lambda each: -each[0])


def mistake_crop(
    rng: Generator, reader: PatchReader, example: CollarExample, wrong: Collar
) -> Crop:
    photo = Pyramid(_altered(rng, example))
    return _close_up(reader, example, photo, photo.close_up(wrong))


def _close_up(reader: PatchReader, example: CollarExample, photo: Pyramid, window: Window) -> Crop:
    picture = reader.picture(photo, window)
    lines = torch.from_numpy(segments(picture)).half()
    return Crop(example, window, _patches(reader, picture), [], lines)


def _patches(reader: PatchReader, picture: Pixels) -> Tensor:
    return reader([picture])[0].permute(1, 2, 0).half()


def _altered(rng: Generator, example: CollarExample) -> Pixels:
    """Other light, dirt and focus. The black or white around a cut-out stays as it is."""
    original = example.pixels()
    height, width = original.shape[:2]
    cast = np.exp(rng.normal(0, 0.22 if rng.random() < 0.2 else 0.04, 3))
    saturation = rng.uniform(0.7, 1.5)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * cast[:, None]
    tones = (np.arange(256) / 255) ** log_uniform(rng, 0.75, 1.4) * np.exp(rng.normal(-0.05, 0.2))
    photo = cv2.LUT(cv2.transform(original, mixing), (255 * tones.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.5:
        dapples = np.tanh(2 * smooth_noise(rng, int(rng.integers(3, 14)), 200))
        light = (
            1 + rng.uniform(0, 0.25) * dapples + rng.uniform(0, 0.05) * smooth_noise(rng, 170, 200)
        )
        light = cv2.resize((128 * light).clip(0, 255).astype(np.uint8), (width, height))
        photo = cv2.multiply(photo, cv2.merge([light] * 3), scale=1 / 128)
    if rng.random() < 0.15:
        photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.001, 0.004) * max(height, width))
    if example.setting == "masked":
        photo = cv2.copyTo(original, cv2.inRange(original, np.full(3, 250), np.full(3, 255)), photo)
    elif not example.collars and rng.random() < 0.2:  # else any cut-out would pass for a collar
        pasted = rng.random() < 0.5
        share = 0.5 if pasted else 1
        corners = (rng.uniform(0, 1 - share, 2) + share * rng.random((6, 2))) * [width, height]
        kept = np.zeros_like(photo)
        cv2.fillConvexPoly(kept, cv2.convexHull(corners.astype(np.int32)), (255, 255, 255))
        photo = np.where(kept, photo, original[::-1, ::-1] * np.uint8(pasted))
    return np.asarray(photo)
