"""The method of an output: what decides a photo's result, and the weights that it needs.

An output carries its weights, so it resumes after an upgrade, a promotion or a move.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from anglecam_scale import progress
from anglecam_scale.errors import AngleCamError, UsageError
from anglecam_scale.locations import cache_dir
from anglecam_scale.maize import methods
from anglecam_scale.models import weight_cache
from anglecam_scale.models.networks import GATE_FILE, PUBLISHED, Network, angle_model
from anglecam_scale.models.weight_files import shipped_earlier
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store
from anglecam_scale.sweep.actors.protocol import Actor
from anglecam_scale.sweep.settings import Settings

Record = dict[str, Any]
Find = Callable[[str | None], Network]


class Earlier(NamedTuple):
    """An output that has results already: the one being written, or one among the sources."""

    store: Store
    record: Record


def record_of(actor: Actor, earlier: Sequence[Earlier] = ()) -> Record:
    networks, model = actor.networks, actor.networks["model"]
    about = {"model_layout": model.layout, "is_published": _is_published(model)}
    for _, record in earlier if not model.files else ():
        about = {name: record[name] for name in about if name in record}
    digests = {role: network.sha256 for role, network in networks.items()}
    return {
        **{role: network.version for role, network in networks.items()},
        **about,
        "identity": {"actor": actor.part.actor, **digests, **actor.options},
    }


def identity_of(record: Record) -> Record:
    """An output from before `--accept` took level views."""
    identity: Record = record["identity"]
    return {"accept": "level"} | identity if "screen" in identity else identity


def own_accept(store: Store, part: output.Part) -> str | None:
    """A run that does not say resumes with it."""
    with suppress(UsageError):  # opening the output says what is wrong with it
        if own := begun(store, part):
            return identity_of(own.record).get("accept")
    return None


def begun(store: Store, part: output.Part) -> Earlier | None:
    """None until there are results, and then any method will do."""
    record = part.record_in(output.read_record(store)) if store.exists(output.RECORD) else None
    if record is None:
        _require_unused(store, part)
        if not store.exists(output.RECORD):
            _require_unused(store, output.LIAD)  # whose columns file every output has
    return Earlier(store, record) if record and part.shards(store) else None


def chosen(
    kind: type[Actor],
    settings: Settings,
    own: Earlier | None,
    sources: list[Earlier],
    is_idle: bool,
    scratch: Path,
) -> Actor:
    """`is_idle` says that the sources are finished outputs, which need no weights to be copied."""

    def choose(role: str, find: Find) -> Network:
        given: str | None = getattr(settings, role)
        if own and _may_mean(given, _name(own.record, role)):
            network = _restored(own, role, find, scratch)
            _warn_of_newer(network, given, role, find)
            return network
        if given or not sources:
            return find(given)
        if is_superseded(sources[0].record):
            present = find(None)
            progress.warn(
                f"{sources[0].store.url} was made with {sources[0].record[role]}, an earlier "
                f"detector, so {present.version} measures all its photos again."
            )
            return present
        network = _restored(sources[0], role, find, scratch, may_download=not is_idle)
        if network.files or is_idle:
            return network
        present = find(network.name if role == "model" else None)
        progress.warn(
            f"{sources[0].store.url} lacks the weights of {network.version}, which the photos "
            f"still to do would need, so {present.version} does all of them."
        )
        return present

    actor = kind.of(settings, choose)
    if own and (changed := differences(own.record, record_of(actor))):
        raise UsageError(
            f"{own.store.url} was made with other settings: {'; '.join(changed.values())}.\n"
            "Use the same ones, or give it as the source of a sweep with another --out."
        )
    return actor


def is_superseded(record: Record) -> bool:
    """Whether it is of the packaged collar detector, which has had other weights since."""
    is_packaged = _name(record, "model") == methods.DETECTOR
    return is_packaged and record["identity"]["model"] != weight_cache.sha256(methods.PACKAGED)


def differences(earlier: Record, now: Record) -> dict[str, str]:
    """In words, by the name of each option that differs."""
    return {
        name: f"{_shown(name, earlier)}, not {_shown(name, now)}"
        for name, value in identity_of(now).items()
        if identity_of(earlier).get(name) != value
    }


def carry_weights(store: Store, actor: Actor) -> None:
    """All but the two downloads, which anyone can fetch again."""
    for role, network in actor.networks.items():
        names = _carried(actor.part.actor, role, network.name, network.layout)
        for name, file in zip(names, () if _is_published(network) else network.files, strict=False):
            content = file.read_bytes()
            if not store.exists(name) or store.read(name) != content:
                store.write(name, content)


def require_weights(actor: Actor, roles: list[str]) -> None:
    for role in roles:
        if not (network := actor.networks[role]).files:
            raise UsageError(
                f"There are photos to do with {network.version}, whose weights this output lacks.\n"
                f"Give their file as --{role}, or give the output as the source of a new sweep: "
                "run `sweep OLD --out NEW`, and then this sweep with --out NEW."
            )


def angle_model_of(earlier: Earlier, scratch: Path) -> Network:
    """It has no `files` if its weights are nowhere to be had."""
    return _restored(earlier, "model", lambda name: angle_model(str(name)), scratch)


def _may_mean(given: str | None, name: str) -> bool:
    """A name stands for the version that it had then, and so does a file that has gone since."""
    return not given or (Path(given).stem == name and not Path(given).expanduser().exists())


def _name(record: Record, role: str) -> str:
    return str(record[role].rpartition("@")[0])


def _warn_of_newer(kept: Network, given: str | None, role: str, find: Find) -> None:
    with suppress(AngleCamError):
        is_default = role != "model" or kept.name == methods.DETECTOR
        present = find(given) if given or is_default else kept
        if present.name == kept.name and present.sha256 != kept.sha256:
            progress.warn(
                f"This output keeps {kept.version}. For the present {present.version}, "
                "give it as the source of a sweep with another --out."
            )


def _restored(
    earlier: Earlier, role: str, find: Find, scratch: Path, may_download: bool = True
) -> Network:
    """From the output's own copy, or else from this machine, or else with no weights."""
    store, record = earlier
    name, identity = _name(record, role), record["identity"]
    layout = record.get("model_layout", "") if role == "model" else role
    copies = []
    for carried in filter(store.exists, _carried(identity["actor"], role, name, layout)):
        (folder := scratch / role).mkdir(exist_ok=True)
        (copy := folder / Path(carried).name).write_bytes(store.read(carried))
        copies.append(str(copy))
    here = [name if role == "model" else None] if may_download or name != PUBLISHED else []
    if identity["actor"] == output.MAIZE.actor:  # an earlier detector is shipped no more
        here.append(str(weight_cache.path(identity[role])))

    def candidates() -> Iterator[str | None]:
        yield from (*copies[:1], *here)
        yield from map(str, shipped_earlier(identity[role]))  # last, since it reads large files

    for candidate in candidates():
        with suppress(UsageError):
            if (network := find(candidate)).sha256 == identity[role]:
                return replace(network, name=name)
    return Network(name, layout, identity[role])


