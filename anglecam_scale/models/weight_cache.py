"""Weights on this machine, under their SHA-256 so that every node can tell whether it has them.

Those that are too large to ship are downloaded.
"""

import hashlib
import os
import zipfile
from functools import cache
from pathlib import Path

from anglecam_scale.errors import AngleCamError, UnavailableError
from anglecam_scale.locations import cache_dir
from anglecam_scale.progress import begin, say
from anglecam_scale.storage.cache import cache_entry
from anglecam_scale.storage.cached_files import (
    digest_file,
    fails_its_checksums,
    has_digest,
    is_intact,
    lock_beside,
    write_checked,
)
from anglecam_scale.storage.cached_files import sha256 as sha256
from anglecam_scale.storage.whole_file import replace_file

DINOV2_REPOSITORY = "timm/vit_small_patch14_dinov2.lvd142m"
DINOV2_SHA256 = "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"
ZENODO_RECORD = "17101166"
PUBLISHED_NAME = "AngleCamV2.pth"


def path(digest: str) -> Path:
    return cache_entry(f"weights/{digest}.safetensors")


def has(digest: str) -> bool:
    """A damaged copy does not count."""
    return has_digest(path(digest), digest)


def keep(file: Path) -> str:
    """Its digest, under which the cache now has a sound copy."""
    content = file.read_bytes()
    if not has(digest := hashlib.sha256(content).hexdigest()):
        replace_file(path(digest), content)
    return digest


def dinov2_file() -> Path:
    file = path(DINOV2_SHA256)
    if file.exists() and _is_dinov2(file, (about := file.stat()).st_mtime_ns, about.st_ctime_ns):
        return file
    from huggingface_hub import hf_hub_download

    begin("Fetching the DINOv2 backbone, once")
    try:
        for afresh in (False, True):  # the hub's own cache may be damaged too
            name = hf_hub_download(DINOV2_REPOSITORY, "model.safetensors", force_download=afresh)
            if has_digest(downloaded := Path(name), DINOV2_SHA256):
                break
        else:
            raise ValueError("the checksum is wrong")
    except Exception as error:  # the hub's errors share no base class
        raise UnavailableError(
            f"Could not get {DINOV2_REPOSITORY} from Hugging Face ({type(error).__name__}: "
            f"{str(error).partition(chr(10))[0]}).\nRerun online, or save its model.safetensors "
            f"as {file}."
        ) from error
    replace_file(file, downloaded.read_bytes())
    return file


@cache
def _is_dinov2(file: Path, *_changed: int) -> bool:
    """Every network asks for it, and a process need read it only once."""
    return has_digest(file, DINOV2_SHA256)


def published_file() -> Path:
    """The authors' checkpoint. It gets its name in the cache only once it is verified."""
    file = cache_dir("published") / PUBLISHED_NAME
    if _is_as_downloaded(file):
        return file
    damage = f"{file} is damaged. " if file.exists() else ""
    try:
        with lock_beside(file, f"downloading {PUBLISHED_NAME}"):
            if not _is_as_downloaded(file):
                _download_published(file)
    except (AngleCamError, OSError, ValueError, LookupError, TypeError) as error:
        cause = "no answer" if isinstance(error, OSError) else str(error).partition("\n")[0]
        when = "online" if isinstance(error, OSError) else "later"
        raise UnavailableError(
            f"{damage}Could not get the model anglecam-v2 from Zenodo: {cause}\nRerun {when}, or "
            f"download {PUBLISHED_NAME} from https://doi.org/10.5281/zenodo.{ZENODO_RECORD} and "
            "pass --model PATH, or use --model bundled."
        ) from error
    return file


def _is_as_downloaded(file: Path) -> bool:
    if digest_file(file).exists():
        return is_intact(file)
    # Up to 0.3.0 no digest was kept, and a user may have put the file there.
    return zipfile.is_zipfile(file) and not fails_its_checksums(file)


def _download_published(file: Path) -> None:
    from anglecam_scale.fetching.session import download, session

    say("Asking Zenodo for the published model")
    zenodo = os.environ.get("ANGLECAM_ZENODO_URL", "https://zenodo.org").rstrip("/")
    # With no connection at the very first request, this machine is most likely offline.
    with session(reconnections=1) as http:
        reply = http.get(f"{zenodo}/api/records/{ZENODO_RECORD}")
    if not reply.ok:
        raise ValueError(f"it answered {reply.status_code}")
    entries = {entry["key"]: entry for entry in reply.json()["files"]}
    if PUBLISHED_NAME not in entries:
        raise ValueError(f"its record has no {PUBLISHED_NAME}")
    algorithm, expected = entries[PUBLISHED_NAME]["checksum"].split(":")
    unverified = file.with_suffix(".unverified")
    download(entries[PUBLISHED_NAME]["links"]["self"], unverified)
    with unverified.open("rb") as opened:
        matches = hashlib.file_digest(opened, algorithm).hexdigest() == expected
    if not matches:
        unverified.unlink()
        raise ValueError("the file does not match the record's checksum")
    write_checked(file, unverified.read_bytes())
    unverified.unlink()
