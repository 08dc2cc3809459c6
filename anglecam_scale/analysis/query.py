"""SQL over a sweep's results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.storage import views_file
from anglecam_scale.storage.store import Store


def connect(folder: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views and macros of schemas/ over the results in `folder`."""
    store = Store(os.fspath(folder))
    script = views_file.script(store, movable=False)
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,  # which would ask an outside host
            "temp_directory": str(cache_dir("spill") / str(os.urandom(8).hex())),
        }
    )
    db.execute("SET enable_progress_bar = false")
    if not store.is_local:
        db.register_filesystem(store.fs)
    with store.explained("read"):
        db.execute(script)
    return db


def query(folder: str | os.PathLike[str], sql: str) -> duckdb.DuckDBPyRelation:
    """The answer as a DuckDB relation: `.pl()` makes it a Polars frame, `.fetchall()` tuples."""
    db = connect(folder)
    with explained_errors():
        answer = db.sql(sql)
    return answer if answer is not None else db.sql("SELECT true AS done")


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        message = str(error).partition("\n\nLINE")[0].strip()
        if "Table with name" in message:
            message = message.partition("\n")[0] + "\nSHOW TABLES lists the views."
        raise UsageError(message) from None
