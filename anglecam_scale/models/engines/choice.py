"""Picks the fastest engine that passes the drift check, and remembers the choice."""

import hashlib
import json
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from filelock import FileLock

from anglecam_scale.locations import INT8_CALIBRATION, PACKAGE, cache_dir
from anglecam_scale.models.engines import Engine, drift
from anglecam_scale.models.engines.gated import GatedEngine
from anglecam_scale.models.networks import Network
from anglecam_scale.storage.whole_file import replace_file

Runtime = Literal["cuda", "openvino", "torch"]
_OPENVINO_BATCHES = {"gate": 8, "screen": 2}


def best_runtime(has_gpu: bool) -> Runtime:
    if has_gpu:
        import torch

        if torch.cuda.is_available():
            return "cuda"
    return "openvino" if find_spec("openvino") else "torch"


def load_engine(network: Network, runtime: Runtime, threads: int, exact: bool = False) -> Engine:
    engine = _fastest(network, runtime, threads, exact)
    if exact or not (gate := network.gate):
        return engine
    return GatedEngine(_fastest(gate.network, runtime, threads, exact), gate.least_score, engine)


def _fastest(network: Network, runtime: Runtime, threads: int, exact: bool) -> Engine:
    hardware, precisions = _candidates(runtime)
    if exact:
        precisions = ["float32"]
    key = repr((network.layout, network.sha256, hardware, precisions, _code_digest()))
    folder = cache_dir("engines") / hashlib.sha256(key.encode()).hexdigest()[:24]
    choice = folder / "choice.json"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):  # the actors on a node share the work
        if not choice.exists():
            return _choose(network, runtime, threads, precisions, choice)
    return _open(network, runtime, threads, json.loads(choice.read_text())["precision"], folder)


def _candidates(runtime: Runtime) -> tuple[str, list[str]]:
    """The hardware's name, and its precisions from the fastest down."""
    if runtime == "openvino":
        from anglecam_scale.models.engines import open_vino

        bfloat16 = ["bfloat16"] if open_vino.has_bfloat16() else []
        return open_vino.hardware(), ["int8", *bfloat16, "float32"]
    import torch

    from anglecam_scale.models.engines.pytorch import CUDA_PRECISIONS

    if runtime == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name()}", [*CUDA_PRECISIONS]
    return torch.__version__, ["float32"]


def _choose(
    network: Network, runtime: Runtime, threads: int, precisions: list[str], choice: Path
) -> Engine:
    drifts = {}
    if len(precisions) > 1:
        inputs = drift.probe_inputs(network)
        reference = _open(network, "torch", threads, "float32", choice.parent)(*inputs)
    for precision in precisions:
        if runtime == "openvino":
            from anglecam_scale.models.engines import open_vino

            built = network.build(int8=precision == "int8")
            blanks = network.blank_inputs(_OPENVINO_BATCHES.get(network.layout, 1))
            open_vino.convert(built, blanks, precision, choice.parent / "network.blob")
        engine = _open(network, runtime, threads, precision, choice.parent)
        if precision == "float32":
            break
        drifts[precision] = drift.between(network, engine(*inputs), reference)
        if drifts[precision].acceptable:
            break
    record = {"precision": precision, "drift": {name: asdict(d) for name, d in drifts.items()}}
    replace_file(choice, json.dumps(record, indent=2).encode())
    return engine


def _open(network: Network, runtime: Runtime, threads: int, precision: str, folder: Path) -> Engine:
    if runtime == "openvino":
        from anglecam_scale.models.engines.open_vino import OpenVinoEngine

        return OpenVinoEngine(folder / "network.blob", precision, threads)
    from anglecam_scale.models.engines.pytorch import TorchEngine

    device = "cuda" if runtime == "cuda" else "cpu"
    return TorchEngine(network.build(), network.blank_inputs(), device, precision, threads)


@cache
def _code_digest() -> str:
    """A converted network is stale once the code that defines it changes."""
    sources = [*sorted((PACKAGE / "models").rglob("*.py")), INT8_CALIBRATION]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
