"""How quickly the explorer's server answers on a large output.

    python benchmarks/explorer.py [--millions 10] [--folder DIR]

The output is that of queries.py. The exclusions that are timed are removed afterwards.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from queries import generate

from anglecam_scale.results import exclusion_file, output, views_file
from anglecam_scale.storage.store import Store
from anglecam_scale.web.explorer.routes import serving

SPECIES = {
    "the 1,000th commonest": "Genus333 s1000",
    "the 30th commonest": "Genus10 s30",
    "the commonest": "Genus0 s1",
}


def time_page(url: str, is_second_visit: bool) -> None:
    def timed(name: str, route: str, change: dict | None = None, **query: str) -> dict:
        body = json.dumps(change).encode() if change else None
        request = Request(f"{url}{route}?{urlencode(query)}", body, method="PUT" if body else "GET")
        began, cpu_began = time.monotonic(), time.process_time()
        with urlopen(request) as reply:
            answer = json.load(reply)
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu_began
        print(f"{name}: {seconds:.2f} s ({cpu:.2f} s of CPU)", flush=True)
        return answer

    timed("the filters", "overview")
    timed("the first list", "list")
    timed("a search", "list", search="genus12", sort="mean")
    timed("a species at once", "species", species="Genus333 s1001")
    timed("gathering the species, in the background", "gathered")
    if is_second_visit:
        return
    for rank, species in SPECIES.items():
        page = timed(f"opening {rank}", "species", species=species)
        photo = {"species": species, "photo": page["photos"][0]["photo_id"]}
        rest = timed("  its groups and counts, which follow", "rest", species=species)
        print(f"  it has {sum(rest['counts'].values()):,} photos")
        timed("  its rejected photos", "species", species=species, show="rejected")
        timed("  excluding a photo", "edit", photo | {"action": "photo"})
        timed("  its new mean", "species", **photo)
        timed("  the list again", "list")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=float, default=10)
    parser.add_argument("--folder", type=Path, help="keep the output here, and reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / output.RECORD).exists():
            generate(folder, int(options.millions * 1e6), 0.15)
        if (folder / exclusion_file.FOLDER).exists():
            parser.error(f"{folder} has exclusions, which this would remove")
        try:
            for is_second_visit in (False, True):
                with serving(folder) as url:
                    time_page(url, is_second_visit)
        finally:
            shutil.rmtree(folder / exclusion_file.FOLDER, ignore_errors=True)
            views_file.write(Store(str(folder)))


if __name__ == "__main__":
    main()
