"""A network camera's RTSP stream, or a video file."""

import math
import os
import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
from msgspec import Meta

from pickglass.devices.cameras.live import STALL, Live, Shot, Shots, silence
from pickglass.devices.cameras.source import Ended, Frame, Rate, Settings, Source
from pickglass.devices.cameras.video import decoded, quieten
from pickglass.errors import PickglassError

OPEN_TIMEOUT = 6  # s; opening waits for a key frame
CLOCK_DRIFT = 0.001  # the share by which the camera's clock may run slow
CAUGHT_UP = 0.25  # s in which no frame has come earlier than its timestamp promised
JITTER = 0.02  # s


class StreamSettings(Settings, frozen=True, kw_only=True, tag="stream"):
    url: str | None = None
    path: str | None = None
    colour: bool = True
    latency: Annotated[float, Meta(ge=0, le=1.5)] = 0.5  # s, at most, from exposure to arrival on an idle network
    fps: Rate | None = None  # of a file; by default its own
    loop: bool = True

    def __post_init__(self) -> None:
        if (self.url is None) == (self.path is None):
            raise ValueError("a stream needs either `url` (rtsp://...) or `path` (a video file)")
        # A mistyped address must not be taken for a file, whose name is shown in full, password and all.
        if self.url and re.search("[:@?=]", self.url) and not self.url.startswith(("rtsp://", "rtsps://")):
            raise ValueError("`url` must start with rtsp:// or rtsps://")

    def __repr__(self) -> str:
        return f"StreamSettings({self.name!r})"

    @property
    def name(self) -> str:
        """Without the password, which cameras take before the host, in the path or in the query."""
        return self.path or re.sub(r"://(?:.*@)?([^/?#]*).*", r"://\1", self.url or "", flags=re.DOTALL)

    def open(self, base: Path) -> Source:
        quieten()
        if self.url is None or "://" not in self.url:
            return VideoFile(base / self.name, self)
        # Over UDP a lost packet smears the picture, and nothing says so.
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
        return Live(self.name, partial(_shots, self.url, self))


def _shots(url: str, settings: StreamSettings) -> Shots:
    options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * OPEN_TIMEOUT, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * STALL]
    # Each decoding thread would hold back one more frame.
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [*options, cv2.CAP_PROP_N_THREADS, 1])
    try:
        if not capture.isOpened():
            raise PickglassError(f"cannot open {settings.name}", "check the camera, its address and its password")
        # RTSP queues every frame, so arrival says little. The frame that came soonest after its timestamp
        # ties the camera's clock to ours.
        offset, last, caught_up_at, caught_up = math.inf, time.monotonic(), math.inf, False
        while capture.grab():
            now, stamp = time.monotonic(), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if now - stamp < offset - JITTER:  # still reading what queued up while the stream was opened
                caught_up_at = now + CAUGHT_UP
            offset, last = min(offset + CLOCK_DRIFT * (now - last), now - stamp), now
            caught_up |= now > caught_up_at
            unfit = None if caught_up else _unsteady(settings.name)
            ready = stamp + offset
            yield Shot(ready - settings.latency, ready, partial(decoded, capture, settings.colour), unfit)
        raise silence(settings.name)
    finally:
        capture.release()


def _unsteady(name: str) -> PickglassError:
    return PickglassError(f"{name} sends frames faster than they were taken", "give a video file as `path`")


class VideoFile:
    """Plays like a folder: in order, and never skipping."""

    live = False
    fault = None

    def __init__(self, path: Path, settings: StreamSettings) -> None:
        self._path = path
        self._settings = settings
        self._rewind()
        self.fps = max(0.0, self._capture.get(cv2.CAP_PROP_FPS)) if settings.fps is None else settings.fps

    def frame(self, after: float, timeout: float) -> Frame:
        if self._number and not self._capture.grab():
            if not self._settings.loop:
                raise Ended
            self._rewind()
        self._number += 1
        now = time.monotonic()
        return Frame(decoded(self._capture, self._settings.colour), now, f"{self._path}#{self._number}")

    def close(self) -> None:
        """The capture goes with this object: releasing it here could pull it from under a thread that is reading."""

    def _rewind(self) -> None:
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        if not capture.grab():
            state = "is not a video that can be played" if self._path.exists() else "is not there"
            raise PickglassError(f"{self._path} {state}", "correct `path` under [camera]")
        self._capture, self._number = capture, 0
