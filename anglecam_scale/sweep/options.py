"""A sweep's options, as keywords and as flags. Their defaults and checks are in settings.py."""

from collections.abc import Sequence
from datetime import date
from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from anglecam_scale.errors import UsageError

ActorName = Literal["liad", "maize"]
RUN, _SELECT, _METHOD, _FETCH = "Run", "Which photos", "Method (fixed for an output)", "Fetching"
_Location = str | PathLike[str] | None
_Words = str | Sequence[str] | None
_Day = str | date | None


class Flag(NamedTuple):
    """How --help shows an option."""

    panel: str
    help: str
    metavar: str | None = None
    also: str | None = None  # another spelling


class SweepOptions(TypedDict, total=False):
    """None means not given."""

    retry_failed: Annotated[bool | None, Flag(RUN, "Retry lasting failures too.")]
    layout: Annotated[_Location, Flag(RUN, "For maize: each plot's genotype and replicate.", "CSV")]
    cpus: Annotated[int | None, Flag(RUN, "Use at most this many.", "N")]
    gpus: Annotated[int | None, Flag(RUN, "Use at most this many.", "N")]
    taxon: Annotated[_Words, Flag(_SELECT, "Any rank; repeatable. Default: all plants.", "NAME")]
    limit: Annotated[int | None, Flag(_SELECT, "A random sample of photos.", "N")]
    target: Annotated[
        int | None, Flag(_SELECT, "Usable observations for each species, biome and season.", "N")
    ]
    seed: Annotated[int | None, Flag(_SELECT, "For --limit and --target.", "N")]
    bbox: Annotated[
        str | Sequence[float] | None, Flag(_SELECT, "In degrees; may cross 180.", "W,S,E,N")
    ]
    country: Annotated[_Words, Flag(_SELECT, "For GBIF; repeatable.", "ISO")]
    place_id: Annotated[int | None, Flag(_SELECT, "For inat-api.", "ID")]
    since: Annotated[_Day, Flag(_SELECT, "First day.", "YYYY-MM-DD")]
    until: Annotated[_Day, Flag(_SELECT, "Last day.", "YYYY-MM-DD")]
    quality_grade: Annotated[
        _Words, Flag(_SELECT, "research, needs_id or casual; repeatable.", "GRADE")
    ]
    licence: Annotated[
        _Words,
        Flag(
            _SELECT,
            "Such as CC-BY, or any; repeatable. Default: the open ones.",
            "CODE",
            also="--license",
        ),
    ]
    include_cultivated: Annotated[bool | None, Flag(_SELECT, "Not only wild plants.")]
    include_specimens: Annotated[bool | None, Flag(_SELECT, "Herbarium sheets too.")]
    include_leafless: Annotated[bool | None, Flag(_SELECT, "Plants marked dead or leafless too.")]
    actor: Annotated[
        ActorName | None, Flag(_METHOD, "Canopies (default), or collars of maize.", "liad|maize")
    ]
    model: Annotated[
        _Location,
        Flag(
            _METHOD,
            "anglecam-v2 (default), bundled or a checkpoint. For maize, a result of train.",
            "NAME|PATH",
        ),
    ]
    screen: Annotated[_Location, Flag(_METHOD, "A retrained screen.", "PATH")]
    accept: Annotated[
        Literal["level", "tilted"] | None,
        Flag(_METHOD, "Level views only, or foliage from above and below too.", "level|tilted"),
    ]
    keep_all: Annotated[bool | None, Flag(_METHOD, "Measure whatever the screen says.")]
    exact: Annotated[bool | None, Flag(_METHOD, "Float32 throughout.")]
    fetch_size: Annotated[
        Literal["medium", "large", "original"] | None,
        Flag(_METHOD, "medium (500 px), large (1024; default) or original (2048).", "SIZE"),
    ]
    photo_base_url: Annotated[_Location, Flag(_FETCH, "A mirror of the open-data bucket.", "URL")]
    api_url: Annotated[str | None, Flag(_FETCH, "In place of the API's host.", "URL")]
    allow_private_hosts: Annotated[
        bool | None, Flag(_FETCH, "Let listed URLs reach private addresses.")
    ]
    connections_per_host: Annotated[
        int | None, Flag(_FETCH, "Across all workers. Default: 8.", "N")
    ]
    photo_timeout: Annotated[float | None, Flag(_FETCH, "For one photo. Default: 30.", "SECONDS")]


def is_maize(actor: str) -> bool:
    if actor not in ("liad", "maize"):
        raise UsageError(f"The actor cannot be {actor!r}: give liad or maize.")
    return actor == "maize"


def refuse_options(actor: str, **options: Any) -> None:
    """Those that serve only the other actor. None and False mean that one was not given."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if given:
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in given)
        other = "liad" if actor == "maize" else "maize"
        raise UsageError(
            f"--actor {actor} has no use for {flags}. Leave that out, or give --actor {other}."
        )
