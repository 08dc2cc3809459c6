"""What the screen learns from: altered views of the labelled photos, and renders."""

import io
from collections import defaultdict
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from statistics import fmean, mode

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import data_dir
from anglecam_scale.models.verdicts import TILTS
from anglecam_scale.scenes.screen_set import (
    LEVEL_DEG,
    TILTED_DEG,
    any_shot,
    house_plant_shot,
    night_house_plant_shot,
    rare_shot,
    unusable_shot,
    write_screen_set,
)
from anglecam_scale.scenes.variety import restyled
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.training.judged_views import View, judged_views
from anglecam_scale.training.labelled_photos import LABELS, csv_rows, number, real_photos

# Count, seed and kind of shot.
RENDER_SETS = {
    "train": (120, 0, any_shot),
    "train-rare": (80, 1, rare_shot),
    "train-potted": (100, 5, house_plant_shot),
    "train-night": (160, 6, night_house_plant_shot),
    "train-unusable": (220, 7, unusable_shot),
}
# Two more, independent looks at the borderline training photos.
GRADES = LABELS / "grades.csv"
INATURALIST, MANY_SPECIES = "inat-photos", "many-species"
_SMALL_COPY_PX = 240  # what the sweep screens where iNaturalist offers it
_TURNED_VIEW, _NIGHT_VIEW = 100, 200
_STEEPEST_UPRIGHT_DEG = 40  # a view from right above has no upright to be turned from
_CLEAR_FOLIAGE, _CLEAR_REJECT = 0.65, 0.35  # by both labels, which are cautious


@dataclass(frozen=True)
class ScreenExample:
    file: Path
    label: str  # usable, doubtful or a Rejection
    pitch_deg: float  # NaN where unknown; so are the next two
    usable: float = np.nan  # the chance that it is level and can be measured
    foliage: float = np.nan  # the chance that it can be measured, whatever its tilt
    clear_case: str = ""  # level, tilted or reject, where its labels leave no doubt
    rendered: bool = False
    view: int = 0  # 0 is the file as it is; any other seeds its alterations

    @property
    def altered(self) -> bool:
        return self.view > 0

    @property
    def alterations(self) -> tuple[object, ...]:
        """All that decides its pixels, beside its file."""
        return (self.view, self.label == "sideways") if self.altered else ()

    @property
    def is_plain_photo(self) -> bool:
        return not (self.rendered or self.altered)


def labelled(split: str) -> list[ScreenExample]:
    """The photos of photos.csv, with its verdicts alone. `train` takes in `development`."""
    photos = real_photos("train", "development") if split == "train" else real_photos(split)
    return [
        ScreenExample(data_dir() / photo.name, photo.label, photo.pitch_deg) for photo in photos
    ]


def judged(*splits: str) -> list[ScreenExample]:
    """The photos of views.csv, with the mean of all opinions on each."""
    opinions: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for photo in real_photos(*splits):
        chance = np.nan if photo.label == "doubtful" else float(photo.label == "usable")
        opinions[photo.name].append((chance, photo.pitch_deg))
    for row in csv_rows(GRADES):
        opinions[row["photo"]].append((int(row["usable_percent"]) / 100, number(row["pitch_deg"])))
    return [_of_view(view, opinions[view.name]) for view in judged_views(*splits)]


def plain_rejects(*splits: str) -> list[ScreenExample]:
    """They show no upright foliage, and so were not labelled again."""
    labelled_again = {view.name for view in judged_views(*splits)}
    return [
        ScreenExample(data_dir() / photo.name, photo.label, photo.pitch_deg, 0, 0, "reject")
        for photo in real_photos(*splits)
        if photo.name not in labelled_again
    ]


def _of_view(view: View, others: list[tuple[float, float]]) -> ScreenExample:
    """`others` are chances that it is usable, with pitches."""
    foliage, tilt_deg = fmean(view.foliage), abs(view.pitch_deg)
    own = foliage * _levelness(view.pitch_deg), view.pitch_deg
    chances, pitches = zip(*[own] * len(view.foliage), *others, strict=True)
    usable, pitch_deg = (fmean([*filter(isfinite, x)] or [np.nan]) for x in (chances, pitches))
    if view.faults and foliage < 0.5:
        label = mode(view.faults)
    elif tilt_deg >= TILTED_DEG:
        label = TILTS[view.pitch_deg > 0]
    else:
        label = "usable" if usable >= 0.5 else "doubtful"
    case = "reject" if max(view.foliage) <= _CLEAR_REJECT else ""
    if min(view.foliage) >= _CLEAR_FOLIAGE:
        case = "level" if tilt_deg <= LEVEL_DEG else "tilted" if tilt_deg >= TILTED_DEG else ""
    return ScreenExample(data_dir() / view.name, label, pitch_deg, usable, foliage, case)


