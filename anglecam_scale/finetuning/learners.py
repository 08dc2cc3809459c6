"""Each layout, cut into a part that learns and a frozen part, whose outputs are kept on disk."""

import hashlib
import inspect
import io
import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from anglecam_scale.finetuning.recipes import Recipe
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.models import backbone, verdicts, weight_cache
from anglecam_scale.models.backbone import WIDTH, class_token_after
from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.models.networks import Network
from anglecam_scale.models.screen import PITCH_UNIT_DEG, outputs_of, upright_logit
from anglecam_scale.reasons import Rejection
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.cached_files import is_intact, write_checked

Weights = dict[str, Tensor]
_TILTS = [list(Rejection).index(fault) for fault in verdicts.TILTS]
_STEEPEST = verdicts.MAX_PITCH_DEG / PITCH_UNIT_DEG


class Learner(nn.Module):
    """Maps what `frozen` makes of photos, and their aspects, to outputs. All of it is trained."""

    def __init__(self, frozen: nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self._frozen = (frozen.eval(),)  # in a tuple, it is no part of this module

    @property
    def frozen(self) -> nn.Module:
        return self._frozen[0]

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each photo."""
        if self.recipe.huber:
            return functional.huber_loss(outputs, targets, reduction="none").mean(dim=1)
        # Between cumulative distributions, so that being further off always costs more.
        gaps_deg = (outputs - targets).cumsum(dim=1) * NODES_DEG[1]
        return gaps_deg.square().sum(dim=1) + gaps_deg.sum(dim=1).square() / 10

    def error(self, outputs: Tensor, targets: Tensor) -> float:
        """The RMSE of the mean angle, in degrees."""
        return float(((outputs - targets) @ outputs.new_tensor(NODES_DEG)).square().mean().sqrt())

    def learnt(self) -> Weights:
        """By their names in the base's file."""
        return self.state_dict()


class _EarlyBlocks(nn.Module):
    """The class token that enters the last block, then all tokens as its first norm sees them."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, photos: Tensor) -> Tensor:
        tokens = self.backbone.vit.blocks(self.backbone.embed(photos))
        return torch.cat([tokens[:, :1], functional.layer_norm(tokens, (WIDTH,), eps=1e-6)], dim=1)


class _Published(Learner):
    """The last block and the head."""

    def __init__(self, network: Any, recipe: Recipe) -> None:
        vit = network.backbone.vit
        block, vit.blocks = vit.blocks[-1], vit.blocks[:-1]
        super().__init__(_EarlyBlocks(network.backbone), recipe)
        self.block, self.head = block, network.head
        self.head[3] = nn.Dropout(recipe.dropout)
        self.register_buffer("final_norm", torch.stack([*vit.norm.parameters()]).detach(), False)

    def forward(self, activations: Tensor, _aspects: Tensor) -> Tensor:
        token = class_token_after(self.block, activations[:, 0], activations[:, 1:])
        weight, bias = self.get_buffer("final_norm")
        return self.head(functional.layer_norm(token, (WIDTH,), weight, bias, 1e-6)).softmax(dim=1)

    def learnt(self) -> Weights:
        last = {f"backbone.blocks.11.{name}": w for name, w in self.block.state_dict().items()}
        return last | self.head.state_dict(prefix="head.")


class _Bundled(Learner):
    def __init__(self, network: Any, recipe: Recipe) -> None:
        super().__init__(network.taps, recipe)
        self.head = network.head

    def forward(self, activations: Tensor, aspects: Tensor) -> Tensor:
        return self.head(activations, aspects).liad

    def learnt(self) -> Weights:
        return self.head.state_dict()


class _Screen(Learner):
    """A target is whether the photo is usable and which fault it has, each -1 where unknown.

    Whatever is unknown, the pitch included, is held to what the base says.
    """

    def __init__(self, network: Any, recipe: Recipe) -> None:
        super().__init__(network.features, recipe)
        self.head, self.base = network.head, deepcopy(network.head).requires_grad_(False)
        self.must_be_upright = network.must_be_upright

    def forward(self, activations: Tensor, _aspects: Tensor) -> Tensor:
        return torch.stack([self.head(activations), self.base(activations)], dim=1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        (new, old), (usable, fault) = outputs.unbind(1), targets.T
        drift = (new - old).square()
        score = functional.binary_cross_entropy_with_logits(
            new[:, verdicts.SCORE], usable, reduction="none"
        )
        reason = functional.cross_entropy(
            new[:, verdicts.FAULTS], fault.long(), ignore_index=-1, reduction="none"
        )
        # The screen rejects a steep pitch whatever the score, so a usable photo's has to give way.
        pitch = old[:, verdicts.PITCH]
        pitch = torch.where(usable > 0, pitch.clamp(-_STEEPEST * 2 / 3, _STEEPEST * 2 / 3), pitch)
        turned = functional.relu(1 - upright_logit(new)) * (usable > 0)  # and so has this
        return (
            turned * self.must_be_upright
            + _foliage_losses(new, old, usable, fault)
            + torch.where(usable < 0, drift[:, verdicts.SCORE] / 10, score)
            + torch.where(fault < 0, drift[:, verdicts.FAULTS].mean(dim=1) / 10, reason / 2)
            + 10 * (new[:, verdicts.PITCH] - pitch).square()
        )

    def error(self, outputs: Tensor, targets: Tensor) -> float:
        """The share of the user's verdicts that the screen contradicts."""
        scores = outputs_of(outputs[:, 0], self.must_be_upright)[:, verdicts.SCORE]
        passes = scores >= verdicts.PASS_SCORE
        return float((passes != targets[:, 0])[targets[:, 0] >= 0].float().mean())

    def learnt(self) -> Weights:
        return self.head.state_dict(prefix="head.")


def _foliage_losses(new: Tensor, old: Tensor, usable: Tensor, fault: Tensor) -> Tensor:
    """Zero for a screen without that output. A tilt says nothing of the foliage in the view."""
    new, old = new[:, verdicts.FOLIAGE :], old[:, verdicts.FOLIAGE :]
    is_known = (usable >= 0) & ~torch.isin(fault, fault.new_tensor(_TILTS))
    wanted = usable[:, None].expand_as(new)
    score = functional.binary_cross_entropy_with_logits(new, wanted, reduction="none")
    return torch.where(is_known[:, None], score, (new - old).square() / 10).sum(dim=1)


def learner(base: Network, recipe: Recipe) -> Learner:
    kinds = {"published": _Published, "bundled": _Bundled, "screen": _Screen}
    return kinds[base.layout](base.build(), recipe)


def model_file(base: Network, learnt: Weights, record: dict[str, Any]) -> bytes:
    """In the base's layout."""
    weights = load_file(weight_cache.path(base.sha256)) | learnt
    if base.layout != "published":
        return save(weights, {"training": json.dumps(record)})
    torch.save({"model_state_dict": weights, "training": json.dumps(record)}, file := io.BytesIO())
    return file.getvalue()


class Activations:
    def __init__(self, frozen: nn.Module, device: torch.device) -> None:
        digest = hashlib.sha256(inspect.getsource(backbone).encode())
        digest.update(Path(inspect.getfile(type(frozen))).read_bytes())
        for weight in frozen.state_dict().values():
            digest.update(weight.contiguous().numpy().data)
        self._folder = cache_folder(f"activations/{digest.hexdigest()[:24]}")
        self._frozen, self._device = frozen.to(device), device

    @torch.no_grad()
    def compute(self, views: Sequence[Pixels]) -> Tensor:
        photos = torch.from_numpy(np.stack(views)).to(self._device)
        return torch.cat([self._frozen(x) for x in photos.split(64 if photos.is_cuda else 2)])

    def keep(self, views: Sequence[Pixels]) -> list[Path]:
        files = [self._folder / f"{hashlib.sha256(x.tobytes()).hexdigest()}.npy" for x in views]
        new = {file: view for file, view in zip(files, views, strict=True) if not is_intact(file)}
        if new:
            for file, values in zip(new, self.compute([*new.values()]).half().cpu(), strict=True):
                np.save(content := io.BytesIO(), values.numpy())
                write_checked(file, content.getvalue())
        return files

    def load(self, files: Sequence[Path]) -> Tensor:
        kept = np.stack([np.load(file) for file in files])
        return torch.from_numpy(kept).to(self._device).float()
