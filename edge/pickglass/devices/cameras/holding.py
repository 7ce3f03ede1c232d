"""What a live camera holds for the station: its newest frame, or every frame in order. Neither is thread-safe."""

import math
import time
from collections import deque

from pickglass.devices.cameras.source import Frame

QUEUE_BYTES = 32_000_000  # of frames that wait. It is a choice: 15 grey frames of 1920x1080
_LEAST_WEIGHT = 16_000  # bytes, so that small frames and gaps cannot queue without end


class NewestFrame:
    """For a camera that keeps its own pace: a frame that was not taken in time is skipped."""

    def __init__(self) -> None:
        self._frame: Frame | None = None
        self._ready = -math.inf
        self._passed = self._lost = 0  # since the last frame that was taken
        self._is_counting = False  # one has been taken

    def add(self, frame: Frame, ready: float, missed: int) -> None:
        """`ready` is when the driver had it, and `missed` frames before it never came."""
        self._frame, self._ready = None if frame.pixels is None else frame, ready
        self._passed += missed + 1
        self._lost += missed + bool(frame.problem)

    def interrupt(self) -> None:
        """The camera has failed, and is to be opened again."""
        self._frame = None

    def take(self, after: float, ready_since: float) -> Frame | None:
        """The frame, if it was exposed and became ready after these moments."""
        frame = self._frame
        if frame is None or frame.time <= after or self._ready <= ready_since:
            return None
        if self._is_counting:
            frame = frame._replace(skipped=self._passed - 1, lost=self._lost)
        self._frame, self._passed, self._lost, self._is_counting = None, 0, 0, True
        return frame


class EveryFrame:
    """For a camera whose every frame matters. A run of frames that cannot be given leaves one with a `problem`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._frames: deque[Frame] = deque()
        self._bytes = 0
        self._has_begun = self._was_interrupted = False

    def add(self, frame: Frame, ready: float, missed: int) -> None:
        """As `NewestFrame.add`. While the camera was away, at least one frame counts as lost."""
        if missed := max(missed, self._was_interrupted):
            self._append(self._gap(frame.time, missed, missed, "never came; check its cable and its trigger's rate"))
        self._has_begun, self._was_interrupted = True, False
        self._append(frame._replace(lost=int(bool(frame.problem))))
        if self._bytes > QUEUE_BYTES and len(self._frames) > 2:
            # Half goes at once, so that the rest is one unbroken run.
            dropped = [self._pop() for _ in range(len(self._frames) // 2)]
            count, lost = sum(each.skipped + 1 for each in dropped), sum(each.lost for each in dropped)
            gap = self._gap(dropped[0].time, count, lost, "came faster than they were judged; slow the line")
            self._frames.appendleft(gap)
            self._bytes += _weight(gap)

    def interrupt(self) -> None:
        """As `NewestFrame.interrupt`. The frames that came before are still given."""
        self._was_interrupted = self._has_begun

    def take(self, after: float, ready_since: float) -> Frame | None:
        """The oldest frame that was exposed after that moment, however long it has waited."""
        if not self._frames or self._frames[-1].time <= after:
            return None
        passed = lost = 0
        while (frame := self._pop()).time <= after:
            passed, lost = passed + frame.skipped + 1, lost + frame.lost
        if after > -math.inf:  # a trigger's frame skips none, but the cloth has moved on by them
            passed, frame = passed + frame.skipped, frame._replace(skipped=0)
        return frame._replace(advance=passed + 1, lost=lost + frame.lost)

    def _gap(self, moment: float, count: int, lost: int, why: str) -> Frame:
        problem = f"{count} of the frames of {self._name} {why}"
        return Frame(None, moment, self._name, count - 1, problem, span=time.monotonic() - moment, lost=lost)

    def _append(self, frame: Frame) -> None:
        self._frames.append(frame)
        self._bytes += _weight(frame)

    def _pop(self) -> Frame:
        self._bytes -= _weight(self._frames[0])
        return self._frames.popleft()


def _weight(frame: Frame) -> int:
    return max(_LEAST_WEIGHT, 0 if frame.pixels is None else frame.pixels.nbytes)
