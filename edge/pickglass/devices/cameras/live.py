"""Keeps a real camera running: drains it, holds back stale frames, times it out and opens it again."""

import enum
import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from pickglass.devices.cameras.holding import EveryFrame, NewestFrame
from pickglass.devices.cameras.source import DriverHung, Frame
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

STALL = 2  # s without a frame until the camera is opened again
STALE = 1.0  # s for which a frame may wait in a buffer
UNUSABLE_LIMIT_S = 5.0  # s of frames that cannot be used until the camera is opened again
RETRY = 0.5  # s between attempts to open it
DRIVER_HUNG_S = 30.0  # s inside one call to the driver
_RATE_SAMPLES = 15  # gaps between frames, whose median is taken for the frame period
FIRST_FRAME = 15.0  # s for which a new source waits to learn whether the camera works
TRIGGER_POLL_S = 0.25  # the longest that anything waits for a camera's trigger before it looks round


class RawFrame(NamedTuple):
    """A frame that is still in the driver's buffer."""

    began: float  # no part of it was exposed before this moment of time.monotonic()
    ready: float  # when the driver stamped it, on that clock
    pixels: Callable[[], Image]  # decodes a copy, or raises PickglassError; valid until the next frame
    rejection: PickglassError | None = None  # why it must not be used, as when the exposure is not yet the locked one
    ended: float | None = None  # no part of it was exposed after this moment. None: `ready`
    missed: int | None = None  # frames before it that never came, by the camera's numbers. None: it has none


class Waiting(enum.Enum):
    """Why a driver that is sound has no frame to give."""

    TO_SETTLE = enum.auto()
    FOR_TRIGGER = enum.auto()


# Opens the camera, sets it up, yields every frame and closes it. A fault raises, within STALL seconds of silence.
RawFrames = Generator[RawFrame | Waiting, None, None]


