"""The public Python functions. Each command is a shell over one of them."""

from anglecam_scale.analysis.query import connect, query
from anglecam_scale.errors import AngleCamError, UnavailableError, UsageError
from anglecam_scale.evaluation.evaluation import evaluate
from anglecam_scale.evaluation.tilt import tilt_curve
from anglecam_scale.labels.picking import pick
from anglecam_scale.labels.server import label
from anglecam_scale.models.predictor import Predictor
from anglecam_scale.sweep.estimate import Estimate
from anglecam_scale.sweep.progress import Status, status
from anglecam_scale.sweep.reporter import Reporter
from anglecam_scale.sweep.run import Summary, sweep

__all__ = [
    "AngleCamError",
    "Estimate",
    "Predictor",
    "Reporter",
    "Status",
    "Summary",
    "UnavailableError",
    "UsageError",
    "connect",
    "evaluate",
    "label",
    "pick",
    "query",
    "status",
    "sweep",
    "tilt_curve",
]
