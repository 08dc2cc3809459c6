import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from dendropy.simulate import treesim
from labelled import labelled
from photos import sample_files
from PIL import Image
from scipy import stats
from typer.testing import CliRunner

from anglecam_scale.cli.labelling import evaluate as command
from anglecam_scale.errors import UsageError
from anglecam_scale.finetuning.evaluation import evaluation, phylogeny
from anglecam_scale.finetuning.evaluation.evaluation import evaluate
from anglecam_scale.labels import targets
from anglecam_scale.labels.label_set import read_labels
from anglecam_scale.labels.picks import Pick, Picks, write_picks
from anglecam_scale.models.liad import NODES_DEG, mean_angle
from anglecam_scale.models.predictor import Predictor

TREE = "(((Acer_a:1,Acer_b:1):1,Tilia:2):3,('Fagus sylvatica':1,(quercus:0.5,Olea:0.5):0.5):4):9;"
GENERA = ["Acer", "Fagus", "Quercus", "Tilia", "Ulmus"]


def run(*words):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


def around(mean):
    return [mean - 8, mean, mean + 8]


@pytest.fixture
def predictions(monkeypatch):
    """The mean angles that a planted model gives, photo after photo."""
    means = []

    def liads(photos):
        return np.stack([targets.liads(around(means[n]))[0] for n, _ in enumerate(photos)])

    model = SimpleNamespace(version="planted$^$", name="none")
    planted = SimpleNamespace(liads=liads, network=model, engine=model)
    monkeypatch.setattr(evaluation, "Predictor", lambda *_: planted)
    return means


def table(folder, means, **columns):
    names = [labelled(folder / f"{n:02d}.jpg", around(m)).name for n, m in enumerate(means)]
    rows = [["filename", *columns], *zip(names, *columns.values(), strict=True)]
    (folder / "list.csv").write_text("\n".join(map(",".join, rows)))
    return folder / "list.csv"


def test_scores_and_groups_against_direct_computation(tmp_path, predictions):
    true = np.linspace(16, 72, 15)
    predicted = 0.6 * true + 20 + np.random.default_rng(0).normal(0, 2, 15)
    predictions += list(predicted)
    labels = table(tmp_path, true, species=[f"{genus} x" for genus in GENERA * 3])
    Image.open(tmp_path / "00.jpg").convert("L").save(tmp_path / "00.jpg")
    (tmp_path / "tree.nwk").write_text(TREE)
    text = run(labels, "--tree", tmp_path / "tree.nwk", "--out", out := tmp_path / "out")

    found = json.loads((out / "evaluation.json").read_text())
    errors, line = predicted - true, stats.linregress(true, predicted)
    liads = np.array([[targets.liads(around(m))[0] for m in side] for side in (predicted, true)])

    def moved(ones, others):
        pairs = zip(ones, others, strict=True)
        return np.mean([stats.wasserstein_distance(NODES_DEG, NODES_DEG, *pair) for pair in pairs])

    assert {name: score["value"] for name, score in found["scores"].items()} == pytest.approx(
        {
            "rmse_deg": np.sqrt(np.mean(errors**2)),
            "constant_rmse_deg": true.std(),
            "mae_deg": np.abs(errors).mean(),
            "bias_deg": errors.mean(),
            "slope": line.slope,
            "r2": line.rvalue**2,
            "determination": 1 - np.mean(errors**2) / true.var(),
            "distance_deg": moved(*liads),
            "constant_distance_deg": moved(liads[1], [liads[1].mean(axis=0)] * 15),
        },
        abs=1e-3,
    )
    assert all(s["low"] < s["value"] < s["high"] for s in found["scores"].values())
    assert {row["genus"]: row["mae_deg"] for row in found["by_genus"]} == pytest.approx(
        {genus: np.abs(errors[n::5]).mean() for n, genus in enumerate(GENERA)}, abs=1e-3
    )
    assert {row["modality"]: row["photos"] for row in found["by_modality"]} == {
        "colour": 14,
        "grey": 1,
    }
    assert [(row["band"], row["photos"]) for row in found["by_band"]] == [
        *[("15-30", 4), ("30-45", 4), ("45-60", 3), ("60-75", 4)]
    ]
    by_bin = [row["mean"] for row in found["by_bin"]]
    assert by_bin == pytest.approx((liads[0] - liads[1]).mean(axis=0), abs=1e-5)
    assert (found["signal"]["genera"], found["signal"]["not_in_tree"]) == (GENERA[:4], ["Ulmus"])
    assert "constant guess" in text and "Pagel's λ" in text
    assert all(np.asarray(Image.open(plot)).std() > 10 for plot in out.glob("*.png"))
    assert len(list(out.glob("*.png"))) == 3


