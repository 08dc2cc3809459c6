"""The options of `evaluate`, and its result as text."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from anglecam_scale.cli.answers import plain_table

if TYPE_CHECKING:
    from anglecam_scale.evaluation.evaluation import Evaluation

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


def evaluate(
    labels: Annotated[
        str,
        typer.Argument(
            metavar="LABELS", help="A labelled folder, a split CSV or the authors' data set."
        ),
    ],
    model: Annotated[
        str, typer.Option(help="As for a sweep.", metavar="NAME|PATH")
    ] = "anglecam-v2",
    split: Annotated[
        str | None, typer.Option(help="A split, or all. Default: a held-out one.", metavar="NAME")
    ] = None,
    tree: Annotated[
        Path | None, typer.Option(help="Test whether errors follow this tree.", metavar="NEWICK")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the plots and JSON.", metavar="DIR")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Float32 throughout.")] = False,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Score a model against labelled photos, beside a constant guess."""
    from anglecam_scale.evaluation.evaluation import evaluate

    result = evaluate(labels, model, split, tree, out, exact)
    if output_format == "json":
        print(result.json())
        return
    hint = f"The plots and every figure are in {out}." if out else "--out DIR adds the plots."
    print(*_paragraphs(result), hint, sep="\n\n")


def _paragraphs(result: "Evaluation") -> list[str]:
    from anglecam_scale.evaluation.evaluation import GROUPS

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
