"""What trains, selects and tests the collar detector: renders, scans, and other plants."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.random import Generator

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.drawing import fitted
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import SAMPLE, data_dir
from anglecam_scale.maize.collar import Collar, Point
from anglecam_scale.scenes.camera import jpeg
from anglecam_scale.scenes.cereals.backdrops import vegetation
from anglecam_scale.scenes.cereals.scans import Scan, read_scan, reshaped
from anglecam_scale.scenes.geometry import pick
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.training.labelled_photos import csv_rows, real_photos, species_of

if TYPE_CHECKING:
    from anglecam_scale.scenes.maize import CollarScene

WHOLE_PLANTS = "grown", "young", "scanned"
_TEST_CULTIVAR = "label3d_nk-"
_VALIDATION_SCANS = "label3d_mc-v9-3k3", "seedling_28.2.23_9", "seedling_28.2.23_16"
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
    feet: list[Point] = field(default_factory=list)
    emerging: list[Collar] = field(default_factory=list)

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
        setting, side_px = (None, 320) if seed % 6 else ("young", 520)
        photo, truths[f"{seed}.jpg"] = _render("rehearsal", seed, setting, side_px, None)
        (_REHEARSAL / f"{seed}.jpg").write_bytes(photo)
    (_REHEARSAL / "truth.json").write_text(json.dumps(truths))


def _example(photo: Path, facts: dict[str, Any]) -> CollarExample:
    for name in ("collars", "emerging"):
        facts[name] = [Collar(**each) for each in facts[name]]
    return CollarExample(photo, **facts)


def _render(
    split: str, seed: int, setting: str | None, side_px: int, turn_deg: int | None
) -> tuple[bytes, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    scene = _scene(rng, split, seed, setting, side_px, turn_deg)
    pixels = scene.pixels
    if split == "train" and scene.setting != "masked" and rng.random() < 0.4:
        pixels = _grained(rng, pixels)
    facts = {name: x for name, x in asdict(scene).items() if name not in ("pixels", "masks")}
    return jpeg(pixels, int(rng.integers(75, 97))), facts


def _scene(
    rng: Generator, split: str, seed: int, setting: str | None, side_px: int, turn_deg: int | None
) -> "CollarScene":
    # Imported here, so that fine-tuning needs no OpenGL.
    from anglecam_scale.scenes.maize import SETTINGS, render_collars
    from anglecam_scale.scenes.whole_maize import render_grown, render_scan

    setting = setting or pick(rng, SETTINGS | {"bare": 1.3})
    side_px = side_px or (780 if setting in WHOLE_PLANTS else 450)
    stretch = pick(rng, _ASPECTS) ** 0.5
    size = round(side_px * stretch), round(side_px / stretch)
    photos = [] if split == "rehearsal" else backdrops(split)  # other people's photos cannot ship
    if setting in ("grown", "young"):
        return render_grown(seed, size, split == "test", photos, setting == "young")
    if setting != "scanned":
        if split == "train" and rng.random() < 0.27:  # the gauge needs more turns than are usual
            turn_deg = int(rng.integers(20, 63))
        return render_collars(seed, size, setting, split == "test", turn_deg, photos)
    plants = scans(split)
    if split != "train":
        side = rng.uniform(-90, 90) if turn_deg is None else turn_deg
        return render_scan(seed, size, plants[seed % len(plants)], photos, side, whole=True)
    odds = {index: len(scan.stalk.joints) for index, scan in enumerate(plants)}
    return render_scan(seed, size, reshaped(rng, plants[pick(rng, odds)]), photos)


def _grained(rng: Generator, render: Pixels) -> Pixels:
    """With a real photo's fine detail, so that looking real does not mean having no collar."""
    photo = vegetation(rng, backdrops("train"), (render.shape[1], render.shape[0]))
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32) / 128
    detail = grey - cv2.GaussianBlur(grey, (0, 0), rng.uniform(1, 6))
    return np.asarray(cv2.convertScaleAbs(render * (1 + rng.uniform(0, 0.5) * detail[..., None])))


def scans(split: str) -> list[Scan]:
    """One cultivar is kept for the test, and three plants of the others for choosing settings."""

    def split_of(name: str) -> str:
        if name.startswith(_TEST_CULTIVAR):
            return "test"
        return "validation" if name in _VALIDATION_SCANS else "train"

    files = sorted((data_dir() / "maize-clouds").glob("*.npz"))
    return [read_scan(file) for file in files if split_of(file.stem) == split]


@cache
def backdrops(split: str) -> list[Pixels]:
    examples = other_plants(split)[:: 3 if split == "test" else 1]
    return [np.asarray(fitted(example.pixels(), 500)) for example in examples]


def many_species(split: str) -> list[CollarExample]:
    """By genus: a quarter is for training, a quarter sets the threshold, and half tests it."""
    folder = data_dir() / "many-species"
    genera = {x["filename"]: x["species"].split()[0] for x in csv_rows(folder / "photos.csv")}
    return [
        CollarExample(folder / name, [])
        for name, genus in genera.items()
        if genus not in ("Zea", "Sorghum")
        and ("train", "validation", "test", "test")[zlib.crc32(genus.encode()) % 4] == split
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
