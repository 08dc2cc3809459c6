"""The screen: was this photo shot level, at foliage? See docs/models/screen.md."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from anglecam_scale.imaging.resize import SCREEN_PX
from anglecam_scale.models import int8_blocks, verdicts
from anglecam_scale.models.backbone import WIDTH, Backbone, dinov2_weights, under
from anglecam_scale.reasons import Rejection


class Design(NamedTuple):
    size_px: int
    depths: tuple[int, int, int]  # of the blocks that the head reads


SCREEN = Design(SCREEN_PX, (8, 10, 12))
GATE = Design(98, (6, 8, 9))  # a third of the work
FEATURES = 3 * 3 * WIDTH
OUTPUTS = 2 + len(Rejection)
PITCH_UNIT_DEG = 30.0
_TILT_SOFTNESS_DEG = 3.0


class ScreenFeatures(nn.Module):
    """From a few blocks: the class token, the mean patch, and top half minus bottom half."""

    def __init__(self, design: Design = SCREEN) -> None:
        super().__init__()
        self.design = design
        self.backbone = Backbone(dinov2_weights(), design.size_px)

    def forward(self, photos: Tensor) -> Tensor:
        if (size_px := self.design.size_px) != SCREEN_PX:
            planes = photos.permute(0, 3, 1, 2).to(self.backbone.mean.dtype)
            photos = nn.functional.interpolate(planes, size_px, mode="bilinear").permute(0, 2, 3, 1)
        features = []
        for tokens in self.backbone.tokens_after(photos, self.design.depths):
            normed = self.backbone.vit.norm(tokens)
            top, bottom = (half.mean(1) for half in normed[:, 1:].chunk(2, dim=1))
            features += [normed[:, 0], (top + bottom) / 2, top - bottom]
        return torch.cat(features, dim=1)


class ScreenHead(nn.Module):
    """Features to the usable logit, the pitch in PITCH_UNIT_DEG, and a logit for each fault."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("deviation", torch.ones(FEATURES))
        self.hidden = nn.Linear(FEATURES, hidden)
        self.out = nn.Linear(hidden, OUTPUTS)

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.mean) / self.deviation
        return self.out(nn.functional.gelu(self.hidden(standard)))


class ScreenNetwork(nn.Module):
    def __init__(
        self, weights: Mapping[str, Tensor], quantised: bool = False, design: Design = SCREEN
    ) -> None:
        super().__init__()
        self.features = ScreenFeatures(design)
        self.head = ScreenHead(len(weights["head.hidden.bias"]))
        self.head.load_state_dict(under("head.", weights))
        if quantised:
            ranges = under("range.backbone.vit.", weights)
            int8_blocks.quantise_roughly(self.features.backbone.vit, ranges)

    def forward(self, photos: Tensor) -> Tensor:
        return outputs_of(self.head(self.features(photos)).float())


def outputs_of(raw: Tensor) -> Tensor:
    """A head's rows as `verdicts` reads them."""
    pitch_deg = (raw[:, verdicts.PITCH, None] * PITCH_UNIT_DEG).clamp(-90, 90)
    within_tilt = (verdicts.MAX_PITCH_DEG - pitch_deg.abs()) / _TILT_SOFTNESS_DEG
    score = torch.minimum(raw[:, verdicts.SCORE, None], within_tilt).sigmoid()
    return torch.cat([score, pitch_deg, raw[:, verdicts.FAULTS]], dim=1)
