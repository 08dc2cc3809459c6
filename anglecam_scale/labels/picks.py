"""Which photos of a sweep are worth labelling for each purpose, and picks.json, their record."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection
from pydantic import BaseModel, ValidationError

from anglecam_scale.errors import UsageError
from anglecam_scale.models.verdicts import PASS_SCORE
from anglecam_scale.storage.whole_file import replace_file

FILE = "picks.json"
LEAST_AUDITED = 10  # usable photos
Purpose = Literal["calibration", "training", "audit"]
# Each design reads the view `candidates`, whose column `lot` is a seeded random number.
# The table `picked` has the folder's earlier picks, which are not among them.
_MEASURED = "candidates WHERE status = 'measured'"
# Angles are hard to judge by eye in a tilted view, so no model learns from one.
_LEVEL = f"{_MEASURED} AND NOT _tilted"
_POOL = 20_000  # of each modality
_BAND_DEG = 15
_BAND_START = f"floor(least(mean_angle_deg, 89) / {_BAND_DEG})::INT * {_BAND_DEG}"
_BAND = f"printf('%02d-%02d', {_BAND_START}, {_BAND_START} + {_BAND_DEG})"
_SCREEN_SHARE = 0.25


class Pick(BaseModel):
    filename: str | None = None  # None if the photo could not be had
    problem: str | None = None
    photo_id: str
    uri: str
    sha256: str | None = None  # as the sweep's row had it
    species: str | None = None
    observation_id: str | None = None
    observer: str | None = None
    licence: str | None = None
    attribution: str | None = None
    stratum: str | None = None
    weight: float | None = None  # in an audit, how many of the sweep's photos it stands for


class Stratum(BaseModel):
    photos: int
    picked: int


class Picks(BaseModel):
    format_version: Literal[1] = 1
    purpose: Purpose
    sweep: str
    model: str  # whose predictions decided the choice
    count: int  # as asked for
    seed: int
    design: str
    strata: dict[str, Stratum] = {}
    photos: list[Pick]


def read_picks(folder: Path) -> Picks | None:
    file = folder / FILE
    try:
        return Picks.model_validate_json(file.read_bytes()) if file.exists() else None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(
            f"{file} is damaged or of a newer format ({where}: {first['msg']}).\n"
            "Restore it, or upgrade anglecam-scale."
        ) from None


def picks_of(photos: Iterable[Path]) -> dict[Path, tuple[Pick, Purpose]]:
    """What is on record for the picked photos in these photos' folders."""
    return {
        folder / pick.filename: (pick, picks.purpose)
        for folder in {photo.parent for photo in photos}
        if (picks := read_picks(folder))
        for pick in picks.photos
        if pick.filename
    }


def write_picks(folder: Path, picks: Picks) -> None:
    replace_file(folder / FILE, f"{picks.model_dump_json(indent=2)}\n".encode())


class Choice(NamedTuple):
    photo_id: str
    stratum: str | None = None


class Design(NamedTuple):
    choose: Callable[[DuckDBPyConnection, int, np.random.Generator], list[Choice]]
    default_count: int
    description: str


