"""An audit and a field fit are of the photos that counted when they were made.

Making either again takes the user's files or a pass over the output, so an older one is marked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anglecam_scale.progress import reporting, warn
from anglecam_scale.results import exclusion_file, output
from anglecam_scale.results.model_error import Audit
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.store import Store

NOTES = {
    "audit": "Photos of the audit have been excluded or let back in since it was made, so the "
    "model's error and the corrected means are out of date. Run `audit` again.",
    "field": "Photos have been added, changed or excluded since the field fit was made, so the "
    "gap to the field and the means on its scale are out of date. Run `field` again.",
}


def excluded_keys(store: Store) -> set[str]:
    """The ids and digests of the photos that no mean counts."""
    in_force = (x for x in exclusion_file.read(store).values() if not x.undone)
    return {key for x in in_force if x.actor == output.LIAD.actor for key in x.keys}


def is_excluded(photo: dict[str, Any], keys: set[str]) -> bool:
    return not keys.isdisjoint(map(photo.get, ("photo_id", "sha256")))


def audit_is_outdated(store: Store, audit: Audit) -> bool:
    keys = excluded_keys(store)
    has_lost = any(is_excluded(photo, keys) for photo in audit.photos)
    return has_lost or not all(is_excluded(photo, keys) for photo in audit.excluded)


def basis(store: Store) -> str:
    """Changes with the photos that count, but not when the folder is copied or swept in vain."""
    record = output.read_record(store)
    catalogue = record.get("listed", [])[1:]
    swept = sum(run.get("photos", 0) for run in record.get("runs", []))
    return digest([catalogue, swept, sorted(excluded_keys(store))])


def field_is_outdated(store: Store, its_basis: str | None) -> bool:
    return its_basis != basis(store) if its_basis else bool(excluded_keys(store))


@contextmanager
def unmentioned() -> Iterator[None]:
    """For a step that is about to change whether they are."""
    try:
        with reporting() as warnings:
            yield
    finally:
        for warning in warnings:
            if warning not in NOTES.values():
                warn(warning)
