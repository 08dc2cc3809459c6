"""The commands that label photos, and score a model against the labels."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from anglecam_scale import api
from anglecam_scale.cli.options import Exact, Folder, Model, argument, option
from anglecam_scale.cli.terminal import plain_table
from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.sweep.options import ActorName, refuse_options

if TYPE_CHECKING:
    from anglecam_scale.finetuning.evaluation.collar_evaluation import CollarEvaluation
    from anglecam_scale.finetuning.evaluation.evaluation import Evaluation

_SCORE_NAMES = {
    "rmse_deg": "RMSE (°)",
    "constant_rmse_deg": "  of a constant guess",
    "mae_deg": "mean absolute error (°)",
    "bias_deg": "bias (°)",
    "slope": "slope",
    "r2": "r² (squared correlation)",
    "determination": "determination",
    "distance_deg": "distribution distance (°)",
    "constant_distance_deg": "  of a constant guess",
    "weighted_rmse_deg": "RMSE, weighted to the sweep (°)",
    "weighted_bias_deg": "bias, weighted to the sweep (°)",
}
_COLLAR_SCORES = {
    "mae_deg": ("mean absolute error (°)", ".2f"),
    "bias_deg": ("bias (°)", "+.2f"),
    "outlier_share": ("off by more than 8°", ".1%"),
    "cosine_similarity": ("cosine similarity", ".4f"),
}


def _picking(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return option(metavar, help_text, *names, rich_help_panel="Picking from a sweep")


def label(
    folder: Annotated[
        str, argument("FOLDER", "Photos; or, with --purpose or --actor maize, a sweep's --out.")
    ],
    actor: Annotated[
        ActorName, typer.Option(help="With maize, correct a maize sweep's collars.")
    ] = "liad",
    port: Annotated[int, option("N", "On 127.0.0.1; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    purpose: Annotated[
        Literal["calibration", "training", "audit"] | None, _picking("What the labels are for.")
    ] = None,
    out: Annotated[
        Path | None, _picking("For photos and labels. Default: labels/PURPOSE.", metavar="DIR")
    ] = None,
    count: Annotated[
        int | None,
        _picking(
            "Default: 20 for calibration, else 100. For maize, the least confident.", metavar="N"
        ),
    ] = None,
    seed: Annotated[int | None, _picking("For the random choices.", metavar="N")] = None,
    pick_only: Annotated[bool, _picking("Stop before the page.", "--pick-only")] = False,
    photo_base_url: Annotated[str | None, _picking("As for the sweep.", metavar="URL")] = None,
    allow_private_hosts: Annotated[
        bool, _picking("As for the sweep.", "--allow-private-hosts")
    ] = False,
) -> None:
    """Label leaf angles, and correct the screen or maize collars, on a local web page."""
    if actor == "maize":
        refuse_options(actor, purpose=purpose, out=out, seed=seed, pick_only=pick_only)
        hosts = {"photo_base_url": photo_base_url, "allow_private_hosts": allow_private_hosts}
        api.label(folder, port, browser, actor, count=count, **hosts)
        return
    if purpose:
        out = out or Path("labels", purpose)
        photos = api.pick(
            folder, purpose, out, count, seed, photo_base_url, allow_private_hosts
        ).photos
        missing = [photo for photo in photos if not photo.filename]
        print(f"{out} holds {len(photos) - len(missing)} photos for {purpose}.")
        if missing:
            problem = (
                f"{len(missing)} more could not be had ({missing[0].problem!r}). "
                "Run this again to retry them."
            )
            if pick_only or missing == photos:
                raise UnavailableError(problem)
            print(problem)
        folder = str(out)
    elif out or pick_only or photo_base_url or count is not None or seed is not None:
        raise UsageError("To pick from a sweep, add --purpose calibration, training or audit.")
    if not pick_only:
        api.label(folder, port, browser)


def audit(
    folder: Folder,
    labels: Annotated[Path, argument("LABELS", "The folder of `label DIR --purpose audit`.")],
) -> None:
    """Measure the model's error on a labelled audit, and correct the views' means with it."""
    print(_audit_text(api.audit(folder, labels)))


def _audit_text(fit: dict[str, Any]) -> str:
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


def evaluate(
    labels: Annotated[
        str,
        argument(
            "LABELS",
            "A labelled folder, a split CSV or the authors' data set. "
            "For maize, a CSV of manual angles.",
        ),
    ],
    model: Annotated[str | None, option("NAME|PATH", "As for a sweep.")] = None,
    split: Annotated[
        str | None, option("NAME", "A split, or all. Default: a held-out one.")
    ] = None,
    tree: Annotated[Path | None, option("NEWICK", "Test whether errors follow this tree.")] = None,
    out: Annotated[Path | None, option("DIR", "Folder for the plots and JSON.")] = None,
    exact: Exact = False,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
    actor: Annotated[ActorName, typer.Option(help="As for a sweep.")] = "liad",
    photos: Annotated[
        str | None, option("DIR", "For maize: a sweep, or photos. Default: the CSV's folder.")
    ] = None,
    angle: Annotated[
        Literal["stem", "horizontal"] | None,
        typer.Option(help="For maize: what the manual angles are measured from."),
    ] = None,
) -> None:
    """Score a model against labelled photos, beside a constant guess."""
    from anglecam_scale.finetuning.evaluation.evaluation import Evaluation, evaluate

    result = evaluate(
        labels, model, split, tree, out, exact, actor=actor, photos=photos, angle=angle
    )
    if output_format == "json":
        print(result.json())
        return
    hint = f"The plots and every figure are in {out}." if out else "--out DIR adds the plots."
    text = _paragraphs(result) if isinstance(result, Evaluation) else _collar_paragraphs(result)
    print(*text, hint, sep="\n\n")


def _collar_paragraphs(result: "CollarEvaluation") -> list[str]:
    paragraphs = [f"Note: {warning}" for warning in result.warnings]
    for zero, found in result.angles.items():
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in found.not_measured.items())
        noun = "leaves" if any(each.leaf_number for each in found.photos) else "photos"
        paragraphs.append(
            f"{result.model} on {len(found.photos):,} {noun}, angle from the {zero}.\n"
            f"Not measured: {len(found.photos) - found.measured:,}{reasons and f' ({reasons})'}."
        )
        rows = [
            [title, *(format(x, spec) for x in (*found.scores[n], found.constant_scores[n].value))]
            for n, (title, spec) in _COLLAR_SCORES.items()
            if found.measured
        ]
        if rows:
            constant = f"a constant {found.constant_deg:.1f}°"
            paragraphs.append(plain_table(["", "value", "95% from", "to", constant], rows))
    return paragraphs


def _paragraphs(result: "Evaluation") -> list[str]:
    from anglecam_scale.finetuning.evaluation.evaluation import GROUPS

    others = ", ".join(f"{name!r} ({count:,})" for name, count in result.left_out.items())
    heading = f"{result.model} on {len(result.comparison.photos):,} photos, split {result.split!r}."
    scores = [
        [title, *(number if math.isfinite(number) else None for number in result.scores[name])]
        for name, title in _SCORE_NAMES.items()
        if name in result.scores
    ]
    paragraphs = [
        f"{heading} Not scored: {others}." if others else heading,
        *(f"Warning: {warning}" for warning in result.warnings),
        plain_table(["", "value", "95% from", "to"], scores),
    ]
    for table in map(result.comparison.by, GROUPS):
        if len(table) > 1:
            paragraphs.append(plain_table(table.columns, table.rows()))
    if signal := result.signal:
        paragraphs.append(
            f"Errors of {len(signal.genera)} genera ({len(signal.not_in_tree)} not in the tree):\n"
            f"Pagel's λ {signal.pagels_lambda:.3f} (p = {signal.lambda_p:.2g}); "
            f"Moran's I {signal.morans_i:.3f} against {signal.morans_i_expected:.3f} by chance "
            f"(p = {signal.morans_i_p:.2g})."
        )
    return paragraphs


def tilt(model: Model = "anglecam-v2") -> None:
    """Show how a model's error grows with the camera's pitch, on rendered plants."""
    curve = api.tilt_curve(model)
    rows = [
        (
            point.pitch_deg,
            *(f"{score:.1f}" for score in (point.rmse_deg, point.bias_deg, point.shift_deg)),
            point.constant_rmse_deg,
        )
        for point in curve
    ]
    names = ["pitch", "RMSE", "bias", "shift from level", "RMSE of a constant"]
    title = f"Error of the mean angle on {curve[0].plants} rendered plants, with 95% intervals."
    print(f"{title}\nAll in degrees; a negative pitch looks down.\n\n{plain_table(names, rows)}")
