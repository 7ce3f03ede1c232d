"""The web position, which is how far the cloth has travelled: by an encoder, a set speed, or a count of frames."""

from typing import Protocol

import numpy as np

from pickglass.devices.encoder import Encoder
from pickglass.io.pictures import Image
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.stillness import Patches, is_still, patches_of

MIN_COMPARED_MM = 10.0  # frames are compared only when the cloth should have moved this far between them


class WebPosition(Protocol):
    """A way to measure the web position."""

    overruns: int  # grows whenever travel may have gone uncounted

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        """Millimetres so far. Asked once for each frame, in order; `frames` have come since the last, with this one."""

    def close(self) -> None:
        """Releases any pins."""


def open_web_position(settings: RollSettings, live: bool) -> WebPosition:
    """The way that the [roll] table asks for. `live`: the camera is real, so no two frames are equal."""
    if settings.encoder_pin is not None and settings.mm_per_pulse:
        return _ByEncoder(settings.encoder_pin, settings.encoder_pin_b, settings.mm_per_pulse)
    if settings.speed_m_per_min:
        return _BySpeed(settings.speed_m_per_min * 1000 / 60, settings.direction in ("left", "right"), live)
    return _ByFrames(settings.mm_per_frame or 0.0)


class _ByEncoder(Encoder):
    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        return self.travelled(moment)


class _ByFrames:
    overruns = 0

    def __init__(self, step: float) -> None:
        self._step, self._frames = step, 0.0

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        self._frames += frames
        return self._frames * self._step

    def close(self) -> None:
        pass


class _BySpeed:
    """The cloth runs at the set speed, except between two frames that show the same threads."""

    overruns = 0

    def __init__(self, mm_per_s: float, sideways: bool, live: bool) -> None:
        self._mm_per_s, self._sideways, self._live = mm_per_s, sideways, live
        self._position = 0.0  # at `_moment`
        self._moment: float | None = None
        self._patches: Patches | None = None
        self._standing = False

    def at(self, moment: float, pixels: Image | None, frames: float) -> float:
        step = 0.0 if self._moment is None else self._mm_per_s * (moment - self._moment)
        if self._moment is not None and step < MIN_COMPARED_MM:
            return self._position + (0.0 if self._standing else step)
        before, self._patches = self._patches, None if pixels is None else patches_of(pixels, self._sideways)
        self._standing = before is not None and self._patches is not None and self._same(before, self._patches)
        self._position += 0.0 if self._standing else step
        self._moment = moment
        return self._position

    def _same(self, before: Patches, after: Patches) -> bool:
        if self._live and np.array_equal(before.spectra, after.spectra):
            return False  # a sensor always adds noise, so equal frames mean a frozen camera
        return is_still(before, after)

    def close(self) -> None:
        pass
