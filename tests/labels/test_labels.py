import os

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from labelled import labelled, leaves_at
from photos import sample_files
from PIL import Image
from scipy import stats

from anglecam_scale.errors import UsageError
from anglecam_scale.labels import targets
from anglecam_scale.labels.label_files import (
    edit_leaves,
    keep_originals,
    liads_file,
    read_leaves,
    read_liads,
    write_leaves,
)
from anglecam_scale.labels.label_set import read_labels, read_screen_labels
from anglecam_scale.models.liad import NODES_DEG, mean_angle
from anglecam_scale.models.scores import spread
from anglecam_scale.sources.local.verdict_files import write_verdict

HEADER = "id,x,Y,angle,rolling\n"


def test_the_fit_is_scipys_maximum_likelihood():
    shares = np.random.default_rng(0).beta(2, 3, 20)
    assert targets.fit_beta(90 * shares)[:2] == pytest.approx(
        stats.beta.fit(shares, floc=0, fscale=1)[:2], rel=1e-5
    )


def test_standard_errors_match_the_scatter_of_repeated_fits():
    samples = 90 * np.random.default_rng(0).beta(4, 7, (600, 200))
    fits = np.array([targets.fit_beta(sample) for sample in samples])
    assert fits[:, 2:].mean(axis=0) == pytest.approx(fits[:, :2].std(axis=0), rel=0.08)


@given(st.lists(st.integers(0, 90) | st.floats(0, 90), min_size=1, max_size=25))
@example([0] * 20)
@example([90] * 20)
@example([44] * 20)
@example([0, 90])
@example([0] * 19 + [90])
def test_any_leaves_give_distributions_with_their_mean(angles):
    liads = targets.liads(angles)
    assert liads.shape == (51, 43) and liads.dtype == np.float32 and liads.min() >= 0
    assert liads.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert mean_angle(liads[0]) == pytest.approx(np.mean(angles), abs=0.01)
    assert mean_angle(liads[1:]).mean() == pytest.approx(np.mean(angles), abs=0.5)


def test_the_stored_shape_is_the_betas_and_variants_are_seeded():
    angles = 90 * stats.beta.ppf(np.linspace(0.005, 0.995, 100), 4, 6)
    liads = targets.liads(angles, seed=1)
    density = stats.beta.pdf(NODES_DEG / 90, *targets.fit_beta(angles)[:2])
    assert liads[0] == pytest.approx(density / density.sum(), abs=5e-4)
    assert len(np.unique(liads, axis=0)) == 51
    assert (liads == targets.liads(angles, seed=1)).all()
    assert (liads[1:] != targets.liads(angles, seed=2)[1:]).any()
    assert spread(targets.liads([44] * 20)[0]) < 1.5


def test_written_files_have_the_authors_layout(tmp_path):
    photo = labelled(tmp_path / "a.b.jpg", [0, 45.5, 90])
    assert (
        tmp_path / "a.b.csv"
    ).read_text() == f"{HEADER}1,10,20,0,0\n2,20,20,45.5,0\n3,30,20,90,0\n"
    assert np.loadtxt(tmp_path / "a.b_sim.csv").shape == (51, 43)
    stored = read_liads(photo)
    liads_file(photo).unlink()
    assert read_liads(photo) == pytest.approx(stored, abs=1e-6)
    write_leaves(photo, [])
    assert list(tmp_path.iterdir()) == [photo]


@pytest.mark.parametrize("whole_writes", [0, 1])
def test_a_failed_write_leaves_the_old_label_or_the_new(tmp_path, monkeypatch, whole_writes):
    photo, left = labelled(tmp_path / "a.jpg", [10, 20]), [None] * whole_writes

    def sync(_):
        if not left:
            raise OSError("disk full")
        left.pop()

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError):
        write_leaves(photo, leaves_at([70, 80]))
    assert mean_angle(read_liads(photo)[0]) == pytest.approx(75 if whole_writes else 15, abs=0.01)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("separator", [" ", ",", "\t", ";", "  ", ", "])
