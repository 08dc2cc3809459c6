"""What trains, selects and tests the collar detector: renders, other plants, and their crops."""

import cmath
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import SAMPLE, data_dir
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.detector import same
from anglecam_scale.maize.heads import TURN_UNIT_DEG, Locator, peaks
from anglecam_scale.maize.patches import PatchReader, segments
from anglecam_scale.maize.windows import Pose, Pyramid, Window
from anglecam_scale.scenes.camera import jpeg
from anglecam_scale.scenes.geometry import log_uniform, pick, smooth_noise
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.training.labelled_photos import real_photos, species_of

HELD_OUT_SPECIES = ("Acer negundo", "Arisaema triphyllum", "Quercus ilicifolia")
_FIRST_SEEDS = {"train": 0, "validation": 1_000_000, "test": 0}  # tests have their own stream
_REHEARSAL = Path(__file__).parent / "rehearsal"
_ASPECTS = {3 / 4: 6.0, 4 / 3: 2.0, 1.0: 1.0, 9 / 16: 1.0}


@dataclass(frozen=True)
class CollarExample:
    file: Path
    collars: list[Collar]
    setting: str = "photo"
    complete: bool = True  # no other collar is in view
    turns_deg: list[float] = field(default_factory=list)
    true_angles_deg: list[float] = field(default_factory=list)

    def pixels(self) -> Pixels:
        return decode.upright(self.file.read_bytes())


def renders(
    split: str,
    count: int,
    setting: str | None = None,
    side_px: int = 0,
    turn_deg: int | None = None,
) -> list[CollarExample]:
    """Rendered once and kept in the cache. `side_px` is that of a square of the same area."""
    folder = cache_folder(f"collar-renders/{split}-{setting}-{side_px}-{turn_deg}")
    examples = []
    for seed in range(_FIRST_SEEDS[split], _FIRST_SEEDS[split] + count):
        photo, truth = folder / f"{seed}.jpg", folder / f"{seed}.json"
        if not truth.exists():
            content, facts = _render(split, seed, setting, side_px, turn_deg)
            photo.write_bytes(content)
            replace_file(truth, json.dumps(facts).encode())
        examples.append(_example(photo, json.loads(truth.read_text())))
    return examples


def rehearsal() -> list[CollarExample]:
    """What fine-tuning must not forget: packaged renders of collars, and of other plants."""
    truths = json.loads((_REHEARSAL / "truth.json").read_text())
    others = sorted(SAMPLE.glob("photos/*/*.jpg"))[::6]
    collars = [_example(_REHEARSAL / name, facts) for name, facts in truths.items()]
    return collars + [CollarExample(file, []) for file in others]


def write_rehearsal(count: int = 60) -> None:
    _REHEARSAL.mkdir(exist_ok=True)
    truths = {}
    for seed in range(count):
        photo, truths[f"{seed}.jpg"] = _render("rehearsal", seed, None, 320, None)
        (_REHEARSAL / f"{seed}.jpg").write_bytes(photo)
    (_REHEARSAL / "truth.json").write_text(json.dumps(truths))


def _example(photo: Path, facts: dict[str, Any]) -> CollarExample:
    collars = [Collar(**each) for each in facts.pop("collars")]
    return CollarExample(photo, collars, **facts)


def _render(
    split: str, seed: int, setting: str | None, side_px: int, turn_deg: int | None
) -> tuple[bytes, dict[str, Any]]:
    # Imported here, so that fine-tuning needs no OpenGL.
    from anglecam_scale.scenes.maize import SETTINGS, render_collars

    rng = np.random.default_rng(seed)
    setting = setting or pick(rng, SETTINGS | {"bare": 0.3})
    side_px = side_px or (500 if setting in ("plain", "whole") else 410)
    stretch = pick(rng, _ASPECTS) ** 0.5
    size = round(side_px * stretch), round(side_px / stretch)
    photos = [] if split == "rehearsal" else backdrops(split)  # other people's photos cannot ship
    scene = render_collars(seed, size, setting, split == "test", turn_deg, photos)
    return jpeg(scene.pixels, int(rng.integers(75, 97))), {
        "collars": [asdict(collar) for collar in scene.collars],
        "setting": setting,
        "turns_deg": scene.turns_deg,
        "true_angles_deg": scene.true_angles_deg,
    }


@cache
def backdrops(split: str) -> list[Pixels]:
    """Real photos behind rendered plants, so that looking real does not mean having no collar."""
    return [
        np.asarray(cv2.resize(example.pixels(), (360, 360), interpolation=cv2.INTER_AREA))
        for example in other_plants(split)[:: 1 if split == "validation" else 3]
    ]


@cache
def other_plants(split: str) -> list[CollarExample]:
    """Real photos with no collar. `test` is the frozen fifth and some whole species."""
    return [CollarExample(data_dir() / name, []) for name, its in _splits() if its == split]


def is_held_out(name: str, species: str) -> bool:
    """Three of the ten iNaturalist species, and a third of the tree species."""
    if name.startswith("tree-photos"):
        return zlib.crc32(species.encode()) % 3 == 0 or species in HELD_OUT_SPECIES
    return species in HELD_OUT_SPECIES


