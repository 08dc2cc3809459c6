"""What a sweep needs of a kind of measurement. The shared code knows no more of it than this."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import pyarrow as pa

from anglecam_scale.cluster.pools import Capacity, Pools
from anglecam_scale.models.networks import Network
from anglecam_scale.results.output import Part
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.loader import Loader, Row

if TYPE_CHECKING:
    import polars as pl
    from duckdb import DuckDBPyRelation

    from anglecam_scale.sweep.settings import Settings

Prepare = Callable[[list[Row]], Iterator[list[Row]]]
Measure = Callable[[list[Row]], None]
# Given a role, such as "model", and how to find a network by the user's name for it.
Choose = Callable[[str, Callable[[str | None], Network]], Network]

# Every actor's results have these.
OUTCOME = pa.schema(
    [
        *((name, pa.string()) for name in ("photo_id", "stamp", "status", "reason", "detail")),
        ("model", pa.string()),
        ("sha256", pa.string()),
        ("exif_observed_on", pa.date32()),
        ("exif_latitude", pa.float64()),
        ("exif_longitude", pa.float64()),
    ]
)


class Notes:
    """What users say of an output's photos, which its table shows. By default, nothing."""

    def __init__(self, store: Store | None) -> None:
        self.store = store

    def ask(self, settings: "Settings") -> None:
        """Reads what a call adds, and refuses it if it is wrong."""

    def check(self, photos: "DuckDBPyRelation") -> None:
        """Refuses what was asked if it does not fit the catalogue's photos."""

    def save(self, inherited: list[Store]) -> None:
        """Keeps what was asked, and what the outputs among the sources had."""

    def digests(self, shards: list[int]) -> dict[int, str]:
        """Each changes with anything that the notes say of that shard's photos."""
        return dict.fromkeys(shards, "")

    def applied(self, rows: "pl.DataFrame") -> "pl.DataFrame":
        """From the catalogue's and the model's columns to the table's."""
        return rows

    def remarks(self) -> list[str]:
        """What the user should know of the finished table."""
        return []


class Actor(Protocol):
    """An instance is a method: all that decides a photo's result. A table never mixes two."""

    part: ClassVar[Part]
    results: ClassVar[pa.Schema]
    verdict: ClassVar[tuple[str, ...]]  # the results that hold under another model
    foreign_options: ClassVar[tuple[str, ...]]  # which it has no use for
    sample: ClassVar[Path]
    noun: ClassVar[str]
    first_query: ClassVar[str]

    @classmethod
    def of(cls, settings: "Settings", choose: Choose) -> Self: ...

    @staticmethod
    def notes(store: Store | None) -> Notes: ...

    @staticmethod
    def expected(settings: "Settings") -> tuple[float | None, float]:
        """The share of photos that pass its screen, if it has one, and photos a core-second."""

    @property
    def networks(self) -> dict[str, Network]:
        """By role. Each has a `model`."""

    @property
    def options(self) -> dict[str, Any]:
        """The settings, other than networks, that an output keeps for good."""

    def plan(self, room: Capacity, photos: int) -> Pools: ...

    def preparer(self, loader: Loader, threads: int, for_gpu: bool) -> Prepare:
        """On CPUs: all the fetching, and the decoding too if a GPU is to measure."""

    def measurer(self, loader: Loader, threads: int, has_gpu: bool) -> Measure:
        """Adds a result to each row that is still pending."""
