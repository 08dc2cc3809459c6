"""The ways to train, all with AdamW. docs/training.md compares them."""

from dataclasses import dataclass, replace

from anglecam_scale.errors import UsageError

FEW_PHOTOS = 50  # under this, a validation set is too small to choose an epoch by


@dataclass(frozen=True)
class Recipe:
    name: str
    epochs: int
    rate: float
    views: int | None = 4  # of each photo, whose frozen activations are kept; None: always new
    batch: int = 32
    decay: float = 0.01
    clip: float = 3.0
    dropout: float = 0.0  # in the published layout's head
    plateau: bool = False  # else the rate warms up, then falls in a line to zero
    huber: bool = False  # on the probabilities; else the loss is in degrees
    stretch: bool = False  # crops may change the aspect, and with it the apparent angles
    grey: bool = True
    validated: bool = True  # else every photo is trained on, and only the last epoch is scored
    seed: int = 0


PAPER = Recipe("paper", 50, 1e-4, None, dropout=0.4, plateau=True, huber=True, stretch=True)
FAST = Recipe("fast", 24, 1e-4, batch=16)
CALIBRATE = Recipe("calibrate", 100, 3e-4, batch=10, validated=False)
SCREEN = Recipe("screen", 40, 3e-4, views=2, validated=False)


def choose(name: str | None, photos: int, epochs: int | None, seed: int) -> Recipe:
    recipes = {recipe.name: recipe for recipe in (FAST, PAPER, CALIBRATE, SCREEN)}
    name = name or (CALIBRATE if photos < FEW_PHOTOS else FAST).name
    if name not in recipes:
        raise UsageError(f"There is no recipe {name}. Give one of {', '.join(recipes)}.")
    if (epochs is not None and epochs < 1) or seed < 0:
        raise UsageError("Give --epochs 1 or more, and --seed 0 or more.")
    return replace(recipes[name], epochs=epochs or recipes[name].epochs, seed=seed)
