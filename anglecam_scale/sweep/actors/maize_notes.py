"""What users say of their maize photos, kept in the output: the field layout and corrections."""

import hashlib
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from duckdb import DuckDBPyRelation
from pydantic import BaseModel, ValidationError

from anglecam_scale.errors import AngleCamError, UsageError
from anglecam_scale.maize.collar import ANGLES
from anglecam_scale.maize.methods import SAMPLE
from anglecam_scale.maize.trials import corrections
from anglecam_scale.maize.trials.corrections import Corrections
from anglecam_scale.maize.trials.layout import LABELS, Layout, read_layout
from anglecam_scale.maize.trials.left_out import notes_on_means
from anglecam_scale.reasons import NO_COLLAR
from anglecam_scale.results.connection import connect
from anglecam_scale.sources.source import EXTRA_PREFIX
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.protocol import Notes
from anglecam_scale.sweep.settings import Settings
from anglecam_scale.tables.database import identifier
from anglecam_scale.tables.headers import header_key

LAYOUT_FILE = "maize-layout.json"
_ANY_SHARD = -1  # of a correction from another output

_RULE = 2  # of `Correction.applied`. A new one makes corrected tables outdated.

_Kept = TypeVar("_Kept", bound=BaseModel)


class MaizeNotes(Notes):
    _asked: Layout | None = None

    @cached_property
    def layout(self) -> Layout:
        return _read(self.store, LAYOUT_FILE, Layout)

    @cached_property
    def corrections(self) -> Corrections:
        return read_corrections(self.store)

    def ask(self, settings: Settings) -> None:
        self._file = settings.layout
        if file := settings.layout or (None if settings.source else SAMPLE / "layout.csv"):
            self._asked = read_layout(Path(file).expanduser())

    def check(self, photos: DuckDBPyRelation) -> None:
        if self._asked:
            plot = _manifest_labels(photos.columns).get("plot")
            found = photos.select(
                f"coalesce(uri, ''), {identifier(plot) if plot else 'NULL'}::TEXT"
            )
            batches = (batch.to_pydict().values() for batch in found.to_arrow_reader(10_000))
            rows = (photo for batch in batches for photo in zip(*batch, strict=True))
            self._asked.check(rows, self._file or "the sample's layout")

    def save(self, inherited: list[Store]) -> None:
        assert self.store
        # Only a layout that the user names replaces another.
        if self._file or not self.store.exists(LAYOUT_FILE):
            layout = self._asked or _united([MaizeNotes(store).layout for store in inherited])
            if layout.rows:
                self.store.write(LAYOUT_FILE, layout.model_dump_json().encode())
        known = {correction.sha256 for correction in self.corrections.photos.values()}
        added = {
            correction.sha256: correction.model_copy(update={"shard": _ANY_SHARD})
            for store in inherited
            for correction in read_corrections(store).photos.values()
            if correction.sha256 not in known
        }
        if added:
            with sole_writer(folder := Store(f"{self.store.url}/{corrections.FOLDER}")):
                Corrections(photos=added | read_corrections(self.store).photos).save(folder)

    def digests(self, shards: list[int]) -> dict[int, str]:
        common = hashlib.sha256(self.layout.model_dump_json().encode())
        digests: defaultdict[int, Any] = defaultdict(common.copy, {_ANY_SHARD: common})
        photos = self.corrections.photos.items()
        for photo_id, correction in sorted(photos, key=lambda x: (x[1].shard, x[0])):
            noted = f"{_RULE} {photo_id} {correction.model_dump_json()}"
            digests[correction.shard].update(noted.encode())
        return {shard: digests[shard].hexdigest()[:16] for shard in shards}

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._corrected(self._labelled(rows))

    def remarks(self) -> list[str]:
        assert self.store
        try:
            with connect(self.store.url) as db:
                return notes_on_means(db)
        except AngleCamError as error:  # in the folder's other files, which spoils no result
            return [str(error)]

    def _labelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        own = _manifest_labels(rows.columns)
        listed = rows.select("uri", **{name: pl.col(own[name]).cast(pl.String) for name in own})
        labels = pl.DataFrame(
            [self.layout.labels(row.pop("uri") or "", row) for row in listed.to_dicts()],
            schema={**dict.fromkeys(LABELS, pl.String), "named_on": pl.Date},
        )
        return (
            rows.drop(own.values())
            .hstack(labels)
            .with_columns(observed_on=pl.coalesce("observed_on", "named_on"))
        )

    def _corrected(self, rows: pl.DataFrame) -> pl.DataFrame:
        found = (self.corrections.of(*photo) for photo in rows["photo_id", "sha256"].iter_rows())
        clicked = [
            fix and fix.applied(rows["model_collars"][at : at + 1].to_list()[0] or [])
            for at, fix in enumerate(found)
        ]
        rows = rows.with_columns(
            collars=pl.Series(clicked, dtype=rows.schema["model_collars"])
        ).with_columns(
            corrected=pl.col("collars").is_not_null(),
            collars=pl.coalesce("collars", "model_collars"),
        )
        main, models = pl.col("collars").list.first(), pl.col("model_collars").list.first()
        count = pl.col("collars").list.len()  # null for a photo that failed
        return rows.with_columns(
            main.struct.field(*ANGLES, "confidence", "turned"),
            *(models.struct.field(angle).alias(f"model_{angle}") for angle in ANGLES),
            status=pl.when(count > 0)
            .then(pl.lit("measured"))
            .when(count == 0)
            .then(pl.lit("rejected"))
            .otherwise("status"),
            reason=pl.when(count == 0).then(pl.lit(NO_COLLAR)).when(count.is_null()).then("reason"),
        )


def read_corrections(store: Store | None) -> Corrections:
    return _read(store, corrections.FILE, Corrections)


def _united(layouts: list[Layout]) -> Layout:
    """Two trials may each have a plot 101, and a table has only one layout."""
    layouts = [layout for layout in layouts if layout.rows]
    rows = {key: labels for layout in layouts for key, labels in layout.rows.items()}
    if any(x.by_file != layouts[0].by_file or not x.rows.items() <= rows.items() for x in layouts):
        raise UsageError(
            "The outputs have field layouts that contradict each other.\n"
            "Give a --layout for all their photos, with a column filename."
        )
    return Layout(by_file=any(layout.by_file for layout in layouts), rows=rows)


def _manifest_labels(columns: list[str]) -> dict[str, str]:
    """Each label that a manifest has a column for, with that column."""
    own = {
        header_key(c.removeprefix(EXTRA_PREFIX)): c for c in columns if c.startswith(EXTRA_PREFIX)
    }
    return {label: own[key] for label in LABELS if (key := header_key(label)) in own}


def _read(store: Store | None, name: str, kind: type[_Kept]) -> _Kept:
    if not store:
        return kind()
    try:
        return kind.model_validate_json(store.read(name))
    except FileNotFoundError:
        return kind()
    except ValidationError:
        raise UsageError(
            f"{store.url}/{name} is damaged, or from a newer version. Restore it, or upgrade."
        ) from None
