"""How quickly the views answer on a large output.

    python benchmarks/queries.py [--millions 10] [--measured 0.15] [--folder DIR] [--only WORD]
        [--release CHECKOUT]

The output is generated, in files as a sweep writes them: 20,000 species and 200,000 observers,
both very unevenly represented, with two photos an observation and a distribution for each
measured photo. Each query fetches all its columns on a new connection with two threads.
With a checkout of 0.3.0, that release's views give the full table too, from the same files.
"""

import argparse
import inspect
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from anglecam_scale import api
from anglecam_scale.biomes.strata import BIOMES
from anglecam_scale.models.liad import NODES_DEG, mean_angle, normalised
from anglecam_scale.results import output, parquet, views_file
from anglecam_scale.storage.store import Store

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from known_truth import photo_table, write_output

SHARD_PHOTOS = 16_384
QUERIES = {
    "one species, the 1,000th commonest": "FROM by_species WHERE species = 'Genus333 s1000'",
    "one species, the commonest": "FROM by_species WHERE species = 'Genus0 s1'",
    "the full table": "FROM by_species_biome_season",
    "the full table without liad": """SELECT * EXCLUDE (liad, corrected_liad)
        FROM by_species_biome_season""",
    **{view: f"FROM {view}" for view in ("by_species", "by_biome", "by_grid", "funnel")},
    **{
        view: f"FROM {view}"
        for view in ("biome_contrasts", "season_contrasts", "canopy_parameters")
    },
}
# A rank's share falls as 1 / rank. Each species keeps to a region and to four biomes.
_SHARD = """
SELECT
    n::VARCHAR AS photo_id, 'https://example.org/photos/' || n || '/medium.jpg' AS uri,
    'manifest' AS source, o::VARCHAR AS observation_id, 'user' || person AS observer,
    'CC-BY' AS licence, 'Genus' || s // 3 || ' s' || s AS species, 'Genus' || s // 3 AS genus,
    CASE WHEN s % 300 // 3 = 7 THEN 'Poaceae' ELSE 'Family' || s // 3 % 100 END AS family,
    hash(s, 1) % 100 - 50.0 + hash(o, 2) % 2000 / 100 AS latitude,
    hash(s, 2) % 320 - 180.0 + hash(o, 3) % 4000 / 100 AS longitude,
    DATE '2020-01-01' + (hash(o, 4) % 1500)::INT AS observed_on, month(observed_on) AS month,
    CASE WHEN abs(latitude) <= 23.44 THEN 'tropical' ELSE ['winter', 'spring', 'summer', 'autumn'][
        (month + 6 * (latitude < 0)::INT) % 12 // 3 + 1] END AS season,
    $biomes[((s + hash(o, 5) % 4) % len($biomes))::INT + 1] AS biome,
    hash(n, 6) % 1000 < 1000 * $measured AS passed_screen,
    CASE WHEN passed_screen THEN 'measured' ELSE 'rejected' END AS status,
    CASE WHEN NOT passed_screen THEN 'looking_down' END AS reason,
    hash(n, 10) % 4000 / 100 - 20 AS pitch_deg,
    (20 + hash(s, 7) % 30 + hash(person, 8) % 8 + hash(n, 9) % 2000 / 100)::DOUBLE AS centre
FROM (
    SELECT n, n // 2 AS o, floor(20000 ** (hash(o, 0) % 1000000 / 1e6))::INT AS s,
        floor(200000 ** (hash(o, 1) % 1000000 / 1e6))::INT AS person
    FROM range($first, $end) t(n)
)
ORDER BY species, photo_id"""


def generate(folder: Path, photos: int, measured: float) -> None:
    write_output(folder, {"photo_id": []})
    given = {"measured": measured, "biomes": sorted(set(BIOMES.values()))}
    for shard, first in enumerate(range(0, photos, SHARD_PHOTOS)):
        span = {"first": first, "end": min(first + SHARD_PHOTOS, photos)}
        rows = duckdb.sql(_SHARD, params=given | span).to_arrow_table()
        kept = rows["passed_screen"].to_numpy()
        centres = rows["centre"].to_numpy()[kept, None]
        noise = np.random.default_rng(shard).uniform(0.9, 1.1, (len(centres), len(NODES_DEG)))
        liads = normalised(noise * np.exp(-(((NODES_DEG - centres) / 25) ** 2)))
        angles, ends = np.zeros(len(kept)), len(NODES_DEG) * np.r_[0, np.cumsum(kept)]
        angles[kept] = mean_angle(liads)
        columns = {name: rows[name] for name in rows.column_names if name != "centre"} | {
            "mean_angle_deg": pa.array(angles, mask=~kept),
            "liad": pa.ListArray.from_arrays(ends, liads.ravel(), mask=pa.array(~kept)),
        }
        (folder / output.shard_file(shard)).write_bytes(parquet.encoded(photo_table(columns)))
    views_file.write(Store(str(folder)))


def time_query(name: str, folder: Path, sql: str) -> None:
    began, cpu_began = time.monotonic(), time.process_time()
    with api.connect(folder) as db:
        db.execute("SET threads = 2")
        opened, cpu_opened = time.monotonic(), time.process_time()
        n_rows = db.sql(sql).to_arrow_table().num_rows
        print(
            f"{name}: {time.monotonic() - opened:.2f} s ({time.process_time() - cpu_opened:.2f} s "
            f"of CPU) for {n_rows:,} rows, after {opened - began:.2f} s "
            f"({cpu_opened - cpu_began:.2f}) to connect",
            flush=True,
        )


def time_release(checkout: Path, folder: Path, scratch: Path) -> None:
    """It refuses a record of a later format, but reads those files."""
    (linked := scratch / "earlier").mkdir()
    (linked / output.PHOTOS).symlink_to(folder.absolute() / output.PHOTOS)
    record = json.loads((folder / output.RECORD).read_text()) | {"format_version": 1}
    (linked / output.RECORD).write_text(json.dumps(record))
    program = f"""import time
from pathlib import Path
from anglecam_scale import api
{inspect.getsource(time_query)}
time_query("the full table, by the release", Path({str(linked)!r}), {QUERIES["the full table"]!r})
"""
    subprocess.run([sys.executable, "-c", program], cwd=checkout, check=True)


def time_command(name: str, *arguments: object) -> None:
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "anglecam_scale", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    print(f"{name}: {time.monotonic() - began:.2f} s ({cpu:.2f} s of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=float, default=10)
    parser.add_argument("--measured", type=float, default=0.15, help="the share of the photos")
    parser.add_argument("--folder", type=Path, help="keep the output here, and reuse it")
    parser.add_argument("--only", default="", help="only the queries with this in their name")
    parser.add_argument("--release", type=Path, help="a checkout to compare with")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / output.RECORD).exists():
            generate(folder, int(options.millions * 1e6), options.measured)
        time_command("--help", "--help")
        time_command("query's start", "query", folder, "SELECT 1")
        for name, sql in QUERIES.items():
            if options.only in name:
                time_query(name, folder, sql)
        if options.release:
            time_release(options.release, folder, Path(scratch))


if __name__ == "__main__":
    main()
