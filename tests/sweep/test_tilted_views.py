"""`--accept tilted`: what is measured, what is refused, and what an output keeps."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from outputs import REJECTED, by_id, measured, rows
from photos import folder_of, sample_files
from released import study_of
from safetensors.numpy import load_file, save_file

from anglecam_scale import api
from anglecam_scale.errors import UsageError
from anglecam_scale.labels.picking import pick
from anglecam_scale.locations import WEIGHTS
from anglecam_scale.models import networks, verdicts
from anglecam_scale.models.bundled_interval import TABLE_NAME, TILTED_TABLE_NAME
from anglecam_scale.models.weight_files import EARLIER
from anglecam_scale.reasons import Rejection

TILTED = measured(20.0) | {"passed_screen": False, "tilted": True}
RESULTS = {
    "level": [measured() | {"tilted": False}, REJECTED, REJECTED],
    "tilted": [measured() | {"tilted": False}, TILTED, REJECTED],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """`bundled`, as if it had been trained for tilt, and as if not."""
    folder, weights = tmp_path_factory.mktemp("models"), load_file(WEIGHTS / "bundled.safetensors")
    weights.pop(TILTED_TABLE_NAME, None)
    save_file(weights, folder / "level.safetensors")
    wide = weights[TABLE_NAME].copy()
    wide[1:] = 25
    save_file(weights | {TILTED_TABLE_NAME: wide}, folder / "tilted.safetensors")
    return {file.stem: file for file in folder.iterdir()}


@pytest.fixture
def sweep(tmp_path, planted, models):
    """Of six photos, two are level, two tilted and two no foliage."""
    planted.result = lambda name: RESULTS[planted.job.actor.accept][int(name[-5]) % 3]
    photos = folder_of(tmp_path / "photos", 6)

    def run(out, source=photos, **options):
        planted.drain()
        return api.sweep(source, tmp_path / out, **{"model": models["tilted"]} | options)

    return run


def screen_output(score, pitch_deg, foliage):
    faults = [{"looking_down": 2, "handled": 1}.get(fault, 0) for fault in Rejection]
    return np.array([score, pitch_deg, *faults, foliage], np.float32)


@pytest.mark.parametrize(
    ("output", "accept", "expected"),
    [
        ((0.9, -20, 0.9), "tilted", (True, False, None)),
        ((0.1, -50, 0.9), "tilted", (False, True, None)),
        ((0.1, 40, 0.9), "tilted", (False, True, None)),
        ((0.1, -50, 0.9), "level", (False, False, "looking_down")),
        ((0.1, -50, 0.2), "tilted", (False, False, "handled")),
        ((0.4, -5, 0.6), "tilted", (False, False, "handled")),
    ],
)
def test_tilt_is_no_fault_where_it_is_accepted(output, accept, expected):
    found = verdicts.verdict(screen_output(*output), np.zeros((32, 32, 3), np.uint8), accept)
    assert (found.passed, found.tilted, found.rejection) == expected


def test_the_gate_sends_on_tilted_foliage_only_when_it_is_wanted():
    gate = networks.Gate(networks.screen(), least_score=0.2, least_foliage=0.2)
    outputs = np.array([screen_output(*x) for x in [(0.3, 0, 0.3), (0, -60, 0.3), (0, -60, 0.1)]])
    assert gate.sends_on(outputs).tolist() == [True, False, False]
    assert replace(gate, accept="tilted").sends_on(outputs).tolist() == [True, True, False]


def test_tilted_foliage_is_measured_marked_and_less_sure(tmp_path, models):
    (photos := tmp_path / "photos").mkdir()
    for label in ("usable", "looking_down", "not_foliage"):
        for file in sample_files(label)[:2]:
            shutil.copy(file, photos / f"{label}-{file.name}")
    api.sweep(photos, out := tmp_path / "out", model=models["tilted"], accept="tilted")
    for row in rows(out):
        label = row["photo_id"].partition("-")[0]
        expected = label != "not_foliage", label == "usable", label == "looking_down"
        assert (row["status"] == "measured", row["passed_screen"], row["tilted"]) == expected
        if row["status"] == "measured":
            low, mean, high = (row[f"mean_angle{x}_deg"] for x in ("_low", "", "_high"))
            assert (max(mean - low, high - mean) == pytest.approx(25)) == row["tilted"]


def test_networks_that_know_only_level_views_are_refused(sweep, models, planted):
    for options, cause in [
        ({"model": None}, "anglecam-v2 was not trained for tilted"),
        ({"model": models["level"]}, "level@.* was not trained for tilted"),
        ({"screen": EARLIER / "screen.safetensors"}, "cannot pick out tilted"),
        ({"model": None, "actor": "maize"}, "no use for --accept"),
    ]:
        with pytest.raises(UsageError, match=cause):
            sweep("out", accept="tilted", **options)
        assert planted.seen == []


def test_level_is_the_default_and_what_an_older_output_accepts(sweep, tmp_path):
    sweep("begun", accept="level", limit=3)
    record = json.loads((file := tmp_path / "begun/sweep.json").read_text())
    del record["identity"]["accept"]
    file.write_text(json.dumps(record))
    for out, accept, count in [("begun", None, 2), ("new", None, 2), ("wide", "tilted", 4)]:
        assert (sweep(out, accept=accept, dry_run=True).pass_rate > 0.4) == (count == 4)
        assert sweep(out, accept=accept).status.measured == count


def test_an_output_keeps_what_it_accepts(sweep):
    sweep("out", accept="tilted", limit=3)
    assert sweep("out").status.measured == 4
    with pytest.raises(UsageError, match="--accept tilted, not --accept level"):
        sweep("out", accept="level")


@pytest.mark.parametrize(("first", "second"), [("level", "tilted"), ("tilted", "level")])
def test_another_accept_keeps_only_the_level_results(sweep, tmp_path, planted, first, second):
    sweep("old", accept=first)
    sweep("fresh", accept=second)
    old = tmp_path / "old"
    assert sweep("new", old, accept=second, model=None).copied == 2
    assert planted.drain() == ["0001.jpg", "0002.jpg", "0004.jpg", "0005.jpg"]
    assert rows(tmp_path / "new") == rows(tmp_path / "fresh")
    assert api.sweep(old, dry_run=True, accept=second).photos >= 4
    with pytest.raises(UsageError, match=r"other settings .*--accept"):
        sweep("merged", [old, tmp_path / "fresh"])


def test_another_model_keeps_the_mark(sweep, tmp_path, models, planted):
    sweep("old", accept="tilted")
    save_file(load_file(models["tilted"]), other := tmp_path / "m.safetensors", {"by": "another"})
    planted.result = lambda _: {"status": "measured", "mean_angle_deg": 60.0}
    assert sweep("new", tmp_path / "old", model=other).processed == 4
    assert by_id(tmp_path / "new", "tilted") == by_id(tmp_path / "old", "tilted")


def test_an_earlier_releases_output_is_screened_again(sweep, tmp_path, planted):
    old = study_of("0.3.0", tmp_path) / "out"
    assert set(by_id(old, "tilted").values()) == {None}
    planted.result = lambda _: TILTED
    summary = sweep("new", old, accept="tilted")
    assert summary.copied == 0 and "judges every photo again" in " ".join(summary.warnings)


def test_an_earlier_column_of_that_name_is_not_taken_for_the_mark(tmp_path, planted):
    study = study_of("0.3.0", tmp_path)
    for file in (study / "out/photos").glob("*.parquet"):
        table = pq.read_table(file)
        own = pa.array(["a little"] * len(table), pa.string())
        pq.write_table(table.append_column("tilted", own), file)
    assert set(by_id(study / "out", "tilted").values()) == {"a little"}
    assert {row["share_tilted"] for row in rows(study / "out", "FROM species_checks")} == {0}
    api.sweep(study / "out", tmp_path / "copy")
    assert set(by_id(tmp_path / "copy", "tilted").values()) == {None}


def test_tilted_rows_count_towards_a_target_and_in_the_checks(sweep, tmp_path, planted):
    planted.result = lambda _: TILTED
    assert sweep("out", accept="tilted", target=2).status.measured == 2
    [checks] = rows(tmp_path / "out", "FROM species_checks")
    assert (checks["share_passed"], checks["share_tilted"]) == (0, 1)
    page = api.report(tmp_path / "out", photos=False).read_text(encoding="utf-8")
    assert "tilted views were measured too" in page and "overridden" not in page


def test_only_an_audit_picks_tilted_photos_for_their_angles(sweep, tmp_path):
    sweep("out", accept="tilted")
    for purpose, count in (("calibration", 2), ("audit", 4)):
        assert len(pick(tmp_path / "out", purpose, tmp_path / purpose / "picks").photos) == count
