"""Every figure of the collar detector: python -m anglecam_scale.training.collar_report

Choose settings by the parts `validation` and `development` alone. The others are tests.
"""

import argparse
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import data_dir
from anglecam_scale.maize.collar import Collar, CollarFinder
from anglecam_scale.maize.detector import DEFAULT_WEIGHTS, CollarDetector
from anglecam_scale.maize.stems import same
from anglecam_scale.maize.windows import PHOTO
from anglecam_scale.models.scores import Values, auc, bootstrap
from anglecam_scale.training import collar_examples
from anglecam_scale.training.collar_examples import CollarExample
from anglecam_scale.training.collar_plant_report import cut_outs, matches, whole_plants
from anglecam_scale.training.collars import fine_tune
from anglecam_scale.training.labelled_photos import LABELS, csv_rows

_TEST_SIDE_PX = 700
_FAR_OFF_DEG = 8


def accuracy(name: str, measured: Sequence[float], true: Sequence[float]) -> None:
    """NaN is a photo that was rejected. The constant guess is the truth's median, the best one."""
    errors = np.subtract(measured, true)
    kept = np.isfinite(errors)
    print(f"{name}: {kept.sum()} of {len(kept)} measured")
    if kept.any():
        off = np.abs(errors[kept])
        constant = np.abs(np.subtract(true, np.median(true)))
        print(
            f"    MAE {bootstrap(np.mean, off)}°, median {np.median(off):.2f}°,"
            f" bias {bootstrap(np.mean, errors[kept])}°, worst {off.max():.1f}°\n"
            f"    over {_FAR_OFF_DEG}°: {bootstrap(np.mean, off > _FAR_OFF_DEG):.1%};"
            f" constant guess: MAE {constant.mean():.1f}°",
            flush=True,
        )


def _angle(collars: Sequence[Collar], kind: str = "stem") -> float:
    return getattr(collars[0], f"angle_from_{kind}_deg") if collars else math.nan


def _score(name: str, find: CollarFinder, examples: list[CollarExample]) -> list[list[Collar]]:
    found = [find(each.pixels()) for each in examples]
    accuracy(name, [_angle(x) for x in found], [_angle(x.collars) for x in examples])
    return found


def _listing(found: list[list[Collar]], examples: list[CollarExample]) -> None:
    pairs = [(ours, x.collars) for ours, x in zip(found, examples, strict=True) if ours]
    listed = [any(same(x, y) for y in ours) for ours, true in pairs for x in true]
    right = [any(same(x, y) for y in true) for ours, true in pairs for x in ours]
    matched = [(ours, true) for ours, true in pairs if same(ours[0], true[0])]
    accuracy(
        "  where the main collar is the right one",
        [_angle(ours) for ours, _ in matched],
        [_angle(true) for _, true in matched],
    )
    close = np.array([abs(_angle(ours) - _angle(true)) < 3 for ours, true in pairs])
    confidence = np.array([ours[0].confidence for ours, _ in pairs])
    print(
        f"    another collar taken for the main one: {len(pairs) - len(matched)}; collars listed:"
        f" {np.mean(listed):.0%}; of those listed, true: {np.mean(right):.0%};"
        f" AUC of confidence for an error under 3°: {auc(confidence, close):.2f}"
    )


def _steadiness(name: str, find: CollarFinder, photos: Sequence[Pixels]) -> None:
    def variants(photo: Pixels) -> list[Pixels]:
        image = Image.fromarray(photo)
        turned = (image.rotate(deg, Image.Resampling.BICUBIC, expand=True) for deg in (10, -10))
        return [photo, photo[:, ::-1], *map(np.asarray, turned)]

    angles = np.array([[_angle(find(each)) for each in variants(photo)] for photo in photos])
    for change, columns in (("mirrored", [1]), ("rotated by ±10°", [2, 3])):
        moved: Values = np.abs(angles[:, columns] - angles[:, :1])
        by_photo = np.nanmean(moved[np.isfinite(moved).any(axis=1)], axis=1)
        print(
            f"{name}, {change}: moves {bootstrap(np.mean, by_photo)}°, median"
            f" {np.median(by_photo):.2f}°; {np.isfinite(moved).sum()} of {moved.size} measured",
            flush=True,
        )


def development_crops() -> Iterator[tuple[Pixels, Collar]]:
    """Two crops around each model-labelled collar of the whole plants."""
    for row in csv_rows(LABELS / "collars.csv"):
        photo = Image.fromarray(decode.upright((data_dir() / row["photo"]).read_bytes()))
        points = np.array(
            [
                [float(row[f"{part}_{axis}"]) for axis in "xy"]
                for part in ("junction", "leaf", "stem")
            ]
        )
        for zoom in (0.9, 2.0):
            half = zoom * math.dist(*points[:2]) * np.array([0.9, 1.2])
            corner = ((2 * points[0] + points[1]) / 3 - half).round()
            crop = photo.crop((*corner.tolist(), *(corner + 2 * half).tolist()))
            junction, leaf, stem = map(tuple, points - corner)
            yield np.asarray(crop), Collar(junction, leaf, stem)


def development(find: CollarFinder) -> None:
    crops, labels = zip(*development_crops(), strict=True)
    measured = [
        _angle([each for each in find(crop) if same(each, label)])
        for crop, label in zip(crops, labels, strict=True)
    ]
    accuracy("Real development crops", measured, [_angle([label]) for label in labels])


