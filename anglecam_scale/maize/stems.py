"""Ties collars to their stems, and numbers the leaves of each from the bottom."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from statistics import median

from scipy.cluster.hierarchy import DisjointSet

from anglecam_scale.maize.collar import Collar, Point

# Lengths are in reaches: the three stem widths over which a midrib is read.
_BESIDE = 0.6  # how far from one line the junctions on both sides of a stem may lie
_BEND = 0.2  # how much further, for each reach between them
_FARTHEST = 12.0
_HEAP = 0.7  # above the foot
_SIZES = 2.2  # of the largest collar on a stem over that of its neighbour
_SIDEWAYS_DEG = 12.0  # below this, which side a leaf is on says nothing


def same(first: Collar, second: Collar) -> bool:
    """Whether two sightings are of one collar."""
    apart = math.dist(first.junction, second.junction) / max(first.reach_px, second.reach_px)
    sides = _side(first) * _side(second)
    return apart < (0.9 if sides > 0 else 0.6 if sides == 0 else 0)


def distinct(collars: Sequence[Collar]) -> list[int]:
    """The index of each collar's first sighting."""
    kept: list[int] = []
    for index, collar in enumerate(collars):
        if not any(same(collar, collars[earlier]) for earlier in kept):
            kept.append(index)
    return kept


def numbered(collars: Sequence[Collar]) -> list[Collar]:
    """The same collars in the same order. The first one's stem is number 1."""
    found = list(collars)
    for stem_number, members in enumerate(stems(collars), 1):
        from_foot = next((x for i in members if (x := collars[i].from_foot) is not None), None)
        for index, leaf_number in zip(members, _ranks([collars[i] for i in members]), strict=True):
            found[index] = replace(
                found[index], stem_number=stem_number, leaf_number=leaf_number, from_foot=from_foot
            )
    return found


def stems(collars: Sequence[Collar]) -> list[list[int]]:
    """The indices of each stem's collars, from the lowest."""
    groups = DisjointSet(range(len(collars)))
    for (i, first), (j, second) in combinations(enumerate(collars), 2):
        if _are_in_line(first, second):
            groups.merge(i, j)
    ordered = []
    for members in sorted(groups.subsets(), key=min):
        up = sum(upward(collars[i]) for i in members)
        ordered.append(sorted(members, key=lambda i: (complex(*collars[i].junction) / up).real))
    return ordered


def counts_from_foot(
    lowest: Collar, feet: Sequence[Point], suspects: Sequence[Collar]
) -> bool | None:
    """Whether its stem's foot is in view. None if a collar may lie there, even a doubtful one.

    Withered leaves heap up at the foot, and one more or less shifts every number above.
    """

    def below(point: Point, collar: Collar) -> complex:
        return (complex(*collar.junction) - complex(*point)) / upward(lowest) / lowest.reach_px

    def is_own(foot: Point) -> bool:
        way = below(foot, lowest)
        return -1 < way.real < _FARTHEST / 2 and abs(way.imag) < 1 + _BEND * abs(way.real)

    if not (own := [complex(*foot) for foot in feet if is_own(foot)]):
        return False
    middle = sum(own) / len(own)
    ways = (below((middle.real, middle.imag), each) for each in (lowest, *suspects))
    return None if any(-1 < x.real < _HEAP and abs(x.imag) < 1 for x in ways) else True


def upward(collar: Collar) -> complex:
    way = complex(*collar.stem) - complex(*collar.junction) if collar.stem else 0
    return way / abs(way) if way else -1j


def _side(collar: Collar) -> int:
    """1 for a leaf to the right, −1 to the left, and 0 for one that lies along the stem."""
    way = (complex(*collar.leaf) - complex(*collar.junction)) / upward(collar)
    if abs(way.imag) <= abs(way) * math.sin(math.radians(_SIDEWAYS_DEG)):
        return 0
    return 1 if way.imag > 0 else -1


def _are_in_line(first: Collar, second: Collar) -> bool:
    small, large = sorted((first.reach_px, second.reach_px))
    up = upward(first) + upward(second)
    if not (large and up):
        return False
    way = (complex(*second.junction) - complex(*first.junction)) / (up / abs(up)) / large
    # A clicked collar's length says nothing of its plant's size.
    is_clicked = 1.0 in (first.confidence, second.confidence)
    return (
        (is_clicked or large < _SIZES * small)
        and abs(way.real) < _FARTHEST
        and abs(way.imag) < _BESIDE + _BEND * min(abs(way.real), 5)
    )


def _ranks(collars: list[Collar]) -> list[int]:
    """Leaves alternate, so two on one side with a long gap between them have lost the third."""
    gaps = [math.dist(a.junction, b.junction) for a, b in pairwise(collars)]
    sides = [_side(a) * _side(b) for a, b in pairwise(collars)]
    usual = [gap for gap, side in zip(gaps, sides, strict=True) if side < 0]
    ranks = [1]
    for gap, side in zip(gaps, sides, strict=True):
        is_hiding = side > 0 and (not usual or gap > 1.3 * median(usual))
        ranks.append(ranks[-1] + 1 + is_hiding)
    return ranks
