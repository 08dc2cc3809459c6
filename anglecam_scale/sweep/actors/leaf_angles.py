"""The leaf-angle actor: screen every photo, and measure the distribution in those that pass."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from anglecam_scale.cluster import pools
from anglecam_scale.errors import UsageError
from anglecam_scale.imaging import decode
from anglecam_scale.locations import SAMPLE
from anglecam_scale.models.engines.choice import Runtime, best_runtime, load_engine
from anglecam_scale.models.networks import Gate, Network
from anglecam_scale.models.predictor import angle_step
from anglecam_scale.models.verdicts import Accept, verdict
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.accepting import chosen_networks
from anglecam_scale.sweep.actors.protocol import OUTCOME, Choose, Measure, Notes, Prepare
from anglecam_scale.sweep.loader import SCREENING_SIZES, Loader, Row, pending

if TYPE_CHECKING:
    from anglecam_scale.sweep.settings import Settings

_VERDICT = pa.schema(
    [
        ("view_score", pa.float32()),
        ("pitch_deg", pa.float32()),
        ("modality", pa.string()),
        ("passed_screen", pa.bool_()),
        ("tilted", pa.bool_()),
    ]
)
_ANGLES = pa.schema(
    [
        ("mean_angle_deg", pa.float64()),
        ("mean_angle_low_deg", pa.float32()),
        ("mean_angle_high_deg", pa.float32()),
        ("liad", pa.list_(pa.float32())),
        ("engine", pa.string()),
        ("fetched_px", pa.int32()),
    ]
)
# A file up to this size may wait undecoded for the screen. Larger ones would fill the memory.
_SMALL_BYTES = 1_000_000
_GATED = "-gated"
# The share of iNaturalist photos that is measured, and photos a core-second on the Xeon of
# docs/speed.md. The tilted rate is worked out from the costs of its stages.
_EXPECTED = {"level": (0.15, 45), "tilted": (0.5, 21)}
_KEEP_ALL_RATE = 19


@dataclass(frozen=True)
class LeafAngles:
    screen: Network
    model: Network
    keep_all: bool
    exact: bool
    fetch_size: str
    accept: Accept = "level"

    part: ClassVar[output.Part] = output.LIAD
    results: ClassVar[pa.Schema] = pa.unify_schemas([OUTCOME, _VERDICT, _ANGLES])
    verdict: ClassVar[tuple[str, ...]] = tuple(_VERDICT.names)
    foreign_options: ClassVar[tuple[str, ...]] = ("layout",)
    sample: ClassVar[Path] = SAMPLE
    noun: ClassVar[str] = "photos"
    first_query: ClassVar[str] = (
        "SELECT species, n_observations, mean_angle_deg, thin FROM by_species"
    )

    @classmethod
    def of(cls, settings: "Settings", choose: Choose) -> Self:
        screen, model, accept = chosen_networks(settings, choose)
        return cls(screen, model, settings.keep_all, settings.exact, settings.fetch_size, accept)

    @staticmethod
    def notes(store: Store | None) -> Notes:
        return Notes(store)

    @staticmethod
    def expected(settings: "Settings") -> tuple[float | None, float]:
        share, rate = _EXPECTED[settings.accept or "level"]
        return share, _KEEP_ALL_RATE if settings.keep_all else rate

    @property
    def networks(self) -> dict[str, Network]:
        return {"model": self.model, "screen": self.screen}

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("keep_all", "exact", "fetch_size", "accept")}

    def plan(self, room: pools.Capacity, photos: int) -> pools.Pools:
        return pools.plan(room, photos)

    def preparer(self, loader: Loader, threads: int, for_gpu: bool) -> Prepare:
        """Only photos that may pass are fetched large. For a GPU, the gate alone decides that."""
        runtime, gate = best_runtime(has_gpu=False), self._gate if for_gpu else None
        screen = self._screener(gate or self.screen, runtime, threads)
        read_preview = partial(decode.preview, size_px=self.screen.input_px)

        def add_pixels(row: Row, data: bytes) -> None:
            row["pixels"] = loader.pixels(row, decode.full, data)

        def add_preview(row: Row, data: bytes) -> None:
            row["preview"] = loader.pixels(row, read_preview, data)
            if self.keep_all:
                add_pixels(row, data)
            elif not row["has_sizes"] and len(data) <= _SMALL_BYTES:
                row["encoded"] = data
            elif not (row["has_sizes"] or row["trusted"]):  # a third party is asked only once
                add_pixels(row, data)

        def prepare(rows: list[Row]) -> Iterator[list[Row]]:
            judged = [row for row in rows if row.get("passed_screen") is not None]
            yield from loader.arrivals(judged, loader.large_sizes, add_pixels)
            new = [row for row in rows if row.get("passed_screen") is None]
            sizes = loader.large_sizes if self.keep_all else SCREENING_SIZES
            for batch in loader.arrivals(new, sizes, add_preview):
                screen(pending(batch))
                loader.with_large_copies(
                    [x for x in pending(batch) if "pixels" not in x], add_pixels
                )
                yield batch

        return prepare

    def measurer(self, loader: Loader, threads: int, has_gpu: bool) -> Measure:
        runtime = best_runtime(has_gpu)
        screen = None
        if has_gpu and self._gate:
            screen = self._screener(replace(self.screen, gate=None), runtime, threads)
        measure = angle_step(self.model, load_engine(self.model, runtime, threads, self.exact))

        def screen_and_measure(rows: list[Row]) -> None:
            if screen:
                screen([row for row in pending(rows) if row.get("passed_screen") is None])
            measure(pending(rows))

        return screen_and_measure

    @property
    def _gate(self) -> Gate | None:
        return None if self.exact else self.screen.gate

    def _screener(self, judge: Network | Gate, runtime: Runtime, threads: int) -> Measure:
        """A gate gives no verdict to the rows that it sends on."""
        gate, network = (judge, judge.network) if isinstance(judge, Gate) else (None, judge)
        load = cache(partial(load_engine, network, runtime, threads, self.exact))
        if network.files:  # an old output's verdicts serve without their screen
            load()

        def screen(rows: list[Row]) -> None:
            if not rows:
                return
            if not network.files:
                raise UsageError(f"This output lacks {network.version}. Give its file as --screen.")
            outputs = load()(np.stack([row["preview"] for row in rows]))
            sent_on = gate.sends_on(outputs) if gate else np.zeros(len(rows), bool)
            for row, found, is_sent_on in zip(rows, outputs, sent_on, strict=True):
                if not is_sent_on:
                    self._judge(row, found, load().name.removesuffix(_GATED))

        return screen

    def _judge(self, row: Row, outputs: Any, engine: str) -> None:
        found = verdict(outputs, row.pop("preview"), self.accept)
        row.update(view_score=found.view_score, pitch_deg=found.pitch_deg)
        row.update(modality=found.modality, passed_screen=found.passed, tilted=found.tilted)
        if found.rejection and not self.keep_all:
            row.update(status="rejected", reason=found.rejection.value)
            row.update(engine=engine + _GATED if self._gate else engine)
