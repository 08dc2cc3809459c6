"""One cereal plant, put together around a chosen collar. Lengths are in radii of its stem."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from anglecam_scale.scenes.cereals import props
from anglecam_scale.scenes.geometry import (
    UP,
    Array,
    Material,
    Mesh,
    heading,
    log_uniform,
    pick,
    straight,
    tubes,
    unit,
)

# A leaf is one grid from the foot of its sheath to its tip, with its rows densest at the collar.
_SHEATH_SHARES = np.array([1, 0.6, 0.3, 0.12, 0.04, 0])
_BASE_STEPS = np.array([0.2, 0.45, 0.8, 1.2, 1.7, 2.3, 3, 4, 5, 6, 8, 10, 12, 14])
_TIP_SHARES = np.linspace(0, 1, 12)[1:] ** 1.3
COLLAR_ROW = len(_SHEATH_SHARES)
ROWS = COLLAR_ROW + len(_BASE_STEPS) + len(_TIP_SHARES)
_ACROSS = np.array([0, 0.1, 0.25, 0.42, 0.6, 0.8, 1])
_HELD_OUT_WIDTHS = 0.42, 0.58  # within each crop's range


@dataclass(frozen=True)
class Cereal:
    slender: bool  # wheat, barley or rice, as against maize or sorghum
    half_width: float
    length: float
    internode: float
    keel: float  # radius of the midrib

    @property
    def reach_row(self) -> int:
        """Where the midrib's direction is read: 3 stem widths out, or 7 on a slender stem."""
        return COLLAR_ROW + int(np.searchsorted(_BASE_STEPS, 14 if self.slender else 6))

    @property
    def reach(self) -> float:
        return float(_BASE_STEPS[self.reach_row - COLLAR_ROW])


@dataclass(frozen=True)
class Leaf:
    surface: Array  # (ROWS, columns, 3)
    keel: Array  # a tube around the midrib
    midrib: Array  # (ROWS, 3)


def random_cereal(rng: Generator, slender: bool, held_out: bool) -> Cereal:
    low, high = _HELD_OUT_WIDTHS
    share = rng.uniform(low, high) if held_out else (high + rng.uniform(0, 1 - high + low)) % 1
    if slender:
        return Cereal(
            True,
            1.6 + 4.4 * share,
            rng.uniform(55, 130),
            rng.uniform(55, 110),
            rng.uniform(0.1, 0.2),
        )
    return Cereal(
        False, 1.1 + 3.6 * share, rng.uniform(45, 85), rng.uniform(6, 20), rng.uniform(0.14, 0.42)
    )


def leaf(
    rng: Generator,
    cereal: Cereal,
    height: float,
    radius: float,
    azimuth: float,
    angle: float,
    most_droop: float = 2.2,
) -> Leaf:
    """A leaf whose collar is at `height` on an upright stem. Angles are in radians."""
    length = cereal.length * rng.uniform(0.75, 1.15)
    sheath = cereal.internode * (1.25 if rng.random() < 0.75 else rng.uniform(0.6, 1))
    tip = _BASE_STEPS[-1] + (length - _BASE_STEPS[-1]) * _TIP_SHARES
    along = np.concatenate([-sheath * _SHEATH_SHARES, _BASE_STEPS, tip])
    out = np.maximum(along, 0)

    straight = cereal.reach * rng.uniform(0.9, 2.2)
    droop = rng.uniform(-0.1, 1) * min(most_droop, np.pi - angle)
    sag = rng.normal(0.025, 0.035) * np.minimum(out / cereal.reach, 3)
    sag += droop * (np.maximum(out - straight, 0) / (length - straight)) ** rng.uniform(0.9, 1.6)
    slope = angle * (along > 0) + sag
    outward, sideways = heading(azimuth), heading(azimuth + np.pi / 2)

    def direction(from_upright: Array) -> Array:
        return np.sin(from_upright)[:, None] * outward + np.cos(from_upright)[:, None] * UP

    midrib = np.cumsum(np.diff(along, prepend=0)[:, None] * direction(slope), axis=0)
    loose = rng.uniform(0, 0.3) * np.exp(np.minimum(along, 0) / 3)
    midrib += height * UP + (radius + loose)[:, None] * outward

    # The blade's cross-section swings round later than the midrib; the auricles fill the wedge.
    swung = 1 - np.exp(-out / rng.uniform(0.6, 1.6))
    inward = direction(slope * swung - np.pi / 2)
    twist = rng.uniform(-1.7, 1.7) if cereal.slender else rng.normal(0, 0.35)
    twist = twist * (1 - np.exp(-out / rng.uniform(1.5, 6))) + rng.normal(0, 1) * out / length
    cos, sin = np.cos(twist)[:, None], np.sin(twist)[:, None]
    inward, lateral = cos * inward - sin * sideways, cos * sideways + sin * inward

    halves = [
        midrib[:, None]
        + side * wide[..., None] * lateral[:, None]
        + deep[..., None] * inward[:, None]
        for side in (-1, 1)
        for wide, deep in [_half_section(rng, cereal, along, radius + loose / 2)]
    ]
    ring = np.linspace(0, 2 * np.pi, 7)[:, None]
    thickness = cereal.keel * np.clip(1 + along / 2, 0, 1) * (1 - out / length)
    around = np.sin(ring) * lateral[:, None] + (0.45 + np.cos(ring)) * inward[:, None]
    keel = midrib[:, None] + thickness[:, None, None] * around
    surface = np.concatenate([halves[0][:, :0:-1], halves[1]], axis=1)
    return Leaf(surface, keel[COLLAR_ROW - 3 : -4], midrib)


