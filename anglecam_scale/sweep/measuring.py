"""Gets a result for every photo that is due, and commits it. Ray starts only if that needs it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from anglecam_scale import progress
from anglecam_scale.cluster import pools, ray_runtime, shared_paths, weight_transfer
from anglecam_scale.errors import AngleCamError
from anglecam_scale.models.engines import ahead
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import method
from anglecam_scale.sweep.actors.protocol import Actor
from anglecam_scale.sweep.inheritance import Inheritance, OutputSource
from anglecam_scale.sweep.ledger import Ledger
from anglecam_scale.sweep.loader import Access
from anglecam_scale.sweep.settings import Settings
from anglecam_scale.sweep.stages.run_log import WRITING, RunLog
from anglecam_scale.sweep.stages.tickets import Host, Tickets
from anglecam_scale.sweep.stages.workers import Job
from anglecam_scale.sweep.workspace import Workspace

if TYPE_CHECKING:
    from anglecam_scale.sweep.stages.pipeline import Pipeline

_SHARDS_SAMPLED = 8
_WAVES_A_FIRST = 8  # about how many times its first wave a whole `--target` takes


class Measuring:
    def __init__(
        self,
        actor: Actor,
        access: Access,
        settings: Settings,
        store: Store,
        work: Workspace,
        cleanup: ExitStack,
    ) -> None:
        self._actor, self._access, self._settings = actor, access, settings
        self._store, self._work, self._cleanup = store, work, cleanup
        self._pipeline: Pipeline | None = None
        self.processed = self.copied = self._expected = 0
        if ray_runtime.has_cluster():
            _ = self._room  # a cluster may refuse the output: learn that before listing

    def finish(self, ledger: Ledger, retried: frozenset[str], outputs: list[OutputSource]) -> None:
        ledger.update_files(is_adding=bool(ledger.left(retried)))
        due = partial(ledger.due, retried=retried)
        if outputs and (left := ledger.left(retried)):
            progress.say("Copying results")
            inherited = Inheritance(outputs, self._actor, ledger, self._work)
            copies = inherited.final_results((shard, due(shard)) for shard in left)
            self.copied += _added(ledger, dict.fromkeys(left, 0), copies)

            def due(shard: int) -> pa.Table:  # type: ignore[misc]
                return inherited.with_verdicts(shard, ledger.due(shard, retried))

        if left := ledger.left(retried):
            self._measure(ledger, left, lru_cache(4)(due))
            ledger.update_files()  # a photo may have been corrected meanwhile

    def times(self, began: float) -> tuple[float, float]:
        """Seconds of start-up, and of work."""
        started = self._pipeline and self._pipeline.started_at
        return (started or time.time()) - began, time.time() - started if started else 0

    def _measure(
        self, ledger: Ledger, left: dict[int, int], due: Callable[[int], pa.Table]
    ) -> None:
        method.require_weights(self._actor, ["model"])
        photos = sum(left.values())
        hosts = [Host(*host) for host in ledger.catalogue.hosts(list(left))]
        self._pipeline = pipeline = self._pipeline or self._started(photos, hosts, due)
        tickets = Tickets(hosts, due, self._access.policy.is_bulk, pipeline.job.pools)
        progress.begin("Loading the models")
        progress.expect(photos)
        self._expected += photos
        ledger.on_commit = lambda seconds: self._log.add({WRITING: seconds})

        def tend() -> None:
            with suppress(AngleCamError):  # it is raised again by the next commit
                ledger.commit_overdue()
            if not pipeline.started_at and (awaited := pipeline.job.pools.awaited):
                progress.begin(f"Waiting up to 30 minutes for {awaited}")
            elif not pipeline.started_at:
                progress.say("Loading the models, which takes longest the first time")
            self._log.write(self._done, if_due=True)

        def results() -> Iterator[pl.DataFrame]:
            for rows in pipeline.results(tickets):
                yield pl.DataFrame(rows)
                self.processed += len(rows)
                progress.advance(len(rows))

        with _every_second(tend):
            _added(ledger, left, results())

    @property
    def _done(self) -> str:
        return f"{self.processed:,} of {self._expected:,} photos"

    @cached_property
    def _log(self) -> RunLog:
        log = RunLog(self._store)
        self._cleanup.callback(lambda: log.write(self._done))
        return log

    @cached_property
    def _room(self) -> tuple[pools.Capacity, bool]:
        """What Ray has, and whether it is our own."""
        progress.begin("Starting up")
        cpus, gpus = self._settings.cpus, self._settings.gpus
        if not ray_runtime.has_cluster() and cpus != 1:
            networks = self._actor.networks.values()
            self._cleanup.enter_context(ahead.compiling(networks, self._settings.exact))
        embedded = self._cleanup.enter_context(ray_runtime.running(cpus, gpus))
        room = pools.capacity(cpus, gpus, embedded)
        if not embedded:
            shared_paths.require(self._store, room.autoscales)
        return room, embedded

    def _started(
        self, photos: int, hosts: list[Host], due: Callable[[int], pa.Table]
    ) -> "Pipeline":
        room, embedded = self._room
        from anglecam_scale.sweep.stages.pipeline import Pipeline  # while Ray's agents start

        plan = self._actor.plan(room, photos * _WAVES_A_FIRST if self._settings.target else photos)
        weights, shared = {}, []
        if embedded:
            self._cleanup.enter_context(ray_runtime.no_bookkeepers())
        else:
            cached = (x for x in self._actor.networks.values() if x.files)
            weights = weight_transfer.send({file for x in cached for file in x.weight_files})
            unhosted = next((host.shards for host in hosts if not host.name), [])
            shards = unhosted[:: max(len(unhosted) // _SHARDS_SAMPLED, 1)]
            places = [due(n).filter(pc.field("trusted"))["uri"].to_pylist() for n in shards]
            named = [self._access.mirror], [f"{self._store.url}/{output.RECORD}"]
            shared = shared_paths.first_existing([*named, *places])
        self._log.begin(plan)
        job = Job(self._actor, self._access, plan, weights, shared)
        return self._cleanup.enter_context(Pipeline(job, self._work.scratch, self._log))


def _added(ledger: Ledger, awaited: dict[int, int], results: Iterator[pl.DataFrame]) -> int:
    """However it ends, what has arrived is committed."""
    added = 0
    ledger.expect(awaited)
    try:
        for rows in results:
            ledger.add(rows)
            added += len(rows)
    finally:
        ledger.commit_all()
    return added


@contextmanager
def _every_second(chore: Callable[[], None]) -> Iterator[None]:
    """In a thread, because no result may come for minutes."""

    def repeat() -> None:
        while not ended.wait(1):
            chore()

    ended = threading.Event()
    (thread := threading.Thread(target=copy_context().run, args=(repeat,), daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
