"""Ways to run a network. `choice.load_engine` picks the fastest that keeps its answers."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from anglecam_scale.imaging.resize import Pixels

Outputs = NDArray[np.float32]


class Engine(Protocol):
    name: str

    def __call__(self, photos: Pixels) -> Outputs:
        """A row for each of at least one photo. Several threads may call it at once."""