def test_training_rows_are_scored_only_when_named(tmp_path, predictions):
    predictions += [40] * 3
    labels = table(tmp_path, [20, 30, 50], split=["train", "val", "test"], camera=["a", "b", "a"])
    text = run(labels)
    assert "1 photos, split 'validation'. Not scored: 'training' (1), 'testing' (1)" in text
    assert "Warning" not in text and "Warning: 1 of" in run(labels, "--split", "test")
    for splits in (["train"] * 2, ["fit", "check"]):
        with pytest.raises(UsageError, match="--split"):
            evaluate(table(tmp_path, [20, 30], split=splits))
    with pytest.raises(UsageError, match=r"no split val\. The labels have fit"):
        evaluate(labels, split="val")


def test_more_frames_of_the_same_cameras_do_not_narrow_the_intervals(tmp_path, predictions):
    true, errors = np.linspace(20, 70, 10), np.random.default_rng(0).normal(0, 4, 10)
    predictions += [*(true + errors)] * 3
    once = evaluate(table(tmp_path, true)).scores
    thrice = evaluate(table(tmp_path, [*true] * 3, camera="abcdefghij" * 3)).scores
    assert np.array([*thrice.values()]) == pytest.approx(np.array([*once.values()]), abs=1e-3)
    few = evaluate(table(tmp_path, true, camera="ab" * 5))
    assert few.scores["rmse_deg"].value == once["rmse_deg"].value
    assert np.isnan(few.scores["rmse_deg"].low) and "no intervals" in few.warnings[0]


def test_an_audit_is_weighted_and_equal_labels_have_no_slope(tmp_path, predictions):
    predictions += [50, 30]
    table(tmp_path, [40, 40])
    photos = [
        Pick(filename=f"0{n}.jpg", photo_id="", uri="", weight=weight)
        for n, weight in enumerate([1, 3])
    ]
    design = {"sweep": "", "model": "", "count": 2, "seed": 0, "design": ""}
    write_picks(tmp_path, Picks(purpose="audit", photos=photos, **design))
    found = json.loads(run(tmp_path, "--format", "json", "--out", tmp_path / "out"))
    assert found["split"] == "audit" and found["scores"]["slope"]["value"] is None
    assert found["scores"]["bias_deg"]["value"] == pytest.approx(0, abs=1e-3)
    assert found["scores"]["weighted_bias_deg"]["value"] == pytest.approx(-5, abs=1e-3)


def test_a_real_model_is_scored_on_its_own_predictions(tmp_path):
    for number, source in enumerate(sample_files("usable")[:3]):
        labelled(tmp_path / f"{number}.jpg", around(20 + 10 * number), source)
    result = evaluate(tmp_path, "bundled", exact=True)
    alone = Predictor("bundled", exact=True).liads(p.photo for p in read_labels(tmp_path))
    errors = mean_angle(alone) - [20, 30, 40]
    assert result.scores["bias_deg"].value == pytest.approx(errors.mean(), abs=0.01)


