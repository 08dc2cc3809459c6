"""The `exclude` command: photos by id, by observation, from a list or from a folder of labels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from anglecam_scale.errors import UsageError
from anglecam_scale.labels import unusable
from anglecam_scale.progress import count
from anglecam_scale.results import exclusions, outdated_fits, output
from anglecam_scale.results.connection import connect, explained_errors
from anglecam_scale.results.exclusions import Photo
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.url_secrets import without_folders
from anglecam_scale.tables.headers import opened_text, read_header
from anglecam_scale.tables.reading import MAX_SMALL_BYTES, lacking, user_table

MOST_IDS = 200_000
_PHOTO_COLUMNS = ("photo_id", "photo", "filename", "file", "uri", "url")
_COLUMNS = (*_PHOTO_COLUMNS, "observation_id", "reason")
# How else an id may be written: as in a report, as its address, or as a CSV file guards it.
_SPELLINGS = f"nfc_normalize(photo_id), {without_folders('photo_id')}, uri, chr(39) || photo_id"

Ids = str | int | Iterable[str | int]


@dataclass(frozen=True)
class Excluded:
    changed: int  # photos that this call excluded, or let back in
    total: int  # the rows of the view `exclusions` afterwards


class _Wish(NamedTuple):
    id: str
    is_observation: bool
    reason: str | None


def exclude(
    folder: str | os.PathLike[str],
    photo_ids: Ids = (),
    *,
    observations: Ids = (),
    from_file: str | os.PathLike[str] | None = None,
    reason: str | None = None,
    undo: bool = False,
) -> Excluded:
    """Takes photos and their copies out of every view or, with `undo`, lets them back in.

    `from_file` is a list, a table or a folder of labels. If any id is unknown, nothing changes.
    """
    store, file = Store(os.fspath(folder)), Path(from_file).expanduser() if from_file else None
    wishes = [_Wish(id_, False, reason) for id_ in _texts(photo_ids)]
    wishes += [_Wish(id_, True, reason) for id_ in _texts(observations)]
    labels = file if file and file.is_dir() else None
    if labels and undo:
        raise UsageError("To undo a verdict, change it in `label`, or give the photo's id.")
    wishes += _listed(file, reason) if file and not labels else []
    if not wishes and not labels:
        raise UsageError(f"{file or 'The call'} names no photo and no observation.")
    if len(wishes) > MOST_IDS:
        raise UsageError(
            f"One call takes {MOST_IDS:,} ids. To leave out a whole class of photos, use `keep` "
            "in a query."
        )
    with outdated_fits.unmentioned(), connect(store.url) as db, explained_errors():
        before = _total(db)
        found = _found(db, store, wishes) if wishes else []
    if undo:
        exclusions.restore(store, (photo for photo, _ in found))
    else:
        decisions = [
            exclusions.decision(x, w.reason, "exclude", w.is_observation) for x, w in found
        ]
        exclusions.add(store, decisions)
    if labels:
        unusable.apply_labels(store, labels)
    with connect(store.url) as db, explained_errors():
        after = _total(db)
    return Excluded(abs(after - before), after)


def _total(db: DuckDBPyConnection) -> int:
    return int(db.sql("SELECT count(*) FROM exclusions").fetchall()[0][0])


def _texts(ids: Ids) -> list[str]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):  # such as one of NumPy's integers
        return [str(ids)]
    return [str(id_) for id_ in ids]


def _listed(file: Path, reason: str | None) -> list[_Wish]:
    """A row with a photo means that photo, and one with only an observation all its photos."""
    if _is_bare(file):
        with opened_text(file, str(file)) as text:
            lines = [line.strip().strip('"') for line in text]
        return [_Wish(line, False, reason) for line in lines if line]
    with user_table(file, _COLUMNS) as table:
        photo = table.column(*_PHOTO_COLUMNS)
        observation, why = table.column("observation_id"), table.column("reason")
        if not (photo or observation):
            raise lacking(table, "photo_id or observation_id")
        rows = table.db.sql(
            f"""SELECT {table.label(photo)}, {table.label(observation)}, {table.text(why)}
            FROM {table.name} ORDER BY line::BIGINT"""
        ).fetchall()
    return [_Wish(id_ or of, not id_, own or reason) for id_, of, own in rows if id_ or of]


def _is_bare(file: Path) -> bool:
    """Whether it is text with an id a line, and no header."""
    if not file.is_file() or file.stat().st_size > MAX_SMALL_BYTES:
        return False  # for `user_table` to refuse
    header = read_header(file, str(file), _COLUMNS)
    is_text = header.separator and not header.sheet
    return bool(is_text) and not header.has(*_COLUMNS)


def _found(db: DuckDBPyConnection, store: Store, wishes: list[_Wish]) -> list[tuple[Photo, _Wish]]:
    record = output.read_record(store)
    parts = [x for x in output.PARTS.values() if x.record_in(record)] or [output.LIAD]
    tables = {output.LIAD: "photo_rows", output.MAIZE: "maize_rows"}
    db.execute(
        "CREATE TEMP VIEW swept AS "
        + "".join(
            f"SELECT '{x.actor}' AS actor, * FROM {tables[x]} UNION ALL BY NAME " for x in parts
        )
        + "SELECT NULL::VARCHAR AS sha256, NULL::VARCHAR AS duplicate_of WHERE false"
    )
    found: list[tuple[Photo, _Wish]] = []
    for is_observation, spellings in (
        (True, "observation_id"),
        (False, "photo_id"),
        (False, _SPELLINGS),
    ):
        done = {wish for _, wish in found}
        if due := [x for x in wishes if x.is_observation == is_observation and x not in done]:
            db.register("due", pa.table({"id": [x.id for x in due], "place": range(len(due))}))
            rows = db.sql(f"""SELECT DISTINCT place, {", ".join(Photo._fields)}
                FROM (SELECT *, unnest([{spellings}]) AS id FROM swept) JOIN due USING (id)
                ORDER BY ALL""")
            found += [(Photo(*photo), due[place]) for place, *photo in rows.fetchall()]
    done = {wish for _, wish in found}
    if unknown := [wish for wish in wishes if wish not in done]:
        raise _unknown(db, store, unknown)
    return found


def _unknown(db: DuckDBPyConnection, store: Store, wishes: list[_Wish]) -> UsageError:
    wish, others = wishes[0], len(wishes) - 1
    kind, other = ("observation", "photo") if wish.is_observation else ("photo", "observation")
    [(is_other, nearest, likeness)] = db.sql(
        f"""SELECT bool_or({other}_id = $id), arg_max({kind}_id, likeness), max(likeness)
        FROM (SELECT *, if(ends_with({kind}_id, '/' || $id), 1, jaro_winkler_similarity(
            lower({kind}_id), lower($id))) AS likeness FROM swept)""",
        params={"id": wish.id[:500]},
    ).fetchall()
    hint = (
        f"Did you mean {nearest!r}?"
        if (likeness or 0) > 0.85
        else f"The view `photos` lists each {kind}_id."
    )
    if is_other:
        hint = (
            "That is the id of a photo."
            if wish.is_observation
            else "For that observation, give --observation."
        )
    more = f", nor {count(others, 'more id')} of these" if others else ""
    return UsageError(
        f"{store.url} has no {kind} {wish.id[:200]!r}{more}, so nothing was changed.\n{hint}"
    )
