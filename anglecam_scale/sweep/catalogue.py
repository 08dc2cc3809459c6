"""Every photo that an output should hold, each assigned for good to one shard."""

import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale import __version__
from anglecam_scale.sources.database import identifier, literal
from anglecam_scale.sources.source import Source
from anglecam_scale.storage import output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import intake, merging
from anglecam_scale.sweep.workspace import Workspace

# A small job gets small shards, so that results appear early. A large one gets few files.
SHARD_PHOTOS = (128, 16_384)
_SHARDS_A_JOB = 256
_NOTES_KEY = "anglecam_scale"
_HOST = r"""regexp_replace(
    regexp_extract(lower(uri), '^\s*https?://(?:[^/?#]*@)?([^/?#]*)', 1), '\.?(:80|:443)?$', '')"""


@dataclass(frozen=True)
class Shard:
    number: int
    host: str  # a shard holds one host's photos, so that a slow host delays only its own
    photos: int  # not counting dropped ones
    digest: str  # changes with anything that the catalogue says of its photos
    part: output.Part = output.LIAD

    @property
    def file(self) -> str:
        return self.part.shard_file(self.number)


class Catalogue:
    """A working copy. The output's own changes only on `save`."""

    def __init__(
        self, store: Store | None, work: Workspace, part: output.Part = output.LIAD
    ) -> None:
        self.store, self._work, self._part = store, work, part
        self.file: Path | None = None
        # What the rows already reflect. It is saved inside them, so the two cannot disagree.
        self._notes: dict[str, str] = {}
        if store and store.exists(part.catalogue):
            self.file = store.local_copy(part.catalogue, work.scratch)
            self._notes = json.loads(pq.read_metadata(self.file).metadata[_NOTES_KEY.encode()])
            self.rows = work.view(f"SELECT * EXCLUDE (host, digest) FROM {work.open(self.file)}")
        else:
            columns = (f"NULL::{kind} AS {name}" for name, kind in merging.COLUMNS.items())
            self.rows = work.view(f"SELECT {', '.join(columns)} WHERE false")

    def columns(self) -> pa.Schema:
        return self._work.db.sql(f"FROM {self.rows} LIMIT 0").to_arrow_table().schema

    def holds(self, call: str) -> bool:
        """Whether the last thing added was exactly this: the same sources and selection."""
        return self._notes.get("call") == call

    def add(self, source: Source, snapshot: str | None) -> intake.Listing:
        """New photos have no shard until they are admitted."""
        version = f"{intake.origin(source)} {snapshot}"
        is_news = snapshot is None or self._notes.get(source.kind) != version
        refresh = is_news and self._work.value(f"SELECT EXISTS (FROM {self.rows})")
        known = f"SELECT photo_id FROM {self.rows}" if refresh else None
        photos, listing = intake.take_in(source, self._work, known)
        self.rows = merging.merge(self.rows, photos, source, refresh, self._work)
        self._notes[source.kind] = version
        return listing

    def admit(self, condition: str = "true") -> None:
        """Gives shards to the waiting photos that meet `condition`."""
        work, due = self._work, f"shard IS NULL AND ({condition})"
        count = work.value(f"SELECT count(*) FROM {self.rows} WHERE {due}")
        if not count:
            return
        size = min(max(count // _SHARDS_A_JOB, SHARD_PHOTOS[0]), SHARD_PHOTOS[1])
        first = work.value(f"SELECT coalesce(max(shard) + 1, 0) FROM {self.rows}")
        assigned = work.keep(f"""
            WITH due AS (SELECT photo_id, {_HOST} AS host FROM {self.rows} WHERE {due}),
            sizes AS (SELECT host, (count(*) + {size - 1}) // {size} AS shards FROM due GROUP BY 1),
            starts AS (SELECT host, sum(shards) OVER (ORDER BY host) - shards AS start FROM sizes)
            SELECT photo_id, ({first} + start
                + (row_number() OVER (PARTITION BY host ORDER BY photo_id) - 1) // {size}
            )::INTEGER AS shard FROM due JOIN starts USING (host)""")
        admitted = f"""SELECT c.* REPLACE (coalesce(c.shard, a.shard) AS shard)
            FROM {self.rows} c LEFT JOIN {assigned} a USING (photo_id)"""
        # When all are admitted, the rows are read just once more, to be saved.
        self.rows = work.view(admitted) if condition == "true" else work.keep(admitted)

    def save(self, store: Store, call: str) -> None:
        self._notes["call"] = call
        # A newer snapshot in another folder changes `origin` and nothing that the results show.
        shown = [name for name in self._work.types(self.rows) if name != "origin"]
        salt = literal([__version__, *shown])
        digest = f"hash({salt}, {', '.join(map(identifier, shown))})"
        file = self._work.new_file()
        self._work.db.execute(f"""COPY (
                SELECT *, {_HOST} AS host, {digest} AS digest
                FROM {self.rows} WHERE shard IS NOT NULL ORDER BY shard
            ) TO {literal(file)} (COMPRESSION zstd, ROW_GROUP_SIZE {SHARD_PHOTOS[1]},
                KV_METADATA {{{_NOTES_KEY}: {literal(json.dumps(self._notes))}}})""")
        store.upload(self._part.catalogue, file)
        self.file = file

    def shards(self) -> list[Shard]:
        if self.file is None:
            return []
        found = self._work.db.sql(f"""
            SELECT shard, max(host), count(*) FILTER (NOT dropped), sum(digest)::VARCHAR
            FROM {self._work.open(self.file)} GROUP BY shard ORDER BY shard""")
        return [
            Shard(n, host, photos, digest, self._part)
            for n, host, photos, digest in found.fetchall()
        ]
