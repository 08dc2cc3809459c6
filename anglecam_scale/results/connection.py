"""A DuckDB connection to a sweep's results, and its errors in users' words."""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from anglecam_scale.errors import UsageError
from anglecam_scale.progress import warn
from anglecam_scale.results import output, result_files, views_file
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.store import Store

EXAMPLE = 'Give SQL, such as "FROM by_species WHERE n_observations >= 10".'


def connect(folder: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views and macros of schemas/ over the results in `folder`."""
    store = Store(os.fspath(folder))
    script = views_file.script(store, portable=False)
    _check_files(store)
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,  # which would ask an outside host
            "temp_directory": str(cache_entry(f"spill/{os.urandom(8).hex()}", is_large=False)),
        }
    )
    db.execute("SET enable_progress_bar = false")
    if not store.is_local:
        db.register_filesystem(store.fs)
    with store.explained("read"):
        db.execute(script)
    for note in outdated_fit_notes(db):
        warn(note)
    return db


def outdated_fit_notes(db: duckdb.DuckDBPyConnection) -> list[str]:
    return [note for (note,) in db.sql("FROM stored.outdated_fits").fetchall()]


def _check_files(store: Store) -> None:
    record = output.read_record(store)
    for part in output.PARTS.values():
        found = result_files.require_intact(store, part)
        for note in found.stray_notes():
            warn(note)
        own = part.record_in(record) or {}
        if not own.get("settled", True):
            warn(
                "The sweep is not finished, so these results are provisional: "
                "photos may be missing, and copies of one picture may each count."
            )
        written = own.get("shards", 0)
        if lost := [name for name in map(part.shard_file, range(written)) if name not in found.own]:
            warn(f"Missing, until the sweep is run again: {result_files.named(lost)}.")


def view_names(db: duckdb.DuckDBPyConnection) -> list[str]:
    return [view for (view,) in db.sql("SHOW TABLES").fetchall()]


def view_hint(name: str, views: list[str]) -> str:
    """What someone who asked for a view that is not there may have meant, or nothing."""
    if name.lower().startswith("maize") and "maize" not in views:
        return " The maize views need a sweep with --actor maize."
    close = difflib.get_close_matches(name.lower(), views, n=1)
    return f" Did you mean {close[0]}?" if close else ""


@contextmanager
def explained_errors(db: duckdb.DuckDBPyConnection | None = None) -> Iterator[None]:
    """With `db`, a misspelt view gets a suggestion."""
    try:
        yield
    except duckdb.Error as error:
        raise UsageError(_explanation(error, db)) from None


def _explanation(error: duckdb.Error, db: duckdb.DuckDBPyConnection | None) -> str:
    message = str(error).partition("\n\nLINE")[0].strip()
    cause, *details = (line.strip() for line in message.splitlines() if line.strip())
    if view := re.search(r'Table with name "?(.+?)"? does not exist', cause):
        hint = view_hint(view[1], view_names(db)) if db else ""
        return f"There is no view {view[1]!r}.{hint}\nSHOW TABLES lists the views."
    if re.search(r'Referenced column "[^"]* [^"]*"', cause):
        return f"{cause}\nText goes in single quotes: species = 'Quercus robur'."
    if "UNNEST() can only" in cause:
        return f"{cause}\nA macro's groups go in braces: species_means({{season: season}})."
    if isinstance(error, duckdb.ParserException):
        return f"{cause}\n{EXAMPLE}"
    return f"{cause}\n{' '.join(details)}".strip()
