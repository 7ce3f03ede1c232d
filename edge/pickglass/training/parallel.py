"""Work on many pictures, on every core, with a progress bar."""

import logging
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

from pickglass.process_pool import cores

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)
_nested = ContextVar("nested", default=False)


def each(
    work: Callable[[T], R], items: Sequence[T], title: str, *, logged: bool = True, threads: int | None = None
) -> list[R]:
    """`work` on each item, in order. Threads serve because decoding and the kernels release the GIL.

    Only the outermost call shows its progress.
    """
    silent = _nested.get()
    if logged and not silent and not sys.stderr.isatty():  # where there can be no bar
        log.info("%s (%d)", title, len(items))
    pool = ThreadPoolExecutor(threads or cores(), initializer=_nested.set, initargs=(True,))
    try:
        return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=silent or None))
    finally:
        pool.shutdown(cancel_futures=True)
