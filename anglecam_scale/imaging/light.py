"""The light in a frame: too little to measure, or the infrared lamp's."""

import cv2
import numpy as np

from anglecam_scale.imaging.resize import Pixels

_DARK_LEVEL = 30  # of 255, for the brightest 2% of the view
_BLANK_CONTRAST = 8
_COLOUR_SHARE = 0.035  # most colour photos of plants lie above 0.1, and night vision under 0.03
_COLOUR_NOISE = 1.0


def without_banners(picture: Pixels) -> Pixels:
    """Cameras print the time along the top or bottom, where it is bright and never moves."""
    margin = len(picture) // 10
    return picture[margin : len(picture) - margin]


def fault(preview: Pixels) -> str | None:
    grey = cv2.cvtColor(without_banners(preview), cv2.COLOR_RGB2GRAY)
    low, high = np.quantile(grey, [0.02, 0.98])
    return "dark" if high < _DARK_LEVEL else "blank" if high - low < _BLANK_CONTRAST else None


def is_infrared(preview: Pixels) -> bool:
    """Night vision is often tinted, so the test is whether all colours lie along one line."""
    # Averaged, because JPEG stores colour more coarsely than brightness.
    small = cv2.resize(
        without_banners(preview), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA
    )
    colours = small.reshape(-1, 3)
    _, across, along = np.sqrt(np.linalg.eigvalsh(np.cov(colours.T)).clip(0))
    return bool(across < max(_COLOUR_NOISE, _COLOUR_SHARE * along))
