"""Where a leaf leaves the stem, as every maize method and every label describes it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from anglecam_scale.imaging.resize import Pixels

Point = tuple[float, float]  # x to the right and y downward, in pixels of the upright photo


@dataclass(frozen=True)
class Collar:
    junction: Point
    leaf: Point  # on the midrib, where it is still straight
    stem: Point | None  # on the stem, towards the plant's top; the paper's method finds none
    confidence: float = 1.0
    turned: bool | None = None  # the leaf points towards or away from the camera

    @property
    def angle_from_horizontal_deg(self) -> float:
        """To either side; negative for a leaf that droops."""
        return math.degrees(
            math.atan2(self.junction[1] - self.leaf[1], abs(self.leaf[0] - self.junction[0]))
        )

    @property
    def angle_from_stem_deg(self) -> float | None:
        """0° is along the stem, upward; a leaf that droops is past 90°."""
        if self.stem is None:
            return None
        turn = self._bearing_deg(self.leaf) - self._bearing_deg(self.stem)
        return abs(math.remainder(turn, 360))

    def _bearing_deg(self, point: Point) -> float:
        return math.degrees(math.atan2(point[1] - self.junction[1], point[0] - self.junction[0]))


# A whole RGB photo to its collars, the main one first. None in view gives an empty list.
CollarFinder = Callable[[Pixels], list[Collar]]
