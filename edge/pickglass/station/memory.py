"""Limits the station's resident memory."""

import ctypes

# The most that may wait to be written: one colour frame of 1920x1080, three grey ones, or 32 colour ones of 288 px.
PICTURE_QUEUE_BYTES = 8_000_000

# A larger block goes back to the system when freed. A grey frame of 1920x1080 is just smaller, and so is reused: that
# saves 700 page faults, or an eighth of a defects frame's time, and adds 2 MB to the peak.
_MMAP_THRESHOLD_BYTES = 9 << 18
_TRIM_THRESHOLD_BYTES = 6 << 20  # of free memory that the heap may keep
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # mallopt(3)


def limit_malloc_arenas() -> None:
    """Sets glibc's malloc to one arena. By default each thread's own arena keeps the frames that it has freed."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
