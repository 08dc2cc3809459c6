"""Frozen DINOv2's description of each patch of a window, which carries from renders to photos."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.windows import Pyramid, Window
from anglecam_scale.models.backbone import PATCH_PX, WIDTH, Backbone, dinov2_weights

OVERVIEW_PX, CLOSE_UP_PX = 224, 168
_BLOCKS = 4, 8
CHANNELS = WIDTH * len(_BLOCKS)


class PatchReader:
    def __init__(self, size_px: int, device: str = "cpu") -> None:
        self._size_px, self._device = size_px, device
        backbone = Backbone(dinov2_weights(), size_px)
        del backbone.vit.blocks[_BLOCKS[-1] :]
        self._backbone = backbone.eval().to(device)

    def picture(self, photo: Pyramid, window: Window) -> Pixels:
        """At twice the size that the backbone sees, which leaves detail for the line segments."""
        return photo.view(window, 2 * self._size_px)

    @torch.no_grad()
    def __call__(self, pictures: list[Pixels]) -> Tensor:
        """(pictures, CHANNELS, rows, columns)"""
        size = self._size_px, self._size_px
        small = np.stack([cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in pictures])
        tapped = self._backbone.tokens_after(torch.from_numpy(small).to(self._device), _BLOCKS)
        kept = [functional.layer_norm(tokens[:, 1:], (WIDTH,)) for tokens in tapped]
        grid = self._size_px // PATCH_PX
        return torch.cat(kept, dim=2).unflatten(1, (grid, grid)).permute(0, 3, 1, 2)
