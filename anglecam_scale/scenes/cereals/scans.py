"""Scans of real maize with labelled organs, and the collars that follow from their geometry."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from anglecam_scale.scenes.cereals.plants import Joint, Stalk
from anglecam_scale.scenes.geometry import UP, Array, unit

_STEM = 1
_REACH = 6.0  # three stem widths, in radii
_WHORL = 1.5  # radii below the stem's top, above which a leaf has not yet shown its collar
_NEIGHBOURS = 10
_SLICES = 6  # of one radius each


@dataclass(frozen=True)
class Scan:
    points: Array
    colours: Array
    leaves: Array  # each point's index in `stalk.joints`, or −1
    spacing: float  # between neighbouring points
    stalk: Stalk


class _Stem:
    """A smooth axis and radius, by height."""

    def __init__(self, points: Array) -> None:
        self.bottom, self.top = np.percentile(points[:, 2], [0.5, 98])
        slices = np.array_split(points[np.argsort(points[:, 2])], 16)
        # The extremes, since one side of a stem is often scanned more densely.
        middles = np.array([np.percentile(each, [5, 95], axis=0).mean(axis=0) for each in slices])
        self._axis = np.polyfit(middles[:, 2], middles[:, :2], 3)
        radii = [np.median(np.linalg.norm(x - self.centre(x[:, 2]), axis=1)) for x in slices]
        self._radius = np.polyfit(middles[:, 2], radii, 1)

    def centre(self, heights: Array) -> Array:
        within = np.clip(heights, self.bottom, self.top)
        return np.concatenate([np.vander(within, 4) @ self._axis, heights[:, None]], axis=1)

    def radius(self, height: float) -> float:
        return float(np.polyval(self._radius, np.clip(height, self.bottom, self.top)))

    def direction(self, height: float) -> Array:
        around = min(height, self.top) + self.radius(height) * np.array([-3, 6])
        ends = np.clip(around, self.bottom, self.top)
        return unit(np.diff(self.centre(ends), axis=0)[0])


@cache
def read_scan(file: Path) -> Scan:
    with np.load(file) as arrays:
        points, colours, organs = arrays["xyz"].astype(float), arrays["rgb"], arrays["organ"]
    stem, on_stem = _Stem(points[organs == _STEM]), KDTree(points[organs == _STEM])
    found, whorl = {}, []
    for organ in np.unique(organs[organs > _STEM]):
        if traced := _joint(points[organs == organ], stem, on_stem):
            joint, is_in_whorl = traced
            if is_in_whorl:
                whorl.append(joint)
            else:
                found[organ] = joint
    order = sorted(found, key=lambda organ: found[organ].midrib[0, 2])
    emerging = sorted(whorl, key=lambda joint: joint.midrib[0, 2])[:2]
    leaves = np.full(len(points), -1)
    for index, organ in enumerate(order):
        leaves[organs == organ] = index
    spacing = float(np.median(KDTree(points).query(points[::20], [5])[0]))
    foot = stem.centre(np.array([stem.bottom]))[0]
    return Scan(points, colours, leaves, spacing, Stalk([found[x] for x in order], foot, emerging))


def _joint(organ: Array, stem: _Stem, on_stem: KDTree) -> tuple[Joint, bool] | None:
    """With whether it is in the whorl. None for the pot, and for a leaf whose base was lost."""
    gaps = on_stem.query(organ)[0]
    touching = organ[gaps < gaps.min() + 0.3 * stem.radius(organ[gaps.argmin(), 2])]
    height = float(np.median(touching[:, 2]))
    radius = stem.radius(height)
    is_pot = np.median(organ[:, 2]) < stem.bottom and len(organ) > on_stem.n / 2
    if is_pot or gaps.min() > 2 * radius:
        return None

    along = _along_surface(organ, KDTree(organ).query(touching)[1]) / radius
    outward = organ - stem.centre(organ[:, 2])
    # The sheath and the auricles hug the stem, and say nothing of the midrib.
    free = (along < 1.7 * _REACH) & (np.linalg.norm(outward, axis=1) > 1.3 * radius)
    if free.sum() < 4 * _SLICES:
        return None
    blade, away = organ[free], unit(outward[free].mean(axis=0))
    junction = stem.centre(np.percentile(touching[:, 2], [25]))[0] + radius * away
    direction = unit(blade[along[free] >= np.median(along[free])].mean(axis=0) - junction)
    for _ in range(3):
        up = stem.direction(junction[2])
        keel = _keel(blade - junction, direction, up, radius) + junction
        if len(keel) < 3:
            break
        direction = unit(np.polyfit((keel - junction) @ direction, keel, 1)[0])
        # Back along the midrib, to where it meets the stem.
        past = (keel[0] - stem.centre(keel[:1, 2])[0]) @ away - radius
        slope = (direction - up / up[2] * direction[2]) @ away
        junction = keel[0] - direction * np.clip(past / max(slope, 0.1), 0, 2 * radius)
    reach = _REACH * radius
    joint = Joint(junction + np.outer([0, reach], direction), junction + reach * up)
    # A rolled leaf touches the stem far above its base, and so is traced downward.
    is_rolled = joint.angle_deg > 90 and height > (stem.bottom + stem.top) / 2
    return joint, is_rolled or height > stem.top - _WHORL * radius


def _keel(offsets: Array, direction: Array, up: Array, radius: float) -> Array:
    """The underside of each slice across the blade's base, which is where the midrib runs."""
    under = unit(direction * (direction @ up) - up)
    slices = np.floor(offsets @ direction / radius - 0.5)
    keel = []
    for index in range(_SLICES):
        if len(across := offsets[slices == index]) >= 3:
            middle = across.mean(axis=0)
            keel.append(middle + under * np.percentile((across - middle) @ under, 80))
    return np.reshape(keel, (-1, 3))


def _along_surface(points: Array, starts: Array) -> Array:
    """The way from the nearest start to each point, so that a tip that hangs back is far."""
    gaps, others = KDTree(points).query(points, _NEIGHBOURS)
    rows = np.repeat(np.arange(len(points)), _NEIGHBOURS)
    graph = csr_array((gaps.ravel(), (rows, others.ravel())), (len(points),) * 2)
    return dijkstra(graph, directed=False, indices=starts, min_only=True)


def reshaped(rng: Generator, scan: Scan) -> Scan:
    """Another plant with the same real leaves, each raised or lowered and swung round."""
    points, joints = scan.points.copy(), []
    habit = rng.normal(0, 0.15)
    for index, joint in enumerate(scan.stalk.joints):
        junction = joint.midrib[0]
        along, up = unit(joint.midrib[-1] - junction), unit(joint.stem - junction)
        angle = np.arccos(along @ up)
        opened = np.clip(angle + rng.normal(habit, 0.15), min(angle, 0.25), 2.6) - angle
        turn = Rotation.from_rotvec(rng.normal(0, 0.2) * UP) * Rotation.from_rotvec(
            opened * unit(np.cross(up, along))
        )
        offsets = points[scan.leaves == index] - junction
        is_blade = offsets @ (along + up) > 0 if angle < 1.2 else np.ones(len(offsets), bool)
        is_blade |= np.linalg.norm(offsets, axis=1) > np.linalg.norm(joint.stem - junction) / 2
        offsets[is_blade] = turn.apply(offsets[is_blade])
        points[scan.leaves == index] = junction + offsets
        joints.append(Joint(junction + turn.apply(joint.midrib - junction), joint.stem))
    return replace(scan, points=points, stalk=replace(scan.stalk, joints=joints))
