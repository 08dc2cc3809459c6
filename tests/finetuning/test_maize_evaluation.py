import json
from functools import partial
from unittest.mock import Mock

import pytest
from maize_trials import NAMES, Trial, collar_at, trial, whole_plant  # noqa: F401

from anglecam_scale.errors import UsageError
from anglecam_scale.finetuning.evaluation import collar_evaluation, plots
from anglecam_scale.finetuning.evaluation.collar_evaluation import evaluate_collars
from anglecam_scale.finetuning.evaluation.evaluation import evaluate
from anglecam_scale.labels.manual_angles import read_manual_angles
from anglecam_scale.reasons import PASSING

# ruff: noqa: F811


def table(folder, text):
    (file := folder / "manual.csv").write_text(text)
    return file


@pytest.mark.parametrize(
    ("error", "may_pass"),
    [
        (MemoryError(), True),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), True),
        (RuntimeError("CUDA error: unspecified launch failure"), True),
        (IndexError("index 3 is out of bounds"), False),
    ],
)
def test_a_models_error_costs_one_photo(trial, monkeypatch, error, may_pass):
    find = Mock(side_effect=[error, [collar_at(40)]])
    monkeypatch.setattr(collar_evaluation, "finder", lambda _: find)
    file = table(trial.photos, f"filename,from_stem\n{NAMES[0]},30\n{NAMES[1]},30")
    found = evaluate_collars(file, model=str(trial.model)).angles["stem"]
    (reason,) = found.not_measured
    assert (found.measured, reason in PASSING) == (1, may_pass)


@pytest.mark.parametrize(
    ("text", "is_maize"),
    [
        (f"filename,angle_from_stem_deg\n{NAMES[0]},30", True),
        ("filename;angle\nelsewhere.jpg;30", True),
        (" ,Label,Angle\n1,a.jpg,30", True),
        (f"filename,species\n{NAMES[0]},Zea mays", False),
    ],
)
def test_a_maize_table_without_the_actor_is_told_so(trial, text, is_maize):
    with pytest.raises(UsageError) as refused:
        evaluate(table(trial.photos, text), "bundled")
    assert ("add --actor maize" in str(refused.value)) == is_maize
    assert len(str(refused.value).splitlines()) <= 2


def test_only_an_earlier_evaluation_is_replaced(trial, tmp_path, monkeypatch):
    monkeypatch.setattr(collar_evaluation, "finder", lambda _: lambda _: [])
    monkeypatch.setattr(plots, "collar_angles", lambda _, file: file.touch())
    file = table(trial.photos, f"filename,from_stem\n{NAMES[0]},30")
    run = partial(evaluate, file, trial.model, out=tmp_path, actor="maize")
    (record := tmp_path / "evaluation.json").write_text('{"mine": 1}')
    with pytest.raises(UsageError, match="would be overwritten"):
        run()
    record.unlink()
    run()
    (tmp_path / "mean-angles.png").touch()
    run()
    assert [plot.name for plot in tmp_path.glob("*.png")] == ["collar-angles.png"]


def test_scores_against_a_sweep(trial, tmp_path):
    trial.sweep()
    manual = zip([*NAMES[:4], "absent.jpg"], [28, 50, 48, 30, 30], strict=True)
    lines = [f"{name.removeprefix('MLA/')},{angle}" for name, angle in manual]
    file = table(tmp_path, "\n".join(["filename,angle_from_stem_deg", *lines]))
    result = evaluate_collars(file, trial.out)
    found = result.angles["stem"]  # the model says 30, 40 and 50
    assert (found.measured, found.not_measured) == (3, {"no_collar": 1, "not_found": 1})
    assert {name: score.value for name, score in found.scores.items()} == pytest.approx(
        {
            "mae_deg": 14 / 3,
            "bias_deg": -2,
            "outlier_share": 1 / 3,
            "cosine_similarity": 5240 / (5000 * 5588) ** 0.5,
        }
    )
    assert found.constant_scores["mae_deg"].value == pytest.approx(22 / 3)
    assert json.loads(result.json())["angle_from_stem_deg"]["constant_deg"] == 48
    with pytest.raises(UsageError, match="No photo of the table"):
        evaluate_collars(table(tmp_path, "filename,angle_from_stem_deg\nx.jpg,1"), trial.out)


@pytest.mark.parametrize(
    ("text", "asked", "expected"),
    [
        (  # lines to the right, to the left and drooping, the angle tool, and Summarize
            " ,Label,Mean,Angle,Length\n1,a.jpg,9,60,80\n2,a.jpg:0412-0230,9,118,80\n"
            "3,b.jpg,9,-160,80\n4,c.jpg,9,120,0\n5,Mean,9,39,60\n",
            None,
            {"horizontal": {"a.jpg": [60, 62], "b.jpg": [-20]}, "stem": {"c.jpg": [120]}},
        ),
        (" \tLabel\tAngle\n1\tMLA:0412-0230:a\t35,5\n", None, {"stem": {"a": [35.5]}}),
        (" ,Label,Angle\n1,a.jpg,120\n", "horizontal", {"horizontal": {"a.jpg": [60]}}),
        ("file;angle\na.jpg;12,5°\nb.jpg;NA\n", "stem", {"stem": {"a.jpg": [12.5]}}),
    ],
)
def test_manual_angles(tmp_path, text, asked, expected):
    found = read_manual_angles(table(tmp_path, text), asked)
    assert {
        zero: {name: [round(x, 6) for x in angles] for name, angles in photos.items()}
        for zero, photos in found.items()
    } == expected


@pytest.mark.parametrize(
    ("text", "asked", "cause"),
    [
        ("filename,angle\na.jpg,30\n", None, "Add --angle"),
        (" ,Angle\n1,30\n", None, "Display label"),
        (" ,Label,Angle,Length\n1,a.jpg,30,80\n", "stem", "ImageJ's lines"),
        ("filename,angle_from_horizontal_deg\na.jpg,120\n", None, "line 2.*-90 to 90"),
        ("filename,angle_from_horizontal_deg\na.jpg,20\n", "stem", "no column angle_from_stem"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, text, asked, cause):
    with pytest.raises(UsageError, match=cause):
        read_manual_angles(table(tmp_path, text), asked)


def test_a_photo_that_changed_since_its_sweep_is_not_scored(trial):
    trial.sweep()
    trial.write(NAMES[0], shade=200)
    file = table(trial.photos, f"filename,from_stem\n{NAMES[0]},30\n{NAMES[1]},30")
    found = evaluate_collars(file, trial.out).angles["stem"]
    assert (found.measured, found.not_measured) == (1, {"changed": 1})


def test_a_leaf_number_picks_its_collar_on_a_whole_plant(tmp_path, planted):
    trial = Trial(tmp_path, planted, {"whole.jpg": whole_plant([1, 2, 4]), "close.jpg": [33]})
    trial.sweep()
    text = "filename,Leaf,angle_from_stem_deg\nwhole,2,31\nwhole,3,36\nwhole,leaf4,41\nclose,7,34"
    found = evaluate_collars(table(tmp_path, text), trial.out).angles["stem"]
    assert [(x.leaf_number, x.reason or round(x.model_deg)) for x in found.photos] == [
        *((7, 33), (2, 30), (3, "leaf_not_found"), (4, 40))
    ]
    assert found.scores["bias_deg"].value == pytest.approx(-1)
