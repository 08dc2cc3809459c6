import json
import shutil
from datetime import datetime, timedelta

import cv2
import known_plants as known
import numpy as np
import polars as pl
import pytest
from fake_engines import Engines
from outputs import measured
from photos import encoded, sample_files
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from typer.testing import CliRunner

from anglecam_scale.cli.app import app
from anglecam_scale.errors import UsageError
from anglecam_scale.imaging import decode
from anglecam_scale.imaging.decoders import Decoders
from anglecam_scale.reasons import Failure, PhotoError
from anglecam_scale.tables import written_times
from anglecam_scale.timeseries import measuring, optics, plots, rhythm, zones
from anglecam_scale.timeseries.run import timeseries
from anglecam_scale.timeseries.trend import _correlations, trend

PHOTO = decode.upright(sample_files("usable")[0].read_bytes())
SMALL = cv2.resize(PHOTO, (96, 64))
DRAW = plots.series


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    """Drawing takes longer than all the rest. The tests that need it put DRAW back."""
    monkeypatch.setattr(plots, "series", lambda _: b"")


@pytest.fixture
def engines(monkeypatch):
    monkeypatch.setattr(measuring, "load_engine", fake := Engines())
    monkeypatch.setattr(measuring, "best_runtime", lambda *_: "torch")
    return fake


def put(folder, name, photo=SMALL, taken=None, offset=None, serial=None):
    exif = Image.Exif()
    tags = {Base.DateTimeOriginal: taken, Base.OffsetTimeOriginal: offset}
    exif[IFD.Exif] = {tag: v for tag, v in (tags | {Base.BodySerialNumber: serial}).items() if v}
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(encoded(photo, exif=exif))


def of_text(tmp_path, text, **options):
    (tmp_path / "rows.csv").write_text(text)
    return timeseries(tmp_path / "rows.csv", tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("maranta_2025-01-17_17-32.jpg", "17:32:00"),
        ("IMG_20250117_173205.jpg", "17:32:05"),
        ("PXL_20250117_173205123.jpg", "17:32:05"),
        ("harvard_2025_01_17_173205.jpg", "17:32:05"),
        ("192.168.1.64_01_20250117173205123_TIMING.jpg", "17:32:05"),
        ("01-20250117173205-01.jpg", "17:32:05"),
        ("2025/01/17/17-32-05.jpg", "17:32:05"),
        ("2024-12-01_0800/cam_2025-01-17_17h32m05s.jpg", "17:32:05"),
        ("Shot 2025-01-17 at 5.32.05 PM.png", "17:32:05"),
        ("G5 Bullet - 1-17-2025, 17.32.05 GMT+1.jpg", "17:32:05+01:00"),
        ("20250117T173205Z.jpg", "17:32:05+00:00"),
        ("cam-1737135125.jpg", "17:32:05+00:00"),
        ("IMG_0042.jpg", None),
        ("2025-01-17_25-00.jpg", None),
    ],
)
def test_times_in_names(name, expected):
    time = written_times.in_names([name])[0].time
    assert (time and time.isoformat()) == (expected and f"2025-01-17T{expected}")


def test_the_order_of_day_and_month_is_never_guessed():
    names = ["01-02-2025_12-00.jpg", "13-02-2025_12-00.jpg"]
    assert written_times.in_names(names)[0].time == datetime(2025, 2, 1, 12)
    with pytest.raises(UsageError, match="--time-format"):
        written_times.in_names(names[:1])
    assert written_times.in_names(names[:1], "%m-%d-%Y_%H-%M")[0].time == datetime(2025, 1, 2, 12)


