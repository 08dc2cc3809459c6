"""Why a photo has no measurement. Each is a value of the column `reason`."""

from enum import StrEnum


class Rejection(StrEnum):
    """The screen's verdicts."""

    NOT_FOLIAGE = "not_foliage"
    HANDLED = "handled"  # held or picked
    LOOKING_DOWN = "looking_down"
    LOOKING_UP = "looking_up"
    TOO_FAR = "too_far"  # single leaves cannot be made out
    TOO_FEW_LEAVES = "too_few_leaves"
    SIDEWAYS = "sideways"  # or upside down
    MIXED = "mixed"  # mixed vegetation


NO_COLLAR = "no_collar"  # the maize actor's one rejection


class Failure(StrEnum):
    EMPTY = "empty"  # no bytes
    TRUNCATED = "truncated"  # pixels are missing or damaged; a missing end marker is no fault
    NOT_AN_IMAGE = "not_an_image"  # also a folder, pipe or device
    TOO_LARGE = "too_large"  # in bytes or pixels
    TOO_SMALL = "too_small"  # in pixels
    DECODER_CRASHED = "decoder_crashed"
    MODEL_CRASHED = "model_crashed"  # for maize
    NOT_FOUND = "not_found"  # 404, 410, or no such file
    FORBIDDEN = "forbidden"  # 401, 402, 403 or 451
    BAD_URL = "bad_url"  # malformed, a loop of redirects, or most other 4xx

    BLOCKED_ADDRESS = "blocked_address"  # private; --allow-private-hosts retries it
    UNREADABLE = "unreadable"  # a disk or object store failed or refused
    MACHINE_FAULT = "machine_fault"  # memory or the GPU
    TIMEOUT = "timeout"  # the deadline passed, or 408
    CONNECTION_ERROR = "connection_error"  # DNS, TLS, a proxy, or a reply cut short
    SERVER_ERROR = "server_error"  # 5xx
    RATE_LIMITED = "rate_limited"  # 429, or a pause of over a minute
    HOST_UNAVAILABLE = "host_unavailable"  # not tried, because the host seems down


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