def test_a_tree_is_cut_down_to_the_scored_genera(tmp_path):
    (file := tmp_path / "tree.nwk").write_text(TREE)
    assert phylogeny.read_kinship(file, GENERA).shared.tolist() == [
        *[[5, 0, 0, 3], [0, 5, 4, 0], [0, 4, 5, 0], [3, 0, 0, 5]]
    ]
    for text, message in {
        "((Acer:1,Tilia:1": "as a Newick tree",
        "": "as a Newick tree",
        "(Acer:1,Tilia:1);": "has 2 of the 5 genera",
        "((Acer,Tilia),(Fagus,Quercus));": "branch lengths",
        "((Acer:0,Tilia:0):1,(Fagus:1,Quercus:1):1);": "no distance",
    }.items():
        file.write_text(text)
        with pytest.raises(UsageError, match=message):
            phylogeny.read_kinship(file, GENERA)


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """A random tree of 100 genera with uneven tips, and DendroPy's distances on it."""
    tree = treesim.birth_death_tree(1, 0, num_extant_tips=100, rng=(rng := random.Random(0)))
    for tip in tree.leaf_nodes():
        tip.edge.length += rng.uniform(0.05, 0.3)
    tree.write(path=(file := tmp_path_factory.mktemp("tree") / "tree.nwk"), schema="newick")
    taxa = sorted(tree.taxon_namespace, key=lambda taxon: taxon.label)
    between = tree.phylogenetic_distance_matrix()
    distances = np.array([[between(one, other) for one in taxa] for other in taxa])
    return phylogeny.read_kinship(file, [taxon.label for taxon in taxa]).shared, distances


def covariance(shared, lam):
    return lam * shared + (1 - lam) * np.diag(shared.diagonal())


def traits(shared, lam, count):
    factor = np.linalg.cholesky(covariance(shared, lam))
    return 7 + np.random.default_rng(0).normal(size=(count, len(shared))) @ factor.T


def test_lambda_and_morans_i_against_direct_computation(grown):
    shared, distances = grown
    [trait], n = traits(shared, 0.6, 1), len(shared)

    def likelihood(lam):
        inverse = np.linalg.inv(matrix := covariance(shared, lam))
        root = inverse.sum(axis=0) @ trait / inverse.sum()
        rate = (trait - root) @ inverse @ (trait - root) / n
        return stats.multivariate_normal.logpdf(trait, np.full(n, root), rate * matrix)

    lam, p = phylogeny.pagels_lambda(shared, trait)
    assert 0 < lam < 1
    assert all(likelihood(lam) > likelihood(x) for x in (0, 0.3, lam - 1e-3, lam + 1e-3, 1))
    assert p == pytest.approx(stats.chi2.sf(2 * (likelihood(lam) - likelihood(0)), 1), rel=1e-4)

    z, total = trait - trait.mean(), 0
    for i in range(n):
        weights = {j: 1 / distances[i, j] for j in range(n) if j != i}
        total += sum(w * z[i] * z[j] for j, w in weights.items()) / sum(weights.values())
    index, expected, p = phylogeny.morans_i(shared, trait)
    assert (index, expected) == pytest.approx((total / (z @ z), -1 / 99)) and p < 0.01


@pytest.mark.parametrize("lam", [0, 0.5, 1])
def test_a_known_lambda_is_recovered(grown, lam):
    shared = grown[0]
    found = np.array([phylogeny.pagels_lambda(shared, t) for t in traits(shared, lam, 60)])
    assert np.median(found[:, 0]) == pytest.approx(lam, abs=0.08)
    detected = np.mean(found[:, 1] < 0.05)
    assert detected > 0.8 if lam else detected <= 0.05


def test_morans_p_is_even_without_a_signal(grown):
    ps = [phylogeny.morans_i(grown[0], trait)[2] for trait in traits(np.eye(100), 0, 20)]
    assert stats.kstest(ps, "uniform").pvalue > 0.05
