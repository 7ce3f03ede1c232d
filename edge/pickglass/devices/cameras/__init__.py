"""The kinds of camera, and the `Camera` through which each is used."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from pickglass.devices.cameras.conveyor import SimulatedBeltSettings
from pickglass.devices.cameras.folder import FolderSettings, FolderSource
from pickglass.devices.cameras.genicam import GenicamSettings
from pickglass.devices.cameras.line_scan import LineScanSettings, LineScanSource
from pickglass.devices.cameras.picamera import PicameraSettings
from pickglass.devices.cameras.push import PushedPicture, PushSettings, PushSource
from pickglass.devices.cameras.roll import SimulatedRollSettings
from pickglass.devices.cameras.simulated import SimulatedSettings
from pickglass.devices.cameras.source import DriverHung, EndOfFrames, Frame, SensorSettings, Source
from pickglass.devices.cameras.stream import StreamSettings
from pickglass.devices.cameras.v4l2 import V4l2Settings
from pickglass.devices.lamp import Lamp, LightSettings
from pickglass.errors import PickglassError

__all__ = [
    "Camera",
    "CameraSettings",
    "DriverHung",
    "EndOfFrames",
    "Frame",
    "line_scan_of",
    "open_camera",
    "open_cameras",
]

# A new kind of camera is one module and one entry here.
CameraSettings = (
    FolderSettings
    | GenicamSettings
    | PicameraSettings
    | PushSettings
    | SimulatedSettings
    | SimulatedBeltSettings
    | SimulatedRollSettings
    | StreamSettings
    | V4l2Settings
)

TIMEOUT = 2.0  # s
IDLE = 0.1  # s: the longest that a free run waits for its next turn before the caller may look at its triggers


class Camera:
    """A source of frames, with its pace and its lamp. One thread at a time takes frames; any may close it."""

    def __init__(self, source: Source, lamp: Lamp | None = None) -> None:
        self.live = source.live
        self._source = source
        self.lamp = lamp
        self._period = 1 / source.fps if source.fps else 0.0
        self._due = -math.inf
        self._closed = threading.Event()

    @property
    def fault(self) -> PickglassError | None:
        """What is wrong with the camera now, also while no frame is asked for."""
        cold = self.lamp and time.monotonic() < self.lamp.warm_at
        return self._source.fault or (_warming_up() if cold else None)

    def take(self, after: float | None = None, timeout: float = TIMEOUT) -> Frame | None:
        """The first frame exposed after a moment of time.monotonic(), or without one the next of a free run.

        None means that nothing is wrong and nothing is due yet (a slow `fps`, a lamp that is warming up, a camera
        that waits for its trigger): ask again. A caller that gives `after` never gets None. A fault raises
        PickglassError, and is mended in the background: ask again, too. `DriverHung` cannot be mended, and
        `EndOfFrames` follows the last picture.
        """
        if after is None:
            if not self._wait_until(max(self._due, self.lamp.warm_at if self.lamp else 0), min(timeout, IDLE)):
                return None
            self._due = max(self._due, time.monotonic() - self._period / 2) + self._period
            return self._lit_frame(-math.inf, timeout)
        if self.lamp and not self._wait_until(self.lamp.warm_at, timeout):
            raise _warming_up()
        # Frames that pass between triggers were not wanted, so they were not skipped.
        frame = self._lit_frame(after, timeout)
        return frame and frame._replace(skipped=0)

    def discard_backlog(self, expected: int) -> int:
        """As `FolderSource.discard_backlog`. No other camera keeps a picture waiting for its trigger."""
        with suppress(PickglassError):  # taking the next frame reports it
            return self._source.discard_backlog(expected) if isinstance(self._source, FolderSource) else 0
        return 0

    def hand_in(self, pictures: Sequence[PushedPicture]) -> None:
        """As `PushSource.hand_in`. No trigger brings pictures to another camera."""
        if isinstance(self._source, PushSource):
            self._source.hand_in(pictures)

    def resume(self, runs: Sequence[tuple[float, float]]) -> None:
        """As `FolderSource.resume`. No other camera keeps old pictures."""
        if isinstance(self._source, FolderSource):
            self._source.resume(runs)

    def close(self) -> None:
        """Releases the source, and switches the lamp off."""
        self._closed.set()
        self._source.close()
        if self.lamp:
            self.lamp.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _lit_frame(self, after: float, timeout: float) -> Frame | None:
        if self.lamp is None:
            return self._exposed_after(after, timeout)
        frames = []
        for lamp in range(self.lamp.count):
            with self.lamp.shining(lamp) as since:
                frame = self._exposed_after(max(after, since), timeout)
            if frame is None:
                return None
            frames.append(frame)
        first, last = frames[0], frames[-1]
        if first is last:
            return first
        lost, span = sum(frame.lost for frame in frames), last.latest - first.time
        return first._replace(other_lamps=tuple(frames[1:]), last=last.last, span=span, lost=lost)

    def _exposed_after(self, moment: float, timeout: float) -> Frame | None:
        self._wait_until(moment, math.inf)
        return self._source.frame(moment, timeout)

    def _wait_until(self, moment: float, timeout: float) -> bool:
        wait = moment - time.monotonic()
        return wait <= 0 or (not self._closed.wait(min(wait, timeout)) and wait <= timeout)


def _warming_up() -> PickglassError:
    return PickglassError("the lamp is still warming up", "wait, or shorten `warmup` under [light]")


def line_scan_of(settings: CameraSettings) -> LineScanSettings | None:
    """The [camera.line_scan] table, which only some kinds take."""
    return getattr(settings, "line_scan", None)


def _open_source(settings: CameraSettings, base: Path) -> Source:
    source = settings.open(base)
    if line_scan := line_scan_of(settings):
        return LineScanSource(source, line_scan, source.files() if isinstance(source, FolderSource) else None)
    return source


def open_camera(settings: CameraSettings, base: Path, light: LightSettings | None = None) -> Camera:
    """Raises PickglassError for what only the user can mend. A camera that is merely away is waited for."""
    if light and light.strobe and isinstance(settings, SensorSettings) and not settings.exposure_ms:
        raise PickglassError(
            "a camera cannot find its exposure under a strobed lamp", "give `exposure_ms` under [camera]"
        )
    lamp = Lamp(light) if light else None  # first, so that the camera sets itself up in its light
    try:
        return Camera(_open_source(settings, base), lamp)
    except BaseException:
        if lamp:
            lamp.close()
        raise


def open_cameras(
    stack: ExitStack, each: Sequence[CameraSettings], base: Path, light: LightSettings | None = None
) -> list[Camera]:
    """As `open_camera`, for cameras under one lamp. `stack` closes them."""
    cameras = [stack.enter_context(open_camera(each[0], base, light))]
    for settings in each[1:]:
        cameras.append(stack.enter_context(open_camera(settings, base)))
        cameras[-1].lamp = cameras[0].lamp
    return cameras
