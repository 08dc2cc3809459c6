"""Merging outputs, measuring one again, and the weights that an output carries."""

import json
import shutil

import pytest
from outputs import REJECTED, by_id, measured, rows
from photos import folder_of
from released import VERSIONS, study_of
from safetensors.numpy import load_file, save_file

from anglecam_scale import api
from anglecam_scale.errors import UsageError
from anglecam_scale.locations import WEIGHTS
from anglecam_scale.maize.trials import corrections
from anglecam_scale.models import networks, weight_files
from anglecam_scale.storage.cached_files import sha256
from anglecam_scale.storage.store import Store

pytestmark = pytest.mark.usefixtures("planted")
ALL = "FROM photos ORDER BY uri"
BUNDLED = f"bundled@{sha256(WEIGHTS / 'bundled.safetensors')[:12]}"


def first_results(photo_id):
    verdicts = [
        measured(30.0) | {"view_score": 0.9, "pitch_deg": -5.0, "model": BUNDLED},
        REJECTED | {"view_score": 0.1},
        {"status": "failed", "reason": "truncated"},
    ]
    return verdicts[int(photo_id[-5]) % 3]


@pytest.fixture
def old(tmp_path, planted):
    folder = folder_of(tmp_path / "a", 6)
    lines = (f"{n:04d}.jpg,Acer rubrum,48,8,p{n}" for n in range(6))
    (folder / "list.csv").write_text(
        "\n".join(["filename,species,latitude,longitude,plot", *lines])
    )
    planted.result = first_results
    api.sweep(folder / "list.csv", tmp_path / "old", model="bundled")
    planted.drain()
    return tmp_path / "old"


def altered(name, file):
    file.parent.mkdir(exist_ok=True)
    save_file(load_file(WEIGHTS / f"{name}.safetensors"), file, {"note": "other weights"})
    return file


def test_outputs_of_one_method_merge_with_no_fetch(old, tmp_path, planted):
    api.sweep(folder_of(tmp_path / "b", 4), other := tmp_path / "other", model="bundled")
    planted.drain()
    for folder in "ab":  # as on a machine that never had the photos
        shutil.rmtree(tmp_path / folder)
    summary = api.sweep([old, other], merged := tmp_path / "merged")
    assert (planted.seen, summary.copied, summary.status.is_finished) == ([], 10, True)
    found = rows(merged, ALL)
    assert found[:6] == rows(old, ALL)
    assert [x | {"photo_id": 0} for x in found[6:]] == [
        x | {"photo_id": 0, "plot": None} for x in rows(other, ALL)
    ]
    assert api.sweep([old, other], merged).copied == 0
    assert "a list of photos" in api.report(merged, photos=False).read_text(encoding="utf-8")


def test_one_path_on_two_machines_is_two_photos(tmp_path):
    for name, count in (("first", 2), ("second", 3)):
        api.sweep(folder_of(tmp_path / "camera", count), tmp_path / name, model="bundled")
    summary = api.sweep([tmp_path / "first", tmp_path / "second"], tmp_path / "merged")
    assert (summary.copied, summary.processed, summary.status.photos) == (5, 0, 5)


def test_another_model_measures_only_what_was_measured(old, tmp_path, planted):
    planted.result = lambda _: {"status": "measured", "mean_angle_deg": 60.0}
    summary = api.sweep(old, new := tmp_path / "new", model=altered("bundled", tmp_path / "m.st"))
    assert sorted(planted.judged) == planted.drain() == ["0000.jpg", "0003.jpg"]
    assert (summary.copied, summary.status.model[:2]) == (4, "m@")
    for column in ("view_score", "pitch_deg", "status", "reason", "plot", "source"):
        assert by_id(new, column) == by_id(old, column)
    assert set(by_id(new, "mean_angle_deg").values()) == {60, None}


def test_a_dry_run_counts_only_what_would_be_fetched(old):
    calls = {}, {"model": "other"}, {"keep_all": True}
    assert [api.sweep(old, dry_run=True, **call).photos for call in calls] == [0, 2, 6]


def test_another_screen_does_every_photo_again(old, tmp_path, planted):
    api.sweep(old, tmp_path / "new", screen=altered("screen", tmp_path / "s.st"))
    assert (len(planted.seen), planted.judged) == (6, [])


