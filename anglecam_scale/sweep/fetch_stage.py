"""The first stage, on CPUs: a ticket in, its photos' previews or files out."""

from typing import Any, NamedTuple

import pyarrow as pa
import ray

from anglecam_scale.sweep.access import Access
from anglecam_scale.sweep.loader import Loader, Row
from anglecam_scale.sweep.records import FETCHED, packed


class Wanted(NamedTuple):
    preview_px: int | None  # None for whole files instead
    with_pixels: bool = False


class FetchPhotos:
    def __init__(self, dispatcher: Any, access: Access, wanted: Wanted, threads: int) -> None:
        self._dispatcher, self._wanted = dispatcher, wanted
        self._loader = Loader(access, threads)

    def __call__(self, tickets: pa.Table) -> pa.Table:
        (ticket,) = tickets["ticket"].to_pylist()
        return packed(ticket, self._fetch(ticket), FETCHED)

    def _fetch(self, ticket: int) -> list[Row]:
        assignment = ray.get(self._dispatcher.take.remote(ticket))
        if assignment is None:
            return []
        batch, attempt = assignment
        rows = batch.errands.to_pylist()
        self._loader.fetcher.pause(batch.work.host, attempt.paused_until)
        preview_px, with_pixels = self._wanted
        if preview_px is None:
            self._loader.add_files(rows)
        else:
            self._loader.add_previews(rows, preview_px, with_pixels, attempt.is_repeat)
        # The next stage asks this host for the survivors' large copies.
        only_previews = preview_px is not None and not with_pixels
        asks_again = only_previews and any(row["has_sizes"] for row in rows)
        paused_until = self._loader.fetcher.paused_until(batch.work.host)
        ray.get(self._dispatcher.report.remote(ticket, paused_until, not asks_again))
        return rows
