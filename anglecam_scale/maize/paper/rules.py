"""The paper's rules for choosing one line segment as the leaf."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from anglecam_scale.maize.collar import Point

STEM_FROM_DEG = 80
BORDER_SHARE = 100 / 2592  # of the longer side; the paper gives 100 px for its own photos
SLOPE_DECIMALS = 2  # as in its authors' scripts; unrounded slopes never have a mode


@dataclass(frozen=True)
class Segment:
    start: Point
    end: Point
    score: float = 1.0

    @property
    def slope(self) -> float:
        """To either side, so never negative."""
        run, rise = (abs(a - b) for a, b in zip(self.start, self.end, strict=True))
        return rise / run if run else math.inf


def leaf_segment(segments: Iterable[Segment], width: int, height: int) -> Segment | None:
    """The median of those with the commonest slope, which are all of them if there is no mode.

    Of two middle segments it is the flatter, since the steeper is likelier to be the stem.
    """
    kept = [s for s in segments if s.start != s.end and not _is_stem(s, width, height)]
    if not kept:
        return None
    slopes = [round(segment.slope, SLOPE_DECIMALS) for segment in kept]
    counts = Counter(slopes)
    most = max(counts.values())
    modal = [segment for segment, slope in zip(kept, slopes, strict=True) if counts[slope] == most]
    return sorted(modal, key=lambda segment: segment.slope)[(len(modal) - 1) // 2]


def _is_stem(segment: Segment, width: int, height: int) -> bool:
    to_border_px = min(min(x, y, width - x, height - y) for x, y in (segment.start, segment.end))
    is_steep = math.degrees(math.atan(segment.slope)) >= STEM_FROM_DEG
    return is_steep and to_border_px < BORDER_SHARE * max(width, height)
