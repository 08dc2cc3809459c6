"""Geometry on arrays of 3-vectors, and the random draws that every part of a scene needs."""

from collections.abc import Mapping
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Option = TypeVar("Option")

UP = np.array([0.0, 0.0, 1.0])


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-18)[..., None]


def heading(azimuth: Array | float, elevation: Array | float = 0.0) -> Array:
    """Unit vectors from angles in radians."""
    level = np.cos(elevation)
    parts = np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(elevation)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng: Generator, odds: Mapping[Option, float]) -> Option:
    weights = np.array(list(odds.values()), float)
    return list(odds)[rng.choice(len(odds), p=weights / weights.sum())]


def smooth_noise(rng: Generator, cells: int, size_px: int) -> Array:
    """A square of smooth noise with a deviation of about 1."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
