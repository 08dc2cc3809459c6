"""A new leaf blade for every plant: outline, veins, markings and relief."""

import cv2
import numpy as np
from numpy.random import Generator

from anglecam_scale.scenes import assets
from anglecam_scale.scenes.vectors import Array, smooth_noise

SIZE_PX = 128

# Where the blade is widest, how pointed it is, and the range of width over length.
SHAPES = {
    "ovate": (0.38, 0.9, 0.4, 0.75),
    "elliptic": (0.5, 0.7, 0.35, 0.7),
    "obovate": (0.66, 0.75, 0.35, 0.65),
    "lanceolate": (0.38, 1.0, 0.15, 0.35),
    "round": (0.48, 0.48, 0.7, 1.0),
    "heart": (0.27, 0.75, 0.65, 1.0),
    "oak": (0.58, 0.6, 0.5, 0.8),
    "maple": (0.4, 1.0, 0.9, 1.15),
    "strap": (0.3, 0.45, 0.04, 0.13),
    "needle": (0.5, 0.3, 0.08, 0.14),
    "oblong": (0.5, 0.4, 0.3, 0.7),
    "deltoid": (0.14, 0.9, 0.55, 0.95),
    "arrow": (0.2, 0.8, 0.35, 0.6),
    "dissected": (0.4, 0.7, 0.3, 0.8),
    "hornbeam": (0.0, 0.0, 0.4, 0.65),
    "beech": (0.0, 0.0, 0.5, 0.8),
    "ivy": (0.0, 0.0, 0.8, 1.1),
    "fiddle": (0.6, 0.5, 0.45, 0.7),
    "fan": (0.85, 0.8, 0.7, 1.1),
}
HELD_OUT_SHAPES = ("ivy", "fiddle", "fan")

_ALONG, _ACROSS = np.meshgrid(
    np.linspace(0.002, 0.998, SIZE_PX, dtype=np.float32),
    np.linspace(-1, 1, SIZE_PX, dtype=np.float32),
    indexing="ij",
)


def blade_texture(rng: Generator, shape: str) -> tuple[Array, Array]:
    """RGBA around mid grey, to be tinted, and the slopes of its relief."""
    if shape in assets.LEAF_SCANS:
        leaves = assets.scanned_leaves(shape, SIZE_PX)
        scan = leaves[rng.integers(len(leaves))].astype(np.float32)
        inside = scan[..., 3] > 127
        colour = np.where(inside[..., None], scan[..., :3] / scan[inside, :3].mean(axis=0), 1)
        height = -2 * cv2.GaussianBlur(colour[..., 1], (0, 0), 1.5)
    else:
        inside, veins, ribs = _palmate(rng) if shape == "maple" else _pinnate(rng, shape)
        colour = 1 + veins[..., None] * rng.uniform(-0.15, 0.6) * np.array([1.1, 0.8, 0.8])
        if rng.random() < 0.15:  # variegation, as on many house plants
            marks = [np.abs(_ACROSS) * 2 - 0.8, ribs - 0.5, smooth_noise(rng, 9, SIZE_PX)]
            pattern = marks[rng.integers(3)] + 0.3 * smooth_noise(rng, 12, SIZE_PX)
            colour *= 1 + rng.uniform(-0.5, 0.7) * np.clip(3 * pattern, 0, 1)[..., None]
        height = 0.6 * ribs - 0.4 * cv2.GaussianBlur(veins, (0, 0), 1.5)
    colour = colour * (1 + rng.uniform(0.01, 0.07) * smooth_noise(rng, 7, SIZE_PX))[..., None]
    if rng.random() < 0.25:  # blemishes and holes
        damage = smooth_noise(rng, 22, SIZE_PX)
        colour[damage > 1.9] *= (1.2, 0.75, 0.7)
        inside = inside & (damage < 2.3)
    height = height * rng.uniform(0, 1.6) + rng.uniform(0.2, 1.6) * smooth_noise(rng, 8, SIZE_PX)
    slopes = np.stack(np.gradient(height)[::-1], axis=-1).astype(np.float32)
    return np.dstack([np.clip(128 * colour, 0, 255), 255 * inside]).astype(np.uint8), slopes


def _pinnate(rng: Generator, shape: str) -> tuple[Array, Array, Array]:
    widest, pointed = np.array(SHAPES[shape][:2]) * rng.uniform(0.9, 1.1, 2)
    along, off_centre = _ALONG[:, :1], np.abs(_ACROSS)
    half_width = np.sin(np.pi * along ** (np.log(0.5) / np.log(widest))) ** pointed
    half_width *= 1 - rng.uniform(0, 0.6) * np.clip((along - 0.7) / 0.3, 0, 1)  # a drawn-out tip
    if shape == "fiddle":
        half_width *= 1 - 0.45 * np.exp(-(((along - 0.42) / 0.12) ** 2))
    swept = _ALONG - rng.uniform(0.1, 0.3) * off_centre
    if shape == "oak":
        lobes = np.abs(np.sin(np.pi * rng.uniform(3, 6) * swept))
        half_width = half_width * (1 - rng.uniform(0.25, 0.65) * lobes ** rng.uniform(0.7, 3))
    elif shape == "dissected":
        lobes = np.abs(np.sin(np.pi * rng.uniform(5, 12) * swept))
        half_width = half_width * (1 - rng.uniform(0.6, 0.9) * lobes ** rng.uniform(2, 8))
    elif shape not in ("strap", "needle") and rng.random() < 0.45:
        teeth = rng.integers(4, 24)
        half_width = half_width * (1 - rng.uniform(0.6, 1.5) / teeth * (1 - swept * teeth % 1))
    inside = off_centre < half_width
    if shape == "heart":
        inside &= _ALONG + 0.5 * off_centre > 0.13
    if shape == "arrow":
        inside &= _ALONG + 0.3 * off_centre > 0.25
    phase = off_centre * 3 if shape in ("strap", "needle") else swept * rng.uniform(5, 13)
    ribs = np.abs(np.sin(np.pi * phase))
    veins = np.maximum(np.exp(-((off_centre / 0.03) ** 2)), 0.55 * np.exp(-((ribs / 0.2) ** 2)))
    return inside, veins, ribs


def _palmate(rng: Generator) -> tuple[Array, Array, Array]:
    x, y = _ACROSS * 0.62, _ALONG - 0.27
    radius, turn = np.hypot(x, y), np.abs(np.arctan2(x, y))
    phase = turn / rng.uniform(0.65, 1.1)
    off_vein = 2 * np.abs(phase - np.round(phase))
    reach = 0.72 * (1 - 0.75 * (turn / np.pi) ** 1.5) * (1 - rng.uniform(0.2, 0.55) * off_vein)
    inside = radius < reach * (1 - rng.uniform(0, 0.12) * (turn * 7 % 1))
    return inside, np.exp(-((off_vein * radius / 0.025) ** 2)), np.sqrt(off_vein)
