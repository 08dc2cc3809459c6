"""The layout of a sweep's folder, and its record of how it was made."""

import json
from typing import Any

from anglecam_scale.errors import UsageError
from anglecam_scale.storage.store import Store

FORMAT_VERSION = 1
RECORD = "sweep.json"
CATALOGUE = "catalogue.parquet"
PHOTOS = "photos"
# It has no rows, and lets any reader open the table before the first shard lands.
COLUMNS_FILE = f"{PHOTOS}/columns.parquet"


def shard_file(shard: int) -> str:
    return f"{PHOTOS}/shard-{shard:06d}.parquet"


def photo_files(store: Store) -> list[str]:
    return [name for name in store.list(PHOTOS) if name.endswith(".parquet")]


def read_record(store: Store) -> dict[str, Any]:
    if not store.exists(RECORD):
        raise UsageError(f"{store.url} is not the output of a sweep: it has no {RECORD}.")
    try:
        record: dict[str, Any] = json.loads(store.read(RECORD))
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(
            f"{store.url}/{RECORD} was not written by a sweep, or is damaged. "
            "Restore it, or choose another folder."
        ) from None
    if version > FORMAT_VERSION:
        raise UsageError(f"{store.url} has format {version}. Upgrade anglecam-scale to open it.")
    return record


def write_record(store: Store, record: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2, default=str)
    store.write(RECORD, f"{text}\n".encode())