def _splits() -> Iterator[tuple[str, str]]:
    species = species_of()
    for labelled_as in ("train", "development", "test"):
        for photo in real_photos(labelled_as):
            if labelled_as == "test" or is_held_out(photo.name, species.get(photo.name, "")):
                yield photo.name, "test"
            else:
                set_aside = zlib.crc32(photo.name.encode()) % 5 == 0
                yield photo.name, "validation" if set_aside else "train"


@dataclass(frozen=True)
class Crop:
    """An altered window of an example as the frozen backbone reads it, and what is true of it."""

    example: CollarExample
    window: Window
    patches: Tensor  # (rows, columns, channels), in half precision
    poses: list[Pose]  # of a close-up: its one collar, or none
    segments: Tensor | None = None
    turn: float = math.nan


def overview_crop(rng: Generator, reader: PatchReader, example: CollarExample) -> Crop:
    photo = Pyramid(_altered(rng, example))
    window = replace(photo.overview, mirrored=rng.random() < 0.5)
    if rng.random() < 0.3:
        turn = cmath.exp(complex(rng.normal(0, 0.06), rng.normal(0, 0.14)))
        window = replace(window, axis=window.axis * turn)
    patches = _patches(reader, reader.picture(photo, window))
    return Crop(example, window, patches, [window.pose(each) for each in example.collars])


def close_up_crop(rng: Generator, reader: PatchReader, example: CollarExample) -> Crop:
    """Usually of the main collar, and framed about as badly as the locator frames it."""
    index = int(rng.integers(len(example.collars))) if rng.random() < 0.4 else 0
    collar = example.collars[index]
    photo = Pyramid(_altered(rng, example))
    window = photo.close_up(collar)
    slip = rng.normal(0, [0.11, 0.15, 0.2, 0.09, 0.2]) * rng.uniform(0.3, 1.4)
    guess = Pose(*(np.array(window.pose(collar)) + slip))
    opening = np.clip(guess.leaf - guess.stem, 0.05, 3.1)
    window = photo.close_up(window.collar(guess._replace(leaf=guess.stem + opening)))
    turn = example.turns_deg[index] / TURN_UNIT_DEG if example.turns_deg else math.nan
    crop = _close_up(reader, example, photo, window)
    return replace(crop, poses=[window.pose(collar)], turn=turn)


@torch.no_grad()
def mistakes(
    locator: Locator, overviews: Sequence[Crop]
) -> list[tuple[float, CollarExample, Collar]]:
    """Each photo's strongest candidate that is no collar, with its logit; the worst come first."""
    found = []
    for crop in overviews:
        if crop.example.complete:
            sightings = locator(crop.patches.float().permute(2, 0, 1)[None])
            for logit, pose in peaks(sightings, -9)[:6]:
                collar = crop.window.collar(pose)
                if not any(same(collar, true) for true in crop.example.collars):
                    found.append((logit, crop.example, collar))
                    break
    return sorted(found, key=lambda each: -each[0])


def mistake_crop(
    rng: Generator, reader: PatchReader, example: CollarExample, wrong: Collar
) -> Crop:
    photo = Pyramid(_altered(rng, example))
    return _close_up(reader, example, photo, photo.close_up(wrong))


def _close_up(reader: PatchReader, example: CollarExample, photo: Pyramid, window: Window) -> Crop:
    picture = reader.picture(photo, window)
    lines = torch.from_numpy(segments(picture)).half()
    return Crop(example, window, _patches(reader, picture), [], lines)


def _patches(reader: PatchReader, picture: Pixels) -> Tensor:
    return reader([picture])[0].permute(1, 2, 0).half()


def _altered(rng: Generator, example: CollarExample) -> Pixels:
    """Other light, dirt and focus. The black or white around a cut-out stays as it is."""
    original = example.pixels()
    height, width = original.shape[:2]
    cast = np.exp(rng.normal(0, 0.22 if rng.random() < 0.2 else 0.04, 3))
    saturation = rng.uniform(0.7, 1.5)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * cast[:, None]
    tones = (np.arange(256) / 255) ** log_uniform(rng, 0.75, 1.4) * np.exp(rng.normal(-0.05, 0.2))
    photo = cv2.LUT(cv2.transform(original, mixing), (255 * tones.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.5:
        dapples = np.tanh(2 * smooth_noise(rng, int(rng.integers(3, 14)), 200))
        light = (
            1 + rng.uniform(0, 0.25) * dapples + rng.uniform(0, 0.05) * smooth_noise(rng, 170, 200)
        )
        light = cv2.resize((128 * light).clip(0, 255).astype(np.uint8), (width, height))
        photo = cv2.multiply(photo, cv2.merge([light] * 3), scale=1 / 128)
    if rng.random() < 0.15:
        photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.001, 0.004) * max(height, width))
    if example.setting == "masked":
        photo = cv2.copyTo(original, cv2.inRange(original, np.full(3, 250), np.full(3, 255)), photo)
    elif not example.collars and rng.random() < 0.15:  # else any cut-out would pass for a collar
        corners = rng.uniform(0.05, 0.95, (6, 2)) * [width, height]
        kept = np.zeros_like(photo)
        cv2.fillConvexPoly(kept, cv2.convexHull(corners.astype(np.int32)), (255, 255, 255))
        photo = cv2.bitwise_and(photo, kept)
    return np.asarray(photo)
