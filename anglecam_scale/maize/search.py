"""Where to look in a photo: at all of it, and then closer wherever collars seem to be small."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anglecam_scale.maize.collar import Collar, Point
from anglecam_scale.maize.stems import distinct, upward
from anglecam_scale.maize.windows import Window

SMALLEST = 0.13  # reach that the locator reads well, as a share of its window's half side
_CLOSER_REACHES = 5.0  # the half side of a closer look
_MIDDLE = 0.75  # of a window; nearer its edge, a collar may be cut off
_WORTH_A_LOOK = -2.5
_MOST_LOOKS = 10


@dataclass(frozen=True)
class Sighting:
    collar: Collar
    logit: float
    window: Window


class Seen(NamedTuple):
    sightings: list[Sighting]
    feet: list[Point]


def search(look: Callable[[Window], Seen], starts: Sequence[Window], whole: Window) -> Seen:
    """One sighting of each collar, the strongest first. One look leads on to the next."""

    def shows(window: Window, collar: Collar) -> bool:
        is_inside = window == whole or window.holds(collar.junction, _MIDDLE)
        return is_inside and collar.reach_px > SMALLEST * abs(window.axis)

    looked: list[Window] = []
    waiting = list(starts)
    found: list[Sighting] = []
    feet: list[Point] = []
    while waiting:
        looked.append(window := waiting.pop())
        seen = look(window)
        found = [x for x in found if shows(x.window, x.collar) or not shows(window, x.collar)]
        found += [
            x
            for x in seen.sightings
            if shows(window, x.collar) or not any(shows(each, x.collar) for each in looked)
        ]
        feet += seen.feet
        unclear = [
            x
            for x in found
            if x.logit > _WORTH_A_LOOK and not any(shows(each, x.collar) for each in looked)
        ]
        if unclear and not waiting and len(looked) < _MOST_LOOKS:
            waiting.append(_closer(unclear, looked))
    found.sort(key=lambda x: -x.logit)
    return Seen([found[index] for index in distinct([x.collar for x in found])], feet)


def _closer(unclear: list[Sighting], looked: list[Window]) -> Window:
    """Holds the strongest of them, and slides along its stem to hold as many others as it can."""
    first = max(unclear, key=lambda x: x.logit).collar
    junction, reach = complex(*first.junction), first.reach_px
    near = Window(junction, _CLOSER_REACHES * reach)
    typical = statistics.median(x.collar.reach_px for x in unclear if near.holds(x.collar.junction))
    half_side = min(_CLOSER_REACHES * typical, 0.99 * reach / SMALLEST)
    slides = (half_side * _MIDDLE * share * upward(first) for share in (0, 0.45, -0.45, 0.9, -0.9))

    def promise(window: Window) -> tuple[int, float]:
        alike = (x for x in looked if abs(x.axis) < 1.5 * half_side)
        newness = min((abs(x.centre - window.centre) for x in alike), default=0)
        return sum(window.holds(x.collar.junction, _MIDDLE) for x in unclear), newness

    return max((Window(junction + slide, half_side) for slide in slides), key=promise)
