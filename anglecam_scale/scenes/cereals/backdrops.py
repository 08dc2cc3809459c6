"""What stands behind a cereal, as 8-bit RGB. Sizes are width and height."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.scenes.cereals import textures
from anglecam_scale.scenes.geometry import log_uniform, pick, smooth_noise
from anglecam_scale.scenes.textures import surface


def vegetation(rng: Generator, photos: Sequence[Pixels], size: tuple[int, int]) -> Pixels:
    """Most of one of the photos, or a painted field if there are none."""
    if not photos:
        return textures.far_field(rng, textures.random_green(rng), size)
    photo = photos[int(rng.random() * len(photos))]
    whole = np.array(photo.shape[:2])
    part = (whole * rng.uniform(0.75, 1, 2)).astype(int)
    top, left = (rng.random(2) * (whole - part)).astype(int)
    return np.asarray(cv2.resize(photo[top : top + part[0], left : left + part[1]], size))


def wall(rng: Generator) -> Pixels:
    texture = surface(pick(rng, {"plaster": 8, "bricks": 1, "boards": 1, "soil": 1}))[..., :3]
    colour = log_uniform(rng, 0.15, 1.5) * rng.normal(1, pick(rng, {0.04: 3, 0.3: 1}), 3)
    sheen = np.exp(rng.uniform(0, 0.3) * smooth_noise(rng, 3, len(texture)))
    painted = cv2.transform(texture * sheen[..., None], np.diag(np.abs(colour)))
    return np.asarray(cv2.convertScaleAbs(painted))


def room(rng: Generator, size: tuple[int, int]) -> Pixels:
    """A cabinet or a glasshouse: a wall or a lit screen, with posts, rails and struts."""
    picture: Pixels
    if rng.random() < 0.5:
        picture = np.asarray(cv2.resize(wall(rng), size))
    else:
        level = pick(rng, {255: 3, 225: 3, 128: 1, 0: 2}) * rng.normal(1, 0.04, 3)
        picture = np.tile(level.clip(0, 255).astype(np.uint8), (size[1], size[0], 1))
    for _ in range(rng.integers(0, 14) * (rng.random() < 0.7)):
        middle = rng.random(2) * size
        slope = pick(rng, {0.0: 2, np.pi / 2: 3, rng.uniform(0, np.pi): 1.5})
        half = log_uniform(rng, 0.1, 1) * max(size) * np.array([np.cos(slope), np.sin(slope)])
        colour = rng.uniform(10, 230) * rng.normal(1, pick(rng, {0.05: 3, 0.5: 1}), 3)
        start, end = ((middle + side * half).astype(int).tolist() for side in (-1, 1))
        width = int(log_uniform(rng, 0.002, 0.03) * max(size)) + 1
        cv2.line(picture, start, end, colour.clip(0, 255).tolist(), width, cv2.LINE_AA)
    return picture


def laid_on(figure: Pixels, backdrop: Pixels) -> Pixels:
    """`figure` is RGBA, with its colours already multiplied by its opacity."""
    clear = cv2.cvtColor(255 - figure[..., 3], cv2.COLOR_GRAY2RGB)
    colours = cv2.cvtColor(figure, cv2.COLOR_RGBA2RGB)
    return np.asarray(cv2.add(colours, cv2.multiply(backdrop, clear, scale=1 / 255)))
