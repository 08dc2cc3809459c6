"""Weights reach each node once, through Ray's object store. Only the driver downloads them."""

from collections.abc import Iterable

import ray
from filelock import FileLock

from anglecam_scale.models import weight_cache
from anglecam_scale.storage.whole_file import replace_file

Parcels = dict[str, "ray.ObjectRef[bytes]"]  # a digest, and a reference to the file's bytes


def send(digests: Iterable[str]) -> Parcels:
    return {digest: ray.put(weight_cache.path(digest).read_bytes()) for digest in digests}


def receive(parcels: Parcels) -> None:
    for digest, reference in parcels.items():
        file = weight_cache.path(digest)
        with FileLock(f"{file}.lock"):
            if not file.exists():
                replace_file(file, ray.get(reference))
