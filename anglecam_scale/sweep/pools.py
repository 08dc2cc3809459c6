"""How many actors each stage gets, and what each reserves."""

import math
from dataclasses import dataclass

import ray
from ray._private.state import state

_THREADS_A_CPU_ACTOR = 4
_THREADS_A_GPU_ACTOR = 4  # these fetch and decode the survivors' large copies
_FETCHERS_A_GPU = 12
# Ray only does sums with reservations. With next to none, no actor ever waits for another's CPU,
# and those of a lost node fit on the nodes that are left.
_TOKEN_CPU = 0.01


@dataclass(frozen=True)
class Pool:
    actors: int
    threads: int
    cpus: float
    gpus: int = 0


@dataclass(frozen=True)
class Pools:
    fetch: Pool
    measure: Pool
    batch_photos: int


@dataclass(frozen=True)
class Capacity:
    cpus: int
    gpus: int
    smallest_node_cpus: int
    autoscales: bool


def capacity(cpu_limit: int | None, gpu_limit: int | None) -> Capacity:
    """An autoscaling cluster counts at its full size."""
    most = state.get_max_resources_from_cluster_config() or {}
    now = ray.cluster_resources()
    cpus, gpus = (int(max(most.get(kind, 0), now.get(kind, 0))) for kind in ("CPU", "GPU"))
    nodes = (int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    return Capacity(
        cpus=min(cpus, cpu_limit or cpus),
        gpus=gpus if gpu_limit is None else min(gpus, gpu_limit),
        smallest_node_cpus=min(filter(None, nodes), default=_THREADS_A_CPU_ACTOR),
        autoscales=cpus > now.get("CPU", 0) or gpus > now.get("GPU", 0),
    )


def plan(room: Capacity, photos: int) -> Pools:
    """Where the cluster can grow, actors reserve what they use, which is what makes it grow."""
    if room.gpus:
        batch = 256
        measurers = min(room.gpus, math.ceil(photos / (64 * batch)))
        spare_cpus = room.cpus - measurers * _THREADS_A_GPU_ACTOR
        fetchers = min(spare_cpus, measurers * _FETCHERS_A_GPU, math.ceil(photos / (4 * batch)))
        return Pools(
            fetch=Pool(max(fetchers, 1), 2, cpus=1 if room.autoscales else _TOKEN_CPU),
            measure=Pool(measurers, _THREADS_A_GPU_ACTOR, cpus=0, gpus=1),
            batch_photos=batch,
        )
    batch = 64
    node_cpus = min(room.smallest_node_cpus, room.cpus)
    threads = node_cpus // math.ceil(node_cpus / (2 * _THREADS_A_CPU_ACTOR - 1))
    actors = min(room.cpus // threads, math.ceil(photos / batch))
    return Pools(
        fetch=Pool(actors, threads, cpus=threads / 4 if room.autoscales else _TOKEN_CPU),
        measure=Pool(actors, threads, cpus=threads * 3 / 4 if room.autoscales else _TOKEN_CPU),
        batch_photos=batch,
    )