@pytest.mark.parametrize("columns", [41, 43])
def test_distributions_in_every_form(tmp_path, separator, columns):
    rows = np.random.default_rng(0).uniform(0, 10, (51, columns))
    photo = labelled(tmp_path / "a.jpg", [])
    np.savetxt(liads_file(photo), rows, delimiter=separator, newline="\r\n")
    [found] = read_labels(tmp_path)
    expected = np.pad(rows, ((0, 0), ((43 - columns) // 2,) * 2)) / rows.sum(axis=1)[:, None]
    assert found.liads == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid;x;Y;angle;rolling\r\n1;2;3;10,5;0\r\n;;;;\r\n2;2;3;0;0\r\n",
        '"","id","x","Y","angle","rolling"\n"1",1,2,3,10.5,NA\n"2",2,2,3,NA,NA\n"3",3,2,3,0,1\n',
        '"id" "x" "Y" "angle"\n1 2 3 10.5\n2  2 3 0\n',
        "Angle\n10.5\n0\n",
        "Plot 4, north side\n\nid\tAngle (deg)\tnote\n1\t10.5°\n2\t0\ttorn\n",
    ],
)
def test_leaves_in_every_form(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    assert [leaf.angle for leaf in read_leaves(tmp_path / "a.jpg")] == [10.5, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", f"{HEADER}1,2,3,4,0\n\n2,2,3,91,0\n", "line 4: the angle is 91"),
        ("a.csv", f"{HEADER}1,2,3,steep,0\n", "line 2: 'steep'"),
        ("a.csv", f"{HEADER}1,2,3,4,5,0\n", "line 2: 6 values"),
        ("a.csv", "1,2,3,4,0\n", "line 1: there is no `angle`"),
        ("a.csv", "", "line 1: the file is empty"),
        ("a_sim.csv", "1 " * 43 + "\n" + "1 " * 42, "line 2: there are 42"),
        ("a_sim.csv", "1 " * 43 + "\n" + "1 " * 41, "line 2: there are 41"),
        ("a_sim.csv", "0 " * 43, "line 1: a value"),
        ("a_sim.csv", "1 " * 42 + "-1", "line 1: a value"),
        ("a_sim.csv", "1 " * 42 + "nan", "line 1: a value"),
        ("a_sim.csv", "1 " * 42 + "inf", "line 1: 'inf'"),
        ("a_screen.txt", "fine", "line 1: 'fine'"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, name, text, message):
    labelled(tmp_path / "a.jpg")
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=f"{name}, {message}"):
        read_labels(tmp_path)


def test_the_authors_data_set_as_it_unpacks(tmp_path):
    root = tmp_path / "data" / "01_Training_Validation_Data"
    for name in "abc":
        labelled(root / "image_data" / f"Acer {name}.jpg")
    np.save(depth := root / "image_data" / "Acer a_dpm.npy", np.ones((2, 2)))
    (root / "splits").mkdir()
    for split, names in {"training": "a", "validation": "ab", "phylo": "c"}.items():
        lines = "".join(f"Acer {name}.jpg,Acer {name}\n" for name in names)
        (root / "splits" / f"{split}.csv").write_text(f"filename,species\n{lines}")
    for location in (tmp_path, root.parent, root):
        assert [(p.species, p.split, p.depth) for p in read_labels(location)] == [
            ("Acer a", "training", depth),
            ("Acer b", "validation", None),
            ("Acer c", "phylo", None),
        ]
    assert [p.split for p in read_labels(root / "splits" / "validation.csv")] == ["validation"] * 2


def test_a_project_of_the_authors_tool(tmp_path):
    (tmp_path / "project.json").write_text("{}")
    photo = labelled(tmp_path / "images" / "a.jpg")
    assert (tmp_path / "labels" / "a_sim.csv").exists()
    assert [found.photo for found in read_labels(tmp_path)] == [photo]


def saved_by_the_authors_tool(project, zero="0.0"):
    """Three leaves, a click that was never filled in, and a fit whose mean is 45°."""
    (project / "project.json").write_text("{}")
    photo = labelled(project / "images" / "a.jpg", [])
    (project / "labels" / "labels").mkdir(parents=True, exist_ok=True)
    rows = [f"{n},5.25,7.5,{angle},{zero}\n" for n, angle in enumerate([40.5, zero, 50.5, 59])]
    (project / "labels" / "a.csv").write_text(HEADER + "".join(rows))
    np.savetxt(project / "labels" / "labels" / "a_sim.csv", np.ones((51, 41)), delimiter=",")
    return photo


def mean_of(folder):
    [found] = read_labels(folder)
    return pytest.approx(mean_angle(found.liads[0]), abs=0.01)


@pytest.mark.parametrize("zero", ["0.0", "0"], ids=["as saved", "from a spreadsheet"])
def test_the_authors_tool_gives_its_own_fit_and_no_unfilled_click(tmp_path, zero):
    photo = saved_by_the_authors_tool(tmp_path, zero)
    assert mean_of(tmp_path) == 45
    assert [leaf.angle for leaf in read_leaves(photo)] == [40.5, 50.5, 59]


def test_the_authors_leaves_with_no_fit(tmp_path):
    liads_file(saved_by_the_authors_tool(tmp_path)).unlink()
    assert mean_of(tmp_path) == 50


def test_the_program_that_saved_last_gives_the_label(tmp_path):
    photo = saved_by_the_authors_tool(tmp_path)
    theirs = liads_file(photo)
    keep_originals(photo)
    write_leaves(photo, leaves_at([0, 20, 40]))
    theirs.with_name("a_sim.csv.orig").rename(theirs)  # 0.3.0 left it in place
    assert mean_of(tmp_path) == 20
    liads_file(photo).unlink()
    assert mean_of(tmp_path) == 20
    write_leaves(photo, leaves_at([0, 20]))
    saved_by_the_authors_tool(tmp_path)
    assert mean_of(tmp_path) == 45


def test_a_table_with_splits_and_cameras(tmp_path):
    for name in "ab":
        labelled(tmp_path / "cam" / f"{name}.jpg")
    table = tmp_path / "list.csv"
    table.write_text(
        "Filename;Split;Camera\ncam/a.jpg;Train;7\ncam\\b.jpg;val;\ncam/a.jpg;train;7\n"
    )
    assert [(p.split, p.group) for p in read_labels(table)] == [
        ("training", "7"),
        ("validation", None),
    ]
    labelled(tmp_path / "bare.jpg", [])
    for line, message in {
        "cam/a.jpg,test": "in the split training too",
        "gone.jpg,test": "neither in",
        "bare.jpg,test": "has no label",
        ",test": "filename is missing",
    }.items():
        table.write_text(f"filename,split\ncam/a.jpg,train\n{line}\n")
        with pytest.raises(UsageError, match=f"list.csv, line 3: .*{message}"):
            read_labels(table)


def test_the_digest_follows_contents_and_not_names(tmp_path):
    photos = [labelled(tmp_path / f"{name}.jpg") for name in "abcd"]
    write_leaves(photos[2], leaves_at([20, 30, 41]))
    photos[3].write_bytes(photos[3].read_bytes() + b"\0")
    digests = [photo.digest for photo in read_labels(tmp_path)]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_photos_judged_unusable_teach_the_screen_alone(tmp_path):
    good, bad = labelled(tmp_path / "a.jpg"), labelled(tmp_path / "b.jpg")
    write_verdict(good, "usable")
    write_verdict(bad, "handled")
    assert read_screen_labels(tmp_path) == {good: "usable", bad: "handled"}
    assert [found.photo for found in read_labels(tmp_path)] == [good]


def test_folders_that_give_no_labels(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_labels(tmp_path / "gone")
    with pytest.raises(UsageError, match="has no usable photo"):
        read_labels(tmp_path)


def test_two_exports_of_a_picture_are_one_photo_and_two_pictures_are_refused(tmp_path):
    write_verdict(photo := labelled(tmp_path / "IMG_1.JPG"), "usable")
    Image.open(photo).reduce(2).save(tmp_path / "IMG_1.HEIC")
    assert [found.photo for found in read_labels(tmp_path)] == [photo]
    assert list(read_screen_labels(tmp_path)) == [photo]
    Image.open(sample_files("usable")[1]).save(tmp_path / "IMG_1.png")
    with pytest.raises(UsageError, match=r"different pictures, and would share IMG_1\.csv"):
        read_labels(tmp_path)


def test_leaves_edited_by_hand_outrank_their_old_fit(tmp_path):
    photo = labelled(tmp_path / "a.jpg", [20, 30, 40])
    for angles in ([20, 30, 41], [10, 30, 50]):
        (tmp_path / "a.csv").write_text("angle\n" + "\n".join(map(str, angles)))
        os.utime(tmp_path / "a.csv", (1, 1))
        assert read_liads(photo)[0] == pytest.approx(targets.liads(angles)[0], abs=1e-6)
    (tmp_path / "a.csv").write_text(HEADER)
    assert read_liads(photo) is None


@pytest.mark.parametrize(
    ("angles", "rolling", "is_later", "mean"),
    [
        ([10, 30], 0, True, 20),
        ([10, 30], 0, False, 45),
        ([10, 30], 9, True, 45),
        ([36, 56], 0, True, 45),
    ],
)
def test_anothers_fit_yields_only_to_later_leaves_that_contradict_it(
    tmp_path, angles, rolling, is_later, mean, warnings
):
    np.savetxt(liads_file(labelled(tmp_path / "a.jpg", [])), np.ones((51, 43)))
    (tmp_path / "a.csv").write_text(HEADER + "".join(f"{a},1,1,{a},{rolling}\n" for a in angles))
    os.utime(tmp_path / ("a_sim.csv" if is_later else "a.csv"), (1, 1))
    assert mean_of(tmp_path) == mean
    assert any("still used" in x for x in warnings) == (is_later and mean == 45)


def test_undoing_an_edit_brings_the_authors_files_back(tmp_path):
    def files():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    photo = saved_by_the_authors_tool(tmp_path)
    theirs, leaves = files(), read_leaves(photo)
    edit_leaves(photo, leaves[:1])
    edit_leaves(photo, leaves[:2])
    assert mean_of(tmp_path) == 45.5
    edit_leaves(photo, leaves)
    assert files() == theirs


def test_each_edit_by_hand_is_kept(tmp_path):
    photo, texts = labelled(tmp_path / "a.jpg", []), [f"angle,note\n1,{x}\n" for x in "ab"]
    for text in texts:
        (tmp_path / "a.csv").write_text(text)
        edit_leaves(photo, leaves_at([50]))
    assert sorted(file.read_text() for file in tmp_path.glob("a.csv.orig*")) == texts
