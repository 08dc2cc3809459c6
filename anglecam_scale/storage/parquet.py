"""A table of results as the bytes of one Parquet file."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

# To read any row of such a column, a reader would first have to unpack its whole dictionary.
_SELDOM_REPEATED = {
    *("photo_id", "uri", "observation_id", "observer", "attribution", "stamp"),
    *("latitude", "longitude", "view_score", "pitch_deg", "mean_angle_deg", "liad"),
}


def encoded(table: pa.Table) -> bytes:
    """Small pages and their index let a query for one species skip most of a sorted file."""
    pq.write_table(
        table,
        file := io.BytesIO(),
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in _SELDOM_REPEATED],
        max_rows_per_page=1024,
        write_page_index=True,
    )
    return file.getvalue()
