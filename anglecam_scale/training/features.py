"""The frozen backbone's output, computed once and kept on disk in 8 bits."""

import hashlib
import io
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from anglecam_scale.imaging.resize import SCREEN_PX
from anglecam_scale.models.backbone import PATCH_PX
from anglecam_scale.models.engines import Engine
from anglecam_scale.models.screen import GATE, SCREEN, Design, ScreenTokens, pooled
from anglecam_scale.scenes.geometry import Array
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.cached_files import is_intact, write_checked
from anglecam_scale.training.frozen import frozen_engine
from anglecam_scale.training.screen_examples import ScreenExample, labelled, pixels

STEPS_PER_DEVIATION = 24  # so 8 bits reach past five deviations
_PROBE_STEP = 26  # every so many photos set the scale, and name the cache after the preprocessing


def in_8_bits(features: Array, mean: Array, deviation: Array) -> Array:
    steps = (features - mean) * (STEPS_PER_DEVIATION / deviation)
    return np.rint(steps).clip(-127, 127).astype(np.int8)


def as_input(features: Array) -> Tensor:
    return torch.from_numpy(features.astype(np.float32)).div_(STEPS_PER_DEVIATION)


def save_array(file: Path, values: Array) -> None:
    np.save(content := io.BytesIO(), values)
    write_checked(file, content.getvalue())


@dataclass(frozen=True)
class HeadInputs:
    """What the screen's and the gate's heads read, for each example."""

    pooled: Tensor
    tokens: list[Array]  # in 8 bits; none for the gate
    mean: Tensor  # what the tokens were standardised with: of the class token, then of patches
    deviation: Tensor

    def standard_tokens(self, rows: Tensor) -> Tensor:
        return as_input(np.stack([self.tokens[row] for row in rows]))

    def plain_tokens(self, rows: Tensor) -> Tensor:
        tokens = self.standard_tokens(rows)
        kind = torch.arange(tokens.shape[1]).clamp(max=1)
        return tokens.mul_(self.deviation[kind]).add_(self.mean[kind])


def screen_features(examples: list[ScreenExample]) -> tuple[HeadInputs, HeadInputs]:
    """The screen's and the gate's. Each example is kept as it is done, so a run can resume."""
    screen, gate = (cache(partial(_engine, design)) for design in (SCREEN, GATE))
    probe = np.stack([pixels(example) for example in labelled("train")[::_PROBE_STEP]])
    folder = cache_folder(f"screen-features/{_digest(probe.tobytes(), SCREEN, GATE)}")
    if not is_intact(scale_file := folder / "scale.npy"):
        some = screen()(probe)
        parts = some[:, 0], some[:, 1:].reshape(-1, some.shape[2])
        save_array(scale_file, np.array([[f(x, 0) for x in parts] for f in (np.mean, np.std)]))
    mean, deviation = np.load(scale_file)
    row_of_token = np.arange(1 + (SCREEN.size_px // PATCH_PX) ** 2).clip(max=1)
    scale = mean[row_of_token], deviation[row_of_token]

    def features(example: ScreenExample) -> tuple[Array, Array]:
        name = _digest(example.file.read_bytes(), example.alterations)
        pooled_file, tokens_file = folder / f"{name}.pooled.npy", folder / f"{name}.npy"
        if not (is_intact(pooled_file) and is_intact(tokens_file)):
            photo = pixels(example)[None]
            seen = screen()(photo), gate()(photo)
            save_array(tokens_file, in_8_bits(seen[0][0], *scale))
            save_array(pooled_file, torch.cat([pooled(torch.from_numpy(x)) for x in seen]).numpy())
        return np.load(pooled_file), np.load(tokens_file)

    pools, tokens = zip(*map(features, examples), strict=True)
    for_screen, for_gate = torch.from_numpy(np.stack(pools, axis=1))
    scaled_by = torch.from_numpy(mean), torch.from_numpy(deviation)
    return HeadInputs(for_screen, list(tokens), *scaled_by), HeadInputs(for_gate, [], *scaled_by)


def _engine(design: Design) -> Engine:
    return frozen_engine(ScreenTokens(design), SCREEN_PX, design.depths[-1])


def _digest(data: bytes, *settings: object) -> str:
    return hashlib.sha256(data + repr(settings).encode()).hexdigest()[:24]
