"""A Ray to run on: the cluster that the user named, or else a private one on loopback."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from anglecam_scale.errors import UnavailableError

_OBJECT_STORE_BYTES_A_CPU = 256 * 2**20
_ENVIRONMENT = {
    # Otherwise Ray finds its address by way of public DNS servers, and listens on it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "RAY_enable_metrics_collection": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Arrow's own allocator keeps about 10 MB for every thread that it has served.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def has_cluster() -> bool:
    """Only one that was named, as `ray job submit` does. Someone else's may be running here."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return connected or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def running(cpus: int | None, gpus: int | None) -> Iterator[bool]:
    """Yields whether Ray is our own, which means one machine and no other jobs."""
    import ray

    if ray.is_initialized():
        yield False
        return
    embedded = not has_cluster()
    # Ray's C++ core writes to the terminal, and calls a harmless trait of Ray Data an error.
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    try:
        with mock.patch.dict(os.environ, quiet), _muted():
            if embedded:
                _start_embedded(cpus, gpus)
            else:
                ray.init(logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray raises bare Exceptions too
        ray.shutdown()
        which = "start Ray" if embedded else "reach the Ray cluster that RAY_ADDRESS names"
        cause = str(error).strip().partition("\n")[0]
        way_out = "Rerun when the machine is less busy" if embedded else "Start it, or unset that"
        raise UnavailableError(f"Could not {which}: {cause}\n{way_out}.") from error
    try:
        yield embedded
    finally:
        ray.shutdown()


@contextmanager
def _muted() -> Iterator[None]:
    """What the core prints as it starts passes no log level. Its errors arrive as exceptions."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with Path(os.devnull).open("wb") as nowhere:
        try:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
            yield
        finally:
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)


def _start_embedded(cpus: int | None, gpus: int | None) -> None:
    import ray
    from ray._private import node, ray_constants, utils

    cpus = cpus or max(int(utils.get_num_cpus()), 1)
    # No setting keeps a head from asking cloud metadata addresses. The process that asks is the
    # API server, which a sweep has no use for, so it is never started.
    with (
        mock.patch.object(node.Node, "start_api_server"),
        # Nor has it any for the autoscaler or for relayed logs, which slow the start.
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(node.Node, "start_log_monitor"),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.dict(os.environ, _ENVIRONMENT),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=min(cpus, 16) * _OBJECT_STORE_BYTES_A_CPU,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
