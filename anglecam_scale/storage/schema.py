"""The photos table, as schemas/photos.sql defines it."""

from functools import cache

import duckdb
import pyarrow as pa

from anglecam_scale.locations import SCHEMAS


@cache
def photo_schema() -> pa.Schema:
    with duckdb.connect() as db:
        db.execute((SCHEMAS / "photos.sql").read_text(encoding="utf-8"))
        return db.table("photo_rows").to_arrow_table().schema
