"""Sockets whose every read draws on one time budget.

An ordinary timeout starts afresh with each byte, so a server that drips never meets it.
"""

import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import certifi

NEXT_ADDRESS_AFTER_S = 4.0
TIMEOUT_SLACK = 0.01
BUFFER_BYTES = 96 * 1024  # a small photo and its headers in one read


class _Meter(threading.local):
    """The request that this thread is making."""

    deadline = 0.0
    received = 0

    def start(self, seconds: float) -> None:
        self.deadline, self.received = time.monotonic() + seconds, 0

    @contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        whole = self.deadline
        self.deadline = min(whole, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = whole

    def left_s(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left


meter = _Meter()


class _MeteredSocket(socket.socket):
    """Saves system calls too: with dozens of threads, each one is a hand-over of the GIL."""

    def settimeout(self, seconds: float | None) -> None:
        current = self.gettimeout()
        if not seconds or not current or abs(seconds - current) > TIMEOUT_SLACK * seconds:
            super().settimeout(seconds)

    def makefile(self, mode: Any = "r", buffering: Any = None, **options: Any) -> Any:
        return super().makefile(mode, buffering or BUFFER_BYTES, **options)

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        self.settimeout(meter.left_s())
        count = super().recv_into(*args, **kwargs)
        meter.received += count
        return count


class _MeteredTlsSocket(_MeteredSocket, ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        self.settimeout(meter.left_s())
        super().do_handshake(block)


def connect(addresses: list[tuple]) -> socket.socket:
    """To the first address that answers."""
    for address in addresses[:-1]:
        try:
            return _connect(address, min(meter.left_s() / 2, NEXT_ADDRESS_AFTER_S))
        except OSError:
            continue
    return _connect(addresses[-1], meter.left_s())


def _connect(address: tuple, timeout_s: float) -> socket.socket:
    made = _MeteredSocket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    try:
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        made.settimeout(timeout_s)
        made.connect(address)
    except BaseException:
        made.close()
        raise
    return made


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities (or SSL_CERT_FILE), and those that `requests` trusts."""
    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where())
    context.sslsocket_class = _MeteredTlsSocket
    return context
