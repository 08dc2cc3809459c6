"""Weight files, kept under their SHA-256 so that every node can tell whether it has them."""

import hashlib
import os
import uuid
from pathlib import Path

from anglecam_scale.locations import cache_dir


def sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def path(digest: str) -> Path:
    return cache_dir("weights") / f"{digest}.safetensors"


def save(file: Path, data: bytes) -> None:
    """Whole or not at all, also when several processes save it at once."""
    partial = file.with_name(f"{uuid.uuid4().hex}.part")
    try:
        with partial.open("wb") as opened:
            opened.write(data)
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
