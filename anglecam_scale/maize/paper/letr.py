"""LETR (Xu et al. 2021), which finds line segments with a coarse and then a fine transformer."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import normalize

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.paper.resnet import ResNetName, resnet, scaled
from anglecam_scale.maize.paper.rules import Segment
from anglecam_scale.maize.paper.transformer import Transformer

LINE, NO_LINE = 0, 1
MIN_SCORE = 0.7
_MEAN, _DEVIATION = [0.538, 0.494, 0.453], [0.257, 0.263, 0.273]  # of the Wireframe photos


@dataclass(frozen=True)
class LetrSize:
    """The defaults are those of the checkpoint that the paper used."""

    backbone: ResNetName = "resnet101"
    queries: int = 1000
    width: int = 256
    heads: int = 8
    hidden: int = 2048
    layers: int = 6
    short_side_px: int = 1100


class Guesses(NamedTuple):
    """Both are (decoder layers, batch, queries, ...). Training uses every layer's guesses."""

    logits: Tensor  # LINE and NO_LINE
    ends: Tensor  # x1, y1, x2, y2, as shares of the photo's sides


class Letr(nn.Module):
    def __init__(self, size: LetrSize) -> None:
        super().__init__()
        self.size = size
        self.backbone, channels = resnet(size.backbone)
        self.queries = nn.Parameter(torch.randn(size.queries, size.width))
        self.coarse, self.fine = _Stage(channels[3], size), _Stage(channels[2], size)

    def features(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        """Of a batch from 0 to 1, at a 32nd and a 16th of its size."""
        net = self.backbone
        stem = net.maxpool(net.bn1(net.conv1(normalize(photos, _MEAN, _DEVIATION))).relu())
        fine = net.layer3(net.layer2(net.layer1(stem)))
        return net.layer4(fine), fine

    def forward(self, coarse: Tensor, fine: Tensor) -> tuple[Guesses, Guesses]:
        """From `features`. The coarse stage's answers are the fine one's queries."""
        rough, answers = self.coarse(coarse, self.queries.expand(len(coarse), -1, -1))
        return rough, self.fine(fine, answers)[0]

    @torch.inference_mode()
    def segments(self, photo: Pixels) -> list[Segment]:
        batch = scaled(photo, self.size.short_side_px)[None].to(self.queries.device)
        _, (logits, ends) = self(*self.features(batch))
        height, width = photo.shape[:2]
        scores = logits[-1, 0].softmax(dim=-1)[:, LINE].tolist()
        return [
            Segment((x1 * width, y1 * height), (x2 * width, y2 * height), score)
            for (x1, y1, x2, y2), score in zip(ends[-1, 0].tolist(), scores, strict=True)
            if score >= MIN_SCORE
        ]


class _Stage(nn.Module):
    def __init__(self, channels: int, size: LetrSize) -> None:
        super().__init__()
        self.input_proj = nn.Conv2d(channels, size.width, 1)
        self.transformer = Transformer(size.width, size.heads, size.hidden, size.layers)
        self.class_embed = nn.Linear(size.width, 2)
        self.lines_embed = nn.ModuleList(
            nn.Linear(size.width, outputs) for outputs in (size.width, size.width, 4)
        )

    def forward(self, features: Tensor, queries: Tensor) -> tuple[Guesses, Tensor]:
        answers = self.transformer(self.input_proj(features), queries)
        first, second, last = self.lines_embed
        ends = last(second(first(answers).relu()).relu()).sigmoid()
        return Guesses(self.class_embed(answers), ends), answers[-1]
