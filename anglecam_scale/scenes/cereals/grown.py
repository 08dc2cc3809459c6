"""A whole maize or sorghum plant, from its foot to its whorl. Lengths are in radii of its stem."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from anglecam_scale.scenes.cereals import props
from anglecam_scale.scenes.cereals.plants import COLLAR_ROW, Joint, Leaf, Stalk, Variety, leaf
from anglecam_scale.scenes.geometry import UP, Array, Material, Mesh, log_uniform, straight, tubes

_WITHERED = np.array([1.5, 0.9, 0.8])


def grown_plant(rng: Generator, variety: Variety, young: bool) -> tuple[list[Mesh], Stalk]:
    """Its foot is at the origin, and its leaves spread along x.

    A young one still has the one or two tiny leaves with which it came up.
    """
    count = int(rng.integers(3, 13))
    flowering = count > 8 and rng.random() < 0.4
    whorl = 0 if flowering else int(rng.integers(2, 5))
    ranks = np.arange(count + whorl)
    internode = log_uniform(rng, 4, 8 + 0.8 * count)
    gaps = internode * np.exp(rng.normal(0, 0.15, len(ranks)))
    gaps[0] *= rng.uniform(0.05, 1.3)
    gaps[1] *= rng.uniform(0.5, 1)
    gaps[count - 1] *= rng.uniform(0.55, 1)
    gaps[count:] = rng.uniform(1, 2.5, whorl)
    tiny = int(rng.integers(1, 3)) if young else 0
    if young:
        gaps[:tiny] = rng.uniform(0.7, 6, tiny)
    heights = np.cumsum(gaps)
    radii = np.interp(ranks, [0, count, len(ranks)], [1, rng.uniform(0.6, 1.1), 0.5])

    habit = np.radians(rng.uniform(18, 62))
    angles = (habit * np.exp(rng.normal(0, 0.17, len(ranks)) + 0.04 * (count / 2 - ranks))).clip(
        0.2
    )
    angles[count:] = np.linspace(0.25, 0.03, whorl) * rng.uniform(0.5, 1.2)
    withered = ranks < rng.choice(3, p=[0.5, 0.35, 0.15])
    angles[withered] = rng.uniform(0.5, 2.2, withered.sum())
    azimuths = np.pi * ranks + rng.normal(0, log_uniform(rng, 0.08, 0.45), len(ranks))
    # The first leaves of a seedling stay small.
    sizes = np.minimum(1, rng.uniform(0.3, 0.9) + 0.18 * ranks) * rng.uniform(0.7, 1.25)
    widths = np.where(withered, 0.5, 1) * sizes
    cereals = [
        replace(
            variety.cereal,
            length=max(24, variety.cereal.length * size),
            half_width=max(0.7, variety.cereal.half_width * width),
            internode=min(internode, height / 1.25),
        )
        for size, width, height in zip(sizes, widths, heights, strict=True)
    ]
    leaves = [
        leaf(rng, *each, most_droop=3.0)
        for each in zip(cereals, heights, radii, azimuths, angles, strict=True)
    ]

    leaves[:tiny] = [_shrunk(each, rng.uniform(0.3, 0.6)) for each in leaves[:tiny]]

    tints = np.exp(rng.normal(0, 0.12, (len(ranks), 1)) + rng.normal(0, 0.05, (len(ranks), 3)))
    tints[withered] *= _WITHERED
    top = heights[-1] + (15 if flowering else 2)
    girths = 0.85 * np.interp(np.linspace(0, top, 14), [*heights, top], [*radii, 0.35])
    meshes = [
        Mesh(
            np.stack([x.surface[:, ::2] for x in leaves]), tints, variety.leaf_skin, measured=True
        ),
        Mesh(tubes(straight(0 * UP, top * UP), girths[None], 8), tints[-1], variety.stem_skin),
    ]
    if flowering:
        index = count // 2
        axil = leaves[index].midrib[COLLAR_ROW]
        meshes += props.tassel(rng, top)
        meshes += props.maize_ear(rng, axil, azimuths[index], angles[index], variety.stem_skin)
    if rng.random() < 0.7:
        meshes.append(_pot(rng))

    bow = rng.normal(0, 0.08, 3) * [1, 1, 0] / top

    def bowed(points: Array) -> Array:
        return points + bow * points[..., 2:].clip(0, top) ** 2

    midribs = (x.midrib[COLLAR_ROW : variety.cereal.reach_row + 1] for x in leaves)
    joints = [Joint(line, line[0] + variety.cereal.reach * UP) for line in midribs]
    stalk = Stalk(joints[:count], 0 * UP, joints[count : count + 1])
    return [replace(mesh, points=bowed(mesh.points)) for mesh in meshes], stalk.moved(bowed)


def _shrunk(whole: Leaf, share: float) -> Leaf:
    junction, surface = whole.midrib[COLLAR_ROW], whole.surface.copy()
    surface[COLLAR_ROW + 1 :] = junction + share * (surface[COLLAR_ROW + 1 :] - junction)
    return replace(whole, surface=surface, midrib=junction + share * (whole.midrib - junction))


def _pot(rng: Generator) -> Mesh:
    wide = rng.uniform(4, 13)
    outline = wide * np.array([[0.01, 1, 1, 0.95, 0.9, 0.85, 0.8, 0.01]])
    rings = tubes(straight(0 * UP, -UP), outline, 12)
    rings[..., 2] = np.array([0, 0, -0.1, -0.3, -0.5, -0.7, -1, -1])[:, None] * rng.uniform(8, 25)
    return Mesh(rings, log_uniform(rng, 0.02, 0.9) * rng.uniform(0.5, 1, 3) ** 2, Material())
