"""Everything in a scene is a batch of textured grids."""

from dataclasses import dataclass, field

import numpy as np

from anglecam_scale.scenes.vectors import Array, unit

WHITE = np.full((2, 2, 4), 255, np.uint8)


@dataclass(frozen=True)
class Material:
    texture: Array = field(default_factory=lambda: WHITE)  # 8-bit RGBA; alpha cuts the outline
    slopes: Array | None = None  # fine relief across and along the grid, two floats a texel
    gloss: float = 0.0
    sharpness: float = 10.0  # of the sun's highlight
    translucency: float = 0.0
    pale_underside: float = 0.0
    infrared: float = 0.0  # reflectance added under night vision, in which leaves are bright


@dataclass
class Mesh:
    points: Array  # (grids, rows, columns, 3)
    colours: Array  # linear RGB for each grid, or one for all
    material: Material
    repeats: tuple[float, float] = (1.0, 1.0)  # of the texture, across and along
    casts_shadow: bool = True
    measured: bool = False  # whether its grids are the leaf blades that the truth describes

    def __post_init__(self) -> None:
        self.points = self.points.astype(np.float32)
        self.along = np.gradient(self.points, axis=1)
        # As long as the area around each point.
        self.normals = np.cross(np.gradient(self.points, axis=2), self.along)
        self.centres = self.points.mean(axis=(1, 2))


def along_curves(curves: Array, share: Array) -> tuple[Array, Array]:
    """Points and directions on quadratic Bézier curves (n, 3, 3), at shares (n or 1, k)."""
    start, middle, end = (curves[:, None, index] for index in range(3))
    t = share[..., None]
    first, second = start + t * (middle - start), middle + t * (end - middle)
    return first + t * (second - first), unit(second - first)


def tubes(curves: Array, radii: Array, sides: int = 3) -> Array:
    """Grids around curves, with one ring for each column of `radii` (n or 1, rings)."""
    centres, directions = along_curves(curves, np.linspace(0, 1, radii.shape[1])[None])
    first = unit(np.cross(directions, [0.13, 0.99, 0.05]))
    second = np.cross(directions, first)
    turn = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    ring = first[:, :, None] * np.cos(turn) + second[:, :, None] * np.sin(turn)
    return centres[:, :, None] + radii[..., None, None] * ring


def straight(starts: Array, ends: Array) -> Array:
    return np.stack(np.broadcast_arrays(starts, (starts + ends) / 2, ends), axis=-2).reshape(
        -1, 3, 3
    )


def panel(
    centre: Array | list[float], across: Array | list[float], along: Array | list[float]
) -> Array:
    """One rectangle, from its centre and half sides."""
    signs = np.array([-1.0, 1.0])
    return (centre + signs[:, None, None] * along + signs[:, None] * across)[None]
