"""Which files of a table are the output's own, and whether they are still as they were written."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anglecam_scale.errors import UnavailableError
from anglecam_scale.progress import count
from anglecam_scale.results import parquet
from anglecam_scale.results.output import Part
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import replace_file

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Inspection:
    own: set[str]
    damaged: list[str]
    strays: list[str]  # such as the copies that Dropbox and macOS leave

    def stray_notes(self) -> list[str]:
        if not self.strays:
            return []
        return [
            f"Not read, since no sweep wrote them: {named(self.strays)}. "
            "Move them away before another program reads the folder."
        ]


def inspect(store: Store, part: Part, afresh: bool = False) -> Inspection:
    """A file is read only once for as long as it stays the same, unless `afresh`."""
    versions = store.versions(part.folder)
    own = [name for name in versions if part.owns(name)]
    known = set() if afresh else _known(store, part)
    unread = [name for name in own if (name, versions[name]) not in known]
    with ThreadPoolExecutor(8) as pool:
        intact = list(pool.map(lambda name: parquet.is_intact(store.read(name)), unread))
    damaged = [name for name, is_intact in zip(unread, intact, strict=True) if not is_intact]
    if unread:
        _remember(store, part, {name: versions[name] for name in own if name not in damaged})
    strays = [name for name in versions if ".parquet" in name and not part.owns(name)]
    return Inspection(set(own), damaged, strays)


def require_intact(store: Store, part: Part) -> Inspection:
    if (found := inspect(store, part)).damaged:
        raise damage(store, found.damaged)
    return found


def read_intact(store: Store, name: str) -> bytes:
    if not parquet.is_intact(content := store.read(name)):
        raise damage(store, [name])
    return content


def damage(store: Store, names: list[str]) -> UnavailableError:
    return UnavailableError(
        f"Damaged in {store.url}: {named(names)}.\n"
        "Restore a copy, or rerun the sweep, which makes it again."
    )


def vouch(store: Store, part: Part) -> None:
    """The writer has made or read every file. No machine need now download them to check them."""
    if not store.is_local:
        store.write(_vouched_name(part), json.dumps(store.versions(part.folder)).encode())


def named(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {count(more)} more" if more > 0 else "")


def _known(store: Store, part: Part) -> set[tuple[str, str]]:
    known: set[tuple[str, str]] = set()
    with suppress(OSError, ValueError, AttributeError):
        known |= json.loads(_memory(store, part).read_bytes()).items()
    with suppress(OSError, ValueError, AttributeError):
        known |= json.loads(store.read(_vouched_name(part))).items()
    return known


def _remember(store: Store, part: Part, versions: dict[str, str]) -> None:
    with suppress(OSError):
        replace_file(_memory(store, part), json.dumps(versions).encode())


def _memory(store: Store, part: Part) -> Path:
    return cache_entry(f"checked/{digest([store.url, part.folder])}.json", is_large=False)


def _vouched_name(part: Part) -> str:
    return f".checked-{part.folder}.json"
