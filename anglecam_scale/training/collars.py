"""Trains the collar detector: python -m anglecam_scale.training.collars OUT.safetensors"""

import argparse
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from anglecam_scale.errors import UsageError
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.detector import CollarDetector
from anglecam_scale.maize.heads import Heads, Locator
from anglecam_scale.maize.patches import CLOSE_UP_PX, OVERVIEW_PX, PatchReader
from anglecam_scale.maize.stems import same
from anglecam_scale.maize.windows import PHOTO, Pyramid
from anglecam_scale.progress import Reporter, say, showing
from anglecam_scale.reasons import PhotoError
from anglecam_scale.training import collar_examples
from anglecam_scale.training.collar_crops import (
    Crop,
    close_up_crops,
    locator_crops,
    mistake_crop,
    mistakes,
)
from anglecam_scale.training.collar_examples import CollarExample
from anglecam_scale.training.collar_fit import fit, gauge_loss, locator_loss, standardise

RENDERS = {None: 3900, "grown": 675, "young": 220, "scanned": 840}  # None mixes the nearer views
LOCATOR_EPOCHS, GAUGE_EPOCHS = 10, 8
THRESHOLD = 0.0  # chosen on the validation photos and renders
MOST_CORRECTIONS = 2000  # each takes about 2 MB of memory
_MISTAKES = {"photo": 700, "bare": 350, "other": 1700}
_FULL_RATE_CORRECTIONS = 40


def train(out: Path) -> None:
    examples = collar_examples.other_plants("train") + [
        example
        for setting, count in RENDERS.items()
        for example in collar_examples.renders("train", count, setting)
    ]
    heads, far, near = Heads(), PatchReader(OVERVIEW_PX), PatchReader(CLOSE_UP_PX)
    views = _views(far, examples)
    fit_locator(heads, views)
    close_ups = [crop for x in examples for crop in close_up_crops(_seeded(x, 1), near, x)]
    rng = np.random.default_rng(2)
    for kind, count in _MISTAKES.items():
        crops = [each for each in views if _kind(each) == kind]
        close_ups += _worst_mistakes(rng, near, heads.locator, crops, count)
    fit_gauge(heads, close_ups)
    # Grasses, palms and lilies pass for maize until both networks have seen many of them.
    others = _views(far, collar_examples.many_species("train"))
    mistaken = _worst_mistakes(np.random.default_rng(3), near, heads.locator, others, 500)
    fit(heads.locator, locator_loss, views + 2 * others, 2, 1.2e-3)
    fit(heads.gauge, gauge_loss, close_ups + 2 * mistaken, 3, 1e-3)
    heads.threshold.fill_(THRESHOLD)
    heads.save(out)


def _views(reader: PatchReader, examples: list[CollarExample]) -> list[Crop]:
    return [crop for x in examples for crop in locator_crops(_seeded(x, 0), reader, x)]


def _seeded(example: CollarExample, stream: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(example.file.name.encode()), stream])


def _kind(view: Crop) -> str:
    return view.example.setting if view.example.setting in _MISTAKES else "other"


def _worst_mistakes(
    rng: np.random.Generator, reader: PatchReader, locator: Locator, views: list[Crop], count: int
) -> list[Crop]:
    return [mistake_crop(rng, reader, x, wrong) for _, x, wrong in mistakes(locator, views)[:count]]


def fit_locator(heads: Heads, views: list[Crop]) -> None:
    torch.manual_seed(0)
    heads.locator = Heads().locator
    standardise(heads.locator, views)
    fit(heads.locator, locator_loss, views, LOCATOR_EPOCHS, 4e-3)


def fit_gauge(heads: Heads, close_ups: list[Crop]) -> None:
    torch.manual_seed(1)
    heads.gauge = Heads().gauge
    standardise(heads.gauge, close_ups)
    fit(heads.gauge, gauge_loss, close_ups, GAUGE_EPOCHS, 3e-3)


