"""The two model inputs. Both squash the whole photo to a square.

OpenCV is imported late, so that the networks load on a machine with only PyTorch.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

MEASURE_PX = 224
SCREEN_PX = 196


class Squashed(NamedTuple):
    """What an angle model is shown. Without the aspect, a wide photo's leaves look steeper."""

    pixels: Pixels
    aspect: float


def squashed(photo: Pixels) -> Squashed:
    return Squashed(for_measuring(photo), aspect_of(photo))


def aspect_of(photo: Pixels) -> float:
    return photo.shape[1] / photo.shape[0]


def stacked(photos: Iterable[Squashed]) -> tuple[Pixels, NDArray[np.float32]]:
    pixels, aspects = zip(*photos, strict=True)
    return np.stack(pixels), np.array(aspects, np.float32)


def for_measuring(photo: Pixels) -> Pixels:
    """The authors' resize. Antialiasing it would move the published model by about 2°."""
    import cv2

    return np.asarray(cv2.resize(photo, (MEASURE_PX, MEASURE_PX), interpolation=cv2.INTER_LINEAR))


def for_screening(photo: Pixels, size_px: int = SCREEN_PX) -> Pixels:
    """Averaged down, so that a small copy and its original look alike."""
    import cv2

    least = 1 if size_px == SCREEN_PX else 2  # as the smaller screens up to 0.2.0 were trained
    ratio = max(least, round(max(photo.shape[:2]) / size_px))
    if ratio <= 4:  # averaging by a whole ratio is quicker, even with this step before it
        photo = np.asarray(cv2.resize(photo, (ratio * size_px, ratio * size_px)))
    return np.asarray(cv2.resize(photo, (size_px, size_px), interpolation=cv2.INTER_AREA))
