"""A network camera's RTSP stream, or a video file."""

import itertools
import math
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from pickglass.devices.cameras.clocks import CameraClock
from pickglass.devices.cameras.line_scan import LineScanSettings
from pickglass.devices.cameras.live import STALL, LiveSource, RawFrame, RawFrames, no_frame_error
from pickglass.devices.cameras.source import EndOfFrames, Frame, Rate, Source, SourceSettings
from pickglass.errors import PickglassError

if TYPE_CHECKING:
    from pickglass.devices.cameras.decoding import Decoded

OPEN_TIMEOUT = 6  # s; opening waits for a key frame
CAUGHT_UP = 0.25  # s in which no frame has come earlier than its timestamp promised
JITTER = 0.02  # s


class StreamSettings(SourceSettings, frozen=True, kw_only=True, tag="stream"):
    """The [camera] table of kind "stream"."""

    url: str | None = None
    path: str | None = None
    colour: bool = True
    latency: Annotated[float, Meta(ge=0, le=1.5)] = 0.5  # s, at most, from exposure to arrival on an idle network
    least_latency: Annotated[float, Meta(ge=0, le=1.5)] = 0  # s, at least
    fps: Rate | None = None  # of a file; by default its own
    loop: bool = True
    line_scan: LineScanSettings | None = None  # of a file

    def __post_init__(self) -> None:
        if (self.url is None) == (self.path is None):
            raise ValueError("a stream needs either `url` (rtsp://...) or `path` (a video file)")
        if self.line_scan and self.url:
            raise ValueError("`line_scan` needs a recording, given as `path`")
        if self.least_latency > self.latency:
            raise ValueError("`least_latency` is at most `latency`")
        # A mistyped address must not be taken for a file, whose name is shown in full, password and all.
        if self.url and re.search("[:@?=]", self.url) and not self.url.startswith(("rtsp://", "rtsps://")):
            raise ValueError("`url` must start with rtsp:// or rtsps://")

    def __repr__(self) -> str:
        return f"StreamSettings({self.address!r})"

    @property
    def address(self) -> str:
        """Without the password, which cameras take before the host, in the path or in the query."""
        return self.path or re.sub(r"://(?:.*@)?([^/?#]*).*", r"://\1", self.url or "", flags=re.DOTALL)

    def open(self, base: Path) -> Source:
        try:
            import pickglass.devices.cameras.decoding  # noqa: F401
        except ModuleNotFoundError as error:
            raise PickglassError(
                f"a stream camera needs {error.name}, which is not installed",
                'in the Pickglass source folder, run pip install ".[video]", or sudo systemd/install.sh again',
            ) from error
        if self.url is None or "://" not in self.url:
            return VideoFileSource(base / self.address, self)
        return LiveSource(self.address, partial(_raw_frames, self.url, self))


def _raw_frames(url: str, settings: StreamSettings) -> RawFrames:
    from pickglass.devices.cameras.decoding import MISSING, Log, frames_of, open_video, tells_of_loss

    # Over UDP, every lost packet would cost the frames up to the next key frame.
    # A camera that cannot send fast enough drops packets over TCP too. FFmpeg notices only if it has a reorder queue.
    log: Log = []
    container = open_video(url, (OPEN_TIMEOUT, STALL), log, rtsp_transport="tcp", reorder_queue_size="2")
    if container is None:
        raise PickglassError(f"cannot open {settings.address}", "check the camera, its address and its password")
    with container:
        clock, caught_up_at, caught_up, stamp = CameraClock(), math.inf, False, 0.0
        lacks_reference = tells_of_loss(log)  # of one of the frames that were read while it was opened
        for decoded in frames_of(container):
            now, stamp = time.monotonic(), decoded.time or stamp
            if now - stamp < clock.offset - JITTER:  # still reading what queued up while the stream was opened
                caught_up_at = now + CAUGHT_UP
            ready = clock.soonest_arrival(stamp, now)
            caught_up |= now > caught_up_at
            rejection = None if caught_up else _unsteady(settings.address)
            lacks_reference &= not (caught_up and decoded.frame and decoded.frame.key_frame)
            if problem := decoded.problem or (lacks_reference and MISSING):
                rejection = PickglassError(
                    f"a frame of {settings.address} {problem}", "check its network, or lower its bit rate"
                )
            pixels = partial(decoded.pixels, settings.colour)
            yield RawFrame(ready - settings.latency, ready, pixels, rejection, ready - settings.least_latency)
    raise no_frame_error(settings.address)


def _unsteady(name: str) -> PickglassError:
    return PickglassError(f"{name} sends frames faster than they were taken", "give a video file as `path`")


class VideoFileSource:
    """Plays like a folder: in order, and never skipping. A frame that is not whole has a `problem`."""

    live = False
    fault = None

    def __init__(self, path: Path, settings: StreamSettings) -> None:
        self._path = path
        self._settings = settings
        own_fps = self._rewind()
        self.fps = own_fps if settings.fps is None else settings.fps

    def frame(self, after: float, timeout: float) -> Frame:
        """The video's next frame."""
        while (decoded := next(self._frames, None)) is None:
            if not self._settings.loop:
                raise EndOfFrames
            self._rewind()
        self._number += 1
        now, source = time.monotonic(), f"{self._path}#{self._number}"
        if decoded.problem:
            problem = f"frame {self._number} of {self._path} {decoded.problem}; copy or record the video again"
            return Frame(None, now, source, problem=problem)
        return Frame(decoded.pixels(self._settings.colour), now, source)

    def close(self) -> None:
        """The file goes with this object: closing it here could pull it from under a thread that is reading."""

    def _rewind(self) -> float:
        """Returns the video's own frame rate."""
        from pickglass.devices.cameras.decoding import open_video
        from pickglass.devices.cameras.video_file import frame_rate, frames_of_file

        container = open_video(str(self._path.absolute()))
        fps, frames = (frame_rate(container), frames_of_file(container)) if container else (0.0, iter(()))
        if (first := next(frames, None)) is None:
            state = "is not a video that can be played" if self._path.exists() else "is not there"
            raise PickglassError(f"{self._path} {state}", "correct `path` under [camera]")
        self._frames: Iterator[Decoded] = itertools.chain([first], frames)
        self._number = 0
        return fps
