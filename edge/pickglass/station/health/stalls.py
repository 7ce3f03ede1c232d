"""Notices when the station or its broker stood still, since a trigger may then be older than it looks.

It compares no clocks of different machines.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

BEAT_S = 0.5  # at most
SETTLE_S = 0.2  # at most, after a stall, for what was held up in sockets and pipes to arrive
_FASTEST_BEAT_S = 0.01  # two of Python's default switches between threads
_REMEMBERED = 16


class StallWatch:
    """Measures gaps in a heartbeat. One thread calls `beat`, and any may ask."""

    def __init__(self, tolerance: float = math.inf) -> None:
        """It beats often enough to notice a stall of half the `tolerance`, in seconds."""
        self._period = min(max(tolerance / 4, _FASTEST_BEAT_S), BEAT_S)
        # The last beat, and the stall that still counts after it. They change together.
        self._last: tuple[float, float] | None = None
        self._settled_at = 0.0
        self._stalls: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)  # when each ended, and its length

    def beat(self) -> float:
        """Notes a heartbeat. Returns the seconds until the next is due."""
        now = time.monotonic()
        unsettled = self._last[1] if self._last and now < self._settled_at else 0.0
        if stall := self._silence(now):
            self._stalls.append((now, stall))
            self._settled_at = max(self._settled_at, now + min(stall, SETTLE_S))
        self._last = now, max(stall, unsettled)
        return min(self._period, self._settled_at - now) if now < self._settled_at else self._period

    def rest(self) -> None:
        """Pauses the watch until the next beat, as when the connection is closed."""
        self._last = None

    def delay(self) -> float:
        """For how many seconds something that arrives now may have been held up, by a stall that has not settled."""
        return max(self._silence(time.monotonic()), last[1] if (last := self._last) else 0.0)

    def longest_since(self, moment: float) -> float:
        """The seconds of the longest stall that had not ended by then."""
        return max([self._silence(time.monotonic()), *(stall for end, stall in list(self._stalls) if end > moment)])

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Beats on a thread that does nothing else, and so stalls only with the whole process."""
        done = threading.Event()

        def run() -> None:
            while not done.wait(self.beat()):
                pass
            self.rest()

        threading.Thread(target=run, name="stall watch", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _silence(self, now: float) -> float:
        """A silence of up to two periods is a beat that came late, and counts as 0."""
        last = self._last
        return now - last[0] if last and now - last[0] > 2 * self._period else 0.0
