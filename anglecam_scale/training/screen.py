"""Trains the screen: python -m anglecam_scale.training.screen OUT.safetensors

Settings and the threshold come from cross-validation on the training photos alone.
"""

import argparse
import zlib
from collections.abc import Callable, Mapping
from math import isfinite
from pathlib import Path
from statistics import fmean as mean

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from anglecam_scale.models import int8, verdicts
from anglecam_scale.models.screen import (
    OUTPUTS,
    PITCH_UNIT_DEG,
    SCREEN,
    Design,
    ScreenFeatures,
    ScreenHead,
)
from anglecam_scale.reasons import Rejection
from anglecam_scale.training import screen_examples as examples_of
from anglecam_scale.training.screen_examples import Example

FOLDS = 5
HIDDEN = 128
EPOCHS = 8
MEMBERS = 3
# The share of usable photos that the threshold keeps, in cross-validation.
RECALL = 0.85
_CALIBRATION_PHOTOS = 96
RENDER_WEIGHT = 0.25  # against a real photo's 1
RENDER_WEIGHTS = {"usable": 0.4}
PITCH_WEIGHT = 2.0
DROPOUT = 0.4
DECAY = 1.0
RATE = 1e-3

Targets = dict[str, Tensor]
Loss = Callable[[Tensor, Targets], Tensor]


def targets(examples: list[Example]) -> Targets:
    faults = {fault.value: index for index, fault in enumerate(Rejection)}

    grades = examples_of.grades()

    def wanted(example: Example) -> tuple[float, float, float]:
        """The mean of every opinion on it. A doubtful label says nothing of the score."""
        others = [] if example.label == "sideways" else grades.get(example.file, [])
        own = [] if example.label == "doubtful" else [float(example.label == "usable")]
        chances = own + [chance for chance, _ in others]
        pitches = [x for x in (example.pitch_deg, *(pitch for _, pitch in others)) if isfinite(x)]
        weight = RENDER_WEIGHTS.get(example.label, RENDER_WEIGHT) if example.rendered else 1.0
        return mean(chances or [0]), weight if chances else 0, mean(pitches or [np.nan])

    score, weight, pitch_deg = torch.tensor([wanted(example) for example in examples]).T
    return {
        "usable": score,
        "weight": weight,
        "pitch": pitch_deg / PITCH_UNIT_DEG,
        "fault": torch.tensor([faults.get(example.label, -1) for example in examples]),
    }


def label_loss(raw: Tensor, wanted: Targets) -> Tensor:
    usable = functional.binary_cross_entropy_with_logits(
        raw[:, verdicts.SCORE], wanted["usable"], wanted["weight"]
    )
    known = wanted["pitch"].isfinite()
    pitch = functional.smooth_l1_loss(raw[known, verdicts.PITCH], wanted["pitch"][known], beta=0.3)
    fault = functional.cross_entropy(raw[:, verdicts.FAULTS], wanted["fault"], ignore_index=-1)
    return usable + PITCH_WEIGHT * pitch + fault / 2


def fit(features: Tensor, wanted: Targets, loss: Loss) -> ScreenHead:
    """A few small heads from different seeds, side by side as one wider head."""
    members = [_fit_member(features, wanted, loss, seed) for seed in range(MEMBERS)]
    head = ScreenHead(HIDDEN * MEMBERS)
    head.load_state_dict(
        {
            "mean": members[0].mean,
            "deviation": members[0].deviation,
            "hidden.weight": torch.cat([member.hidden.weight for member in members]),
            "hidden.bias": torch.cat([member.hidden.bias for member in members]),
            "out.weight": torch.cat([member.out.weight for member in members], dim=1) / MEMBERS,
            "out.bias": torch.stack([member.out.bias for member in members]).mean(0),
        }
    )
    return head.requires_grad_(False)


def _fit_member(features: Tensor, wanted: Targets, loss: Loss, seed: int) -> ScreenHead:
    torch.manual_seed(seed)
    head = ScreenHead(HIDDEN)
    head.mean, head.deviation = features.mean(0), features.std(0)
    batches = len(features) // 128
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=EPOCHS * batches)
    # Drawing a mask for every batch would take longer than the step itself.
    masks = functional.dropout(torch.ones(1024, features.shape[1]), DROPOUT)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(features)).tensor_split(batches):
            mask = masks[torch.randint(len(masks), rows.shape)]
            raw = head(head.mean + (features[rows] - head.mean) * mask)
            optimiser.zero_grad()
            loss(raw, {name: values[rows] for name, values in wanted.items()}).backward()
            optimiser.step()
            schedule.step()
    return head


def cross_validated(
    features: Tensor,
    examples: list[Example],
    wanted: Targets,
    loss: Loss = label_loss,
    groups: Mapping[Path, str] | None = None,
) -> Tensor:
    """Each example's output from a head that saw no view of its photo, nor of its group."""
    names = ((groups or {}).get(example.file, example.file.name) for example in examples)
    folds = torch.tensor([zlib.crc32(name.encode()) % FOLDS for name in names])
    raw = torch.zeros(len(examples), OUTPUTS)
    for fold in range(FOLDS):
        seen = {name: values[folds != fold] for name, values in wanted.items()}
        raw[folds == fold] = fit(features[folds != fold], seen, loss)(features[folds == fold])
    return raw


def threshold(raw: Tensor, examples: list[Example]) -> float:
    usable = [x.label == "usable" and not x.rendered and not x.altered for x in examples]
    return float(raw[torch.tensor(usable), verdicts.SCORE].quantile(1 - RECALL))


def training_set(design: Design = SCREEN) -> tuple[Tensor, list[Example]]:
    groups = [examples_of.labelled("train"), *map(examples_of.rendered, ("train", "train-rare"))]
    views = [list(examples_of.with_views(group)) for group in groups]
    features = torch.cat([examples_of.features(group, design) for group in views])
    return features, [example for group in views for example in group]


def train(out: Path) -> None:
    features, examples = training_set()
    wanted = targets(examples)
    head = fit(features, wanted, label_loss)
    unseen = cross_validated(features, examples, wanted)
    head.out.bias[verdicts.SCORE] -= threshold(unseen, examples)
    save_file(stored(head, SCREEN, examples), out)


def stored(head: ScreenHead, design: Design, examples: list[Example]) -> dict[str, Tensor]:
    """The head, and the ranges that the backbone needs to run in 8 bits."""
    calibration = examples[:: len(examples) // _CALIBRATION_PHOTOS]
    photos = torch.from_numpy(np.stack([examples_of.pixels(example) for example in calibration]))
    ranges = int8.input_ranges(ScreenFeatures(design).eval(), photos)
    weights = {f"head.{name}": value for name, value in head.state_dict().items()}
    weights |= {f"range.{name}": value for name, value in ranges.items()}
    return {name: value.half() for name, value in weights.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    train(parser.parse_args().out)
