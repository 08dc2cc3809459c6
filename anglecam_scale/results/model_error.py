"""How far an output's model is off: by its own audit and field fit, or else by the model's card.

A card is found by the hash of the weights, and not by their name.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from anglecam_scale.storage.store import Store

AUDIT_FILE = "model_audit.json"
AUDIT_FORMAT = 2
FIELD_FILE = "field_fit.json"
FIELD_FORMAT = 1

Fit = dict[str, Any]  # a row of `audit_fit` or `field_fit` in schemas/


class Audit(NamedTuple):
    fit: Fit
    photos: list[dict[str, Any]]
    excluded: list[dict[str, Any]]  # labelled too, but left out


def read_audit(store: Store) -> Audit | None:
    if_damaged = _if_damaged("audit", "labels")
    with suppress(FileNotFoundError), store.record(AUDIT_FILE, AUDIT_FORMAT, if_damaged) as audit:
        fit: Fit = audit["fit"]
        numbers = {name for name, value in fit.items() if isinstance(value, int | float)}
        if fit.keys() - numbers != {"model"} or not {"rmse_deg", "n_photos"} <= numbers:
            raise ValueError("not a fit")
        return Audit(fit, *([*map(dict, audit.get(name, []))] for name in ("photos", "excluded")))
    return None


def write_audit(
    store: Store, fit: Fit, photos: list[dict[str, Any]], excluded: Sequence[dict[str, Any]] = ()
) -> None:
    read_audit(store)  # which refuses a file that is not ours to replace
    audit = Audit(fit, photos, list(excluded))
    _write(store, AUDIT_FILE, {"format_version": AUDIT_FORMAT, **audit._asdict()})


class FieldFit(NamedTuple):
    fit: Fit
    species: list[tuple[str, int, float]]  # the rows of `field_species`
    gap: "FieldGap"
    basis: str | None  # from outdated_fits.py


def read_field(store: Store) -> FieldFit | None:
    if_damaged = _if_damaged("field", "the table")
    with suppress(FileNotFoundError), store.record(FIELD_FILE, FIELD_FORMAT, if_damaged) as stored:
        fit: Fit = stored["fit"]
        if {name for name, x in fit.items() if not isinstance(x, int | float | None)} != {"model"}:
            raise ValueError("not a fit")
        species = [
            (str(name), int(row["n_values"]), float(row["field_deg"]))
            for row in stored["species"]
            for name in row["names"]
        ]
        told: Fit = fit | {"source": "field", "detail": f"this output, against {stored['table']}"}
        gap = FieldGap(*(told[name] for name in FieldGap._fields))
        return FieldFit(fit, species, gap, stored.get("basis"))
    return None


def write_field(store: Store, fit: Fit, **evidence: object) -> None:
    read_field(store)  # which refuses a file that is not ours to replace
    _write(store, FIELD_FILE, {"format_version": FIELD_FORMAT, "fit": fit, **evidence})


def _if_damaged(command: str, needed: str) -> str:
    return (
        f"was not written by `{command}`, or is damaged.\n"
        f"Move it away, and run `anglecam-scale {command}` again if you have {needed}."
    )


def _write(store: Store, name: str, record: dict[str, Any]) -> None:
    store.write(name, f"{json.dumps(record, indent=2, allow_nan=False)}\n".encode())


class Card(NamedTuple):
    rmse_deg: float  # on real photos, from docs/models/
    source: str
    detail: str


PUBLISHED = Card(9.3, "published", "RMSE on its authors' 899 validation photos")
_BUNDLED = {
    "9ac9a5f851b7": Card(6.9, "model card", "RMSE against 17 laser scans of one plant"),
    "256831f9191d": Card(8.1, "model card", "RMSE on 79 model-labelled citizen photos"),
    "6179ea0c54ba": Card(8.6, "model card", "RMSE on 79 model-labelled citizen photos"),
}


def short_hash(version: str) -> str:
    """Of a `model` or `screen` such as `canopy@3f9c0a1b77de`."""
    return version.rpartition("@")[2]


def card_of(record: dict[str, Any]) -> Card | None:
    model = record.get("model") or ""
    if bundled := _BUNDLED.get(short_hash(model)):
        return bundled
    # Zenodo alone knows the published hash, so a sweep records whether it had that download.
    # Up to 0.3.0 it did not, and the name is all there is.
    return PUBLISHED if record.get("is_published", model.startswith("anglecam-v2@")) else None


class FieldGap(NamedTuple):  # a row of `field_gap` in schemas/views/
    n_species: int
    bias_deg: float
    bias_low_deg: float
    bias_high_deg: float
    rmse_deg: float
    constant_rmse_deg: float
    source: str
    detail: str


# From benchmarks/field_gap.py, by weights and `accept`: the figures, then the number of photos.
_FIELD_GAPS = {
    ("256831f9191d", "level"): ((21, 12.6, 8.0, 17.2, 16.0, 12.5), 30),
    ("6179ea0c54ba", "level"): ((23, 13.9, 9.2, 18.5, 17.4, 12.0), 33),
    ("6179ea0c54ba", "tilted"): ((28, 11.8, 7.3, 16.3, 16.4, 11.0), 53),
}


def field_gap_of(record: dict[str, Any]) -> FieldGap | None:
    accept = record.get("identity", {}).get("accept", "level")
    if not (found := _FIELD_GAPS.get((short_hash(record.get("model") or ""), accept))):
        return None
    figures, photos = found
    return FieldGap(*figures, "model card", f"{photos} other photos, against Chianucci et al.")
