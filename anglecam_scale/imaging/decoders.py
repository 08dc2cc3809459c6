"""Runs decoders within bounds on memory, and apart from this process when one may crash."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from anglecam_scale.imaging.decode import Decoded, Reader
from anglecam_scale.reasons import Failure, PhotoError


class Decoders:
    def __init__(self, at_once: int) -> None:
        self._turns = threading.Semaphore(at_once)
        self._quarantine: ProcessPoolExecutor | None = None
        self._quarantine_turn = threading.Lock()

    def run(self, read: Reader, data: bytes, suspect: bool) -> Decoded:
        """A suspect is decoded in a process of its own, whose crash costs only that photo."""
        if not suspect:
            with self._turns:
                return read(data)
        with self._quarantine_turn:
            # Twice, because the process may have been killed for another reason.
            for _ in range(2):
                spawn = multiprocessing.get_context("spawn")
                self._quarantine = self._quarantine or ProcessPoolExecutor(1, spawn)
                try:
                    return self._quarantine.submit(read, data).result()
                except BrokenProcessPool:
                    self._quarantine = None
        raise PhotoError(Failure.DECODER_CRASHED, "the decoder's process died on this file")
