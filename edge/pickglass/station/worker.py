"""A thread for work that must never hold up inspection."""

import logging
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

log = logging.getLogger(__name__)

BACKGROUND = 10  # niceness: a tenth of a contested core, and all of an idle one


class Worker:
    """Runs jobs in order, from a queue of bounded weight. It never blocks the caller, and logs a job that raises."""

    def __init__(self, name: str, capacity: int, niceness: int = 0) -> None:
        self._capacity = capacity
        self._load = 0
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[tuple[Callable[[], object], int] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, args=(niceness,), name=name, daemon=True)
        self._thread.start()

    def offer(self, job: Callable[[], object], weight: int = 1) -> bool:
        """False if the unfinished jobs would weigh more than the capacity. An idle worker takes any."""
        with self._lock:
            if self._load and self._load + weight > self._capacity:
                return False
            self._load += weight
        self._jobs.put((job, weight))
        return True

    def close(self, timeout: float = 5.0) -> None:
        """Finishes the jobs in hand."""
        self._jobs.put(None)
        self._thread.join(timeout)

    def _work(self, niceness: int) -> None:
        if niceness:
            os.nice(niceness)  # on Linux, of this thread alone
        while entry := self._jobs.get():
            job, weight = entry
            try:
                job()
            except Exception:
                log.exception("%s failed", self._thread.name)
            with self._lock:
                self._load -= weight
            del entry, job  # or its picture would stay in memory until the next job
