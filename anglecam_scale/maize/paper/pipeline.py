"""The paper's pipeline and rules, from a photo to the leaf's angle from the horizontal.

Where the paper is silent, Mask R-CNN sees a short side of 800 px and needs a score of 0.5, and LETR
sees 1100 px and needs 0.7, as in its demo. Either end of a segment counts as being at the border.
"""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.paper.letr import Segment
from anglecam_scale.maize.paper.model_file import read_networks
from anglecam_scale.maize.paper.segmenter import Mask

STEM_FROM_DEG = 80
BORDER_SHARE = 100 / 2592  # of the longer side; the paper gives 100 px for its own photos
SLOPE_DECIMALS = 2  # as in its authors' scripts; unrounded slopes never have a mode
_SHARPENING = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)
_SHARPENING_PASSES = 2  # the paper gives no amount; its authors' script does this


class PaperPipeline:
    """A CollarFinder. A call changes nothing, so threads may share one."""

    def __init__(self, weights: Path, threads: int = 1, device: str = "cpu") -> None:
        torch.set_num_threads(threads)
        self.segmenter, self.letr = read_networks(weights)
        self.segmenter.to(device)
        self.letr.to(device)

    def __call__(self, photo: Pixels) -> list[Collar]:
        if (instance := self.segmenter.largest_instance(photo)) is None:
            return []
        mask, score = instance
        height, width = photo.shape[:2]
        leaf = leaf_segment(self.letr.segments(region_of_interest(photo, mask)), width, height)
        if leaf is None:
            return []
        # A segment has no direction, so the paper takes every leaf to rise from the stem.
        upper, lower = sorted((leaf.start, leaf.end), key=lambda point: point[1])
        return [Collar(junction=lower, leaf=upper, stem=None, confidence=score * leaf.score)]


def region_of_interest(photo: Pixels, mask: Mask) -> Pixels:
    """What LETR sees: black outside the mask, and sharpened."""
    region = photo * mask[:, :, None]
    for _ in range(_SHARPENING_PASSES):
        region = np.asarray(cv2.filter2D(region, -1, _SHARPENING))
    return region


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
