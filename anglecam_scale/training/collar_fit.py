"""How the collar detector's two networks learn from crops."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.optim.lr_scheduler import OneCycleLR

from anglecam_scale.maize.heads import TURN_UNIT_DEG, Gauge, Locator, between_lines, cell_centres
from anglecam_scale.maize.windows import Pose
from anglecam_scale.progress import say
from anglecam_scale.training.collar_crops import Crop
from anglecam_scale.training.descent import descend

_BATCH = 24
_PRECISE = math.radians(3)
_END_ON = 65 / TURN_UNIT_DEG  # a leaf turned further has no direction to speak of in the picture
Loss = Callable[[Any, Tensor, Sequence[Crop]], Tensor]


def standardise(network: Locator | Gauge, crops: Sequence[Crop]) -> None:
    some = torch.stack([each.patches for each in crops[:: 1 + len(crops) // 150]]).float()
    network.trunk.deviation, network.trunk.mean = torch.std_mean(some, dim=(0, 1, 2))


def fit(
    network: nn.Module,
    loss: Loss,
    crops: Sequence[Crop],
    epochs: int,
    rate: float,
    keep_norms: bool = False,
) -> None:
    """`keep_norms` keeps the batch statistics, which a few photos would spoil."""
    network.requires_grad_().train()
    for module in network.modules():
        if keep_norms and isinstance(module, nn.BatchNorm2d):
            module.eval()
    batches = math.ceil(len(crops) / _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = OneCycleLR(optimiser, rate, total_steps=epochs * batches, pct_start=0.15)
    looks = torch.empty(len(crops), crops[0].patches.shape[-1])
    for look, crop in zip(looks, crops, strict=True):  # a list of them would pin gigabytes
        look[:] = crop.patches.float().mean(dim=(0, 1))

    def loss_of(rows: Tensor) -> Tensor:
        batch = [crops[row] for row in rows.tolist()]
        patches = torch.stack([each.patches for each in batch]).float()
        # Part of another photo's overall look, so that nothing rests on looking rendered.
        borrowed = looks[torch.randint(len(looks), rows.shape)] - looks[rows]
        patches += (0.7 * torch.rand(len(rows), 1) * borrowed)[:, None, None]
        patches *= functional.dropout(torch.ones(len(rows), 1, 1, patches.shape[-1]), 0.1)
        return loss(network, patches.permute(0, 3, 1, 2), batch)

    for epoch in range(epochs):
        shuffled = torch.randperm(len(crops)).tensor_split(batches)
        mean = descend(network.parameters(), map(loss_of, shuffled), schedule, clip=3.0)
        say(f"{type(network).__name__} epoch {epoch + 1} of {epochs}: loss {mean:.3f}")
    network.requires_grad_(False).eval()


def locator_loss(locator: Locator, patches: Tensor, crops: Sequence[Crop]) -> Tensor:
    seen = locator(patches)
    owners, sides, poses, bumps = _marks([x.poses for x in crops], patches)
    heat = torch.zeros_like(seen.logits).index_put_((owners, sides), bumps, accumulate=True)
    lines = torch.zeros_like(seen.lines).index_add_(0, owners, _lines(poses, patches))
    # A correction marks one collar, and says nothing of the rest of its photo.
    complete = torch.tensor([x.example.complete for x in crops])[:, None, None, None]
    emerging = [[x.window.pose(each) for each in x.example.emerging] for x in crops]
    *where, _, doubts = _marks(emerging, patches)
    doubt = torch.zeros_like(heat).index_put_(tuple(where), doubts, accumulate=True)
    judged = (complete & (doubt < 0.1)) | (heat > 0.02)
    heat = heat.clamp(max=1)
    finding = cross_entropy(seen.logits, heat, judged.float(), reduction="sum")
    tracing = cross_entropy(seen.lines, lines.clamp(max=1), complete.float())

    spots = [map(x.window.to_window, x.example.feet) for x in crops]
    feet = [[Pose(z.real, z.imag, -9, 0, 0) for z in each] for each in spots]
    standing, *_, footprints = _marks(feet, patches)
    ground = torch.zeros_like(seen.feet).index_add_(0, standing, footprints).clamp(max=1)
    # No correction says where a stem stands.
    known = torch.tensor([x.example.setting != "photo" or not x.example.collars for x in crops])
    grounding = cross_entropy(seen.feet, ground, known[:, None, None].float(), reduction="sum")

    errors = functional.smooth_l1_loss(
        seen.poses[owners, sides],
        poses[..., None, None].expand(-1, -1, *bumps.shape[1:]),
        beta=0.03,
        reduction="none",
    )
    # A whole plant's dozen collars count for more than a close-up's one, but not twelve times.
    shares = torch.bincount(owners)[owners] ** -0.5
    weights = bumps / bumps.sum(dim=(1, 2), keepdim=True) * shares[:, None, None]
    posing = (errors * weights[:, None]).sum(dim=(0, 2, 3)) @ torch.tensor([4, 4, 2, 4, 2.5])
    return (
        0.25 * (finding + grounding) / len(crops)
        + 10 * tracing
        + posing / shares.sum().clamp(min=1)
    )


def _marks(by_crop: list[list[Pose]], like: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pose in view: its crop, its side, itself, and a bump on the cells around it."""
    kept = [(i, x) for i, some in enumerate(by_crop) for x in some if max(map(abs, x[:2])) < 1.04]
    owners = torch.tensor([i for i, _ in kept], dtype=torch.long)
    sides = torch.tensor([not pose.opens_right for _, pose in kept], dtype=torch.long)
    poses = torch.tensor([pose for _, pose in kept]).reshape(-1, 5).float()
    cell = 2 / like.shape[-1]
    junctions = poses[:, :2, None, None].clamp(cell / 2 - 1, 1 - cell / 2)
    distance = (cell_centres(like) - junctions).square().sum(dim=1)
    spread = (0.14 * poses[:, 2, None, None].exp()).clamp(min=0.7 * cell)
    return owners, sides, poses, torch.exp(-(distance / spread**2).clamp(max=60) / 2)


