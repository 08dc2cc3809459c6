"""The default way to find collars: a search of the photo, then a close-up of each candidate."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize import stems
from anglecam_scale.maize.collar import TURNED_DEG, Collar, Point, prominence
from anglecam_scale.maize.heads import TURN_UNIT_DEG, Heads, feet, peaks
from anglecam_scale.maize.patches import CLOSE_UP_PX, OVERVIEW_PX, PatchReader, segments
from anglecam_scale.maize.search import Seen, Sighting, search
from anglecam_scale.maize.windows import PHOTO, Pose, Pyramid, Window

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "collars.safetensors"
MOST_COLLARS = 48
_LEAST_LOGIT = -3.5  # of a candidate that is worth a close-up
_WEAKER_BY = 3.5  # than the strongest candidate, at most
_SURE_LOGIT, _PLAUSIBLE_LOGIT = 0.3, -1.0
_GAUGES_SAY = 0.2  # small, since it doubts real collars that the locator knows by their setting
_CUT_OUT_LOGIT = 1.2
_LEAST_REACH_PX = 14  # a thinner stem has no edges to read
_FOOT_LOGIT = -1.5
_LOCATORS_STEM, _LOCATORS_LEAF = 0.5, 0.25  # its shares in a whole plant's directions
_ZOOMS = 0.88, 1.12
_FRAMED = 0.16  # the least reach of a collar that a photo is of, over half the photo's side
_CLEAR_LEAD = 1.2  # in prominence, of such a collar over any other
# Estimates lean towards the usual turn, which in a close-up is small.
_TURNED_ALONE_DEG = 20.0


@dataclass(frozen=True)
class Candidate:
    collar: Collar
    sighted: Collar  # as the locator saw it
    located: float  # the locator's logit
    gauged: float = 0.0  # the gauge's
    precise: float = 0.0

    @property
    def logit(self) -> float:
        return (1 - _GAUGES_SAY) * self.located + _GAUGES_SAY * self.gauged


class CollarDetector:
    """A CollarFinder. It keeps nothing between calls, so threads may share it."""

    def __init__(self, weights: Path, threads: int = 1, device: str = "cpu") -> None:
        torch.set_num_threads(threads)
        self.heads = Heads.load(weights).requires_grad_(False).to(device)
        self.overviews = PatchReader(OVERVIEW_PX, device)
        self.close_ups = PatchReader(CLOSE_UP_PX, device)

    def __call__(self, pixels: Pixels) -> list[Collar]:
        photo = Pyramid(pixels)
        found, standing = self.candidates(photo, [photo.overview])
        if not self._shows_maize(photo, found):  # a slender plant is lost among others
            found, standing = self.candidates(photo, photo.quarters(OVERVIEW_PX))
        if not self._shows_maize(photo, found):
            return []
        return self._arranged(photo, found, standing)

    def _shows_maize(self, photo: Pyramid, found: list[Candidate]) -> bool:
        if not found:
            return False
        # Whoever cut a collar out of its photo has already said that it is one.
        fills = found[0].collar.reach_px > abs(photo.overview.axis) / 2
        benefit = _CUT_OUT_LOGIT * (fills and photo.is_cut_out)
        return found[0].logit + benefit > float(self.heads.threshold)

    def candidates(
        self, photo: Pyramid, starts: list[Window]
    ) -> tuple[list[Candidate], list[Point]]:
        """The likeliest first, and the feet of stems."""
        sightings, standing = search(partial(self._look, photo), starts, photo.overview)
        gauged = [
            self._gauge(photo, Candidate(each.collar, each.collar, each.logit))
            for each in sightings[:MOST_COLLARS]
            if each.logit > sightings[0].logit - _WEAKER_BY
        ]
        gauged = [each for each in gauged if each.collar.reach_px >= _LEAST_REACH_PX]
        gauged.sort(key=lambda each: -each.logit)
        return [gauged[index] for index in stems.distinct([x.collar for x in gauged])], standing

    def _arranged(self, photo: Pyramid, found: list[Candidate], feet: list[Point]) -> list[Collar]:
        """Numbered, with the main collar first and then each stem's from the bottom."""

        def standing_out(each: Candidate) -> float:
            return float(expit(each.logit)) * prominence(each.collar, *photo.size)

        suspects = [each.collar for each in found]
        found = sorted(_listed(found), key=standing_out, reverse=True)
        groups = stems.stems([each.collar for each in found])
        groups.sort(key=lambda members: -sum(standing_out(found[i]) for i in members))
        grounded: dict[int, bool | None] = {}
        for members in groups:
            from_foot = stems.counts_from_foot(found[members[0]].collar, feet, suspects)
            grounded |= dict.fromkeys(members, from_foot)
        is_of_one = (
            found[0].collar.reach_px > _FRAMED * abs(photo.overview.axis)
            and all(standing_out(found[0]) > _CLEAR_LEAD * standing_out(x) for x in found[1:])
            and (grounded[0] is False or len(found) == 1)
        )
        if is_of_one:  # it gets more close-ups, framed by the first
            found[0] = self._gauge(photo, found[0], _ZOOMS)
        else:
            found = [replace(each, collar=self._steadied(each)) for each in found]
        turned_deg = _TURNED_ALONE_DEG if is_of_one else TURNED_DEG
        main = 0 if is_of_one else min(groups[0])
        order = [main, *(index for members in groups for index in members if index != main)]
        return stems.numbered(
            [
                replace(
                    found[index].collar,
                    confidence=float(expit(found[index].logit) * expit(found[index].precise)),
                    turned=(found[index].collar.turn_deg or 0) > turned_deg,
                    from_foot=grounded[index],
                    singled_out=is_of_one and index == main,
                )
                for index in order
            ]
        )

    def _steadied(self, candidate: Candidate) -> Collar:
        """On a whole plant the locator sees more of the stem and the blade than a close-up does."""
        near, far = PHOTO.pose(candidate.collar), PHOTO.pose(candidate.sighted)
        far = far.opened_to(far.opening + float(self.heads.offset))
        stem = near.stem + _LOCATORS_STEM * math.remainder(far.stem - near.stem, math.tau)
        leaf = near.leaf + _LOCATORS_LEAF * math.remainder(far.leaf - near.leaf, math.tau)
        steadied = PHOTO.collar(near._replace(stem=stem, leaf=leaf))
        return replace(candidate.collar, leaf=steadied.leaf, stem=steadied.stem)

    def _look(self, photo: Pyramid, window: Window) -> Seen:
        seen = self.heads.locator(self.overviews([self.overviews.picture(photo, window)]))
        return Seen(
            [Sighting(window.collar(x), logit, window) for logit, x in peaks(seen, _LEAST_LOGIT)],
            [(z.real, z.imag) for z in map(window.to_photo, feet(seen, _FOOT_LOGIT))],
        )

    def _gauge(
        self, photo: Pyramid, candidate: Candidate, zooms: tuple[float, ...] = (1,)
    ) -> Candidate:
        """The mean reading of close-ups that differ only in size."""
        window = photo.close_up(candidate.collar)
        windows = (replace(window, axis=window.axis * zoom) for zoom in zooms)
        pictures = [self.close_ups.picture(photo, each) for each in windows]
        patches = self.close_ups(pictures)
        lines = torch.from_numpy(np.stack([segments(each) for each in pictures]))
        reading = self.heads.gauge(patches, lines.to(patches.device))
        sizes = patches.new_tensor(zooms)
        x, y = (reading.rough[:, :2] * sizes[:, None]).mean(dim=0).tolist()
        log_reach = float((reading.rough[:, 2] + sizes.log()).mean())
        stem, leaf = reading.angles.mean(dim=0).tolist()
        collar = window.collar(Pose(x, y, log_reach, stem, leaf + float(self.heads.offset)))
        turn_deg = float((reading.turn.mean() * TURN_UNIT_DEG).clamp(0, 90))
        return Candidate(
            replace(collar, turn_deg=turn_deg),
            candidate.sighted,
            candidate.located,
            float(reading.logit.mean()),
            float(reading.precise.mean()),
        )


def _listed(found: list[Candidate]) -> list[Candidate]:
    """The sure ones, and doubtful ones beneath them: to miss a low leaf misnumbers all above it."""
    plausible = found[:1] + [each for each in found[1:] if each.logit > _PLAUSIBLE_LOGIT]
    listed = []
    for members in stems.stems([each.collar for each in plausible]):
        sure = [at for at, i in enumerate(members) if i == 0 or plausible[i].logit > _SURE_LOGIT]
        is_plant = len(sure) > 1
        listed += members[: sure[-1] + 1] if is_plant else [members[at] for at in sure]
    return [plausible[index] for index in listed]
