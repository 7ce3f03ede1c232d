"""Keeps a station's memory near what it holds, rather than near all that any thread ever held."""

import ctypes

# Of pictures that wait to be kept: one colour frame of 1920x1080, three grey ones, or 32 colour ones of 288 px.
PICTURE_QUEUE_BYTES = 8_000_000

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # mallopt(3)


def share_one_heap() -> None:
    """By default glibc gives each thread a heap, and lets each keep the frames that it has freed."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_THRESHOLD, 3 << 19)  # large frames go back at once; the planes of an inspection are used again
    mallopt(_M_TRIM_THRESHOLD, 6 << 20)
