"""The frozen backbone's output, computed once and kept on disk in 8 bits."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from anglecam_scale.models.bundled import Taps
from anglecam_scale.scenes.vectors import Array
from anglecam_scale.training.bundled_photos import VIEWS, RealPhoto, backdrops, views
from anglecam_scale.training.bundled_renders import rendered_chunk

STEPS_PER_DEVIATION = 24  # so 8 bits reach past five deviations
_taps = cache(Taps)
_backdrops = cache(backdrops)


class FeatureCache:
    """Features are standardised by channel. Empty the folder when scenes or labels change."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with torch.inference_mode():
            photos = torch.from_numpy(self.renders("train", 0)["photo"][:64])
            tokens = torch.cat([_taps()(batch) for batch in photos.split(4)])
        self.mean, self.deviation = tokens.mean(dim=(0, 1)), tokens.std(dim=(0, 1))

    def renders(self, name: str, index: int) -> dict[str, Array]:
        return rendered_chunk(self.folder, name, index, _backdrops() if name == "train" else ())

    def of_renders(self, name: str, index: int) -> tuple[Array, dict[str, Array]]:
        """Features (renders, patches, channels) and truth."""
        truth = self.renders(name, index)
        photos = truth.pop("photo")
        path = self.folder / f"{name}-{index:03d}.npy"
        if not path.exists():
            self._write(path, photos)
        return np.load(path, mmap_mode="r"), truth

    def of_photos(self, name: str, photos: list[RealPhoto]) -> Array:
        """Features (photos, views, patches, channels)."""
        path = self.folder / f"real-{name}.npy"
        if not path.exists():
            rng = np.random.default_rng(0)
            self._write(path, np.concatenate([views(rng, photo.pixels()) for photo in photos]))
        features = np.load(path, mmap_mode="r")
        return features.reshape(len(photos), VIEWS, *features.shape[1:])

    @torch.inference_mode()
    def _write(self, path: Path, photos: Array) -> None:
        scale = STEPS_PER_DEVIATION / self.deviation
        batches = [
            ((_taps()(batch) - self.mean) * scale).round().clamp(-127, 127).to(torch.int8)
            for batch in torch.from_numpy(photos).split(2)
        ]
        unfinished = path.with_suffix(".part.npy")
        np.save(unfinished, torch.cat(batches).numpy())
        unfinished.replace(path)


def as_input(features: Array) -> Tensor:
    return torch.from_numpy(features.astype(np.float32)).div_(STEPS_PER_DEVIATION)
