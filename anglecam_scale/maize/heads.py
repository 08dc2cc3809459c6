"""The detector's two small networks. One finds collars in a photo; one measures a close-up."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from anglecam_scale.errors import UsageError
from anglecam_scale.maize.patches import CHANNELS, COARSENESSES
from anglecam_scale.maize.windows import Pose
from anglecam_scale.storage.whole_file import replace_file

TURN_UNIT_DEG = 30.0
_GATES = math.radians(12), math.radians(7)  # how far from the answer so far a segment may vote
_LOCATOR_OUTPUTS = 15
_MOST_CORRECTION = math.radians(4)


def cell_centres(like: Tensor) -> Tensor:
    """(2, rows, columns): x and y, from −1 to 1."""
    steps = (torch.arange(like.shape[-1], device=like.device) + 0.5) * 2 / like.shape[-1] - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))


def _layer(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class _Trunk(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(CHANNELS))
        self.register_buffer("deviation", torch.ones(CHANNELS))
        self.narrow = nn.Linear(CHANNELS, width)
        self.place = nn.Conv2d(2, width, 1)
        self.norm = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Dropout2d(0.05))
        self.layers = nn.ModuleList(_layer(width, width, 3, each) for each in dilations)
        self.context = nn.Linear(width, width)

    def forward(self, patches: Tensor) -> Tensor:
        # Standardising the weights is far cheaper than standardising the patches.
        weight = self.narrow.weight / self.deviation
        narrowed = functional.linear(
            patches.permute(0, 2, 3, 1), weight, self.narrow.bias - weight @ self.mean
        )
        x = self.norm(narrowed.permute(0, 3, 1, 2) + self.place(cell_centres(patches)))
        for index, layer in enumerate(self.layers):
            if index == len(self.layers) - 2:
                x = x + self.context(x.mean(dim=(2, 3)))[..., None, None]
            x = x + layer(x)
        return x


class Sightings(NamedTuple):
    """What each cell says of a leaf to the right and of one to the left."""

    logits: Tensor  # (photos, 2, rows, columns): the junction is here
    poses: Tensor  # (photos, 2, 5, rows, columns)
    lines: Tensor  # (photos, 2, rows, columns): a stem or a midrib passes; only a training aid
    feet: Tensor  # (photos, rows, columns): the logit that a stem stands here on the ground


class Locator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = _Trunk(64, (1, 2, 3, 2, 1))
        self.out = nn.Conv2d(64, _LOCATOR_OUTPUTS, 1)
        with torch.no_grad():
            self.out.weight *= 0.1
        typical = [-5, -5, 0, 0, -0.5, 0, 0.9, 0, 0, -0.5, 0, -0.9, -3, -3, -5]
        self.out.bias = nn.Parameter(torch.tensor(typical))

    def forward(self, patches: Tensor) -> Sightings:
        logits, poses, lines, feet = self.out(self.trunk(patches)).split([2, 10, 2, 1], dim=1)
        poses = poses.unflatten(1, (2, 5))
        junctions = cell_centres(patches) + poses[:, :, :2] / 4
        return Sightings(logits, torch.cat([junctions, poses[:, :, 2:]], dim=2), lines, feet[:, 0])


def peaks(sightings: Sightings, least_logit: float) -> list[tuple[float, Pose]]:
    """The first photo's candidates with their logits, the strongest first."""
    logits, poses = sightings.logits[0], sightings.poses[0]
    tops = (logits == functional.max_pool2d(logits, 3, 1, 1)) & (logits > least_logit)
    found = []
    for side, row, column in tops.nonzero().tolist():
        around = slice(max(row - 1, 0), row + 2), slice(max(column - 1, 0), column + 2)
        weights = logits[side][around].sigmoid() ** 2
        pose = (poses[side][:, *around] * weights).sum(dim=(1, 2)) / weights.sum()
        found.append((float(logits[side, row, column]), Pose(*pose.tolist())))
    return sorted(found, reverse=True)


def feet(sightings: Sightings, least_logit: float) -> list[complex]:
    """Where the first photo's stems stand."""
    x, y = cell_centres(sightings.feet)[:, sightings.feet[0] > least_logit].tolist()
    return list(map(complex, x, y))


class Reading(NamedTuple):
    logit: Tensor  # a collar is in the middle of the close-up
    precise: Tensor  # the logit that its angle is right
    turn: Tensor  # in units of TURN_UNIT_DEG
    rough: Tensor  # (close-ups, 5): the pose, from the patches alone
    angles: Tensor  # (close-ups, 2): of stem and leaf, after the segments' vote
    lines: Tensor  # as in Sightings
    slopes: Tensor  # (close-ups, 2, segments)
    votes: Tensor  # (close-ups, 2, segments): the logit of each segment's weight


