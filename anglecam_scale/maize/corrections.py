"""The corrections of a maize sweep. Its tables are rebuilt from them, never the other way."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from anglecam_scale.maize.collar import Collar, Point
from anglecam_scale.storage.store import Store

# A folder of its own has a writer of its own, so correcting never waits for a sweep.
FOLDER = "maize-corrections"
_NAME = "corrections.json"
FILE = f"{FOLDER}/{_NAME}"


class Clicks(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    junction: Point
    leaf: Point
    stem: Point


Answer = Clicks | Literal["no_collar"]


class Correction(BaseModel):
    shard: int
    sha256: str  # of the photo that was shown
    answer: Answer

    @property
    def collars(self) -> list[Collar]:
        return [Collar(**vars(self.answer))] if isinstance(self.answer, Clicks) else []


class Corrections(BaseModel):
    format_version: Literal[1] = 1
    photos: dict[str, Correction] = {}  # by photo_id

    def of(self, photo_id: str, sha256: str | None) -> Correction | None:
        correction = self.photos.get(photo_id)
        return correction if correction and correction.sha256 == sha256 else None

    def save(self, own_folder: Store) -> None:
        own_folder.write(_NAME, self.model_dump_json(indent=1).encode())
