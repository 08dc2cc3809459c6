"""SQL over a sweep's results."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from anglecam_scale.errors import UsageError
from anglecam_scale.locations import SCHEMAS, cache_dir
from anglecam_scale.sources.database import literal
from anglecam_scale.storage import output
from anglecam_scale.storage.store import Store


def connect(folder: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views of schemas/views.sql over the results in `folder`."""
    store = Store(os.fspath(folder))
    record = output.read_record(store)
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,  # which would ask an outside host
            "temp_directory": str(cache_dir("spill") / str(os.urandom(8).hex())),
        }
    )
    db.execute("SET enable_progress_bar = false")
    if not store.is_local:
        db.register_filesystem(store.fs)
    files = literal(f"{glob.escape(store.url)}/{output.PHOTOS}/*.parquet")
    # Matching columns by name reads every footer. Only users' own columns can differ, and only
    # while a run is adding one.
    by_name = record.get("has_own_columns", False)
    with store.explained("read"):
        db.execute(
            f"""CREATE VIEW photo_rows AS
            FROM read_parquet({files}, union_by_name = {by_name}, hive_partitioning = false)"""
        )
    db.execute((SCHEMAS / "views.sql").read_text(encoding="utf-8"))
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
