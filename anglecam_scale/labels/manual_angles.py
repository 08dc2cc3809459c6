"""A table of leaf angles that were measured by hand, in ImageJ or any other way."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from anglecam_scale.errors import UsageError
from anglecam_scale.imaging.formats import SUFFIXES
from anglecam_scale.maize.trials.layout import leaf_number_of
from anglecam_scale.progress import warn
from anglecam_scale.tables import cells
from anglecam_scale.tables.headers import read_header
from anglecam_scale.tables.reading import Table, lacking, user_table

Zero = Literal["stem", "horizontal"]  # what an angle is measured from

RANGES: dict[Zero, tuple[int, int]] = {"stem": (0, 180), "horizontal": (-90, 90)}
_PHOTO = ("filename", "photo_id", "file", "photo", "image", "label")
_NAMED = {zero: (f"angle_from_{zero}_deg", f"angle_from_{zero}", f"from_{zero}") for zero in RANGES}
_PLAIN = ("angle", "angle_deg", "leaf_angle", "leaf_angle_deg")
_ANGLE = [*_PLAIN, *(name for names in _NAMED.values() for name in names)]
_LEAF = ("leaf_number", "leaf", "leaf_position")
_KNOWN = [*_PHOTO, *_ANGLE, *_LEAF]
_SUMMARY_ROWS = "('Mean', 'SD', 'Min', 'Max')"  # from ImageJ's Summarize
_SUFFIX = re.compile(rf"(?i).*({'|'.join(map(re.escape, SUFFIXES))})")

Subject = str | tuple[str, int]  # a photo's name as written, and the leaf's number if one is given
Angles = dict[Zero, dict[Subject, list[float]]]
_Reading = tuple[str, str | None, Zero, float]  # photo, leaf, zero and angle


def has_angles(file: Path) -> bool:
    return file.is_file() and read_header(file, str(file), _KNOWN).has(*_ANGLE)


def read_manual_angles(file: Path, asked: Zero | None) -> Angles:
    with user_table(file, _KNOWN) as table:
        if not (photo := table.column(*_PHOTO)):
            if table.column("angle") and "" in table.names.values():
                raise UsageError(
                    f"{file} does not say which photo each angle is of. In ImageJ, tick "
                    "Display label under Analyze > Set Measurements."
                )
            raise lacking(table, "filename or Label")
        is_imagej = photo == table.column("label")
        if is_imagej:
            table.leave_out(f"{photo} IN {_SUMMARY_ROWS}", "as ImageJ's summary")
        named = {zero: c for zero in RANGES if (c := table.column(*_NAMED[zero]))}
        plain = None if named else table.column(*_PLAIN)
        if plain and is_imagej:
            found = _imagej(table, photo, plain, asked)
        else:
            found = _columns(table, photo, _chosen(table, named, plain, asked))
    angles: Angles = {}
    for name, leaf, zero, angle in found:
        number = leaf_number_of(leaf or "")
        subject = name if number is None else (name, number)
        angles.setdefault(zero, defaultdict(list))[subject].append(angle)
    if not angles:
        raise UsageError(f"No row of {file} has an angle. Add a row a photo.")
    return angles


def _chosen(
    table: Table, named: dict[Zero, str], plain: str | None, asked: Zero | None
) -> dict[Zero, str]:
    if plain and not asked:
        raise UsageError(
            f"{table.shown} does not say what {table.names[plain]} is measured from. "
            "Add --angle stem or --angle horizontal."
        )
    chosen = {asked: column} if asked and (column := plain or named.get(asked)) else named
    if not chosen or (asked and asked not in chosen):
        raise lacking(table, " or ".join(_NAMED[z][0] for z in RANGES if asked in (z, None)))
    return chosen


def _columns(table: Table, photo: str, columns: dict[Zero, str]) -> list[_Reading]:
    return [
        (name, leaf, zero, angle)
        for zero, column in columns.items()
        for name, leaf, angle in _rows(table, photo, cells.within(table, column, *RANGES[zero]))
    ]


def _imagej(table: Table, label: str, column: str, asked: Zero | None) -> list[_Reading]:
    """A line has a length, and a signed angle from the right. The angle tool gives 0 to 180."""
    angle, length = cells.within(table, column, -180, 180), table.column("length")
    has_length = f"{cells.unchecked(table, length)} > 0" if length else "NULL"
    is_line = f"{angle} < 0 OR coalesce({has_length}, min({angle}) OVER () < 0)"
    rows = _rows(table, label, angle, is_line)
    lines = [degrees for *_, degrees, line in rows if line]
    if lines and asked == "stem":
        raise UsageError(
            f"{table.shown} holds ImageJ's lines, whose angles are from the horizontal. "
            "Leave out --angle, or measure with the angle tool."
        )
    if len(lines) < len(rows) and not asked:
        warn("ImageJ's angles are read as from the stem. If not, add --angle horizontal.")
    if drooping := sum(degrees < 0 for degrees in lines):
        warn(
            f"Lines that point down: {drooping:,}. They count as drooping leaves, "
            "since a line is taken to start at the collar."
        )
    return [
        (_title(name), leaf, "horizontal", math.degrees(math.asin(math.sin(math.radians(degrees)))))
        if line or asked == "horizontal"
        else (_title(name), leaf, "stem", degrees)
        for name, leaf, degrees, line in rows
    ]


def _title(label: str) -> str:
    """ImageJ writes TITLE, TITLE:SELECTION, or STACK:SELECTION:SLICE for a stack of photos."""
    parts = label.split(":")
    files = [part for part in parts if _SUFFIX.fullmatch(part)]
    names = [part for part in parts if not re.fullmatch(r"\d{4,5}(-\d{4,5}){1,2}(-\d+)?", part)]
    return (files or names or parts)[-1]


def _rows(table: Table, photo: str, angle: str, *others: str) -> list[Any]:
    table.leave_out(f"{table.text(photo)} IS NULL AND {angle} IS NOT NULL", "for naming no photo")
    leaf = table.column(*_LEAF)
    cells = ", ".join([table.label(photo), table.label(leaf) if leaf else "NULL", angle, *others])
    return table.db.sql(f"SELECT {cells} FROM {table.name} WHERE {angle} IS NOT NULL").fetchall()