def _half_section(
    rng: Generator, cereal: Cereal, along: Array, radius: Array
) -> tuple[Array, Array]:
    """How far each point lies beside and above the midrib: a ring that opens into a trough."""
    out = np.maximum(along, 0)
    wrap = np.interp(along, [-rng.uniform(2, 9), 0], [np.pi, rng.uniform(1.5, 2.9)])
    grown = 1 - np.exp(-out / (rng.uniform(4, 14) if cereal.slender else rng.uniform(1, 7)))
    opened = 1 - np.exp(-out / log_uniform(rng, 0.4, 1.5 if cereal.slender else 2.5))
    narrow = cereal.slender or cereal.half_width < 2.3
    neck = 1 - opened * (rng.uniform(0.3, 0.75) if narrow else rng.uniform(0, 0.35))
    width = (1 - grown) * wrap * radius * neck + grown * cereal.half_width
    width *= 1.01 - (out / along[-1]) ** 2.5

    middles = (_ACROSS[1:] + _ACROSS[:-1]) / 2
    fold = rng.uniform(0, 0.5) if cereal.slender else rng.uniform(0.05, 1.1)
    trough = fold * (1 - 0.6 * out / along[-1])[:, None] + rng.normal(-0.1, 0.35) * middles
    ripple = np.sin(out / rng.uniform(0.9, 3) + rng.uniform(0, 7)) * np.minimum(out / 8, 1)
    trough += log_uniform(rng, 0.03, 0.15 if cereal.slender else 0.7) * ripple[:, None] * middles**2
    rise = (1 - opened)[:, None] * wrap[:, None] * middles + opened[:, None] * trough
    steps = width[:, None] * np.diff(_ACROSS)
    wide, deep = (np.pad(np.cumsum(steps * f(rise), 1), ((0, 0), (1, 0))) for f in (np.cos, np.sin))
    return wide, deep


@dataclass(frozen=True)
class Variety:
    """What the plants of one plot share."""

    cereal: Cereal
    leaf_skin: Material
    stem_skin: Material


@dataclass(frozen=True)
class Pose:
    """Of the chosen collar. Angles are in radians; an azimuth of 0 points to the right."""

    place: Array
    scale: float  # the stem's radius
    azimuth: float
    angle: float
    lean: float
    span: float  # how far up and down the stem can be seen, in radii


@dataclass(frozen=True)
class Joint:
    midrib: Array  # from the junction to where its direction is read
    stem: Array  # as far above the junction

    @property
    def angle_deg(self) -> float:
        """From the stem, in space."""
        return float(np.degrees(np.arccos(np.clip(np.dot(*self._directions()), -1, 1))))

    def turn_deg(self, eye: Array) -> float:
        """Of the leaf about its stem, from square on to the eye: 0 to 90."""
        along, up = self._directions()
        sight = unit(self.midrib[0] - eye)
        facing = unit(np.cross(along, up)) @ unit(sight - up * (sight @ up))
        return float(np.degrees(np.arccos(np.minimum(1, np.abs(facing)))))

    def _directions(self) -> tuple[Array, Array]:
        return unit(self.midrib[-1] - self.midrib[0]), unit(self.stem - self.midrib[0])


@dataclass(frozen=True)
class Stalk:
    """What is true of a whole plant."""

    joints: list[Joint]  # of the leaves below the whorl, from the lowest
    foot: Array
    emerging: list[Joint]  # of leaves at the whorl's base, which may or may not show a collar

    def moved(self, move: Callable[[Array], Array]) -> "Stalk":
        joints, emerging = (
            [Joint(move(x.midrib), move(x.stem)) for x in some]
            for some in (self.joints, self.emerging)
        )
        return Stalk(joints, move(self.foot), emerging)


