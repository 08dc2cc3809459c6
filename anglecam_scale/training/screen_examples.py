"""What the screen learns from: altered views of the labelled photos, and renders."""

import csv
import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import cache_dir, data_dir
from anglecam_scale.models.screen import Design, ScreenFeatures
from anglecam_scale.scenes.screen_set import any_shot, rare_shot, write_screen_set

LABELS = Path(__file__).parent / "labels" / "photos.csv"
# Count, seed, kind of shot, and whether leaf shapes and backdrops are the held-out ones.
RENDER_SETS = {
    "train": (2000, 0, any_shot, False),
    "train-rare": (1100, 1, rare_shot, False),
    "test": (700, 2, any_shot, True),
    "test-rare": (300, 3, rare_shot, True),
}
# Two more, independent looks at the borderline training photos.
GRADES = LABELS.with_name("grades.csv")
_SMALL_COPY_PX = 240  # what the sweep screens where iNaturalist offers it
# Close-ups and views from above have no upright to be turned from.
_HAS_AN_UPRIGHT = ("usable", "too_far")


@dataclass(frozen=True)
class Example:
    file: Path
    label: str
    pitch_deg: float  # NaN where unknown
    rendered: bool = False
    view: int = 0  # 0 is the file as it is; any other seeds its alterations

    @property
    def altered(self) -> bool:
        return self.view > 0


def labelled(split: str) -> list[Example]:
    with LABELS.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    return [
        Example(data_dir() / row["photo"], row["label"], float(row["pitch_deg"] or "nan"))
        for row in rows
    ]


def grades() -> dict[Path, list[tuple[float, float]]]:
    """For each graded photo: the chances that it is usable, with the pitches, or NaN."""
    found: dict[Path, list[tuple[float, float]]] = {}
    with GRADES.open(newline="") as file:
        for row in csv.DictReader(file):
            grade = float(row["usable_percent"]) / 100, float(row["pitch_deg"] or "nan")
            found.setdefault(data_dir() / row["photo"], []).append(grade)
    return found


def rendered(name: str) -> list[Example]:
    """One of RENDER_SETS, drawn once into the cache."""
    folder = cache_dir("screen-renders") / name
    if not folder.exists():
        write_screen_set(drawing := folder.with_suffix(".part"), *RENDER_SETS[name])
        drawing.rename(folder)
    with (folder / "truth.csv").open(newline="") as file:
        return [
            Example(folder / row["filename"], row["label"], float(row["pitch_deg"]), rendered=True)
            for row in csv.DictReader(file)
        ]


def with_views(examples: list[Example]) -> Iterator[Example]:
    for index, example in enumerate(examples):
        yield example
        # Usable photos are one in ten, and get more views to make up for it.
        views = 0 if example.rendered else 7 if example.label == "usable" else 2
        yield from (replace(example, view=view) for view in range(1, views + 1))
        if example.label in _HAS_AN_UPRIGHT and (not example.rendered or index % 3 == 0):
            for view in (100,) if example.rendered else (100, 101):
                yield replace(example, label="sideways", pitch_deg=np.nan, view=view)


def pixels(example: Example) -> Pixels:
    data = example.file.read_bytes()
    return decode.preview(_alter(data, example) if example.altered else data).pixels


def features(examples: list[Example], design: Design) -> Tensor:
    key = hashlib.sha256(repr((examples, design)).encode())
    key.update(pixels(examples[0]).tobytes())  # which changes with the preprocessing
    for file in dict.fromkeys(example.file for example in examples):
        key.update(file.read_bytes())
    cached = cache_dir("screen-features") / f"{key.hexdigest()[:24]}.pt"
    if not cached.exists():
        network, photos, parts = ScreenFeatures(design).eval(), map(pixels, examples), []
        with torch.no_grad():
            while batch := list(islice(photos, 16)):
                parts.append(network(torch.from_numpy(np.stack(batch))).half())
        torch.save(torch.cat(parts), cached)
    return torch.load(cached).float()


def _alter(data: bytes, example: Example) -> bytes:
    rng = np.random.default_rng([example.view, *example.file.name.encode()])
    photo = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    # Crops are mild, since a tight one would change the label.
    left, top, right, bottom = rng.uniform(0, 0.1, 4) * (photo.size * 2)
    photo = photo.crop((left, top, photo.width - right, photo.height - bottom))
    photo.thumbnail((_SMALL_COPY_PX, _SMALL_COPY_PX), Image.Resampling.LANCZOS)
    if example.view % 2:
        photo = ImageOps.mirror(photo)
    if example.label == "sideways":
        photo = photo.rotate(90 * int(rng.integers(1, 4)), expand=True)
    for enhance in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        photo = enhance(photo).enhance(rng.uniform(0.75, 1.25))
    if rng.random() < 0.2:
        photo = photo.convert("L")
    encoded = io.BytesIO()
    photo.save(encoded, "JPEG", quality=int(rng.integers(70, 96)))
    return encoded.getvalue()
