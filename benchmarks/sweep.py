"""A sweep's rate beside the authors' procedure, in one run on the same photos.

    python benchmarks/sweep.py CHECKPOINT BASELINE.py [--photos FOLDER] [-- SWEEP OPTIONS]

BASELINE.py takes a checkpoint and a folder, and prints photos a second on its last line.
The photos are $ANGLECAM_DATA/inat-photos unless given. Start-up is excluded on both sides.
"""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from anglecam_scale.analysis.query import query
from anglecam_scale.locations import PACKAGE, data_dir


@dataclass(frozen=True)
class Timing:
    photos_per_second: float
    startup_s: float
    peak_gb: float


def timed_sweep(*arguments: object) -> Timing:
    """Through the command. Start-up is all the time outside the run's own clock."""
    command = [sys.executable, "-m", "anglecam_scale", "sweep", *map(str, arguments)]
    began, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error):
            # PSS counts a shared page once over all the processes.
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(3)
    wall_s, summary = time.monotonic() - began, process.stdout.read()
    found = re.search(r"This run: ([\d,]+) photos in .*, ([\d,.]+) a second", summary)
    if not found or process.returncode:
        sys.exit(f"The sweep failed:\n{summary}")
    photos, rate = (float(number.replace(",", "")) for number in found.groups())
    return Timing(rate, wall_s - photos / rate, peak / 1e9)


def doubtful_kept(out: Path, folder: Path) -> str:
    with (PACKAGE / "training" / "labels" / "photos.csv").open() as file:
        doubtful = {row["photo"] for row in csv.DictReader(file) if row["label"] == "doubtful"}
    verdicts = query(out, "SELECT photo_id, passed_screen FROM photos").fetchall()
    kept = [passed for name, passed in verdicts if f"{folder.name}/{name}" in doubtful]
    return f"{sum(kept) / len(kept):.1%} of {len(kept)}" if kept else "none is labelled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    parser.add_argument("baseline")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("options", nargs="*", help="passed to the sweep")
    given = parser.parse_intermixed_args()
    folder = given.photos or data_dir() / "inat-photos"
    options = ["--model", given.checkpoint, *given.options]

    with tempfile.TemporaryDirectory() as scratch:
        timed_sweep("--out", f"{scratch}/warm", "--limit", 1, *options)  # builds the engines
        out = Path(scratch, "out")
        ours = timed_sweep(folder, "--out", out, *options)
        facts = "SELECT avg(passed_screen::INT), string_agg(DISTINCT engine, ', ') FROM photos"
        ((pass_rate, engines),) = query(out, facts).fetchall()
        doubtful = doubtful_kept(out, folder)
    baseline = [sys.executable, "-W", "ignore", given.baseline, given.checkpoint, str(folder)]
    theirs = float(subprocess.check_output(baseline, text=True).split()[-1])

    print(f"baseline  {theirs:6.1f} photos a second")
    print(f"sweep     {ours.photos_per_second:6.1f} photos a second ({engines})")
    print(f"ratio     {ours.photos_per_second / theirs:6.2f}×")
    print(f"pass rate {pass_rate:6.1%}; doubtful photos kept: {doubtful}")
    print(f"start-up and shutdown {ours.startup_s:.1f} s; peak memory {ours.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
