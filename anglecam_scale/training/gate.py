"""Teaches the gate to imitate a screen."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from anglecam_scale.models.screen import OUTPUTS, ScreenHead, outputs_of
from anglecam_scale.models.verdicts import FAULTS, PASS_SCORE, PITCH, SCORE
from anglecam_scale.training import screen_fit as fit
from anglecam_scale.training.screen_examples import Example
from anglecam_scale.training.screen_features import Features

# The share of the screen's passes that the gate may turn away, in cross-validation.
LOST = 0.02
_LOGITS_THAT_MATTER = (-6.0, 4.0)
_PITCH_WEIGHT = 4.0


def imitation(
    seen: Features,
    examples: list[Example],
    groups: Mapping[Path, str],
    taught: Tensor,
    unseen: Tensor,
) -> tuple[ScreenHead, float]:
    """The gate's head, and the least score that it should send on.

    `taught` are the screen's outputs. It knows these photos' labels, so the passes to be spared are
    those in `unseen`, from screens that do not.
    """
    real = torch.tensor([not example.rendered for example in examples])
    wanted = {"raw": taught, "weight": torch.where(real, 1, fit.RENDER_WEIGHT)}

    def trained(rows: Tensor) -> ScreenHead:
        return fit.pooled_head(seen, [fit.Team(rows, torch.ones(OUTPUTS))], wanted, _imitation_loss)

    raw = fit.cross_validated(
        examples, groups, lambda rows, asked: fit.pooled_outputs(trained(rows), seen, asked)
    )
    plain = torch.tensor([example.is_plain_photo for example in examples])
    scores, screens = (outputs_of(x, must_be_upright=True)[:, SCORE] for x in (raw, unseen))
    passes = screens >= PASS_SCORE
    least = float(scores[plain & passes].quantile(LOST))
    print(f"A score of {least:.3f} sends on {(scores[plain] >= least).float().mean():.1%}")
    return trained(torch.arange(len(examples))), least


def _imitation_loss(raw: Tensor, wanted: fit.Targets) -> Tensor:
    taught, error = wanted["raw"], functional.smooth_l1_loss
    score = error(raw[:, SCORE], taught[:, SCORE].clamp(*_LOGITS_THAT_MATTER), reduction="none")
    pitch = error(raw[:, PITCH], taught[:, PITCH], beta=0.3, reduction="none")
    fault = functional.cross_entropy(raw[:, FAULTS], taught[:, FAULTS].softmax(1), reduction="none")
    return (wanted["weight"] * (score + _PITCH_WEIGHT * pitch + fault / 2)).mean()
