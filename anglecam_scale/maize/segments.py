"""The short line segments of a picture: its edges and veins, one for each cell and coarseness."""

import cv2
import numpy as np
from numpy.typing import NDArray

from anglecam_scale.imaging.resize import Pixels

CELLS = 24
COARSENESSES = 3
_ADD_COLOURS = np.ones((1, 3), np.float32)


def segments(picture: Pixels) -> NDArray[np.float32]:
    """(4 × COARSENESSES, CELLS, CELLS), by the structure tensor of the colour gradients.

    A segment is the cosine and sine of twice its angle clockwise from up, both scaled by how
    straight it is, and its contrast. The cells' colours come last.
    """
    image: NDArray[np.float32] = picture.astype(np.float32)
    colours = np.moveaxis(_by_cell(image), -1, 0) / 128 - 1
    cosines, sines, contrasts = [], [], []
    for _ in range(COARSENESSES):
        smooth = cv2.GaussianBlur(image, (5, 5), 0.8)
        across, down = (cv2.Scharr(smooth, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
        xx, yy, xy = (
            _by_cell(cv2.transform(a * b, _ADD_COLOURS))
            for a, b in ((across, across), (down, down), (across, down))
        )
        energy = xx + yy + 0.05
        cosines.append((xx - yy) / energy)
        sines.append(2 * xy / energy)
        contrasts.append(np.log(energy) / 3 - 0.5)
        image = np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.stack([*cosines, *sines, *contrasts, *colours])


def _by_cell(values: cv2.typing.MatLike) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(values, (CELLS, CELLS), interpolation=cv2.INTER_AREA))
