"""Which of a photo's collars the photographer meant."""

import math

from anglecam_scale.maize.collar import Collar

_SPREAD = 0.35  # of the frame, at which a collar's weight has fallen to 0.6


def prominence(collar: Collar, width: int, height: int) -> float:
    """Greater for a large, central and confident collar."""
    x, y = ((2 * near + far) / 3 for near, far in zip(collar.junction, collar.leaf, strict=True))
    off_centre = math.hypot(x / width - 0.5, y / height - 0.5) / _SPREAD
    size = math.dist(collar.junction, collar.leaf)
    return collar.confidence * size * math.exp(-(off_centre**2) / 2)
