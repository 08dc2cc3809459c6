"""What a user can say of a photo's collars, and what that makes of the model's.

Answers hold places and never a collar's index, so that they outlast the model.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_serializer

from anglecam_scale.maize.collar import Collar, Point, is_whole_plant

MOST_EDITS = 150  # the page sends them twice, in at most 64 kB
_DOWNWARD = math.cos(math.radians(60))  # a stem that leans further may be in a photo on its side
_SAME_AMONG_MANY = 0.6  # of a collar's length; on a whole plant the next one is not much further


class _Said(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    @model_serializer(mode="wrap")
    def _without_blanks(self, whole: Callable[["_Said"], dict[str, Any]]) -> dict[str, Any]:
        """So an answer of format 1 is written as it was, and its table stays up to date."""
        return {name: value for name, value in whole(self).items() if value is not None}


class Clicks(_Said):
    """As a whole answer, it also says that the photo is of this one leaf."""

    junction: Point
    leaf: Point
    stem: Point
    turned: bool | None = None


class Removal(_Said):
    false_junction: Point
    false_leaf: Point


class WholePlant(_Said):
    edits: list[Clicks | Removal] = Field(max_length=MOST_EDITS)  # a later one wins
    main: Point | None = None  # at a collar of the plant that the labels are of
    from_foot: bool | None = None  # of that plant


Answer = Clicks | WholePlant | Literal["no_collar"]


def answered(answer: Answer, found: list[Collar]) -> list[Collar]:
    """The main collar first. Those of the model that the answer does not touch stay."""
    if isinstance(answer, str):
        return []
    is_whole = isinstance(answer, WholePlant)
    collars = [replace(each, corrected=False, singled_out=False) for each in found]
    edits = answer.edits if isinstance(answer, WholePlant) else [answer]
    has_others = False
    for edit in edits:
        count = len(collars)
        collars = _edited(collars, edit, is_whole or is_whole_plant(found))
        has_others |= len(collars) != count
    if not collars:
        return []
    collars = _with_main(collars, _main(answer, collars))
    has_numbers = any(each.leaf_number for each in found)
    if has_others if has_numbers else is_whole:
        collars = _renumbered(collars)
    if isinstance(answer, Clicks):
        return [replace(collars[0], singled_out=True), *collars[1:]]
    if answer.from_foot is None:
        return collars
    return [replace(x, from_foot=answer.from_foot) if x.stem_number == 1 else x for x in collars]


def _edited(collars: list[Collar], edit: Clicks | Removal, is_among_many: bool) -> list[Collar]:
    if isinstance(edit, Removal):
        false = _meant(Collar(edit.false_junction, edit.false_leaf, None), collars, is_among_many)
        return [each for each in collars if each is not false]
    own = Collar(edit.junction, edit.leaf, edit.stem, singled_out=False, corrected=True)
    meant = _meant(own, collars, is_among_many)
    if _points_down(own) and not (meant and _points_down(meant)):  # a click below the collar
        (x, y), (stem_x, stem_y) = edit.junction, edit.stem
        own = replace(own, stem=(2 * x - stem_x, 2 * y - stem_y))
    if meant:
        points: dict[str, Any] = {"junction": own.junction, "leaf": own.leaf, "stem": own.stem}
        own = replace(meant, **points, confidence=own.confidence, corrected=True)
    if edit.turned is not None:
        own = replace(own, turned=edit.turned, marked_turned=edit.turned)
    return [own if each is meant else each for each in collars] if meant else [*collars, own]


def _meant(own: Collar, found: list[Collar], is_among_many: bool) -> Collar | None:
    """The earlier sighting of the same leaf: close by, on its side, and the most alike."""

    def is_near(other: Collar) -> bool:
        reach = max(own.reach_px, other.reach_px)
        if is_among_many:  # where a long line of the user's would reach the next collar
            reach = _SAME_AMONG_MANY * min(other.reach_px, _usual_length(found))
        sides = {each.leaf[0] > each.junction[0] for each in (own, other)}
        return len(sides) == 1 and math.dist(own.junction, other.junction) < reach

    def distance(other: Collar) -> float:
        return math.dist(own.junction, other.junction) + math.dist(own.leaf, other.leaf)

    return min(filter(is_near, found), key=distance, default=None)


def _main(answer: Clicks | WholePlant, collars: list[Collar]) -> Collar:
    if isinstance(answer, Clicks):
        return next(each for each in collars if each.corrected)
    if (place := answer.main) is not None:
        return min(collars, key=lambda each: math.dist(each.junction, place))
    return next((each for each in collars if each.stem_number == 1), collars[0])


def _with_main(collars: list[Collar], main: Collar) -> list[Collar]:
    """It comes first, and its stem trades numbers with stem 1."""
    own = main.stem_number
    trade: dict[int | None, int | None] = {own: 1, 1: own} if own else {}
    ordered = [main, *(each for each in collars if each is not main)]
    return [replace(x, stem_number=trade.get(x.stem_number, x.stem_number)) for x in ordered]


def _renumbered(collars: list[Collar]) -> list[Collar]:
    """Stems are traced in lengths of a collar, and a user draws lines of any length."""
    from anglecam_scale.maize.stems import numbered  # with SciPy, which few commands need

    def at_usual_length(collar: Collar) -> Collar:
        (x, y), scale = collar.junction, _usual_length(collars) / collar.reach_px
        leaf = (x + (collar.leaf[0] - x) * scale, y + (collar.leaf[1] - y) * scale)
        return replace(collar, leaf=leaf)

    traced = numbered([at_usual_length(each) if each.corrected else each for each in collars])
    return [replace(new, leaf=old.leaf) for old, new in zip(collars, traced, strict=True)]


def _usual_length(collars: list[Collar]) -> float:
    return median(x.reach_px for x in [each for each in collars if not each.corrected] or collars)


def _points_down(collar: Collar) -> bool:
    stem = collar.stem or collar.junction
    return stem[1] - collar.junction[1] > _DOWNWARD * math.dist(stem, collar.junction)
