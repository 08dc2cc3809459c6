"""An output as the source of another, which takes over whatever results its own method allows."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product, starmap
from typing import Any

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyRelation

from anglecam_scale import progress
from anglecam_scale.biomes.choice import KOPPEN, read_choice, write_choice
from anglecam_scale.errors import UsageError
from anglecam_scale.fetching.policy import is_http
from anglecam_scale.reasons import PASSING
from anglecam_scale.results import exclusions, model_error, output, result_files
from anglecam_scale.results.exclusion_file import Exclusion, Exclusions
from anglecam_scale.sources import taxa
from anglecam_scale.sources.source import Request, Source
from anglecam_scale.storage.cached_files import digest
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep import exclusion_upkeep, method
from anglecam_scale.sweep.actors.protocol import Actor
from anglecam_scale.sweep.catalogue import stored_rows
from anglecam_scale.sweep.catalogue.catalogue_file import CatalogueFile
from anglecam_scale.sweep.catalogue.working_copy import Catalogue
from anglecam_scale.sweep.ledger import Ledger
from anglecam_scale.sweep.settings import Settings
from anglecam_scale.sweep.workspace import Workspace
from anglecam_scale.tables.database import literal

_SETTINGS = ("keep_all", "exact", "fetch_size", "accept")
# Two outputs may each have an IMG_0001.jpg, so a file is known by its place.
_SAME_PHOTO = "if(stamp IS NULL, photo_id, uri || ' ' || stamp)"


class OutputSource(Source):
    kind = "output"

    def __init__(self, store: Store, part: output.Part, request: Request, work: Workspace) -> None:
        super().__init__(store.url, request)
        self.store, self._part, self._work = store, part, work
        self.record = output.actors_record(store, part)
        result_files.require_intact(store, part)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.store, Catalogue(self.store, self._work, self._part))

    def snapshot(self) -> str:
        return digest(
            [self.store.versions(self._part.folder), self.ledger.catalogue.footer.version]
        )

    def share_to_fetch(self, settings: Settings) -> float:
        """For a dry run, which loads no weights, and so takes any that are named for new ones."""
        ledger, identity = self.ledger, method.identity_of(self.record)
        changed = {x for x in _SETTINGS if x in identity and getattr(settings, x) != identity[x]}
        is_new_detector = self._part == output.MAIZE and (
            settings.model or method.is_superseded(self.record)
        )
        if settings.screen or is_new_detector or changed - {"accept"}:
            return 1
        counts, due = ledger.counts(), sum(ledger.left(PASSING).values())
        if changed:  # the counts do not say which of the measured were level
            due += sum(n for key, n in counts.items() if key.startswith("rejected"))
        if settings.model or (changed and (settings.keep_all or settings.accept == "level")):
            due += counts["measured"]
        return due / max(sum(shard.photos for shard in ledger.shards.values()), 1)

    def records(self) -> DuckDBPyRelation:
        catalogue = self.ledger.catalogue
        self.left_out["that their source no longer has"] = sum(
            shard.dropped for shard in catalogue.footer.shards
        )
        rows = self._work.db.sql(f"""SELECT * EXCLUDE (origin, dropped, shard, duplicate_of,
                disputed, address) REPLACE (coalesce(address, uri) AS uri),
            ['Plantae', family, genus, species] AS lineage
            FROM {catalogue.rows} WHERE NOT dropped""")
        return taxa.mark_taxa(rows, self.request.selection.taxon)


def outputs_among(settings: Settings) -> dict[str, Store]:
    """By location. A folder of photos that is its own output still means those photos."""
    found = {}
    for location in settings.source:
        if not location.strip() or is_http(location):
            continue
        try:
            record = json.loads((store := Store(location)).read(output.RECORD))
            runs = [
                run
                for x in output.PARTS.values()
                for run in (x.record_in(record) or {}).get("runs", [])
            ]
        except (UsageError, OSError, ValueError, AttributeError):
            continue
        if runs and all(x["location"] != store.url for run in runs for x in run["sources"]):
            if settings.out and store.url == Store(settings.out).url:
                raise UsageError(
                    f"{store.url} is both a source and --out. To resume it, give its own sources."
                )
            found[location] = store
    return found


def inherited_settings(settings: Settings, stores: list[Store]) -> Settings:
    """What the call leaves open is as the outputs had it, so they must agree on that."""
    if not stores:
        return settings
    given, whole = settings.model_fields_set, output.read_record(stores[0])
    actors = [name for name, part in output.PARTS.items() if part.record_in(whole)]
    part = output.PARTS[settings.actor if "actor" in given else actors[0]]
    for other in {*actors} - {part.actor} if "actor" not in given else ():
        progress.warn(f"{stores[0].url} has {other} results too. Rerun with --actor {other}.")
    first, *others = (output.actors_record(store, part) for store in stores)
    for store, record in zip(stores[1:], others, strict=True):
        changed = method.differences(record, first)
        if open_ones := [words for name, words in changed.items() if name not in given]:
            raise UsageError(
                f"{store.url} was made with other settings than {stores[0].url}: "
                f"{'; '.join(open_ones)}.\nGive the ones that you want, and the rest is done again."
            )
    kept = {
        name: x for name, x in method.identity_of(first).items() if name in {*_SETTINGS} - given
    }
    return settings.model_copy(update=kept | {"actor": part.actor})


def inherited_runs(sources: list[OutputSource], own: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """They say whom to credit, and which hosts the user has named."""
    runs = [run | {"seconds": 0} for source in sources for run in source.record["runs"]]
    return [run for index, run in enumerate(runs) if run not in [*own, *runs[:index]]]


def inherit_biomes(store: Store, sources: list[OutputSource]) -> None:
    """For an output with no results yet."""
    choices = {read_choice(source.store) for source in sources}
    if len(choices) > 1:
        progress.warn("The outputs have biomes from different maps. Run `biomes` to choose one.")
    elif choices and (choice := choices.pop()) != KOPPEN:
        if choice.kind == "own":
            store.write(choice.copy_name, sources[0].store.read(choice.copy_name))
        write_choice(store, choice)
    fits = {"audit": model_error.AUDIT_FILE, "field": model_error.FIELD_FILE}
    for source, (command, file) in product(sources, fits.items()):
        if source.store.exists(file):
            progress.warn(
                f"{source.store.url}/{file} is of that output alone. Run `{command}` again."
            )


def inherit_exclusions(
    store: Store, sources: list[OutputSource], catalogue: Catalogue, work: Workspace
) -> None:
    """Under the ids that their photos have here. Of two states of one decision, the later holds."""
    for source in sources:
        if not (theirs := exclusion_upkeep.staged(source.store, catalogue.part, work)):
            continue
        keyed = f"SELECT photo_id, {_SAME_PHOTO} AS key FROM {{}}".format
        # A photo that stays behind passes its exclusion on to a copy, or leaves only its picture.
        found = work.db.sql(f"""WITH ids AS (
                SELECT old.photo_id AS old_id, new.photo_id AS new_id
                FROM ({keyed(source.ledger.catalogue.rows)}) old
                JOIN ({keyed(catalogue.rows)}) new USING (key)
                WHERE old_id IN (SELECT unnest([photo_id, duplicate_of]) FROM {theirs}))
            SELECT x.* REPLACE (coalesce(own.new_id, copy.new_id, sha256) AS photo_id,
                copy.new_id AS duplicate_of)
            FROM {theirs} x LEFT JOIN ids own ON own.old_id = photo_id
            LEFT JOIN ids copy ON copy.old_id = duplicate_of""")
        offered = [x for x in starmap(Exclusion, found.fetchall()) if x.photo_id]
        exclusions.update(store, partial(_newer, offered))


def _newer(offered: list[Exclusion], stored: Exclusions) -> list[Exclusion]:
    return [
        x for x in offered if x.token not in stored or x.changed_at > stored[x.token].changed_at
    ]


def _columns(part: output.Part, record: method.Record) -> str:
    """Before `--accept`, a column named `tilted` could only be the user's own."""
    lacking = {} if "accept" in record["identity"] else {"tilted": "NULL::BOOLEAN AS tilted"}
    return ", ".join(lacking.get(name, name) for name in part.schema.names if name != "photo_id")


