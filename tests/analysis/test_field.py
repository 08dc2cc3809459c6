"""Species means beside field measurements, with known truth."""

import json

import numpy as np
import polars as pl
import pytest
from command_line import run
from known_truth import field_study, write_output
from outputs import rows

from anglecam_scale import api
from anglecam_scale.analysis.field import fitted
from anglecam_scale.analysis.field_table import read_field_means
from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store


def study(folder, seed=0, measured=40, others=20, **design):
    truths, photos, leaves = field_study(np.random.default_rng(seed), measured, others, **design)
    out, table = write_output(folder / "out", photos | {"uri": "none"}), folder / "leaves.csv"
    pl.DataFrame(leaves).write_csv(table)
    return truths, out, table


def means_in(file, text, encoding="utf-8"):
    file.write_text(text, encoding)
    return {mean.key: (mean.n_values, mean.mean_deg) for mean in read_field_means(file)}


def test_prediction_intervals_cover_species_that_were_not_measured(tmp_path):
    inside = []
    for seed in range(10):
        truths, out, table = study(tmp_path / str(seed), seed, measured=60, others=300)
        api.field(out, table)
        sql = "SELECT species, field_low_deg, field_high_deg FROM by_species_field"
        found = api.query(out, f"{sql} WHERE measured_deg IS NULL").fetchall()
        inside += [low < truths[name] < high for name, low, high in found]
    assert len(inside) == 3000 and 0.92 < np.mean(inside) < 0.98


def test_the_line_and_its_intervals_allow_for_noise_on_both_sides():
    rng, fits = np.random.default_rng(0), []
    for _ in range(300):
        truths, noises = rng.normal(40, 10, 60), rng.uniform(5, 60, (2, 60))
        photographed = 50 + 0.5 * (truths - 40) + rng.normal(0, 3, 60)
        fits.append(fitted(*rng.normal([truths, photographed], noises**0.5), *noises))
    fits = pl.DataFrame(fits)
    assert fits["slope"].median() == pytest.approx(0.5, abs=0.02)  # 0.38 with no allowance
    assert fits["r"].mean() < 0.6 and fits["r_without_noise"].median() > 0.78
    assert 0.92 < ((fits["slope_low"] < 0.5) & (fits["slope_high"] > 0.5)).mean() < 0.98
    assert 0.92 < ((fits["bias_low_deg"] < 10) & (fits["bias_high_deg"] > 10)).mean() < 0.98


def test_a_fit_is_marked_once_other_photos_count(tmp_path, warnings):
    _, out, table = study(tmp_path)
    api.field(out, table)
    api.exclude(out, 0)
    assert "Run `field` again" in warnings.pop()
    assert "out of date" in rows(out, "FROM field_gap")[0]["detail"]
    warnings.clear()
    api.exclude(out, 0, undo=True)
    assert not warnings
    output.LIAD.update_record(Store(str(out)), runs=[{"photos": 5}])
    api.connect(out)
    assert "Run `field` again" in warnings.pop()
    api.field(out, table)
    api.connect(out)
    assert not warnings


def test_every_species_gets_a_mean_and_a_distribution(tmp_path, capsys):
    truths, out, table = study(tmp_path)
    means = "SELECT species, mean_angle_deg FROM by_species"
    before = dict(api.query(out, means).fetchall())
    table.write_text(f"{table.read_text()}Absens nomen,30\nAbsens,30\n")
    status, printed, _ = run(capsys, "field", out, table)
    assert status == 0 and "compared: 40" in printed and "not matched: 2" in printed
    [fit], found = rows(out, "FROM field_fit"), rows(out, "FROM by_species_field")
    assert fit["left_out_rmse_deg"] < fit["constant_rmse_deg"] < fit["rmse_deg"]
    assert [row["species"] for row in found] == list(truths)
    for row in found:
        liad, mean = np.array(row["liad"]), row["field_mean_deg"]
        assert liad.sum() == pytest.approx(1) and liad @ NODES_DEG == pytest.approx(mean, abs=0.01)
        planted_sd = (mean * (90 - mean) / 6) ** 0.5
        assert (liad @ (NODES_DEG - mean) ** 2) ** 0.5 == pytest.approx(planted_sd, rel=0.06)
    assert dict(api.query(out, means).fetchall()) == pytest.approx(before)
    assert rows(out, "SELECT DISTINCT field_gap_deg AS gap FROM by_species") == [
        {"gap": fit["bias_deg"]}
    ]
    assert str(fit["slope"]) in (out / "views.sql").read_text()
    page = api.report(out, photos=False).read_text("utf-8")
    assert "against leaves.csv" in page and "95% prediction" in page and str(tmp_path) not in page
    [figure] = api.export(out, tmp_path / "field.svg", figures="field")
    drawn = [row for row in found if row["species"] in figure.read_text("utf-8")]
    assert len(drawn) == 40
    assert all(f">{row['field_mean_deg']:.1f}°<" in figure.read_text("utf-8") for row in drawn)

    record = json.loads((out / "sweep.json").read_text())
    (out / "sweep.json").write_text(json.dumps(record | {"model": "planted@1"}))
    assert not rows(out, "FROM by_species_field") and not rows(out, "FROM field_gap")


