"""Trunks, limbs and leafy shoots for each kind of plant, as Bézier curves (n, 3, 3)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from anglecam_scale.scenes.meshes import along_curves
from anglecam_scale.scenes.vectors import UP, Array, heading, unit

WALL_Y = 0.3  # where a vine's support stands
POT_RIM_Z = -0.34


@dataclass(frozen=True)
class Skeleton:
    wood: list[tuple[Array, float]]  # leafless curves, with their radius
    shoots: Array


def grow(rng: Generator, kind: str, shoots: int, shoot_length: float, ground_z: float) -> Skeleton:
    if kind in ("herb", "grass"):
        return _stand(rng, shoots, shoot_length, ground_z, tufted=kind == "grass")
    count = int(np.clip(shoots // 2, 2, rng.integers(9, 24)))
    wood = []
    rise, squash = rng.uniform(0, 1.0), np.ones(3)
    if kind == "tree":
        foot = np.array([rng.uniform(-1.1, 1.1), rng.uniform(0.4, 1.1), ground_z])
        top = np.array([foot[0] + rng.normal(0, 0.2), foot[1], 3.0])
        wood.append((_arcs(rng, foot[None], top[None], 0, 0.02), rng.uniform(0.015, 0.09)))
        tips = rng.uniform([-0.6, -0.35, -0.55], [0.6, 0.5, 0.55], (count, 3))
        starts = foot + (top - foot) * (
            (tips[:, 2:] - ground_z - rng.uniform(-0.2, 0.6)) / (3 - ground_z)
        )
        limbs = _arcs(rng, starts, tips, rng.uniform(-0.05, 0.25))
        rise, squash[2] = rng.uniform(-0.6, 0.5), rng.uniform(0.3, 1)
    elif kind == "vine":
        starts = rng.uniform([-0.4, WALL_Y - 0.15, -0.9], [0.4, WALL_Y, -0.5], (count, 3))
        tips = rng.uniform([-0.5, -0.1, -0.2], [0.5, WALL_Y - 0.1, 0.7], (count, 3))
        limbs = _arcs(rng, starts, tips, 0)
        rise, squash[1] = rng.uniform(-0.8, 0.4), 0.3
    else:
        potted = kind == "potted"
        feet = rng.normal(0, 0.025 if potted else 0.25, (count, 3))
        feet[:, 2] = POT_RIM_Z if potted else ground_z
        size = rng.uniform(0.18, 0.5) if potted else rng.uniform(0.4, 0.7)
        tips = rng.uniform([-1, -0.6, -0.6], [1, 1, 0.7], (count, 3)) * size
        limbs = _arcs(rng, feet, tips, rng.uniform(0.05, 0.3))
    radius = rng.uniform(0.003, 0.009)
    wood.append((limbs, radius))
    if shoot_length < 0.3 and shoots > 3 * count:
        length = 0.17 if kind == "potted" else 0.36
        limbs = _sprout(rng, limbs, min(shoots // 3, 90), length, rise, squash)
        wood.append((limbs, radius / 2.2))
    return Skeleton(wood, _sprout(rng, limbs, shoots, shoot_length, rise, squash))


def rosettes(rng: Generator, kind: str, stalks: int, ground_z: float) -> Skeleton:
    """Stalks that arch from a pot, or from clumps on the ground, to a dome."""
    if kind == "potted":
        clumps = np.array([[0, 0, POT_RIM_Z]])
    else:
        clumps = rng.uniform([-0.6, -0.2, ground_z], [0.6, 0.7, ground_z], (1 + stalks // 20, 3))
    feet = clumps[rng.integers(len(clumps), size=stalks)] + rng.normal(0, 0.03, (stalks, 3))
    elevation = np.arcsin(rng.uniform(rng.uniform(-0.2, 0.5), 1, stalks))
    width, height = rng.uniform(0.15, 0.42), rng.uniform(-0.1, 0.3) - clumps[0, 2]
    reach = heading(rng.uniform(0, 2 * np.pi, stalks), elevation) * [width, width, height]
    tips = feet + reach * rng.uniform(0.45, 1.1, (stalks, 1))
    return Skeleton([], _arcs(rng, feet, tips, rng.uniform(0.05, 0.4), 0.05))


def _arcs(rng: Generator, starts: Array, ends: Array, arch: float, wander: float = 0.1) -> Array:
    length = np.linalg.norm(ends - starts, axis=1, keepdims=True)
    middles = (starts + ends) / 2 + length * (arch * UP + rng.normal(0, wander, starts.shape))
    return np.stack([starts, middles, ends], axis=1)


def _sprout(
    rng: Generator, parents: Array, count: int, length: float, rise: float, squash: Array
) -> Array:
    """Side branches; the first on each parent carries on from its tip."""
    share = rng.uniform(0.35, 1, (count, 1))
    share[: len(parents)] = 1
    starts, onward = along_curves(parents[np.arange(count) % len(parents)], share)
    aside = unit(np.cross(onward[:, 0], rng.normal(size=(count, 3))))
    directions = unit((onward[:, 0] + 1.1 * aside) * squash + rise * UP)
    ends = starts[:, 0] + directions * length * rng.uniform(0.6, 1.3, (count, 1))
    return _arcs(rng, starts[:, 0], ends, rng.uniform(-0.1, 0.2))


def _stand(rng: Generator, count: int, length: float, ground_z: float, tufted: bool) -> Skeleton:
    """Unbranched stems from the ground, leafy towards the top."""
    spread = rng.uniform(0.4, 0.8)
    feet = rng.uniform([-spread, -0.35, ground_z], [spread, 1.3 * spread, ground_z], (count, 3))
    if tufted:
        feet = feet[rng.integers(max(1, count // 5), size=count)]
    directions = heading(rng.uniform(0, 2 * np.pi, count), rng.normal(1.35, 0.2, count))
    bare = rng.uniform(0.02, max(0.1, rng.uniform(0.2, 0.6) - ground_z - 0.7 * length), (count, 1))
    starts = feet + directions * bare
    shoots = _arcs(rng, starts, starts + directions * length, 0.05)
    return Skeleton([(_arcs(rng, feet, starts, 0, 0.03), 0.003)], shoots)
