import hashlib
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from known_truth import (
    MODEL,
    TRUE_MEAN_DEG,
    audit_coverage,
    coverage,
    shrunken,
    surveys,
    write_output,
    write_rows,
)
from scipy import integrate, stats

from anglecam_scale.analysis.audit import audit
from anglecam_scale.analysis.exclude import exclude
from anglecam_scale.biomes.strata import with_strata
from anglecam_scale.cli import labelling
from anglecam_scale.errors import UsageError
from anglecam_scale.labels import picking
from anglecam_scale.labels.picks import write_picks
from anglecam_scale.locations import WEIGHTS
from anglecam_scale.models.liad import NODES_DEG
from anglecam_scale.results.connection import connect
from anglecam_scale.sources.local.verdict_files import write_verdict
from anglecam_scale.storage.store import Store

POOLING = ("by_genus", "by_family", "by_biome", "by_season", "by_month", "by_grid")
GROUPED = ("by_species", "by_species_biome_season", *POOLING)


def rows(db, sql, *values):
    return db.sql(sql, params=values or None).to_arrow_table().to_pylist()


def pairs(db, sql):
    return dict(db.sql(sql).fetchall())


def liad_at(angle):
    """All leaves at the two nodes around this mean."""
    return np.maximum(1 - abs(NODES_DEG - angle) / NODES_DEG[1], 0).tolist()


def photo(angle, **facts):
    return {"mean_angle_deg": float(angle), "liad": liad_at(angle), **facts}


@pytest.mark.parametrize(
    "sizes",
    [[1, 2, 3, 6] * 5, [40] + [1] * 40, [40] + [4] * 10, [4] * 3],
    ids=["many observers", "one has half", "one has half of few", "three observers"],
)
def test_a_species_interval_covers(tmp_path, sizes):
    observers = np.repeat(range(len(sizes)), sizes)
    db = connect(write_output(tmp_path, surveys(np.random.default_rng(0), 2000, observers, 0.3)))
    db.execute("CREATE TABLE means AS FROM species_means({repeat: dataset_key})")
    assert 0.93 <= coverage(db, "means", TRUE_MEAN_DEG) <= 0.97
    [(mean,)] = db.sql("SELECT avg(mean_angle_deg) FROM means").fetchall()
    assert mean == pytest.approx(TRUE_MEAN_DEG, abs=0.15)


def test_one_species_gets_the_same_numbers_pooled_or_not(tmp_path):
    columns = surveys(np.random.default_rng(0), 30, [0] * 9 + [1, 1, 2, 3, 4, 4, 4], 0.3)
    db = connect(write_output(tmp_path, columns))
    sql = "SELECT sampling_low_deg, n_observers, more_photos FROM {}({{n: dataset_key}}) ORDER BY n"
    alone, pooled = (db.sql(sql.format(m)).fetchall() for m in ("species_means", "pooled_means"))
    assert np.array(alone) == pytest.approx(np.array(pooled))


def test_unknown_observers_are_independent_and_one_observer_gives_no_interval(tmp_path):
    angles = np.random.default_rng(0).normal(45, 6, 12)
    photos = [photo(a, species=s, observer=s) for a in angles for s in (None, "lone")]
    lone, unknown = rows(connect(write_rows(tmp_path, photos)), "FROM by_species")
    ends = unknown["sampling_low_deg"], unknown["sampling_high_deg"]
    assert ends == pytest.approx(stats.ttest_1samp(angles, 0).confidence_interval(), abs=0.01)
    assert [unknown["sd_deg"], lone["sd_deg"]] == pytest.approx([angles.std(ddof=1)] * 2)
    assert (unknown["n_observers"], unknown["thin"]) == (0, False)
    assert (lone["n_observers"], lone["thin"], lone["sampling_low_deg"]) == (1, True, None)


def test_an_interval_is_never_narrower_than_the_plain_one(tmp_path):
    columns = surveys(np.random.default_rng(0), 200, [0] * 5 + [1, 2, 3, 4, 5], 0)
    angles = columns["mean_angle_deg"].reshape(200, 10)
    plain = stats.t.ppf(0.975, 9) * stats.sem(angles, axis=1)
    for source, species in [
        ("species_means", "one"),
        ("pooled_means", np.tile(range(10), 200) % 6),
    ]:
        db = connect(write_output(tmp_path / source, columns | {"species": species}))
        sql = f"SELECT sampling_high_deg - mean_angle_deg FROM {source}({{n: dataset_key::INT}})"
        assert (np.ravel(db.sql(f"{sql} ORDER BY n").fetchall()) >= plain).all(), source


