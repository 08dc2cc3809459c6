"""Commands serve both actors, and some of their options only one."""

from typing import Any

from anglecam_scale.errors import UsageError


def is_maize(actor: str) -> bool:
    if actor not in ("liad", "maize"):
        raise UsageError(f"The actor cannot be {actor!r}: give liad or maize.")
    return actor == "maize"


def refuse_options(actor: str, **options: Any) -> None:
    """None and False mean that an option was not given."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if given:
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in given)
        other = "liad" if actor == "maize" else "maize"
        raise UsageError(
            f"--actor {actor} has no use for {flags}. Leave that out, or give --actor {other}."
        )