def validation(find: CollarFinder) -> None:
    examples = collar_examples.renders("validation", 300, side_px=560)
    for setting in sorted({each.setting for each in examples} - {"bare"}):
        chosen = [each for each in examples if each.setting == setting]
        _listing(_score(f"Validation renders, {setting}", find, chosen), chosen)
    whole_plants(find, "validation")


def _test_renders(setting: str, count: int, turn_deg: int | None = None) -> list[CollarExample]:
    return collar_examples.renders("test", count, setting, _TEST_SIDE_PX, turn_deg)


def renders(find: CollarFinder) -> None:
    for setting, count in {"field": 100, "cluttered": 40, "masked": 30, "plain": 30}.items():
        examples = _test_renders(setting, count)
        found = _score(f"Unseen renders, {setting}", find, examples)
        _listing(found, examples)
        accuracy(
            "  the same, from the horizontal",
            [_angle(x, "horizontal") for x in found],
            [_angle(x.collars, "horizontal") for x in examples],
        )
    rejected = np.array([not find(each.pixels()) for each in _test_renders("bare", 100)])
    print(f"Unseen renders of maize with no collar: {bootstrap(np.mean, rejected):.0%} rejected")


def turn(find: CollarFinder) -> None:
    for turn_deg in (0, 20, 40, 60):
        examples = _test_renders("field", 30, turn_deg)
        mains = [replace(each, collars=each.collars[:1]) for each in examples]
        pairs = [pair for each in mains for pair in matches(find(each.pixels()), each)]
        counted = np.array([x.error_deg for x in pairs if not x.found.turned])
        print(
            f"Leaf turned {turn_deg}°: of {len(examples)}, {len(pairs)} found and {len(counted)}"
            f" not flagged, whose MAE in space is {counted.mean():.1f}°; {(counted > 4).sum()} of"
            " them are off by more than 4°",
            flush=True,
        )


def backdrops(find: CollarFinder) -> None:
    """One plant before black, white and vegetation."""
    from anglecam_scale.scenes.maize import render_collars

    flags = []
    for seed, photo in enumerate(collar_examples.backdrops("test")[:40]):
        scenes = [
            render_collars(seed, (600, 800), "cluttered", True, 50 * (seed % 2), [behind])
            for behind in (0 * photo, 0 * photo + 255, photo)
        ]
        found = [[x.turned for x in find(s.pixels) if same(x, s.collars[0])] for s in scenes]
        if all(found):
            flags.append([bool(each[0]) for each in found])
    print(
        f"Turned by 0° or 50°: {len(flags)} found before all three backdrops, and"
        f" {sum(len(set(each)) == 1 for each in flags)} flagged alike; shares flagged before black,"
        f" white and vegetation: {np.mean(flags, axis=0).round(2)}"
    )


def steadiness(find: CollarFinder) -> None:
    _steadiness("Unseen field renders", find, [x.pixels() for x in _test_renders("field", 30)])


def others(find: CollarFinder) -> None:
    examples = collar_examples.many_species("test")
    rejected = np.array([not find(each.pixels()) for each in examples])
    print(f"many-species: {bootstrap(np.mean, rejected):.1%} of {len(examples)} rejected")


def real(find: CollarFinder) -> None:
    for folder, kind in (("maize-collars", "horizontal"), ("wheat-collars", "stem")):
        rows = csv_rows(data_dir() / folder / "reference.csv")
        photos = [decode.upright((data_dir() / folder / x["filename"]).read_bytes()) for x in rows]
        true = [float(row[f"angle_from_{kind}_deg"]) for row in rows]
        accuracy(f"{folder}, from the {kind}", [_angle(find(x), kind) for x in photos], true)
        _steadiness(folder, find, photos)


def tuning(weights: Path) -> None:
    """A planted difference: plants with their colours inverted, clicked 4° too wide."""

    def wider(collar: Collar) -> Collar:
        pose = PHOTO.pose(collar)
        return PHOTO.collar(pose.opened_to(pose.opening + math.radians(4)))

    plain = _test_renders("field", 120)
    with tempfile.TemporaryDirectory() as folder:
        planted = []
        for each in plain[:80]:
            file = Path(folder) / each.file.name
            Image.fromarray(255 - each.pixels()).save(file, quality=95)
            planted.append(replace(each, file=file, collars=[wider(each.collars[0])]))
        tuned = Path(folder) / "tuned.safetensors"
        fine_tune(weights, [(x.file, x.collars) for x in planted[:40]], tuned)
        usual = [replace(each, collars=[wider(each.collars[0])]) for each in plain[80:]]
        for name, file in (("Before", weights), ("After", tuned)):
            find = CollarDetector(file)
            _score(f"{name} 40 corrections, other photos like them", find, planted[40:])
            _score(f"{name}, usual colours, clicked as wide", find, usual)
            kept = [bool(find(x.pixels())) for x in collar_examples.other_plants("test")[::15]]
            print(f"{name}, other plants: {sum(kept)} of {len(kept)} not rejected")


PARTS: dict[str, Callable[[CollarFinder], None]] = {
    part.__name__: part
    for part in (
        validation, development, renders, turn, backdrops, steadiness, others, real, cut_outs,
        whole_plants,
    )
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=DEFAULT_WEIGHTS)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "tuning"])
    arguments = parser.parse_args()
    detector = CollarDetector(arguments.weights)
    for part in arguments.parts or [*PARTS, "tuning"]:
        PARTS[part](detector) if part in PARTS else tuning(arguments.weights)