def cereal_plant(
    rng: Generator, variety: Variety, pose: Pose, subject: bool
) -> tuple[list[Mesh], list[Joint]]:
    """The chosen collar's joint comes first. Only the subject has fine meshes and props."""
    cereal = variety.cereal
    each_way = min(4, int(pose.span / cereal.internode) + 1)
    flag_leaf = rng.random() < (0.75 if cereal.slender else 0.1)
    ranks = np.array([0, *range(-each_way, 0), *range(1, 1 if flag_leaf else each_way + 1)])
    others = ranks != 0
    heights = cereal.internode * (ranks + others * rng.normal(0, 0.08, len(ranks)))
    narrowing = rng.uniform(0.86, 0.95)
    azimuths = pose.azimuth + np.pi * ranks + others * rng.normal(0, 0.3, len(ranks))
    typical = np.clip(pose.angle, 0.3, 1.1)
    angles = np.where(others, np.abs(rng.normal(typical, 0.22, len(ranks))) + 0.1, pose.angle)
    leaves = [
        leaf(rng, cereal, *where)
        for where in zip(heights, narrowing**ranks, azimuths, angles, strict=True)
    ]

    step = 1 if subject else 2
    tints = np.exp(rng.normal(0, 0.16, (len(ranks), 1)) + rng.normal(0, 0.06, (len(ranks), 3)))
    surfaces = np.stack([each.surface[::step, ::step] for each in leaves])
    meshes = [Mesh(surfaces, tints, variety.leaf_skin, measured=subject)]
    top = heights.max() + (log_uniform(rng, 2, 100) if cereal.slender else rng.uniform(10, 25))
    levels = np.linspace(heights.min() - 2 * cereal.internode, top, 14)
    thinner = rng.uniform(0.6, 0.85) if cereal.slender else rng.uniform(0.8, 0.88)
    radii = thinner * narrowing ** np.minimum(levels / cereal.internode + 0.5, ranks.max())
    culm = tubes(straight(levels[0] * UP, top * UP), radii[None], 12 // step)
    meshes.append(Mesh(culm, tints[0], variety.stem_skin, (1, 3)))
    if subject:
        meshes.append(Mesh(np.stack([each.keel for each in leaves]), tints, variety.stem_skin))
        meshes += _props(rng, variety, pose, top)
    if not cereal.slender and rng.random() < 0.3:
        index = int(rng.integers(len(ranks)))
        axil = leaves[index].midrib[COLLAR_ROW]
        meshes += props.maize_ear(rng, axil, azimuths[index], angles[index], variety.stem_skin)

    bow = rng.normal(0, 0.035, 3) * [1, 1, 0] / cereal.reach * min(1, 2 * cereal.reach / pose.span)
    tilt = Rotation.from_rotvec([rng.normal(0, 0.06), pose.lean, 0]).as_matrix()
    origin = leaves[0].midrib[COLLAR_ROW]

    def placed(points: Array) -> Array:
        bowed = points + bow * np.minimum(np.abs(points[..., 2:]), pose.span) ** 2 / 2
        return pose.place + pose.scale * (bowed - origin) @ tilt.T

    midribs = (each.midrib[COLLAR_ROW : cereal.reach_row + 1] for each in leaves)
    joints = [Joint(placed(line), placed(line[0] + cereal.reach * UP)) for line in midribs]
    return [replace(mesh, points=placed(mesh.points)) for mesh in meshes], joints


def _props(rng: Generator, variety: Variety, pose: Pose, top: float) -> list[Mesh]:
    cereal = variety.cereal
    if cereal.slender:
        colour = (variety.stem_skin.texture[..., :3].mean(axis=(0, 1)) / 255) ** 2.2
        meshes = props.wheat_ear(rng, top - 1, colour)
    else:
        meshes = props.tassel(rng, top)
        if rng.random() < 0.3:
            axil = np.array([np.cos(pose.azimuth), np.sin(pose.azimuth) - 0.4, 0])
            meshes += props.debris(rng, axil)
    prop = pick(rng, {"none": 6, "hand": 1, "ruler": 1, "tag": 2})
    if prop == "hand":
        finger = 3.5 if cereal.slender else 0.8
        meshes += props.hand(rng, -cereal.reach * rng.uniform(0.2, 0.9), finger)
    if prop == "ruler":
        meshes += props.ruler(rng, cereal.reach)
    if prop == "tag":
        meshes += props.tag(rng, cereal.reach)
    return meshes
