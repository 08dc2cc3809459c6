"""Files made from an output for people to keep: where they go, and what they may replace."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.progress import warn
from anglecam_scale.storage.cached_files import sha256
from anglecam_scale.storage.filesystems import local_path
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import IsOurs, check_replaceable, for_writing, replacing
from anglecam_scale.tables.database import literal
from anglecam_scale.tables.spreadsheet import spreadsheet_safe, write_csv

Location = str | os.PathLike[str]

SIGNATURE = "anglecam-scale export"  # in the metadata of figures and Parquet files
_METADATA_BYTES = 1 << 20


def destination(store: Store, out: Location | None, default_name: str) -> Path:
    """By default inside the output, or in the working folder if that is on an object store."""
    if out is None:
        return for_writing(Path(store.url if store.is_local else ".", default_name))
    if path := local_path(os.fspath(out)):
        return for_writing(path)
    raise UsageError("--out must be on this machine. Write there, and upload the result.")


@contextmanager
def written(file: Path, is_ours: IsOurs) -> Iterator[Path]:
    """Yields a path to fill, which becomes `file`. `is_ours` sees the start of an earlier one."""
    with ExitStack() as stack:
        try:
            is_empty = file.is_file() and not file.stat().st_size
            check_replaceable(file, is_empty or is_ours)
            file.parent.mkdir(parents=True, exist_ok=True)
            unfinished = stack.enter_context(replacing(file))
            unfinished.touch()
        except OSError as error:
            problem = f"Cannot write {file}: {error.strerror}"
            raise UsageError(f"{problem}. Give another --out.") from None
        yield unfinished
        with suppress(OSError):  # with no receipt, the next run only keeps a copy too many
            _receipt(unfinished).touch()
        if not is_empty and file.is_file() and not _is_as_written(file):
            _set_aside(file)


def _receipt(file: Path) -> Path:
    """An empty file, named for content that we wrote. A signature would outlast a user's edit."""
    return cache_dir("written") / sha256(file)


def _is_as_written(file: Path) -> bool:
    with suppress(OSError):
        return _receipt(file).exists()
    return False


def _set_aside(file: Path) -> None:
    names = (file.with_stem(f"{file.stem}.kept-{number}") for number in itertools.count(1))
    kept = file.rename(next(name for name in names if not os.path.lexists(name)))
    warn(f"The earlier {file.name} may have been edited, so it is kept as {kept.name}.")


def is_signed(file: Path) -> bool:
    """Metadata stands at a file's start or near its end."""
    with suppress(OSError), file.open("rb") as opened:
        head = opened.read(_METADATA_BYTES)
        opened.seek(max(file.stat().st_size - _METADATA_BYTES, 0))
        return SIGNATURE.encode() in head + opened.read()
    return False


def save_parquet(answer: duckdb.DuckDBPyRelation, file: Path) -> Path:
    options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{writer: {literal(SIGNATURE)}}}"
    with written(file, is_signed(file)) as unfinished:
        answer.query("_answer", f"COPY _answer TO {literal(str(unfinished))} ({options})")
    return file


def save_csv(answer: duckdb.DuckDBPyRelation, file: Path) -> Path:
    """It replaces only a table that begins with the same columns."""
    start = ",".join(spreadsheet_safe(answer).columns[:3]).encode()
    with written(file, lambda head: head.startswith(start)) as unfinished:
        write_csv(answer, unfinished)
    return file
