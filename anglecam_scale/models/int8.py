"""8-bit linear layers, written so that OpenVINO turns them into integer kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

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
        self.rounds_input = rounds_input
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

    def forward(self, tokens: Tensor) -> Tensor:
        return self.in_parts(tokens, 1)[0]

    def in_parts(self, tokens: Tensor, count: int) -> list[Tensor]:
        """Splitting the weights is done once. Splitting the result would copy it every time."""
        scaled = tokens * self.gain + self.offset
        if self.rounds_input:
            scaled = torch.fake_quantize_per_tensor_affine(scaled, 1.0, 0, 0, 255)
        parts = zip(*(x.chunk(count) for x in (self.levels, self.step, self.bias)), strict=True)
        return [functional.linear(scaled, w.float() * step, bias) for w, step, bias in parts]
