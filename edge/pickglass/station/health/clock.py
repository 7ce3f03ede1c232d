"""Whether the time of day can be believed. Order comes from `seq`, and durations from the monotonic clock."""

import ctypes
from pathlib import Path

_TIMESYNCD_MARK = Path("/run/systemd/timesync/synchronized")
_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_TIMEX_BYTES = 512  # more than struct timex needs on any machine; all zeros only reads


def is_synchronised() -> bool:
    """True if systemd-timesyncd, or any time service that tells the kernel, has set the clock."""
    timex = ctypes.create_string_buffer(_TIMEX_BYTES)
    return _TIMESYNCD_MARK.exists() or 0 <= ctypes.CDLL(None).adjtimex(timex) < _TIME_ERROR
