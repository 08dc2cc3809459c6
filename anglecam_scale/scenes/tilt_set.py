"""The same plants from several pitches. Rebuild: python -m anglecam_scale.scenes.tilt_set"""

import io
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from anglecam_scale.imaging.resize import squashed
from anglecam_scale.locations import TILT_SCENES
from anglecam_scale.scenes.scene import random_shot, render
from anglecam_scale.scenes.screen_set import ENOUGH_LEAVES

PLANTS = 32
PITCHES_DEG = (-60, -45, -30, -15, 0, 15, 30, 45, 60)
_STREAM = 9  # keeps these scenes apart from every training set


def views(plant: int) -> list[dict[str, Any]] | None:
    """None unless the plant shows enough leaves from every pitch."""
    shot = random_shot(np.random.default_rng([_STREAM, plant]), 0, held_out=True)
    if shot.night or shot.species.kind == "potted":  # which has no view from below
        return None
    rows = []
    for pitch_deg in PITCHES_DEG:
        rng = np.random.default_rng([_STREAM, plant, 1])
        scene = render(rng, replace(shot, pitch_deg=pitch_deg))
        if scene.truth.distinct_leaves < ENOUGH_LEAVES:
            return None
        pixels, aspect = squashed(scene.photo)
        Image.fromarray(pixels).save(photo := io.BytesIO(), "WEBP", quality=80)
        angles = {"pitch_deg": pitch_deg, "mean_angle_deg": scene.truth.mean_angle_deg}
        rows.append({"plant": plant, **angles, "aspect": aspect, "photo": photo.getvalue()})
    return rows


if __name__ == "__main__":
    plants = islice(filter(None, map(views, count())), PLANTS)
    pq.write_table(pa.Table.from_pylist([row for rows in plants for row in rows]), TILT_SCENES)
