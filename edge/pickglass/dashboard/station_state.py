"""What is known of one station just now, and the tile that shows it."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from msgspec import Struct

from pickglass.finding import Verdict, cause_of
from pickglass.mqtt.messages import Result, Status

# These are choices, not measurements.
RECENT = 200  # results behind a tile's yield
STRIP = 40  # results that a tile draws
MISSED_STATUSES = 3  # a station is silent after these
LONGEST_SILENCE_S = 60.0  # whatever interval it claims
DEFAULT_INTERVAL_S = 2.0  # between statuses, until one states its own
# A free-running station is stalled after this long, plus this many of its usual intervals, without a result.
STALL_S, STALL_INTERVALS = 15.0, 3
INVALID_STREAK = 10  # invalid results in a row call for attention, even if the station raises no alarm
LONGEST_TEXT = 400
MOST_ALARMS = 10


class LastResult(Struct):
    """What a tile shows of the latest result."""

    seq: int
    verdict: Verdict
    grade: float | None
    label: str | None
    cause: str | None  # of a `review` or an `invalid`, in a few words


class Tile(Struct):
    """A station on the overview page."""

    name: str
    state: str  # the station's own; or stalled, silent, offline or unknown
    live: bool  # it has been heard from lately
    quiet: float | None  # seconds since its last message
    last: LastResult | None
    idle: float | None  # seconds since the last result
    passed: int
    counted: int
    rate: float | None
    recent: list[Verdict]
    alarms: list[str]
    snapshot: int  # changes with the picture; 0: there is none


@dataclass
class StationState:
    """What has been heard from one station. Times are `time.monotonic`, unless they come from the station."""

    name: str
    hidden: bool = False
    last_heard: float | None = None  # a retained message does not count: it may be months old
    absence: str | None = None  # stopped or offline, as `available` said
    status: Status | None = None
    last: Result | None = None
    verdicts: deque[Verdict] = field(default_factory=lambda: deque(maxlen=RECENT))
    times: deque[float] = field(default_factory=lambda: deque(maxlen=STRIP))  # by the station's clock
    clock_ahead: float = field(default_factory=lambda: time.time() - time.monotonic())  # its clock minus ours
    snapshot: bytes = b""
    snapshot_number: int = 0

    def mark_heard(self, now: float) -> None:
        """Notes a message that was not retained, which proves the station alive."""
        self.last_heard, self.absence = now, None

    def update_status(self, status: Status, now: float, *, retained: bool) -> None:
        """Takes a status, and from a fresh one the offset of the station's clock."""
        self.status = status
        if not retained:
            self.mark_heard(now)
            self.clock_ahead = _seconds(status.time) - now

    def add_result(self, result: Result) -> None:
        """Takes the newest result."""
        self.last = result
        self.verdicts.append(result.verdict)
        self.times.append(_seconds(result.time))

    def restore(self, newest_first: Sequence[Result]) -> None:
        """Replaces the recent results with these from the history."""
        self.verdicts.clear()
        self.times.clear()
        for result in reversed(newest_first):
            self.add_result(result)

    def is_live(self, now: float) -> bool:
        """Whether it was heard lately, and has not stopped since."""
        stopped = self.absence or (self.status and self.status.state == "stopped")
        return not stopped and self.last_heard is not None and now - self.last_heard < self._silence_limit()

    def tile(self, now: float, connected_at: float | None) -> Tile:
        """`connected_at` is when the dashboard subscribed; None while the broker is away."""
        live = connected_at is not None and self.is_live(now)
        last, status = self.last, self.status
        idle = max(0.0, now + self.clock_ahead - self.times[-1]) if self.times else None
        alarms = [alarm.message[:LONGEST_TEXT] for alarm in status.alarms[:MOST_ALARMS]] if status else []
        recent = list(self.verdicts)[-STRIP:]
        if live and last and not alarms and recent[-INVALID_STREAK:] == ["invalid"] * INVALID_STREAK:
            alarms.append(_short(last.reason) or "the pictures cannot be judged")
        cause = _short(cause_of(last)) if last and last.reason else None
        return Tile(
            name=self.name,
            state=self._state(now, connected_at, idle),
            live=live,
            quiet=None if self.last_heard is None else round(now - self.last_heard),
            last=LastResult(last.seq, last.verdict, last.grade, _short(last.label), cause) if last else None,
            idle=None if idle is None else round(idle),
            passed=self.verdicts.count("pass"),
            counted=len(self.verdicts),
            rate=status.rate if status else (1 / interval if (interval := self._result_interval()) > 0 else None),
            recent=recent,
            alarms=alarms,
            snapshot=self.snapshot_number,
        )

    def _state(self, now: float, connected_at: float | None, idle: float | None) -> str:
        if connected_at is None:
            return "unknown"
        if self.absence or (self.status and self.status.state == "stopped"):
            return self.absence or "stopped"
        if not self.is_live(now):
            return "unknown" if now - connected_at < self._silence_limit() else "silent"
        if self.status is None:
            return "running"
        overdue = (
            self.status.trigger == "free"
            and idle is not None
            and idle > STALL_S + STALL_INTERVALS * self._result_interval()
        )
        return "stalled" if overdue and self.status.state == "running" else self.status.state

    def _silence_limit(self) -> float:
        interval = self.status.interval_s if self.status else DEFAULT_INTERVAL_S
        return min(MISSED_STATUSES * interval, LONGEST_SILENCE_S)

    def _result_interval(self) -> float:
        """The usual seconds between results: the median, which a stop or a jump of the clock does not move."""
        steps = sorted(later - earlier for earlier, later in pairwise(self.times))
        return max(0.0, steps[(len(steps) - 1) // 2]) if steps else 0.0


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _short(text: str | None) -> str | None:
    return text and text[:LONGEST_TEXT]
