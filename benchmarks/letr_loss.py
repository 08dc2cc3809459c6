"""LETR's training loss. The product only runs LETR, so this lives beside its one benchmark."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from anglecam_scale.maize.paper.letr import LINE, NO_LINE, Guesses

ENDS_WEIGHT = 5
NO_LINE_WEIGHT = 0.1
FOCUS = 2


def letr_loss(guesses: Guesses, truth: Tensor) -> Tensor:
    """The mean over decoder layers. `truth` is (batch, segments, 4), each left end first."""
    log_chances = guesses.logits.flatten(0, 1).log_softmax(dim=-1)
    ends, truth = guesses.ends.flatten(0, 1), truth.repeat(len(guesses.ends), 1, 1)
    distances = (truth[:, :, None] - ends[:, None]).abs().sum(dim=-1)
    costs = ENDS_WEIGHT * distances - log_chances[:, None, :, LINE].exp()
    matched = torch.tensor([linear_sum_assignment(c)[1].tolist() for c in costs.detach().numpy()])

    classes = torch.full(ends.shape[:2], NO_LINE).scatter(1, matched, LINE)
    surprise = functional.nll_loss(log_chances.transpose(1, 2), classes, reduction="none")
    weights = torch.where(classes == LINE, 1, NO_LINE_WEIGHT)
    focal = weights * (1 - (-surprise).exp()) ** FOCUS * surprise
    return focal.mean() + ENDS_WEIGHT * distances.gather(2, matched[:, :, None]).mean()
