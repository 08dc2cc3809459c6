"""A local file that appears whole or not at all, also when several processes write it."""

import os
import uuid
from pathlib import Path


def replace_file(file: Path, content: bytes) -> None:
    """Unlike a Store, it leaves no folder of its own beside the file."""
    unfinished = file.with_name(f".{uuid.uuid4().hex}")
    try:
        with unfinished.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
