"""What the screen's output means."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anglecam_scale.imaging.light import is_infrared
from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.reasons import Rejection

# A row of the screen's output: the score, the pitch, then a logit for each Rejection in order.
SCORE, PITCH, FAULTS = 0, 1, slice(2, None)
PASS_SCORE = 0.5  # training shifts the score so that the chosen threshold falls here
# Past this, the error of a mean angle climbs steeply: see `anglecam-scale tilt`.
MAX_PITCH_DEG = 30.0
_WORSE_THAN_TILT = (Rejection.NOT_FOLIAGE, Rejection.HANDLED, Rejection.SIDEWAYS)


@dataclass(frozen=True)
class Verdict:
    view_score: float
    pitch_deg: float
    modality: str
    rejection: Rejection | None


def verdict(output: NDArray[np.float32], preview: Pixels) -> Verdict:
    fault = list(Rejection)[int(output[FAULTS].argmax())]
    if abs(output[PITCH]) > MAX_PITCH_DEG and fault not in _WORSE_THAN_TILT:
        fault = Rejection.LOOKING_DOWN if output[PITCH] < 0 else Rejection.LOOKING_UP
    return Verdict(
        view_score=float(output[SCORE]),
        pitch_deg=float(output[PITCH]),
        modality=modality_of(preview),
        rejection=None if output[SCORE] >= PASS_SCORE else fault,
    )


def modality_of(preview: Pixels) -> str:
    return "grey" if is_infrared(preview) else "colour"
