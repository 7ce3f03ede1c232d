"""Work on many pictures in a process for each core, where threads would queue for the GIL."""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar

from pickglass.errors import PickglassError

T = TypeVar("T")
R = TypeVar("R")

MAX_CORES = 8  # each holds a picture
LEAST_ITEMS = 2  # for each process


def cores() -> int:
    """How many cores this process may use, up to MAX_CORES."""
    return min(len(os.sched_getaffinity(0)), MAX_CORES)


def parallel_map(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Like `map`, in forked processes. The caller must be running no other thread, OpenCV's included.

    The items are dealt out round-robin, and each worker answers through a pipe of its own. A full pipe makes the
    worker wait, which bounds the memory, and a closed one ends it, even if this process is killed. The standard
    library's pools do neither, and its `Process` and `Pipe` added 20 to 30 ms to a batch of half a second.
    """
    count = min(cores(), len(items) // LEAST_ITEMS)
    if count <= 1:
        yield from map(work, items)
        return
    workers: dict[int, BinaryIO] = {}
    try:
        for number in range(count):
            reading, writing = os.pipe()
            if not (pid := os.fork()):
                # A reading end that stayed open here would hide the parent's death.
                for inherited in (reading, *(pipe.fileno() for pipe in workers.values())):
                    os.close(inherited)
                _serve(map(work, items[number::count]), writing)
            os.close(writing)
            workers[pid] = os.fdopen(reading, "rb")
        pipes = list(workers.values())
        for number in range(len(items)):
            try:
                result = pickle.load(pipes[number % count])
            except (EOFError, pickle.UnpicklingError) as error:
                raise PickglassError(
                    f"a worker stopped at picture {number + 1} of {len(items)}", "check that there is memory free"
                ) from error
            if isinstance(result, PickglassError):
                raise result
            yield result
    finally:
        for pipe in workers.values():
            pipe.close()
        for pid in workers:
            os.waitpid(pid, 0)


def _serve(results: Iterable[object], writing: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when its pipe does, with no file half written
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            try:
                for result in results:
                    pickle.dump(result, pipe)
                    pipe.flush()
            except PickglassError as error:
                pickle.dump(error, pipe)
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(0)
