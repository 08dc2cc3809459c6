"""Ends actors that Ray cannot restart, such as those of a spot machine with no replacement.

Ray would keep their batches waiting for as long as it takes. Once they are ended, those batches
fail, and the pipeline hands them to the actors that are left.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import ray
from ray._private import state, worker

_CHECK_EVERY_S = 1.0
_RESTART_S = 120.0  # allowed when no node was lost: an actor that is waiting may take the place


@contextmanager
def ended(stages: tuple[type, ...]) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(stages, done), name="stranded", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def end_all(stages: tuple[type, ...]) -> None:
    """A failed dataset's actors keep their CPUs and GPUs, which the next ones need."""
    for actor in _actors(stages, None):
        _end(actor)


def _watch(stages: tuple[type, ...], done: threading.Event) -> None:
    since: dict[str, float] = {}
    lost_before = _lost_nodes()
    while not done.wait(_CHECK_EVERY_S):
        with suppress(ray.exceptions.RayError):  # the pipeline itself reports a failing Ray
            restarting = _actors(stages, "RESTARTING")
            since = {actor: since.get(actor, time.monotonic()) for actor in restarting}
            patience_s = 0 if since and _lost_nodes() > lost_before else _RESTART_S
            for actor, began in since.items():
                if time.monotonic() - began >= patience_s:
                    _end(actor)


def _actors(stages: tuple[type, ...], in_state: str | None) -> list[str]:
    """The driver may have actors of its own, too."""
    found = state.actors(job_id=worker.global_worker.current_job_id, actor_state_name=in_state)
    return [
        actor
        for actor, about in found.items()
        if any(f"({stage.__name__})" in about["ActorClassName"] for stage in stages)
    ]


def _end(actor: str) -> None:
    # Ray Data keeps the handles, which ray.kill would need, and drops those of dead actors.
    with suppress(ValueError):
        core = worker.global_worker.core_worker  # type: ignore[attr-defined]
        core.kill_actor(ray.ActorID.from_hex(actor), True)


def _lost_nodes() -> int:
    return sum(not node["Alive"] for node in ray.nodes())