class Gauge(nn.Module):
    """Patches say roughly where stem and midrib run. Line segments near those then vote."""

    def __init__(self) -> None:
        super().__init__()
        width, fine = 80, 16
        self.trunk = _Trunk(width, (1, 2, 3, 1))
        self.cells = nn.Conv2d(width, 6, 1)
        self.summary = nn.Sequential(nn.Linear(4 * width, 128), nn.GELU(), nn.Linear(128, 10))
        self.finer = nn.Sequential(nn.Conv2d(width, 4 * fine, 1), nn.PixelShuffle(2))
        self.weigh = nn.Sequential(
            _layer(fine + 8 * COARSENESSES + 4, 32, 1),
            _layer(32, 24),
            _layer(24, 24, 3, 2),
            nn.Conv2d(24, 4 * COARSENESSES, 1),
        )

    def forward(self, patches: Tensor, segments: Tensor) -> Reading:
        x = self.trunk(patches)
        lines, attention = self.cells(x).split([2, 4], dim=1)
        attention = attention.flatten(2).softmax(dim=2)
        summary = self.summary((attention @ x.flatten(2).mT).flatten(1))
        logit, precise, turn = summary[:, :3].T
        junction = attention[:, 0] @ cell_centres(x).flatten(1).T + summary[:, 3:5] / 4
        rough = torch.cat([junction, summary[:, 5:8] * summary.new_tensor([0.3, 0.15, 1])], dim=1)

        start = rough.detach().clone()
        if (
            self.training
        ):  # the rough answer is better on photos that were trained on than on others
            start[:, 3:] += torch.randn_like(start[:, 3:]) * start.new_tensor([0.03, 0.06])
        cosines, sines = segments[:, : 2 * COARSENESSES].chunk(2, dim=1)
        slopes = torch.atan2(sines, cosines) / 2
        clues = _clues(start, slopes, torch.hypot(cosines, sines))
        inputs = torch.cat([self.finer(x), segments, clues], dim=1)
        weighed = self.weigh(inputs.contiguous(memory_format=torch.channels_last))
        votes, corrections = weighed.reshape(len(x), 4, -1).chunk(2, dim=1)
        # A blade's edge widens away from its midrib, and a stem tapers.
        slopes = slopes.reshape(len(x), 1, -1) + _MOST_CORRECTION * torch.tanh(corrections / 2)
        angles = _vote(start[:, 3:], summary[:, 8:] + 3, slopes, votes)
        return Reading(logit, precise, turn, rough, angles, lines, slopes, votes)


def between_lines(first: Tensor, second: Tensor) -> Tensor:
    """The signed angle between lines that have no head or tail."""
    return (first - second + math.pi / 2) % math.pi - math.pi / 2


def _clues(pose: Tensor, slopes: Tensor, straightness: Tensor) -> Tensor:
    """Where each segment lies, and how it runs, relative to the rough stem and midrib."""
    x, y = (cell_centres(slopes) - pose[:, :2, None, None]).split(1, dim=1)
    clues = []
    for angle in pose[:, 3:, None, None].split(1, dim=1):
        off = between_lines(slopes, angle) / _GATES[0]
        agreement = straightness * torch.exp(-(off**2).clamp(max=30) / 2)
        along, beside = x * angle.sin() - y * angle.cos(), x * angle.cos() + y * angle.sin()
        clues += [agreement, agreement * off, along, torch.tanh(4 * beside)]
    return torch.cat(clues, dim=1)


def _vote(rough: Tensor, rough_votes: Tensor, slopes: Tensor, votes: Tensor) -> Tensor:
    """A weighted mean of the slopes near each rough angle, which itself has one vote."""
    offsets = functional.pad(between_lines(slopes, rough[..., None]), (0, 1))
    votes = torch.cat([votes, rough_votes[..., None]], dim=2)
    shift = torch.zeros_like(rough)
    for gate in _GATES:
        distance = ((offsets - shift[..., None]) / gate) ** 2
        shift = ((votes - distance.clamp(max=40) / 2).softmax(dim=2) * offsets).sum(dim=2)
    return rough + shift


class Heads(nn.Module):
    threshold: Tensor  # on the two networks' joint logit, which a photo's best collar must pass
    offset: Tensor  # radians by which a user's clicks open the leaf further than the renders do

    def __init__(self) -> None:
        super().__init__()
        self.locator, self.gauge = Locator(), Gauge()
        self.register_buffer("threshold", torch.tensor(0.0))
        self.register_buffer("offset", torch.tensor(0.0))

    @classmethod
    def load(cls, file: Path) -> "Heads":
        heads = cls()
        try:
            heads.load_state_dict(_converted(load_file(file)))
        except Exception as error:  # safetensors and PyTorch share no base class
            raise UsageError(
                f"{file} does not hold the weights of this version's collar detector.\n"
                "Leave out --model for the packaged ones, or fine-tune those again."
            ) from error
        return heads.eval()

    def save(self, file: Path) -> None:
        weights = {name: value.contiguous() for name, value in self.state_dict().items()}
        replace_file(file, save(weights, {"layout": "maize-detector"}))


def _converted(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A detector from before 0.4.0 lacks the last of the locator's outputs, so it sees no foot."""
    weight, bias = weights["locator.out.weight"], weights["locator.out.bias"]
    if len(bias) == _LOCATOR_OUTPUTS:
        return weights
    return weights | {
        "locator.out.weight": torch.cat([weight, 0 * weight[:1]]),
        "locator.out.bias": functional.pad(bias, (0, 1), value=-9.0),
    }
