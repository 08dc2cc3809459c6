"""Weight files, kept under their SHA-256 so that every node can tell whether it has them."""

import hashlib
from pathlib import Path

from anglecam_scale.locations import cache_dir


def sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def path(digest: str) -> Path:
    return cache_dir("weights") / f"{digest}.safetensors"
