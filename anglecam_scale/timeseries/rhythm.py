"""One camera's frames, in order of time, and their daily rhythm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from anglecam_scale.models.scores import Score
from anglecam_scale.models.verdicts import Verdict
from anglecam_scale.timeseries.trend import Trend, trend

_ANGLE, _TIME = pl.col("mean_angle_deg"), pl.col("time")
_WHOLE_SHARE = 0.8
_STEP_WINDOW_H = (1, 3)  # three frames' worth of time, within these bounds
_LEAST_STEP_DAYS = 3
_SWITCHES = pl.Schema({"time": pl.Datetime("us"), "to": pl.String(), "step_deg": pl.Float64()})


@dataclass(frozen=True)
class CameraSeries:
    name: str
    frames: pl.DataFrame  # in order of time, the flagged ones included
    view: Verdict | None  # None for rows that came measured

    @cached_property
    def measured(self) -> pl.DataFrame:
        return self.frames.filter(pl.col("flag").is_null())

    @cached_property
    def trend(self) -> Trend | None:
        return trend(self.measured) if len(self.measured) else None

    @cached_property
    def switches(self) -> pl.DataFrame:
        return switches(self.measured)

    @cached_property
    def step(self) -> Score | None:
        return mean_step(self.switches)

    @cached_property
    def diurnal(self) -> pl.DataFrame:
        return diurnal_curve(self.measured, self.trend.deg_per_day if self.trend else 0)

    @cached_property
    def days(self) -> pl.DataFrame:
        return days(self.measured, self.step and self.step.value)

    def summary(self) -> pl.DataFrame:
        angle, view, found = pl.col("mean_angle_deg"), self.view, self.trend
        step, step_low, step_high = self.step or (None, None, None)
        figures: dict[str, Any] = {
            "amplitude_deg": self.days["amplitude_deg"].median(),
            "step_deg": step,
            "step_low_deg": step_low,
            "step_high_deg": step_high,
            "trend_deg_per_day": found and found.deg_per_day,
            "trend_low": found and found.low,
            "trend_high": found and found.high,
            "view_score": view and view.view_score,
            "pitch_deg": view and view.pitch_deg,
        }
        return self.measured.select(
            camera=pl.lit(self.name),
            frames=pl.lit(len(self.frames)),
            measured=pl.len(),
            dark=pl.lit(int((self.frames["flag"] == "dark").sum())),
            moves=pl.col("camera_moved").sum(),
            first_time=pl.min("time"),
            last_time=pl.max("time"),
            utc_offset_h=pl.first("utc_offset_h"),
            mean_angle_deg=angle.mean(),
            day_deg=angle.filter(pl.col("period") == "day").mean(),
            night_deg=angle.filter(pl.col("period") == "night").mean(),
            switches=pl.lit(len(self.switches)),
            **{name: pl.lit(value, pl.Float64).fill_nan(None) for name, value in figures.items()},
            trend_days=pl.lit(found and found.days, pl.Int32),
            view=pl.lit(view and str(view.rejection or "usable"), pl.String),
            amplitude_without_step_deg=pl.lit(
                self.days["amplitude_without_step_deg"].median(), pl.Float64
            ),
        )


def line(slope: float) -> pl.Expr:
    """The trend's line through the frames of each position."""
    days = (_TIME - _TIME.min()).dt.total_seconds() / 86400
    return (_ANGLE - slope * days).mean().over("camera_position") + slope * days


def diurnal_curve(frames: pl.DataFrame, slope: float) -> pl.DataFrame:
    """With the trend and camera moves taken out. Every day weighs the same."""
    level = frames.with_columns(_ANGLE - line(slope) + _ANGLE.mean())
    return (
        _hourly(level)
        .group_by("hour")
        .agg(_ANGLE.mean(), pl.mean("night_share"), sd_deg=_ANGLE.std(), days=pl.len())
        .sort("hour")
    )


def days(frames: pl.DataFrame, step_deg: float | None) -> pl.DataFrame:
    """The amplitude is the highest hourly mean minus the lowest, on whole days only."""
    hourly = _hourly(frames)
    hours = hourly["date"].unique_counts().to_numpy()
    # Many cameras sleep at night, so a whole day is what the fuller ones have.
    hours_seen = np.quantile(hours, 0.75, method="higher") if len(hours) > 2 else 24
    is_whole = (pl.len() >= max(2, _WHOLE_SHARE * hours_seen)) & (
        pl.min("first_position") == pl.max("last_position")
    )
    without_step = _ANGLE - pl.lit(step_deg, pl.Float64) * pl.col("infrared_share")
    by_period = frames.group_by(date=_TIME.dt.date()).agg(
        frames=pl.len(),
        **{f"{p}_deg": _ANGLE.filter(pl.col("period") == p).mean() for p in ("day", "night")},
    )
    by_hour = hourly.group_by("date").agg(
        _ANGLE.mean(),
        hours=pl.len(),
        amplitude_deg=pl.when(is_whole).then(_ANGLE.max() - _ANGLE.min()),
        amplitude_without_step_deg=pl.when(is_whole).then(without_step.max() - without_step.min()),
    )
    return by_hour.join(by_period, on="date").sort("date")


def switches(frames: pl.DataFrame) -> pl.DataFrame:
    """The step, infrared minus colour, at each switch. Leaves move fastest at dusk and dawn, so
    it is the jump in a line through both sides, and not the difference of their means."""
    frames = frames.drop_nulls("infrared")
    hours = frames["time"].dt.epoch("s").to_numpy() / 3600
    angles, infrared, positions = (
        frames[name].to_numpy() for name in ("mean_angle_deg", "infrared", "camera_position")
    )
    starts = (np.flatnonzero(infrared[1:] != infrared[:-1]) + 1).tolist()
    rows = []
    if starts:
        window = np.clip(3 * np.median(np.diff(hours)), *_STEP_WINDOW_H)
    for earlier, start, later in zip([0, *starts], starts, [*starts[1:], None], strict=False):
        run = slice(earlier, later)
        since = hours[run] - hours[start - 1 : start + 1].mean()
        near = (np.abs(since) <= window) & (positions[run] == positions[start])
        design = np.c_[infrared[run], np.ones(len(since)), since][near]
        is_determined = near.sum() >= 3 and np.linalg.matrix_rank(design) == 3
        step = np.linalg.lstsq(design, angles[run][near])[0][0] if is_determined else None
        rows.append((frames["time"][start], "infrared" if infrared[start] else "colour", step))
    return pl.DataFrame(rows, _SWITCHES, orient="row")


def mean_step(switches: pl.DataFrame) -> Score | None:
    """A day's switches are averaged first. The interval is NaN for too few days."""
    by_day = switches.drop_nulls().group_by(_TIME.dt.date()).agg(pl.mean("step_deg"))
    if not len(steps := by_day["step_deg"].to_numpy()):
        return None
    reach = np.nan
    if len(steps) >= _LEAST_STEP_DAYS:
        reach = special.stdtrit(len(steps) - 1, 0.975) * steps.std(ddof=1) / np.sqrt(len(steps))
    return Score(*map(float, steps.mean() + np.array([0, -reach, reach])))


def _hourly(frames: pl.DataFrame) -> pl.DataFrame:
    return frames.group_by(date=_TIME.dt.date(), hour=_TIME.dt.hour()).agg(
        _ANGLE.mean(),
        night_share=(pl.col("period") == "night").mean(),
        infrared_share=pl.mean("infrared"),
        first_position=pl.min("camera_position"),
        last_position=pl.max("camera_position"),
    )
