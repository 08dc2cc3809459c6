"""The corrections of a maize sweep. Its tables are rebuilt from them, never the other way."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from anglecam_scale.maize.collar import Collar, collar_of, collar_row
from anglecam_scale.maize.trials.answers import Answer, WholePlant, answered
from anglecam_scale.storage.store import Store

# A folder of its own has a writer of its own, so correcting never waits for a sweep.
FOLDER = "maize-corrections"
_NAME = "corrections.json"
FILE = f"{FOLDER}/{_NAME}"

CollarRows = list[dict[str, Any]]  # as the table has them


class Correction(BaseModel):
    shard: int
    sha256: str  # of the photo that was shown
    answer: Answer

    def clicked(self, model_collars: CollarRows) -> list[Collar]:
        """What the user vouches for: one collar, all of a whole plant's, or none."""
        collars = answered(self.answer, list(map(collar_of, model_collars)))
        shown = collars if isinstance(self.answer, WholePlant) else collars[:1]
        return [replace(each, turned=each.marked_turned, turn_deg=None) for each in shown]

    def applied(self, model_collars: CollarRows) -> CollarRows:
        return list(map(collar_row, answered(self.answer, list(map(collar_of, model_collars)))))


class Corrections(BaseModel):
    format_version: Literal[1, 2] = 2  # 2 has whole plants, and `turned`
    photos: dict[str, Correction] = {}  # by photo_id

    def of(self, photo_id: str, sha256: str | None) -> Correction | None:
        """A correction is of a picture, so it holds for its copies and at a new address."""
        own = self.photos.get(photo_id)
        return own if own and own.sha256 == sha256 else self._by_picture.get(sha256)

    @cached_property
    def _by_picture(self) -> dict[str | None, Correction]:
        return {correction.sha256: correction for correction in self.photos.values()}

    def save(self, own_folder: Store) -> None:
        own_folder.write(_NAME, self.model_dump_json(indent=1).encode())
