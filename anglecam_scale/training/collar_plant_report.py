"""The collar detector's figures among other foliage and on whole plants. See collar_report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.locations import data_dir
from anglecam_scale.maize.collar import Collar, CollarFinder
from anglecam_scale.maize.stems import same
from anglecam_scale.models.scores import bootstrap
from anglecam_scale.scenes.cereals.backdrops import vegetation
from anglecam_scale.training import collar_examples
from anglecam_scale.training.collar_examples import CollarExample
from anglecam_scale.training.labelled_photos import csv_rows

_CUT_AWAY = 12  # the brightest that JPEG leaves the black around a cut-out


@dataclass(frozen=True)
class Match:
    found: Collar
    true: Collar
    turn_deg: float
    angle_in_space_deg: float

    @property
    def error_deg(self) -> float:
        """Against the angle in space."""
        return abs((self.found.angle_from_stem_deg or 0) - self.angle_in_space_deg)


def matches(found: Sequence[Collar], example: CollarExample) -> list[Match]:
    """Each true collar pairs with one found at most."""
    gaps = np.array(
        [
            [math.dist(x.junction, y.junction) if same(x, y) else 1e9 for y in example.collars]
            for x in found
        ]
    ).reshape(len(found), len(example.collars))
    return [
        Match(found[i], example.collars[j], example.turns_deg[j], example.true_angles_deg[j])
        for i, j in zip(*linear_sum_assignment(gaps), strict=True)
        if gaps[i, j] < 1e9
    ]


def score_plants(name: str, find: CollarFinder, examples: list[CollarExample]) -> None:
    pairs: list[Match] = []
    wrong = 0
    for example in examples:
        found = find(example.pixels())
        pairs += (paired := matches(found, example))
        spare = (x for x in found if not any(x is pair.found for pair in paired))
        wrong += sum(not any(same(x, y) for y in example.emerging) for x in spare)
    true = np.concatenate([each.true_angles_deg for each in examples])
    counted = [each for each in pairs if not each.found.turned]
    sure = [x.found.leaf_number == x.true.leaf_number for x in pairs if x.found.from_foot]
    pictured = [
        abs((x.found.angle_from_stem_deg or 0) - (x.true.angle_from_stem_deg or 0)) for x in counted
    ]
    print(
        f"{name}: {len(examples)} views, {len(true)} collars; found {len(pairs) / len(true):.0%};"
        f" true of those listed {len(pairs) / max(len(pairs) + wrong, 1):.0%}; right number"
        f" {np.mean([x.found.leaf_number == x.true.leaf_number for x in pairs]):.0%}; counted from"
        f" the foot {len(sure)} of {len(pairs)}, with the right number {sum(sure)}\n"
        f"    not flagged as turned {len(counted) / max(len(pairs), 1):.0%}: MAE in space"
        f" {np.mean([x.error_deg for x in counted]):.1f}°, median"
        f" {np.median([x.error_deg for x in counted]):.1f}°, in the picture"
        f" {np.mean(pictured):.1f}°; constant guess {np.abs(true - np.median(true)).mean():.1f}°",
        flush=True,
    )


def whole_plants(find: CollarFinder, split: str = "test") -> None:
    for side, turn_deg in (("facing the camera", 0), ("from any side", None)):
        examples = collar_examples.renders(split, 30, "scanned", 1000, turn_deg)
        score_plants(f"Scans, {side}", find, examples)
    score_plants("Rendered whole plants", find, collar_examples.renders(split, 15, "grown", 1000))


def in_place(backdrops_each: int = 6) -> Iterator[tuple[Pixels, Pixels, Pixels, float]]:
    """Each real cut-out on vegetation; a decoy of its shape; its outline; and its label."""
    rng, folder = np.random.default_rng(0), data_dir() / "maize-collars"
    for row in csv_rows(folder / "reference.csv"):
        cut_out = decode.upright((folder / row["filename"]).read_bytes())
        bright = (cut_out.max(axis=2) > _CUT_AWAY).astype(np.uint8)
        outlines = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        kept = cv2.fillPoly(0 * bright, [max(outlines, key=cv2.contourArea)], (1,))
        for _ in range(backdrops_each):
            behind, other = (
                vegetation(rng, collar_examples.backdrops("test"), (kept.shape[1], kept.shape[0]))
                for _ in range(2)
            )
            photo, decoy = (np.where(kept[..., None], x, behind) for x in (cut_out, other))
            yield photo, decoy, np.asarray(kept), float(row["angle_from_horizontal_deg"])


def cut_outs(find: CollarFinder) -> None:
    errors, labels, fooled = [], [], []
    for photo, decoy, kept, label in in_place():
        found = find(photo)
        is_there = bool(found) and _touches(found[0], kept)
        errors.append(abs(found[0].angle_from_horizontal_deg - label) if is_there else math.nan)
        labels.append(label)
        fooled.append(bool(find(decoy)))
    measured = np.array(errors)[np.isfinite(errors)]
    print(
        f"Real cut-outs in place on vegetation: {len(measured)} of {len(errors)} found;"
        f" MAE {bootstrap(np.mean, measured)}°; constant guess"
        f" {np.abs(np.array(labels) - np.median(labels)).mean():.1f}°; other plants cut to"
        f" the same shapes: {sum(fooled)} got an angle",
        flush=True,
    )


def _touches(collar: Collar, kept: Pixels) -> bool:
    x, y = np.mean([collar.junction, collar.leaf], axis=0).astype(int)
    near = int(collar.reach_px / 6) + 1
    return bool(kept[max(y - near, 0) : y + near, max(x - near, 0) : x + near].any())
