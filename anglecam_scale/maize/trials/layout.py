"""A field layout, and with it the place of each photo in the trial."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from anglecam_scale.errors import UsageError
from anglecam_scale.maize.trials.photo_paths import (
    beginnings,
    field_book_name,
    folder_labels,
    name_key,
    name_keys,
    path_of,
)
from anglecam_scale.progress import warn
from anglecam_scale.tables.reading import Table, lacking, user_table

_UNIT_IDS = ("unique_id", "plot_id", "observation_unit_name", "plot_name")
_FILE_NAMES = ("filename", "file", "photo", "image")
# Each label, with the names that stand in for it.
LABELS = {
    "trial": ("experiment", "environment", "study_name", "location", "site"),
    "plot": ("plot_number", "plot_no", *_UNIT_IDS),
    "plant": ("plant_id", "plant_number", "plant_no"),
    "leaf_position": ("leaf", "leaf_number"),
    "genotype": (
        *("germplasm_name", "accession_name", "accession", "variety", "cultivar", "hybrid"),
        *("inbred", "seed_name", "line", "entry", "pedigree"),
    ),
    "replicate": ("rep", "replication", "rep_number"),
    "block": ("block_number",),
    "field_row": ("row", "row_number"),
    "field_column": ("column", "col", "col_number", "range"),
    "treatment": (),
}
_NAMES = [*LABELS, *(name for names in LABELS.values() for name in names), *_FILE_NAMES]

Labels = dict[str, str]


def leaf_number_of(position: str) -> int | None:
    """As `_leaf_number` in schemas/maize_views.sql reads it."""
    found = re.fullmatch(r"(?i)(?:(?:leaf|l)[-_ =]?)?([0-9]{1,9})(?:\.0)?", position)
    return int(found[1]) if found else None


class Layout(BaseModel):
    by_file: bool = False  # or else by plot
    rows: dict[str, Labels] = {}

    def labels(self, uri: str, listed: Mapping[str, str | None]) -> dict[str, Any]:
        """The layout wins over what a manifest `listed`, and that over names and folders."""
        photo = path_of(uri)
        named = field_book_name(photo)
        found: dict[str, Any] = folder_labels(photo)
        if named:
            found |= {"plot": named.plot, "named_on": named.taken_on}
        found |= {label: value for label, value in listed.items() if value}
        key = self._key(photo, listed.get("plot"))
        return found if key is None else found | self.rows[key]

    def check(self, photos: Iterable[tuple[str, str | None]], shown: str) -> None:
        """Warns of photos that have no row. Each is a URI and the plot that its manifest gave."""
        owners: dict[str, str] = {}
        missed, first_missed = 0, ""
        for uri, plot in photos:
            if (key := self._key(path_of(uri), plot)) is None:
                missed, first_missed = missed + 1, first_missed or uri
            elif owners.setdefault(key, uri) != uri and self.by_file:
                raise UsageError(
                    f"{key} in {shown} could be {owners[key]} or {uri}. Write its folder too."
                )
        if not owners:
            raise UsageError(
                f"No photo is in {shown}: it has {next(iter(self.rows))!r}, and a photo is named "
                f"{path_of(first_missed).name!r}.\nGive plots as the names do, or add a column "
                "filename."
            )
        if missed:
            warn(f"Photos not in {shown}: {missed:,}, such as {first_missed}.")

    def _key(self, photo: PurePosixPath, listed_plot: str | None) -> str | None:
        if not self.rows:
            return None
        if self.by_file:
            keys = name_keys(photo)
        elif listed_plot:
            keys = [name_key(listed_plot)]
        else:
            named = field_book_name(photo)
            plots = named.possible_plots if named else [photo.stem, *beginnings(photo.stem)]
            # In a plot's folder, 1.jpg is a photo's number.
            folders = [folder_labels(photo).get("plot", ""), photo.parent.name]
            keys = [name_key(plot) for plot in (plots if named else [*folders, *plots])]
        return next((key for key in keys if key in self.rows), None)


def read_layout(file: Path) -> Layout:
    with user_table(file, _NAMES) as table:
        columns = {label: table.column(label, *others) for label, others in LABELS.items()}
        by_file = table.column(*_FILE_NAMES)
        if not (key := by_file or table.column(*_UNIT_IDS) or columns["plot"]):
            raise lacking(table, "plot or filename")
        if not (by_file or columns["plant"]):
            columns["plot"] = key  # plot numbers start again in each trial, and ids do not
        found = {label: column for label, column in columns.items() if column}
        if set(found.values()) <= {key}:
            raise lacking(table, "genotype, replicate or leaf_position")
        for column in found.values():
            is_error = f"regexp_full_match({table.verbatim(column)}, '#[A-Z/0]+[!?]')"
            table.refuse(column, is_error, "That is a spreadsheet's error. Correct the cell.")
        _warn_of_readings(table, found, key)
        table.leave_out(f"{table.label(key)} IS NULL", f"for having no {table.names[key]}")
        table.leave_out_repeats(key)
        layout = Layout(by_file=bool(by_file), rows=_rows(table, key, found))
    _warn_of_lookalikes(layout, str(file))
    if not layout.rows:
        raise UsageError(f"{file} has column names but no rows. Add a row a plot.")
    return layout


def _warn_of_readings(table: Table, found: dict[str, str], key: str) -> None:
    renamed = [
        f"{table.names[column]} as {label}"
        for label, column in found.items()
        if table.column(label) != column
    ]
    used = {key, *found.values()}
    unused = [name for column, name in table.names.items() if name and column not in used]
    for verb, names in (("reading", renamed), ("not using", unused)):
        if names:
            warn(f"{table.shown}: {verb} {', '.join(names)}.")


def _warn_of_lookalikes(layout: Layout, shown: str) -> None:
    """A slip of the keyboard would otherwise split a genotype in two unnoticed."""
    spellings: dict[tuple[str, str], str] = {}
    warnings = {}
    for label, value in (item for row in layout.rows.values() for item in row.items()):
        first = spellings.setdefault((label, name_key(value).replace(" ", "").rstrip(".")), value)
        if first != value:
            warnings[label] = f"{shown}: {first!r} and {value!r} count as different in {label}."
    for warning in warnings.values():
        warn(warning)


def _rows(table: Table, key: str, found: dict[str, str]) -> dict[str, Labels]:
    cells = ", ".join(map(table.label, [key, *found.values()]))
    rows: dict[str, Labels] = {}
    read = table.db.sql(f"SELECT line, {cells} FROM {table.name} ORDER BY line::BIGINT")
    for line, name, *values in read.fetchall():
        row = rows.setdefault(name_key(name), {})
        for label, value in zip(found, values, strict=True):
            if value and row.setdefault(label, value) != value:
                raise UsageError(
                    f"{table.shown}, {table.row_word} {line}: {name} has the {label} {value!r}, "
                    f"but {row[label]!r} further up.\nKeep one row a plot, or give each photo "
                    "a row under a column filename."
                )
    return rows