def test_a_selection_applies_and_wrong_calls_are_refused(old, tmp_path):
    assert api.sweep(old, tmp_path / "few", limit=2, taxon="Acer").status.photos == 2
    api.sweep(tmp_path / "a", tmp_path / "exact", model="bundled", exact=True)
    with pytest.raises(UsageError, match=r"other settings than .*--exact on, not --exact off"):
        api.sweep([old, tmp_path / "exact"], tmp_path / "merged")
    with pytest.raises(UsageError, match="both a source and --out"):
        api.sweep(old, old)


def test_a_folder_that_is_its_own_output_still_means_its_photos(tmp_path):
    api.sweep(folder := folder_of(tmp_path / "a", 2), folder, model="bundled")
    shutil.copy(folder / "0000.jpg", folder / "new.jpg")
    assert api.sweep(folder, folder, model="bundled").processed == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_every_releases_output_serves_as_a_source(version, tmp_path, planted):
    old, sql = (
        study_of(version, tmp_path) / "out",
        "SELECT photo_id, mean_angle_deg, biome FROM photos",
    )
    api.sweep(old, copy := tmp_path / "copy")
    assert set(api.query(copy, sql).fetchall()) == set(api.query(old, sql).fetchall())
    assert rows(copy, "FROM model_error") == rows(old.with_name("unfinished"), "FROM model_error")
    assert planted.seen == []

    api.sweep(old, tmp_path / "new", model=altered("bundled", tmp_path / "m.st"))
    assert planted.drain() == sorted(x for x, y in by_id(old, "status").items() if y == "measured")
    assert api.sweep(old.with_name("unfinished"), tmp_path / "finished").status.is_finished


def test_corrections_and_the_layout_reach_a_new_maize_output(tmp_path, planted):
    old = study_of("0.3.0", tmp_path) / "trial"
    sql = "SELECT photo_id, genotype, corrected, angle_from_stem_deg FROM maize ORDER BY 1"
    earlier = {row["photo_id"]: row for row in rows(old, "FROM maize")}
    kept = "status", "model_collars", "width_px", "height_px", "sha256"
    planted.result = lambda name: {column: earlier[name][column] for column in kept}
    api.sweep(old, new := tmp_path / "new")
    assert sorted(planted.seen) == sorted(earlier), "the detector has changed since 0.3.0"
    assert rows(new, sql) == rows(old, sql)
    assert sum(row["corrected"] for row in rows(new, sql)) == 1
    assert Store(str(new)).exists(corrections.FILE)

    planted.seen.clear()
    api.sweep(new, copy := tmp_path / "copy")
    assert (planted.seen, rows(copy, sql)) == ([], rows(old, sql))


def test_an_output_resumes_with_the_weights_that_it_carries(tmp_path, monkeypatch):
    out = tmp_path / "out"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(weight_files, "WEIGHTS", tmp_path / "shipped")
        screen = altered("screen", tmp_path / "shipped/screen.safetensors")
        altered("bundled", tmp_path / "shipped/bundled.safetensors")
        earlier_release.setattr(networks, "SCREEN_FILE", screen)
        api.sweep(out=out, model="bundled", limit=5)
    shutil.rmtree(tmp_path / "shipped")
    begun = json.loads((out / "sweep.json").read_text())["identity"]

    summary = api.sweep(out=out, model="bundled", limit=9)
    assert summary.processed == 4
    assert [note.split()[3][:-14] for note in summary.warnings] == ["bundled", "screen"]
    assert json.loads((out / "sweep.json").read_text())["identity"] == begun
    with pytest.raises(UsageError, match="other settings: --screen"):
        api.sweep(out=out, screen=networks.SCREEN_FILE)

    (out / "weights/liad-model/bundled.safetensors").write_bytes(bytes(4096))
    with pytest.raises(UsageError, match=f"bundled@{begun['model'][:12]}, whose weights"):
        api.sweep(out=out, limit=12)
    assert api.sweep(out=out, limit=9).status.is_finished, "the refusal added no photo"


def test_a_carried_screen_keeps_its_gate(old):
    assert (
        networks.screen(str(old / "weights/liad-screen/screen.safetensors"))
        .files[1]
        .is_relative_to(old)
    )
