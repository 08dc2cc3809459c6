import hashlib
import os
import pickle
import platform
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from damage import zero_4_kib
from photos import sample_files
from PIL import Image
from safetensors.torch import load_file, save_file
from servers import Reply, serve

from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.fetching import session
from anglecam_scale.imaging import decode
from anglecam_scale.maize.methods import collar_model
from anglecam_scale.models import hardware, int8, liad, networks, verdicts, weight_cache
from anglecam_scale.models.engines import ahead, choice, drift
from anglecam_scale.models.predictor import Predictor
from anglecam_scale.models.published import read_checkpoint
from anglecam_scale.models.weight_files import EARLIER
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import digest_file
from anglecam_scale.training import screen_examples


@pytest.fixture(scope="module")
def standin(data, tmp_path_factory):
    file = tmp_path_factory.mktemp("standin") / "standin.pth"
    script = data.parent / "reference" / "make_standin_checkpoint.py"
    subprocess.run([sys.executable, script, file], check=True)
    return str(file)


def test_exact_matches_the_authors_code_and_the_default_stays_in_budget(data, standin, tmp_path):
    table = np.loadtxt(data.parent / "reference/expected_tree_photos.csv", str, delimiter=",")[1:]
    files, expected = (
        [data / "tree-photos" / name for name in table[:, 0]],
        table[:, 1:].astype(float),
    )
    exact, default = Predictor(standin, exact=True), Predictor(standin)
    assert default.engine.name == "openvino-int8" or hardware.is_arm()
    found = exact.liads(files)
    assert np.abs(liad.mean_angle(found) - expected[:, 0]).max() <= 0.02
    assert np.abs(found - expected[:, 1:]).max() <= 1e-4

    # All of them: a photo's drift scatters by 0.4°, so the mean of a few says little of the bias.
    large = [tmp_path / file.name for file in files]
    for file, copy in zip(files, large, strict=True):
        Image.open(file).convert("RGB").resize((2048, 1536)).save(copy, quality=90)
    for photos, reference in ((large, exact.liads(large)), (files, found)):
        changes = liad.mean_angle(default.liads(photos) - reference)
        print(f"mean change {np.abs(changes).mean():.3f}°, bias {changes.mean():+.3f}°")
        assert np.abs(changes).mean() <= 0.5
        assert abs(changes.mean()) <= 0.2


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize(
    "save", [torch.save, lambda what, file: file.write_bytes(pickle.dumps(what, 2))]
)
def test_code_in_a_checkpoint_is_refused_and_not_run(tmp_path, save):
    save({"model_state_dict": {}, "config": RunsCode(tmp_path / "ran")}, tmp_path / "bad.pth")
    with pytest.raises(UsageError, match="could run code"):
        networks.angle_model(str(tmp_path / "bad.pth"))
    assert not (tmp_path / "ran").exists()


def test_numpy_scores_in_a_checkpoint_do_no_harm(checkpoint, tmp_path):
    torch.save(torch.load(checkpoint) | {"best_metric": np.float64(0.3)}, tmp_path / "a.pth")
    assert read_checkpoint(tmp_path / "a.pth")["head.4.bias"].shape == (43,)


def test_a_wrong_file_is_named(checkpoint, tmp_path):
    (tmp_path / "cut.pth").write_bytes(checkpoint.read_bytes()[:100_000])
    torch.save({"model_state_dict": {"fc.weight": torch.zeros(2)}}, tmp_path / "other.pth")
    zero_4_kib(shutil.copy(checkpoint, tmp_path / "holed.pth"))
    causes = {"cut": "damaged", "holed": "damaged", "other": "layout", "gone": "no model"}
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            networks.angle_model(str(tmp_path / f"{name}.pth"))
    with pytest.raises(UsageError, match="screen"):
        networks.screen(str(checkpoint))


