"""Work on many pictures, on every core, with a progress bar."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from pickglass.process_pool import cores

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)
_nested = ContextVar("nested", default=False)


class Progress(NamedTuple):
    """How far one stage of the work is. The stages depend on the task and the pictures."""

    stage: str
    done: int
    total: int


Listener = Callable[[Progress], object]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Within it, this thread's progress goes to `listener` in place of a bar. What that raises ends the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def each(
    work: Callable[[T], R], items: Sequence[T], title: str, *, logged: bool = True, threads: int | None = None
) -> list[R]:
    """`work` on each item, in order. Threads serve because decoding and the kernels release the GIL.

    Only the outermost call shows its progress.
    """
    silent, listener = _nested.get(), _listener.get()
    if logged and not silent and not sys.stderr.isatty():  # where there can be no bar
        log.info("%s (%d)", title, len(items))
    pool = ThreadPoolExecutor(threads or cores(), initializer=_nested.set, initargs=(True,))
    try:
        if silent or listener is None:
            return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=silent or None))
        listener(Progress(title, 0, len(items)))
        results = []
        for result in pool.map(work, items):
            results.append(result)
            listener(Progress(title, len(results), len(items)))
        return results
    finally:
        pool.shutdown(cancel_futures=True)
