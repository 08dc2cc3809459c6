"""DETR's transformer. Unlike torch's, every layer adds positions to its queries and keys."""

import math

import torch
from torch import Tensor, nn

_LONGEST_WAVE = 10_000


class Transformer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_EncoderLayer(width, heads, hidden) for _ in range(layers))
        self.decoder = nn.ModuleList(_DecoderLayer(width, heads, hidden) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, queries: Tensor) -> Tensor:
        """Each decoder layer's answers to the queries, as (layers, batch, queries, width)."""
        places = _sine_positions(*features.shape[1:]).to(features)
        tokens = features.flatten(2).transpose(1, 2)
        for layer in self.encoder:
            tokens = layer(tokens, places)
        answers = [torch.zeros_like(queries)]
        for layer in self.decoder:
            answers.append(layer(answers[-1], queries, tokens, places))
        return self.norm(torch.stack(answers[1:]))


class _Layer(nn.Module):
    """Its parts have the names that they have in LETR's checkpoints."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.self_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def among_themselves(self, tokens: Tensor, places: Tensor) -> Tensor:
        return self.norm1(tokens + _attend(self.self_attn, tokens + places, tokens, places))

    def fed_forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.linear2(self.linear1(tokens).relu())


class _EncoderLayer(_Layer):
    def forward(self, tokens: Tensor, places: Tensor) -> Tensor:
        return self.norm2(self.fed_forward(self.among_themselves(tokens, places)))


class _DecoderLayer(_Layer):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__(width, heads, hidden)
        self.multihead_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.norm3 = nn.LayerNorm(width)

    def forward(self, state: Tensor, queries: Tensor, tokens: Tensor, places: Tensor) -> Tensor:
        state = self.among_themselves(state, queries)
        state = self.norm2(state + _attend(self.multihead_attn, state + queries, tokens, places))
        return self.norm3(self.fed_forward(state))


def _attend(attention: nn.Module, asking: Tensor, values: Tensor, places: Tensor) -> Tensor:
    # The weights would take 1.3 GB a layer at the paper's size.
    return attention(asking, values + places, values, need_weights=False)[0]


def _sine_positions(width: int, rows: int, columns: int) -> Tensor:
    """(rows × columns, width): half for the row and half for the column, as shares of the photo."""
    waves = width // 4
    frequencies = 2 * math.pi / _LONGEST_WAVE ** (torch.arange(waves) / waves)
    shares = torch.cartesian_prod(*(torch.arange(1, n + 1) / n for n in (rows, columns)))
    phases = shares[:, :, None] * frequencies
    return torch.stack([phases.sin(), phases.cos()], dim=-1).flatten(1)
