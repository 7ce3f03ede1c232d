"""What is known of one station just now, and the tile that shows it."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec import Struct

from pickglass.finding import Verdict, cause_of
from pickglass.history.recorder import is_untaught
from pickglass.mqtt.messages import MALFORMED, Result, Status
from pickglass.mqtt.snapshot_tag import tagged_id

# These are choices, not measurements.
RECENT = 200  # results behind a tile's yield
STRIP = 40  # results that a tile draws
MISSED_STATUSES = 3  # a station is silent after these
LONGEST_SILENCE_S = 60.0  # whatever interval it claims
DEFAULT_INTERVAL_S = 2.0  # between statuses, until one states its own
# A free-running station is stalled after this long, plus this many of its usual intervals, without a result.
STALL_S, STALL_INTERVALS = 15.0, 3
# Even if the station raises no alarm, a camera needs attention when so many results in a row do not pass,
# or when no more than that share of its last STRIP do.
STREAK, LOW_YIELD = 10, 0.25
SNAPSHOTS = 3  # that are held: one may come before its result, and a page may still ask for the one before
MOST_CAMERAS = 16
LONGEST_TEXT = 400
MOST_ALARMS = 10
LATENCY_BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_LOOK = "check the product, the camera and the model"


class LastResult(Struct):
    """What a tile shows of the latest result."""

    seq: int
    verdict: Verdict
    grade: float | None
    label: str | None
    cause: str | None  # of a `review` or an `invalid`, in a few words
    camera: str | None


class Notice(Struct):
    """An alarm or a stop."""

    text: str
    camera: str | None = None
    age: int | None = None  # seconds


class Snapshot(NamedTuple):
    """A picture that a station sent unasked."""

    number: int
    result_id: str | None  # None from a station of the first release
    content: bytes


class Latencies(NamedTuple):
    """How long results took from their exposure to the dashboard."""

    counts: tuple[int, ...] = (0,) * (len(LATENCY_BOUNDS_S) + 1)  # up to each bound, and beyond the last
    total_s: float = 0.0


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
    alarms: list[Notice]
    stops: list[Notice]  # those that hold the machine
    snapshot: int  # changes with the picture; 0: there is none
    pictured: LastResult | None  # the snapshot's result, if it names one
    task: str
    model: str | None  # empty: it has none yet. None: it has not said
    cameras: list[str]
    camera_kind: str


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
    by_camera: dict[str | None, deque[Verdict]] = field(default_factory=dict)
    reasons: dict[str | None, str | None] = field(default_factory=dict)  # of each camera's last result
    summaries: deque[tuple[str, LastResult]] = field(default_factory=lambda: deque(maxlen=RECENT))  # with their ids
    snapshots: tuple[Snapshot, ...] = ()  # newest first
    knows_clock: bool = False  # `clock_ahead` comes from a status
    latencies: Latencies = field(default_factory=Latencies)  # replaced whole, so any thread may read it

    def mark_heard(self, now: float) -> None:
        """Notes a message that was not retained, which proves the station alive."""
        self.last_heard, self.absence = now, None

    def update_status(self, status: Status, now: float, *, retained: bool) -> None:
        """Takes a status, and from a fresh one the offset of the station's clock."""
        self.status = status
        if not retained:
            self.mark_heard(now)
            self.clock_ahead, self.knows_clock = _seconds(status.time) - now, True

    def note_arrival(self, result: Result, now: float) -> None:
        """Counts a result's latency by the station's own clock, which need not agree with ours."""
        if self.knows_clock:
            latency, counts = max(0.0, now + self.clock_ahead - _seconds(result.time)), list(self.latencies.counts)
            counts[bisect_left(LATENCY_BOUNDS_S, latency)] += 1
            self.latencies = Latencies(tuple(counts), self.latencies.total_s + latency)

    def add_result(self, result: Result) -> None:
        """Takes the newest result."""
        self.last = result
        self.times.append(_seconds(result.time))
        camera, cause = _short(result.camera), _short(cause_of(result)) if result.reason else None
        summary = LastResult(result.seq, result.verdict, result.grade, _short(result.label), cause, camera)
        self.summaries.append((result.id[:LONGEST_TEXT], summary))
        if is_untaught(result):
            return
        self.verdicts.append(result.verdict)
        if camera not in self.by_camera and len(self.by_camera) < MOST_CAMERAS:
            self.by_camera[camera] = deque(maxlen=STRIP)
        if camera in self.by_camera:
            self.by_camera[camera].append(result.verdict)
            self.reasons[camera] = _short(result.reason)

    def add_snapshot(self, content: bytes) -> None:
        """Takes the newest snapshot. Any thread may read `snapshots` meanwhile."""
        self.snapshots = (Snapshot(time.time_ns() // 1000, tagged_id(content), content), *self.snapshots)[:SNAPSHOTS]

    def snapshot(self, number: int | None = None) -> bytes | None:
        """The one with that number while it is held, or the newest."""
        return next((each.content for each in self.snapshots if number in (None, each.number)), None)

    def restore(self, newest_first: Sequence[Result]) -> None:
        """Replaces the recent results with these from the history."""
        for held in self.verdicts, self.times, self.by_camera, self.summaries:
            held.clear()
        for result in reversed(newest_first):
            self.add_result(result)

    def is_live(self, now: float) -> bool:
        """Whether it was heard lately, and has not stopped since."""
        stopped = self.absence or (self.status and self.status.state == "stopped")
        return not stopped and self.last_heard is not None and now - self.last_heard < self._silence_limit()

    def tile(self, now: float, connected_at: float | None) -> Tile:
        """`connected_at` is when the dashboard subscribed; None while the broker is away."""
        live = connected_at is not None and self.is_live(now)
        status, clock = self.status, now + self.clock_ahead
        idle = max(0.0, clock - self.times[-1]) if self.times else None
        raised, stops = (status.alarms[:MOST_ALARMS], status.stops[:MOST_ALARMS]) if status else ([], [])
        alarms = [Notice(each.message[:LONGEST_TEXT], _short(each.camera), _age(each.since, clock)) for each in raised]
        if live:
            alarms += self._poor_yields(explained={each.camera for each in alarms})
        snapshot, pictured = self._pictured()
        return Tile(
            name=self.name,
            state=self._state(now, connected_at, idle),
            live=live,
            quiet=None if self.last_heard is None else round(now - self.last_heard),
            last=self.summaries[-1][1] if self.summaries else None,
            idle=None if idle is None else round(idle),
            passed=self.verdicts.count("pass"),
            counted=len(self.verdicts),
            rate=status.rate if status else (1 / interval if (interval := self._result_interval()) > 0 else None),
            recent=list(self.verdicts)[-STRIP:],
            alarms=alarms,
            stops=[Notice(each.message[:LONGEST_TEXT], age=_age(each.time, clock)) for each in stops],
            snapshot=snapshot,
            pictured=pictured,
            task=status.task[:LONGEST_TEXT] if status else "",
            model=status.model[:LONGEST_TEXT] if status else None,
            cameras=[name[:LONGEST_TEXT] for name in status.cameras[:MOST_CAMERAS]] if status else [],
            camera_kind=status.camera_kind[:LONGEST_TEXT] if status else "",
        )

    def _pictured(self) -> tuple[int, LastResult | None]:
        """The number of the newest snapshot whose result has come, and that result."""
        for number, result_id, _ in self.snapshots:
            if result_id is None:
                return number, None
            if found := next((each for name, each in reversed(self.summaries) if name == result_id), None):
                return number, found
        return 0, None

    def _poor_yields(self, explained: set[str | None]) -> list[Notice]:
        """`explained` are the cameras that have an alarm, which gives the cause of `invalid` results better."""
        notices = []
        latest = self.summaries[-1][1].camera if self.summaries else None
        in_use: Sequence[str | None] = self.status.cameras if self.status and self.status.cameras else (latest,)
        for camera, verdicts in self.by_camera.items():
            if camera not in in_use or len(verdicts) < STREAK:
                continue
            streak, passed = set(islice(reversed(verdicts), STREAK)), verdicts.count("pass")
            if streak == {"invalid"}:
                if not explained & {None, camera}:
                    notices.append(Notice(self.reasons[camera] or "the pictures cannot be judged", camera))
            elif "pass" not in streak:
                notices.append(Notice(f"none of the last {STREAK} results passed; {_LOOK}", camera))
            elif len(verdicts) == STRIP and passed <= LOW_YIELD * STRIP:
                notices.append(Notice(f"only {passed} of the last {STRIP} results passed; {_LOOK}", camera))
        return notices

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


def _age(since: str, clock: float) -> int | None:
    try:
        return max(0, round(clock - _seconds(since)))
    except MALFORMED:
        return None


def _short(text: str | None) -> str | None:
    return text and text[:LONGEST_TEXT]
