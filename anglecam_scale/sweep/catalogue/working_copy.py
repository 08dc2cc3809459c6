"""Every photo that an output should hold, each assigned for good to one shard."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from anglecam_scale.fetching.policy import OPEN_DATA_HOST
from anglecam_scale.progress import count, warn
from anglecam_scale.results import output, parquet
from anglecam_scale.sources.source import EXTRA_PREFIX, Source
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.url_secrets import without_secrets
from anglecam_scale.sweep.catalogue import copies, intake, merging, moves, stored_rows
from anglecam_scale.sweep.catalogue.catalogue_file import Footer, Shard, footer_of, fullest_copy
from anglecam_scale.sweep.workspace import Workspace
from anglecam_scale.tables.database import identifier, literal

# A small job gets small shards, so that results appear early. A large one gets few files.
SHARD_PHOTOS = (128, 16_384)
_SHARDS_A_JOB = 64
_HOST = rf"""CASE WHEN starts_with(uri, 'https://{OPEN_DATA_HOST}/') THEN '{OPEN_DATA_HOST}'
    WHEN contains(uri, '://') THEN regexp_replace(regexp_extract(
        lower(uri), '^\s*https?://(?:[^/?#]*@)?([^/?#]*)', 1), '\.?(:80|:443)?$', '')
    ELSE '' END"""
_UNSEEN_IN_RESULTS = ("origin", "address", "host", "digest")


class Catalogue:
    """A working copy. The output's own changes only on `save`."""

    def __init__(
        self, store: Store | None, work: Workspace, part: output.Part = output.LIAD
    ) -> None:
        self.store, self.part, self._work = store, part, work
        # Listed first, since a running sweep saves its catalogue before the files.
        numbers = part.shards(store) if store else set()
        self.file = fullest_copy(store, part, work.scratch) if store else None
        self.footer = Footer()
        self.has_new_addresses = False
        self.is_complete = False  # in the present format, and with every URL whole
        columns = (f"NULL::{kind} AS {name}" for name, kind in merging.COLUMNS.items())
        self.rows = blank = work.view(f"SELECT {', '.join(columns)} WHERE false")
        if self.file:
            self.rows = work.view(f"FROM {blank} UNION ALL BY NAME FROM {self._opened(self.file)}")
        is_damaged = bool(store and not self.file and store.exists(part.catalogue))
        self.is_lost = is_damaged or not numbers <= {shard.number for shard in self.footer.shards}
        if store and self.is_lost:
            self.file, self.is_complete = None, False
            self.footer = Footer(shards=[Shard(n, 0, "empty") for n in numbers])
            found = stored_rows.as_listed(store, part, work)
            self.rows = work.keep(f"FROM {blank} UNION ALL BY NAME FROM {found}")
            self.footer.shards = self._described(self.rows)

    def _opened(self, file: Path) -> str:
        work, saved = self._work, self._work.open(file)
        if footer := footer_of(pq.read_metadata(file)):
            self.footer = footer
            self.is_complete = not footer.has_secrets or "address" in work.types(saved)
            return work.view(f"SELECT * EXCLUDE (host) FROM {saved}")
        found = work.db.sql(f"""SELECT shard, count(*) FILTER (NOT dropped),
            sum(digest)::VARCHAR, count(*) FILTER (dropped) FROM {saved} GROUP BY 1 ORDER BY 1""")
        self.footer.shards = [Shard(*shard) for shard in found.fetchall()]
        rows = work.view(f"SELECT * EXCLUDE (host, digest) FROM {saved}")
        return merging.with_secrets_apart(rows, work)

    def shows_secrets(self) -> bool:
        """For format 1, whose footer also had the URL of each source."""
        if not self.file:
            return self.is_lost
        notes = pq.read_metadata(self.file).metadata[parquet.NOTES_KEY.encode()].decode()
        if without_secrets(notes) != notes:
            return True
        work, saved = self._work, self._work.open(self.file)
        texts = [name for name, kind in work.types(saved).items() if kind == "VARCHAR"]
        columns = ", ".join(identifier(name) for name in texts if name != "host")
        shown, now = (
            work.value(f"SELECT sum(hash({columns})) FROM {x}") for x in (saved, self.rows)
        )
        return bool(shown != now)

    def columns(self) -> pa.Schema:
        return self._work.db.sql(f"FROM {self.rows} LIMIT 0").to_arrow_table().schema

    def add(self, sources: Sequence[tuple[Source, str | None]]) -> list[intake.Listing]:
        """Each source comes with its snapshot. New photos have no shard until they are admitted."""
        work, before = self._work, self.rows
        taken = [(source, *self._add(source, snapshot)) for source, snapshot in sources]
        if not work.value(f"SELECT EXISTS (FROM {before})"):
            return [listing for *_, listing in taken]
        for source, photos, _ in taken[:-1]:  # what one list has lost, another may still have
            kept = work.keep(f"FROM {photos} SEMI JOIN ({self._dropped}) USING (photo_id)")
            if work.value(f"SELECT EXISTS (FROM {kept})"):
                self.rows = merging.merge(self.rows, kept, source, set(), work)
        self.has_new_addresses = work.value(f"""SELECT EXISTS (
            FROM {before} o JOIN {self.rows} n USING (photo_id)
            WHERE coalesce(o.address, o.uri) <> coalesce(n.address, n.uri))""")
        return [listing for *_, listing in taken]

    @property
    def _dropped(self) -> str:
        return f"SELECT photo_id FROM {self.rows} WHERE dropped"

    def _add(self, source: Source, snapshot: str | None) -> tuple[str, intake.Listing]:
        work, old, origin = self._work, self.rows, intake.origin(source)
        # Going through a whole archive for the photos that are known is worth it once a snapshot.
        version = f"{origin} {snapshot}"
        is_read = source.complete and snapshot and self.footer.snapshots.get(source.kind) == version
        refresh = not is_read and work.value(f"SELECT EXISTS (FROM {old})")
        records = moves.with_known_ids(source, old, self._results, work)
        known = f"SELECT photo_id FROM {old}" if refresh else None
        photos, listing = intake.take_in(source, records, work, known)
        photos = merging.with_secrets_apart(photos, work)

        replaces = refresh and source.ignores_selection
        earlier = merging.superseded_origins(old, photos, source, work) if replaces else []
        facts = merging.facts_given(photos, work)
        withdrawn = self._facts_of(earlier) - set(facts)
        self.rows = merging.merge(old, photos, source, withdrawn, work)
        if earlier:
            self.rows = work.keep(f"""SELECT * REPLACE (dropped OR (
                origin IN ({", ".join(map(literal, earlier))})
                AND photo_id NOT IN (SELECT photo_id FROM {photos})) AS dropped)
                FROM {self.rows}""")
        for name in sorted(withdrawn & work.types(old).keys()):
            self._withdraw(name, old, source)
        self.footer.facts[origin] = facts
        if source.complete:
            self.footer.snapshots[source.kind] = version
        return photos, listing

    def _facts_of(self, origins: list[str]) -> set[str]:
        """Format 1 did not note them, but a list that was the only one gave them all."""
        is_alone = f"SELECT count(DISTINCT origin) = 1 FROM {self.rows}"
        if origins and not self.footer.facts and self._work.value(is_alone):
            return set(merging.facts_given(self.rows, self._work))
        return {name for origin in origins for name in self.footer.facts.get(origin, [])}

    def _withdraw(self, name: str, old: str, source: Source) -> None:
        work, column = self._work, identifier(name)
        if lost := work.value(f"""SELECT count(*) FROM {old} o JOIN {self.rows} n USING (photo_id)
                WHERE o.{column} IS NOT NULL AND n.{column} IS NULL"""):
            warn(
                f"The source no longer gives {name.removeprefix(EXTRA_PREFIX)}, "
                f"so it is gone from {count(lost, 'photo')}."
            )
        is_used = f"SELECT EXISTS (FROM {self.rows} WHERE {column} IS NOT NULL AND NOT dropped)"
        if name.startswith(EXTRA_PREFIX) and not work.value(is_used):
            self.rows = work.view(f"SELECT * EXCLUDE ({column}) FROM {self.rows}")

    def admit(self, condition: str = "true") -> None:
        """Gives shards to the waiting photos that meet `condition`."""
        work, due = self._work, f"shard IS NULL AND ({condition})"
        waiting = work.value(f"SELECT count(*) FROM {self.rows} WHERE {due}")
        if not waiting:
            return
        size = min(max(waiting // _SHARDS_A_JOB, SHARD_PHOTOS[0]), SHARD_PHOTOS[1])
        first = max((shard.number + 1 for shard in self.footer.shards), default=0)
        # A host's photos lie together, so that a slow one holds back few files.
        assigned = work.keep(f"""
            SELECT photo_id,
                ({first} + (row_number() OVER (ORDER BY {_HOST}, photo_id) - 1) // {size})::INTEGER
                AS shard FROM {self.rows} WHERE {due}""")
        admitted = f"""SELECT c.* REPLACE (coalesce(c.shard, a.shard) AS shard)
            FROM {self.rows} c LEFT JOIN {assigned} a USING (photo_id)"""
        # When all are admitted, the rows are read just once more, to be saved.
        self.rows = work.view(admitted) if condition == "true" else work.keep(admitted)

    def has_waiting(self) -> bool:
        return bool(self._work.value(f"SELECT EXISTS (FROM {self.rows} WHERE shard IS NULL)"))

    def keep_results_of_same_files(self) -> bool:
        """A file that was only copied or touched keeps its stamp. True if others have changed."""
        work = self._work
        restamped = work.keep(f"""SELECT photo_id, c.uri, r.stamp, r.sha256
            FROM {self.rows} c JOIN {self._results()} r USING (photo_id)
            WHERE c.stamp <> r.stamp AND NOT c.dropped""")
        read = moves.applied(moves.sha256, f"FROM {restamped}", work)
        same = work.keep(f"FROM {restamped} JOIN {read} USING (uri) WHERE answer = sha256")
        self.rows = work.view(f"""SELECT c.* REPLACE (coalesce(s.stamp, c.stamp) AS stamp)
            FROM {self.rows} c LEFT JOIN {same} s USING (photo_id)""")
        changed = f"FROM {restamped} ANTI JOIN {same} USING (photo_id)"
        return bool(work.value(f"SELECT EXISTS ({changed})"))

    def hosts(self, shards: list[int]) -> list[tuple[str, int, list[int]]]:
        """Each host of these saved shards, with its number of photos and their shards."""
        assert self.file
        return self._work.db.sql(f"""SELECT host, sum(photos)::BIGINT, list(shard ORDER BY shard)
            FROM (SELECT host, shard, count(*) AS photos
                FROM {self._work.open(self.file)} WHERE NOT dropped GROUP BY ALL)
            WHERE shard IN (SELECT unnest({shards})) GROUP BY host""").fetchall()

    def mark_copies(self) -> bool:
        """Whether the results showed anything new."""
        settled = copies.settled(self.rows, self._results(), self._work)
        self.rows = settled or self.rows
        return settled is not None

    def _results(self) -> str:
        assert self.store
        return stored_rows.digests(self.store, self.part, self._work)

    def save(self) -> None:
        """Nothing is written unless something has changed."""
        work, store, footer = self._work, self.store, self.footer
        assert store
        whole = work.keep(f"FROM {self.rows} ORDER BY shard")
        rows, self.rows = work.view(f"FROM {whole} WHERE shard IS NOT NULL"), whole
        footer.shards = self._described(rows)
        footer.has_secrets = work.value(f"SELECT EXISTS (FROM {rows} WHERE address IS NOT NULL)")
        public = f"SELECT * EXCLUDE (address) FROM {rows}"
        if not self._is_saved(rows):
            footer.version = uuid.uuid4().hex
            store.upload(self.part.catalogue, written := self._written(public))
            self.file, self.is_lost = written, False
        if footer.has_secrets:
            self.file = self._written(f"FROM {rows}")
            shutil.copyfile(self.file, footer.private_copy)

    def _is_saved(self, rows: str) -> bool:
        """The footer's digests cover all but `origin`."""
        if not self.file or self.footer != footer_of(pq.read_metadata(self.file)):
            return False
        work, total = self._work, "SELECT sum(hash(photo_id, origin)) FROM {}".format
        return bool(work.value(total(rows)) == work.value(total(work.open(self.file))))

    def _written(self, rows: str) -> Path:
        file = self._work.new_file()
        self._work.db.execute(f"""COPY (SELECT *, {_HOST} AS host FROM ({rows}))
            TO {literal(file)} (COMPRESSION zstd, ROW_GROUP_SIZE {SHARD_PHOTOS[1]}, KV_METADATA {{
                {parquet.NOTES_KEY}: {literal(self.footer.encoded())},
                {parquet.CHECKSUM_KEY}: '{parquet.BLANK_CHECKSUM}'}})""")
        parquet.seal(file)
        return file

    def _described(self, rows: str) -> list[Shard]:
        """A shard keeps its digest while its content is the same, whichever release compares."""
        work = self._work
        saved = f"FROM {work.open(self.file)}" if self.file else f"FROM {rows} WHERE false"
        both = work.view(f"""SELECT *, true AS is_new FROM {rows}
            UNION ALL BY NAME SELECT *, false AS is_new FROM ({saved})""")
        shown = [name for name in work.types(both) if name not in (*_UNSEEN_IN_RESULTS, "is_new")]
        content = f"hash({', '.join(map(identifier, shown))})::HUGEINT"
        found = work.db.sql(f"""SELECT shard, sum(if(is_new, 1, -1) * {content}) = 0,
                count(*) FILTER (is_new AND NOT dropped),
                count(*) FILTER (is_new AND dropped), count(duplicate_of) FILTER (is_new)
            FROM {both} GROUP BY shard""")
        shards = {shard.number: shard for shard in self.footer.shards}
        for number, is_same, photos, dropped, duplicates in found.fetchall():
            digest = shards[number].digest if is_same else uuid.uuid4().hex[:16]
            shards[number] = Shard(number, photos, digest, dropped, duplicates)
        return [shards[number] for number in sorted(shards)]
