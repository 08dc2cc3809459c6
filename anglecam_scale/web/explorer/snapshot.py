"""An output as the page sees it: one connection, renewed when the output changes."""

import threading
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import duckdb
from duckdb import DuckDBPyConnection

from anglecam_scale.locations import SCHEMAS
from anglecam_scale.results import exclusion_file, output, parquet
from anglecam_scale.results.connection import connect
from anglecam_scale.results.model_error import read_audit, read_field
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import replacing
from anglecam_scale.tables.database import file_literal, literal
from anglecam_scale.web.explorer.species_list import SpeciesList
from anglecam_scale.web.explorer.species_photos import COLUMNS, SpeciesPhotos
from anglecam_scale.web.explorer.tables import records

_RESULTS_HOLD_S = 60  # so that a running sweep does not make every click start afresh
_SPECIES_KEPT = 4
_TRIES_TO_CLOSE = 200
FEW_FILES = 100
_MOST_GATHERED = 3_000_000  # photos, at about 300 bytes each


class Snapshot:
    def __init__(self, store: Store) -> None:
        self._url, self._versions = store.url, store.versions(output.PHOTOS)
        self._db, self._lock = connect(store.url), threading.RLock()
        self._db.execute("SET GLOBAL parquet_metadata_cache = true")
        self._cursors: WeakSet[DuckDBPyConnection] = WeakSet()
        self.species_list = SpeciesList(self._cursor())
        self._opened: OrderedDict[str, SpeciesPhotos] = OrderedDict()
        self._is_scattered = len(output.LIAD.shards(store)) > FEW_FILES
        self._gathered: dict[str, str] = {}  # the table that has a species' measured photos

    def species(self, name: str) -> SpeciesPhotos:
        with self._lock:
            measured = self._gathered.get(name, "stored.photos")
            opened = self._opened.pop(name, None) or SpeciesPhotos(self._cursor(), name, measured)
            self._opened[name] = opened
            if len(self._opened) > _SPECIES_KEPT:
                self._opened.popitem(last=False)
        return opened

    def gather(self) -> None:
        """A species lies in nearly every file of a large output. In this copy it lies together.

        The copy is named for the state of those files, and so serves until one of them changes.
        """
        with self._lock:
            is_due, self._is_scattered = self._is_scattered, False
        if not is_due:
            return
        names = self.species_list.largest(_MOST_GATHERED)
        folder = cache_folder(f"explorer/{digest(self._url)}")
        file = folder / f"{digest([self._versions, names, COLUMNS])}.parquet"
        if not (file.exists() and parquet.file_is_intact(file)):
            for superseded in folder.iterdir():
                with suppress(OSError):
                    superseded.unlink()
            with replacing(file) as unfinished:
                self._copy(names, unfinished)
        table = f"read_parquet({file_literal(file)}, hive_partitioning = false)"
        self._gathered = dict.fromkeys(names, table)

    def _copy(self, species: list[str], file: Path) -> None:
        self._cursor().execute(
            f"""COPY (SELECT {COLUMNS} FROM stored.photos
                WHERE status = 'measured' AND species IN (SELECT unnest(?::VARCHAR[]))
                ORDER BY species
            ) TO {literal(file)} (FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE 16384,
                KV_METADATA {{{parquet.CHECKSUM_KEY}: '{parquet.BLANK_CHECKSUM}'}})""",
            [species],
        )
        parquet.seal(file)

    def records(self, sql: str) -> list[dict[str, Any]]:
        return records(self._cursor(), sql)

    def close(self) -> None:
        """A query must not be running when Python exits."""
        for _ in range(_TRIES_TO_CLOSE):
            with self._lock, suppress(duckdb.Error):  # it refuses while a cursor is busy
                for cursor in self._cursors:
                    with suppress(duckdb.Error):
                        cursor.interrupt()
                return self._db.close()
            time.sleep(0.05)

    def _cursor(self) -> DuckDBPyConnection:
        with self._lock:
            self._cursors.add(cursor := self._db.cursor())
        return cursor

    def take(self, in_force: list[exclusion_file.Exclusion]) -> None:
        """Follows a change to the exclusions."""
        with self._cursor() as cursor:
            cursor.register("given", exclusion_file.as_table(in_force))
            changed = cursor.sql("""SELECT photo_id FROM (
                FROM stored.exclusions ANTI JOIN given USING (token, photo_id)
                UNION ALL FROM given ANTI JOIN stored.exclusions USING (token, photo_id))""")
            ids = {photo_id for (photo_id,) in changed.fetchall()}
            # All of it, since the views of an output that had no exclusions test for none.
            definitions = (SCHEMAS / "views" / "00_exclusions.sql").read_text(encoding="utf-8")
            cursor.execute(f"""BEGIN; {definitions}
                INSERT INTO stored.exclusions BY NAME FROM given; COMMIT""")
        with self._lock:
            opened = dict(self._opened)
        own = {name: species.originals_among(ids) for name, species in opened.items()}
        # A photo of a species that is not open could be of any.
        is_told = ids <= set().union(*own.values())
        self.species_list.outdate({name for name in own if own[name]} if is_told else None)


class Watched:
    """Exclusions, from wherever they come, are followed at once."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._exclusions, self._results = self._exclusions_now(), self._results_now()
        self._snapshot, self._checked = Snapshot(store), time.monotonic()

    def current(self, afresh: bool = False) -> Snapshot:
        with self._lock:
            exclusions = self._exclusions_now()
            if afresh or time.monotonic() > self._checked + _RESULTS_HOLD_S:
                if (results := self._results_now()) != self._results:
                    self._snapshot = Snapshot(self._store)
                    self._results, self._exclusions = results, exclusions
                self._checked = time.monotonic()
            if exclusions != self._exclusions:
                stored = exclusion_file.read(self._store).values()
                self._snapshot.take([x for x in stored if not x.undone])
                self._exclusions = exclusions
            return self._snapshot

    def close(self) -> None:
        self._snapshot.close()

    def _exclusions_now(self) -> str | None:
        return self._store.versions(exclusion_file.FOLDER).get(exclusion_file.FILE)

    def _results_now(self) -> object:
        store = self._store
        return store.versions(output.PHOTOS), read_audit(store), read_field(store)
