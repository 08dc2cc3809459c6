"""Work on many files at once, for which reading and decoding release the interpreter."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def in_threads(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    context = copy_context()  # so that warnings reach the caller's reporter
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda item: context.copy().run(work, item), items))
