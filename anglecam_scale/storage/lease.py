"""One writer at a time: a file lock on a disk, a lease with a heartbeat on an object store.

The lease needs no clocks to agree, and a run that was taken over fails at its next write. Only S3
writes it conditionally. On other stores, two reruns that take over at one instant can both start,
until one of them writes. Object stores replace a file atomically, and SFTP does not.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from anglecam_scale.errors import AngleCamError, UsageError
from anglecam_scale.storage.filesystems import is_s3
from anglecam_scale.storage.store import LOCK, TEMPORARY, WRITER, Store
from anglecam_scale.storage.url_secrets import without_secrets

LOCK_WAIT_S = 1.0  # for a process that was killed a moment ago
HEARTBEAT_S = 2.0
LEASE_S = 15.0
TURN_WAIT_S = 60.0


class _TakenError(UsageError):
    pass


@contextmanager
def in_turn(store: Store) -> Iterator[None]:
    """`sole_writer`, for a store that others hold only for a moment."""
    deadline = time.monotonic() + TURN_WAIT_S
    with ExitStack() as held:
        while store.writer_token is None:
            try:
                held.enter_context(sole_writer(store))
            except _TakenError:
                if time.monotonic() > deadline:
                    raise
        yield


@contextmanager
def sole_writer(store: Store) -> Iterator[None]:
    """Raises UsageError if a live run holds the store. Clears what dead ones left half written."""
    token = uuid.uuid4().hex
    since = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    claim = f"{token}\nprocess {os.getpid()} on {socket.gethostname()} (since {since})\n"
    with _locked(store, claim) if store.is_local else _Lease(store, token, claim).held():
        store.writer_token = token
        try:
            yield
        finally:
            store.writer_token = None


def _taken(store: Store) -> UsageError:
    return _TakenError(
        f"{without_secrets(store.url)} is being written by {store.writer()[1] or 'another run'}.\n"
        "Wait for that run, stop it, or choose another output."
    )


@contextmanager
def _locked(store: Store, claim: str) -> Iterator[None]:
    lock = FileLock(store.path(LOCK))
    with store.explained("write"):
        try:
            lock.acquire(timeout=LOCK_WAIT_S)
        except Timeout:
            raise _taken(store) from None
    try:
        _clear_unfinished_files(store)
        store.write(WRITER, claim.encode())
        yield
    finally:
        with suppress(OSError):
            Path(store.path(WRITER)).unlink()
        lock.release()


def _clear_unfinished_files(store: Store) -> None:
    """By name, since the folder may yet turn out to be a user's, with a `.tmp` of their own."""
    with suppress(OSError):
        for file in Path(store.path(TEMPORARY)).glob("[0-9a-f]" * len(uuid.uuid4().hex)):
            file.unlink()


class _Lease:
    """The holder keeps changing one object. Whoever sees it stay the same for LEASE_S takes over.

    Each side times only itself, so no two clocks need agree.
    """

    def __init__(self, store: Store, token: str, claim: str) -> None:
        self.store, self.token, self.claim = store, token, claim
        self.path = store.path(WRITER)

    @contextmanager
    def held(self) -> Iterator[None]:
        took_over = self._acquire()
        ended = threading.Event()
        heart = threading.Thread(target=self._beat, args=(ended,), name="lease", daemon=True)
        heart.start()
        try:
            # Only a dead writer leaves any. Others under this prefix are someone else's.
            if took_over:
                self._abort_unfinished_uploads()
            yield
        finally:
            ended.set()
            heart.join()
            # A lease that cannot be given back runs out by itself.
            with suppress(AngleCamError), self.store.explained("write"):
                if self._is_ours():
                    self.store.fs.rm_file(self.path)

    def _acquire(self) -> bool:
        """Whether the lease was taken from a dead writer."""
        version = first = self._version()
        expiry = time.monotonic() + LEASE_S
        while version is not None and time.monotonic() < expiry:
            time.sleep(HEARTBEAT_S / 4)
            version = self._version()
            if version not in (first, None):
                raise _taken(self.store)
        try:
            self._replace(version)
        except AngleCamError:
            # Stores word a failed condition in many ways, and a retried PUT can lose to itself.
            if self._version() == version:
                raise
        if not self._is_ours():
            raise _taken(self.store)
        return version is not None

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(AngleCamError):  # an outage: the lease is ours until someone takes it
                version = self._version()
                if not self._is_ours():
                    return
                self._replace(version)

    def _is_ours(self) -> bool:
        return self.store.writer()[0] == self.token

    def _version(self) -> str | None:
        with suppress(FileNotFoundError), self.store.explained("read"):
            if is_s3(self.store.url):
                return self.store.fs.info(self.path)["ETag"]
            return self.store.read(WRITER).hex()
        return None

    def _replace(self, version: str | None) -> None:
        if version is None:
            condition = {"mode": "create"}
        else:
            condition = {"IfMatch": version} if is_s3(self.store.url) else {}
        with self.store.explained("write"):
            self.store.fs.pipe_file(self.path, f"{self.claim}{uuid.uuid4()}".encode(), **condition)

    def _abort_unfinished_uploads(self) -> None:
        """S3 hides them from listings but bills for them. Not every role may abort them."""
        if not is_s3(self.store.url):
            return
        fs = self.store.fs
        bucket, _, prefix = self.path.removesuffix(WRITER).partition("/")
        with suppress(AngleCamError), self.store.explained("write"):
            found = fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
            for upload in found.get("Uploads", []):
                key, upload_id = upload["Key"], upload["UploadId"]
                fs.call_s3("abort_multipart_upload", Bucket=bucket, Key=key, UploadId=upload_id)
