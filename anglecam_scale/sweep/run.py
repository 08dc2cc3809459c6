"""One sweep, from its settings to its summary."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anglecam_scale import __version__
from anglecam_scale.errors import UsageError
from anglecam_scale.locations import SAMPLE
from anglecam_scale.maize import methods as maize_methods
from anglecam_scale.maize.layout import read_layout
from anglecam_scale.models import networks
from anglecam_scale.reasons import PASSING, Failure
from anglecam_scale.sources.recognise import open_source
from anglecam_scale.sources.source import EXTRA_PREFIX, Request
from anglecam_scale.storage import output, views_file
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import maize_notes, ray_runtime, shard_files
from anglecam_scale.sweep.access import access_for
from anglecam_scale.sweep.catalogue import Catalogue
from anglecam_scale.sweep.dispatcher import Work
from anglecam_scale.sweep.estimate import Estimate, estimate
from anglecam_scale.sweep.intake import Listing, origin
from anglecam_scale.sweep.ledger import Ledger
from anglecam_scale.sweep.method import MaizeMethod, Method, as_begun, opened_record
from anglecam_scale.sweep.progress import Status, saved_status, status_of
from anglecam_scale.sweep.reporter import Reporter
from anglecam_scale.sweep.settings import Settings, load_settings
from anglecam_scale.sweep.targets import Targets
from anglecam_scale.sweep.workspace import Workspace, workspace

if TYPE_CHECKING:
    from anglecam_scale.sweep.pipeline import Pipeline

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Summary:
    status: Status  # of the whole output
    processed: int  # photos in this run
    startup_s: float  # until a model was loaded and the first photo asked for
    seconds: float  # from then until the last commit
    listings: list[Listing]
    warnings: list[str]


def sweep(
    source: Location | Sequence[Location] | None = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    reporter: Reporter | None = None,
    **options: Any,
) -> Summary | Estimate:
    """Measures the photos of `source` that `out` lacks. With `dry_run`, only estimates that.

    `options` are the command's, such as `taxon="Quercus"` or `keep_all=True`.
    """
    settings = load_settings(config, {"source": source, "out": out, **options})
    if not settings.out and not settings.dry_run:
        raise UsageError("Name a folder for the results with --out.")
    with workspace() as work:
        run = _Run(settings, reporter or Reporter(), work)
        return run.estimate() if settings.dry_run else run.sweep()


class _Run:
    def __init__(self, settings: Settings, reporter: Reporter, work: Workspace) -> None:
        self.began = time.time()
        self.settings, self.reporter, self.work = settings, reporter, work
        self.warnings: list[str] = []
        self.processed = 0
        self.cleanup = ExitStack()
        request = Request(
            settings.selection,
            work.db,
            work.scratch,
            api_url=settings.api_url,
            photo_base_url=settings.photo_base_url,
            dry_run=settings.dry_run,
            say=reporter.say,
            warn=self.warnings.append,
        )
        self.part = output.PARTS[settings.actor]
        sample, layout = SAMPLE, settings.layout
        if self.part == output.MAIZE and not settings.source:
            sample = maize_methods.SAMPLE
            layout = layout or str(sample / "layout.csv")
        self.layout = read_layout(Path(layout).expanduser(), self.warnings) if layout else None
        self.locations = settings.source or (str(sample),)
        self.sources = [open_source(location, request) for location in self.locations]
        self.snapshots = [source.snapshot() for source in self.sources]
        self.access = access_for(settings)

    def estimate(self) -> Estimate:
        store = Store(self.settings.out) if self.settings.out else None
        store = store if store and store.exists(output.RECORD) else None
        catalogue = Catalogue(store, self.work, self.part)
        so_far = saved_status(store, self.part, self.work) if store else None
        listings = self._add_sources(catalogue)
        self._check_layout(catalogue)
        cpus = self.settings.cpus or os.cpu_count() or 1
        return estimate(self.settings, catalogue, so_far, cpus, listings, self.warnings, self.work)

    def sweep(self) -> Summary:
        store = self.store
        with sole_writer(store), self.cleanup:
            record = opened_record(store, self.part, self.method.record())
            if ray_runtime.has_cluster():
                _ = self.pipeline  # a cluster may refuse the output: learn that before listing
            catalogue = Catalogue(store, self.work, self.part)
            call = self._call_digest()
            unchanged = self._ledger_without_listing(catalogue, call)
            listings = [] if unchanged else self._add_sources(catalogue)
            self._check_layout(catalogue)
            record["runs"].append(self._describe_run())
            self._begin(catalogue, record)
            ledger = self._measure(unchanged) if unchanged else self._measure_all(catalogue, call)
            started = self.pipeline.started_at if self.processed else None
            startup_s = (started or time.time()) - self.began
            seconds = time.time() - started if started else 0
            record["runs"][-1].update(photos=self.processed, seconds=seconds)
            self.part.write_record(store, record)
            status = status_of(store, record, ledger)
        warnings = list(dict.fromkeys(self.warnings))
        return Summary(status, self.processed, startup_s, seconds, listings, warnings)

    @cached_property
    def store(self) -> Store:
        return Store(str(self.settings.out))

    @cached_property
    def method(self) -> Method | MaizeMethod:
        settings = self.settings
        self.reporter.say("Preparing the model")
        if self.part == output.MAIZE:
            return MaizeMethod(maize_methods.collar_model(settings.model), settings.fetch_size)
        name = settings.model or (networks.PUBLISHED if settings.source else networks.BUNDLED)
        model = networks.angle_model(name, self.reporter.say)
        screen = networks.screen(settings.screen)
        if name == networks.BUNDLED:
            model = as_begun(self.store, "model", model, self.warnings.append)
        if settings.screen is None:
            screen = as_begun(self.store, "screen", screen, self.warnings.append)
        return Method(screen, model, settings.keep_all, settings.exact, settings.fetch_size)

    @cached_property
    def pipeline(self) -> "Pipeline":
        """Ray starts only when there is work for it."""
        from anglecam_scale.sweep import pools, shared_paths
        from anglecam_scale.sweep.pipeline import Pipeline

        self.reporter.say("Starting Ray")
        cpus, gpus = self.settings.cpus, self.settings.gpus
        embedded = self.cleanup.enter_context(ray_runtime.running(cpus, gpus))
        room = pools.capacity(cpus, gpus, embedded)
        if not embedded:
            shared_paths.require(self.store, room.autoscales)
        return Pipeline(self.method, self.access, room, on_cluster=not embedded)

    def _call_digest(self) -> str:
        sources = [
            (origin(source), x) for source, x in zip(self.sources, self.snapshots, strict=True)
        ]
        call = (__version__, sources, self.settings.selection.model_dump_json())
        return hashlib.sha256(repr(call).encode()).hexdigest()

    def _ledger_without_listing(self, catalogue: Catalogue, call: str) -> Ledger | None:
        """None unless the catalogue will do as it was saved."""
        if self.settings.target or not catalogue.holds(call):
            return None
        ledger = Ledger(self.store, catalogue)
        # An API has no snapshots, and listing it can take hours. Photos that an interrupted run
        # never reached come first; the run after that looks for new ones.
        return ledger if None not in self.snapshots or ledger.left(frozenset()) else None

    def _check_layout(self, catalogue: Catalogue) -> None:
        if self.layout:
            shown = self.settings.layout or "the sample's layout"
            self.warnings += maize_notes.check_layout(self.layout, shown, catalogue, self.work)

    def _add_sources(self, catalogue: Catalogue) -> list[Listing]:
        pairs = zip(self.sources, self.snapshots, strict=True)
        listings = [catalogue.add(source, snapshot) for source, snapshot in pairs]
        for listing in listings:
            if not listing.selected:
                if not any(other.selected for other in listings):
                    raise UsageError(listing.why_empty())
                self.warnings.append(listing.why_empty())
        return listings

    def _describe_run(self) -> dict[str, Any]:
        pairs = zip(self.sources, self.snapshots, strict=True)
        return {
            "began": f"{datetime.fromtimestamp(self.began, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "version": __version__,
            "sources": [
                {"location": origin(source), "kind": source.kind, "snapshot": snapshot}
                for source, snapshot in pairs
            ],
            "selection": self.settings.selection.model_dump(mode="json", exclude_defaults=True),
            "warnings": self.warnings,
        }

    def _begin(self, catalogue: Catalogue, record: dict[str, Any]) -> None:
        """From here on, the output can be opened."""
        store = self.store
        # The sample's layout never replaces a user's.
        if self.layout and (self.settings.layout or not store.exists(maize_notes.LAYOUT_FILE)):
            store.write(maize_notes.LAYOUT_FILE, self.layout.model_dump_json().encode())
        if self.part != output.LIAD and not store.exists(output.COLUMNS_FILE):
            shard_files.write_columns_file(store, Catalogue(None, self.work).columns())
        columns = catalogue.columns()
        record["has_own_columns"] = any(name.startswith(EXTRA_PREFIX) for name in columns.names)
        shard_files.write_columns_file(store, columns, self.part)
        self.part.write_record(store, record)
        views_file.write(store)

    def _measure_all(self, catalogue: Catalogue, call: str) -> Ledger:
        store, settings = self.store, self.settings
        self.reporter.say("Writing the catalogue")
        if not settings.target:
            catalogue.admit()
        catalogue.save(store, call)
        ledger = self._measure(Ledger(store, catalogue))
        if settings.target:
            targets = Targets(settings.target, settings.seed, catalogue, self.work)
            while targets.admit_wave():
                catalogue.save(store, call)
                first_shard = max(ledger.shards, default=-1) + 1
                ledger = self._measure(Ledger(store, catalogue), first_shard)
        return ledger

    def _measure(self, ledger: Ledger, first_shard: int = 0) -> Ledger:
        ledger.update_files(self.reporter.say)
        retried = self._retried()
        left = {n: photos for n, photos in ledger.left(retried).items() if n >= first_shard}
        if not left:
            return ledger
        shards, is_bulk = [ledger.shards[n] for n in left], self.access.policy.is_bulk
        work = [Work(s.number, s.host, is_bulk(s.host), left[s.number], s.file) for s in shards]
        assert ledger.catalogue_path
        results = self.pipeline.results(self.store, ledger.catalogue_path, work, retried)
        self.reporter.say("Loading the models")
        self.reporter.expect(sum(left.values()))
        ledger.expect(left)
        try:
            with closing(results):
                for shard, rows in results:
                    ledger.add(shard, rows)
                    self.processed += len(rows)
                    self.reporter.advance(len(rows))
        finally:
            ledger.commit_all()
        ledger.update_files(self.reporter.say)  # a photo may have been corrected meanwhile
        return ledger

    def _retried(self) -> frozenset[str]:
        if self.settings.retry_failed:
            return frozenset(Failure)
        return PASSING | {Failure.BLOCKED_ADDRESS} if self.settings.allow_private_hosts else PASSING