@pytest.fixture
def zenodo(monkeypatch, tmp_path):
    monkeypatch.setattr(weight_cache, "cache_dir", lambda _: tmp_path)
    monkeypatch.setattr(session, "BACKOFF_S", 0.001)

    def answer(request):
        if server.content is None:
            return Reply(status=503)
        if request.path == "/api/records/17101166":
            links = {"self": f"{server.url}/content"}
            return {"files": [{"key": "AngleCamV2.pth", "checksum": server.md5, "links": links}]}
        return server.content

    with serve(answer) as server:
        monkeypatch.setenv("ANGLECAM_ZENODO_URL", server.url)
        yield server


def test_the_published_model_is_verified_and_downloaded_once(zenodo, checkpoint):
    good = checkpoint.read_bytes()
    zenodo.md5 = f"md5:{hashlib.md5(good).hexdigest()}"
    for zenodo.content, cause in [(None, "503"), (b"something else", "checksum")]:
        with pytest.raises(UnavailableError, match=f"(?s){cause}.*--model PATH.*--model bundled"):
            networks.angle_model("anglecam-v2")

    zenodo.content = good
    model = networks.angle_model("anglecam-v2")
    assert model.version == f"anglecam-v2@{hashlib.sha256(good).hexdigest()[:12]}"
    assert model.interval_table() is None
    zenodo.requests.clear()
    assert networks.angle_model("anglecam-v2") == model
    assert not zenodo.requests

    file = weight_cache.published_file()
    for has_digest in (True, False):  # 0.3.0 kept none
        if not has_digest:
            digest_file(file).unlink()
            assert weight_cache.published_file() == file
            assert not zenodo.requests
        zero_4_kib(file)
        zenodo.content = None
        with pytest.raises(UnavailableError, match=r"AngleCamV2\.pth is damaged"):
            weight_cache.published_file()
        zenodo.content = good
        assert weight_cache.published_file().read_bytes() == good
        zenodo.requests.clear()


def test_offline_the_ways_out_come_after_one_retry(zenodo, monkeypatch):
    resolver = Mock(side_effect=socket.gaierror(socket.EAI_AGAIN, "no name server"))
    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    with pytest.raises(UnavailableError, match=r"Rerun online.*--model PATH.*--model bundled"):
        weight_cache.published_file()
    assert resolver.call_count == 2


def previews(files):
    return np.stack([decode.preview(file.read_bytes()).pixels for file in files])


def test_the_fast_screen_agrees_with_float32_and_is_compiled_once(monkeypatch):
    screen, photos = replace(networks.screen(), gate=None), previews(sample_files())
    fast = choice.load_engine(screen, choice.best_runtime(has_gpu=False), 2)
    outputs = fast(photos)
    reference = choice.load_engine(screen, "torch", 2, exact=True)(photos)
    assert drift.between(screen, outputs, reference).acceptable
    assert np.array_equal(fast(photos[5:6]), outputs[5:6]), "neighbours must not matter"

    monkeypatch.setattr(choice, "_compile", None)
    monkeypatch.setattr(drift, "between", None)
    assert choice.load_engine(screen, choice.best_runtime(has_gpu=False), 1).name == fast.name


