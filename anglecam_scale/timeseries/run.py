"""Leaf angles over time, from fixed cameras."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from pathlib import Path

import polars as pl

from anglecam_scale.errors import UsageError
from anglecam_scale.imaging.formats import has_photo_suffix
from anglecam_scale.models import networks
from anglecam_scale.models.verdicts import Verdict
from anglecam_scale.progress import collected, expect, reporting, say, warn
from anglecam_scale.reasons import Rejection
from anglecam_scale.results import output
from anglecam_scale.sources.source import Request, scratch_request
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.timeseries import frames as listing
from anglecam_scale.timeseries import optics, plots, zones
from anglecam_scale.timeseries.frames import CameraFrom, Frame, TimeFrom
from anglecam_scale.timeseries.measuring import Measurer, kept_answers
from anglecam_scale.timeseries.result_folder import Location, ResultFolder, existing
from anglecam_scale.timeseries.rhythm import CameraSeries
from anglecam_scale.timeseries.time_table import (
    ANGLE_NAMES,
    CAMERA_NAMES,
    MAX_ROWS,
    TIME_NAMES,
    TimeTable,
)

FRAMES = "frames.parquet"
_ANSWERS = "measured.sqlite"
_TABLES = ("frames", "cameras", "diurnal", "days", "switches")
_MAX_CAMERAS = 200
_FRAME_COLUMNS = pl.Schema(
    {
        "camera": pl.String(),
        "filename": pl.String(),
        "time": pl.Datetime("us"),
        "utc_offset_h": pl.Float64(),
        "mean_angle_deg": pl.Float64(),
        "period": pl.String(),
        "infrared": pl.Boolean(),
        "camera_position": pl.Int32(),
        "flag": pl.String(),
        "detail": pl.String(),
        "liad": pl.List(pl.Float32),
    }
)


@dataclass(frozen=True)
class TimeSeries:
    """The tables that are written. docs/timeseries.md defines their statistics.

    A frame with no angle has a `flag`: `dark`, `blank` (next to no contrast), `no_time`,
    `other_size` (the crop or lens does not fit), `no_angle` (an empty cell), or a sweep's reason.
    `camera_position` counts from 1, and rises at each move. In `diurnal`, `sd_deg` is between days.
    """

    frames: pl.DataFrame
    cameras: pl.DataFrame
    diurnal: pl.DataFrame
    days: pl.DataFrame
    switches: pl.DataFrame
    model: str | None  # None for rows that came measured
    newly_measured: int
    warnings: list[str]


@reporting()
def timeseries(
    photos: Location,
    out: Location,
    model: Location = networks.PUBLISHED,
    *,
    time_zone: str | None = None,
    time_from: TimeFrom = "auto",
    time_format: str | None = None,
    time_column: str | None = None,
    angle_column: str | None = None,
    camera_from: CameraFrom = "auto",
    night_hours: str | None = None,
    crop: optics.PerCamera = None,
    lens: optics.PerCamera = None,
    exact: bool = False,
) -> TimeSeries:
    """`photos` is a folder of frames, a table of frames or of angles, or an earlier output."""
    source, folder = existing(photos), ResultFolder(out, "timeseries")
    zones.zone_named(time_zone)
    is_night = _night_of(night_hours)
    if _is_earlier_output(source):
        source = existing(source / FRAMES)
    with scratch_request() as request:
        say("Reading times")
        frames, own_zone = _frames(source, request, time_column, angle_column, time_format)
    is_measured = bool(frames[0].found)
    if is_measured and (crop or lens):
        raise UsageError(f"{photos} is measured already. --crop and --lens need the photos.")
    listing.read_times(frames, time_from, time_format)
    if camera_from != "auto" or not any(frame.camera for frame in frames):
        listing.name_cameras(frames, camera_from, source.name if source.is_dir() else source.stem)
    if len(cameras := listing.by_camera(frames)) > _MAX_CAMERAS:
        raise UsageError(
            f"The frames read as {len(cameras):,} cameras, such as {min(cameras)!r}. "
            f"Give at most {_MAX_CAMERAS} at once, or tell them apart with --camera-from."
        )
    listing.set_clocks(frames, time_zone := time_zone or own_zone)

    starts = range(0, len(cameras), plots.CAMERAS_A_PAGE)
    pages = [f"timeseries{f'-{n}' * (n > 1)}.png" for n in range(1, len(starts) + 1)]
    files = [FRAMES, _ANSWERS, *(f"{name}.csv" for name in _TABLES), *pages]
    folder.check(files, source)
    views: dict[str, Verdict | None] = {}
    version, newly_measured = None, 0
    if is_measured:
        folder.claim(files)
    else:
        settings = optics.of_cameras(cameras, crop, lens)
        network = networks.angle_model(os.fspath(model))
        folder.claim(files)
        expect(sum(frame.time is not None for frame in frames))
        with kept_answers(folder.path / _ANSWERS) as db:
            measurer = Measurer(network, exact, db)
            for name, own in cameras.items():
                measurer.check_optics(name, own, settings[name])
            for name, own in cameras.items():
                timed = sorted((f for f in own if f.time), key=lambda frame: frame.time or 0)
                views[name] = measurer.measure(timed, settings[name])
        version, newly_measured = network.version, measurer.newly_measured

    say("Working out the statistics")
    series = [CameraSeries(n, _table(own, is_night), views.get(n)) for n, own in cameras.items()]
    for camera in series:
        _warn_of(camera)
    result = TimeSeries(
        frames=pl.concat(camera.frames for camera in series),
        cameras=pl.concat(camera.summary() for camera in series),
        **{name: _stacked(series, name) for name in ("diurnal", "days", "switches")},
        model=version,
        newly_measured=newly_measured,
        warnings=collected(),
    )
    folder.write_table(FRAMES, result.frames)
    for name in _TABLES:
        folder.write_table(f"{name}.csv", getattr(result, name))
    for page, start in zip(pages, starts, strict=True):
        replace_file(folder.path / page, plots.series(series[start : start + starts.step]))
    for file in folder.own_files():
        if re.fullmatch(r"timeseries-\d+\.png", file.name) and file.name not in pages:
            file.unlink(missing_ok=True)  # of cameras that an earlier run had
    record = {"model": version, "exact": exact, "time_zone": time_zone, "crop": crop, "lens": lens}
    record |= {"night_hours": night_hours, "warnings": result.warnings, "files": files}
    folder.write_record(record)
    return result


def _without_plots(files: list[Path]) -> set[Path]:
    """Results may have been written anywhere among the photos, and their plots are no frames."""
    kept = set(files)
    for folder in {file.parent for file in files if file.suffix == ".png"}:
        for command in ("timeseries", "laser"):
            with suppress(UsageError):  # a user's own file has the record's name
                kept.difference_update(ResultFolder(folder, command).own_files())
    return kept


def _is_earlier_output(source: Path) -> bool:
    if not (source / "timeseries.json").is_file():
        return False
    photos = _without_plots([file for file in source.rglob("*") if has_photo_suffix(file.name)])
    return not photos and bool(ResultFolder(source, "timeseries").record())


def _frames(
    source: Path,
    request: Request,
    time_column: str | None,
    angle_column: str | None,
    time_format: str | None,
) -> tuple[list[Frame], str | None]:
    """Also the time zone, where the table has one."""
    is_sweep = (source / output.RECORD).is_file()
    if (source.is_dir() and not is_sweep) or has_photo_suffix(source.name):
        if time_column or angle_column:
            raise UsageError(f"{source} is no table, so it has no columns to name.")
        frames = listing.in_folder(source, request)
        photos = _without_plots([frame.path for frame in frames if frame.path])
        frames = [frame for frame in frames if frame.path in photos]
        if not 0 < len(frames) <= MAX_ROWS:
            raise UsageError(f"{source} has {len(frames):,} frames. Give 1 to {MAX_ROWS:,}.")
        return frames, None
    file = listing.sweep_as_table(str(source), request) if is_sweep else source
    names = filter(None, (time_column, angle_column, *CAMERA_NAMES))
    table = TimeTable(file, str(source), list(names), request)
    times = table.asked_for(time_column, *TIME_NAMES)
    angles = table.asked_for(angle_column, *ANGLE_NAMES)
    frames = listing.in_table(table, source.parent, times, angles, time_format)
    return frames, table.zone_of(times)


def _night_of(hours: str | None) -> pl.Expr | None:
    if hours is None:
        return None
    clock = r"([01]?\d|2[0-3])(?::([0-5]\d))?"
    if not (found := re.fullmatch(f"{clock}-{clock}", hours)):
        raise UsageError(f"--night-hours {hours} is no span of hours. Write it like 18:00-06:30.")
    start, end = (time(int(found[group]), int(found[group + 1] or 0)) for group in (1, 3))
    has_begun, lasts = pl.col("time").dt.time() >= start, pl.col("time").dt.time() < end
    return has_begun & lasts if start < end else has_begun | lasts


def _table(frames: list[Frame], is_night: pl.Expr | None) -> pl.DataFrame:
    rows = [
        {"camera": frame.camera or "", "filename": frame.name, **zones.columns(frame.time)}
        | (frame.found if frame.time else {"flag": "no_time"})
        for frame in frames
    ]
    period, position = pl.col("period"), pl.col("camera_position")
    night = pl.col("infrared") if is_night is None else is_night
    derived = pl.when(night).then(pl.lit("night")).when(~night).then(pl.lit("day"))
    position = position.forward_fill().fill_null(1)
    return (
        pl.DataFrame(rows, _FRAME_COLUMNS)
        .sort("time", nulls_last=True, maintain_order=True)
        .with_columns(
            position,
            period=period.fill_null(derived) if is_night is None else derived,
            camera_moved=(position != position.shift()).fill_null(False),
        )
    )


def _stacked(series: list[CameraSeries], table: str) -> pl.DataFrame:
    def named(camera: CameraSeries) -> pl.DataFrame:
        rows: pl.DataFrame = getattr(camera, table).with_columns(camera=pl.lit(camera.name))
        return rows.select("camera", pl.exclude("camera"))

    return pl.concat(map(named, series))


def _warn_of(camera: CameraSeries) -> None:
    if (view := camera.view) and view.rejection:
        warn(
            f"{camera.name!r}: the screen finds this view unfit ({view.rejection}, pitch "
            f"{view.pitch_deg:+.0f}°). Its frames are measured, but the angles may be biased."
        )
    if rejected := camera.frames["flag"].is_in([fault.value for fault in Rejection]).sum():
        warn(
            f"{camera.name!r}: frames that a sweep's screen rejected: {rejected:,}. It may reject "
            "them for their leaves' pose, which biases the series. Give the photos themselves, or "
            "a sweep with --keep-all."
        )
    if len(moves := camera.frames.filter("camera_moved")["time"]):
        warn(
            f"{camera.name!r}: camera moves: {len(moves)}, the first by {moves[0]}. "
            "Each position has its own level in the trend."
        )
