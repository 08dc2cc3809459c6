"""On a cluster, a path on one machine's disk will not do for results or for photos."""

import os
import uuid
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from anglecam_scale.errors import UsageError
from anglecam_scale.storage.filesystems import local_path
from anglecam_scale.storage.store import TEMPORARY, Store


def require(store: Store, sources: list[str], autoscales: bool) -> None:
    """Results would be lost with the machine, and the other nodes could not read the photos."""
    for path in filter(None, map(local_path, sources)):
        _require_seen(path.resolve(), path, autoscales=False)
    if store.is_local:
        # A new file, since the same path on two machines may be two disks.
        probe = Path(store.url, TEMPORARY, uuid.uuid4().hex)
        store.write(f"{TEMPORARY}/{probe.name}", b"")
        try:
            _require_seen(probe, Path(store.url), autoscales)
        finally:
            probe.unlink()


def _require_seen(path: Path, shown: Path, autoscales: bool) -> None:
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    exists = ray.remote(num_cpus=0)(lambda name: os.path.exists(name))  # noqa: PTH110
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in others)
    seen = ray.get([exists.options(scheduling_strategy=at).remote(str(path)) for at in places])
    blind = [node["NodeManagerAddress"] for node, ok in zip(others, seen, strict=True) if not ok]
    if autoscales and path.stat().st_dev == Path("/").stat().st_dev:
        blind.append("a worker that has yet to start")
    if blind:
        raise UsageError(
            f"{shown} is on this machine alone: {blind[0]} cannot see it.\n"
            "On a cluster, use an s3:// URL or a folder that every node has mounted."
        )
