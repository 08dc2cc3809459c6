"""The commands for fixed cameras, and for the laser scans that check them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from anglecam_scale import api
from anglecam_scale.cli.options import Exact, Model, argument, option
from anglecam_scale.cli.terminal import plain_table, progress_bar

if TYPE_CHECKING:
    from anglecam_scale.timeseries.run import TimeSeries

Out = Annotated[str, option("DIR", "Folder for the tables and the plot.")]
TimeZone = Annotated[
    str | None,
    option("ZONE", "Such as Europe/Berlin, or UTC+1 for a clock with no daylight saving."),
]
TimeFormat = Annotated[
    str | None, option("FORMAT", "Of times in names or cells, such as %d-%m-%Y_%H%M.")
]
TimeColumn = Annotated[str | None, option("NAME", "A table's times.")]
AngleColumn = Annotated[str | None, option("NAME", "A table's mean angles.")]


_SHOWN_SCANS = 20


def timeseries(
    photos: Annotated[
        str,
        argument(
            "PHOTOS",
            "A folder of frames, a table of frames or of mean angles, or an earlier output.",
        ),
    ],
    out: Out,
    model: Model = "anglecam-v2",
    time_zone: TimeZone = None,
    time_from: Annotated[
        Literal["auto", "exif", "name"], typer.Option(help="Where a frame's time is.")
    ] = "auto",
    time_format: TimeFormat = None,
    time_column: TimeColumn = None,
    angle_column: AngleColumn = None,
    camera_from: Annotated[
        Literal["auto", "folder", "name", "exif", "none"],
        typer.Option(help="What tells cameras apart."),
    ] = "auto",
    night_hours: Annotated[
        str | None, option("FROM-TO", "Such as 18:00-06:30. Default: infrared frames.")
    ] = None,
    crop: Annotated[
        list[str] | None,
        option(
            "[CAMERA=]BOX", "LEFT,TOP,RIGHT,BOTTOM in pixels or shares of the frame; repeatable."
        ),
    ] = None,
    lens: Annotated[
        list[str] | None,
        option(
            "[CAMERA=]LENS",
            "An OpenCV calibration file, or FX,FY,CX,CY,K1,K2,P1,P2,K3; repeatable.",
        ),
    ] = None,
    exact: Exact = False,
) -> None:
    """Follow leaf angles through a fixed camera's frames. Run it again to resume."""
    options: dict[str, Any] = dict(locals())
    with progress_bar():
        result = api.timeseries(**options)
    print(*_paragraphs(result), f"The plot and the tables are in {out}.", sep="\n\n")
    raise typer.Exit(1 if (result.frames["flag"] == "unreadable").any() and result.model else 0)


def _paragraphs(result: "TimeSeries") -> list[str]:
    flags = result.frames["flag"].drop_nulls().value_counts(sort=True).rows()
    heading = f"{result.cameras['measured'].sum():,} of {len(result.frames):,} frames have an angle"
    if result.model:
        heading += f" from {result.model}; {result.newly_measured:,} are new"
    if flags:
        heading += f". Left out: {', '.join(f'{flag!r} ({count:,})' for flag, count in flags)}"
    tables = [
        plain_table([camera["camera"], ""], _figures(camera))
        for camera in result.cameras.iter_rows(named=True)
    ]
    return [f"{heading}.", *tables, *(f"Warning: {warning}" for warning in result.warnings)]


def _figures(camera: dict[str, Any]) -> list[tuple[str, str]]:
    from anglecam_scale.timeseries.trend import LEAST_DAYS

    def told(template: str, *names: str, otherwise: str = "") -> str:
        values = [camera[name] for name in names]
        return otherwise if None in values else template.format(*values)

    interval = " (95%: {:+.2f} to {:+.2f})"
    too_short = f"none: it needs {LEAST_DAYS} days, and one more for each camera move"
    rows = {
        "frames": told("{:,}, from {} to {}", "measured", "first_time", "last_time", otherwise="0"),
        "clock": told("UTC{:+g}", "utc_offset_h", otherwise="as written; see --time-zone"),
        "view": told("{}, pitch {:+.0f}°", "view", "pitch_deg"),
        "mean angle": told("{:.1f}°", "mean_angle_deg")
        + told(", by day {:.1f}°", "day_deg")
        + told(", by night {:.1f}°", "night_deg"),
        "daily amplitude": told("{:.1f}°", "amplitude_deg", otherwise="none: no day is whole")
        + told(", or {:.1f}° without the infrared step", "amplitude_without_step_deg"),
        "infrared step": told("{:+.2f}°", "step_deg")
        + told(interval, "step_low_deg", "step_high_deg"),
        "trend": told("{:+.2f}° a day", "trend_deg_per_day", otherwise=too_short)
        + told(interval, "trend_low", "trend_high"),
    }
    return [(title, text) for title, text in rows.items() if text]


def laser(
    scans: Annotated[
        str,
        argument(
            "SCANS", "A LAS or LAZ file, a folder of them, or a table of files or of mean angles."
        ),
    ],
    out: Out,
    photos: Annotated[str | None, option("DIR", "The --out of `timeseries`, to score.")] = None,
    box: Annotated[
        str | None,
        option("BOX", "XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX in the files' coordinates.", "--box"),
    ] = None,
    units: Annotated[
        Literal["m", "cm", "mm", "ft"] | None,
        typer.Option(help="Of the files. Default: what they declare, or else m."),
    ] = None,
    radius: Annotated[float, option("METRES", "Within which a normal is fitted.")] = 0.01,
    voxel: Annotated[float, option("METRES", "One normal each.")] = 0.01,
    weights: Annotated[
        Literal["area", "voxels"],
        typer.Option(help="By leaf area, or every voxel alike as in the paper."),
    ] = "area",
    camera: Annotated[str | None, option("NAME", "The camera that saw the scanned plant.")] = None,
    tolerance: Annotated[float, option("MINUTES", "The most between a scan and its photo.")] = 15,
    time_zone: TimeZone = None,
    time_from: Annotated[
        Literal["auto", "gps"], typer.Option(help="auto: the table, the name, then GPS time.")
    ] = "auto",
    time_format: TimeFormat = None,
    time_column: TimeColumn = None,
    angle_column: AngleColumn = None,
) -> None:
    """Get leaf angles from laser scans, and score a camera's time series against them."""
    options: dict[str, Any] = dict(locals())
    with progress_bar():
        result = api.laser(**options)
    names = ["scan", "time", "mean_angle_deg", "points", "usable_share"]
    names += ["photo_deg", "minutes_apart"] if photos else []
    shown = result.scans.select(n for n in names if result.scans[n].count()).head(_SHOWN_SCANS)
    paragraphs = [plain_table(shown.columns, shown.rows())]
    if len(result.scans) > _SHOWN_SCANS:
        paragraphs[0] += f"\nThese are the first {_SHOWN_SCANS} of {len(result.scans):,} scans."
    if len(result.scores):
        paragraphs.append(
            f"Photos against the scans within {tolerance:g} minutes of them:\n"
            + plain_table(result.scores.columns, result.scores.rows())
        )
    paragraphs += [f"Warning: {warning}" for warning in result.warnings]
    print(*paragraphs, f"The plot and the tables are in {out}.", sep="\n\n")
