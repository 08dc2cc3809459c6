"""Which photos have results, and the commits that add to them. Only the driver writes."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable

import pyarrow as pa

from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import shard_files
from anglecam_scale.sweep.catalogue import Catalogue
from anglecam_scale.sweep.catalogue_file import CatalogueFile

COMMIT_EVERY_S = 60  # the most work that a kill can cost, however large or slow a shard is


class Ledger:
    def __init__(self, store: Store, catalogue: Catalogue) -> None:
        self._store, self.catalogue_path = store, catalogue.file
        self.shards = {shard.number: shard for shard in catalogue.shards()}
        self._file = CatalogueFile(catalogue.file) if catalogue.file else None
        self._tallies = shard_files.tallies(store, list(self.shards.values()))
        self._unsaved: defaultdict[int, list[pa.Table]] = defaultdict(list)
        self._awaited: Counter[int] = Counter()
        self._saved_at = time.monotonic()

    def counts(self) -> Counter[str]:
        return sum((Counter(tally.counts) for tally in self._tallies.values()), Counter())

    def left(self, retried: frozenset[str]) -> dict[int, int]:
        """How many photos each unfinished shard has still to do."""
        left = {n: self._tallies[n].left(shard, retried) for n, shard in self.shards.items()}
        return {number: photos for number, photos in left.items() if photos}

    def outdated(self) -> list[int]:
        """Shards whose files say something else of their photos than a commit now would."""
        digests = shard_files.digests(self._store, list(self.shards.values()))
        return [n for n, digest in digests.items() if self._tallies[n].digest not in ("", digest)]

    def update_files(self, say: Callable[[str], None]) -> None:
        outdated = self.outdated()
        for done, number in enumerate(outdated):
            say(f"Updating earlier results: {done:,} of {len(outdated):,} files")
            self._commit(number)

    def expect(self, photos_by_shard: dict[int, int]) -> None:
        self._awaited = Counter(photos_by_shard)
        self._saved_at = time.monotonic()

    def add(self, shard: int, results: pa.Table) -> None:
        self._unsaved[shard].append(results)
        self._awaited[shard] -= len(results)
        if self._awaited[shard] <= 0:
            self._commit(shard)
        if time.monotonic() - self._saved_at > COMMIT_EVERY_S:
            self.commit_all()

    def commit_all(self) -> None:
        for shard in list(self._unsaved):
            self._commit(shard)
        self._saved_at = time.monotonic()

    def _commit(self, number: int) -> None:
        assert self._file
        listed, new = self._file.rows(number), self._unsaved.pop(number, [])
        self._tallies[number] = shard_files.commit(self._store, self.shards[number], listed, new)
