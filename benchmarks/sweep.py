"""A sweep's rate beside an earlier release's or the authors' procedure, on the same photos.

    python benchmarks/sweep.py CHECKPOINT [--release FOLDER] [--baseline FILE] [-- SWEEP OPTIONS]

The photos are $ANGLECAM_DATA/inat-photos unless given. Rates leave out start-up. CPU time is that
of all of a sweep's processes, less that of a sweep of one photo, and holds on a busy machine too.
"""

import argparse
import csv
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageOps

from anglecam_scale.analysis.query import query
from anglecam_scale.imaging import decode
from anglecam_scale.imaging.resize import stacked
from anglecam_scale.locations import PACKAGE, cache_dir, data_dir
from anglecam_scale.models import networks, weight_cache
from anglecam_scale.models.engines.choice import best_runtime, load_engine
from anglecam_scale.models.verdicts import PASS_SCORE, SCORE
from anglecam_scale.training.labelled_photos import real_photos


@dataclass(frozen=True)
class Timing:
    photos_per_second: float
    startup_s: float
    peak_gb: float
    cpu_s: float
    photos: float


def timed_sweep(*arguments: object, checkout: Path | None = None) -> Timing:
    """Through the command. Start-up is all the time outside the run's own clock."""
    command = [sys.executable, "-m", "anglecam_scale", "sweep", *map(str, arguments)]
    began, peak, cpu_s = time.monotonic(), 0, {}
    other = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout)}} if checkout else {}
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, **other)
    for look in itertools.count():
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            for member in family:  # Ray's are never waited for, so no parent counts their time
                cpu_s[member.pid] = sum(member.cpu_times()[:2])
            if look % 12 == 0:  # PSS counts a shared page once, and is slow to read
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
            break
    wall_s, summary = time.monotonic() - began, process.stdout.read()
    found = re.search(r"This run: ([\d,]+) photos in .*, ([\d,.]+) a second", summary)
    if not found or process.returncode:
        sys.exit(f"The sweep failed:\n{summary}")
    photos, rate = (float(number.replace(",", "")) for number in found.groups())
    return Timing(rate, wall_s - photos / rate, peak / 1e9, sum(cpu_s.values()), photos)


def compared(
    name: str, folder: Path, out: Path, options: list[str], checkout: Path | None = None
) -> tuple[float, float]:
    """Prints a release's figures. Returns photos a second, and a CPU-second."""

    def one_photo(label: str) -> Timing:
        first = min(folder.glob("*.jpg"))
        return timed_sweep(first, "--out", f"{out}-{label}", *options, checkout=checkout)

    engines = set(cache_dir("engines").iterdir())
    start = one_photo("first")
    if engines != set(cache_dir("engines").iterdir()):
        print(
            f"{name:9} first sweep of one photo {start.startup_s:.1f} s, {start.cpu_s:.1f} s of CPU"
        )
        start = one_photo("later")
    whole = timed_sweep(folder, "--out", out, *options, checkout=checkout)
    cpu_s = (whole.cpu_s - start.cpu_s) / (whole.photos - 1)
    facts = "SELECT avg(passed_screen::INT), string_agg(DISTINCT engine, ', ') FROM photos"
    ((pass_rate, used),) = query(out, facts).fetchall()
    print(
        f"{name:9} {whole.photos_per_second:.1f} photos a second, {1000 * cpu_s:.1f} ms of CPU each"
        f" ({used})\n{'':9} {pass_rate:.1%} of {whole.photos:.0f} pass; "
        f"doubtful photos kept: {doubtful_kept(out, folder)}\n{'':9} start-up and shutdown "
        f"{start.startup_s:.1f} s, {start.cpu_s:.1f} s of CPU; peak memory {whole.peak_gb:.2f} GB"
    )
    return whole.photos_per_second, 1 / cpu_s


