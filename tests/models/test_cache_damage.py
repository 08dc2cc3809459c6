"""Whatever is read back from the cache is checked, and damage never changes a number."""

import shutil
import sys
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
from damage import zero_4_kib

from anglecam_scale.cluster import weight_transfer
from anglecam_scale.maize.methods import collar_model
from anglecam_scale.models import networks, weight_cache
from anglecam_scale.models.engines import choice, drift
from anglecam_scale.models.registry import Registry
from anglecam_scale.storage.cache import cache_folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    backbone = weight_cache.dinov2_file()
    monkeypatch.setenv("ANGLECAM_CACHE", str(tmp_path / "cache"))
    shutil.copy(backbone, weight_cache.path(weight_cache.DINOV2_SHA256))
    return tmp_path / "cache"


def test_a_damaged_engine_or_verdict_is_made_again(tmp_path, monkeypatch, warnings):
    if (runtime := choice.best_runtime(has_gpu=False)) != "openvino":
        pytest.skip("only OpenVINO compiles")
    gate = networks.screen().gate.network
    photos = drift.probe_inputs(gate)[0][:4]
    monkeypatch.setattr(choice, "cache_folder", asked := Mock(wraps=cache_folder))
    expected = choice.load_engine(gate, runtime, 2)(photos)
    copy = shutil.copytree(cache_folder(*asked.call_args.args), tmp_path / "engine")
    monkeypatch.setattr(choice, "cache_folder", lambda _: copy)
    blob, verdict = copy / "network.blob", copy / "choice.json"
    sound = blob.read_bytes(), verdict.read_text()
    monkeypatch.setattr(drift, "probe_inputs", lambda _: [photos])
    monkeypatch.setattr(drift, "SCORE_BUDGET", (1, 1))
    monkeypatch.setattr(
        "anglecam_scale.models.engines.open_vino.convert", convert := Mock(return_value=sound[0])
    )
    for damage in (
        lambda: zero_4_kib(blob),
        lambda: verdict.write_text(sound[1].replace("true", "false")),
        lambda: verdict.write_text(sound[1][:9]),
    ):
        damage()
        engine = choice.load_engine(gate, runtime, 2)
        assert engine.name == "openvino-int8"
        assert np.array_equal(engine(photos), expected)
    assert convert.call_count == 1
    assert not warnings


def test_damaged_weights_are_copied_or_converted_again(own_cache, checkpoint):
    for named in (
        networks.screen,
        lambda: networks.screen().gate.network,
        lambda: networks.angle_model("bundled"),
        lambda: networks.angle_model(str(checkpoint)),
        lambda: collar_model(None),
    ):
        file = weight_cache.path(named().sha256)
        sound = weight_cache.sha256(file)
        zero_4_kib(file)
        named()
        assert weight_cache.sha256(file) == sound


def test_a_damaged_backbone_is_fetched_again_past_a_damaged_hub_cache(
    own_cache, tmp_path, monkeypatch
):
    sound = shutil.copy(file := weight_cache.dinov2_file(), tmp_path / "sound")
    zero_4_kib(file)
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda *_, force_download: sound if force_download else file,
    )
    assert weight_cache.sha256(weight_cache.dinov2_file()) == weight_cache.DINOV2_SHA256


def test_a_damaged_copy_from_the_registry_is_fetched_again(own_cache, tmp_path):
    registry = Registry(str(tmp_path / "registry"))
    version = registry.add("canopy", "bundled")
    zero_4_kib(registry.file("canopy", version))
    assert networks.angle_model("canopy", registry=registry).sha256 == version.sha256


def test_a_node_replaces_its_damaged_weights(own_cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", Mock(put=bytes, get=bytes))
    shipment = weight_transfer.send([digest := networks.angle_model("bundled").sha256])
    zero_4_kib(weight_cache.path(digest))
    weight_transfer.receive(shipment)
    assert weight_cache.has(digest)
