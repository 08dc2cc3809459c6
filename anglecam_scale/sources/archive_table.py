"""One table of a Darwin Core Archive, loaded into DuckDB with every row accounted for."""

import csv
import io
import shutil
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import duckdb

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.sources.archive_files import ArchiveFiles
from anglecam_scale.sources.archive_layout import Field, TableLayout
from anglecam_scale.sources.database import identifier, literal
from anglecam_scale.sources.source import Request
from anglecam_scale.sources.staging import unique_name
from anglecam_scale.sources.tables import file_pattern

CHUNK_CHARACTERS = 1 << 22
LONGEST_LINE_BYTES = 1 << 23


def load_table(
    files: ArchiveFiles, layout: TableLayout, terms: Mapping[str, Sequence[str]], request: Request
) -> str:
    """The name of a table of text: `id`, and for each of `terms` the first of its values."""
    columns = [f"{_cell(Field(layout.id_index, None))} AS id"]
    for ours, names in terms.items():
        cells = [_cell(layout.fields[name]) for name in names if name in layout.fields]
        columns.append(f"coalesce({', '.join([*cells, 'NULL::VARCHAR'])}) AS {identifier(ours)}")
    table = unique_name("archive")
    request.db.execute(
        f"CREATE TABLE {table} (id VARCHAR, {', '.join(f'{identifier(t)} VARCHAR' for t in terms)})"
    )
    for location in layout.files:
        request.say(f"Reading {location}")
        copy = request.scratch / unique_name("table")
        try:
            _unpack(files, files.beside_meta(location), layout, copy)
            _insert(table, columns, copy, layout, f"{location} in {files.shown}", request)
        finally:
            copy.unlink(missing_ok=True)
    return table


def _cell(field: Field) -> str:
    value = "NULL" if field.index is None else f"nullif(trim(c{field.index}), '')"
    return f"coalesce({value}, {literal(field.default)})" if field.default else value


def _unpack(files: ArchiveFiles, name: str, layout: TableLayout, copy: Path) -> None:
    """As valid UTF-8 with one kind of line end, since DuckDB reads nothing else whole."""
    if (size := files.size(name)) > shutil.disk_usage(copy.parent).free:
        raise UnavailableError(
            f"{name} in {files.shown} unpacks to {size / 1e9:,.1f} GB, more than is free in "
            f"{copy.parent}. Free some space, then rerun."
        )
    encoding = "utf-8-sig" if layout.encoding == "utf-8" else layout.encoding
    in_place_of_return = "\n" if layout.line_end == "\r" else ""
    with files.open(name) as raw, copy.open("w", encoding="utf-8", newline="") as target:
        text = io.TextIOWrapper(raw, encoding, errors="replace", newline="")
        while chunk := text.read(CHUNK_CHARACTERS):
            target.write(chunk.replace("\r", in_place_of_return).replace("\0", ""))


def _insert(
    table: str, columns: list[str], copy: Path, layout: TableLayout, shown: str, request: Request
) -> None:
    db, rejects = request.db, unique_name("rejects")
    # Without quoting a bad line harms no other. With it, one stray quote can swallow many.
    on_bad_line = (
        ""
        if layout.quote
        else f", store_rejects = true, rejects_table = '{rejects}', rejects_scan = '{rejects}_scan'"
    )
    if not (width := _width(copy, layout, shown)):
        return
    try:
        [(read,)] = db.execute(
            f"""INSERT INTO {table} SELECT {", ".join(columns)} FROM read_csv($file,
                columns = { ({f"c{index}": "VARCHAR" for index in range(width)}) },
                delim = $separator, quote = $quote, escape = $quote, skip = $skip, header = false,
                auto_detect = false, max_line_size = {LONGEST_LINE_BYTES},
                buffer_size = {4 * LONGEST_LINE_BYTES} {on_bad_line})""",
            {
                "file": file_pattern(copy),
                "separator": layout.separator,
                "quote": layout.quote,
                "skip": layout.header_lines,
            },
        ).fetchall()
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        fault = str(error).splitlines()[0].partition(": ")[2]
        raise _mismatch(shown, fault) from None
    if layout.quote:
        return
    [(bad, first)] = db.sql(f"SELECT count(DISTINCT line), min(line) FROM {rejects}").fetchall()
    fault = f"{bad:,} lines do not have {width} columns, the first being line {first}"
    if bad > read:
        raise _mismatch(shown, fault)
    if bad:
        request.warn(f"{shown}: {fault}. They are left out.")


def _width(copy: Path, layout: TableLayout, shown: str) -> int:
    """The columns of the first line that has all that meta.xml names. 0 for an empty table."""
    indexes = [layout.id_index, *(field.index for field in layout.fields.values())]
    needed = 1 + max((index for index in indexes if index is not None), default=0)
    with copy.open(encoding="utf-8", newline="\n") as file:
        lines = list(islice(iter(lambda: file.readline(LONGEST_LINE_BYTES), ""), 20))
    if not any(line.strip() for line in lines[layout.header_lines :]):
        return 0
    try:
        rows = (
            csv.reader(lines, delimiter=layout.separator, quotechar=layout.quote)
            if layout.quote
            else (line.split(layout.separator) for line in lines)
        )
        return next((len(row) for row in rows if len(row) >= needed), needed)
    except (csv.Error, TypeError) as error:
        raise _mismatch(shown, str(error)) from None


def _mismatch(shown: str, fault: str) -> UsageError:
    return UsageError(
        f"{shown} is not laid out as meta.xml says ({fault}).\n"
        "Download the archive again, and do not save its files from a spreadsheet."
    )
