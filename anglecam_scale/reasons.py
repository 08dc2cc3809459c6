"""Why a photo has no measurement. docs/tables.md explains each reason."""

from enum import StrEnum


class Rejection(StrEnum):
    """The screen's verdicts."""

    NOT_FOLIAGE = "not_foliage"
    HANDLED = "handled"
    LOOKING_DOWN = "looking_down"
    LOOKING_UP = "looking_up"
    TOO_FAR = "too_far"
    TOO_FEW_LEAVES = "too_few_leaves"
    SIDEWAYS = "sideways"
    MIXED = "mixed"


NO_COLLAR = "no_collar"  # the maize actor's one rejection


class Failure(StrEnum):
    EMPTY = "empty"
    TRUNCATED = "truncated"
    NOT_AN_IMAGE = "not_an_image"
    TOO_LARGE = "too_large"
    TOO_SMALL = "too_small"
    DECODER_CRASHED = "decoder_crashed"
    MODEL_CRASHED = "model_crashed"
    NOT_FOUND = "not_found"
    FORBIDDEN = "forbidden"
    BAD_URL = "bad_url"

    BLOCKED_ADDRESS = "blocked_address"
    UNREADABLE = "unreadable"
    MACHINE_FAULT = "machine_fault"
    TIMEOUT = "timeout"
    CONNECTION_ERROR = "connection_error"
    SERVER_ERROR = "server_error"
    RATE_LIMITED = "rate_limited"
    HOST_UNAVAILABLE = "host_unavailable"


# A rerun retries these, and a run that leaves any exits with status 1.
PASSING = frozenset(
    {
        Failure.UNREADABLE,
        Failure.MACHINE_FAULT,
        Failure.TIMEOUT,
        Failure.CONNECTION_ERROR,
        Failure.SERVER_ERROR,
        Failure.RATE_LIMITED,
        Failure.HOST_UNAVAILABLE,
    }
)


class PhotoError(Exception):
    """One photo failed. It becomes a `failed` row and never stops a sweep."""

    def __init__(self, reason: Failure, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
