"""Where a leaf leaves the stem, as every maize method, label and table describes it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anglecam_scale.imaging.resize import Pixels

Point = tuple[float, float]  # x to the right and y downward, in pixels of the upright photo

ANGLES = ("angle_from_horizontal_deg", "angle_from_stem_deg")
_POINTS = ("junction", "leaf", "stem")
COORDINATES = tuple(f"{point}_{axis}" for point in _POINTS for axis in "xy")
# What else a collar may say. Rows from before 0.4.0 have only the first.
TRAITS: dict[str, type] = {
    "turned": bool,
    "turn_deg": float,
    "stem_number": int,
    "leaf_number": int,
    "from_foot": bool,
    "singled_out": bool,
    "corrected": bool,
    "marked_turned": bool,
}
TURNED_DEG = 30.0  # out of the picture's plane, past which a leaf counts as turned
_SPREAD = 0.35  # of the frame, at which a collar's weight has fallen to 0.6


@dataclass(frozen=True)
class Collar:
    junction: Point
    leaf: Point  # on the midrib, where it is still straight
    stem: Point | None  # on the stem, towards the plant's top; the paper's method finds none
    confidence: float = 1.0
    turned: bool | None = None  # the leaf points towards or away from the camera
    turn_deg: float | None = None  # out of the picture's plane, 0 to 90
    stem_number: int | None = None  # which plant in the photo; 1 is the main collar's
    leaf_number: int | None = None  # on that stem, from 1 at the lowest; a hidden one is skipped
    from_foot: bool | None = None  # the number counts from the ground, not from the frame's edge
    singled_out: bool | None = None  # the photo is clearly of this collar, which is then the first
    corrected: bool | None = None  # the user's own
    marked_turned: bool | None = None  # what the user said of `turned`, if anything

    @property
    def reach_px(self) -> float:
        """The length of midrib that is measured."""
        return math.dist(self.junction, self.leaf)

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


def is_whole_plant(collars: Sequence[Collar]) -> bool:
    """Whether they are known to single out no leaf."""
    return bool(collars) and collars[0].singled_out is False


def prominence(collar: Collar, width: int, height: int) -> float:
    """Greater for a large, central and confident collar, which the photographer likely meant."""
    x, y = ((2 * near + far) / 3 for near, far in zip(collar.junction, collar.leaf, strict=True))
    off_centre = math.hypot(x / width - 0.5, y / height - 0.5) / _SPREAD
    return collar.confidence * collar.reach_px * math.exp(-(off_centre**2) / 2)


def collar_row(collar: Collar) -> dict[str, Any]:
    """As schemas/maize.sql stores it."""
    values = (*collar.junction, *collar.leaf, *(collar.stem or (None, None)))
    return {
        **{n: x if x is None else float(x) for n, x in zip(COORDINATES, values, strict=True)},
        **{angle: getattr(collar, angle) for angle in ANGLES},
        "confidence": float(collar.confidence),
        **{n: None if (v := getattr(collar, n)) is None else to(v) for n, to in TRAITS.items()},
    }


def collar_of(row: dict[str, Any]) -> Collar:
    junction, leaf, stem = ((row[f"{point}_x"], row[f"{point}_y"]) for point in _POINTS)
    traits: dict[str, Any] = {name: row.get(name) for name in TRAITS}
    return Collar(junction, leaf, None if None in stem else stem, row["confidence"], **traits)
