import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from anglecam_scale.errors import UsageError
from anglecam_scale.imaging import decode
from anglecam_scale.locations import SAMPLE
from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.detector import DEFAULT_WEIGHTS, CollarDetector
from anglecam_scale.maize.heads import Heads
from anglecam_scale.maize.patches import COARSENESSES, segments
from anglecam_scale.maize.stems import same
from anglecam_scale.maize.windows import PHOTO, Pyramid
from anglecam_scale.scenes.maize import render_collars
from anglecam_scale.scenes.whole_maize import render_grown
from anglecam_scale.training.collars import fine_tune

SIZE = 420, 560
WHOLE_PLANT_SEED = 0


@pytest.fixture(scope="module")
def detector():
    return CollarDetector(DEFAULT_WEIGHTS)


@pytest.fixture(scope="module")
def scenes():
    settings = ["field", "plain", "field", "plain", "masked", "field"]
    return [render_collars(seed, SIZE, x, held_out=True) for seed, x in enumerate(settings)]


@pytest.fixture(scope="module")
def found(detector, scenes):
    return [detector(scene.pixels) for scene in scenes]


def test_a_seed_gives_one_scene_whose_masks_cover_its_midribs(scenes):
    again = render_collars(0, SIZE, "field", held_out=True)
    assert np.array_equal(again.pixels, scenes[0].pixels)
    assert not np.array_equal(render_collars(0, SIZE, "field").pixels, again.pixels)
    for scene in scenes:
        collar = scene.collars[0]
        x, y = np.mean([collar.junction, collar.leaf], axis=0).astype(int)
        assert scene.masks[0][y - 2 : y + 3, x - 2 : x + 3].any()
        assert len(scene.masks) == len(scene.turns_deg) == len(scene.collars)


def test_a_turned_leaf_looks_steeper_or_flatter_than_it_is():
    square_on, turned = (render_collars(1, (90, 120), "plain", turn_deg=x) for x in (0, 55))
    assert square_on.collars[0].angle_from_stem_deg == pytest.approx(
        square_on.true_angles_deg[0], abs=2
    )
    assert turned.turns_deg[0] == pytest.approx(55, abs=6)
    assert turned.collars[0].turned and not square_on.collars[0].turned


@pytest.mark.parametrize("leaf", [(700, 300), (250, 900)])
def test_a_close_up_has_the_stem_upright_and_the_leaf_to_the_right(leaf):
    collar = Collar((500, 600), leaf, (560, 300))
    picture = np.full((1201, 1001, 3), 40, np.uint8)
    cv2.circle(picture, leaf, 12, (255, 255, 255), -1)
    photo = Pyramid(picture)
    window = photo.close_up(collar)
    pose = window.pose(collar)
    assert pose.stem == pytest.approx(0, abs=1e-9)
    assert math.degrees(pose.leaf) == pytest.approx(collar.angle_from_stem_deg)
    rows, columns = np.nonzero(photo.view(window, 100)[..., 0] > 127)
    spot = window.to_photo(complex(columns.mean() + 0.5, rows.mean() + 0.5) / 50 - (1 + 1j))
    assert abs(spot - complex(*leaf)) < 2


@pytest.mark.parametrize("degrees", [-70, 3, 25])
def test_segments_run_along_stripes(degrees):
    y, x = np.mgrid[:336, :336]
    angle = math.radians(degrees)
    stripes = 128 + 60 * np.sin((x * math.cos(angle) + y * math.sin(angle)) / 5)
    cells = segments(np.dstack([stripes] * 3).astype(np.uint8))[:, 12, 12]
    slopes = (
        np.degrees(np.arctan2(cells[COARSENESSES : 2 * COARSENESSES], cells[:COARSENESSES])) / 2
    )
    assert slopes == pytest.approx([degrees] * COARSENESSES, abs=0.5)


def test_unseen_renders_are_measured(scenes, found):
    errors = [
        abs(ours[0].angle_from_stem_deg - scene.collars[0].angle_from_stem_deg)
        for ours, scene in zip(found, scenes, strict=True)
    ]
    assert np.median(errors) < 3 and max(errors) < 8
    assert all(same(ours[0], x.collars[0]) for ours, x in zip(found, scenes, strict=True))
    assert all(0 < each.confidence <= 1 for ours in found for each in ours)