def band_of(angle_deg: float) -> str:
    """An audit's stratum, as `_BAND` names it."""
    start = int(min(angle_deg, 89) // _BAND_DEG) * _BAND_DEG
    return f"{start:02d}-{start + _BAND_DEG:02d}"


def audit_strata(db: DuckDBPyConnection, count: int) -> dict[str, Stratum]:
    """With `count` more picks. Rare bands get more than their share, since they fix the slope."""
    earlier = _picked(db)
    left = dict(db.sql(f"SELECT {_BAND}, count(*) FROM {_MEASURED} GROUP BY 1").fetchall())
    sizes = sorted((earlier + Counter(left)).items())
    strata = {name: Stratum(photos=n, picked=max(min(n, 2), earlier[name])) for name, n in sizes}
    least = sum(stratum.picked for stratum in strata.values()) - earlier.total()
    if count < least and not earlier:
        raise UsageError(f"An audit of this sweep needs a --count of {least} or more.")
    for _ in range(min(count, sum(left.values())) - least):
        unspent = (stratum for stratum in strata.values() if stratum.picked < stratum.photos)
        max(unspent, key=lambda stratum: stratum.photos**0.5 / (stratum.picked + 0.5)).picked += 1
    return strata


def _picked(db: DuckDBPyConnection) -> Counter[str]:
    return Counter(stratum for (stratum,) in db.sql("SELECT stratum FROM picked").fetchall())


def _audit(db: DuckDBPyConnection, count: int, _: np.random.Generator) -> list[Choice]:
    earlier = _picked(db)
    due = {name: x.picked - earlier[name] for name, x in audit_strata(db, count).items()}
    first = f"min_by(photo_id, lot, {max([1, *due.values()])})"
    drawn = db.sql(f"SELECT {_BAND}, {first} FROM {_MEASURED} GROUP BY 1 ORDER BY 1").fetchall()
    return [Choice(photo_id, name) for name, ids in drawn for photo_id in ids[: due[name]]]


def _calibration(db: DuckDBPyConnection, count: int, rng: np.random.Generator) -> list[Choice]:
    """In each modality, the photos nearest to a Latin square of angles and times.

    The angle counts most, since a calibration is a function of it.
    """
    pool = db.sql(
        f"""SELECT unnest(min_by({{photo_id: photo_id, modality: modality, day: observed_on,
            angle: mean_angle_deg}}, lot, {_POOL}), recursive := true)
        FROM {_LEVEL} GROUP BY modality"""
    ).pl()
    # A camera's file names run in time where its photos carry no date.
    kinds = sorted(pool.sort("day", "photo_id").partition_by("modality"), key=len)
    choices: list[Choice] = []
    for done, kind in enumerate(kinds):
        share = min(len(kind), (count - len(choices)) // (len(kinds) - done))
        angles, steps = kind["angle"].to_numpy(), np.linspace(0, 1, share)
        low, high = np.quantile(angles, [0.02, 0.98])
        places = np.c_[(angles - low) / max(high - low, 1), np.linspace(0, 1, len(kind))]
        for wanted in zip(steps, rng.permutation(steps), strict=True):
            nearest = int((np.abs(places - wanted) @ [4, 1]).argmin())
            places[nearest] = np.inf
            choices.append(Choice(kind["photo_id"][nearest], kind["modality"][nearest]))
    return choices


def _training(db: DuckDBPyConnection, count: int, _: np.random.Generator) -> list[Choice]:
    def most(doubt: str, rows: str, limit: int) -> list[str]:
        found = db.sql(
            f"""WITH doubtful AS (
                SELECT photo_id, observation_id, species, observed_on, lot, {doubt} AS doubt
                FROM {rows} ORDER BY doubt DESC, lot LIMIT {max(_POOL, limit)}
            ), turns AS (
                SELECT *, row_number() OVER (
                    PARTITION BY coalesce(observation_id, observed_on::VARCHAR, photo_id), species
                    ORDER BY doubt DESC, lot
                ) AS turn FROM doubtful
            )
            SELECT photo_id FROM turns ORDER BY turn, doubt DESC, lot LIMIT {limit}"""
        )
        return [photo_id for (photo_id,) in found.fetchall()]

    entropy = "-list_sum([p * ln(greatest(p, 1e-12)) FOR p IN liad])"
    for_angles = most(entropy, _LEVEL, count - int(count * _SCREEN_SHARE))
    near_line = most(f"-abs(view_score - {PASS_SCORE})", "candidates WHERE view_score >= 0", count)
    for_screen = [photo_id for photo_id in near_line if photo_id not in for_angles]
    choices = [Choice(photo_id, "angles") for photo_id in for_angles]
    return (choices + [Choice(photo_id, "screen") for photo_id in for_screen])[:count]


DESIGNS = {
    "calibration": Design(
        _calibration, 20, "Measured photos spread over predicted angle, modality and time."
    ),
    "training": Design(
        _training, 100, "The flattest predicted distributions, and the screen's closest calls."
    ),
    "audit": Design(
        _audit,
        100,
        f"Measured photos drawn at random without replacement, within {_BAND_DEG}° bands of "
        "predicted mean angle. A weight is the band's photos over its picks.",
    ),
}
