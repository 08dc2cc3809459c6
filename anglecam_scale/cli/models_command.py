"""`models`: the registry's commands."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from anglecam_scale.models.registry import Registry

models = typer.Typer(help="List, choose and roll back versions of models.", no_args_is_help=True)
Location = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="A folder or fsspec URL. Default: ANGLECAM_REGISTRY, or your own."
    ),
]
_Name = Annotated[str, typer.Argument(metavar="NAME")]


@models.command("list")
def list_models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None, registry: Location = None
) -> None:
    """Show every version. A star marks the one in use."""
    opened = _opened(registry)
    found = [opened.model(name)] if name else opened.models()
    for model in found:
        for version in model.versions:
            star, label = "*" if version == model.current else " ", f"{model.name}@{version.number}"
            print(f"{star} {label}  {version.sha256[:12]}  {version.created}  {version.note}")
    if not found:
        print(f"{opened.store.url} has no models. `models add` or jobs/retrain.py stores one.")


@models.command()
def add(
    name: _Name,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Whatever --model takes.")],
    registry: Location = None,
) -> None:
    """Store a model as the next version of NAME. `models use` puts it to use."""
    print(f"Stored as {name}@{_opened(registry).add(name, model).number}.")


@models.command()
def use(
    name: _Name,
    version: Annotated[str, typer.Argument(metavar="VERSION")],
    registry: Location = None,
) -> None:
    """Make `--model NAME` mean this version. Running sweeps keep theirs."""
    print(f"{name} is now version {_opened(registry).use(name, version).number}.")


@models.command()
def rollback(name: _Name, registry: Location = None) -> None:
    """Return to the version that was in use before."""
    print(f"{name} is back at version {_opened(registry).rollback(name).number}.")


def _opened(location: str | None) -> "Registry":
    from anglecam_scale.models.registry import Registry

    return Registry(location)
