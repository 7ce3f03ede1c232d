"""Keeps a real camera running: drains it, holds back stale frames, times it out and opens it again."""

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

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


class RawFrame(NamedTuple):
    """A frame that is still in the driver's buffer."""

    began: float  # no part of it was exposed before this moment of time.monotonic()
    ready: float  # when the driver had it whole, on that clock
    pixels: Callable[[], Image]  # decodes a copy; valid until the next frame
    rejection: PickglassError | None = None  # why it must not be used, as when the exposure is not yet the locked one


# Opens the camera, sets it up, yields every frame and closes it. A fault raises, within STALL seconds of silence.
RawFrames = Generator[RawFrame, None, None]


class LiveSource:
    """A `Source` that reads a driver's frames on a thread of its own, and keeps only the latest."""

    live = True
    fps = 0.0

    def __init__(self, name: str, raw_frames: Callable[[], RawFrames]) -> None:
        self._fault: PickglassError | None = None
        self._name = name
        self._raw_frames = raw_frames
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._latest: tuple[Frame, float] | None = None  # and when it was ready
        self._passed = 0  # frames since the last one taken
        self._taken = False
        self._progress = time.monotonic()
        self._wanted_until = self._progress + FIRST_FRAME
        self._thread = threading.Thread(target=self._supervise, name="camera", daemon=True)
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._latest or self._fault, FIRST_FRAME)

    @property
    def fault(self) -> PickglassError | None:
        """The driver's last fault, or that it has gone silent or hung."""
        quiet = time.monotonic() - self._progress
        if quiet > DRIVER_HUNG_S:
            return DriverHung(
                f"the driver of {self._name} has hung", "restart the station, and if need be the computer"
            )
        return self._fault or (no_frame_error(self._name) if quiet > STALL + RETRY else None)

    def frame(self, after: float, timeout: float) -> Frame:
        """Waits for a recent frame that was exposed after that moment. No frame is given twice."""

        def fresh() -> bool:
            return bool(self._latest and self._latest[0].time > after and self._latest[1] > time.monotonic() - STALE)

        with self._changed:
            self._wanted_until = time.monotonic() + timeout
            self._changed.wait_for(lambda: fresh() or self._closed.is_set(), timeout)
            if self._latest and fresh():
                frame = self._latest[0]._replace(skipped=self._passed - 1 if self._taken else 0)
                self._latest, self._passed, self._taken = None, 0, True
                return frame
        fault = self.fault or no_frame_error(self._name, timeout)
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
            self._progress = time.monotonic()
            self._closed.wait(RETRY)

    def _drain(self, raw_frames: RawFrames) -> None:
        gaps: deque[float] = deque(maxlen=_RATE_SAMPLES)
        previous = usable = math.nan
        for raw in raw_frames:
            now = self._progress = time.monotonic()
            if self._closed.is_set():
                return
            if math.isnan(usable):
                usable = now
            # A hole in the timestamps is frames that the driver had to drop.
            gap, previous = raw.ready - previous, raw.ready
            passed = max(1, round(gap / statistics.median(gaps))) if gap > 0 and len(gaps) == gaps.maxlen else 1
            if gap > 0:
                gaps.append(gap)
            rejection, frame = raw.rejection or self._lateness(now - raw.ready), None
            if not rejection:
                usable = now
                # An idle station is spared the decoding, which can take a whole core of a Pi.
                frame = Frame(raw.pixels(), raw.began, self._name) if now < self._wanted_until else None
            elif now - usable > UNUSABLE_LIMIT_S:
                raise rejection
            elif now - usable > STALL / 2:
                self._report(rejection)
            with self._changed:
                self._passed += passed
                self._latest = frame and (frame, raw.ready)
                self._fault = self._fault if rejection else None
                self._changed.notify_all()

    def _lateness(self, age: float) -> PickglassError | None:
        if age <= STALE:
            return None
        return PickglassError(
            f"the frames of {self._name} come more than {STALE:g} s late",
            "lower its size or rate, and check the load on this computer and its network",
        )

    def _report(self, fault: PickglassError) -> None:
        with self._changed:
            self._fault, self._latest = fault, None
            self._changed.notify_all()


def no_frame_error(name: str, seconds: float = STALL) -> PickglassError:
    """The fault of a camera that has given no frame for so long."""
    return PickglassError(f"{name} gave no frame for {seconds:g} s", "check its cable and its power")
