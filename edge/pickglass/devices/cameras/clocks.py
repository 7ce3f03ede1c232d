"""A camera's own clock and frame numbers, read against ours."""

import math

CLOCK_DRIFT = 0.001  # the share by which the camera's clock may run slow: ten times that of a poor crystal


class CameraClock:
    """Frames queue on their way, so arrival says little. The one that came soonest after its stamp ties the clocks."""

    def __init__(self) -> None:
        self.offset = math.inf  # s from a stamp to the soonest arrival
        self._last = 0.0

    def soonest_arrival(self, stamp: float, now: float) -> float:
        """When a frame that has come `now` would have come without queueing, on the clock of time.monotonic()."""
        self.offset, self._last = min(self.offset + CLOCK_DRIFT * (now - self._last), now - stamp), now
        return stamp + self.offset


class FrameNumbers:
    """Counts the frames that never came, from numbers that wrap after `modulus` of them."""

    def __init__(self, modulus: int) -> None:
        self._modulus = modulus
        self._last: int | None = None

    def missed_before(self, number: int) -> int | None:
        """None for the first frame, and for one whose number has stood still or gone back."""
        last, self._last = self._last, number
        step = 0 if last is None else (number - last) % self._modulus
        return step - 1 if 0 < step < self._modulus // 2 else None
