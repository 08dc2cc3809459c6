"""Decides what hardware is usable, and lets whatever fails give way to the next best."""

import platform
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from anglecam_scale.errors import AngleCamError
from anglecam_scale.progress import warn

T = TypeVar("T")

# PyTorch, OpenCV and the engines tell a full memory or a failed GPU only in their words.
_MACHINES_FAULT = re.compile(r"(?i)memory ?error|(of|insufficient) ?memory|alloc|cuda|cublas|cudnn")
_NAMES = {"cuda": "The GPU", "cpu": "the CPU"}


def is_machines_fault(error: Exception) -> bool:
    return bool(_MACHINES_FAULT.search(f"{type(error).__name__}: {error}"))


def is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


def gpu_fault() -> str | None:
    """Why PyTorch cannot compute on any GPU that this process sees. None if it can."""
    if sys.platform == "darwin":
        return "only NVIDIA's are supported"
    import torch

    if not torch.cuda.is_available():
        lack = "finds no card and driver that suit it" if torch.version.cuda else "is for CPUs only"
        return f"this build of PyTorch {lack}"
    fault = "PyTorch finds none"
    for index in range(torch.cuda.device_count()):
        try:
            # A card that is too old for this build, or full, counts as available all the same.
            square = torch.ones(8, 8, device=f"cuda:{index}")
            (square @ square).sum().item()
            return None
        except Exception as error:
            fault = _cause(error)
    return fault


def unusable_gpu_note(fault: str) -> str:
    return f"A GPU could not be used ({fault}), so the CPU does its work."


def devices(has_gpu: bool | None = None) -> list[str]:
    """PyTorch's devices, the best first. `has_gpu` is Ray's word for it; with None, PyTorch's."""
    if has_gpu is None:
        import torch

        has_gpu = torch.cuda.is_available()
    if has_gpu and (fault := gpu_fault()):
        warn(unusable_gpu_note(fault))
        return ["cpu"]
    return ["cuda", "cpu"] if has_gpu else ["cpu"]


class Fallback(Generic[T]):
    """Calls the first of `ways` that works. Each is a name, and a function that loads it.

    A way that fails, as it loads or later, is dropped for good. The last one's errors are raised.
    `gives_way` says which errors of a call are the way's own fault, and not the input's.
    """

    def __init__(
        self,
        ways: Mapping[str, Callable[[], Callable[..., T]]],
        gives_way: Callable[[Exception], bool] = lambda _: True,
    ) -> None:
        self._ways, self._gives_way = list(ways.items()), gives_way
        self._turn = threading.Lock()
        self._load(None)

    @property
    def name(self) -> str:
        return getattr(self._loaded, "name", self._ways[0][0])

    def __call__(self, *inputs: Any) -> T:
        while True:
            loaded = self._loaded
            try:
                return loaded(*inputs)
            except Exception as error:
                with self._turn:
                    if loaded is self._loaded:  # else another thread has moved on already
                        if len(self._ways) == 1 or not self._gives_way(error):
                            raise
                        self._load(self._drop(error))

    def _load(self, failure: str | None) -> None:
        while True:
            try:
                self._loaded: Callable[..., T] = self._ways[0][1]()
                break
            except Exception as error:
                # Our own errors are about the weights, which no other way would mend.
                if len(self._ways) == 1 or isinstance(error, AngleCamError):
                    raise
                dropped = self._drop(error)
                failure = failure or dropped
        if failure:
            warn(f"{failure}, so {self.name} took its place.")

    def _drop(self, error: Exception) -> str:
        return f"{self._ways.pop(0)[0]} failed ({_cause(error)})"


def loaded_on(usable: Sequence[str], load: Callable[[str], Callable[..., T]]) -> Fallback[T]:
    """`load(device)` on the best of these devices, and on the next if that fails or fills up."""
    ways = {_NAMES[device]: partial(load, device) for device in usable}
    return Fallback(ways, is_machines_fault)


def run_on(usable: Sequence[str], work: Callable[[str], T]) -> T:
    """As `loaded_on`, for work that can be begun again or resumed."""
    return loaded_on(usable, lambda device: partial(work, device))()


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
