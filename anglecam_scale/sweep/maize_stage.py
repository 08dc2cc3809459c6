"""The maize actor's second stage: decode each photo whole, and find its collars."""

import hashlib
import threading
from typing import Any

import pyarrow as pa
import ray

from anglecam_scale.errors import AngleCamError, UnavailableError
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.collar_rows import collar_row
from anglecam_scale.maize.methods import collars_in
from anglecam_scale.reasons import NO_COLLAR
from anglecam_scale.sweep import weight_transfer
from anglecam_scale.sweep.access import Access
from anglecam_scale.sweep.loader import Loader, Row, failing_alone
from anglecam_scale.sweep.method import MaizeMethod
from anglecam_scale.sweep.records import MAIZE_RESULT, packed, unpacked


class MeasureCollars:
    def __init__(
        self,
        dispatcher: Any,
        access: Access,
        method: MaizeMethod,
        weights: weight_transfer.Parcels,
        threads: int,
    ) -> None:
        self._dispatcher, self._model = dispatcher, method.model
        self._loader = Loader(access, threads)
        self._turn = threading.Lock()  # so that one decoded photo is in memory at a time
        self._failure: AngleCamError | None = None
        try:
            weight_transfer.receive(weights)
            self._find = method.model.finder(threads, "cuda" if ray.get_gpu_ids() else "cpu")
        except Exception as error:  # raised from here, it would reach the user as an actor's death
            self._failure = UnavailableError(f"A worker could not load the model: {error}")
        ray.get(dispatcher.start.remote())

    def __call__(self, fetched: pa.Table) -> pa.Table:
        if self._failure:
            raise self._failure
        ticket, photos = unpacked(fetched)
        rows = photos.to_pylist()
        attempt = ray.get(self._dispatcher.attempt.remote(ticket, "measure"))
        with self._turn:
            for row in (row for row in rows if row["status"] is None):
                with failing_alone(row):
                    self._measure(row, self._loader.whole_photo(row, attempt.is_repeat))
        return packed(ticket, rows, MAIZE_RESULT)

    def _measure(self, row: Row, pixels: Pixels) -> None:
        collars = [collar_row(collar) for collar in collars_in(pixels, self._find)]
        row.update(status="measured" if collars else "rejected")
        row.update(reason=None if collars else NO_COLLAR, model=self._model.version)
        row.update(model_collars=collars, height_px=pixels.shape[0], width_px=pixels.shape[1])
        row.update(sha256=hashlib.sha256(row["encoded"]).hexdigest())
