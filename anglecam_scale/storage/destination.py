"""A path on this machine where a user's results are to be written."""

import os
from pathlib import Path

from anglecam_scale.errors import UsageError

_RAYS_COPIES = "working_dir_files"  # where `ray job submit --working-dir` starts its command


def for_writing(path: str | os.PathLike[str]) -> Path:
    """The absolute path, unless what is written there would be lost."""
    absolute = Path(path).expanduser().absolute()
    if _RAYS_COPIES in Path(os.path.realpath(absolute)).parts:
        raise UsageError(
            f"{path} would lie in Ray's copy of the working directory, which Ray deletes.\n"
            "Give an absolute path outside it or, for a sweep or a registry, an s3:// URL."
        )
    return absolute