def test_as_many_more_photos_as_a_thin_species_asks_for_give_two_degrees(tmp_path):
    rng = np.random.default_rng(0)
    first = 45 + 8 * stats.zscore(rng.normal(size=6), ddof=1)

    def sweep(folder, angles):
        """One photo in four passes."""
        photos = [photo(angle, observer=str(n)) for n, angle in enumerate(angles)]
        db = connect(write_rows(tmp_path / folder, photos + [{}] * 3 * len(photos)))
        return [rows(db, f"FROM {view}")[0] for view in GROUPED]

    [(thin, more)] = {(row["thin"], row["more_photos"]) for row in sweep("first", first)}
    assert thin and more % 4 == 0
    later = 45 + 8 * stats.zscore(rng.normal(size=more // 4), ddof=1)
    for row in sweep("all", np.r_[first, later]):
        assert 1.9 < row["sampling_high_deg"] - row["mean_angle_deg"] <= 2
        assert (row["thin"], row["more_photos"]) == (False, 0)


def test_more_photos_follow_the_groups_own_photos_and_observers(tmp_path):
    angles = (35, 45, 55) * 2
    photos = [
        *(photo(a, species="apart", observer=str(n)) for n, a in enumerate(angles)),
        *(photo(a, species="by one", observer="ann") for a in angles),
        *(
            photo(a, species="in pairs", observation_id=str(n % 6))
            for n, a in enumerate(angles * 2)
        ),
        *(photo(45 + n / 100, species="alike") for n in range(3)),
        photo(45, species="once"),
        {"species": "never passed"},
    ]
    db = connect(write_rows(tmp_path, photos))
    more = pairs(db, "SELECT species, more_photos FROM species_means({whole: 0})")
    assert more["in pairs"] == 2 * more["apart"] < 2 * more["by one"]
    assert (more["alike"], more["once"], more["never passed"]) == (7, 98, None)


def test_tiny_and_noiseless_groups_give_numbers_or_null(tmp_path):
    rng, count = np.random.default_rng(0), 3000
    repeat, observer = rng.integers(0, 600, count), rng.integers(0, 3, count)
    angles = 40.1 + 7 * observer * (repeat % 2) + rng.normal(0, 30, count) * (repeat % 3 == 0)
    columns = {"dataset_key": repeat, "observer": observer, "mean_angle_deg": angles.clip(0, 90)}
    columns["species"] = 2 * repeat + rng.integers(0, 2, count) * (repeat % 5 == 0)
    db = connect(write_output(tmp_path, columns | {"biome": rng.integers(0, 2, count)}))
    for source, estimate in [
        ("by_species", "mean_angle_deg"),
        ("pooled_means({repeat: dataset_key})", "mean_angle_deg"),
        ("contrasts([dataset_key, biome])", "difference_deg"),
    ]:
        sound = f"""isfinite(sampling_low_deg + sampling_high_deg)
            AND {estimate} BETWEEN sampling_low_deg AND sampling_high_deg"""
        assert pairs(db, f"SELECT {sound}, count(*) FROM {source} GROUP BY 1").keys() == {
            True,
            None,
        }


def test_counts_shares_and_distributions_are_weighted_like_the_mean(tmp_path):
    ann = {"species": "Acer a", "observer": "ann"}
    photos = [
        *(photo(angle, observation_id="1", **ann) for angle in (10, 20, 30)),
        photo(40, passed_screen=False, **ann),  # as with --keep-all
        photo(60, species="Acer a", observer="bo"),
        photo(80, species="Acer b", observer="ann"),
        photo(0, dropped=True, **ann),
        ann | {"reason": "handled"},
        ann | {"status": "failed", "reason": "empty", "passed_screen": None},
        {"species": "Acer unseen", "reason": "handled"},
    ]
    db = connect(write_rows(tmp_path, photos))
    columns = "n_photos, n_observations, n_observers, share_passed, mean_angle_deg"
    [(mean,)] = db.sql("SELECT mean_angle_deg FROM by_biome").fetchall()
    assert 50 < mean < 60, "the better known of 40 and 80 counts for more"
    for view in GROUPED:
        found = db.sql(f"SELECT {columns}, liad_mean_deg(liad), list_sum(liad) FROM {view}")
        pooled, each = [[6, 4, 2, 5 / 8, mean, mean, 1]], [[5, 3, 2, 4 / 6, 40, 40, 1]]
        wanted = pooled if view in POOLING else [*each, [1, 1, 1, 1, 80, 80, 1]]
        assert np.array(found.fetchall()) == pytest.approx(np.array(wanted), abs=1e-4), view
    passed = "species_means({whole: 0}, keep := passed_screen OR status = 'rejected')"
    assert pairs(db, f"SELECT species, (n_photos, share_passed) FROM {passed}") == {
        "Acer a": (4, 0.8),
        "Acer b": (1, 1),
        "Acer unseen": (0, 0),
    }
    assert db.sql("FROM funnel").fetchall() == [
        ("measured", None, 6),
        ("rejected", "handled", 2),
        ("failed", "empty", 1),
    ]


def test_flagged_plants_stay_out_of_pooled_views_unless_asked_for(tmp_path):
    photos = [
        photo(30, species="Quercus robur", genus="Quercus", family="Fagaceae"),
        photo(70, species="Unlisted grass", genus="Unlisted", family="POACEAE"),
        photo(70, species="Pinus nigra"),
        photo(70, species="× Sedum x"),
        photo(70, genus="Sphagnum"),
    ]
    db = connect(write_rows(tmp_path, photos))
    flags = {"Unlisted grass": "grass", "Pinus nigra": "conifer", "× Sedum x": "succulent"}
    flags["Quercus robur"] = None
    sql = "SELECT species, taxon_flag FROM "
    assert pairs(db, sql + "by_species") == flags | {None: None}
    assert pairs(db, sql + "observations") == flags | {None: "non-vascular"}
    assert pairs(db, "SELECT n_species, mean_angle_deg FROM by_season") == {1: 30}
    db.execute("SET VARIABLE include_flagged = true")
    assert pairs(db, "SELECT n_species, mean_angle_deg FROM by_season") == {4: 62}
    assert not db.sql("SELECT taxon FROM flagged_taxa GROUP BY 1 HAVING count(*) > 1").fetchall()


def test_southern_seasons_and_missing_dates_and_places(tmp_path):
    january, july = date(2024, 1, 9), date(2024, 7, 9)
    places = [
        (-33.9, 18.5, 5, january, 10),
        (52.3, -0.1, 5, july, 20),
        (-33.9, 18.5, 5, july, 40),
        (90, 180, 5, None, 50),
        (52.3, -0.1, 3e5, None, 60),
        (None, None, None, july, 70),
    ]
    names = ["latitude", "longitude", "coordinate_uncertainty_m", "observed_on", "mean_angle_deg"]
    frame = pl.DataFrame(places, names, orient="row").with_columns(month=pl.lit(None, pl.Int8))
    columns = with_strata(frame).to_dict(as_series=False)
    db = connect(write_output(tmp_path, columns | {"species": "Acer a"}))

    def means(key, view):
        return pairs(db, f"SELECT {key}, mean_angle_deg FROM {view}")

    assert means("season", "by_season") == {"summer": 15, "winter": 40, None: 60}
    assert means("month", "by_month") == {1: 10, 7: pytest.approx(130 / 3), None: 55}
    assert means("(latitude, longitude)", "by_grid") == {
        (-33.5, 18.5): 25,
        (52.5, -0.5): 20,
        (89.5, -179.5): 50,
        (None, None): 65,
    }
    assert means("(latitude, longitude)", "grid(0.1)")[52.35, -0.05] == 20
    [contrast] = rows(db, "FROM season_contrasts")
    assert (contrast["season_a"], contrast["difference_deg"]) == ("summer", -25)
    assert contrast["thin"]


def test_an_output_with_nothing_measured_has_empty_views(tmp_path):
    db = connect(write_rows(tmp_path, [{"species": "Acer a", "reason": "handled"}]))
    for view in (
        *GROUPED,
        "observations",
        "canopy_parameters",
        "liad_long",
        "biome_contrasts",
        "season_contrasts",
        "audit_fit",
    ):
        assert db.sql(f"FROM {view}").fetchall() == [], view


def test_the_bundled_models_carded_error_does_not_shrink(tmp_path):
    digest = hashlib.sha256((WEIGHTS / "bundled.safetensors").read_bytes()).hexdigest()
    columns = {"mean_angle_deg": np.full(1000, 40), "species": ["rare"] + ["common"] * 999}
    db = connect(write_output(tmp_path, columns, f"bundled@{digest[:12]}"))
    sql = "SELECT model_error_deg, model_error_source, corrected_mean_angle_deg FROM by_species"
    assert db.sql(sql).fetchall() == [(8.6, "model card", None)] * 2


@pytest.fixture
def audited(tmp_path):
    """An output of species at 30°, 45° and 60°, and an audit's folder with its true labels."""
    rng, means = np.random.default_rng(0), np.repeat([30, 45, 60], 1000)
    truths = means + rng.normal(0, 6, len(means))
    columns = {"species": means, "uri": "x", "mean_angle_deg": shrunken(rng, truths)}
    out, labels = write_output(tmp_path / "out", columns), tmp_path / "labels"
    picks = picking._chosen(connect(out), Store(str(out)), MODEL, "audit", labels, 300, 0)
    labels.mkdir()
    for pick in picks.photos:
        pick.filename = f"{pick.photo_id}.jpg"
        liad = liad_at(truths[int(pick.photo_id)])
        (labels / f"{pick.photo_id}_sim.csv").write_text(" ".join(map(str, liad)))
    write_picks(labels, picks)
    return out, labels, picks


def test_an_audit_corrects_a_planted_slope(audited, capsys):
    out, labels, _ = audited
    labelling.audit(str(out), labels)
    assert "300 of 300 photos" in capsys.readouterr().out
    db = connect(out)
    [fit] = rows(db, "FROM audit_fit")
    assert 0.5 < fit["slope_low"] < 0.6 < fit["slope_high"] < 0.7
    assert fit["bias_low_deg"] < 2 < fit["bias_high_deg"]
    for row in rows(db, "FROM by_species"):
        assert row["corrected_low_deg"] < int(row["species"]) < row["corrected_high_deg"]
        assert row["corrected_mean_angle_deg"] == pytest.approx(int(row["species"]), abs=1.5)
        assert (row["model_error_deg"], row["model_error_source"]) == (fit["rmse_deg"], "audit")
        sampling = (row["sampling_high_deg"] - row["sampling_low_deg"]) / fit["slope"]
        assert row["corrected_high_deg"] - row["corrected_low_deg"] > 1.5 * sampling
    assert str(fit["slope"]) in (out / "views.sql").read_text()

    record = json.loads((out / "sweep.json").read_text())
    (out / "sweep.json").write_text(json.dumps(record | {"model": "another@1"}))
    assert not rows(connect(out), "FROM audit_fit")
    with pytest.raises(UsageError, match="was measured with another"):
        audit(out, labels)


def test_an_audit_is_marked_while_it_counts_other_photos_than_the_means(audited, warnings):
    out, labels, picks = audited
    audit(out, labels)
    picked = [pick.photo_id for pick in picks.photos]
    exclude(out, next(n for n in np.arange(3000) if str(n) not in picked))
    assert not warnings
    exclude(out, picked[:2])
    assert "Run `audit` again" in warnings.pop()
    assert "out of date" in (out / "views.sql").read_text()
    fit = audit(out, labels)
    assert (fit["n_photos"], fit["n_unusable"]) == (298, 2)
    connect(out)
    assert not warnings
    exclude(out, picked[0], undo=True)
    assert "Run `audit` again" in warnings.pop()


def test_an_unfinished_audit_stands_for_the_whole_output(audited):
    out, labels, picks = audited
    for pick in picks.photos[25:]:
        (labels / f"{pick.photo_id}_sim.csv").unlink()
    stored = out / "model_audit.json"
    assert audit(out, labels)["n_photos"] == 25
    assert sum(p["weight"] for p in json.loads(stored.read_text())["photos"]) == pytest.approx(3000)
    write_verdict(labels / picks.photos[0].filename, "handled")
    fit = audit(out, labels)
    assert (fit["n_photos"], fit["n_unusable"]) == (24, 1)


def test_labels_that_tell_nothing_correct_nothing(audited):
    out, labels, _ = audited
    files = sorted(labels.glob("*_sim.csv"))
    for file, angle in zip(files, np.random.default_rng(0).uniform(20, 70, 300), strict=True):
        file.write_text(" ".join(map(str, liad_at(angle))))
    assert not audit(out, labels)["corrects"]
    sql = "SELECT DISTINCT model_error_source, corrected_mean_angle_deg FROM by_species"
    assert pairs(connect(out), sql) == {"audit": None}
    for file in files:
        file.write_text(" ".join(map(str, liad_at(45))))
    with pytest.raises(UsageError, match="nearly all one angle"):
        audit(out, labels)


def test_an_audit_allows_for_the_leaves_behind_its_labels(audited):
    out, labels, picks = audited
    exact, rng = audit(out, labels)["slope"], np.random.default_rng(0)

    def label(pick, angles):
        lines = "".join(f"{angle}\n" for angle in np.clip(angles, 0, 90))
        (labels / f"{pick.photo_id}.csv").write_text(f"angle\n{lines}")
        (labels / f"{pick.photo_id}_sim.csv").write_text(" ".join(map(str, liad_at(angles.mean()))))

    for pick in picks.photos:
        truth = np.loadtxt(labels / f"{pick.photo_id}_sim.csv") @ NODES_DEG
        label(pick, rng.normal(truth, 12, 4))
    fit = audit(out, labels)
    assert fit["label_noise_deg"] == pytest.approx(12 / 4**0.5, abs=0.4)
    assert fit["slope"] == pytest.approx(exact, abs=0.04)  # 0.1 less with no allowance

    label(picks.photos[0], np.array([89.0]))
    audit(out, labels)
    one, *others = json.loads((out / "model_audit.json").read_text())["photos"]
    fellow = next(photo for photo in others if photo["stratum"] == one["stratum"])
    assert one["weight"] == pytest.approx(fellow["weight"] / 4)
    assert sum(photo["weight"] for photo in (one, *others)) == pytest.approx(3000)


def test_one_leaf_hardly_moves_a_small_audit(audited):
    out, labels, picks = audited
    for pick in picks.photos[20:]:
        (labels / f"{pick.photo_id}_sim.csv").unlink()
    before = audit(out, labels)["slope"]
    flattest = min(labels.glob("*_sim.csv"), key=lambda file: np.loadtxt(file) @ NODES_DEG)
    flattest.with_name(flattest.name.replace("_sim", "")).write_text("angle\n89\n")
    flattest.write_text(" ".join(map(str, liad_at(89))))
    assert audit(out, labels)["slope"] == pytest.approx(before, abs=0.1)


def test_a_wrong_audit_is_refused(audited):
    out, labels, picks = audited
    (out / "model_audit.json").write_text("{}")
    with pytest.raises(UsageError, match="was not written by `audit`"):
        audit(out, labels)
    (out / "model_audit.json").unlink()
    foreign = [pick.model_copy(update={"photo_id": "other"}) for pick in picks.photos[:20]]
    for change, cause in [
        ({"purpose": "training"}, "not at random"),
        ({"photos": picks.photos[:9]}, "needs 10"),
        ({"photos": foreign}, "no measurement"),
        ({"strata": {}}, "in no stratum"),
    ]:
        write_picks(labels, picks.model_copy(update=change))
        with pytest.raises(UsageError, match=cause):
            audit(out, labels)
    with pytest.raises(UsageError, match="is not an audit"):
        audit(out, out)


def test_an_audits_intervals_cover(tmp_path):
    found = audit_coverage(np.random.default_rng(0), tmp_path, 100, 1000)
    assert found == pytest.approx(dict.fromkeys(found, 0.95), abs=0.02)


@pytest.fixture(scope="module")
def value(tmp_path_factory):
    db = connect(write_rows(tmp_path_factory.mktemp("macros"), [{}]))
    return lambda sql, *values: rows(db, f"SELECT {sql} AS value", *values)[0]["value"]


def test_t_quantiles(value):
    df = [1, 1.5, 2, 3, 7.3, 30, 1e6]
    found = value("[[t_95(df), t_975(df)] FOR df IN ?]", df)
    assert np.array(found) == pytest.approx(stats.t.ppf([0.95, 0.975], np.c_[df]), rel=5e-4)


def test_de_wit_classes(value):
    means = {
        "planophile": 45 - 180 / np.pi**2,
        "erectophile": 45 + 180 / np.pi**2,
        "spherical": np.degrees(1),
        **dict.fromkeys(["plagiophile", "extremophile", "uniform"], 45),
    }
    for name, mean in means.items():
        liad = value("de_wit_liad(?)", name)
        assert liad @ NODES_DEG == pytest.approx(mean, abs=0.03)
        assert value("de_wit_class(?)", liad) == name
    assert value("liad_density(de_wit_liad('uniform'))") == pytest.approx([1 / 90] * 43)


def test_the_projection_function(value):
    zeniths, curve = [0, 10, 30, 57.5, 80, 90], "[g_function($1, zenith) FOR zenith IN $2]"
    for liad, wanted in [
        (value("de_wit_liad('spherical')"), np.full(6, 0.5)),
        (liad_at(0), np.cos(np.radians(zeniths))),
        (liad_at(90), np.sin(np.radians(zeniths)) * 2 / np.pi),
    ]:
        assert value(curve, liad, zeniths) == pytest.approx(wanted, abs=5e-4)


@pytest.mark.parametrize("chi", [0.3, 1, 2, 5])
def test_an_ellipsoid_gives_its_chi_and_its_shadow(value, chi):
    def density(slope):
        return np.sin(slope) / (np.cos(slope) ** 2 + (chi * np.sin(slope)) ** 2) ** 2

    liad = value("liad_from_density(?)", density(np.radians(NODES_DEG)).tolist())
    assert value("campbell_chi(?)", liad) == pytest.approx(chi, rel=0.01)
    area = 2 * chi**3 * integrate.quad(density, 0, np.pi / 2)[0]
    shadow = np.hypot(chi * np.cos(np.radians(40)), np.sin(np.radians(40))) / area
    assert value("g_function(?, 40)", liad) == pytest.approx(shadow, abs=0.002)


def test_beta_parameters(value):
    liad = value("liad_from_density(?)", stats.beta.pdf(NODES_DEG / 90, 3, 5).tolist())
    assert value("beta_parameters(?)", liad) == pytest.approx({"alpha": 3, "beta": 5}, rel=0.001)
    assert value("beta_parameters(?)", liad_at(0)) is None


def test_the_ross_goudriaan_index_is_continuous_and_gives_land_models_their_g(value):
    index = "[ross_goudriaan_index(liad_with_mean(de_wit_liad(?), mean)) FOR mean IN ?]"
    assert value(index, "spherical", [0, np.degrees(1), 90]) == pytest.approx([1, 0, -1], abs=0.002)
    steps = np.diff(value(index, "plagiophile", np.arange(50, 65, 0.5).tolist()))
    assert steps.min() > -0.02 and steps.max() < 0
    for mean in (40, 50, 60, 68):
        [chi_l] = value(index, "spherical", [mean])
        level = 0.5 - 0.633 * chi_l - 0.33 * chi_l**2  # the Community Land Model's equation 3.3
        g = value("g_function(liad_with_mean(de_wit_liad('spherical'), ?), 30)", mean)
        assert level + 0.877 * (1 - 2 * level) * np.cos(np.radians(30)) == pytest.approx(
            g, abs=0.04
        )


def test_a_liad_takes_any_mean_and_keeps_its_kind(value):
    bell = stats.norm.pdf(NODES_DEG, 40, 8) / stats.norm.pdf(NODES_DEG, 40, 8).sum()
    moved = value("[liad_with_mean(?, mean) FOR mean IN [40, 55]]", bell.tolist())
    assert moved[0] == pytest.approx(bell, abs=1e-5)
    assert moved[1] == pytest.approx(np.roll(bell, 7), abs=1e-4)
    means = [0, 0.5, 30, 88, 90]
    for liad in (bell.tolist(), liad_at(0), liad_at(61)):
        found = np.array(value("[liad_with_mean(?, mean) FOR mean IN ?]", liad, means))
        assert found @ NODES_DEG == pytest.approx(means, abs=0.01)
        assert found.sum(axis=1) == pytest.approx(1)


def test_a_null_liad_gives_null(value):
    names = ("de_wit_class", "beta_parameters", "campbell_chi", "ross_goudriaan_index")
    for call in (
        *(f"{name}(NULL::FLOAT[])" for name in names),
        *(f"{name}(NULL::FLOAT[], 0)" for name in ("g_function", "liad_with_mean")),
    ):
        assert value(call) is None, call
