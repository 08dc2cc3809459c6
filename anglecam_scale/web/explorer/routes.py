"""The `explore` command: an output's species, observations and photos, on the local server."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from pydantic import ValidationError

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.imaging.foliage_drawing import COLOURS
from anglecam_scale.results import exclusions, output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.measured_photos import MeasuredPhotos
from anglecam_scale.sweep.workspace import workspace
from anglecam_scale.web import server
from anglecam_scale.web.explorer.choices import Edit, Filter, ListChoice, SpeciesChoice, Undo
from anglecam_scale.web.explorer.pictures import Pictures
from anglecam_scale.web.explorer.snapshot import Watched
from anglecam_scale.web.explorer.tables import paging
from anglecam_scale.web.server import Page, Request

_PAGE_EXCLUSIONS = 200


def explore(
    folder: str | os.PathLike[str],
    port: int = 0,
    browser: bool = True,
    photo_base_url: str | None = None,
    allow_private_hosts: bool = False,
) -> None:
    """Serves the page until interrupted."""
    with _page(folder, photo_base_url, allow_private_hosts) as page:
        server.serve(page, port, browser, "Explore")


@contextmanager
def serving(folder: str | os.PathLike[str], port: int = 0, **fetching: Any) -> Iterator[str]:
    """Yields the page's address."""
    with _page(folder, **fetching) as page, server.serving(page, port) as url:
        yield url


@contextmanager
def _page(
    folder: str | os.PathLike[str],
    photo_base_url: str | None = None,
    allow_private_hosts: bool = False,
) -> Iterator[Page]:
    store = Store(os.fspath(folder))
    record = output.read_record(store)
    if output.MAIZE.record_in(record) and not output.LIAD.record_in(record):
        raise UsageError(
            f"{store.url} has only maize results.\n"
            "Look through those with `label --actor maize` or `overlays`."
        )
    fetching = photo_base_url, allow_private_hosts
    with (
        workspace() as work,
        closing(MeasuredPhotos(store, work.scratch, *fetching)) as photos,
        closing(Watched(store)) as watched,
    ):
        explorer = _Explorer(store, watched, photos)
        routes: dict[str, Callable[[Request], Any]] = {
            "GET overview": lambda _: explorer.overview(),
            "GET gathered": lambda _: watched.current().gather(),
            "GET list": explorer.species_list,
            "GET species": explorer.species,
            "GET rest": explorer.rest,
            "GET exclusions": explorer.exclusions,
            "GET thumbnail": lambda request: explorer.pictures.thumbnail(request.rest),
            "GET photo": lambda request: explorer.pictures.photo(request.rest),
            "GET map": lambda request: explorer.pictures.map(request.rest),
            "PUT edit": explorer.edit,
            "PUT undo": explorer.undo,
        }
        explained = {name: partial(_explained, route) for name, route in routes.items()}
        yield Page(Path(__file__).parent / "page" / "explorer.html", explained, home=store.url)


def _explained(route: Callable[[Request], Any], request: Request) -> Any:
    try:
        return route(request)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"This address is wrong in its `{where}`: {first['msg']}.") from None
    except duckdb.Error as error:  # a sweep may have replaced a file while it was being read
        raise UnavailableError(f"{str(error).splitlines()[0]} Reload the page.") from None


class _Explorer:
    def __init__(self, store: Store, watched: Watched, photos: MeasuredPhotos) -> None:
        self._store, self._record = store, photos.record
        self._output, self.pictures = watched, Pictures(photos)

    def overview(self) -> dict[str, Any]:
        model = self._record["model"]
        # Releases up to 0.3.0 named no layout.
        is_published = model.startswith("anglecam-v2@")
        return {
            "name": self._store.url.replace("\\", "/").rpartition("/")[2],
            "model": model,
            "maps_angles": self._record.get("model_layout", "published" * is_published)
            != "published",
            "colours": COLOURS,
            "filters": self._output.current(afresh=True).species_list.filters(),
        }

    def species_list(self, request: Request) -> dict[str, Any]:
        return self._output.current().species_list.page(ListChoice.model_validate(request.query))

    def species(self, request: Request) -> dict[str, Any]:
        choice = SpeciesChoice.model_validate(request.query)
        page = self._output.current().species(choice.species).page(choice)
        self.pictures.offer(page["photos"])
        return page

    def rest(self, request: Request) -> dict[str, Any]:
        choice = SpeciesChoice.model_validate(request.query)
        return self._output.current().species(choice.species).rest(choice)

    def exclusions(self, request: Request) -> dict[str, Any]:
        rows = self._output.current().records("""SELECT photo_id, species, reason, excluded_by,
            excluded_at FROM exclusions WHERE actor = 'liad' ORDER BY excluded_at DESC, photo_id""")
        place = paging(len(rows), Filter.model_validate(request.query).page, _PAGE_EXCLUSIONS)
        return place | {"rows": rows[place["first"] :][:_PAGE_EXCLUSIONS]}

    def edit(self, request: Request) -> dict[str, Any]:
        """Answers with what would undo it."""
        edit = Edit.model_validate_json(request.body)
        is_whole = edit.action == "observation"
        photos = self._output.current().species(edit.species).named(edit.photo, is_whole)
        if edit.action == "restore":
            changed = exclusions.restore(self._store, photos)
        else:
            decisions = [exclusions.decision(x, edit.reason, "explore", is_whole) for x in photos]
            changed = exclusions.add(self._store, decisions)
        return {"tokens": [x.token for x in changed], "undone": edit.action != "restore"}

    def undo(self, request: Request) -> None:
        undo = Undo.model_validate_json(request.body)
        exclusions.switch(self._store, undo.tokens, undo.undone)
