"""Errors that are shown to the user as a message, with no traceback."""


class AngleCamError(Exception):
    """Its message names the cause and the way out, in a line or two."""

    exit_status = 1


class UsageError(AngleCamError):
    """The call or its input is wrong: running it again unchanged will not help."""

    exit_status = 2


class UnavailableError(AngleCamError):
    """A host, a store or the disk failed: a rerun may succeed."""
