import copy
import csv

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from anglecam_scale.imaging import decode
from anglecam_scale.locations import SAMPLE
from anglecam_scale.models.bundled import PATCHES, TAPS, BundledNetwork, Head
from anglecam_scale.models.bundled_interval import WEIGHTS_FILE, calibrate, mean_angle_interval
from anglecam_scale.models.liad import NODES_DEG, mean_angle
from anglecam_scale.training import scores
from anglecam_scale.training.bundled_features import as_input
from anglecam_scale.training.bundled_fit import Examples, Recipe, fit
from anglecam_scale.training.bundled_photos import VIEWS, real_photos


@pytest.fixture(scope="module")
def network():
    return BundledNetwork(load_file(WEIGHTS_FILE)).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def sample():
    with (SAMPLE / "truth.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == "usable"][:20]
    files = [SAMPLE / "photos" / row["photo_id"] / "medium.jpg" for row in rows]
    photos = np.stack([decode.full(file.read_bytes()).pixels for file in files])
    return torch.from_numpy(photos), np.array([float(row["mean_angle_deg"]) for row in rows])


def peak_at(angles_deg):
    return np.clip(1 - np.abs(angles_deg[:, None] - NODES_DEG) / NODES_DEG[1], 0, None)


def test_it_halves_a_constants_error_on_the_rendered_sample(network, sample):
    photos, true = sample
    liad = network(photos).numpy()
    assert liad.shape == (20, 43)
    assert liad.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert scores.rmse(mean_angle(liad), true) < true.std() / 2
    low, high = mean_angle_interval(liad)
    assert np.mean((low <= true) & (true <= high)) >= 0.75
    assert np.mean(high - low) < 25


@pytest.mark.filterwarnings("ignore")
def test_a_trace_takes_any_batch_size(network, sample):
    photos = sample[0]
    traced = torch.jit.trace(network, photos[:1], check_trace=False)
    assert torch.allclose(traced(photos[:3]), network(photos[:3]), atol=1e-5)


def test_half_precision_agrees_even_on_blank_photos(network, sample):
    photos = torch.stack([sample[0][1], torch.zeros_like(sample[0][0])])
    half = copy.deepcopy(network).half()
    assert mean_angle(half(photos).numpy()) == pytest.approx(
        mean_angle(network(photos).numpy()), abs=0.3
    )


def test_intervals_cover_nine_in_ten_new_cases_and_widen_with_the_error():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(20, 65, 8000)
    true = predicted + rng.normal(0, predicted / 10)
    table = calibrate(predicted[:2000], true[:2000])
    low, high = mean_angle_interval(peak_at(predicted), table)
    assert np.mean(((low <= true) & (true <= high))[2000:]) == pytest.approx(0.9, abs=0.02)
    assert (high - low)[predicted.argmax()] > 1.8 * (high - low)[predicted.argmin()]


def test_fitting_learns_an_angle_written_into_the_features():
    rng = np.random.default_rng(0)
    angles = rng.uniform(15, 75, 48).astype(np.float32)
    features = rng.integers(-20, 20, (48, PATCHES, len(TAPS) * 384), np.int8)
    features[..., :200] += (angles - 45).astype(np.int8)[:, None, None]
    truth = {
        "liad": torch.tensor(peak_at(angles), dtype=torch.float32),
        "cover": torch.ones(48, PATCHES),
        "patch_angle": torch.tensor(angles)[:, None].expand(-1, PATCHES),
        "pitch": torch.zeros(48),
    }
    photos = [np.stack([image] * VIEWS) for image in features[:2]]
    examples = Examples(list(features[:32]), truth, photos, torch.tensor([angles[0], np.nan]))
    torch.manual_seed(0)
    head = Head(width=32, depth=1)
    fit(head, examples, Recipe(steps=80, renders=8, photos=2, patches=8, rate=5e-3), lambda _: None)
    predicted = mean_angle(head(as_input(features[32:])).liad.detach().numpy())
    assert scores.rmse(predicted, angles[32:]) < angles[32:].std() / 2


def test_no_real_photo_is_in_two_splits():
    splits = [{p.name for p in real_photos(name)} for name in ("train", "development", "test")]
    assert all(splits)
    assert len(set.union(*splits)) == sum(map(len, splits))


def test_scores_tell_following_the_truth_from_matching_it():
    true = np.linspace(20, 70, 200)
    result = scores.angle_scores(0.5 * true + 30, true)
    assert result["r2"].value == pytest.approx(1)
    assert result["slope"].value == pytest.approx(0.5)
    assert result["bias_deg"].value == pytest.approx(7.5)
    assert result["determination"].value < 0.5
    assert result["constant_rmse_deg"].value == pytest.approx(true.std())


def test_a_bootstrap_interval_has_the_textbook_width():
    values = np.random.default_rng(0).normal(0, 10, 400)
    score = scores.bootstrap(np.mean, values)
    assert score.high - score.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_auc_counts_ties_half():
    assert scores.auc(np.array([1, 2, 2, 3]), np.array([False, False, True, True])) == 0.875
