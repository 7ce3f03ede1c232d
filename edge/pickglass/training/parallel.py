"""Work on many pictures, on every core, with a progress bar."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
    """`work` on each item, in order. Threads serve because decoding and the kernels release the GIL."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
