"""An output whose detector is no longer the packaged one."""

import shutil

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import urllib3
from maize_trials import NAMES, trial, whole_plant  # noqa: F401
from outputs import by_id
from released import study_of
from safetensors.numpy import save_file

from anglecam_scale import api
from anglecam_scale.maize import methods
from anglecam_scale.models import weight_cache
from anglecam_scale.results.output import MAIZE
from anglecam_scale.storage.store import Store
from anglecam_scale.web.labelling.routes import serving

# ruff: noqa: F811

CLICKS = {"junction": [100, 300], "leaf": [200, 200], "stem": [100, 100]}


@pytest.fixture
def ship(tmp_path, monkeypatch):
    """Replaces the packaged weights, on a machine whose cache holds no others."""
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setattr(weight_cache, "path", lambda digest: cache / f"{digest}.safetensors")
    monkeypatch.setattr(weight_cache, "dinov2_file", lambda: None)
    monkeypatch.setattr(methods, "PACKAGED", tmp_path / "packaged.safetensors")

    def ship(release):
        save_file({"release": np.array([release])}, methods.PACKAGED, {"layout": methods.DETECTOR})
        return f"maize-detector@{weight_cache.sha256(methods.PACKAGED)[:12]}"

    return ship


def correct(out):
    with serving(out, actor="maize") as url:
        before = urllib3.request("GET", f"{url}label/1").json()["answer"]
        change = {"before": before, "after": CLICKS}
        assert urllib3.request("PUT", f"{url}label/1", json=change).status == 200


@pytest.mark.parametrize("holder", ["output", "cache", None])
def test_new_photos_get_the_old_weights_or_the_upgrade_step(trial, ship, tmp_path, holder):
    old = ship(1)
    trial.sweep(model=None)
    if holder != "output":
        shutil.rmtree(trial.out / "weights")
    if holder != "cache":
        shutil.rmtree(tmp_path / "cache")
        (tmp_path / "cache").mkdir()
    new = ship(2)
    trial.angles["late.jpg"] = [25]
    trial.write("late.jpg", shade=9)
    if holder:
        summary = trial.sweep(model=None)
        assert (summary.processed, summary.status.model) == (1, old)
        assert any(new in note for note in summary.warnings)
        assert list(trial.out.glob("weights/*/*"))
    else:
        with pytest.raises(api.UsageError, match="sweep OLD --out NEW"):
            trial.sweep(model=None)
        before, trial.out = trial.out, tmp_path / "new"
        assert trial.sweep(before, model=None).processed == 6
        summary = trial.sweep(model=None)
        assert (summary.processed, summary.status.photos, summary.status.model) == (1, 7, new)


def test_as_a_source_it_is_measured_again_with_its_layout_and_corrections(trial, ship, tmp_path):
    ship(1)
    (layout := tmp_path / "layout.csv").write_text("plot,genotype\n101,B73\n102,Mo17\n")
    trial.sweep(model=None, layout=layout)
    correct(trial.out)
    new, old, trial.out = ship(2), trial.out, tmp_path / "new"
    trial.angles[NAMES[3]] = whole_plant([1, 2])  # which the old detector rejected
    assert trial.sweep(old, model=None, dry_run=True).photos == 6
    summary = trial.sweep(old, model=None)
    assert (summary.processed, summary.copied, summary.status.measured) == (6, 0, 6)
    assert summary.status.model == new and "an earlier detector" in summary.warnings[0]
    assert set(by_id(trial.out, "genotype", "maize").values()) == {"B73", "Mo17"}
    assert by_id(trial.out, "angle_from_stem_deg", "maize")[NAMES[5]] == pytest.approx(45)


def test_a_released_trial_is_relabelled_and_corrected_without_weights(tmp_path, ship, planted):
    ship(2)
    study = study_of("0.3.0", tmp_path)  # whose photos have moved, and have new times
    (layout := tmp_path / "layout.csv").write_text("plot,genotype\n101,A\n102,B\n201,B\n202,A\n")
    summary = api.sweep(study / "maize", study / "trial", actor="maize", layout=layout)
    correct(study / "trial")
    assert (summary.processed, summary.status.photos) == (0, 4) and summary.status.is_finished
    sql = "SELECT genotype, n_plots, n_corrected FROM maize_genotypes"
    found = api.query(study / "trial", sql).fetchall()
    assert [row[:2] for row in found] == [("A", 2), ("B", 2)] and sum(x[2] for x in found) == 2
    for table in (
        pl.read_parquet(study / "trial/maize/*.parquet"),
        pq.read_table(study / "trial/maize"),
    ):
        assert pl.DataFrame(table)["collars"].list.first().struct["leaf_number"].null_count() == 4
    next((study / "maize/MLA").iterdir()).write_bytes(b"another photo")
    with pytest.raises(api.UsageError, match="sweep OLD --out NEW"):
        api.sweep(study / "maize", study / "trial", actor="maize")
    assert api.query(study / "trial", sql).fetchall() == found


def test_old_and_new_files_open_together_while_an_upgrade_is_half_done(trial, tmp_path):
    trial.angles[NAMES[3]] = whole_plant([1, 2])
    trial.sweep()
    old = study_of("0.3.0", tmp_path) / "trial" / MAIZE.shard_file(0)
    shutil.copy(old, trial.out / MAIZE.shard_file(1))
    MAIZE.update_record(Store(str(trial.out)), columns_differ=True)
    sql = "SELECT count(DISTINCT photo_id), count(leaf_number) FROM maize_leaves"
    assert api.query(trial.out, sql).fetchall() == [(10, 2)]
