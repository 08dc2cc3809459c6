"""8-bit linear layers, written so that OpenVINO turns them into integer kernels."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

# How much of a channel's range moves from the activations into the weights (SmoothQuant's alpha).
_SMOOTHING = 0.5
_LEVELS_USED = 240  # of 255, which leaves room for inputs beyond the ranges seen


def input_ranges(network: nn.Module, photos: Tensor) -> dict[str, Tensor]:
    """For each linear layer of the transformer: the least, most and mean of each input channel."""
    ranges: dict[str, Tensor] = {}
    names = {layer: name for name, layer in network.named_modules() if ".blocks." in name}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        ranges[names[layer]] = torch.stack([tokens.amin(0), tokens.amax(0), tokens.mean(0)])

    hooks = [x.register_forward_pre_hook(record) for x in names if isinstance(x, nn.Linear)]
    with torch.no_grad():
        network(photos)
    for hook in hooks:
        hook.remove()
    return ranges


def quantise(network: nn.Module, ranges: Mapping[str, Tensor]) -> None:
    for name, seen in ranges.items():
        layer = network.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        network.set_submodule(name, _Int8Linear(layer, *seen.float()))


class _Int8Linear(nn.Module):
    gain: Tensor
    offset: Tensor
    levels: Tensor
    step: Tensor
    bias: Tensor

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, low: Tensor, high: Tensor, mean: Tensor) -> None:
        super().__init__()
        span = (high - low).clamp_min(1e-4)
        unit = span**_SMOOTHING / layer.weight.norm(dim=0).clamp_min(1e-5) ** (1 - _SMOOTHING)
        unit *= (span / unit).max() / _LEVELS_USED
        weight = layer.weight * unit
        self.register_buffer("gain", 1 / unit)
        self.register_buffer("offset", 128 - (high + low) / 2 / unit)
        self.register_buffer("step", weight.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127)
        self.register_buffer("levels", (weight / self.step).round().to(torch.int8))
        # Exact at the mean input, so that rounding the weights adds no bias.
        rounded_at_mean = (self.levels * self.step) @ (mean * self.gain + self.offset)
        self.register_buffer("bias", layer(mean) - rounded_at_mean)

    def forward(self, tokens: Tensor) -> Tensor:
        rounded = torch.fake_quantize_per_tensor_affine(
            tokens * self.gain + self.offset, 1.0, 0, 0, 255
        )
        return functional.linear(rounded, self.levels.float() * self.step, self.bias)
