"""Which map labels an output's rows. DIR/biomes.json says; without it, the packaged one does."""

import zipfile
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field

from anglecam_scale.errors import UsageError
from anglecam_scale.storage.store import Store

if TYPE_CHECKING:
    from anglecam_scale.biomes.maps import BiomeMap

FILE = "biomes.json"
FORMAT_VERSION = 2
COAST_KM = 25.0


class Choice(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Literal["koppen", "resolve", "own"]
    scheme: str  # the rows' `biome_scheme`
    coast_km: float = COAST_KM
    only_by_the_sea: bool = False  # for a regional map, whose inland edge is no coast
    field: str | None = None
    origin: str | None = None  # the name of the user's file
    sha256: str = Field(default="", pattern="^[0-9a-f]*$")

    @property
    def copy_name(self) -> str:
        """Where the output keeps a user's map, so that it moves with the folder."""
        return f"biome-map-{self.sha256[:12]}.npz"


KOPPEN = Choice(kind="koppen", scheme="koppen-geiger")


def read_choice(store: Store) -> Choice:
    if_damaged = (
        "was not written by `biomes`, or is damaged.\n"
        "Move it away, and run `anglecam-scale biomes` to choose the map again."
    )
    with suppress(FileNotFoundError), store.record(FILE, FORMAT_VERSION, if_damaged) as record:
        # Choices are compared, and an earlier format means what the defaults say.
        return Choice.model_validate(record | {"format_version": FORMAT_VERSION})
    return KOPPEN


def write_choice(store: Store, choice: Choice) -> None:
    store.write(FILE, f"{choice.model_dump_json(indent=2)}\n".encode())


@lru_cache(maxsize=1)
def chosen_map(store: Store, choice: Choice) -> "BiomeMap":
    """Any but the packaged one, whose users never pay for importing the libraries."""
    from anglecam_scale.biomes.maps import BiomeMap

    if choice.kind == "resolve":
        from anglecam_scale.biomes.map_files import resolve_map

        found = resolve_map(str(choice.field))
        problem, name = "the RESOLVE map in the cache differs", "resolve"
    else:
        problem, name = f"its copy {choice.copy_name} is missing or damaged", str(choice.origin)
        try:
            found = BiomeMap.decoded(store.read(choice.copy_name))
        except (FileNotFoundError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error):
            found = None
    if not found or found.sha256 != choice.sha256:
        raise UsageError(
            f"{store.url} has biomes from {choice.scheme}, but {problem}.\n"
            f"Run `anglecam-scale biomes` on it again, with --map {name} or another."
        )
    return found