def _carried(actor: str, role: str, name: str, layout: str) -> tuple[str, str]:
    """The network's file, and its gate's. The first can be given as --model or --screen."""
    stem, suffix = re.sub(r"[^\w.-]", "_", name), "pth" if layout == "published" else "safetensors"
    folder = f"weights/{actor}-{role}"
    return f"{folder}/{stem}.{suffix}", f"{folder}/{GATE_FILE.name}"


def _is_published(model: Network) -> bool:
    """Whether it is the download that Zenodo's checksum verified, under whatever name."""
    verified = cache_dir("published") / weight_cache.PUBLISHED_NAME
    may_be = model.layout == "published" and verified.exists()
    return may_be and weight_cache.sha256(verified) == model.sha256


def _require_unused(store: Store, part: output.Part) -> None:
    tables = {name for name in store.list(part.folder) if name.endswith(".parquet")}
    if tables - {part.columns_file} or store.exists(part.catalogue):
        raise UsageError(
            f"{store.url} has tables where a sweep puts its own, but no {output.RECORD} that "
            "lists them. Give another --out."
        )


def _shown(name: str, record: Record) -> str:
    value, flag = record.get(name, identity_of(record).get(name)), f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return f"{flag} {'on' if value else 'off'}"
    return f"{flag} {value}"