def test_a_species_with_one_measured_leaf_hardly_moves_the_line(tmp_path):
    truths, out, table = study(tmp_path, measured=15)
    before = api.field(out, table)["slope"]
    flattest = min(list(truths)[15:], key=truths.get)
    table.write_text(f"{table.read_text()}{flattest},89\n")
    assert api.field(out, table)["slope"] == pytest.approx(before, abs=0.1)


def test_flagged_plants_stay_off_a_scale_that_was_fitted_without_them(tmp_path):
    truths, photos, leaves = field_study(np.random.default_rng(0), 25, 1)
    *others, last = truths
    photos["species"] = np.where(photos["species"] == last, "Pinus nigra", photos["species"])
    pl.DataFrame(leaves).write_csv(table := tmp_path / "leaves.csv")
    api.field(out := write_output(tmp_path / "out", photos), table)
    scales = dict(api.query(out, "SELECT species, scale FROM canopy_parameters").fetchall())
    assert scales == dict.fromkeys(others, "field") | {"Pinus nigra": "model"}


def test_photos_that_tell_nothing_predict_nothing(tmp_path, capsys):
    _, out, table = study(tmp_path, slope=0)
    assert "does not clearly beat" in run(capsys, "field", out, table)[1]
    assert not rows(out, "FROM by_species_field") and rows(out, "FROM field_gap")
    assert "does not clearly beat" in api.report(out, photos=False).read_text("utf-8")


def test_names_match_across_spellings(tmp_path):
    spellings = [
        *("QUERCUS ROBUR", "quercus_robur", "Quercus robur L.", "Quercus robur subsp. robur"),
        *("Platanus × hispanica", "Platanus x hispanica Mill.", "Platanus hispanica"),
        *("× Sorbaronia fallax", "Quercus robur x petraea", "Quercus sp."),
    ]
    assert means_in(tmp_path / "a.csv", "taxon,angle\n" + ",30\n".join([*spellings, ""])) == {
        "Quercus robur": (4, 30),
        "Platanus hispanica": (3, 30),
        "Sorbaronia fallax": (1, 30),
        "quercus robur x petraea": (1, 30),
        None: (1, 30),
    }
    apart = "N,Genus,Species,Angle_degree\n1,Acer,rubrum,20\n2,Acer,Acer rubrum,30\n"
    apart += "3,Acer,rubrum var. trilobum,40\n4,Acer,A. rubrum,50\n"
    assert means_in(tmp_path / "b.csv", apart) == {"Acer rubrum": (4, 35)}


def test_species_means_bring_their_own_noise(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "species,mean_deg,sd,n\nAcer aa,30,20,25\nAcer ba,40,,\n"
    )
    assert [(m.noise, m.sd_deg) for m in read_field_means(file)] == [(16, 20), (0, None)]


def test_a_try_export_gives_only_its_leaf_angles(tmp_path):
    angle = "Leaf angle (inclination, orientation)"
    lines = [
        "LastName\tFirstName\tSpeciesName\tAccSpeciesName\tTraitName\tValueKindName\tStdValue"
        "\tOrigObsDataID\t",
        *(
            f"Müller\tA\tAcer sp1\tAcer rubrum\t{trait}\t{kind}\t{value}\t{original}\t"
            for trait, kind, value, original in [
                (angle, "Single", 20, ""),
                (angle, "Mean", 40, ""),
                (angle, "Single", 20, 77),
                (angle, "Maximum", 85, ""),
                (angle, "Single", 120, ""),
                (angle, "Single", "", ""),
                ("Leaf area", "Single", 55, ""),
                ("", "", 48.5, ""),
            ]
        ),
    ]
    assert means_in(tmp_path / "1.txt", "\n".join(lines), "latin-1") == {"Acer rubrum": (2, 30)}


def test_a_stray_angle_is_left_out_with_a_note(tmp_path):
    text = "species,angle\n" + "Acer rubrum,30\n" * 100 + "Acer rubrum,94\n"
    with api.reporting() as notes:
        assert means_in(tmp_path / "a.csv", text) == {"Acer rubrum": (100, 30)}
    assert "line 102" in notes[0]


def test_a_wrong_table_or_fit_is_refused(tmp_path):
    truths, out, table = study(tmp_path)
    for text, cause in [
        ("plant,angle\nPlanta aaa,30", "no column species"),
        ("species,height\nPlanta aaa,30", "no column angle_deg"),
        ("species,angle,mean_deg\nPlanta aaa,30,40", "Rename all but one"),
        ("species,angle\nPlanta aaa,130", "line 2"),
        ("species,angle\nPlanta aaa,0.7", "radians"),
        ("species,angle\n", "no row"),
        ("species,angle\nPlanta aaa,30", "needs 10"),
        ("species,angle\n" + ",30\n".join([*truths, ""]), "nearly all one angle"),
    ]:
        (wrong := tmp_path / "wrong.csv").write_text(text)
        with pytest.raises(api.UsageError, match=cause):
            api.field(out, wrong)
    for text, cause in [("{}", "not written by `field`"), ('{"format_version": 2}', "newer")]:
        (out / "field_fit.json").write_text(text)
        with pytest.raises(api.UsageError, match=cause):
            api.field(out, table)
        assert (out / "field_fit.json").read_text() == text
