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

RECENT = 200  # results behind a tile's yield
STRIP = 40  # results that a tile draws
MISSED_STATUSES = 3  # a station is silent after these
LONGEST_SILENCE_S = 60.0  # whatever interval it claims
STALL_S = 15.0  # a free-running station is stalled when its next result is this much later than usual
BLIND = 10  # invalid results in a row call for attention, even if the station raises no alarm
LONGEST_TEXT = 400


class Last(Struct):
    seq: int
    verdict: Verdict
    grade: float | None
    label: str | None
    cause: str | None  # of a `review` or an `invalid`, in a few words


class Tile(Struct):
    name: str
    state: str  # the station's own; or stalled, silent, offline or unknown
    live: bool  # it is heard from
    quiet: float | None  # seconds since it was
    last: Last | None
    idle: float | None  # seconds since the last result
    passed: int
    counted: int
    rate: float | None
    recent: list[Verdict]
    alarms: list[str]
    snapshot: int  # changes with the picture; 0: there is none


@dataclass
class Watched:
    """Times are `time.monotonic`, unless they come from the station."""

    name: str
    hidden: bool = False
    heard: float | None = None  # a retained message does not count: it may be months old
    gone: str | None = None  # stopped or offline, as `available` said
    status: Status | None = None
    last: Result | None = None
    verdicts: deque[Verdict] = field(default_factory=lambda: deque(maxlen=RECENT))
    times: deque[float] = field(default_factory=lambda: deque(maxlen=STRIP))  # by the station's clock
    clock_ahead: float = field(default_factory=lambda: time.time() - time.monotonic())  # the station's, of ours
    snapshot: bytes = b""
    snapshot_number: int = 0

    def hear(self, now: float) -> None:
        self.heard, self.gone = now, None

    def take_status(self, status: Status, now: float, *, retained: bool) -> None:
        self.status = status
        if not retained:
            self.hear(now)
            self.clock_ahead = _seconds(status.time) - now

    def take_result(self, result: Result) -> None:
        self.last = result
        self.verdicts.append(result.verdict)
        self.times.append(_seconds(result.time))

    def restore(self, newest_first: Sequence[Result]) -> None:
        self.verdicts.clear()
        self.times.clear()
        for result in reversed(newest_first):
            self.take_result(result)

    def is_live(self, now: float) -> bool:
        stopped = self.gone or (self.status and self.status.state == "stopped")
        return not stopped and self.heard is not None and now - self.heard < self._patience()

    def tile(self, now: float, connected_at: float | None) -> Tile:
        live = connected_at is not None and self.is_live(now)
        last, status = self.last, self.status
        idle = max(0.0, now + self.clock_ahead - self.times[-1]) if self.times else None
        alarms = [alarm.message[:LONGEST_TEXT] for alarm in status.alarms[:10]] if status else []
        recent = list(self.verdicts)[-STRIP:]
        if live and last and not alarms and recent[-BLIND:] == ["invalid"] * BLIND:
            alarms.append(_short(last.reason) or "the pictures cannot be judged")
        cause = _short(cause_of(last)) if last and last.reason else None
        return Tile(
            name=self.name,
            state=self._state(now, connected_at, idle),
            live=live,
            quiet=None if self.heard is None else round(now - self.heard),
            last=Last(last.seq, last.verdict, last.grade, _short(last.label), cause) if last else None,
            idle=None if idle is None else round(idle),
            passed=self.verdicts.count("pass"),
            counted=len(self.verdicts),
            rate=status.rate if status else (1 / pace if (pace := self._pace()) > 0 else None),
            recent=recent,
            alarms=alarms,
            snapshot=self.snapshot_number,
        )

    def _state(self, now: float, connected_at: float | None, idle: float | None) -> str:
        if connected_at is None:
            return "unknown"
        if self.gone or (self.status and self.status.state == "stopped"):
            return self.gone or "stopped"
        if not self.is_live(now):
            return "unknown" if now - connected_at < self._patience() else "silent"
        if self.status is None:
            return "running"
        overdue = self.status.trigger == "free" and idle is not None and idle > STALL_S + 3 * self._pace()
        return "stalled" if overdue and self.status.state == "running" else self.status.state

    def _patience(self) -> float:
        interval = self.status.interval_s if self.status else 2.0
        return min(MISSED_STATUSES * interval, LONGEST_SILENCE_S)

    def _pace(self) -> float:
        """The usual seconds between results: the median, which a stop or a jump of the clock does not move."""
        steps = sorted(later - earlier for earlier, later in pairwise(self.times))
        return max(0.0, steps[(len(steps) - 1) // 2]) if steps else 0.0


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _short(text: str | None) -> str | None:
    return text and text[:LONGEST_TEXT]
