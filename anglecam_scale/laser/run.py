"""Leaf angles from laser scans, and how well a fixed camera agrees with them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from anglecam_scale.errors import UsageError
from anglecam_scale.laser import agreement
from anglecam_scale.laser.clouds import METRES_PER, ScanError, read_cloud
from anglecam_scale.laser.scans import Scan, listed
from anglecam_scale.laser.surface_angles import MAX_RADIUS_VOXELS, Weights, surfaces
from anglecam_scale.models.liad import mean_angle
from anglecam_scale.progress import collected, reporting, say, warn
from anglecam_scale.sources.source import scratch_request
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.tables import written_times
from anglecam_scale.timeseries import plots, zones
from anglecam_scale.timeseries.optics import numbers_in
from anglecam_scale.timeseries.result_folder import Location, ResultFolder, existing
from anglecam_scale.timeseries.run import FRAMES

_FILES = ["scans.parquet", "scans.csv", "scores.csv", "laser.png"]
_LEAST_USABLE_SHARE = 0.7
_MOST_NORMAL_ERROR_DEG = 7  # about where the bias of a mean passes 1°
_SCAN_COLUMNS = pl.Schema(
    {
        "camera": pl.String(),
        "scan": pl.String(),
        "time": pl.Datetime("us"),
        "utc_offset_h": pl.Float64(),
        "mean_angle_deg": pl.Float64(),
        "points": pl.Int64(),
        "voxels": pl.Int64(),
        "usable_share": pl.Float64(),
        "normal_error_deg": pl.Float64(),
        "problem": pl.String(),
        "liad": pl.List(pl.Float32),
    }
)


@dataclass(frozen=True)
class LaserResult:
    """The tables that are written. docs/laser.md gives the method.

    A scan's `usable_share` is the share of voxels kept, and `normal_error_deg` the upper quartile
    of its normals' standard errors. A score's slope and r² need three pairs.
    """

    scans: pl.DataFrame
    scores: pl.DataFrame  # no rows without photos
    warnings: list[str]


@dataclass(frozen=True)
class _Method:
    box: tuple[float, ...] | None
    units: str | None
    radius: float
    voxel: float
    weights: Weights

    def __post_init__(self) -> None:
        box = self.box
        if box is not None and not (len(box) == 6 and all(box[i] < box[i + 3] for i in range(3))):
            raise UsageError(
                "--box takes XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX, in the file's coordinates."
            )
        if self.units not in (None, *METRES_PER) or self.weights not in get_args(Weights):
            raise UsageError(
                f"--units takes {', '.join(METRES_PER)}, and --weights area or voxels."
            )
        if not 0.001 <= self.voxel <= self.radius <= min(1, MAX_RADIUS_VOXELS * self.voxel):
            raise UsageError(
                "--radius and --voxel are metres, from 0.001 to 1, "
                f"and the radius must be 1 to {MAX_RADIUS_VOXELS} voxels."
            )


@reporting()
def laser(
    scans: Location,
    out: Location,
    photos: Location | None = None,
    *,
    box: str | Sequence[float] | None = None,
    units: str | None = None,
    radius: float = 0.01,
    voxel: float = 0.01,
    weights: Weights = "area",
    camera: str | None = None,
    tolerance: float = 15,
    time_zone: str | None = None,
    time_from: Literal["auto", "gps"] = "auto",
    time_format: str | None = None,
    time_column: str | None = None,
    angle_column: str | None = None,
) -> LaserResult:
    """`photos` is the output of `timeseries`. Lengths are metres, and `tolerance` is minutes."""
    source, folder = existing(scans), ResultFolder(out, "laser")
    method = _Method(None if box is None else numbers_in(box), units, radius, voxel, weights)
    if not 0 <= tolerance <= 1e6:
        raise UsageError("--tolerance is in minutes, from 0 to a million.")
    zones.zone_named(time_zone)
    folder.check(_FILES, source)
    with scratch_request() as request:
        found = listed(source, request, time_column, angle_column, time_format)
    untimed = [scan for scan in found if scan.time is None and time_from != "gps"]
    names = written_times.in_names([scan.name or "" for scan in untimed], time_format)
    for scan, named in zip(untimed, names, strict=True):
        scan.time = named.time
    frames = None
    if photos is not None:
        frames, photo_zone = _measured_frames(photos)
        time_zone = time_zone or photo_zone
        _assign_cameras(found, camera, frames["camera"].unique().sort().to_list())

    for number, scan in enumerate(found, 1):
        say(f"Scan {number:,} of {len(found):,}")
        _measure(scan, method, prefer_gps=time_from == "gps")
    _warn_of(found, method)
    for own in _by_camera(found):
        times = zones.steady([s.time for s in own], zones.zone_named(time_zone))
        for scan, time in zip(own, times, strict=True):
            scan.time = time
    if frames is not None:
        frames = _onto_one_clock(found, frames, time_zone)
    rows = [{"camera": s.camera, "scan": s.name, **zones.columns(s.time), **s.found} for s in found]
    table = pl.DataFrame(rows, _SCAN_COLUMNS).sort("time", nulls_last=True, maintain_order=True)
    scores = pl.DataFrame(schema=agreement.SCORE_COLUMNS)
    if frames is not None:
        table = agreement.matched(table, frames, tolerance)
        scores = agreement.scored(table)
        if count := table["photo_deg"].null_count():
            warn(
                f"Scans with no time, or no photo within {tolerance:g} minutes: {count:,}. The "
                f"photos run from {frames['time'].min()!s} to {frames['time'].max()!s}."
            )

    folder.claim(_FILES)
    for name, written in zip(_FILES, (table, table, scores), strict=False):
        folder.write_table(name, written)
    replace_file(folder.path / _FILES[-1], plots.scans(table, scores, frames))
    settings = {"tolerance_min": tolerance, "time_zone": time_zone, "warnings": collected()}
    folder.write_record(vars(method) | settings)
    return LaserResult(table, scores, collected())


def _measured_frames(photos: Location) -> tuple[pl.DataFrame, str | None]:
    folder = ResultFolder(photos, "timeseries")
    if not (record := folder.record()) or not (folder.path / FRAMES).is_file():
        raise UsageError(f"--photos takes the --out of a finished `timeseries`. {photos} is none.")
    with (folder.path / FRAMES).open("rb") as file:
        frames = pl.read_parquet(file).filter(pl.col("flag").is_null())
    if not len(frames):
        raise UsageError(f"{photos} has no measured frame. Its frames.csv says why.")
    return frames, record.get("time_zone")


def _assign_cameras(scans: list[Scan], asked: str | None, cameras: list[str]) -> None:
    for scan in scans:
        named = [c for c in cameras if re.match(rf"{re.escape(c)}[/_ -]", scan.name or "")]
        only = cameras[0] if len(cameras) == 1 else None
        scan.camera = asked or scan.camera or only or max(named, key=len, default=None)
        if scan.camera not in cameras:
            raise UsageError(
                f"The photos have the cameras {', '.join(map(repr, cameras))[:200]}, and "
                f"{scan.camera or scan.name!r} names none. Choose one with --camera."
            )


def _by_camera(scans: list[Scan]) -> list[list[Scan]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[scan.camera].append(scan)
    return list(groups.values())


def _measure(scan: Scan, method: _Method, prefer_gps: bool) -> None:
    if scan.cloud is None:
        return
    try:
        cloud = read_cloud(scan.cloud, method.box, method.units)
        scan.time = cloud.time if prefer_gps else scan.time or cloud.time
        if cloud.step_m > method.radius / 3:
            raise ScanError(
                f"Its coordinates are rounded to {cloud.step_m:g} m, too coarse for a radius of "
                f"{method.radius:g} m. Export it with a scale of 0.001 m or less, or check --units."
            )
        found = surfaces(cloud.points, method.radius, method.voxel, method.weights)
        scan.found = vars(found) | {"liad": found.liad.tolist(), "points": len(cloud.points)}
        scan.found["mean_angle_deg"] = float(mean_angle(found.liad))
        scan.has_two_units = cloud.has_two_units
    except ScanError as error:
        scan.found = {"problem": str(error)}


def _warn_of(scans: list[Scan], method: _Method) -> None:
    if failed := [
        f"{s.name or 'A row'}: {s.found['problem']}" for s in scans if s.found.get("problem")
    ]:
        if len(failed) == len(scans):
            raise UsageError(failed[0])
        warn(f"Scans left out: {len(failed):,}. {failed[0]}")
    if mixed := [scan.name for scan in scans if scan.has_two_units]:
        warn(
            f"Scans that declare one unit for heights and another for x and y: {len(mixed):,}, "
            f"the first {mixed[0]!r}. If all three axes share a unit, their angles are wrong: "
            "give it with --units."
        )
    doubtful = [
        scan.name
        for scan in scans
        if scan.found.get("usable_share", 1) < _LEAST_USABLE_SHARE
        or scan.found.get("normal_error_deg", 0) > _MOST_NORMAL_ERROR_DEG
    ]
    if doubtful:
        warn(
            f"Scans too sparse or noisy for a radius of {method.radius:g} m: {len(doubtful):,}, "
            f"the first {doubtful[0]!r}. Their means may be biased: try a larger --radius."
        )


def _onto_one_clock(scans: list[Scan], frames: pl.DataFrame, time_zone: str | None) -> pl.DataFrame:
    """Puts each scan onto its camera's clock. Returns the frames, placed in the zone if need be."""
    if not any(scan.time for scan in scans):
        raise UsageError(
            "No scan has a time, in its name or as adjusted standard GPS time. "
            "Give the names' form with --time-format, or a table with `filename` and `time`."
        )
    parts = []
    for own in _by_camera(scans):
        seen = frames.filter(pl.col("camera") == own[0].camera)
        times = list(map(zones.with_offset, seen["time"], seen["utc_offset_h"]))
        times = zones.steady(times, zones.zone_named(time_zone))
        clock = pl.DataFrame(list(map(zones.columns, times)), seen["time", "utc_offset_h"].schema)
        parts.append(seen.with_columns(clock).drop_nulls("time"))
        offset = next((time.tzinfo for time in times if time), None)
        for scan in own:
            if scan.time and bool(scan.time.tzinfo) != bool(offset):
                raise UsageError(
                    f"The {'scans' if offset else 'photos'} have times with no zone, unlike the "
                    f"{'photos' if offset else 'scans'}. Give their zone with --time-zone."
                )
            scan.time = scan.time.astimezone(offset) if scan.time and offset else scan.time
    return pl.concat(parts)
