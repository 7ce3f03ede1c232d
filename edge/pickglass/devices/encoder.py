"""A measuring wheel on GPIO pins: how far the cloth had travelled at a given moment."""

import threading
import time
from collections import deque

from pickglass.devices.pins import claiming

REMEMBERED = 20_000  # pulses; a frame is placed long before so many more have come


class Encoder:
    """Counts the cycles of channel A. With channel B it also counts backwards, and a shaking wheel gains nothing."""

    def __init__(self, pin: int, pin_b: int | None, mm_per_pulse: float) -> None:
        import gpiozero

        self._mm_per_edge = mm_per_pulse / 2
        self._edges = 0
        self._history: deque[tuple[float, int]] = deque(maxlen=2 * REMEMBERED)  # when an edge came, the count before it
        self._lock = threading.Lock()
        self._inputs = []
        try:
            for number in (pin, pin_b):
                if number is not None:
                    with claiming(number, "the encoder"):
                        self._inputs.append(gpiozero.InputDevice(number, pull_up=True))
            self._a = bool(self._inputs[0].pin.state)
            self._b = None if pin_b is None else bool(self._inputs[1].pin.state)
            for device, changed in zip(self._inputs, (self._a_changed, self._b_changed), strict=False):
                device.pin.edges = "both"
                device.pin.when_changed = changed
        except BaseException:
            self.close()
            raise

    def _a_changed(self, ticks: float, level: int) -> None:
        if bool(level) == self._a:
            return
        self._a = bool(level)
        with self._lock:
            self._history.append((time.monotonic(), self._edges))
            self._edges += -1 if self._a == self._b else 1  # forwards, A leads B

    def _b_changed(self, ticks: float, level: int) -> None:
        # B's level is tracked from its edges, since its pin may have changed again by the time that A's callback runs.
        self._b = bool(level)

    def travelled(self, moment: float) -> float:
        """Millimetres since it was opened, at a recent moment of time.monotonic()."""
        with self._lock:
            edges = self._edges
            for when, before in reversed(self._history):
                if when <= moment:
                    break
                edges = before
        return edges * self._mm_per_edge

    def close(self) -> None:
        """Releases the pins."""
        for device in self._inputs:
            device.close()
