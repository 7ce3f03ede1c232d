"""Work on many pictures, on every core, with a progress bar."""

import logging
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from tqdm import tqdm

from pickglass.threads import in_order

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


def each(work: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
    """`work` on each item, in order. Where no terminal can show a bar, the log gets a line."""
    if not sys.stderr.isatty():
        log.info("%s (%d)", title, len(items))
    return list(tqdm(in_order(work, items), title, len(items), leave=False, disable=None))
