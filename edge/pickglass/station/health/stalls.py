"""Notices when the station or its broker stood still, since a trigger may then be older than it looks.

It compares no clocks of different machines.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

BEAT_S = 0.5
SETTLE_S = 0.2  # after a stall, for what was held up in sockets and pipes to arrive
_NOTICE_S = 2 * BEAT_S  # a shorter silence is a beat that came late
_REMEMBERED = 16


class StallWatch:
    """Measures gaps in a heartbeat. One thread calls `beat`, and any may ask."""

    def __init__(self) -> None:
        # The last beat, and the stall that it ended. They change together.
        self._last: tuple[float, float] | None = None
        self._stalls: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)  # when each ended, and its length

    def beat(self) -> float:
        """Notes a heartbeat. Returns the seconds until the next is due."""
        now = time.monotonic()
        if stall := self._silence(now):
            self._stalls.append((now, stall))
        self._last = now, stall
        return SETTLE_S if stall else BEAT_S

    def rest(self) -> None:
        """Pauses the watch until the next beat, as when the connection is closed."""
        self._last = None

    def delay(self) -> float:
        """For how many seconds something that arrives now may have been held up. A stall counts until a timely beat."""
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
        last = self._last
        return now - last[0] if last and now - last[0] > _NOTICE_S else 0.0