def _levelness(pitch_deg: float) -> float:
    return float(np.interp(abs(np.nan_to_num(pitch_deg)), (LEVEL_DEG, TILTED_DEG), (1, 0)))


def genus_of() -> dict[Path, str]:
    """Of each photo whose folder says."""
    return {
        data_dir() / folder / row["filename"]: row["species"].partition(" ")[0]
        for folder in (INATURALIST, "tree-photos", MANY_SPECIES)
        for row in csv_rows(data_dir() / folder / "photos.csv")
    }


def rendered(name: str) -> list[ScreenExample]:
    """One of RENDER_SETS, drawn once into the cache."""
    folder = cache_entry(f"screen-renders/{name}-{RENDER_SETS[name][0]}")
    if not folder.exists():
        write_screen_set(drawing := folder.with_suffix(".part"), *RENDER_SETS[name])
        drawing.rename(folder)

    def render(row: dict[str, str]) -> ScreenExample:
        shown, pitch_deg = row["label_at_any_pitch"], float(row["pitch_deg"])
        foliage = {"usable": 1, "doubtful": np.nan}.get(shown, 0)
        usable = 0 if row["label"] in TILTS else foliage * _levelness(pitch_deg)
        label = shown if foliage == 0 else row["label"]
        file = folder / row["filename"]
        return ScreenExample(file, label, pitch_deg, usable, foliage, rendered=True)

    return [*map(render, csv_rows(folder / "truth.csv"))]


def turned(examples: list[ScreenExample]) -> list[ScreenExample]:
    """Copies, on their side or upside down, of those that have an upright."""
    return [
        ScreenExample(x.file, "sideways", np.nan, rendered=x.rendered, view=_TURNED_VIEW + n % 2)
        for n, x in enumerate(examples)
        if abs(x.pitch_deg) <= _STEEPEST_UPRIGHT_DEG and (x.foliage >= 0.5 or x.label == "too_far")
    ]


def training_examples() -> list[ScreenExample]:
    """The photos, and enough of the rest to keep up what 0.3.0's heads learnt.

    The plain rejects are for the gate alone. A screen that learnt them too lost night frames.
    """
    photos = judged("train", "development")
    renders = [x for name in RENDER_SETS for x in rendered(name)]
    level, tilted = ([x for x in photos if x.clear_case == case] for case in ("level", "tilted"))
    # Of every kind of photo, so that darkness itself says nothing.
    at_night = [replace(x, view=_NIGHT_VIEW) for x in photos[::25]]
    at_night += [replace(x, view=_NIGHT_VIEW + 1) for x in [*level, *tilted[::12]]]
    at_night += [replace(x, view=_NIGHT_VIEW + 2) for x in level]
    return [*photos, *renders, *turned(photos)[::3], *turned(renders)[::12], *at_night]


def pixels(example: ScreenExample) -> Pixels:
    data = example.file.read_bytes()
    return decode.preview(_alter(data, example) if example.altered else data).pixels


def _alter(data: bytes, example: ScreenExample) -> bytes:
    rng = np.random.default_rng([example.view, *example.file.name.encode()])
    photo = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    # The crop is mild, since a tight one would change the label.
    box = abs(np.array([0, 0, 1, 1]) - rng.uniform(0, 0.1, 4))
    left, top, right, bottom = np.multiply(box, photo.size * 2)
    photo = photo.crop((left, top, right, bottom))
    photo.thumbnail((_SMALL_COPY_PX, _SMALL_COPY_PX), Image.Resampling.LANCZOS)
    if example.view % 2:
        photo = ImageOps.mirror(photo)
    if example.label == "sideways":
        photo = photo.rotate(90 * int(rng.integers(1, 4)), expand=True)
    for enhance in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        photo = enhance(photo).enhance(rng.uniform(0.75, 1.25))
    if example.view >= _NIGHT_VIEW:  # leaves are bright in infrared, as they are in green
        green = np.asarray(photo.getchannel("G").convert("RGB"))
        photo = Image.fromarray(restyled(rng, green, night=True))
    elif rng.random() < 0.2:
        photo = photo.convert("L")
    encoded = io.BytesIO()
    photo.save(encoded, "JPEG", quality=int(rng.integers(70, 96)))
    return encoded.getvalue()
