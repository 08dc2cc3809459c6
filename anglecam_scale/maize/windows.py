"""The squares of a photo that the detector looks at. Points are complex numbers, x + iy."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import Collar, Point

_UP = -1j
_BLACK, _WHITE = 12, 247
_OUTLINE_PX = 256
_QUARTER = 0.56


class Pose(NamedTuple):
    """A collar in a window that runs from −1 to 1. Angles are in radians, clockwise from up."""

    x: float
    y: float
    log_reach: float  # of the length of midrib that is measured
    stem: float
    leaf: float

    @property
    def opens_right(self) -> bool:
        return math.sin(self.leaf - self.stem) > 0

    @property
    def opening(self) -> float:
        return abs(math.remainder(self.leaf - self.stem, math.tau))

    def opened_to(self, opening: float) -> "Pose":
        opening = min(max(opening, 0.01), math.pi - 0.01)
        return self._replace(leaf=self.stem + (opening if self.opens_right else -opening))

    def mirrored(self) -> "Pose":
        return Pose(-self.x, self.y, self.log_reach, -self.stem, -self.leaf)


@dataclass(frozen=True)
class Window:
    centre: complex
    axis: complex  # from the centre to the middle of the right side, before mirroring
    mirrored: bool = False

    def to_photo(self, point: complex) -> complex:
        return self.centre + self.axis * (-point.conjugate() if self.mirrored else point)

    def to_window(self, point: Point) -> complex:
        placed = (complex(*point) - self.centre) / self.axis
        return -placed.conjugate() if self.mirrored else placed

    def holds(self, point: Point, share: float = 1.0) -> bool:
        """Whether the point lies within that share of the way from the centre to the sides."""
        placed = self.to_window(point)
        return max(abs(placed.real), abs(placed.imag)) < share

    def collar(self, pose: Pose) -> Collar:
        start = complex(pose.x, pose.y)
        ends = (start + _UP * cmath.exp(pose.log_reach + 1j * a) for a in (pose.leaf, pose.stem))
        junction, leaf, stem = ((z.real, z.imag) for z in map(self.to_photo, (start, *ends)))
        return Collar(junction, leaf, stem)

    def pose(self, collar: Collar) -> Pose:
        assert collar.stem is not None
        points = collar.junction, collar.leaf, collar.stem
        start, leaf, stem = map(self.to_window, points)
        angles = (cmath.phase((end - start) / _UP) for end in (stem, leaf))
        return Pose(start.real, start.imag, math.log(abs(leaf - start)), *angles)


PHOTO = Window(0, 1)  # in which a pose is in the photo's own pixels


class Pyramid:
    """A photo and its halvings, so that a window of any size is read quickly and smoothly."""

    def __init__(self, photo: Pixels) -> None:
        self._levels = [photo]
        self.size = photo.shape[1], photo.shape[0]

    @cached_property
    def overview(self) -> Window:
        """Everything but the pure black or white around a photo that was cut out."""
        halvings = self._halvings(max(self._levels[0].shape) / _OUTLINE_PX)
        small = self._levels[halvings]
        black = cv2.inRange(small, np.full(3, 0), np.full(3, _BLACK))
        white = cv2.inRange(small, np.full(3, _WHITE), np.full(3, 255))
        x, y, width, height = cv2.boundingRect(cv2.bitwise_not(cv2.bitwise_or(black, white)))
        if width * height == 0:
            height, width = small.shape[:2]
        half_side = min(1.1 * max(width, height), max(small.shape[:2])) / 2
        scale = 2**halvings
        return Window(scale * complex(x + width / 2, y + height / 2), scale * half_side)

    @property
    def is_cut_out(self) -> bool:
        return abs(self.overview.axis) < 0.45 * max(self.size)

    def quarters(self, side_px: int) -> list[Window]:
        """Overlapping windows that cover the overview, if the photo has the detail to fill them."""
        centre, half_side = self.overview.centre, abs(self.overview.axis)
        if half_side < 1.5 * side_px:
            return []
        x, y = (max(min(side / 2, half_side) - _QUARTER * half_side, 0) for side in self.size)
        steps = {complex(across, down) for across in (-x, x) for down in (-y, y)}
        return [Window(centre + step, _QUARTER * half_side) for step in steps]

    def close_up(self, collar: Collar) -> Window:
        """Every collar the same way: with the stem upright and the leaf to the right."""
        pose = PHOTO.pose(collar)
        reach = math.exp(pose.log_reach)
        up, along = (_UP * cmath.exp(1j * angle) for angle in (pose.stem, pose.leaf))
        centre = complex(pose.x, pose.y) + reach * (0.36 * along + 0.1 * up)
        # Tighter when the collar fills the photo, since there is nothing around it to see.
        half_side = min(max(abs(self.overview.axis), 0.62 * reach), 0.95 * reach)
        return Window(centre, half_side * up / _UP, not pose.opens_right)

    def view(self, window: Window, side_px: int) -> Pixels:
        """Black beyond the photo's edges."""
        halvings = self._halvings(2 * abs(window.axis) / side_px)
        step = 2 / side_px
        first, right, below = (
            window.to_photo((step / 2 - 1) * (1 + 1j) + offset) / 2**halvings - (0.5 + 0.5j)
            for offset in (0, step, step * 1j)
        )
        columns = np.array([right - first, below - first, first])
        return np.asarray(
            cv2.warpAffine(
                self._levels[halvings],
                np.stack([columns.real, columns.imag]),
                (side_px, side_px),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            )
        )

    def _halvings(self, shrinking: float) -> int:
        """The level from which the rest of the shrinking is about 1."""
        most = int(math.log2(min(self._levels[0].shape[:2])))
        wanted = int(np.clip(math.log2(shrinking) + 0.3, 0, most))
        while len(self._levels) <= wanted:
            height, width = (side // 2 for side in self._levels[-1].shape[:2])
            even = self._levels[-1][: 2 * height, : 2 * width]
            half = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._levels.append(np.asarray(half))
        return wanted
