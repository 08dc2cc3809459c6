"""Each run is a process of its own, since an entry is in use until its process ends."""

import os
import subprocess
import sys

import pytest

from anglecam_scale.errors import UsageError
from anglecam_scale.models.weight_cache import DINOV2_SHA256
from anglecam_scale.storage.cache import cache_entry

RUN = """
import sys
from anglecam_scale.storage.cache import cache_folder
for letter in sys.argv[1]:
    if not (file := cache_folder(f"engines/{letter * 24}") / "blob").exists():
        file.write_bytes(bytes(1000))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ANGLECAM_CACHE", str(tmp_path))
    monkeypatch.setenv("ANGLECAM_CACHE_GB", "2.5e-6")  # two engines
    return tmp_path


def start(letters):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", RUN, letters], **pipes)
    assert process.stdout.readline()
    return process


def run(letters):
    (process := start(letters)).communicate()
    assert not process.returncode


def engines(root):
    return "".join(sorted(folder.name[0] for folder in (root / "engines").iterdir()))


def test_what_was_used_longest_ago_goes_first(root):
    for letters in "abac":
        run(letters)
    assert engines(root) == "ac"
    assert sum(file.stat().st_size for file in root.rglob("*") if file.is_file()) == 2000


def test_what_a_job_uses_stays_until_it_ends_or_is_killed(root):
    job = start("abc")
    run("d")
    assert engines(root) == "abcd"
    job.kill()
    job.communicate()
    run("e")
    assert engines(root) == "de"
    assert not list((root / "in-use").glob("*.txt"))


def test_only_what_can_be_had_again_is_dropped(root, monkeypatch):
    monkeypatch.setenv("ANGLECAM_CACHE_GB", "0")
    digest = "1" * 64
    kept = [
        *(f"weights/{DINOV2_SHA256}.safetensors", "weights/mine.safetensors"),
        *("published/AngleCamV2.pth", f"gbif-downloads/{digest[:24]}.json"),
        *(f"registry/canopy/weights/{digest}", f"addresses/{digest[:32]}.parquet"),
    ]
    dropped = [
        *(f"weights/{digest}.safetensors", f"weights/{digest}.safetensors.sha256"),
        *(f"registry/{digest}", f"activations/{digest[:24]}/a.npy", f"spill/{digest[:16]}/a.tmp"),
        *(f"open-data/{digest[:24]}/snapshot/a.parquet", "gbif-downloads/001-2.zip"),
    ]
    for name in (*kept, *dropped):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    cache_entry(f"depth/{digest[:24]}")
    assert [name for name in (*kept, *dropped) if os.path.lexists(root / name)] == kept


@pytest.mark.parametrize("size", ["20 GB", "-1", "nan"])
def test_a_size_that_is_no_number_is_refused(root, monkeypatch, size):
    monkeypatch.setenv("ANGLECAM_CACHE_GB", size)
    with pytest.raises(UsageError, match="ANGLECAM_CACHE_GB"):
        cache_entry("depth/0")
