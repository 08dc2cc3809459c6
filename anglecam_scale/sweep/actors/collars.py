"""The maize actor: decode each photo whole, and find its collars."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa

from anglecam_scale.cluster import pools
from anglecam_scale.imaging import decode
from anglecam_scale.maize import methods
from anglecam_scale.maize.collar import ANGLES, COORDINATES, TRAITS, collar_row
from anglecam_scale.models import hardware
from anglecam_scale.models.networks import Network
from anglecam_scale.reasons import NO_COLLAR
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.protocol import OUTCOME, Choose, Measure, Notes, Prepare
from anglecam_scale.sweep.loader import Loader, Row, failing_alone, pending

if TYPE_CHECKING:
    from anglecam_scale.sweep.settings import Settings

_NUMBERS = [(name, pa.float64()) for name in (*COORDINATES, *ANGLES, "confidence")]
_TYPES: dict[type, pa.DataType] = {bool: pa.bool_(), int: pa.int32(), float: pa.float64()}
COLLARS = pa.list_(pa.struct([*_NUMBERS, *((n, _TYPES[kind]) for n, kind in TRAITS.items())]))
_FOUND = [("model_collars", COLLARS), ("width_px", pa.int32()), ("height_px", pa.int32())]


@dataclass(frozen=True)
class Collars:
    model: Network
    fetch_size: str

    part: ClassVar[output.Part] = output.MAIZE
    results: ClassVar[pa.Schema] = pa.unify_schemas([OUTCOME, pa.schema(_FOUND)])
    verdict: ClassVar[tuple[str, ...]] = ()
    foreign_options: ClassVar[tuple[str, ...]] = ("screen", "keep_all", "exact", "target", "accept")
    sample: ClassVar[Path] = methods.SAMPLE
    noun: ClassVar[str] = "maize photos"
    first_query: ClassVar[str] = "FROM maize_plots"

    @classmethod
    def of(cls, settings: "Settings", choose: Choose) -> Self:
        return cls(choose("model", methods.collar_model), settings.fetch_size)

    @staticmethod
    def notes(store: Store | None) -> Notes:
        from anglecam_scale.sweep.actors.maize_notes import MaizeNotes  # workers need no Polars

        return MaizeNotes(store)

    @staticmethod
    def expected(settings: "Settings") -> tuple[float | None, float]:
        return None, 2.5

    @property
    def networks(self) -> dict[str, Network]:
        return {"model": self.model}

    @property
    def options(self) -> dict[str, Any]:
        return {"fetch_size": self.fetch_size}

    def plan(self, room: pools.Capacity, photos: int) -> pools.Pools:
        return pools.plan_whole_photos(room, photos, self.model.layout == methods.PAPER)

    def preparer(self, loader: Loader, threads: int, for_gpu: bool) -> Prepare:
        """A CPU that measures decodes for itself, since pixels are ten times the file's size."""

        def keep(row: Row, data: bytes) -> None:
            row["photo"] = loader.pixels(row, decode.whole, data) if for_gpu else data

        def prepare(rows: list[Row]) -> Iterator[list[Row]]:
            return loader.arrivals(rows, loader.large_sizes, keep, pools.WHOLE_PHOTOS_A_BATCH)

        return prepare

    def measurer(self, loader: Loader, threads: int, has_gpu: bool) -> Measure:
        load = partial(methods.finder, self.model, threads)
        find = hardware.loaded_on(hardware.devices(has_gpu), load)
        turn = threading.Lock()  # so that one decoded photo is in memory at a time

        def measure(rows: list[Row]) -> None:
            for row in pending(rows):
                with turn, failing_alone(row):
                    photo = row.pop("photo")
                    pixels = photo if has_gpu else loader.pixels(row, decode.whole, photo)
                    collars = [collar_row(one) for one in methods.collars_in(pixels, find)]
                    row.update(status="measured" if collars else "rejected", model_collars=collars)
                    row.update(reason=None if collars else NO_COLLAR, model=self.model.version)
                    row.update(height_px=pixels.shape[0], width_px=pixels.shape[1])

        return measure
