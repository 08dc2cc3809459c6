"""A maize sweep's photos, with the model's collars and the user's corrections."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from anglecam_scale.errors import AngleCamError, UsageError
from anglecam_scale.maize.collar import collar_of, is_whole_plant
from anglecam_scale.maize.trials import corrections
from anglecam_scale.maize.trials.answers import Answer, Clicks, WholePlant
from anglecam_scale.maize.trials.corrections import Correction
from anglecam_scale.maize.trials.layout import leaf_number_of
from anglecam_scale.results import output
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.maize_notes import read_corrections
from anglecam_scale.sweep.catalogue.working_copy import Catalogue
from anglecam_scale.sweep.ledger import Ledger
from anglecam_scale.sweep.loader import Row
from anglecam_scale.sweep.swept_photos import MaizePhotos
from anglecam_scale.sweep.workspace import workspace
from anglecam_scale.web.labelling.album import Album, Progress, is_new

MOST_PHOTOS = 10_000
_SHORTEST_LINE_PX = 3


class CollarChange(BaseModel):
    """None is the model's own answer."""

    before: Answer | None
    after: Answer | None


class CollarAlbum(Album):
    page = "collars.html"

    def __init__(self, swept: MaizePhotos, photos: list[Row], own_folder: Store) -> None:
        self.photos, self._swept, self._own_folder = photos, swept, own_folder
        self._corrections = read_corrections(swept.store)
        self._lock = threading.RLock()
        self.behind: str | None = None  # why the tables lack some correction

    def name(self, index: int) -> str:
        return str(self.photos[index]["photo_id"])

    def progress(self, index: int) -> Progress:
        return Progress(self._saved(self.photos[index]) is not None)

    def first_untouched(self) -> int:
        untouched = (index for index, row in enumerate(self.photos) if not self._saved(row))
        return next(untouched, len(self.photos))

    def file(self, index: int) -> bytes:
        return self._swept.file(self.photos[index])

    def label(self, index: int) -> dict[str, Any]:
        row = self.photos[index]
        saved = self._saved(row)
        about = (row[name] for name in ("plot", "genotype", "leaf_position"))
        later = "Your answers are saved, and reach the tables later"
        return {
            "credit": " · ".join(filter(None, about)),
            "model": row["model_collars"],
            "position": row["leaf_position"],
            "whole": _is_edited_whole(row, saved.answer if saved else None),
            "answer": saved and saved.model_dump()["answer"],
            "corrected": saved and saved.applied(row["model_collars"]),
            "remark": f"{later}: {self.behind}" if self.behind else "",
        }

    def apply(self, index: int, change: bytes) -> bool:
        row, asked = self.photos[index], CollarChange.model_validate_json(change)
        for edit in asked.after.edits if isinstance(asked.after, WholePlant) else [asked.after]:
            if isinstance(edit, Clicks):
                _check(edit, row)
        with self._lock:
            saved = self._saved(row)
            if not is_new(saved and saved.answer, asked.before, asked.after):
                return False
            photos = {
                photo_id: correction
                for photo_id, correction in self._corrections.photos.items()
                if photo_id != row["photo_id"] and correction.sha256 != row["sha256"]
            }
            if asked.after:
                photos[row["photo_id"]] = Correction(
                    shard=row["shard"], sha256=row["sha256"], answer=asked.after
                )
            changed = corrections.Corrections(photos=photos)
            changed.save(self._own_folder)
            self._corrections = changed
            self.update_tables()
            return True

    def update_tables(self) -> None:
        """A sweep may hold the folder. The corrections are safe already, and can wait."""
        store = self._swept.store
        try:
            with self._lock, sole_writer(store), workspace() as work:
                Ledger(store, Catalogue(store, work, output.MAIZE)).update_files()
            self.behind = None
        except (AngleCamError, OSError) as error:
            self.behind = str(error).partition("\n")[0]

    def adopt(self) -> None:
        """Corrections copied from another output name that output's shards."""
        moved = [
            (x, row) for row in self.photos if (x := self._saved(row)) and x.shard != row["shard"]
        ]
        for correction, row in moved:
            correction.shard = row["shard"]
        if moved:
            self._corrections.save(self._own_folder)

    def _saved(self, row: Row) -> Correction | None:
        return self._corrections.of(row["photo_id"], row["sha256"])


@contextmanager
def collar_album(swept: MaizePhotos, count: int | None) -> Iterator[CollarAlbum]:
    if count and count > MOST_PHOTOS:
        raise UsageError(f"The page shows at most {MOST_PHOTOS:,} photos. Give a smaller --count.")
    photos = list(swept.doubtful_first(MOST_PHOTOS if count is None else count))
    if not photos:
        raise UsageError(f"{swept.store.url} has no photo that could be read. Rerun the sweep.")
    own_folder = Store(f"{swept.store.url}/{corrections.FOLDER}")
    with sole_writer(own_folder):
        album = CollarAlbum(swept, photos, own_folder)
        album.adopt()
        album.update_tables()  # the last session may have been killed between its two writes
        try:
            yield album
        finally:
            if album.behind:
                album.update_tables()


def _is_edited_whole(row: Row, answer: Answer | None) -> bool:
    """If not, three clicks say which leaf the photo's position means."""
    found, position = list(map(collar_of, row["model_collars"])), row["leaf_position"]
    if isinstance(answer, WholePlant) or not is_whole_plant(found):
        return isinstance(answer, WholePlant)
    if position is None:
        return True
    can_be_counted = leaf_number_of(position) is not None and bool(found[0].from_foot)
    return can_be_counted and not isinstance(answer, Clicks)


def _check(clicks: Clicks, row: Row) -> None:
    for x, y in (clicks.junction, clicks.leaf, clicks.stem):
        if not (0 <= x <= row["width_px"] and 0 <= y <= row["height_px"]):
            raise UsageError("A point lies outside the photo. Click again.")
    if (
        min(math.dist(clicks.junction, end) for end in (clicks.leaf, clicks.stem))
        < _SHORTEST_LINE_PX
    ):
        raise UsageError("The midrib and the stem need points away from the collar. Click again.")
