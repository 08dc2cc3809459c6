"""Compiles a machine's first engines side by side, while Ray starts.

Each has a process of its own, since exporting a network holds Python's lock for seconds. A worker
that needs an engine waits for it, or else builds it, so nothing depends on these processes.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from anglecam_scale.models.engines import choice
from anglecam_scale.models.networks import Network
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import digest

_LAYOUTS = ("screen", "bundled", "published")  # maize's networks are not compiled


@contextmanager
def compiling(networks: Iterable[Network], exact: bool) -> Iterator[None]:
    with ExitStack() as cleanup:
        for network in networks if choice.best_runtime(has_gpu=False) == "openvino" else ():
            if network.layout in _LAYOUTS and network.files and not _mark(network, exact).exists():
                process = cleanup.enter_context(_compiler(network, exact))
                cleanup.callback(process.kill)
                threading.Thread(target=process.wait, daemon=True).start()  # or it is a zombie
        yield


def _compiler(network: Network, exact: bool) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, pickle.dumps((network, exact, os.getpid())).hex()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _mark(network: Network, exact: bool) -> Path:
    """Finding the engine itself would take OpenVINO's import, on every start."""
    name = digest([network.weight_files, exact, choice.code_digest()])
    return cache_entry(f"engines/{name}", is_large=False)


def _compile(network: Network, exact: bool, driver: int) -> None:
    def end_with_driver() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(driver)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(0)

    threading.Thread(target=end_with_driver, daemon=True).start()
    gc.disable()  # nearly all that the imports and the export make stays alive
    choice.load_engine(network, "openvino", 1, exact)
    _mark(network, exact).touch()
    os._exit(0)  # taking PyTorch down in order would cost a second


if __name__ == "__main__":
    _compile(*pickle.loads(bytes.fromhex(sys.argv[1])))
