"""Runs the output timing against the clock. It waits for neither the broker, the journal nor the inspection."""

import logging
import math
import threading
import time

from pickglass.devices.signals import OutputPins, OutputSettings, Signals
from pickglass.finding import Finding
from pickglass.mqtt.messages import Stop
from pickglass.station.line.timing import OutputSchedule, TrackedPart

log = logging.getLogger(__name__)

MAX_DRAIN_S = 5.0  # s that a stopping station waits for the parts in flight


class Outputs:
    """Thread-safe. A change is on the pins before the call that caused it returns."""

    def __init__(self, settings: OutputSettings) -> None:
        self.fault: str | None = None
        self._schedule = OutputSchedule(settings)
        self._pins = OutputPins(settings)
        self._changed = threading.Condition()
        self._wakes_at = math.inf
        self._open = True
        self._thread = threading.Thread(target=self._keep_time, name="outputs", daemon=True)
        self._thread.start()

    def beat(self, ready: bool) -> None:
        """Notes a turn of the inspection loop, which drives `ready` and the heartbeat."""
        with self._changed:
            self._schedule.beat(ready and not self.fault, time.monotonic())
            self._update_pins()

    def hold(self, stop: Stop | None) -> None:
        """Shows the stop that holds the machine, or none."""
        with self._changed:
            self._schedule.hold(stop)
            self._update_pins()

    def track(self, number: int | None, at: float, may_be_abreast: bool = False) -> TrackedPart:
        """Starts the timing of a part that was triggered at `at`. See `OutputSchedule.track`."""
        with self._changed:
            part = self._schedule.track(number, at, may_be_abreast)
            self._update_pins()
            return part

    def settle(self, part: TrackedPart, finding: Finding) -> float:
        """Gives a part its verdict. Returns by how many seconds that came too late, or 0."""
        with self._changed:
            now = time.monotonic()
            late = self._schedule.settle(part, finding, now)
            self._update_pins(now)
            return late

    def signals(self) -> Signals:
        """The state of the outputs now."""
        with self._changed:
            return self._update_pins()

    def close(self) -> None:
        """Lowers `ready`, lets the judged parts have their pulses, and releases the pins."""
        self.beat(ready=False)
        with self._changed:
            remaining = self._schedule.last_pulse_ends - time.monotonic()
        time.sleep(min(max(remaining, 0), MAX_DRAIN_S))
        with self._changed:
            self._open = False
            self._changed.notify()
        self._thread.join()
        self._pins.close()

    def _update_pins(self, now: float | None = None) -> Signals:
        signals = self._schedule.signals(now or time.monotonic())
        try:
            if self._open:
                self._pins.show(signals)
        except Exception as error:  # each pin library raises types of its own
            if not self.fault:
                self.fault = f"cannot set the output pins: {error}; check them and restart the station"
                log.error(self.fault)
        if self._schedule.next_change < self._wakes_at:
            self._changed.notify()
        return signals

    def _keep_time(self) -> None:
        with self._changed:
            while self._open:
                self._update_pins()
                self._wakes_at = self._schedule.next_change
                self._changed.wait(min(self._wakes_at - time.monotonic(), threading.TIMEOUT_MAX))
