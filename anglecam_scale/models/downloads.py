"""Weights that are too large to ship."""

from pathlib import Path

from huggingface_hub import hf_hub_download


def dinov2_file() -> Path:
    return Path(hf_hub_download("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors"))
