"""A Ray to run on: the cluster that the user named, or else a private one on loopback.

Where Ray 2.61 has no setting for what we need, its internals are replaced here and nowhere else.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

from anglecam_scale.errors import AngleCamError, UnavailableError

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
_LEAN_TRAINING = {  # each saves a process or a wait
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}


def has_cluster() -> bool:
    """Only one that was named, as `ray job submit` does. Someone else's may be running here."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return connected or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def running(cpus: int | None, gpus: int | None) -> Iterator[bool]:
    """Yields whether Ray is our own, which means one machine and no other jobs."""
    import ray
    from ray._private import ray_constants, utils

    if ray.is_initialized():
        yield False
        return
    embedded = not has_cluster()
    # Ray's C++ core writes to the terminal, and calls a harmless trait of Ray Data an error.
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    with ExitStack() as cleanup:
        if embedded:
            cleanup.enter_context(_reaper())
        cleanup.callback(ray.shutdown)
        try:
            with (
                _environment(quiet),
                _muted(),
                # SIGTERM stays the caller's. Ray would answer it with a native stack dump.
                _replaced(ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True),
                _replaced(utils, set_sigterm_handler=_nothing),
            ):
                if embedded:
                    _start_embedded(cpus, gpus)
                else:
                    ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # Ray raises bare Exceptions too
            which = "start Ray" if embedded else "reach the Ray cluster that RAY_ADDRESS names"
            cause = str(error).strip().partition("\n")[0]
            fix = "Rerun when the machine is less busy" if embedded else "Start it, or unset that"
            raise UnavailableError(f"Could not {which}: {cause}\n{fix}.") from error
        yield embedded


@contextmanager
def no_spare_nodes() -> Iterator[None]:
    """Ray Data orders more machines whenever those it has are busy, though fixed pools would leave
    them idle. Waiting actors order their own.
    """
    from ray.data._internal.cluster_autoscaler import RateBasedClusterAutoscaler as Autoscaler

    send = Autoscaler._send_resource_request
    with _replaced(Autoscaler, _send_resource_request=lambda self, _: send(self, [])):
        yield


@contextmanager
def no_bookkeepers() -> Iterator[None]:
    """Ray Data starts three processes: for a dashboard, an autoscaler, and the places of actors.

    They take a third of the start-up, and one private machine has no use for them.
    """
    import ray
    from ray.data import ExecutionResources
    from ray.data._internal.execution import streaming_executor
    from ray.data._internal.execution.operators import actor_pool_map_operator
    from ray.data._internal.stats import _StatsManager

    def everything() -> ExecutionResources:
        return ExecutionResources.from_resource_dict(ray.cluster_resources())

    def all_here(actors: Iterable[str]) -> dict[str, str]:
        return dict.fromkeys(actors, ray.get_runtime_context().get_node_id())

    fixed_size = SimpleNamespace(
        try_trigger_scaling=_nothing,
        on_executor_shutdown=_nothing,
        get_total_resources=cache(everything),
    )
    deaf_tracker = SimpleNamespace(update_actor_location=SimpleNamespace(remote=_nothing))
    with (
        _replaced(
            _StatsManager,
            gen_dataset_id_from_stats_actor=lambda: uuid4().hex,
            register_dataset_to_stats_actor=_nothing,
            update_execution_metrics=_nothing,
            update_iteration_metrics=_nothing,
        ),
        _replaced(streaming_executor, create_cluster_autoscaler=lambda *_, **__: fixed_size),
        _replaced(
            actor_pool_map_operator,
            get_or_create_actor_location_tracker=lambda: deaf_tracker,
            get_actor_locations=all_here,
        ),
    ):
        yield


@contextmanager
def quiet_and_explained() -> Iterator[Any]:
    """Yields Ray Data's context. Ray's own account stays in its log files."""
    import ray.data
    from ray._private import worker
    from ray.data.exceptions import ExecutionTimeoutError

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.raise_original_map_exception = True  # or an actor's error loses its type on the way
    consoles = [
        (handler, handler.level)
        for handler in logging.getLogger("ray.data").handlers
        if type(handler).__name__ != "SessionFileHandler"
    ]
    for handler, _ in consoles:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        # Every death that is mended would be printed at length.
        with ray.data.DataContext.current(context), _replaced(worker, print_to_stdstream=_nothing):
            yield context
    except (ray.exceptions.RayError, TimeoutError, ExecutionTimeoutError) as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, AngleCamError):
            raise cause from None
        first_line = str(cause).strip().partition("\n")[0]
        raise UnavailableError(
            f"Ray stopped with {type(cause).__name__}: {first_line}\nRerun: finished work is kept."
        ) from error
    finally:
        for handler, level in consoles:
            handler.setLevel(level)


@contextmanager
def losses(tell: Callable[[str], None]) -> Iterator[None]:
    """`tell` hears of each failed task that Ray Data passes over, which it otherwise only logs."""

    def listen(record: logging.LogRecord) -> bool:
        if record.exc_info and record.levelno >= logging.ERROR:
            tell(type(record.exc_info[1]).__name__)
        return True

    from ray.data._internal.execution.streaming_executor_state import logger

    logger.addFilter(listen)
    try:
        yield
    finally:
        logger.removeFilter(listen)


@contextmanager
def lean_training() -> Iterator[None]:
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    with (
        _environment({k: os.environ.get(k, value) for k, value in _LEAN_TRAINING.items()}),
        _replaced(logging.getLogger("ray.train"), handlers=[logging.NullHandler()]),
        # Ray's handler would answer Ctrl-C with exit status 0, and stay in place afterwards.
        _replaced(DataParallelTrainer, _register_sigint_handler=_nothing),
    ):
        yield


def object_store_bytes(cpus: int) -> int:
    """Never more than Ray's own default, which knows the free memory and macOS's limit."""
    from ray._private import ray_constants, utils

    default = utils.resolve_object_store_memory(utils.estimate_available_memory())
    size = min(min(cpus, 16) * _OBJECT_STORE_BYTES_A_CPU, default)
    return max(size, ray_constants.OBJECT_STORE_MINIMUM_MEMORY_BYTES)


def _start_embedded(cpus: int | None, gpus: int | None) -> None:
    import ray
    from ray._private import node, ray_constants, utils

    cpus = cpus or max(int(utils.get_num_cpus()), 1)
    unwanted = (
        "start_api_server",  # it asks cloud metadata addresses, whatever the settings say
        *("start_monitor", "start_log_monitor"),  # the autoscaler and relayed logs slow the start
        "start_reaper_process",  # on macOS, it takes us out of the group that Ctrl-C reaches
    )
    with (
        _replaced(node.Node, **dict.fromkeys(unwanted, _nothing)),
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False),  # Ray reads its setting on import
        _environment(_ENVIRONMENT),
        _uninterrupted(),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=object_store_bytes(cpus),
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _reaper() -> subprocess.Popen[bytes]:
    """Leaving its `with` block sets it to work, and waits for it."""
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("ray_reaper.py"), str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # so that a signal to our whole group spares it
    )


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Signals wait until the end, since Ray cannot shut down what it has only half started."""
    is_main = threading.current_thread() is threading.main_thread()
    waiting: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _: waiting.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if waiting:
            signal.raise_signal(waiting[0])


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


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _replaced(owner: object, **attributes: Any) -> Iterator[None]:
    """One that a later Ray has renamed is an error, and is never passed over."""
    with ExitStack() as restore:
        for name, value in attributes.items():
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _nothing(*_: Any, **__: Any) -> None:
    pass
