"""The paper's pipeline, from a photo to the leaf's angle from the horizontal."""

from pathlib import Path

import cv2
import numpy as np
import torch

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.paper.model_file import read_networks
from anglecam_scale.maize.paper.rules import leaf_segment
from anglecam_scale.maize.paper.segmenter import Mask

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
