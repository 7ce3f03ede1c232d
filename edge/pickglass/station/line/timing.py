"""When each output rises and falls. It has no clock, thread or pin of its own: the caller says what time it is."""

import heapq
import math
from dataclasses import dataclass, field

from pickglass.devices.signals import OutputSettings, Signals
from pickglass.finding import Finding
from pickglass.mqtt.messages import Stop

HEARTBEAT = 0.5  # s between changes
STALL = 2.0  # s without a turn of the inspection loop, after which the station is not ready


@dataclass(order=True)
class TrackedPart:
    """A part, or a free-running frame, between the camera and the ejector."""

    deadline: float
    number: int | None = field(compare=False)  # of its trigger. None: a free-running frame
    may_be_abreast: bool = field(default=False, compare=False)  # of others, so that one pulse would serve them all
    finding: Finding | None = field(default=None, compare=False)
    closed: bool = field(default=False, compare=False)  # its signal has been given, or its moment is gone
    missed: bool = field(default=False, compare=False)


class OutputSchedule:
    """Pass needs a verdict that came in time and a pulse that starts in time. All else is reject, or nothing."""

    def __init__(self, settings: OutputSettings) -> None:
        self._pulse = settings.pulse_ms / 1000
        self._delay = settings.delay_ms / 1000
        self._time_allowed = self._delay or settings.timeout_ms / 1000
        self._in_flight: list[TrackedPart] = []  # a heap
        self._signals = Signals()
        self._pulse_ends = math.inf
        self._stalls_at = math.inf
        self._heartbeat_due = -math.inf

    def beat(self, ready: bool, now: float) -> None:
        """The inspection loop has made a turn."""
        self._stalls_at = now + STALL
        self._signals = self._signals._replace(ready=ready)
        if now >= self._heartbeat_due:
            self._heartbeat_due = now + HEARTBEAT
            self._signals = self._signals._replace(heartbeat=not self._signals.heartbeat)

    def hold(self, stop: Stop | None) -> None:
        """Sets the stop that holds the machine, or none."""
        self._signals = self._signals._replace(stop=stop)

    def track(self, number: int | None, at: float, may_be_abreast: bool = False) -> TrackedPart:
        """Starts the timing of a part that was triggered at `at`. `number` is None for a free-running frame."""
        part = TrackedPart(at + self._time_allowed, number, may_be_abreast)
        heapq.heappush(self._in_flight, part)
        if number is not None:
            self._signals = self._signals._replace(triggers=number)
            if not self._delay:  # the last part's pass must not be read as this one's
                self._signals = self._signals._replace(passed=False, verdict=None, grade=None)
        return part

    def settle(self, part: TrackedPart, finding: Finding, now: float) -> float:
        """Gives a part its verdict. Returns by how many seconds that came too late, or 0."""
        self.signals(now)
        if part.closed:
            return max(now - part.deadline, 1e-6)  # never 0, which means in time
        part.finding = finding
        if not self._delay:
            self._signal(part, now, now)
        return 0.0

    def signals(self, now: float) -> Signals:
        """Advances to `now`, and gives the state of the outputs."""
        while self._in_flight and (self._in_flight[0].closed or self._in_flight[0].deadline <= now):
            part = heapq.heappop(self._in_flight)
            if not part.closed:
                self._signal(part, part.deadline if self._delay else now, now)
        if now >= self._pulse_ends:
            self._pulse_ends = math.inf
            self._signals = self._signals._replace(passed=False, rejected=False)
        if now >= self._stalls_at:
            self._stalls_at = math.inf
            self._signals = self._signals._replace(ready=False, verdict=None, grade=None)
        return self._signals

    @property
    def next_change(self) -> float:
        """When `signals` may next differ, if nothing else happens."""
        return min(self._pulse_ends, self._stalls_at, self._in_flight[0].deadline if self._in_flight else math.inf)

    @property
    def last_pulse_ends(self) -> float:
        """When the parts that have their verdict will all have had their signal."""
        ends = [part.deadline + self._pulse for part in self._in_flight if part.finding and not part.closed]
        return max([*ends, self._pulse_ends if self._pulse_ends < math.inf else -math.inf])

    def _signal(self, part: TrackedPart, start: float, now: float) -> None:
        # A pulse would hit the next part if its time is over or, without a delay, if the next trigger has come.
        too_late = now >= start + self._pulse or (not self._delay and part.number not in (None, self._signals.triggers))
        part.closed, part.missed = True, too_late or part.finding is None
        finding = None if too_late and self._delay else part.finding
        self._signals = self._signals._replace(
            answered=part.number or self._signals.answered,
            verdict=finding.verdict if finding else "invalid",
            grade=finding.grade if finding else None,
            missed=self._signals.missed + part.missed,
        )
        passes = self._signals.verdict == "pass"
        # Frames can follow each other faster than a PLC scans: a good one does not cut a reject short.
        held = (
            passes
            and (part.number is None or part.may_be_abreast)
            and self._signals.rejected
            and now < self._pulse_ends
        )
        if passes and part.may_be_abreast and self._delay:
            held |= any(other.deadline < start + self._pulse and not _may_pass(other) for other in self._in_flight)
        if not too_late and not held:
            self._pulse_ends = start + self._pulse
            self._signals = self._signals._replace(passed=passes, rejected=not passes)


def _may_pass(part: TrackedPart) -> bool:
    return part.finding is not None and part.finding.verdict == "pass"
