"""The real, model-labelled photos, as the bundled model's recipe uses them."""

import csv
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from anglecam_scale.imaging.resize import for_measuring
from anglecam_scale.locations import data_dir
from anglecam_scale.scenes.vectors import Array

_LABELS = Path(__file__).parent / "labels" / "photos.csv"
VIEWS = 4


@dataclass(frozen=True)
class RealPhoto:
    name: str
    label: str
    pitch_deg: float  # NaN where none was given; so is the next
    leaf_angle_deg: float

    def pixels(self) -> Array:
        with Image.open(data_dir() / self.name) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def real_photos(split: str) -> list[RealPhoto]:
    """`test` is the frozen fifth. `development` is a third of the other photos with an angle."""
    with _LABELS.open(newline="") as file:
        return [
            RealPhoto(
                row["photo"],
                row["label"],
                *(float(row[key] or "nan") for key in ("pitch_deg", "leaf_angle_deg")),
            )
            for row in csv.DictReader(file)
            if _split(row) == split
        ]


def _split(row: dict[str, str]) -> str:
    set_aside = row["leaf_angle_deg"] and zlib.crc32(row["photo"].encode()) % 3 == 0
    return "development" if row["split"] == "train" and set_aside else row["split"]


def backdrops() -> list[Array]:
    """Only photos without near leaves: the model must not learn to ignore real foliage."""
    photos = [photo for photo in real_photos("train") if photo.label in ("not_foliage", "too_far")]
    return [
        cv2.resize(photo.pixels(), (384, 384), interpolation=cv2.INTER_AREA) for photo in photos
    ]


def views(rng: Generator, photo: Array) -> Array:
    """Model inputs with the same leaves: as it is, mirrored, cropped, and mirrored in grey."""
    height, width = photo.shape[:2]
    top, bottom, left, right = (rng.uniform(0, 0.1, 4) * [height, height, width, width]).astype(int)
    cropped = photo[top : height - bottom, left : width - right]
    grey: Array = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return np.stack(
        [for_measuring(view) for view in (photo, photo[:, ::-1], cropped, grey[:, ::-1])]
    )
