"""The Ray Data pipeline: tickets, then fetching actors, then model actors."""

import logging
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from anglecam_scale.errors import AngleCamError, UnavailableError
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import pools, weight_transfer
from anglecam_scale.sweep.access import Access
from anglecam_scale.sweep.dispatcher import Dispatcher, Work
from anglecam_scale.sweep.fetch_stage import FetchPhotos
from anglecam_scale.sweep.liad_stage import MeasureLeafAngles
from anglecam_scale.sweep.method import Method
from anglecam_scale.sweep.records import unpacked

# While one batch waits for its survivors' large copies, the others keep the model busy.
_BATCHES_A_MEASURER = 3
_HOSTS_A_FETCHER = 16
# Ray prepares every ticket before it starts, so a very large job runs as several passes.
MAX_TICKETS = 8192


class Pipeline:
    def __init__(
        self, method: Method, access: Access, room: pools.Capacity, send_weights: bool
    ) -> None:
        self._method, self._access, self._room = method, access, room
        self._weights = weight_transfer.send(method.weight_files if send_weights else [])
        self.started_at: float | None = None

    def results(
        self, store: Store, catalogue: Path, work: list[Work], retried: frozenset[str]
    ) -> Generator[tuple[int, pa.Table], None, None]:
        """A shard's number and some of its results, as they are ready."""
        plan = pools.plan(self._room, sum(shard.photos for shard in work))
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        window = plan.measure.actors * _BATCHES_A_MEASURER + 2 * plan.fetch.actors
        # Each waiting ticket holds one of its threads.
        threads = 2 * _HOSTS_A_FETCHER * plan.fetch.actors + window
        remote = ray.remote(num_cpus=0, max_concurrency=threads, scheduling_strategy=here)
        for part in _passes(work, plan.batch_photos):
            dispatcher: Any = remote(Dispatcher).remote(
                store, catalogue, part, retried, plan.batch_photos, window
            )
            try:
                with _quiet_and_explained():
                    for batch in self._dataset(dispatcher, part, plan).iter_batches(
                        batch_size=1, batch_format="pyarrow", prefetch_batches=0
                    ):
                        yield from self._received(dispatcher, batch)
            finally:
                ray.kill(dispatcher)

    def _received(self, dispatcher: Any, batch: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        self.started_at = self.started_at or ray.get(dispatcher.started_at.remote())
        ticket, photos = unpacked(batch)
        if (shard := ray.get(dispatcher.finish.remote(ticket))) is not None:
            # Copied, so that results waiting for their commit do not pin the object store.
            yield shard, photos.take(list(range(len(photos))))

    def _dataset(self, dispatcher: Any, work: list[Work], plan: pools.Pools) -> ray.data.Dataset:
        method, access = self._method, self._access
        count = sum(shard.batches(plan.batch_photos) for shard in work)
        tickets = ray.data.from_blocks([pa.table({"ticket": [number]}) for number in range(count)])
        fetch_args = (dispatcher, access, method.keep_all, plan.fetch.threads)
        measure_args = (dispatcher, access, method, self._weights, plan.measure.threads)
        return tickets.map_batches(
            FetchPhotos, fn_constructor_args=fetch_args, **_stage(plan.fetch, _HOSTS_A_FETCHER)
        ).map_batches(
            MeasureLeafAngles,
            fn_constructor_args=measure_args,
            **_stage(plan.measure, _BATCHES_A_MEASURER),
        )


def _stage(pool: pools.Pool, batches_at_once: int) -> dict[str, Any]:
    return {
        "batch_size": 1,
        "batch_format": "pyarrow",
        "num_cpus": pool.cpus,
        "num_gpus": pool.gpus,
        "compute": ray.data.ActorPoolStrategy(
            size=pool.actors,
            max_tasks_in_flight_per_actor=batches_at_once,
            # The spare calls are for batches that Ray redoes after a node is lost. Queued behind
            # tickets that wait for them, they would never run.
            max_concurrent_calls_per_actor=2 * batches_at_once,
            enable_true_multi_threading=True,
        ),
    }


def _passes(work: list[Work], batch_photos: int) -> Iterator[list[Work]]:
    part: list[Work] = []
    tickets = 0
    for shard in work:
        part.append(shard)
        if (tickets := tickets + shard.batches(batch_photos)) >= MAX_TICKETS:
            yield part
            part, tickets = [], 0
    if part:
        yield part


@contextmanager
def _quiet_and_explained() -> Iterator[None]:
    """Ray's own account stays in its log files."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    consoles = [
        (handler, handler.level)
        for handler in logging.getLogger("ray.data").handlers
        if type(handler).__name__ != "SessionFileHandler"
    ]
    for handler, _ in consoles:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        with ray.data.DataContext.current(context):
            yield
    except (ray.exceptions.RayError, TimeoutError) as error:
        cause: BaseException | None = error
        while cause and (not isinstance(cause, AngleCamError) or hasattr(cause, "cause")):
            cause = getattr(cause, "cause", None) or cause.__cause__
        if cause:
            raise cause from None
        last_line = str(error).strip().rpartition("\n")[2]
        raise UnavailableError(
            f"Ray stopped: {last_line}\nRerun: finished work is kept."
        ) from error
    finally:
        for handler, level in consoles:
            handler.setLevel(level)
