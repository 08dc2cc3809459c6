"""A collar as schemas/maize.sql stores it."""

from typing import Any

from anglecam_scale.maize.collar import Collar

ANGLES = ("angle_from_horizontal_deg", "angle_from_stem_deg")
_POINTS = ("junction", "leaf", "stem")
COORDINATES = tuple(f"{point}_{axis}" for point in _POINTS for axis in "xy")


def collar_row(collar: Collar) -> dict[str, Any]:
    values = (*collar.junction, *collar.leaf, *(collar.stem or (None, None)))
    return {
        **{n: x if x is None else float(x) for n, x in zip(COORDINATES, values, strict=True)},
        **{angle: getattr(collar, angle) for angle in ANGLES},
        "confidence": float(collar.confidence),
        "turned": None if collar.turned is None else bool(collar.turned),
    }


def collar_of(row: dict[str, Any]) -> Collar:
    junction, leaf, stem = ((row[f"{point}_x"], row[f"{point}_y"]) for point in _POINTS)
    return Collar(junction, leaf, None if None in stem else stem, row["confidence"], row["turned"])