@pytest.mark.parametrize(
    ("capability", "kernel"), [("AVX2", "Convolution"), ("AVX512", "FullyConnected")]
)
def test_converting_gives_integer_kernels_and_needs_no_torchscript(monkeypatch, capability, kernel):
    if not find_spec("openvino") or hardware.is_arm():
        pytest.skip("8 bits are for x86")
    from anglecam_scale.models.engines import open_vino

    for name in ("trace", "script"):
        monkeypatch.delattr(torch.jit, name, raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    blocks = networks.screen().build(int8=True).features.tokens.backbone.vit.blocks[:2]
    tokens = torch.randn(2, 50, 384, generator=torch.Generator().manual_seed(0)) / 50
    expected = blocks(tokens).detach().numpy()
    blob = open_vino.convert(blocks, [tokens.numpy()], "int8")
    compiled = open_vino.openvino.Core().import_model(blob, "CPU")
    kernels = [
        (op.rt_info["layerType"].astype(str), op.rt_info["runtimePrecision"].astype(str))
        for op in compiled.get_runtime_model().get_ops()
    ]
    assert kernels.count((kernel, "u8")) == 2 * 6
    assert np.abs(blocks(tokens).detach().numpy() - expected).mean() < 1e-3, "the sums are the same"


def test_pairing_channels_keeps_the_sums_and_parts_the_heavy_ones():
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(8, 4), torch.randn(1, 50, 8)
    linear.weight.data[:, :2] = 5
    layer = int8.Int8Linear(linear, int8.range_of(tokens), smoothing=1)

    def largest_pair():
        return (layer.levels.float().unflatten(1, (-1, 2)).sum(2) * 200).abs().max()

    expected = layer(tokens)
    assert largest_pair() > 2**15
    layer.pair_channels()
    assert largest_pair() < 2**15
    torch.testing.assert_close(layer(tokens), expected, atol=1e-3, rtol=0)


def test_arm_runs_in_half_precision_behind_the_same_check(monkeypatch, tmp_path, warnings):
    if not find_spec("openvino"):
        pytest.skip("there is no OpenVINO for this machine")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(choice, "cache_folder", lambda _: tmp_path)
    monkeypatch.setattr(drift, "_PHOTOS", 3)
    gate = networks.screen().gate.network
    assert choice.load_engine(gate, "openvino", 1).name == "openvino-float16"
    assert choice.load_engine(gate, "openvino", 1, exact=True).name == "torch-cpu-float32"
    assert not warnings

    (tmp_path / "choice.json").unlink()
    monkeypatch.setattr(drift, "SCORE_BUDGET", (-1, -1))
    assert choice.load_engine(gate, "openvino", 1).name == "torch-cpu-float32"
    assert "drift too far" in warnings[0]


def test_engines_are_compiled_ahead_only_until_they_are_there(monkeypatch, tmp_path):
    if not find_spec("openvino"):
        pytest.skip("there is no OpenVINO for this machine")
    choice.load_engine(screen := networks.screen(), "openvino", 1)
    monkeypatch.setattr(ahead, "cache_entry", lambda *_, **__: tmp_path / "absent")
    started, start = [], ahead._compiler
    monkeypatch.setattr(ahead, "_compiler", lambda *x: started.append(start(*x)) or started[-1])
    with ahead.compiling([screen, collar_model(None)], exact=False):
        pass
    assert [process.returncode != 0 for process in started] == [True], "it ends with the sweep"

    monkeypatch.setattr(ahead, "cache_entry", cache_entry)
    with start(screen, False) as process:
        assert process.wait() == 0
    with ahead.compiling([screen], exact=False):
        assert len(started) == 1


def test_the_gate_spares_the_screen_most_photos_and_loses_few(data):
    photos = previews(example.file for example in screen_examples.labelled("test"))
    screen, runtime = networks.screen(), choice.best_runtime(has_gpu=False)
    gated = choice.load_engine(screen, runtime, 2)(photos)
    alone = choice.load_engine(replace(screen, gate=None), runtime, 2)(photos)
    screened = (gated == alone).all(axis=1)
    passes = alone[:, verdicts.SCORE] >= verdicts.PASS_SCORE
    assert screened.mean() < 0.5
    assert screened[passes].mean() >= 0.95
    assert (gated[~screened, verdicts.SCORE] < verdicts.PASS_SCORE).all()

    quick = choice.load_engine(screen.gate.network, runtime, 2)(photos)
    sent_on = screen.accepting("tilted").gate.sends_on(quick)
    assert sent_on[alone[:, verdicts.FOLIAGE] >= verdicts.PASS_SCORE].mean() >= 0.95
    assert (quick[~sent_on, verdicts.FOLIAGE] < verdicts.PASS_SCORE).all()


def test_a_screen_without_patch_heads_reads_what_it_was_trained_on(tmp_path):
    """As 0.2.0 stored users' screens."""
    shipped = load_file(EARLIER / "screen.safetensors")
    later = "patch_heads", networks.PREVIEW_NAME
    save_file({k: w for k, w in shipped.items() if not k.startswith(later)}, tmp_path / "old")
    screen = networks.screen(str(tmp_path / "old"))
    network, photos = screen.build(), torch.from_numpy(drift.probe_inputs(screen)[0][:2])
    assert photos.shape == (2, 140, 140, 3)
    assert networks.screen().build().must_be_upright and not network.must_be_upright
    backbone, expected = network.features.tokens.backbone, []
    for tokens in map(backbone.vit.norm, backbone.tokens_after(photos, (8, 10, 12))):
        top, bottom = tokens[:, 1:51].mean(1), tokens[:, 51:].mean(1)
        expected += [tokens[:, 0], (top + bottom) / 2, top - bottom]
    nothing = torch.zeros(2, len(shipped["head.out.bias"]))
    torch.testing.assert_close(network.features(photos), torch.cat([*expected, nothing], dim=1))


def test_only_the_screen_that_taught_the_gate_has_it(tmp_path):
    save_file(load_file(networks.SCREEN_FILE), tmp_path / "mine.safetensors", {"by": "a user"})
    assert networks.screen(str(tmp_path / "mine.safetensors")).gate is None
    assert networks.screen().gate
    assert choice.load_engine(networks.screen(), "torch", 2, exact=True).name == "torch-cpu-float32"


def test_an_engine_that_drifts_is_not_used(monkeypatch, tmp_path, warnings):
    monkeypatch.setattr(choice, "_candidates", lambda *_: (f"{tmp_path}", ["float16", "float32"]))
    monkeypatch.setattr(drift, "_PHOTOS", 3)
    screen = replace(networks.screen(), gate=None)
    assert choice.load_engine(screen, "torch", 2).name == "torch-cpu-float16"

    monkeypatch.setattr(choice, "_candidates", lambda *_: (f"{tmp_path} 2", ["float16", "float32"]))
    monkeypatch.setattr(drift, "SCORE_BUDGET", (0, 0))
    assert choice.load_engine(screen, "torch", 2).name == "torch-cpu-float32"
    assert "drift too far" in warnings[0]


def test_model_code_needs_no_ray_duckdb_or_polars():
    code = """import sys
import anglecam_scale.models.predictor, anglecam_scale.models.engines.pytorch
print(sorted({"ray", "duckdb", "polars"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_gpu_benchmark_needs_only_torch_torchvision_and_timm(checkpoint):
    code = """import runpy, sys
sys.modules.update(dict.fromkeys(["cv2", "platformdirs", "requests", "pydantic", "openvino"]))
runpy.run_path("benchmarks/gpu.py", run_name="__main__")"""
    command = [sys.executable, "-c", code, checkpoint, "--device", "cpu", "--count", "1"]
    printed = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    drifts = [float(line.split("drift ")[1].split("°")[0]) for line in printed.splitlines()]
    assert len(drifts) == 4
    assert max(drifts) < 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="only there does OpenVINO set a signal stack")
def test_ctrl_c_after_engines_were_freed_is_no_crash():
    code = """import ctypes, gc, signal
from anglecam_scale.models import networks
from anglecam_scale.models.engines.choice import best_runtime, load_engine

def signal_stack():
    ctypes.CDLL(None).sigaltstack(None, found := (ctypes.c_size_t * 3)())
    return found[0]

first = load_engine(networks.screen(), best_runtime(False), 1)
before = signal_stack()
second = load_engine(networks.screen(), best_runtime(False), 1)
del first, second
gc.collect()
assert signal_stack() == before
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "handled\n"
