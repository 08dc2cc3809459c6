from dataclasses import replace

import pytest
from chromium import browser, click_at  # noqa: F401
from label_pages import press, settled, visits  # noqa: F401
from maize_trials import Trial, whole_plant

from anglecam_scale import api
from anglecam_scale.maize.collar import collar_row
from anglecam_scale.maize.trials.corrections import Correction

# ruff: noqa: F811

PLANT = whole_plant([1, 2, 3, 4])


def clicks_on(collar, length=1):
    (x, y), (leaf_x, leaf_y) = collar.junction, collar.leaf
    leaf = (x + (leaf_x - x) * length, y + (leaf_y - y) * length)
    return {"junction": collar.junction, "leaf": leaf, "stem": collar.stem}


def removal_of(collar):
    return {"false_junction": collar.junction, "false_leaf": collar.leaf}


def numbers(found, answer):
    """Each collar's true number, and the stem and number that it gets."""
    rows = Correction(shard=0, sha256="", answer=answer).applied(list(map(collar_row, found)))
    return [(round((400 - x["junction_y"]) / 24), x["stem_number"], x["leaf_number"]) for x in rows]


def test_correcting_keeps_the_numbers_and_adding_or_removing_renews_them():
    odd = [replace(x, leaf_number=x.leaf_number + 3) for x in PLANT]
    assert numbers(odd, {"edits": [clicks_on(PLANT[2], 5)]}) == [
        (n, 1, n + 3) for n in (1, 2, 3, 4)
    ]
    assert numbers(odd, clicks_on(PLANT[2]))[0] == (3, 1, 6)
    missed = [replace(x, leaf_number=x.leaf_number - 1) for x in PLANT[1:]]
    added = numbers(missed, {"edits": [clicks_on(PLANT[0], 5)]})  # which reaches past leaf 3
    assert added == [(n, 1, n) for n in (2, 3, 4, 1)]
    assert numbers(PLANT, {"edits": [removal_of(PLANT[0])]}) == [(n, 1, n - 1) for n in (2, 3, 4)]
    assert numbers(PLANT, {"edits": list(map(removal_of, PLANT))}) == []
    assert numbers([], {"edits": list(map(clicks_on, PLANT))}) == [(n, 1, n) for n in (1, 2, 3, 4)]


def test_the_chosen_plant_becomes_the_first():
    found = PLANT[:2] + whole_plant([1, 2], stem_number=2, x=40)
    answer = {"edits": [], "main": found[3].junction}
    assert numbers(found, answer) == [(2, 1, 2), (1, 2, 1), (2, 2, 2), (1, 1, 1)]


def test_an_answer_of_format_1_is_written_as_it_was():
    text = (
        '{"shard":0,"sha256":"","answer":{"junction":[1.0,2.0],"leaf":[3.0,4.0],"stem":[5.0,6.0]}}'
    )
    assert Correction.model_validate_json(text).model_dump_json() == text


def test_the_page_serves_whole_plants(tmp_path, planted, visits):
    found = [*whole_plant([2, 3]), replace(PLANT[3], turned=True)]
    trial = Trial(tmp_path, planted, {"a.jpg": found, "ear_leaf/b.jpg": PLANT})
    trial.sweep()
    visits.serve(trial.out, actor="maize")
    page = visits.tab()

    def leaves(photo="a.jpg"):
        settled(page)
        sql = f"""SELECT coalesce(left_out, leaf_position), round(angle_from_stem_deg)
            FROM maize_leaves WHERE photo_id = '{photo}' ORDER BY leaf_number"""
        return api.query(trial.out, sql).fetchall()

    for point in ((150, 376), (50, 276), (150, 300)):
        click_at(page, "#stage", *point)
    press(page, "ArrowUp", "t")
    assert leaves() == [("1", pytest.approx(45, abs=1)), ("turned", 30), ("3", 35), ("turned", 40)]
    page.click("#collars button:last-child")
    press(page, "t", "ArrowUp", "d", "f")
    assert leaves() == [("turned", 30), ("2 in view", 35), ("3 in view", 40)]

    press(page, "n")
    assert "Which leaf is “ear”" in settled(page).text_content("#mode")
    click_at(page, "#stage", *PLANT[2].junction)
    press(page, "s")
    assert [x for x in leaves("ear_leaf/b.jpg") if x[0] != "other_leaf"] == [("ear", 35)]
