"""The screen behind its gate, which turns away the photos that plainly would not pass."""

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.models.engines import Engine, Outputs
from anglecam_scale.models.verdicts import SCORE


class GatedEngine:
    def __init__(self, gate: Engine, least_score: float, screen: Engine) -> None:
        self.name = f"{screen.name}-gated"
        self._gate, self._least_score, self._screen = gate, least_score, screen

    def __call__(self, photos: Pixels) -> Outputs:
        outputs = self._gate(photos)
        if (hopeful := outputs[:, SCORE] >= self._least_score).any():
            outputs[hopeful] = self._screen(photos[hopeful])
        return outputs
