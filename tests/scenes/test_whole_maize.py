import numpy as np
import pytest

from anglecam_scale.scenes.cereals.scans import read_scan, reshaped
from anglecam_scale.scenes.geometry import UP, heading
from anglecam_scale.scenes.whole_maize import render_grown, render_scan

ANGLES_DEG = [100, 70, 45, 25]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A stem of radius 1 in a pot, four straight leaves, and one in the whorl."""
    rng = np.random.default_rng(0)
    organs = [heading(rng.uniform(0, 7, 4000)) + np.outer(rng.uniform(0, 60, 4000), UP)]
    for rank, angle in enumerate(np.radians([*ANGLES_DEG, 15])):
        along, across = rng.uniform([0, -1], [20, 1], (2000, 2)).T
        midrib = np.outer(along, heading(np.pi * rank, np.pi / 2 - angle))
        junction = heading(np.pi * rank) + 12 * (rank + 1) * UP
        organs.append(junction + midrib + np.outer(across, [0, 1, 0]))
    organs.append(rng.uniform([-6, -6, -8], [6, 6, 0], (4000, 3)))
    points = np.concatenate(organs)
    labels = np.repeat([1, 5, 3, 2, 7, 4, 6], [len(each) for each in organs])
    file = tmp_path_factory.mktemp("scan") / "plant.npz"
    np.savez(file, xyz=points, rgb=np.tile(np.uint8([0, 200, 0]), (len(points), 1)), organ=labels)
    return read_scan(file)


def test_a_scan_gives_the_angles_of_the_leaves_below_its_whorl(scan):
    assert [x.angle_deg for x in scan.stalk.joints] == pytest.approx(ANGLES_DEG, abs=1.5)
    assert [x.midrib[0, 2] for x in scan.stalk.joints] == pytest.approx([12, 24, 36, 48], abs=0.5)
    assert len(scan.stalk.emerging) == 1


def test_a_reshaped_leaf_still_lies_along_its_midrib(scan):
    other = reshaped(np.random.default_rng(1), scan)
    assert [x.angle_deg for x in other.stalk.joints] != pytest.approx(ANGLES_DEG, abs=3)
    for index, joint in enumerate(other.stalk.joints):
        gaps = np.linalg.norm(other.points[other.leaves == index] - joint.midrib[-1], axis=1)
        assert gaps.min() < 0.3


def test_a_scan_is_drawn_where_its_collars_are_said_to_be(scan):
    black = [np.zeros((8, 8, 3), np.uint8)]
    scene = render_scan(0, (300, 400), scan, black, turn_deg=0, whole=True)
    assert [x.leaf_number for x in scene.collars] == [1, 2, 3, 4] and len(scene.feet) == 1
    assert [x.angle_from_stem_deg for x in scene.collars] == pytest.approx(ANGLES_DEG, abs=4)
    for collar in scene.collars:
        red, green, _ = scene.pixels[int(collar.leaf[1]), int(collar.leaf[0])].astype(int)
        assert green > red + 10
    turned = render_scan(0, (300, 400), scan, black, turn_deg=50, whole=True)
    assert all(x.turned for x in turned.collars) and not any(x.turned for x in scene.collars)


def test_a_grown_plant_is_seeded_and_numbered_upward():
    scene, again = (render_grown(0, (150, 200)) for _ in range(2))
    assert np.array_equal(scene.pixels, again.pixels)
    heights = {x.leaf_number: -x.junction[1] for x in scene.collars if x.stem_number == 1}
    assert len(heights) > 2 and sorted(heights, key=heights.get) == sorted(heights)