def test_daylight_saving(warnings):
    berlin = zones.zone_named("Europe/Berlin")

    def standard(*clocks, day="2025-10-26"):
        times = [datetime.fromisoformat(f"{day} {clock}") for clock in clocks]
        return [t and f"{t:%H:%M}" for t in zones.steady(times, berlin)]

    in_order = standard("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")
    assert in_order == ["00:30", "01:00", "01:30", "02:00", "02:30", "03:00"]
    assert not warnings
    assert standard("01:30", "02:30", "03:00") == ["00:30", None, "03:00"]
    assert "twice" in warnings[0]
    assert standard("01:30", "03:00", day="2025-03-30") == ["01:30", "02:00"]
    with pytest.raises(UsageError, match=r"ignores daylight saving.*UTC\+01:00"):
        standard("02:30", day="2025-03-30")


def test_the_papers_drought_is_recovered_and_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "series", DRAW)
    name = '=$\\x{<b>"it\'s"$'
    rows = known.series(np.random.default_rng(0), noise=0.5).with_columns(camera=pl.lit(name))
    rows.write_csv(tmp_path / "rows.csv")
    result = CliRunner().invoke(app, ["timeseries", f"{tmp_path}/rows.csv", "--out", f"{tmp_path}"])
    assert result.exit_code == 0, result.output
    assert "8,783 of 8,783" in result.output
    assert name in result.output
    camera = pl.read_csv(tmp_path / "cameras.csv").row(0, named=True)
    assert camera["camera"] == f"'{name}"
    assert camera["trend_low"] < known.TREND < camera["trend_high"] < camera["trend_low"] + 0.1
    assert camera["step_deg"] == pytest.approx(2, abs=0.2)
    days, curve = (pl.read_csv(tmp_path / f"{table}.csv") for table in ("days", "diurnal"))
    assert days["amplitude_deg"].is_null().arg_true().to_list() == [0, 14]
    assert days["amplitude_without_step_deg"].median() == pytest.approx(8, abs=1)
    amplitude = days["amplitude_without_step_deg"].median()
    assert camera["amplitude_without_step_deg"] == pytest.approx(amplitude)
    assert f"{amplitude:.1f}° without the infrared step" in result.output
    assert curve["hour"][curve["mean_angle_deg"].arg_max()] in (0, 1, 2)
    assert Image.open(tmp_path / "timeseries.png").width > 1000
    assert pl.read_parquet(tmp_path / "frames.parquet")["camera"][0] == name


def test_the_interval_allows_for_slow_errors_and_gaps():
    rng = np.random.default_rng(0)
    fits = [trend(known.series(rng, rows=672, memory_h=12, gaps=2)) for _ in range(100)]
    assert sum(fit.low < known.TREND < fit.high for fit in fits) >= 93
    assert np.median([fit.high - fit.low for fit in fits]) < 1


@pytest.mark.parametrize(
    "errors",
    [{"days": 7, "rows": 168}, {"days": 60, "rows": 1440, "flicker": 4.5}],
    ids=["for much of the series", "under larger brief ones"],
)
def test_the_interval_allows_for_errors_that_last_days(errors):
    rng = np.random.default_rng(0)
    fits = [trend(known.series(rng, memory_h=48, **errors)) for _ in range(150)]
    assert np.mean([fit.low < known.TREND < fit.high for fit in fits]) >= 0.93


def test_levels_correlate_as_means_of_fading_errors():
    hours = np.arange(0, 72, 0.25)
    errors = np.exp(-np.abs(hours[:, None] - hours) / 24).reshape(3, 96, 3, 96)
    lags = np.abs(np.arange(3)[:, None] - np.arange(3))
    for span in (1, 0.5):
        seen = int(96 * span)
        means = errors[:, :seen, :, :seen].mean(axis=(1, 3))
        found = _correlations(np.arcsin(np.exp(-1)), lags, np.ones(3), span)
        assert found == pytest.approx(means / means[0, 0], abs=1e-3)