def gauge_loss(gauge: Gauge, patches: Tensor, crops: Sequence[Crop]) -> Tensor:
    read = gauge(
        patches, torch.stack([x.segments for x in crops if x.segments is not None]).float()
    )
    there = torch.tensor([bool(x.poses) for x in crops])
    finding = cross_entropy(read.logit, 0.005 + 0.99 * there)
    if not there.any():
        return finding
    poses = torch.tensor([pose for x in crops for pose in x.poses]).float()
    turns = torch.tensor([x.turn for x in crops if x.poses])
    rough = functional.smooth_l1_loss(read.rough[there], poses, beta=0.02, reduction="none")
    errors = read.angles[there] - poses[:, 3:]
    clear = 1 - 0.8 * (turns > _END_ON)[:, None]
    voted = functional.smooth_l1_loss(clear * errors, 0 * errors, beta=0.005)
    # Also rewards each segment that runs the right way, which teaches far sooner than the mean.
    off = between_lines(read.slopes[there], poses[:, 3:, None]) / math.radians(2.5)
    agreeing = (read.votes[there].softmax(dim=2) / (1 + off**2)).sum(dim=2)
    turning = functional.smooth_l1_loss(
        read.turn[there], turns.nan_to_num(), beta=0.3, reduction="none"
    )
    precise = (errors[:, 1] - errors[:, 0]).abs() < _PRECISE
    return (
        finding
        + rough.mean(dim=0) @ torch.tensor([2, 2, 1, 6, 6.0])
        + 20 * voted
        - 0.3 * agreeing.log().mean()
        + 5 * cross_entropy(read.lines[there], _lines(poses, patches))
        + 2 * (turning * turns.isfinite()).mean()
        + 0.3 * cross_entropy(read.precise[there], precise.float())
    )


def _lines(poses: Tensor, like: Tensor) -> Tensor:
    """(poses, 2, rows, columns): how near each cell is to the stem and to the midrib."""
    x, y = (cell_centres(like) - poses[:, :2, None, None]).split(1, dim=1)
    reach, angles = poses[:, 2, None, None, None].exp(), poses[:, 3:, None, None]
    along, beside = x * angles.sin() - y * angles.cos(), x * angles.cos() + y * angles.sin()
    beyond = ((along - reach / 2).abs() - reach / 2).clamp(min=0)
    distance = (beside**2 + beyond**2) / (1.3 / like.shape[-1]) ** 2
    return torch.exp(-distance.clamp(max=60) / 2)
