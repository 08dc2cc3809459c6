"""Sun, sky and lamp, and how much of the sky each leaf sees."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, map_coordinates

from anglecam_scale.scenes.meshes import Mesh
from anglecam_scale.scenes.vectors import Array, heading, log_uniform, pick, unit

_VOXEL, _VOXELS = 0.14, 24


@dataclass(frozen=True)
class Lighting:
    sun_direction: Array
    sun_colour: Array
    penumbra: float
    dapple: float  # share of the sun that a canopy out of sight takes away
    sky_direction: Array  # where the sky is brightest
    sky_colour: Array
    bounce_colour: Array
    lamp: float  # at the camera
    night: bool
    extinction: float  # of skylight in foliage
    shadows_fall: bool


def random_lighting(rng: Generator, indoors: bool, night: bool) -> Lighting:
    weather = pick(rng, {"sun": 4, "shade": 6, "flash": 0.3})
    sunny, dim = weather == "sun", 1.0
    if night or weather == "flash":
        dim = rng.uniform(0.005, 0.08) if night else 0.2
    side = rng.uniform(0.2, 1.3) if indoors else rng.uniform(0.75, 1.57)
    blue = rng.uniform(0, 0.22)
    sky_direction = heading(rng.normal(-np.pi / 2, 1.4), side)
    sun_direction = heading(rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 1.4))
    strength = rng.uniform(1.2, 4) if sunny else rng.uniform(0.3, 1.0)
    return Lighting(
        sun_direction=sun_direction if sunny else sky_direction,
        sun_colour=dim * strength * np.array([1.05, 1, 0.88 if sunny else 1.05]),
        penumbra=rng.uniform(0.002, 0.006) if sunny else rng.uniform(0.015, 0.045),
        dapple=rng.uniform(0.3, 0.7) if sunny and rng.random() < 0.45 else 0.0,
        sky_direction=sky_direction,
        sky_colour=dim * np.array([1 - blue, 1, 1 + 1.4 * blue]),
        bounce_colour=dim * log_uniform(rng, 0.08, 0.5) * np.array([1, 1, 0.7]),
        lamp=float(dim < 1),
        night=night,
        extinction=rng.uniform(0.3, 1.3),
        shadows_fall=not night,
    )


def with_lamp_aside(rng: Generator, lighting: Lighting, to_camera: Array) -> Lighting:
    """A night camera's diodes sit beside its lens, so every leaf has a thin hard shadow."""
    share = rng.uniform(0.3, 0.8)
    return replace(
        lighting,
        sun_direction=unit(to_camera + rng.normal(0, log_uniform(rng, 0.03, 0.2), 3)),
        sun_colour=np.full(3, share),
        sky_colour=np.full(3, log_uniform(rng, 0.02, 0.5)),  # what the room throws back
        lamp=1 - share,
        penumbra=rng.uniform(0.002, 0.012),
        dapple=0.0,
        shadows_fall=True,
    )


def openness(meshes: list[Mesh], lighting: Lighting) -> Array:
    """Skylight left in each voxel, by Beer's law from above and from the camera's side."""
    leaf_area = np.zeros((_VOXELS,) * 3)
    for mesh in meshes:
        if mesh.material.translucency:
            rows, columns = mesh.points.shape[1:3]
            areas = 0.6 * (rows - 1) * (columns - 1) * np.linalg.norm(mesh.normals[:, 1, 1], axis=1)
            cells = np.clip(np.rint(_voxel(mesh.centres)).astype(int), 0, _VOXELS - 1)
            np.add.at(leaf_area, tuple(cells.T), areas)
    density = gaussian_filter(leaf_area, 0.8, truncate=2) * lighting.extinction / _VOXEL**2
    above = np.cumsum(density[..., ::-1], axis=2)[..., ::-1] - density
    in_front = np.cumsum(density, axis=1) - density
    return 0.08 + 0.5 * np.exp(-above) + 0.42 * np.exp(-in_front)


def sky_seen(voxels: Array, points: Array) -> Array:
    return map_coordinates(voxels, _voxel(points).T, order=1, mode="nearest")


def _voxel(points: Array) -> Array:
    return points / _VOXEL + _VOXELS / 2
