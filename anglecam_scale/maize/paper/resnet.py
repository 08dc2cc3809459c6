"""The backbone of both networks, and a photo as its input."""

from typing import Literal

import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.v2 import functional

from anglecam_scale.imaging.resize import Pixels

ResNetName = Literal["resnet18", "resnet50", "resnet101"]
_MOST_OBLONG = 2  # a panorama is shrunk further, since attention costs the square of the area


def resnet(name: ResNetName) -> tuple[models.ResNet, list[int]]:
    """With no classifier and random weights, and the channels of its four stages."""
    network = models.get_model(name, weights=None, norm_layer=FrozenBatchNorm2d)
    network.fc = nn.Identity()
    return network, [network.inplanes // share for share in (8, 4, 2, 1)]


def scaled(photo: Pixels, short_side_px: int) -> Tensor:
    """(3, height, width), from 0 to 1."""
    sides = photo.shape[:2]
    scale = short_side_px / max(min(sides), max(sides) / _MOST_OBLONG)
    size = [max(1, round(side * scale)) for side in sides]
    return functional.resize(torch.from_numpy(photo.copy()).permute(2, 0, 1), size) / 255