def fine_tune(
    base: Path, examples: Sequence[tuple[Path, list[Collar]]], out: Path, seed: int = 0
) -> None:
    """Adapts a detector to corrected photos. One with no collars says that none is in view.

    Packaged renders are mixed in, so that what the corrections do not show is not forgotten.
    """
    if not 0 < len(examples) <= MOST_CORRECTIONS:
        raise UsageError(
            f"Fine-tuning takes 1 to {MOST_CORRECTIONS:,} corrected photos, not {len(examples):,}."
        )
    for file, clicked in examples:
        if not all(map(_has_three_points, clicked)):
            raise UsageError(f"The correction of {file} needs three different points. Redo it.")
    detector = CollarDetector(base, torch.get_num_threads())
    heads, rng = detector.heads, np.random.default_rng(seed)
    say(f"Reading {len(examples):,} corrected photos")
    corrections, differences = zip(*(_correction(detector, *x) for x in examples), strict=True)
    heads.offset += _habit([x for some in differences for x in some])
    # The networks go on measuring as the renders define it; the offset is added to their answer.
    taught = [_opened(each, -float(heads.offset)) for each in corrections]
    rehearsed = collar_examples.rehearsal()
    rehearsed = [rehearsed[i] for i in rng.permutation(len(rehearsed))[: 2 * len(taught)]]
    # A whole plant gives several crops by itself.
    mixed = taught + [each for each in taught if len(each.collars) < 2] + rehearsed

    overviews = [crop for x in mixed for crop in locator_crops(rng, detector.overviews, x)]
    close_ups = [crop for x in mixed for crop in close_up_crops(rng, detector.close_ups, x)]
    close_ups += [
        mistake_crop(rng, detector.close_ups, example, wrong)
        for logit, example, wrong in mistakes(heads.locator, overviews)
        if logit > -4
    ]
    torch.manual_seed(seed)
    rate = 4e-4 * min(1, len(taught) / _FULL_RATE_CORRECTIONS)  # a few photos prove little
    fit(heads.locator, locator_loss, overviews, 8, rate, keep_norms=True)
    if close_ups:
        fit(heads.gauge, gauge_loss, close_ups, 8, rate / 2, keep_norms=True)
    heads.save(out)


def _has_three_points(collar: Collar) -> bool:
    ends = collar.leaf, collar.stem
    return all(end is not None and math.dist(collar.junction, end) >= 1 for end in ends)


def _correction(
    detector: CollarDetector, file: Path, clicked: list[Collar]
) -> tuple[CollarExample, list[float]]:
    """The example, and how much further its leaves open than the detector says, in radians."""
    example = CollarExample(file, clicked, complete=len(clicked) != 1)
    try:
        photo = Pyramid(example.pixels())
    except (OSError, PhotoError) as error:
        raise UsageError(
            f"Cannot read {file}: {error}\nRestore it, or drop its correction."
        ) from None
    found = [x.collar for x in detector.candidates(photo, [photo.overview])[0]] if clicked else []
    pairs = [(x, next((each for each in found if same(each, x)), None)) for x in clicked]
    poses = [(PHOTO.pose(x), PHOTO.pose(match)) for x, match in pairs if match]
    if not poses:
        return example, []
    # How far out along the midrib someone clicks says nothing of the collar's size.
    size = float(np.median([ours.log_reach for _, ours in poses]))
    resized = [PHOTO.collar(PHOTO.pose(x)._replace(log_reach=size)) for x in clicked]
    # The rest of a whole plant may be the model's own answer, which shows no habit.
    by_user = [x.corrected is not False for x, match in pairs if match]
    wider = [theirs.opening - ours.opening for theirs, ours in compress(poses, by_user)]
    return replace(example, collars=resized), wider


def _habit(differences: list[float]) -> float:
    """What the corrections share: their median, if it is three standard errors from zero."""
    if len(differences) < 5:
        return 0.0
    median = float(np.median(differences))
    error = (
        1.86 * float(np.median(np.abs(np.subtract(differences, median)))) / len(differences) ** 0.5
    )
    return median if abs(median) > 3 * error else 0.0


def _opened(example: CollarExample, radians: float) -> CollarExample:
    poses = map(PHOTO.pose, example.collars)
    collars = [PHOTO.collar(pose.opened_to(pose.opening + radians)) for pose in poses]
    return replace(example, collars=collars)


class _Printing(Reporter):
    def say(self, activity: str) -> None:
        print(activity)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    with showing(_Printing()):
        train(parser.parse_args().out)
