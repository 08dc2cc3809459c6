"""Adds a source's photos to the catalogue's, so that each photo has one row."""

from duckdb.sqltypes import BOOLEAN, VARCHAR

from anglecam_scale.sources.database import identifier, literal
from anglecam_scale.sources.source import EXTRA_PREFIX, RECORD_COLUMNS, Source
from anglecam_scale.storage.filesystems import local_path
from anglecam_scale.sweep.intake import origin
from anglecam_scale.sweep.workspace import Workspace

# `origin` is the location of the source that describes the photo. `shard` is null until admitted.
COLUMNS = {
    **RECORD_COLUMNS,
    "source": "VARCHAR",
    "origin": "VARCHAR",
    "dropped": "BOOLEAN",
    "shard": "INTEGER",
}
_CREDIT = ("observer", "licence", "attribution", "dataset_key")


def merge(old: str, new: str, source: Source, refreshed: bool, work: Workspace) -> str:
    """`refreshed` says that `new` has a row for each photo of `old` that the source still has."""
    given = work.types(new)
    extras = _extra_columns(work.types(old), given)
    is_first = not work.value(f"SELECT EXISTS (FROM {old})")
    if not is_first:
        if "stamp" in given:
            new = _with_distinct_file_ids(old, new, source, work)
        if "observation_id" in given and not source.complete:
            new = _with_known_observation_ids(old, new, source, work)

    kind = literal(source.kind)
    # The first kind of source to list a photo keeps describing it, so that runs in turn do not
    # flip its names back and forth. A monthly snapshot outranks the rest, and a folder knows least.
    takes_over = f"""n.photo_id IS NOT NULL AND (o.photo_id IS NULL OR o.dropped
        OR o.source IN ({kind}, 'folder') OR {source.complete})"""
    dropped = "false"
    if source.complete and refreshed:
        dropped = f"o.origin IN (FROM {_superseded_origins(old, new, source, work)})"
    columns = {
        "photo_id": "coalesce(o.photo_id, n.photo_id)",
        "source": f"if({takes_over}, {kind}, o.source)",
        "origin": f"if({takes_over}, {literal(origin(source))}, o.origin)",
        "dropped": f"n.photo_id IS NULL AND (o.dropped OR {dropped})",
        "shard": "o.shard",
    }
    for name in RECORD_COLUMNS.keys() - columns.keys():
        if name not in given:
            columns[name] = f"o.{name}"
        elif name in ("uri", "stamp") and "stamp" in given:
            # A file that has gone keeps its stamp, and so its result.
            columns[name] = f"coalesce(n.{name}, o.{name})"
        else:
            kept = f"coalesce(o.{name}, n.{name})" if name in _CREDIT else f"o.{name}"
            columns[name] = f"if({takes_over}, n.{name}, {kept})"
    ordered = {name: columns[name] for name in COLUMNS} | extras
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in ordered.items())
    merged = f"""SELECT {selected} FROM {old} o FULL JOIN {new} n ON o.photo_id = n.photo_id
        WHERE o.photo_id IS NOT NULL OR n.selected"""
    return work.view(merged) if is_first else work.keep(merged)


def _extra_columns(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """SQL for users' own columns. Two lists may give one column different types."""
    old_names = {name.lower(): name for name in old if name.startswith(EXTRA_PREFIX)}
    columns = {name: f"o.{identifier(name)}" for name in old_names.values()}
    for name in (name for name in new if name.startswith(EXTRA_PREFIX)):
        if (known := old_names.get(name.lower())) is None:
            columns[name] = f"n.{identifier(name)}"
            continue
        cast = "" if old[known] == new[name] else "::VARCHAR"
        columns[known] = (
            f"if(n.photo_id IS NULL, o.{identifier(known)}{cast}, n.{identifier(name)}{cast})"
        )
    return columns


def _superseded_origins(old: str, new: str, source: Source, work: Workspace) -> str:
    """Earlier snapshots of the same data, as opposed to other extracts that share a few photos."""
    return work.keep(f"""SELECT o.origin FROM {old} o LEFT JOIN {new} n ON o.photo_id = n.photo_id
        WHERE o.source = {literal(source.kind)} AND NOT o.dropped GROUP BY o.origin
        HAVING o.origin = {literal(origin(source))} OR 2 * count(n.photo_id) >= count(*)""")


def _with_distinct_file_ids(old: str, new: str, source: Source, work: Workspace) -> str:
    """Two folders may each hold an IMG_0001.jpg: the later one is known by its whole path.

    It is the same photo only if the earlier file is gone and was the same size: it has moved.
    """
    work.db.create_function("file_exists", _file_exists, [VARCHAR], BOOLEAN)
    try:
        renamed = work.keep(f"""
            SELECT n.photo_id AS given_id, coalesce(same_file.photo_id, n.uri) AS photo_id,
                same_file.photo_id IS NULL AS is_new
            FROM {new} n
            LEFT JOIN {old} same_file ON same_file.uri = n.uri
            LEFT JOIN {old} same_id ON same_id.photo_id = n.photo_id
            WHERE n.trusted AND CASE
                WHEN same_file.photo_id IS NOT NULL THEN same_file.photo_id <> n.photo_id
                WHEN same_id.photo_id IS NULL THEN false
                WHEN split_part(same_id.stamp, '-', 1) <> split_part(n.stamp, '-', 1) THEN true
                ELSE file_exists(same_id.uri) END""")
    finally:
        work.db.remove_function("file_exists")
    if count := work.value(f"SELECT count(*) FROM {renamed} WHERE is_new"):
        source.request.warn(
            f"{count:,} photos have the name of another in this output, "
            "so their photo_id is their whole path."
        )
    return work.view(f"""SELECT n.* REPLACE (coalesce(r.photo_id, n.photo_id) AS photo_id)
        FROM {new} n LEFT JOIN {renamed} r ON r.given_id = n.photo_id
        WHERE n.selected""")


def _file_exists(uri: str) -> bool:
    path = local_path(uri)
    return path is None or path.exists()


def _with_known_observation_ids(old: str, new: str, source: Source, work: Workspace) -> str:
    """The bucket has an observation's UUID and GBIF its number. A shared photo ties them."""
    ties = work.keep(f"""SELECT n.observation_id AS given_id, min(o.observation_id) AS known_id
        FROM {new} n JOIN {old} o ON o.photo_id = n.photo_id
        WHERE o.has_sizes AND o.source <> {literal(source.kind)} GROUP BY 1""")
    return work.view(f"""SELECT n.* REPLACE (coalesce(known_id, observation_id) AS observation_id)
        FROM {new} n LEFT JOIN {ties} ON given_id = observation_id""")
