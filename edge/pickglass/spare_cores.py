"""Shares the parts of one large frame with cores that are idle, in threads. The kernels release the GIL.

It uses as many cores as OpenCV may, so `cv2.setNumThreads(1)` keeps a frame on one. So does a forked process, since it
is one of a pool. Callers in several threads, such as a station's cameras, each count as a busy core.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import cv2

from pickglass.process_pool import cores

Job = Callable[[], object]

MAX_THREADS = 4  # for one frame: each has its own work space, and more would queue for the GIL
SHARED_FROM = 250_000  # px: for less, waking a thread costs about as much as it saves


class _Cores:
    """The helping threads, and the threads that are at work."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.busy: set[int] = set()
        self.pool = ThreadPoolExecutor(MAX_THREADS - 1, "spare core")

    def stop_helpers(self) -> None:
        """A process must have no other thread when it forks."""
        pool, self.pool = self.pool, ThreadPoolExecutor(MAX_THREADS - 1, "spare core")
        pool.shutdown()

    def work_alone(self) -> None:
        self.most = 1


_cores = _Cores(MAX_THREADS)
os.register_at_fork(before=_cores.stop_helpers, after_in_child=_cores.work_alone)


def bands(rows: int, pixels: int) -> list[slice]:
    """Shares of the rows of a picture of so many pixels: one, if it is small. Each begins at an even row."""
    if pixels < SHARED_FROM:
        return [slice(0, rows)]
    height = -(-rows // (2 * MAX_THREADS)) * 2
    return [slice(top, min(top + height, rows)) for top in range(0, rows, height)]


def run_all(jobs: Sequence[Job], pixels: int) -> None:
    """Runs the jobs for a picture of that size, starting them in order. Once it returns or raises, none is running."""
    if pixels >= SHARED_FROM:
        _share(jobs)
    else:
        for job in jobs:
            job()


def _share(jobs: Sequence[Job]) -> None:
    usable, numbers, busy = min(cores(), cv2.getNumThreads()), count(), _cores.busy

    def work(is_helper: bool) -> None:
        is_nested = (own := threading.get_ident()) in busy
        busy.add(own)
        try:
            while not (is_helper and len(busy) > usable) and (number := next(numbers)) < len(jobs):
                jobs[number]()
        finally:
            if not is_nested:
                busy.discard(own)

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # the interpreter is ending or forking, or it may start no more threads
        for _ in range(min(usable - len(busy - {threading.get_ident()}), _cores.most, len(jobs)) - 1):
            helpers.append(_cores.pool.submit(work, True))
    try:
        work(False)
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
