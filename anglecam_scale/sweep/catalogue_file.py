"""A saved catalogue, read one shard at a time."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


class CatalogueFile:
    def __init__(self, file: Path) -> None:
        self._file = pq.ParquetFile(file)
        metadata, column = self._file.metadata, self._file.schema.names.index("shard")
        self._groups: dict[int, list[int]] = {}
        for group in range(metadata.num_row_groups):
            span = metadata.row_group(group).column(column).statistics
            for shard in range(span.min, span.max + 1):
                self._groups.setdefault(shard, []).append(group)

    @property
    def shards(self) -> list[int]:
        return sorted(self._groups)

    def rows(self, shard: int, columns: list[str] | None = None) -> pa.Table:
        wanted = columns and [*columns, "shard"]
        rows = self._file.read_row_groups(self._groups.get(shard, []), wanted, use_threads=False)
        # Sorted by shard, so a slice does it.
        start, stop = rows["shard"].to_numpy().searchsorted([shard, shard + 1])
        return rows.slice(start, stop - start)