class Inheritance:
    """The sources' results for the photos of a catalogue, a shard at a time."""

    def __init__(
        self, sources: list[OutputSource], actor: Actor, ledger: Ledger, work: Workspace
    ) -> None:
        self._actor, self._table, now = actor, ledger.table, method.record_of(actor)
        tables = []
        for source in sources:
            differing = method.differences(source.record, now).keys()
            # Whichever views are accepted, a level photo passes. Any other is judged again.
            alike = "(status = 'failed' OR passed_screen)" if "accept" in differing else "true"
            changed, columns = differing - {"accept"}, _columns(actor.part, source.record)
            # Whether a photo can be read, and what the screen said of it, hold under any model.
            is_final = "true" if not changed else "status = 'failed' AND reason <> 'model_crashed'"
            if changed == {"model"} and actor.verdict:
                is_final = "status <> 'measured'"
            wanted = "true" if changed <= {"model"} and actor.verdict else is_final
            if changed <= {"model"}:
                tables.append(f"""SELECT {_SAME_PHOTO} AS key, {columns}, {is_final} AS is_final
                    FROM {stored_rows.results(source.store, actor.part, work)}
                    WHERE NOT will_retry AND {wanted} AND {alike}""")
        self._file = None
        if tables:
            file = work.new_file()
            work.db.execute(f"""COPY (
                SELECT photo_id, shard, r.* EXCLUDE (key) FROM (
                    SELECT photo_id, shard, {_SAME_PHOTO} AS key FROM {ledger.catalogue.rows}
                    WHERE shard IS NOT NULL
                ) JOIN ({" UNION ALL ".join(tables)}) r USING (key) ORDER BY shard
            ) TO {literal(file)} (COMPRESSION lz4, ROW_GROUP_SIZE 16384)""")
            self._file = CatalogueFile(file)

    def final_results(self, due: Iterator[tuple[int, pa.Table]]) -> Iterator[pl.DataFrame]:
        for shard, photos in due if self._file else ():
            rows = self._rows(shard).filter("is_final")
            rows = rows.join(pl.DataFrame(photos), on="photo_id", how="semi")
            version = pl.lit(self._actor.networks["model"].version)  # one file may have two names
            yield self._table.results_in(rows).with_columns(
                shard=shard, model=pl.when(pl.col("model").is_not_null()).then(version)
            )

    def with_verdicts(self, shard: int, due: pa.Table) -> pa.Table:
        if not self._file:
            return due
        verdicts = self._rows(shard).filter(~pl.col("is_final"))["photo_id", *self._actor.verdict]
        judged = pl.DataFrame(due).join(verdicts, on="photo_id", how="left", maintain_order="left")
        return judged.to_arrow(compat_level=pl.CompatLevel.oldest())

    def _rows(self, shard: int) -> pl.DataFrame:
        """Where two outputs have a photo, a final result is the best, and a failure the worst."""
        assert self._file
        rows = pl.DataFrame(self._file.rows(shard))
        ranked = rows.sort(pl.col("status") == "failed", ~pl.col("is_final"))
        return ranked.unique("photo_id", keep="first")