def test_missing_nights_and_a_moved_camera_make_no_trend():
    rows, late = known.series(np.random.default_rng(0), noise=0.01), pl.col("time").dt.day() > 24
    no_nights = rows.filter(~(late & pl.col("infrared")))
    moved = rows.with_columns(pl.col("mean_angle_deg") + 9 * late, camera_position=1 + late)
    once_a_day = rows.filter(pl.col("time").dt.hour() == 12).unique(pl.col("time").dt.date())
    for series in (no_nights, moved, once_a_day):
        assert trend(series).deg_per_day == pytest.approx(known.TREND, abs=0.02)
    assert trend(rows.head(3000)) is None


def test_movement_at_dusk_is_no_step():
    rows = known.series(np.random.default_rng(0), days=4, rows=577, noise=0, step=0)
    assert rhythm.switches(rows)["step_deg"].abs().max() < 0.1


def test_tables_give_times_in_many_forms(tmp_path):
    for text in (
        "Date;Time;Mean angle (°)\n17.01.2025;5:32 PM;41,5\n",
        "title\n\ntimestamp,mean_angle_deg\n01/17/2025 17:32,41.5\n",
        "filename,mean_angle_deg\na_20250117_1732.jpg,41.5\n",
        "time,angle\n2025-01-17T16:32:00Z,41.5\n",
        "time,angle\n1737131520,41.5\n",
        "Time (UTC+2),angle\n2025-01-17 18:32,41.5\n",
    ):
        frames = of_text(tmp_path, text, time_zone="Europe/Berlin").frames
        assert frames["time", "mean_angle_deg"].rows() == [(datetime(2025, 1, 17, 17, 32), 41.5)]
    summer = pl.DataFrame({"time": [datetime(2025, 7, 1, 12)], "angle": 40.0})
    summer = summer.with_columns(pl.col("time").dt.replace_time_zone("America/New_York"))
    summer.write_parquet(tmp_path / "rows.parquet")
    frames = timeseries(tmp_path / "rows.parquet", tmp_path / "out", night_hours="9-12").frames
    assert frames["time", "utc_offset_h", "period"].row(0) == (
        datetime(2025, 7, 1, 11),
        -5,
        "night",
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,angle\n01/02/2025 10:00,40\n", {}, "first or second"),
        ("time,angle\n2025-01-17 25:00,40\n", {}, "line 2"),
        ("time,angle\n2025-01-17 10:00,140\n", {}, "from 0 to 90"),
        ("time,tilt\n2025-01-17 10:00,40\n", {}, "--angle-column"),
        ("when,angle\n2025-01-17 10:00,40\n", {}, "--time-column"),
        ("time,angle\n2025-01-17 10:00,40\n", {"time_zone": "Mars"}, "no time zone"),
        ("time,angle\n2025-01-17 10:00,40\n", {"crop": "0,0,1,1"}, "need the photos"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, text, options, message):
    with pytest.raises(UsageError, match=message):
        of_text(tmp_path, text, **options)
    assert not (tmp_path / "out").exists()


def test_users_files_are_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "days.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"days\.csv would be overwritten"):
        of_text(tmp_path, "time,angle\n2025-01-17 10:00,40\n")


def test_a_sweeps_output_needs_no_model(tmp_path, planted):
    from anglecam_scale.sweep.run import sweep

    for hour in (10, 11):
        put(tmp_path / "photos", f"oak/{hour}.jpg", taken=f"2025:01:17 {hour}:00:00")
    planted.result = lambda name: measured(float(name[4:6])) | {"modality": "grey"}
    sweep(str(tmp_path / "photos"), out=str(tmp_path / "swept"), model="bundled")
    frames = timeseries(tmp_path / "swept", tmp_path / "out").frames
    assert frames.select("camera", pl.col("time").dt.hour(), "mean_angle_deg", "period").rows() == [
        ("oak", 10, 10, "night"),
        ("oak", 11, 11, "night"),
    ]


def test_frames_that_a_sweep_rejected_bring_a_warning(tmp_path):
    text = "time,angle,reason\n2025-01-17 10:00,40,\n2025-01-17 11:00,,{}\n"
    [warning] = of_text(tmp_path, text.format("looking_down")).warnings
    assert "rejected: 1." in warning and "--keep-all" in warning
    assert not of_text(tmp_path, text.format("truncated")).warnings


def test_bad_frames_are_flagged_and_a_rejected_view_is_still_measured(tmp_path, engines):
    dark = SMALL // 20
    dark[-4:] = 255  # the banner with the time
    night = known.night_vision(PHOTO, tint=(1.1, 0.9, 1.1))
    for hour, photo in enumerate([SMALL, SMALL, night, dark, SMALL * 0 + 200, SMALL]):
        put(tmp_path, f"oak_2025-01-17_{hour:02}-00.jpg", photo)
    (tmp_path / "oak_2025-01-17_05-00.jpg").write_bytes(encoded(SMALL)[:900])
    put(tmp_path, "setup.jpg")
    for _ in range(2):  # the first run's plot is no frame
        result = timeseries(tmp_path, tmp_path, "bundled")
        assert result.frames["flag"].to_list()[3:] == ["dark", "blank", "truncated", "no_time"]
    assert result.frames["period"].to_list()[:3] == ["day", "day", "night"]
    assert result.cameras["camera", "measured", "dark", "pitch_deg"].rows() == [("oak", 3, 1, -50)]
    assert engines.counts == {"screen": 2, "bundled": 3}
    assert any("unfit" in warning for warning in result.warnings)


def test_a_camera_with_nothing_measured_still_has_its_row(tmp_path, engines, monkeypatch):
    monkeypatch.setattr(plots, "series", DRAW)
    put(tmp_path / "in", "2025-01-17_01-00.jpg", SMALL * 0)
    result = timeseries(tmp_path / "in", tmp_path / "out", "bundled")
    assert result.cameras["camera", "measured", "mean_angle_deg"].rows() == [("in", 0, None)]


def test_no_frame_is_measured_twice(tmp_path, engines):
    photos, out = tmp_path / "photos", tmp_path / "out"
    for minute in range(40):
        put(photos, f"20250117_10{minute:02}00.jpg")
    engines.stop_after = 1
    with pytest.raises(KeyboardInterrupt):
        timeseries(photos, out, "bundled")
    engines.stop_after = np.inf
    assert timeseries(photos, out, "bundled").newly_measured == 8
    put(photos, "20250117_100000.jpg", SMALL // 2)
    result = timeseries(photos.rename(tmp_path / "moved"), out, "bundled", time_zone="UTC+1")
    assert (result.newly_measured, engines.counts["bundled"]) == (1, 41)
    again = timeseries(out, tmp_path / "again")
    assert again.frames.drop("liad").equals(result.frames.drop("liad"))
    with pytest.raises(UsageError, match="overwritten"):
        timeseries(out, out)


def test_a_rerun_gets_past_frames_that_crash_the_decoder(tmp_path, engines, monkeypatch):
    photos, out, left = tmp_path / "photos", tmp_path / "out", tmp_path / "left"
    for minute in range(40):
        put(photos, f"20250117_10{minute:02}00.jpg")
    for minute in (1, 39):
        (photos / f"20250117_10{minute:02}00.jpg").write_bytes(b"deadly")

    def run(_, read, data, suspect):
        if data == b"deadly" and suspect:
            raise PhotoError(Failure.DECODER_CRASHED, "died")
        if data == b"deadly":
            shutil.copytree(out, left)  # what a dead process leaves
            raise KeyboardInterrupt
        return read(data)

    monkeypatch.setattr(Decoders, "run", run)
    with pytest.raises(KeyboardInterrupt):
        timeseries(photos, out, "bundled")
    for crop in (None, "0,0,0.9,1"):
        flags = timeseries(photos, left, "bundled", crop=crop).frames["flag"]
        assert (flags == "decoder_crashed").arg_true().to_list() == [1, 39]
        assert flags.null_count() == 38


def test_results_among_the_photos_and_an_unset_clock_change_nothing(tmp_path, engines):
    put(tmp_path, "oak_20250117_1000.jpg", taken="0001:01:01 00:00:00", offset="+01:00")
    put(tmp_path, "oak_20250117_1100.jpg")
    (tmp_path / "timeseries.json").write_text("the camera's settings")
    for out in ("first", "second"):
        frames = timeseries(tmp_path, tmp_path / out, "bundled", time_zone="UTC+2").frames
        assert frames.select("camera", pl.col("time").dt.hour()).rows() == [
            ("oak", 10),
            ("oak", 11),
        ]


def test_cameras_are_told_apart(tmp_path, engines):
    for hour in (10, 11):
        for name in ("a/2025-01-17/x", "a/2025-01-17/y", f"b/DCIM/1{hour}MEDIA/x"):
            put(tmp_path / "named", f"{name}_20250117_{hour}00.jpg")
        for serial in "12":
            taken = f"2025:01:17 {hour}:00:00"
            put(tmp_path / "exif", f"{serial}{hour}.jpg", SMALL, taken, "-03:00", serial)
    named = timeseries(tmp_path / "named", tmp_path / "out", "bundled").cameras
    assert named["camera", "frames"].rows() == [("a/x", 2), ("a/y", 2), ("b/x", 2)]
    by_exif = timeseries(tmp_path / "exif", tmp_path / "out", "bundled").cameras
    assert by_exif["camera", "utc_offset_h"].rows() == [("1", -3), ("2", -3)]
    text = "filename,time,camera\nexif\\110.jpg,2025-02-01 08:00,c\ngone.jpg,2025-02-01 09:00,c\n"
    listed = of_text(tmp_path, text, model="bundled").frames
    assert listed.select("camera", pl.col("time").dt.hour(), "flag").rows() == [
        ("c", 8, None),
        ("c", 9, "not_found"),
    ]


def test_exif_and_names_that_disagree_need_a_choice(tmp_path, engines):
    put(tmp_path / "in", "20250117_0001.jpg", taken="2025:01:17 09:00:00")
    with pytest.raises(UsageError, match="--time-from"):
        timeseries(tmp_path / "in", tmp_path / "out", "bundled")
    result = timeseries(tmp_path / "in", tmp_path / "out", "bundled", time_from="exif")
    assert result.frames["time"][0].hour == 9


def test_gps_time_serves_where_there_is_no_other(tmp_path, engines):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS.GPSDateStamp: "2025:01:17", GPS.GPSTimeStamp: (14.0, 44.0, 9.0)}
    for name, hour in {"a.heif": 15, "20250117_0900.heif": 9}.items():
        (folder := tmp_path / str(hour)).mkdir()
        (folder / name).write_bytes(encoded(SMALL, "HEIF", exif=exif.tobytes()))
        result = timeseries(folder, folder / "out", "bundled", time_zone="Europe/Madrid")
        assert result.frames["time"][0].hour == hour


def test_frames_with_no_time_get_a_way_to_read_maker_notes(tmp_path):
    put(tmp_path / "in", "RCNX0001.JPG")
    with pytest.raises(UsageError, match=r"maker note.*exiftool -r"):
        timeseries(tmp_path / "in", tmp_path / "out", "bundled")


def test_the_crop_is_what_the_model_sees(tmp_path, engines):
    put(tmp_path / "in", "oak_20250117_1000.jpg", np.hstack([SMALL // 2, SMALL // 2 + 120]))

    def angle(crop):
        result = timeseries(tmp_path / "in", tmp_path / "out", "bundled", crop=crop)
        return result.frames["mean_angle_deg"][0]

    assert angle(["oak=96,0,192,64"]) - angle((0, 0, 0.5, 1)) == pytest.approx(40, abs=1)
    assert engines.aspects == [96 / 64]
    for crop, message in (("0,0,500,64", "192×64"), ("5,5,1,1", "no region"), ("x=0,0,1,1", "oak")):
        with pytest.raises(UsageError, match=message):
            angle(crop)


def test_lens_correction_straightens_a_line_and_keeps_its_angle(tmp_path):
    matrix, distortion = np.array([[500.0, 0, 320], [0, 500, 180], [0, 0, 1]]), [-0.3, 0.05, 0, 0]
    line = np.linspace([-0.6, -0.33, 1], [0.6, -0.09, 1], 50)
    bent = cv2.projectPoints(line, np.zeros(3), np.zeros(3), matrix, np.array(distortion))[0]
    photo = cv2.polylines(np.zeros((360, 640), np.uint8), [bent.round().astype(int)], False, 255, 2)
    stored = {"camera_matrix": (matrix * 2).tolist(), "dist_coeffs": [distortion]}
    file = tmp_path / "lens.json"
    file.write_text(json.dumps(stored | {"image_width": 1280, "image_height": 720}))
    for lens in (file, "500,500,320,180,-0.3,0.05,0,0"):
        down, across = np.nonzero(optics.of_cameras(["a"], None, lens)["a"].view(photo) > 127)
        fit = np.polyfit(across, down, 1)
        assert fit[0] == pytest.approx(0.2, abs=0.003)
        assert np.std(down - np.polyval(fit, across)) < 1.2
    file.write_text("not a calibration")
    with pytest.raises(UsageError, match="no calibration"):
        optics.of_cameras(["a"], None, file)


def test_a_move_is_found_once_and_nothing_else_counts():
    rng, moved = np.random.default_rng(0), known.knocked(PHOTO, 0.03, roll_deg=1)
    night, moved_night = known.night_vision(PHOTO), known.night_vision(moved)
    lights = [False] * 3 + [True] * 3 + [False] * 4 + [True] * 3
    by_day = [PHOTO] * 3 + [night] * 3 + [PHOTO] + [moved] * 3 + [moved_night] * 3
    assert known.moves_in(by_day, lights) == [7]
    at_dawn = [PHOTO] * 3 + [night] * 3 + [moved] * 4 + [moved_night] * 3
    assert known.moves_in(at_dawn, lights) == [6]
    # A camera's picture may jump when its infrared filter swings away.
    unmoved = [PHOTO] * 3 + [moved_night] * 3 + [known.stirred(rng, PHOTO)] * 4 + [moved_night] * 3
    assert known.moves_in(unmoved, lights) == []
    assert known.moves_in([PHOTO] * 4 + [moved] + [PHOTO] * 4) == []
    assert known.moves_in([PHOTO] * 3 + [PHOTO[::-1, ::-1].copy()] * 3) == [3]
    drooped = PHOTO.copy()
    middle = slice(PHOTO.shape[1] // 5, -PHOTO.shape[1] // 5)
    drooped[:, middle] = known.knocked(PHOTO, down=0.03)[:, middle]
    assert known.moves_in([PHOTO] * 3 + [drooped] * 3) == []


def test_marantas_leaves_rise_at_night(data, tmp_path):
    for file in sorted((data / "maranta-laser").glob("*.jpg"))[::2][:14]:
        shutil.copy(file, tmp_path)
    result = timeseries(tmp_path, tmp_path / "out", "bundled")
    assert result.frames["period"].to_list() == ["day"] * 2 + ["night"] * 12
    assert result.cameras["camera", "moves", "trend_deg_per_day"].rows() == [("maranta", 0, None)]
    is_late = pl.col("time") > pl.min("time") + timedelta(hours=2)
    early, late = (
        result.frames.group_by(late=is_late)
        .agg(pl.mean("mean_angle_deg"))
        .sort("late")["mean_angle_deg"]
    )
    assert late > early + 5
