"""Teaches the gate to imitate the shipped screen: python -m anglecam_scale.training.gate"""

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from anglecam_scale.models import networks, weight_cache
from anglecam_scale.models.screen import GATE, ScreenNetwork, outputs_of
from anglecam_scale.models.verdicts import FAULTS, PASS_SCORE, PITCH, SCORE
from anglecam_scale.training import screen

# The share of the screen's passes that the gate may turn away, in cross-validation.
LOST = 0.02
_LOGITS_THAT_MATTER = (-6.0, 4.0)
_PITCH_WEIGHT = 4.0


def imitation_loss(raw: Tensor, wanted: screen.Targets) -> Tensor:
    taught, error = wanted["raw"], functional.smooth_l1_loss
    score = error(raw[:, SCORE], taught[:, SCORE].clamp(*_LOGITS_THAT_MATTER), reduction="none")
    pitch = error(raw[:, PITCH], taught[:, PITCH], beta=0.3, reduction="none")
    fault = functional.cross_entropy(raw[:, FAULTS], taught[:, FAULTS].softmax(1), reduction="none")
    return (wanted["weight"] * (score + _PITCH_WEIGHT * pitch + fault / 2)).mean()


def train() -> None:
    teacher = ScreenNetwork(load_file(networks.SCREEN_FILE)).head.requires_grad_(False)
    large, examples = screen.training_set()
    small, _ = screen.training_set(GATE)
    real = torch.tensor([not example.rendered for example in examples])
    wanted = {"raw": teacher(large), "weight": torch.where(real, 1, screen.RENDER_WEIGHT)}

    # The shipped screen knows these photos' labels. One that does not is nearer to real use.
    fresh = screen.cross_validated(large, examples, screen.targets(examples))
    fresh[:, SCORE] -= screen.threshold(fresh, examples)
    plain = real & torch.tensor([not example.altered for example in examples])
    passes = plain & (outputs_of(fresh)[:, SCORE] >= PASS_SCORE)
    scores = outputs_of(screen.cross_validated(small, examples, wanted, imitation_loss))[:, SCORE]
    least = float(scores[passes].quantile(LOST))
    print(f"A score of {least:.3f} sends on {(scores[plain] >= least).float().mean():.1%}")

    weights = screen.stored(screen.fit(small, wanted, imitation_loss), GATE, examples)
    notes = {"screen": weight_cache.sha256(networks.SCREEN_FILE), "least_score": f"{least:.3f}"}
    save_file(weights, networks.GATE_FILE, notes)


if __name__ == "__main__":
    train()
