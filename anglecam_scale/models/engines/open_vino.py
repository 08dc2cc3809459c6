"""OpenVINO on CPUs. A network is compiled from PyTorch once, and then loads without it."""

import queue
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from anglecam_scale.models.engines import Inputs, Outputs

# Importing OpenVINO reports to Intel's analytics, unless this import of its own fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

if TYPE_CHECKING:
    from torch import nn


# Each core gives its thread a new stack for signals. Freed in the wrong order, they leave one that
# no longer exists, and Ctrl-C then crashes the process. So there is one core, which stays.
_core = cache(openvino.Core)
_HINTS = {"bfloat16": "bf16", "float16": "f16"}


def hardware() -> str:
    return f"{openvino.__version__} {_core().get_property('CPU', 'FULL_DEVICE_NAME')}"


def half_precisions() -> list[str]:
    """The one that this processor computes in, if any."""
    native = _core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return [precision for precision, hint in _HINTS.items() if hint == native]


def convert(network: "nn.Module", blanks: Inputs, precision: str) -> bytes:
    """One fixed shape is quickest, and keeps a photo's answer independent of its neighbours."""
    import torch

    from anglecam_scale.models import int8

    # Without AVX-512, its integer matrix product is no quicker than float32. Its convolution is.
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        int8.suit_avx2(network)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # Given the module itself, OpenVINO would call `torch.jit.trace`, which torch has dropped.
        program = torch.export.export(network, tuple(map(torch.from_numpy, blanks)))
        shapes = [(blank.shape, openvino.Type(blank.dtype)) for blank in blanks]
        converted = openvino.convert_model(program, input=shapes)
    compiled = _core().compile_model(converted, "CPU", _settings(precision, threads=1))
    return compiled.export_model().getvalue()


def _settings(precision: str, threads: int) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": _HINTS.get(precision, "f32"),
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # inputs that we leave unrounded stay so
        # A stream for each core does more than all cores sharing one batch.
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # several actors would pin the same cores
    }


# Engines that took turns on a core would keep emptying its cache.
_shared_pool = cache(ThreadPoolExecutor)


class OpenVinoEngine:
    def __init__(self, blob: bytes, precision: str, threads: int) -> None:
        self.name = f"openvino-{precision}"
        self._blob = openvino.Tensor(np.frombuffer(blob, np.uint8).copy(), shared_memory=True)
        compiled = _core().import_model(self._blob, "CPU", _settings(precision, threads))
        self._batch = compiled.input(0).shape[0]
        self._pool = _shared_pool(threads)
        self._requests: queue.SimpleQueue[openvino.InferRequest] = queue.SimpleQueue()
        for _ in range(threads):
            self._requests.put(compiled.create_infer_request())

    def __call__(self, *inputs: NDArray[Any]) -> Outputs:
        starts = range(0, len(inputs[0]), self._batch)
        batches = ([x[start : start + self._batch] for x in inputs] for start in starts)
        return np.concatenate(list(self._pool.map(self._infer, batches)))

    def _infer(self, inputs: Inputs) -> Outputs:
        request, count = self._requests.get(), len(inputs[0])
        try:
            for tensor, values in zip(request.input_tensors, inputs, strict=True):
                tensor.data[:count] = values
            return request.infer()[0][:count]
        finally:
            self._requests.put(request)
