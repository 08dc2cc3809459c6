"""Which collars count in the means, and under which leaf position."""

from dataclasses import replace

import pytest
from maize_trials import Trial, collar_at, whole_plant
from outputs import rows

from anglecam_scale import api
from anglecam_scale.maize.trials.layout import leaf_number_of

CLOSE_UP = [replace(collar_at(33), singled_out=True), replace(collar_at(70), singled_out=False)]
NEIGHBOUR = whole_plant([1], stem_number=2, x=60)
PHOTOS = {
    "plot1/whole.jpg": whole_plant([1, 2, 10]) + NEIGHBOUR,
    "plot1/cut.jpg": whole_plant([1, 2], from_foot=False),
    "plot1/leaf2/picked.jpg": whole_plant([1, 2]),
    "plot1/leaf2/close.jpg": CLOSE_UP,
    "plot1/heaped.jpg": whole_plant([1, 2], from_foot=None),
    "plot2/leaf2/cut.jpg": whole_plant([1, 2], from_foot=False),
    "plot2/leaf2/hidden.jpg": whole_plant([1, 3]),
    "plot2/ear_leaf/whole.jpg": whole_plant([1, 2]),
    "plot3/ear_leaf/turned.jpg": [replace(collar_at(20), turned=True)],
    "plot4/ear_leaf/old.jpg": [44, 70],
}


@pytest.fixture
def swept(tmp_path, planted):
    trial = Trial(tmp_path, planted, PHOTOS)
    return trial.out, trial.sweep()


def test_like_is_compared_with_like_and_the_rest_is_named(swept):
    out, summary = swept
    sql = """SELECT photo_id, list(coalesce(left_out, leaf_position) ORDER BY collar_number)
        FROM maize_leaves GROUP BY 1"""
    assert dict(api.query(out, sql).fetchall()) == {
        "plot1/whole.jpg": ["1", "2", "10", "other_plant"],
        "plot1/heaped.jpg": ["unsure_numbers"] * 2,
        "plot1/cut.jpg": ["1 in view", "2 in view"],
        "plot1/leaf2/picked.jpg": ["other_leaf", "2"],
        "plot1/leaf2/close.jpg": ["2", "other_leaf"],
        "plot2/leaf2/cut.jpg": ["foot_not_in_view"] * 2,
        "plot2/leaf2/hidden.jpg": ["leaf_not_found"] * 2,
        "plot2/ear_leaf/whole.jpg": ["not_singled_out"] * 2,
        "plot3/ear_leaf/turned.jpg": ["turned"],
        "plot4/ear_leaf/old.jpg": ["ear", "other_leaf"],
    }
    plots = """SELECT plot, leaf_position, n_plants, n_turned, n_unclear,
        round(angle_from_stem_deg) FROM maize_plots"""
    assert api.query(out, plots).fetchall() == [
        ("1", "1", 1, 0, 0, 25),
        ("1", "2", 3, 0, 0, 31),
        ("1", "10", 1, 0, 0, 70),
        ("1", "1 in view", 1, 0, 0, 25),
        ("1", "2 in view", 1, 0, 0, 30),
        ("1", None, 0, 0, 1, None),
        ("2", "2", 0, 0, 2, None),
        ("2", "ear", 0, 0, 1, None),
        ("3", "ear", 0, 1, 0, None),
        ("4", "ear", 1, 0, 0, 44),
    ]
    with_turned = api.query(out, f"SET VARIABLE keep_turned = true; {plots} WHERE plot = '3'")
    assert with_turned.fetchall() == [("3", "ear", 1, 0, 0, 20)]

    page = api.report(out, photos=False).read_text(encoding="utf-8")
    for words in ("1 turned leaf", "no collar stands out", "foot of the stem", "several collars"):
        assert words in page and any(words in note for note in summary.warnings), words


def test_a_leafs_number_may_be_written_in_several_ways(swept):
    labels = ["5", "leaf5", "Leaf 05", "L5", "5.0", "ear+1", "V5", "-1", "9" * 30]
    [found] = rows(swept[0], f"SELECT list(_leaf_number(x)) AS n FROM unnest({labels}) t(x)")
    assert found["n"] == list(map(leaf_number_of, labels)) == [5] * 5 + [None] * 4
