"""The options of `audit`, and what it prints."""

from pathlib import Path
from typing import Annotated, Any

import typer


def audit(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The --out of a sweep.")],
    labels: Annotated[
        Path, typer.Argument(metavar="LABELS", help="The folder of `label DIR --purpose audit`.")
    ],
) -> None:
    """Measure the model's error on a labelled audit, and correct the views' means with it."""
    from anglecam_scale.analysis.audit import audit

    print(_text(audit(folder, labels)))


def _text(fit: dict[str, Any]) -> str:
    lines = [
        "Audit of {model}: {n_photos} of {n_picked} photos labelled, {n_unusable} marked unusable",
        "Bias: {bias_deg:+.1f}° (95% interval {bias_low_deg:+.1f} to {bias_high_deg:+.1f})",
        "Slope: {slope:.2f} (95% interval {slope_low:.2f} to {slope_high:.2f})",
        "RMSE: {rmse_deg:.1f}°, against {constant_rmse_deg:.1f}° for a constant guess; r² {r2:.2f}",
        "The views now have corrected_mean_angle_deg."
        if fit["corrects"]
        else "No means are corrected, because the slope may be zero or less. Label more photos.",
    ]
    return "\n".join(lines).format_map(fit)
