"""Adds a source's photos to the catalogue's, so that each photo has one row.

A photo in several sources is described by the open data if that has it, and else by the first kind
of source that listed it. The others fill in missing credit.
"""

from pathlib import Path

from anglecam_scale.sources.source import EXTRA_PREFIX, RECORD_COLUMNS, Source
from anglecam_scale.storage import url_secrets
from anglecam_scale.sweep.catalogue.intake import IS_PUBLISHED, origin
from anglecam_scale.sweep.catalogue.moves import is_gone
from anglecam_scale.sweep.workspace import Workspace
from anglecam_scale.tables.database import identifier, literal

COLUMNS = {
    **RECORD_COLUMNS,
    "source": "VARCHAR",
    "origin": "VARCHAR",  # the location of the source that describes the photo
    "dropped": "BOOLEAN",
    "shard": "INTEGER",  # null until it is admitted
    "duplicate_of": "VARCHAR",
    "disputed": "VARCHAR",  # the facts on which the copies of its picture disagree
    "address": "VARCHAR",  # the whole URL, if `uri` lacks a secret. No output holds this column.
}
_WHERE_IT_IS = ("photo_id", "uri", "address", "stamp", "trusted", "has_sizes")
_CREDIT = ("observer", "licence", "attribution", "dataset_key")


def with_secrets_apart(rows: str, work: Workspace) -> str:
    """Any cell may be a signed link, such as a manifest's own column of thumbnails."""
    texts = [
        identifier(name)
        for name, kind in work.types(rows).items()
        if kind == "VARCHAR"
        and (name in ("uri", "attribution", "origin") or name.startswith(EXTRA_PREFIX))
    ]
    shown = ", ".join(f"{url_secrets.public(name, IS_PUBLISHED)} AS {name}" for name in texts)
    return work.view(f"""SELECT * REPLACE (nullif(address, uri) AS address)
        FROM (SELECT * REPLACE ({shown}), uri AS address FROM {rows})""")


def facts_given(new: str, work: Workspace) -> list[str]:
    names = (name for name in work.types(new) if name not in _WHERE_IT_IS)
    return [name for name in names if name in RECORD_COLUMNS or name.startswith(EXTRA_PREFIX)]


def merge(old: str, new: str, source: Source, withdrawn: set[str], work: Workspace) -> str:
    """`withdrawn` are the columns that the source gave before, and gives no longer."""
    given, before = work.types(new), work.types(old)
    is_first = not work.value(f"SELECT EXISTS (FROM {old})")
    if not is_first and "observation_id" in given and not source.complete:
        new = _with_known_observation_ids(old, new, work)

    # The first kind of source to list a photo keeps describing it, so that runs in turn do not
    # flip its names back and forth. A monthly snapshot outranks the rest, and a folder knows least.
    takes_over = f"""n.photo_id IS NOT NULL AND (o.photo_id IS NULL OR o.dropped
        OR o.source IN (n.source, 'folder') OR {source.complete})"""
    columns = {
        "photo_id": "coalesce(o.photo_id, n.photo_id)",
        "source": f"if({takes_over}, n.source, o.source)",
        "origin": f"if({takes_over}, {literal(origin(source))}, o.origin)",
        "dropped": "n.photo_id IS NULL AND o.dropped",
        **{name: f"o.{name}" for name in ("shard", "duplicate_of", "disputed")},
    }
    for name in given.keys() & COLUMNS.keys() - columns.keys():
        if name == "stamp":  # a file that has gone keeps its stamp, and so its result
            columns[name] = "coalesce(n.stamp, o.stamp)"
        elif name in ("uri", "address") and "stamp" in given:
            columns[name] = f"if(n.photo_id IS NULL, o.{name}, n.{name})"
        else:
            kept = f"coalesce(o.{name}, n.{name})" if name in _CREDIT else f"o.{name}"
            columns[name] = f"if({takes_over}, n.{name}, {kept})"
    columns |= _extra_columns(before, given)
    for name in before.keys() - columns.keys():
        is_stale = name in withdrawn or (name not in (*_WHERE_IT_IS, *_CREDIT) and "o.dropped")
        columns[name] = f"if(n.photo_id IS NOT NULL AND {is_stale}, NULL, o.{identifier(name)})"
    ordered = dict.fromkeys([*before, *columns])
    selected = ", ".join(f"{columns[name]} AS {identifier(name)}" for name in ordered)
    merged = f"""SELECT {selected} FROM {old} o FULL JOIN {new} n ON o.photo_id = n.photo_id
        WHERE o.photo_id IS NOT NULL OR n.selected"""
    return work.view(merged) if is_first else work.keep(merged)


def superseded_origins(old: str, new: str, source: Source, work: Workspace) -> list[str]:
    """Earlier versions of the same list, as opposed to other lists that share a few photos."""
    here = origin(source)
    shares = work.db.sql(f"""SELECT o.origin, 2 * count(n.photo_id) >= count(*)
        FROM {old} o LEFT JOIN {new} n ON o.photo_id = n.photo_id
        WHERE (o.source = {literal(source.kind)} OR o.origin = {literal(here)})
            AND NOT o.dropped AND o.origin IS NOT NULL
        GROUP BY o.origin""").fetchall()
    return [
        earlier
        for earlier, shares_most in shares
        # Two lists on the web may differ only in a query, which an origin leaves out.
        if (earlier == here and (shares_most or not here.endswith("?...")))
        or (shares_most and (source.complete or (Path(earlier).is_absolute() and is_gone(earlier))))
    ]


def _extra_columns(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """SQL for the user's own columns of `new`. Two lists may give one column different types."""
    old_names = {name.lower(): name for name in old if name.startswith(EXTRA_PREFIX)}
    columns = {}
    for name in (name for name in new if name.startswith(EXTRA_PREFIX)):
        if (known := old_names.get(name.lower())) is None:
            columns[name] = f"n.{identifier(name)}"
            continue
        cast = "" if old[known] == new[name] else "::VARCHAR"
        columns[known] = (
            f"if(n.photo_id IS NULL, o.{identifier(known)}{cast}, n.{identifier(name)}{cast})"
        )
    return columns


def _with_known_observation_ids(old: str, new: str, work: Workspace) -> str:
    """The bucket has an observation's UUID and GBIF its number. A shared photo ties them."""
    ties = work.keep(f"""SELECT n.observation_id AS given_id, min(o.observation_id) AS known_id
        FROM {new} n JOIN {old} o ON o.photo_id = n.photo_id
        WHERE o.has_sizes AND o.source <> n.source GROUP BY 1""")
    return work.view(f"""SELECT n.* REPLACE (coalesce(known_id, observation_id) AS observation_id)
        FROM {new} n LEFT JOIN {ties} ON given_id = observation_id""")