def test_mirroring_and_rotating_leave_the_angle_from_the_stem(detector, scenes, found):
    moves = []
    for scene, ours in zip(scenes[:2], found, strict=False):
        rotated = Image.fromarray(scene.pixels).rotate(10, Image.Resampling.BICUBIC)
        for changed in (scene.pixels[:, ::-1], np.asarray(rotated)):
            moves.append(detector(changed)[0].angle_from_stem_deg - ours[0].angle_from_stem_deg)
    assert np.abs(moves).mean() < 1.5


def test_a_whole_plant_is_numbered_from_its_foot(detector):
    scene = render_grown(WHOLE_PLANT_SEED, (660, 880), held_out=True)
    found = detector(scene.pixels)
    pairs = [(x, y) for x in found for y in scene.collars if same(x, y)]
    assert len(pairs) >= len(scene.collars) - 1 >= 4 and len(found) <= len(scene.collars) + 1
    assert all(x.leaf_number == y.leaf_number for x, y in pairs)
    assert all(x.from_foot and x.stem_number == 1 and not x.singled_out for x in found)
    assert np.median([abs(x.angle_from_stem_deg - y.angle_from_stem_deg) for x, y in pairs]) < 4


def test_a_collar_is_found_among_other_foliage(detector):
    canopies = [decode.upright(x.read_bytes()) for x in sorted(SAMPLE.glob("photos/*/*.jpg"))[:9]]
    for seed, setting in enumerate(["pasted", "cluttered"]):
        scene = render_collars(seed, SIZE, setting, True, 0, canopies)
        assert any(same(each, scene.collars[0]) for each in detector(scene.pixels))


def test_a_detector_tuned_before_0_4_keeps_all_that_it_learned(tmp_path):
    old = load_file(DEFAULT_WEIGHTS) | {"offset": torch.tensor(0.1)}
    old |= {name: old[name][:14].clone() for name in ("locator.out.weight", "locator.out.bias")}
    save_file(old, file := tmp_path / "old.safetensors")
    opened = Heads.load(file).state_dict()
    assert all(
        torch.equal(opened[name].flatten()[: x.numel()], x.flatten()) for name, x in old.items()
    )


def test_threads_share_a_detector(detector, scenes, found):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(detector, [scene.pixels for scene in scenes[:2]])) == found[:2]


def test_photos_without_a_collar_give_none(detector):
    photos = [decode.upright(x.read_bytes()) for x in sorted(SAMPLE.glob("photos/*/*.jpg"))[1:4]]
    photos += [np.full((32, 3000, 3), 0, np.uint8), np.full((64, 48, 3), 255, np.uint8)]
    photos.append(np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8))
    assert [detector(photo) for photo in photos] == [[]] * len(photos)


def test_fine_tuning_learns_how_someone_clicks(scenes, found, tmp_path, monkeypatch):
    monkeypatch.delenv("ANGLECAM_DATA", raising=False)
    corrections = []
    for number, scene in enumerate(scenes[:5]):
        Image.fromarray(scene.pixels).save(file := tmp_path / f"{number}.tif")
        pose = PHOTO.pose(found[number][0])
        corrections.append((file, [PHOTO.collar(pose.opened_to(pose.opening + math.radians(6)))]))
    fine_tune(DEFAULT_WEIGHTS, corrections, out := tmp_path / "tuned.safetensors")
    with safe_open(out, "numpy") as weights:
        assert weights.metadata() == {"layout": "maize-detector"}
    moved = CollarDetector(out)(scenes[5].pixels)[0].angle_from_stem_deg
    assert moved - found[5][0].angle_from_stem_deg == pytest.approx(6, abs=2)


def test_fine_tuning_names_what_is_wrong(tmp_path):
    collar, out = Collar((5, 5), (9, 1), (5, 0)), tmp_path / "out"
    for examples, words in [
        ([], "1 to 2,000"),
        ([(tmp_path / "gone.jpg", [collar])], "Cannot read"),
        ([(tmp_path / "gone.jpg", [replace(collar, leaf=(5, 5))])], "three different points"),
    ]:
        with pytest.raises(UsageError, match=words):
            fine_tune(DEFAULT_WEIGHTS, examples, out)
    assert not out.exists()


def test_other_weights_are_refused(tmp_path):
    (file := tmp_path / "x.safetensors").write_bytes(b"not weights")
    with pytest.raises(UsageError, match="collar detector"):
        CollarDetector(file)


def test_fine_tuning_needs_no_opengl():
    script = "import sys; sys.modules['moderngl'] = None; import anglecam_scale.training.collars"
    subprocess.run([sys.executable, "-c", script], check=True)
