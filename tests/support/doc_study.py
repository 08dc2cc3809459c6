"""An iNaturalist for the worked study, whose oaks are the rendered sample's photos."""

import csv
import json
from pathlib import Path

from labelled import leaves_at
from mock_inat import MockInat, observation
from outputs import REJECTED, measured

from anglecam_scale.labels import targets
from anglecam_scale.labels.label_files import write_leaves
from anglecam_scale.locations import SAMPLE
from anglecam_scale.models.weight_cache import sha256

TRUTH = {x["photo_id"]: x for x in csv.DictReader((SAMPLE / "truth.csv").read_text().splitlines())}


def inaturalist():
    """One handler for the API and for the photos' host."""
    api = MockInat(
        observation(int(name), user={"login": f"ada{n % 7}"}, observed_on=f"2024-0{5 + n % 2}-15")
        for n, name in enumerate(TRUTH)
    )

    def answer(request):
        if request.path.startswith("/photos/"):
            return _file(request.path.split("/")[2]).read_bytes()
        return api(request)

    return answer


def planted_result(photo_id):
    """A model that reads 5° too steep."""
    seen = {"view_score": 0.9, "pitch_deg": 0, "sha256": sha256(_file(photo_id))}
    if TRUTH[photo_id]["label"] != "usable":
        return seen | REJECTED
    angle = _angle(photo_id) + 5
    return seen | measured(angle) | {"liad": targets.liads(_around(angle))[0].tolist()}


def label_truly(folder):
    for pick in json.loads(Path(folder, "picks.json").read_text())["photos"]:
        write_leaves(Path(folder, pick["filename"]), leaves_at(_around(_angle(pick["photo_id"]))))


def _file(photo_id):
    return SAMPLE / "photos" / photo_id / "medium.jpg"


def _angle(photo_id):
    return float(TRUTH[photo_id]["mean_angle_deg"])


def _around(angle):
    return [angle - 3, angle, angle + 3]
