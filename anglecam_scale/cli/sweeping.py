"""The commands that run a sweep, and show how far it is."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args

import typer

from anglecam_scale import api
from anglecam_scale.cli.options import Folder, argument, option
from anglecam_scale.cli.terminal import progress_bar
from anglecam_scale.sweep.options import RUN, Flag, SweepOptions


def _shown(name: str, flag: Flag) -> Any:
    names = filter(None, (f"--{name.replace('_', '-')}", flag.also))
    return option(flag.metavar, flag.help, *names, rich_help_panel=flag.panel, show_default=False)


def _with_sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a signature, so each of SweepOptions takes the place of `**options` in it."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for name, hint in SweepOptions.__annotations__.items():
        accepted, flag = get_args(hint)
        kinds = get_args(accepted)
        text = list[str] if Sequence[str] in kinds else str
        kind: Any = kinds[0] if kinds[0] in (bool, int, float) else text
        annotation = Annotated[kind | None, _shown(name, flag)]
        parameters.append(parameters[-1].replace(name=name, annotation=annotation))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


@_with_sweep_options
def sweep(
    context: typer.Context,
    source: Annotated[
        list[str] | None,
        argument(
            "[SOURCE]...",
            "A photo, a folder, a manifest, an iNaturalist export or open data, a Darwin Core "
            "Archive, an earlier output, or inat, inat-api, gbif or gbif-download (a folder of "
            "such a name is ./inat). Without one, the rendered sample.",
        ),
    ] = None,
    out: Annotated[
        str | None, _shown("out", Flag(RUN, "Folder or s3:// URL for results.", "DIR"))
    ] = None,
    config: Annotated[
        str | None, _shown("config", Flag(RUN, "TOML with these names.", "FILE"))
    ] = None,
    dry_run: Annotated[
        bool | None, _shown("dry_run", Flag(RUN, "Estimate, and fetch no photo."))
    ] = None,
    **options: Any,
) -> None:
    """Screen photos, measure the usable ones and write Parquet. Run it again to resume."""
    from anglecam_scale.cli import summaries

    options |= {"source": source, "out": out, "config": config, "dry_run": dry_run}
    if context.obj:  # a job script's own defaults
        context.obj(options)
    with progress_bar():
        result = api.sweep(**options)
    if not isinstance(result, api.Summary):
        print(summaries.estimate_text(result))
        return
    print(summaries.summary_text(result))
    raise typer.Exit(1 if result.status.left else 0)


def status(folder: Folder) -> None:
    """Show a sweep's progress, and what a rerun would do."""
    from anglecam_scale.cli import summaries

    print(summaries.status_text(api.status(folder)))
