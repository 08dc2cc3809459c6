"""A pinhole camera that looks at a point from the side of negative y."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anglecam_scale.scenes.vectors import Array, heading


@dataclass(frozen=True)
class Camera:
    pitch_deg: float  # negative looks down
    roll_deg: float
    distance: float  # to `aim`
    width_px: int
    height_px: int
    span: float = 1.0  # one frame width, at that distance
    aim: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @cached_property
    def axes(self) -> Array:
        """Rows: right, down and forward, as the image has them."""
        forward = heading(np.pi / 2, np.radians(self.pitch_deg))
        right = np.array([1.0, 0.0, 0.0])
        down = np.cross(forward, right)
        cos, sin = np.cos(np.radians(self.roll_deg)), np.sin(np.radians(self.roll_deg))
        return np.stack([cos * right + sin * down, cos * down - sin * right, forward])

    @property
    def position(self) -> Array:
        return self.aim - self.distance * self.axes[2]

    @property
    def unit_px(self) -> float:
        """Of a length of 1 at `aim`. A frame width is the side of a square of the image's area."""
        return float(np.sqrt(self.width_px * self.height_px)) / self.span

    @property
    def zoom(self) -> Array:
        """Scales x and y over depth so that the frame's edges are at ±1."""
        return 2 * self.distance * self.unit_px / np.array([self.width_px, self.height_px])

    def project(self, points: Array) -> tuple[Array, Array]:
        """Where points fall in the frame (edges at ±1), and their depth."""
        seen = (points - self.position) @ self.axes.T
        depth = np.maximum(seen[..., 2], 1e-6)
        return seen[..., :2] * self.zoom / depth[..., None], depth

    def rays(self, columns: int, rows: int) -> Array:
        """The direction of view through the centre of each cell of a grid over the frame."""
        x, y = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in (columns, rows)))
        return np.stack([x / self.zoom[0], y / self.zoom[1], np.ones_like(x)], -1) @ self.axes
