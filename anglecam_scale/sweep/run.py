"""One sweep, from its settings to its summary."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, Unpack, overload

from anglecam_scale import __version__, progress
from anglecam_scale.errors import UsageError
from anglecam_scale.progress import count
from anglecam_scale.reasons import PASSING, Failure
from anglecam_scale.results import output, parquet, result_files, views_file
from anglecam_scale.sources.recognise import open_source
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import exclusion_upkeep, inheritance, method
from anglecam_scale.sweep.actors import ACTORS
from anglecam_scale.sweep.actors.protocol import Actor
from anglecam_scale.sweep.catalogue.intake import Listing, origin
from anglecam_scale.sweep.catalogue.working_copy import Catalogue
from anglecam_scale.sweep.estimate import Estimate, estimate
from anglecam_scale.sweep.inheritance import OutputSource
from anglecam_scale.sweep.ledger import Ledger
from anglecam_scale.sweep.measuring import Measuring
from anglecam_scale.sweep.options import SweepOptions, refuse_options
from anglecam_scale.sweep.settings import Settings, load_settings
from anglecam_scale.sweep.status import Status, saved_status, status_of
from anglecam_scale.sweep.targets import Targets
from anglecam_scale.sweep.workspace import Workspace, workspace

Location = str | os.PathLike[str]
Sources = Location | Sequence[Location] | None


@dataclass(frozen=True)
class Summary:
    status: Status  # of the whole output
    processed: int  # photos in this run
    startup_s: float  # until a model was loaded and the first photo asked for
    seconds: float  # from then until the last commit
    listings: list[Listing]
    warnings: list[str]
    copied: int = 0  # results taken over from the outputs among the sources


@overload
def sweep(
    source: Sources = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    reporter: progress.Reporter | None = None,
    dry_run: Literal[False] | None = None,
    **options: Unpack[SweepOptions],
) -> Summary: ...
@overload
def sweep(
    source: Sources = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    reporter: progress.Reporter | None = None,
    dry_run: Literal[True],
    **options: Unpack[SweepOptions],
) -> Estimate: ...
@overload
def sweep(
    source: Sources = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    reporter: progress.Reporter | None = None,
    dry_run: bool,
    **options: Unpack[SweepOptions],
) -> Summary | Estimate: ...
def sweep(
    source: Sources = None,
    out: Location | None = None,
    *,
    config: Location | None = None,
    reporter: progress.Reporter | None = None,
    dry_run: bool | None = None,
    **options: Unpack[SweepOptions],
) -> Summary | Estimate:
    """Measures the photos of `source` that `out` lacks. With `dry_run`, only estimates that.

    `options` are the command's, such as `taxon="Quercus"` or `keep_all=True`.
    """
    settings = load_settings(config, {"source": source, "out": out, "dry_run": dry_run, **options})
    if not settings.out and not settings.dry_run:
        raise UsageError("Name a folder for the results with --out.")
    with progress.reporting(reporter), workspace() as work:
        run = _Run(settings, work)
        return run.estimate() if settings.dry_run else run.sweep()


class _Run:
    def __init__(self, settings: Settings, work: Workspace) -> None:
        self.began, self.work = time.time(), work
        outputs = inheritance.outputs_among(settings)
        asked, settings = settings, inheritance.inherited_settings(settings, [*outputs.values()])
        self.kind = ACTORS[settings.actor]
        self.part = self.kind.part
        foreign = {name: getattr(settings, name) for name in self.kind.foreign_options}
        refuse_options(settings.actor, **foreign)
        own = (
            settings.out and not asked.accept and method.own_accept(Store(settings.out), self.part)
        )
        self.settings = settings = settings.model_copy(update={"accept": own} if own else {})
        self.notes = self.kind.notes(Store(settings.out) if settings.out else None)
        self.notes.ask(settings)
        request = Request(
            settings.selection,
            work.db,
            work.scratch,
            api_url=settings.api_url,
            photo_base_url=settings.photo_base_url,
            dry_run=settings.dry_run,
        )
        self.sources: list[Source] = [
            OutputSource(outputs[place], self.part, request, work)
            if place in outputs
            else open_source(place, request)
            for place in settings.source or [str(self.kind.sample)]
        ]
        self.outputs = [source for source in self.sources if isinstance(source, OutputSource)]
        self.snapshots = [source.snapshot() for source in self.sources]
        self.access = settings.access(inheritance.inherited_runs(self.outputs, []))

    @cached_property
    def store(self) -> Store:
        return Store(str(self.settings.out))

    def estimate(self) -> Estimate:
        store = self.store if self.settings.out and self.store.exists(output.RECORD) else None
        catalogue = Catalogue(store, self.work, self.part)
        so_far = saved_status(store, self.part, self.work) if store else None
        listings = self._add_sources(catalogue)
        self._check_notes(catalogue)
        copied = sum(
            round(listing.selected * (1 - source.share_to_fetch(self.settings)))
            for source, listing in zip(self.sources, listings, strict=True)
            if isinstance(source, OutputSource)
        )
        return estimate(self.settings, catalogue, so_far, listings, copied, self.work)

    def sweep(self) -> Summary:
        store, part = self.store, self.part
        with sole_writer(store), ExitStack() as cleanup:
            _remove_old_secrets(store, self.work)
            own = method.begun(store, part)
            actor = self._actor(own)
            measuring = Measuring(actor, self.access, self.settings, store, self.work, cleanup)
            record = store.exists(output.RECORD) and part.record_in(output.read_record(store))
            record = record or {"runs": []}
            ledger = self._mended(catalogue := Catalogue(store, self.work, part))
            dropped = sum(shard.dropped for shard in ledger.shards.values())
            is_listed = self._is_listed(ledger, record)
            listings = [] if is_listed else self._add_sources(catalogue)
            self._check_notes(catalogue)
            retried = self._retried(catalogue)
            if not (self.outputs or all(network.files for network in actor.networks.values())):
                # A result that is dropped now could never be made again.
                has_changed = catalogue.keep_results_of_same_files()
                if has_changed or catalogue.has_waiting() or ledger.left(retried):
                    method.require_weights(actor, [*actor.networks])

            runs = inheritance.inherited_runs(self.outputs, record["runs"])
            runs = [*record["runs"], *runs, self._describe_run()]
            is_settled = bool(is_listed and record.get("settled") and not ledger.left(retried))
            described = own.record if own else method.record_of(actor, self._earlier)
            self._begin(described | {"runs": runs, "settled": is_settled, "shards": 0})
            method.carry_weights(store, actor)
            if not own:
                inheritance.inherit_biomes(store, self.outputs)
            inheritance.inherit_exclusions(store, self.outputs, catalogue, self.work)
            if not is_listed:
                progress.say("Writing the catalogue")
                if not self.settings.target:
                    catalogue.admit()
                ledger = self._saved(catalogue)
            measuring.finish(ledger, retried, self.outputs)
            ledger = self._in_waves(ledger, measuring) if self.settings.target else ledger
            startup_s, seconds = measuring.times(self.began)
            cleanup.close()
            ledger = ledger if is_settled else self._with_copies_marked(ledger)
            exclusion_upkeep.after_sweep(store, ledger.catalogue, self.work)

            runs[-1].update(photos=measuring.processed, seconds=seconds)
            part.update_record(store, runs=runs, settled=True, shards=ledger.files_in_a_row())
            views_file.write(store)  # a field fit may now be out of date
            result_files.vouch(store, part)
            status = status_of(store, output.actors_record(store, part), ledger)
        if status.dropped > dropped:
            gone = count(status.dropped - dropped, "photo")
            progress.warn(f"No longer in the source, and so out of the views: {gone}.")
        for remark in self.notes.remarks():
            progress.warn(remark)
        warnings, copied = progress.collected(), measuring.copied
        return Summary(status, measuring.processed, startup_s, seconds, listings, warnings, copied)

    def _actor(self, own: method.Earlier | None) -> Actor:
        progress.say("Preparing the model")
        is_idle = self.sources == self.outputs and not any(
            source.ledger.left(PASSING)
            or method.identity_of(source.record).get("accept") != self.settings.accept
            for source in self.outputs
        )
        scratch = self.work.scratch
        return method.chosen(self.kind, self.settings, own, self._earlier, is_idle, scratch)

    @property
    def _earlier(self) -> list[method.Earlier]:
        return [method.Earlier(source.store, source.record) for source in self.outputs]

    def _call_digest(self) -> str:
        """With the version, since a later release may read more from the same source."""
        sources = [*zip(map(origin, self.sources), self.snapshots, strict=True)]
        return digest([__version__, sources, self.settings.selection.model_dump_json()])

    def _mended(self, catalogue: Catalogue) -> Ledger:
        ledger = Ledger(self.store, catalogue, afresh=self.store.is_local)
        if catalogue.is_lost:
            progress.warn(
                f"{self.part.catalogue} was damaged, missing or out of date, so it was rebuilt "
                "from the results and this run's sources."
            )
        if damaged := ledger.damaged():
            progress.warn(f"Damaged, and so made again: {result_files.named(damaged)}.")
        return ledger

    def _is_listed(self, ledger: Ledger, record: dict[str, Any]) -> bool:
        """Whether the catalogue will do as it was saved."""
        catalogue = ledger.catalogue
        if self.settings.target or not catalogue.is_complete:
            return False
        # An API has no snapshots, and listing it can take hours. Photos that an interrupted run
        # never reached come first; the run after that looks for new ones.
        is_current = None not in self.snapshots or bool(ledger.left(frozenset()))
        call = [self._call_digest(), catalogue.footer.version]
        return is_current and record.get("listed") == call

    def _check_notes(self, catalogue: Catalogue) -> None:
        self.notes.check(self.work.db.sql(f"FROM {catalogue.rows} WHERE NOT dropped"))

    def _add_sources(self, catalogue: Catalogue) -> list[Listing]:
        listings = catalogue.add(list(zip(self.sources, self.snapshots, strict=True)))
        for listing in (listing for listing in listings if not listing.selected):
            if not any(other.selected for other in listings):
                raise UsageError(listing.why_empty())
            progress.warn(listing.why_empty())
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
            "warnings": progress.collected(),
        }

    def _begin(self, record: dict[str, Any]) -> None:
        """From here on, the output can be opened."""
        store = self.store
        self.notes.save([source.store for source in self.outputs])
        for part in {output.LIAD, self.part}:  # the views of every output need the first
            if not store.exists(part.columns_file):
                store.write(part.columns_file, parquet.encoded(part.schema.empty_table()))
        self.part.update_record(store, **record)
        views_file.write(store)

    def _saved(self, catalogue: Catalogue) -> Ledger:
        catalogue.save()
        self.part.update_record(self.store, listed=[self._call_digest(), catalogue.footer.version])
        return Ledger(self.store, catalogue)

    def _with_copies_marked(self, ledger: Ledger) -> Ledger:
        progress.say("Looking for copies of one picture")
        result_files.vouch(self.store, self.part)
        if ledger.catalogue.mark_copies():
            ledger = self._saved(ledger.catalogue)
            ledger.update_files()
        return ledger

    def _in_waves(self, ledger: Ledger, measuring: Measuring) -> Ledger:
        """What failed in one wave is not tried again in the next."""
        assert self.settings.target
        targets = Targets(self.settings.target, self.settings.seed, ledger.catalogue, self.work)
        while targets.admit_wave():
            measuring.finish(ledger := self._saved(ledger.catalogue), frozenset(), self.outputs)
            ledger = self._with_copies_marked(ledger)
        return ledger

    def _retried(self, catalogue: Catalogue) -> frozenset[str]:
        if self.settings.retry_failed:
            return frozenset(Failure)
        retried = set(PASSING)
        if self.settings.allow_private_hosts:
            retried.add(Failure.BLOCKED_ADDRESS)
        if catalogue.has_new_addresses:
            retried |= {Failure.NOT_FOUND, Failure.FORBIDDEN, Failure.BAD_URL}
        return frozenset(retried)


def _remove_old_secrets(store: Store, work: Workspace) -> None:
    """Format 1 kept logins and signatures. They go even if this call is then refused."""
    record = output.read_record(store) if store.exists(output.RECORD) else {}
    for part in output.PARTS.values():
        if (own := part.record_in(record)) and "settled" not in own:
            catalogue = Catalogue(store, work, part)
            if catalogue.shows_secrets():
                catalogue.save()
            if catalogue.footer.version:  # by this run, or by one that was stopped here
                Ledger(store, catalogue).update_files()
                part.update_record(store, settled=True)
                progress.warn("Logins and signatures were removed from this output.")
