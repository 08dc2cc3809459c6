"""The part of the cache that has a size. Beyond it, what was used longest ago is dropped.

A process lists the entries that it asks for in a file, beside a lock that ends with the process.
Nothing that a live process has listed is dropped.
"""

import atexit
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.storage.cached_files import digest_file

DEFAULT_GB = 20
_HEX = "[0-9a-f]{16,64}"
# Only these can be fetched or built again. They go by name, since ANGLECAM_CACHE may be a folder
# that holds other things too.
_ENTRIES = {
    "activations": _HEX,
    "checked": rf"{_HEX}\.json",
    "collar-renders": r"[\w-]+",
    "depth": _HEX,
    "engines": _HEX,
    "explorer": _HEX,
    "gbif-downloads": r"[\w-]+\.zip",
    "open-data": _HEX,
    "registry": "[0-9a-f]{64}",  # copies; the registry itself lies elsewhere
    "screen-features": _HEX,
    "screen-renders": r"[\w-]+",
    "spill": _HEX,
    "weights": r"(?!04d27f34)[0-9a-f]{64}\.safetensors",  # offline, users put DINOv2 here by hand
}
_USERS, _DROPPED = "in-use", "in-use/dropped"


class _Entry(NamedTuple):
    used: float
    size: int
    name: str


def cache_entry(name: str, is_large: bool = True) -> Path:
    """The place of a file or folder, which nothing drops until this process ends.

    Room is made before a large one is first written, and again when the process ends.
    """
    path = cache_dir(name.partition("/")[0]).parent / name
    limit = _limit_bytes()
    with suppress(OSError):  # in a cache that cannot be written, nothing is dropped either
        user = _user(cache_dir(_USERS), os.getpid())
        user.trims_at_exit |= is_large
        if user.take(name) and is_large and not path.exists():
            _trim(path.parents[1], limit)
    return path


def cache_folder(name: str) -> Path:
    (folder := cache_entry(name)).mkdir(exist_ok=True)
    return folder


def _limit_bytes() -> float:
    given = os.environ.get("ANGLECAM_CACHE_GB", "").strip()
    with suppress(ValueError):
        if (gigabytes := float(given or DEFAULT_GB)) >= 0:
            return gigabytes * 1e9
    raise UsageError(f"ANGLECAM_CACHE_GB is {given!r}. Set it to a number of gigabytes, like 50.")


class _User:
    """This process, in one cache."""

    def __init__(self, folder: Path, pid: int) -> None:
        self._root, self._pid, self.trims_at_exit = folder.parent, pid, False
        self._list, self._names = folder / f"{uuid.uuid4().hex}.txt", set[str]()
        self._alive = FileLock(self._list.with_suffix(".lock"), thread_local=False)
        with _turn(self._root):
            self._alive.acquire()
        atexit.register(self._leave)

    def take(self, name: str) -> bool:
        """Whether it is new to this process."""
        if name in self._names:
            return False
        with _turn(self._root), self._list.open("a", encoding="utf-8") as names:
            names.write(f"{name}\n")
        self._names.add(name)
        _touch(self._root / name)
        return True

    def _leave(self) -> None:
        if self._pid != os.getpid() or not self._list.exists():  # a fork, or an emptied cache
            return
        for name in list(self._names):
            _touch(self._root / name)
        with suppress(OSError, UsageError):
            if self.trims_at_exit:
                _trim(self._root, _limit_bytes())
            with _turn(self._root):
                self._alive.release()
                _forget(self._list.with_suffix(".lock"))


@cache
def _user(folder: Path, pid: int) -> _User:
    return _User(folder, pid)


def _turn(root: Path) -> FileLock:
    """Nothing can be taken between the moment when it is found unused and when it is dropped."""
    return FileLock(root / _USERS / "turn")


def _touch(path: Path) -> None:
    """A file keeps the time when it was written. Any listing would count as a folder's use."""
    with suppress(OSError):
        now = time.time_ns()
        os.utime(path, ns=(now, now if path.is_dir() else path.stat().st_mtime_ns))


def _last_used(path: Path) -> float:
    return path.stat().st_mtime if path.is_dir() else path.stat().st_atime


def _forget(lock: Path) -> None:
    lock.with_suffix(".txt").unlink(missing_ok=True)
    lock.unlink(missing_ok=True)


def _trim(root: Path, limit: float) -> None:
    """An entry is first moved aside, so that nobody finds half of it."""
    entries, dropped = sorted(_entries(root)), root / _DROPPED
    excess = sum(entry.size for entry in entries) - limit
    with _turn(root):
        in_use = set(_names_in_use(root))
        for entry in (entry for entry in entries if entry.name not in in_use):
            if excess <= 0:
                break
            with suppress(OSError):  # Windows refuses to move what is open
                (aside := dropped / uuid.uuid4().hex).mkdir(parents=True)
                if (path := root / entry.name).exists():  # else another run was quicker
                    path.rename(aside / path.name)
                excess -= entry.size
                digest_file(path).unlink(missing_ok=True)
        doomed = list(dropped.glob("*"))
    for aside in doomed:
        shutil.rmtree(aside, ignore_errors=True)


def _names_in_use(root: Path) -> Iterator[str]:
    for lock in (root / _USERS).glob("*.lock"):
        try:
            with FileLock(lock, blocking=False):
                pass
            _forget(lock)  # its process was killed
        except OSError:  # which includes a timeout, and another person's lock
            with suppress(FileNotFoundError):
                yield from lock.with_suffix(".txt").read_text("utf-8").splitlines()


def _entries(root: Path) -> Iterator[_Entry]:
    for kind, pattern in _ENTRIES.items():
        for path in (root / kind).glob("*"):
            with suppress(OSError):
                if re.fullmatch(pattern, path.name) and not path.is_symlink():
                    yield _Entry(_last_used(path), _size(path), f"{kind}/{path.name}")


def _size(path: Path | os.DirEntry[str]) -> int:
    with suppress(OSError):  # it may be changing
        if path.is_symlink() or not path.is_dir():
            return 0 if path.is_symlink() else path.stat().st_size
        with os.scandir(path) as inside:
            return sum(map(_size, inside))
    return 0