def bare_rate(folder: Path, model: str, keep_all: bool) -> float:
    """The same decoders and engines on the same cores, with no Ray and nothing written."""
    runtime, threads = best_runtime(), os.cpu_count() or 1
    screen = load_engine(networks.screen(), runtime, threads)
    measure = load_engine(networks.angle_model(model), runtime, threads)

    def process(batch: list[Path]) -> None:
        files = [file.read_bytes() for file in batch]
        scores = screen(np.stack([decode.preview(file).pixels for file in files]))[:, SCORE]
        if kept := list(itertools.compress(files, keep_all | (scores >= PASS_SCORE))):
            measure(*stacked(map(decode.model_input, kept)))

    files, began = sorted(folder.glob("*.jpg")), time.perf_counter()
    with ThreadPoolExecutor(threads + 1) as pool:
        list(pool.map(process, (files[start : start + 64] for start in range(0, len(files), 64))))
    return len(files) / (time.perf_counter() - began)


def copied(files: list[Path], to: Path, count: int | None, longer_side_px: int | None) -> Path:
    """Evenly chosen, or repeated, to make up `count`."""
    count = count or len(files)
    to.mkdir()
    for index in range(count):
        file, copy = files[index * max(len(files) // count, 1) % len(files)], to / f"{index}.jpg"
        if longer_side_px:
            photo = ImageOps.contain(Image.open(file).convert("RGB"), (longer_side_px,) * 2)
            photo.save(copy, quality=92)
        else:
            shutil.copy(file, copy)
    return to


def doubtful_kept(out: Path, folder: Path) -> str:
    with (PACKAGE / "training" / "labels" / "photos.csv").open() as file:
        doubtful = {row["photo"] for row in csv.DictReader(file) if row["label"] == "doubtful"}
    verdicts = query(out, "SELECT photo_id, passed_screen FROM photos").fetchall()
    kept = [passed for name, passed in verdicts if f"{folder.name}/{name}" in doubtful]
    return f"{sum(kept) / len(kept):.1%} of {len(kept)}" if kept else "none is labelled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    parser.add_argument("--release", type=Path, help="also time the checkout in this folder")
    parser.add_argument("--baseline", help="a script that times CHECKPOINT on a folder")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--unseen", action="store_true", help="only photos that trained nothing")
    parser.add_argument("--count", type=int, help="use this many photos, repeating if need be")
    parser.add_argument("--enlarge", type=int, metavar="PX", help="to this longer side")
    parser.add_argument("--model", help="for the sweeps; the baseline always runs CHECKPOINT")
    parser.add_argument("--bare", action="store_true", help="also time the engines without Ray")
    parser.add_argument("--first", action="store_true", help="start with no compiled engines")
    parser.add_argument("options", nargs="*", help="passed to the sweeps")
    given = parser.parse_intermixed_args()
    folder = (given.photos or data_dir() / "inat-photos").absolute()
    model = given.model or str(Path(given.checkpoint).absolute())
    options, files = ["--model", model, *given.options], sorted(folder.glob("*.jpg"))
    if given.unseen:
        files = sorted({data_dir().absolute() / x.name for x in real_photos("test")} & {*files})

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if given.unseen or given.count or given.enlarge:
            folder = copied(files, scratch / "copies", given.count, given.enlarge)
        if given.first:
            backbone = weight_cache.dinov2_file()  # its download is not timed
            os.environ["ANGLECAM_CACHE"] = str(scratch / "cache")
            shutil.copy(backbone, cache_dir("weights"))
        rate, cpu_rate = compared("sweep", folder, scratch / "out", options)
        if given.release:
            its = compared("release", folder, scratch / "its", options, given.release.absolute())
            print(
                f"ratio     {rate / its[0]:.2f}× by the clock, {cpu_rate / its[1]:.2f}× by CPU time"
            )
        if given.baseline:
            command = [sys.executable, "-W", "ignore", given.baseline, given.checkpoint, folder]
            theirs = float(subprocess.check_output(command, text=True).split()[-1])
            print(f"baseline  {theirs:.1f} photos a second\nratio     {rate / theirs:.2f}×")
        if given.bare:
            bare = bare_rate(folder, model, "--keep-all" in options)
            print(f"bare loop {bare:.1f} photos a second; Ray adds {bare / rate - 1:.0%}")


if __name__ == "__main__":
    main()
