"""Transformer blocks in 8 bits, written so that OpenVINO turns them into integer kernels.

docs/models/int8.md says how they stay accurate.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from anglecam_scale.locations import INT8_CALIBRATION

_LAYERS = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
PATCH_SMOOTHING = 0.85  # high, because the nudges make up for most of what it costs the weights
_STEEPNESS = 16  # of the cost of a pair of channels, as their sum nears the limit
_LEVELS_USED = 240  # of 255, which leaves room for inputs beyond the ranges seen


@contextmanager
def watching(network: nn.Module, record: Callable[[str, Tensor], None]) -> Iterator[None]:
    """`record` is given the name and the input of each linear layer of the transformer."""
    names = {layer: name for name, layer in network.named_modules() if "blocks." in name}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: record(names[layer], inputs[0]))
        for layer in names
        if isinstance(layer, nn.Linear)
    ]
    with torch.no_grad():
        yield
    for hook in hooks:
        hook.remove()


def range_of(tokens: Tensor) -> Tensor:
    """The least, most and mean of each channel."""
    tokens = tokens.flatten(0, -2)
    return torch.stack([tokens.amin(0), tokens.amax(0), tokens.mean(0)])


def input_ranges(network: nn.Module, photos: Tensor) -> dict[str, Tensor]:
    ranges: dict[str, Tensor] = {}
    with watching(network, lambda name, tokens: ranges.update({name: range_of(tokens)})):
        network(photos)
    return ranges


class Int8Linear(nn.Module):
    """`smoothing` is how much of a channel's range moves from the input into the weights
    (SmoothQuant's alpha). `nudges` move weights off their nearest level.
    """

    gain: Tensor
    offset: Tensor
    levels: Tensor
    step: Tensor
    bias: Tensor
    order: Tensor | None

    @torch.no_grad()
    def __init__(
        self,
        layer: nn.Linear,
        seen: Tensor,
        smoothing: float = 0.5,
        nudges: Tensor | int = 0,
        rounds_input: bool = True,
    ) -> None:
        super().__init__()
        self.rounds_input, self.convolves = rounds_input, False
        low, high, mean = seen.float()
        span = (high - low).clamp_min(1e-4)
        unit = span**smoothing / layer.weight.norm(dim=0).clamp_min(1e-5) ** (1 - smoothing)
        unit *= (span / unit).max() / _LEVELS_USED
        weight = layer.weight * unit
        self.register_buffer("gain", 1 / unit)
        self.register_buffer("offset", 128 - (high + low) / 2 / unit)
        self.register_buffer("step", weight.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127)
        levels = ((weight / self.step).round() + nudges).clamp(-127, 127)
        self.register_buffer("levels", levels.to(torch.int8))
        # Exact at the mean input, so that rounding the weights adds no bias.
        rounded_at_mean = (self.levels * self.step) @ (mean * self.gain + self.offset)
        self.register_buffer("bias", layer(mean) - rounded_at_mean)
        self.register_buffer("order", None)
        self._high_levels = (mean + high) / 2 * self.gain + self.offset

    def pair_channels(self) -> None:
        """Without VNNI, two neighbouring channels' products are added in 16 bits, and clipped.

        So the channels are reordered, until hardly any neighbours have large weights in one row.
        """
        from scipy.optimize import linear_sum_assignment

        loads = self.levels * (self._high_levels * _STEEPNESS / 2**15)
        alone = torch.cat([loads, -loads]).exp()
        heavy, light = alone.square().sum(0).argsort(descending=True).chunk(2)
        _, partners = linear_sum_assignment((alone[:, heavy].T @ alone[:, light]).numpy())
        self.order = order = torch.stack([heavy, light[partners]], dim=1).flatten()
        self.levels = self.levels[:, order].contiguous()

    def forward(self, tokens: Tensor) -> Tensor:
        return self.in_parts(tokens, 1)[0]

    def in_parts(self, tokens: Tensor, count: int) -> list[Tensor]:
        """Splitting the weights is done once. Splitting the result would copy it every time."""
        scaled = tokens * self.gain + self.offset
        if self.order is not None:
            scaled = scaled.index_select(2, self.order)
        if self.convolves:
            scaled = scaled.unsqueeze(1).permute(0, 3, 1, 2)
        if self.rounds_input:
            scaled = torch.fake_quantize_per_tensor_affine(scaled, 1.0, 0, 0, 255)
        parts = zip(*(x.chunk(count) for x in (self.levels, self.step, self.bias)), strict=True)
        multiplied = _convolved if self.convolves else functional.linear
        return [multiplied(scaled, w.float() * step, bias) for w, step, bias in parts]


def _convolved(planes: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.conv2d(planes, weight[..., None, None], bias).permute(0, 2, 3, 1).squeeze(1)


def suit_avx2(network: nn.Module) -> None:
    """The same sums, as 1×1 convolutions over a row of tokens."""
    for part in network.modules():
        if isinstance(part, Int8Linear):
            part.convolves = part.rounds_input
        elif isinstance(part, _Block):
            # A screen can bear the clipping, and the last layer's inputs lie too low for it.
            for patches in part.paths[1:]:
                for layer in (patches.qkv, patches.project[0], patches.mlp[1]):
                    layer.pair_channels()


def digest(layer: nn.Module) -> Tensor:
    found = hashlib.sha256(layer.get_parameter("weight").detach().numpy().tobytes())
    return torch.tensor(list(found.digest()), dtype=torch.uint8)


def quantise_roughly(vit: Any, ranges: Mapping[str, Tensor]) -> None:
    """Each block that `ranges` covers, which is good enough for a screen."""
    for index in range(len(ranges) // len(_LAYERS)):
        names = [f"blocks.{index}.{part}" for part in _LAYERS]
        layers = [Int8Linear(vit.get_submodule(name), ranges[name]) for name in names]
        vit.blocks[index] = _Block(vit.blocks[index], layers)


def quantise_finely(vit: Any, count: int) -> None:
    """The first `count` blocks of an angle model.

    Errors in the patches largely average out, but the published model's answer is read from the
    class token. So that takes a path of its own, on which only the weights are rounded.
    """
    with np.load(INT8_CALIBRATION) as file:
        found = {name: torch.from_numpy(values) for name, values in file.items()}
    for index in range(count):
        for_token, for_patches = [], []
        for name in (f"blocks.{index}.{part}" for part in _LAYERS):
            layer = vit.get_submodule(name)
            # The nudges suit DINOv2's own weights, and would only add noise to tuned ones.
            is_untuned = torch.equal(digest(layer), found[f"{name}.digest"])
            nudges = found[f"{name}.nudges"] if is_untuned else 0
            for_patches.append(Int8Linear(layer, found[f"{name}.patches"], PATCH_SMOOTHING, nudges))
            for_token.append(Int8Linear(layer, found[f"{name}.token"], rounds_input=False))
        vit.blocks[index] = _Block(vit.blocks[index], for_token, for_patches)


class _Block(nn.Module):
    """With two paths, the first is the class token's."""

    def __init__(self, block: Any, *paths: list[Int8Linear]) -> None:
        super().__init__()
        self.heads = block.attn.num_heads
        self.paths: Any = nn.ModuleList(_Path(block, *layers) for layers in paths)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self._by_path(tokens)
        each = (path.before(part) for path, part in zip(self.paths, parts, strict=True))
        joined = (torch.cat(pieces, dim=1) for pieces in zip(*each, strict=True))
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in joined)
        seen = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        triples = zip(self.paths, parts, self._by_path(seen), strict=True)
        return torch.cat([path.after(part, attended) for path, part, attended in triples], dim=1)

    def _by_path(self, tokens: Tensor) -> tuple[Tensor, ...]:
        return tokens.split([1, tokens.shape[1] - 1], dim=1) if len(self.paths) > 1 else (tokens,)


class _Path(nn.Module):
    """What a block does to each token alone, before and after attention."""

    def __init__(self, block: Any, *layers: Int8Linear) -> None:
        super().__init__()
        self.qkv, project, widen, narrow = layers
        self.norm = block.norm1
        self.project = nn.Sequential(project, block.ls1)
        self.mlp = nn.Sequential(block.norm2, widen, block.mlp.act, narrow, block.ls2)

    def before(self, tokens: Tensor) -> list[Tensor]:
        return self.qkv.in_parts(self.norm(tokens), 3)

    def after(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.project(attended)
        return tokens + self.mlp(tokens)
