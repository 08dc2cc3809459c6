"""The screen: was this photo shot level, at foliage? See docs/models/screen.md."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from anglecam_scale.imaging.resize import SCREEN_PX
from anglecam_scale.models import int8, verdicts
from anglecam_scale.models.backbone import WIDTH, Backbone, dinov2_weights, under
from anglecam_scale.reasons import Rejection

_TAPPED_BLOCKS = (7, 9, 11)
FEATURES = 3 * WIDTH * len(_TAPPED_BLOCKS)
OUTPUTS = 2 + len(Rejection)
PITCH_UNIT_DEG = 30.0
_TILT_SOFTNESS_DEG = 3.0


class ScreenFeatures(nn.Module):
    """From a few blocks: the class token, the mean patch, and top half minus bottom half."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(dinov2_weights(), SCREEN_PX)

    def forward(self, photos: Tensor) -> Tensor:
        vit = self.backbone.vit
        tokens = self.backbone.embed(photos)
        features = []
        for index, block in enumerate(vit.blocks):
            tokens = block(tokens)
            if index in _TAPPED_BLOCKS:
                normed = vit.norm(tokens)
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
    def __init__(self, weights: Mapping[str, Tensor], quantised: bool = False) -> None:
        super().__init__()
        self.features = ScreenFeatures()
        self.head = ScreenHead(len(weights["head.hidden.bias"]))
        self.head.load_state_dict(under("head.", weights))
        if quantised:
            int8.quantise(self.features, under("range.", weights))

    def forward(self, photos: Tensor) -> Tensor:
        raw = self.head(self.features(photos))
        pitch_deg = (raw[:, verdicts.PITCH, None] * PITCH_UNIT_DEG).clamp(-90, 90)
        within_tilt = (verdicts.MAX_PITCH_DEG - pitch_deg.abs()) / _TILT_SOFTNESS_DEG
        score = torch.minimum(raw[:, verdicts.SCORE, None], within_tilt).sigmoid()
        return torch.cat([score, pitch_deg, raw[:, verdicts.FAULTS]], dim=1)