class LiveSource:
    """A `Source` that reads a driver's frames on a thread of its own."""

    live = True
    fps = 0.0

    def __init__(
        self,
        name: str,
        raw_frames: Callable[[], RawFrames],
        *,
        keeps_all: bool = False,
        demand: threading.Event | None = None,
    ) -> None:
        """`keeps_all`: each frame is a part or a stretch of cloth, as when a wire triggers it, so all are given.

        `demand` is set while a frame is waited for, and tells a driver to send its software trigger.
        """
        self._fault: PickglassError | None = None
        self._name = name
        self._raw_frames = raw_frames
        self._keeps_all, self._demand = keeps_all, demand or threading.Event()
        self._held = EveryFrame(name) if keeps_all else NewestFrame()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._has_answered = False
        self._after = -math.inf  # of the frame that is waited for
        self._progress = time.monotonic()
        self._wanted_until = self._progress + FIRST_FRAME
        self._thread = threading.Thread(target=self._supervise, name="camera", daemon=True)
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._has_answered or self._fault, FIRST_FRAME)

    @property
    def fault(self) -> PickglassError | None:
        """The driver's last fault, or that it has gone silent or hung."""
        quiet = time.monotonic() - self._progress
        if quiet > DRIVER_HUNG_S:
            return DriverHung(
                f"the driver of {self._name} has hung", "restart the station, and if need be the computer"
            )
        return self._fault or (no_frame_error(self._name) if quiet > STALL + RETRY else None)

    def frame(self, after: float, timeout: float) -> Frame | None:
        """Waits for a recent frame that was exposed after that moment. No frame is given twice."""
        may_idle = self._keeps_all and after == -math.inf
        with self._changed:
            self._wanted_until, self._after = time.monotonic() + timeout, after
            self._demand.set()
            found = self._changed.wait_for(
                lambda: self._held.take(after, time.monotonic() - STALE) or self._closed.is_set(),
                min(timeout, TRIGGER_POLL_S) if may_idle else timeout,
            )
            self._demand.clear()
        if isinstance(found, Frame):
            return found
        if (fault := self.fault) is None and may_idle:
            return None
        fault = fault or (_not_triggered if self._keeps_all else no_frame_error)(self._name, timeout)
        raise type(fault)(fault.cause, fault.remedy)  # a new one, since each raise adds to a traceback

    def close(self) -> None:
        """Ends the thread, without waiting long for a driver that hangs."""
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        self._thread.join(2 * STALL)

    def _supervise(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(self._raw_frames()) as raw_frames:
                    self._drain(raw_frames)
            except PickglassError as error:
                self._report(type(error)(error.cause, error.remedy))  # without the traceback, which holds the driver
            except Exception as error:  # drivers raise all kinds, and none may end the thread
                cause = f"{self._name} failed: {error.__cause__ or error}"
                self._report(PickglassError(cause, "check its cable, and that no other program is using it"))
            with self._changed:
                self._held.interrupt()
            self._progress = time.monotonic()
            self._closed.wait(RETRY)

    def _drain(self, raw_frames: RawFrames) -> None:
        timing, unusable_since = _GapsInTime(), math.inf
        for raw in raw_frames:
            now = self._progress = time.monotonic()
            if self._closed.is_set():
                return
            if isinstance(raw, Waiting):
                if raw is Waiting.FOR_TRIGGER:
                    unusable_since = math.inf
                    self._report(None)
                continue
            # A triggered camera keeps no pace, so only its own numbers can tell of a frame that never came.
            by_time = 0 if self._keeps_all else timing.missed_before(raw.ready)
            rejection = self._hold(raw, by_time if raw.missed is None else raw.missed, now)
            unusable_since = min(unusable_since, now) if rejection else math.inf
            if rejection and now - unusable_since > UNUSABLE_LIMIT_S:
                raise rejection
            if rejection and now - unusable_since > STALL / 2:
                self._report(rejection)

    def _hold(self, raw: RawFrame, missed: int, now: float) -> PickglassError | None:
        """Makes the frame the next to be given. Returns why it cannot be used."""
        rejection, pixels = raw.rejection or (None if self._keeps_all else self._lateness(now - raw.ready)), None
        # An idle station is spared the decoding, which can take a whole core of a Pi.
        if not rejection and (self._keeps_all or now < self._wanted_until):
            try:
                pixels = raw.pixels()
            except PickglassError as error:
                rejection = PickglassError(error.cause, error.remedy)
        ended = min(now, raw.ready if raw.ended is None else raw.ended)
        problem = str(rejection) if rejection else None
        frame = Frame(pixels, raw.began, self._name, problem=problem, span=max(0.0, ended - raw.began))
        with self._changed:
            self._held.add(frame, raw.ready, missed)
            if not rejection:
                self._fault, self._has_answered = None, True
                if raw.began > self._after:
                    self._demand.clear()
            self._changed.notify_all()
        return rejection

    def _lateness(self, age: float) -> PickglassError | None:
        if age <= STALE:
            return None
        return PickglassError(
            f"the frames of {self._name} come more than {STALE:g} s late",
            "lower its size or rate, and check the load on this computer and its network",
        )

    def _report(self, fault: PickglassError | None) -> None:
        with self._changed:
            self._fault, self._has_answered = fault, True
            self._changed.notify_all()


class _GapsInTime:
    """A hole in the timestamps of a camera that keeps its own pace is frames that the driver had to drop."""

    def __init__(self) -> None:
        self._gaps: deque[float] = deque(maxlen=_RATE_SAMPLES)
        self._previous = math.nan

    def missed_before(self, moment: float) -> int:
        gap, self._previous = moment - self._previous, moment
        if not gap > 0:
            return 0
        periods = round(gap / statistics.median(self._gaps)) if len(self._gaps) == _RATE_SAMPLES else 1
        self._gaps.append(gap)
        return max(0, periods - 1)


def no_frame_error(name: str, seconds: float = STALL) -> PickglassError:
    """The fault of a camera that has given no frame for so long."""
    return PickglassError(f"{name} gave no frame for {seconds:g} s", "check its cable and its power")


def damaged_frame_error(name: str) -> PickglassError:
    """The rejection of a frame that did not arrive whole."""
    return PickglassError(f"a frame of {name} came incomplete", "check its cable, or lower its size or rate")


def _not_triggered(name: str, seconds: float) -> PickglassError:
    return PickglassError(
        f"the trigger input of {name} had no pulse within {seconds:g} s",
        'pulse it after the station\'s own trigger, or set kind = "free" under [trigger] to judge every frame',
    )
