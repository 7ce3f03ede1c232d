"""Timing beside a peer, and printing the rows of a table."""

import os
import statistics
import time
from contextlib import contextmanager
from pathlib import Path

import cv2

SKIPPED = "skipped "  # opens the line that tells of a missing set


def data_set(name):
    """The folder of a benchmark set, or None after saying why it is skipped."""
    root = os.environ.get("PICKGLASS_DATA")
    if root and (Path(root) / name).exists():
        return Path(root) / name
    print(f"{SKIPPED}{name}: set PICKGLASS_DATA to the folder of the benchmark sets")
    return None


@contextmanager
def one_core():
    cores, threads = os.sched_getaffinity(0), cv2.getNumThreads()
    os.sched_setaffinity(0, {max(cores)})
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        cv2.setNumThreads(threads)


def race(*runners, rounds=9, seconds=0.03):
    """The median CPU seconds of a call of each, taken in turn on one core."""
    times = [[] for _ in runners]
    with one_core():
        for run in runners:
            run()
        for _ in range(rounds):
            for run, laps in zip(runners, times, strict=True):
                calls, start = 0, time.process_time()
                while (spent := time.process_time() - start) < seconds or not calls:
                    run()
                    calls += 1
                laps.append(spent / calls)
    return [statistics.median(laps) for laps in times]


def duration(seconds):
    unit, size = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("us", 1e-6))
    return f"{seconds / size:.3g} {unit}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def versus(path, ours, peer, target="", **options):
    """Prints a row for header("path", "ours", "peer", "ratio", "target")."""
    our_time, peer_time = race(ours, peer, **options)
    row(path, duration(our_time), duration(peer_time), f"{peer_time / our_time:.1f}x", target)
