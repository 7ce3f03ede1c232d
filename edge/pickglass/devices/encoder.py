"""A measuring wheel on GPIO pins: how far the cloth had travelled at a given moment."""

import threading
import time
from collections import deque

from pickglass.devices.pins import claiming, moment_of

REMEMBERED = 20_000  # pulses; a frame is placed long before so many more have come
PIPE_EDGES = 4000  # lgpio drops edges once its pipe is full: 64 kB at 16 bytes each, less a part-filled page
KERNEL_EDGES = 16  # the kernel keeps this many for each line, and drops the oldest, while the process stands still
STALL_S = 0.5  # an edge that is handled this late shows that the process stood still. It is a choice


class Encoder:
    """Counts the cycles of channel A. With channel B it also counts backwards, and a shaking wheel gains nothing."""

    def __init__(self, pin: int, pin_b: int | None, mm_per_pulse: float) -> None:
        import gpiozero

        self.overruns = 0  # edges before which others may have been dropped, so that the count is too low
        self._handled: deque[float] = deque(maxlen=PIPE_EDGES)  # when each of the last edges reached Python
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
        moment = self._note_edge(ticks)
        if bool(level) == self._a:
            return
        self._a = bool(level)
        with self._lock:
            self._history.append((moment, self._edges))
            self._edges += -1 if self._a == self._b else 1  # forwards, A leads B

    def _b_changed(self, ticks: float, level: int) -> None:
        # B's level is tracked from its edges, since its pin may have changed again by the time that A's callback runs.
        self._b = bool(level)
        self._note_edge(ticks)

    def _note_edge(self, ticks: float) -> float:
        """When the edge came. If that was before the nth last edge was handled, n were waiting at once."""
        moment, now, handled = moment_of(self._inputs[0].pin_factory, ticks), time.monotonic(), self._handled
        handled.append(now)
        queue = KERNEL_EDGES if now - moment > STALL_S else PIPE_EDGES
        self.overruns += len(handled) >= queue and moment < handled[-queue]
        return moment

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
