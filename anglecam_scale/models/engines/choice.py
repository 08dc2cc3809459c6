"""Picks the fastest engine that works and passes the drift check, and remembers the check."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from numpy.typing import NDArray

from anglecam_scale.locations import INT8_CALIBRATION, PACKAGE
from anglecam_scale.models import hardware
from anglecam_scale.models.engines import Engine, Inputs, Outputs, drift
from anglecam_scale.models.hardware import Fallback
from anglecam_scale.models.networks import Gate, Network
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.cached_files import is_intact, write_checked

Runtime = Literal["cuda", "openvino", "torch"]
_OPENVINO_BATCHES = {"gate": 8, "screen": 2}
_BLOB = "network.blob"
_NOT_COMPILED = {"ahead", "hardware", "predictor", "registry", "scores", "weight_cache"}


def best_runtime(has_gpu: bool | None = None) -> Runtime:
    if "cuda" in hardware.devices(has_gpu):
        return "cuda"
    return "openvino" if find_spec("openvino") else "torch"


def runtimes_from(first: Runtime) -> list[Runtime]:
    """It, and then those that it gives way to."""
    if first == "torch":
        return [first]
    return [first, *runtimes_from(best_runtime(has_gpu=False) if first == "cuda" else "torch")]


def load_engine(network: Network, runtime: Runtime, threads: int, exact: bool = False) -> Engine:
    if exact and runtime == "openvino" and hardware.is_arm():
        runtime = "torch"  # OpenVINO's float32 has been compared with it only on x86

    def working(part: Network) -> Engine:
        fastest = partial(_fastest, part, threads=threads, exact=exact)
        return Fallback({name: partial(fastest, name) for name in runtimes_from(runtime)})

    if exact or not (gate := network.gate):
        return working(network)
    return GatedEngine(gate, working(gate.network), working(network))


def _fastest(network: Network, runtime: Runtime, threads: int, exact: bool) -> Engine:
    machine, precisions = _candidates(runtime)

    @cache
    def probe() -> tuple[Inputs, Outputs]:
        inputs = drift.probe_inputs(network)
        return inputs, _in_torch(network, "torch", threads, "float32")(*inputs)

    ways = {
        f"{runtime}-{precision}": partial(
            _checked, network, runtime, threads, precision, machine, probe
        )
        for precision in (["float32"] if exact else precisions)
    }
    return Fallback(ways)


def _candidates(runtime: Runtime) -> tuple[str, list[str]]:
    """The hardware's name, and its precisions from the fastest down."""
    if runtime == "openvino":
        from anglecam_scale.models.engines import open_vino

        if hardware.is_arm():  # where its 8-bit kernels are few
            return open_vino.hardware(), ["float16"]
        return open_vino.hardware(), ["int8", *open_vino.half_precisions(), "float32"]
    import torch

    from anglecam_scale.models.engines.pytorch import CUDA_PRECISIONS

    if runtime == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name()}", [*CUDA_PRECISIONS]
    return torch.__version__, ["float32"]


def _checked(
    network: Network,
    runtime: Runtime,
    threads: int,
    precision: str,
    machine: str,
    probe: Callable[[], tuple[Inputs, Outputs]],
) -> Engine:
    """A drift is remembered. A failure is not, since it may pass."""
    if runtime != "openvino" and precision == "float32":
        return _in_torch(network, runtime, threads, precision)
    key = repr((network.layout, network.sha256, machine, precision, code_digest()))
    folder = cache_folder(f"engines/{hashlib.sha256(key.encode()).hexdigest()[:24]}")
    choice = folder / "choice.json"
    opened = cache(partial(_open, network, runtime, threads, precision, folder))
    with FileLock(folder / "lock"):  # the actors on a node share the work
        if runtime == "openvino" and not is_intact(folder / _BLOB):
            choice.unlink(missing_ok=True)
            _compile(network, precision, folder / _BLOB)
        if not is_intact(choice):
            found = drift.NONE
            if precision != "float32":
                inputs, reference = probe()
                found = drift.between(network, opened()(*inputs), reference)
            write_checked(choice, json.dumps({"precision": precision, **asdict(found)}).encode())
        if not json.loads(choice.read_bytes())["acceptable"]:
            raise ValueError(f"its answers for {network.name} drift too far from float32's")
    return opened()


def _compile(network: Network, precision: str, file: Path) -> None:
    from anglecam_scale.models.engines import open_vino

    blanks = network.blank_inputs(_OPENVINO_BATCHES.get(network.layout, 1))
    write_checked(file, open_vino.convert(network.build(precision == "int8"), blanks, precision))


def _open(network: Network, runtime: Runtime, threads: int, precision: str, folder: Path) -> Engine:
    if runtime != "openvino":
        return _in_torch(network, runtime, threads, precision)
    from anglecam_scale.models.engines.open_vino import OpenVinoEngine

    return OpenVinoEngine((folder / _BLOB).read_bytes(), precision, threads)


def _in_torch(network: Network, runtime: Runtime, threads: int, precision: str) -> Engine:
    from anglecam_scale.models.engines.pytorch import TorchEngine

    device = "cuda" if runtime == "cuda" else "cpu"
    return TorchEngine(network.build(), network.blank_inputs(), device, precision, threads)


@cache
def code_digest() -> str:
    """A converted network is stale once the code that defines it changes."""
    code = (file for file in (PACKAGE / "models").rglob("*.py") if file.stem not in _NOT_COMPILED)
    sources = [*sorted(code), INT8_CALIBRATION]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()


class GatedEngine:
    """The screen behind its gate, which turns away the photos that plainly would not pass."""

    def __init__(self, gate: Gate, quick: Engine, screen: Engine) -> None:
        self._gate, self._quick, self._screen = gate, quick, screen

    @property
    def name(self) -> str:
        return f"{self._screen.name}-gated"

    def __call__(self, *inputs: NDArray[Any]) -> Outputs:
        (photos,) = inputs
        outputs = self._quick(photos)
        if (hopeful := self._gate.sends_on(outputs)).any():
            outputs[hopeful] = self._screen(photos[hopeful])
        return outputs
