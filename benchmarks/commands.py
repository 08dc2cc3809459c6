"""How long the commands after a sweep take, at a usual size and at ten times that.

    python benchmarks/commands.py [--scales 1 10] [--folder DIR] [--only WORD ...]

Two sweeps of head.py's manifest get planted results, 15% of them measured, and their merge is the
output that the other commands read. Its photos come from a loopback server. The commands that run
the backbone get few photos, since each costs the same. Times include the command's start.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import duckdb
import numpy as np
import pytest
from head import write_manifest
from PIL import Image
from queries import time_command

from anglecam_scale import api
from anglecam_scale.labels.label_files import write_leaves
from anglecam_scale.labels.picks import read_picks
from anglecam_scale.models.liad import NODES_DEG, mean_angle, normalised
from anglecam_scale.tables.database import literal
from anglecam_scale.web.explorer import routes as explorer
from anglecam_scale.web.labelling import routes as labelling

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from labelled import leaves_at
from outputs import REJECTED, PlantedPipeline, measured
from photos import sample_files, usable_jpeg
from servers import serve

# At scale 1.
OUTPUT_PHOTOS, PICKS, FIELD_SPECIES = 100_000, 100, 100
TRAINED, EVALUATED, DRAWN = 4, 20, 5
LIADS = normalised(np.exp(-(((NODES_DEG - np.arange(20, 70)[:, None]) / 25) ** 2)))
RESULTS = [measured(float(mean_angle(x))) | {"liad": x.tolist(), "view_score": 0.9} for x in LIADS]


def planted(photo_id: str) -> dict:
    return RESULTS[int(photo_id) // 20 % len(RESULTS)] if int(photo_id) % 20 < 3 else REJECTED


def sweep_halves(folder: Path, photos: int) -> None:
    write_manifest(whole := folder / "photos.parquet", photos)
    for number, name in enumerate("ab"):
        half = folder / f"{name}.parquet"
        duckdb.sql(f"""COPY (
            SELECT * REPLACE (translate(species, '0123456789', 'abcdefghij') AS species)
            FROM {literal(whole)} WHERE hash(observation_id) % 2 = {number}) TO {literal(half)}""")
        with pytest.MonkeyPatch.context() as patch:
            PlantedPipeline().plant(patch).result = planted
            api.sweep(half, folder / name, model="bundled")


def label_with(photo: Path, angle_deg: float, rng: np.random.Generator) -> None:
    write_leaves(photo, leaves_at(rng.normal(angle_deg, 15, 20).clip(0, 90).round()))


def new_labels(folder: Path, count: int) -> Path:
    """Unseeded, so that no earlier run has left their activations in the cache."""
    folder.mkdir()
    rng, samples = np.random.default_rng(), sample_files("usable")
    for number in range(count):
        pixels = np.asarray(Image.open(samples[number % len(samples)]))
        photo = folder / f"{number}.jpg"
        Image.fromarray(np.roll(pixels, rng.integers(500, size=2), (0, 1))).save(photo)
        label_with(photo, rng.uniform(20, 70), rng)
    return folder


def time_page(name: str, serving, *routes: str) -> None:
    """In this process, and so without the imports."""
    began, cpu_began = time.monotonic(), time.process_time()
    with serving as url:
        for route in routes:
            with urlopen(url + route) as reply:
                json.load(reply)
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu_began
    print(f"{name}: {seconds:.2f} s ({cpu:.2f} s of CPU)", flush=True)


def time_all(kept: Path, scratch: Path, scale: int, mirror: str, only: list[str]) -> None:
    def is_due(*commands: str) -> bool:
        return not only or not set(commands).isdisjoint(only)

    photos, out, rng = OUTPUT_PHOTOS * scale, kept / "merged", np.random.default_rng(0)
    fetching = "--photo-base-url", mirror
    if not (kept / "b").exists():
        sweep_halves(kept, photos)
    if is_due("merge") or not out.exists():
        shutil.rmtree(out, ignore_errors=True)
        time_command(f"merge into {photos:,} photos", "sweep", kept / "a", kept / "b", "--out", out)
    if is_due("explore"):
        routes = "overview", "list", "species?species=Genus+sb", "rest?species=Genus+sb"
        time_page("explore, up to a first species", explorer.serving(out), *routes)
    if is_due("label", "audit"):
        count, labels = PICKS * scale, scratch / "audit"
        picking = "--purpose", "audit", "--count", count, "--out", labels, "--pick-only"
        time_command(f"label, picking {count:,}", "label", out, *picking, *fetching)
        for pick in read_picks(labels).photos:
            label_with(labels / pick.filename, planted(pick.photo_id)["mean_angle_deg"], rng)
        time_page("label, opening them", labelling.serving(labels), "contents", "label/0", "menu/0")
        time_command(f"audit of {count:,}", "audit", out, labels)
    if is_due("field"):
        count, table = FIELD_SPECIES * scale, scratch / "field.csv"
        api.query(
            out,
            f"""SELECT species, (mean_angle_deg + hash(species, n) % 31 - 15)::INT AS angle
            FROM (FROM by_species LIMIT {count}), range(50) leaves(n)""",
        ).pl().write_csv(table)
        time_command(f"field, {count:,} species of 50 leaves", "field", out, table)
    if is_due("overlays"):
        drawing = "--count", DRAWN * scale, "--out", scratch / "overlays"
        time_command(f"overlays of {DRAWN * scale}", "overlays", out, *drawing, *fetching)
    if is_due("evaluate"):
        api.Predictor("bundled")  # the engine is compiled once, and not on the clock
        labels = new_labels(scratch / "evaluated", EVALUATED * scale)
        scoring = "--model", "bundled", "--out", scratch / "scores"
        time_command(f"evaluate on {EVALUATED * scale}", "evaluate", labels, *scoring)
    if is_due("train"):
        labels = new_labels(scratch / "trained", TRAINED * scale)
        recipe = "--model", "bundled", "--recipe", "calibrate", "--epochs", 10
        tuned = scratch / "tuned.safetensors"
        time_command(f"train on {TRAINED * scale}", "train", labels, *recipe, "--out", tuned)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--folder", type=Path, help="keep the outputs here, and reuse them")
    parser.add_argument("--only", nargs="+", default=[], help="commands, or `merge`")
    options, photo = parser.parse_args(), usable_jpeg()
    for scale in options.scales:
        with tempfile.TemporaryDirectory() as scratch, serve(lambda _: photo) as mirror:
            kept = (options.folder or Path(scratch)) / f"scale-{scale}"
            kept.mkdir(parents=True, exist_ok=True)
            time_all(kept, Path(scratch), scale, mirror.url, options.only)


if __name__ == "__main__":
    main()
