"""The web position, which is how far the cloth has travelled: by an encoder, a set speed, or a count of frames."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pickglass.devices.encoder import Encoder
from pickglass.io.pictures import Image
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.stillness import Patches, is_still, patches_of

MIN_COMPARED_MM = 10.0  # frames are compared only when the cloth should have moved this far between them
_REMEMBERED_FRAMES = 64  # more than a camera's queue holds


class WebPosition(Protocol):
    """A way to measure the web position."""

    overruns: int  # grows whenever travel may have gone uncounted

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        """Millimetres so far. Asked once for each frame, in order; `frames` have come since the last, with this one."""

    def close(self) -> None:
        """Releases any pins."""


def open_web_positions(settings: RollSettings, live: bool, cameras: int = 1) -> Sequence[WebPosition]:
    """One for each camera, in the way that the [roll] table asks for. They agree, and are for one thread at a time.

    `live`: the cameras are real, so no two frames are equal.
    """
    if settings.encoder_pin is not None and settings.mm_per_pulse:
        return [_ByEncoder(settings.encoder_pin, settings.encoder_pin_b, settings.mm_per_pulse)] * cameras
    if settings.speed_m_per_min:
        line = _SteadyLine(settings.speed_m_per_min * 1000 / 60)
        return [_BySpeed(line, settings.is_sideways, live) for _ in range(cameras)]
    counters = [_ByFrames(settings.mm_per_frame or 0.0) for _ in range(cameras)]
    for counter in counters if live else []:
        counter.others = [other for other in counters if other is not counter]
    return counters


class _ByEncoder(Encoder):
    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        return self.travelled(moment)


class _ByFrames:
    """One wire triggers all the cameras, so one that has lost its count takes another's."""

    overruns = 0

    def __init__(self, step: float) -> None:
        self.others: list[_ByFrames] = []
        self._step, self._frames = step, 0.0
        self._counts: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED_FRAMES)  # a picture's moment, and its count
        self._has_lost_count = False

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        self._frames += frames
        if pixels is None:
            self._has_lost_count = True
        else:
            known = [other for other in self.others if len(other._counts) > 1 and not other._has_lost_count]
            if self._has_lost_count and known:
                self._frames = max(self._frames, known[0]._count_at(moment))
            self._has_lost_count = False
            self._counts.append((moment, self._frames))
        return self._frames * self._step

    def close(self) -> None:
        pass

    def _count_at(self, moment: float) -> float:
        """Of its picture nearest to that moment, or of its next, if that has not been counted yet."""
        (before, _), (last, count) = self._counts[-2], self._counts[-1]
        if moment - last > (last - before) / 2:
            return count + 1
        return min(self._counts, key=lambda entry: abs(entry[0] - moment))[1]


class _SteadyLine:
    """The cloth runs at the set speed, except while every camera that has a picture sees it stand."""

    def __init__(self, mm_per_s: float) -> None:
        self.mm_per_s = mm_per_s
        self._position = 0.0  # at `_moment`
        self._moment: float | None = None
        self._is_standing = False
        self._votes: dict[object, tuple[float, bool]] = {}  # by camera: when it last compared, and whether it stood

    def at(self, moment: float) -> float:
        """The position at a moment near the last comparison."""
        is_running = self._moment is not None and not self._is_standing
        return self._position + (self.mm_per_s * (moment - (self._moment or 0.0)) if is_running else 0.0)

    def note(self, camera: object, since: float, moment: float, stood: bool | None) -> None:
        """What a camera saw between two moments. None: it lacks a picture."""
        self._votes.pop(camera, None)
        if stood is not None:
            self._votes[camera] = moment, stood
        if self._moment is None or moment > self._moment:
            votes = [stood for at, stood in self._votes.values() if at > since]
            self._is_standing = bool(votes) and all(votes)
            self._position, self._moment = self.at(moment), moment


class _BySpeed:
    """One camera's part in a `_SteadyLine`: the cloth stands between two frames that show the same threads."""

    overruns = 0

    def __init__(self, line: _SteadyLine, sideways: bool, live: bool) -> None:
        self._line, self._sideways, self._live = line, sideways, live
        self._moment = -math.inf  # of `_patches`
        self._patches: Patches | None = None

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        if self._line.mm_per_s * (moment - self._moment) >= MIN_COMPARED_MM:
            before, self._patches = self._patches, None if pixels is None else patches_of(pixels, self._sideways)
            stood = None if before is None or self._patches is None else self._same(before, self._patches)
            self._line.note(self, self._moment, moment, stood)
            self._moment = moment
        return self._line.at(moment)

    def _same(self, before: Patches, after: Patches) -> bool:
        if self._live and np.array_equal(before.spectra, after.spectra):
            return False  # a sensor always adds noise, so equal frames mean a frozen camera
        return is_still(before, after)

    def close(self) -> None:
        pass
