"""Work on many pictures, on every core, with a progress bar."""

import logging
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from pickglass.forks import cores

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


def each(work: Callable[[T], R], items: Sequence[T], title: str, *, logged: bool = True) -> list[R]:
    """`work` on each item, in order. Threads serve because decoding and the kernels release the GIL."""
    if logged and not sys.stderr.isatty():  # where there can be no bar
        log.info("%s (%d)", title, len(items))
    pool = ThreadPoolExecutor(cores())
    try:
        return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
