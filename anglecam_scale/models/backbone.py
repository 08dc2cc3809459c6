"""DINOv2 ViT-S/14, which every network here is built on."""

from collections.abc import Mapping

import timm
import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from anglecam_scale.models.downloads import dinov2_file

WIDTH = 384
PATCH_PX = 14
_STORED_GRID = 37


def dinov2_weights() -> dict[str, Tensor]:
    return load_file(dinov2_file())


def under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """One part's weights, by their names within that part."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


class Backbone(nn.Module):
    """8-bit RGB photos (batch, height, width, 3) to tokens, the class token first."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, weights: Mapping[str, Tensor], size_px: int) -> None:
        super().__init__()
        weights = {name: value.float() for name, value in weights.items() if name != "mask_token"}
        weights["pos_embed"] = _resample_positions(weights["pos_embed"], size_px // PATCH_PX)
        with torch.device("meta"):  # skips a random initialisation that loading would overwrite
            vit = timm.create_model("vit_small_patch14_dinov2", img_size=size_px, num_classes=0)
        assert isinstance(vit, VisionTransformer)
        vit.load_state_dict(weights, assign=True)
        self.vit = vit
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]), False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]), False)

    def normalise(self, photos: Tensor) -> Tensor:
        return ((photos.to(self.mean.dtype) - self.mean) / self.deviation).permute(0, 3, 1, 2)

    def forward(self, photos: Tensor) -> Tensor:
        return self.vit.forward_features(self.normalise(photos))


def _resample_positions(positions: Tensor, grid: int) -> Tensor:
    """As DINOv2 itself does it. timm's resampling moves mean angles by up to 1.6°."""
    stored = positions[:, 1:].unflatten(1, (_STORED_GRID, _STORED_GRID)).permute(0, 3, 1, 2)
    scale = (grid + 0.1) / _STORED_GRID
    resampled = functional.interpolate(stored, scale_factor=scale, mode="bicubic")
    return torch.cat([positions[:, :1], resampled.flatten(2).transpose(1, 2)], dim=1)
