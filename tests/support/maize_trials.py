"""A small maize trial whose results are planted."""

import hashlib
import math

import numpy as np
import pytest
from photos import encoded
from safetensors.numpy import save_file

from anglecam_scale.maize.collar import Collar, collar_row
from anglecam_scale.sweep.run import sweep

WIDTH, HEIGHT = 300, 400
# Each photo's angles from the stem, the main collar's first.
ANGLES = {
    "MLA/101_2015-08-06-03-08-051.jpg": [30, 70],
    "MLA/101_2015-08-06-03-09-412.jpg": [40],
    "MLA/101_2015-08-20-03-08-05.jpg": [50],
    "MLA/102_2015-08-06-04-00-00.jpg": [],
    "ULA/101_2015-08-06-05-00-00.jpg": [10],
    "ULA/102_2015-08-06-05-10-00.jpg": [120],
}
NAMES = list(ANGLES)


def collar_at(degrees, confidence=0.9):
    turn = math.radians(degrees)
    leaf = (150 + 100 * math.sin(turn), 200 - 100 * math.cos(turn))
    return Collar((150, 200), leaf, (150, 100), confidence, turned=False)


class Trial:
    def __init__(self, root, planted, angles=ANGLES):
        self.photos, self.out, self.planted = root / "photos", root / "out", planted
        self.model, self.angles = root / "planted.safetensors", dict(angles)
        save_file({"none": np.zeros(1)}, self.model, {"layout": "maize-paper"})
        for number, name in enumerate(angles):
            self.write(name, shade=40 + number)

    def write(self, name, shade):
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        (self.photos / name).write_bytes(encoded(np.full((HEIGHT, WIDTH, 3), shade, np.uint8)))

    def sweep(self, source=None, **options):
        self.planted.result = self._result
        options = {"actor": "maize", "model": self.model} | options
        return sweep(source or self.photos, self.out, **options)

    def _result(self, name):
        if isinstance(angles := self.angles[name], str):
            return {"status": "failed", "reason": angles}
        collars = [x if isinstance(x, Collar) else collar_at(x, 1 - x / 200) for x in angles]
        return {
            "status": "measured" if angles else "rejected",
            "model_collars": list(map(collar_row, collars)),
            "width_px": WIDTH,
            "height_px": HEIGHT,
            "sha256": hashlib.sha256((self.photos / name).read_bytes()).hexdigest(),
        }


@pytest.fixture
def trial(tmp_path, planted):
    return Trial(tmp_path, planted)


def whole_plant(numbers, from_foot=True, stem_number=1, x=150):
    """Leaf n stands at 20 + 5n degrees, on alternate sides, and the lowest is the main one."""
    collars = []
    for number in numbers:
        turn, y = math.radians(20 + 5 * number) * (-1) ** number, HEIGHT - 24 * number
        leaf = (x + 20 * math.sin(turn), y - 20 * math.cos(turn))
        place = {"stem_number": stem_number, "leaf_number": number, "from_foot": from_foot}
        collars.append(Collar((x, y), leaf, (x, y - 20), 0.9, False, 5, **place, singled_out=False))
    return collars
