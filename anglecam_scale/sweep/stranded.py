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
def ended() -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(done,), name="stranded", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(done: threading.Event) -> None:
    driver = worker.global_worker
    since: dict[str, float] = {}
    lost_before = _lost_nodes()
    while not done.wait(_CHECK_EVERY_S):
        with suppress(ray.exceptions.RayError):  # the pipeline itself reports a failing Ray
            restarting = state.actors(job_id=driver.current_job_id, actor_state_name="RESTARTING")
            since = {
                actor: since.get(actor, time.monotonic())
                for actor, about in restarting.items()
                if about["ActorClassName"].startswith("MapWorker")
            }
            patience_s = 0 if since and _lost_nodes() > lost_before else _RESTART_S
            for actor, began in since.items():
                if time.monotonic() - began >= patience_s:
                    driver.core_worker.kill_actor(ray.ActorID.from_hex(actor), True)


def _lost_nodes() -> int:
    return sum(not node["Alive"] for node in ray.nodes())
