"""No camera at all: each trigger brings its own pictures."""

import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pickglass.devices.cameras.source import Frame, Source, SourceSettings
from pickglass.errors import PickglassError
from pickglass.io.pictures import picture_from_bytes

NO_PICTURE = PickglassError(
    "this station has no camera, and judges only pictures that are handed in", "send one with the trigger (--picture)"
)


class PushedPicture(NamedTuple):
    """A picture's file, as a caller has sent it."""

    content: bytes
    name: str


class PushSettings(SourceSettings, frozen=True, kw_only=True, tag="push"):
    """The [camera] table of kind "push"."""

    def open(self, base: Path) -> Source:
        return PushSource()


class PushSource:
    """A `Source` that gives the pictures of the trigger that is being served, each once."""

    live = False
    fps = 0.0
    fault = None

    def __init__(self) -> None:
        self._pictures: deque[PushedPicture] = deque()

    def hand_in(self, pictures: Iterable[PushedPicture]) -> None:
        """Those of the next trigger. Any that the last one left are dropped."""
        self._pictures = deque(pictures)

    def frame(self, after: float, timeout: float) -> Frame:
        """The next of them. One that cannot be read has a `problem`."""
        if not self._pictures:
            return Frame(None, time.monotonic(), "", problem=str(NO_PICTURE))
        content, name = self._pictures.popleft()
        try:
            return Frame(picture_from_bytes(content, name), time.monotonic(), name)
        except PickglassError as error:
            return Frame(None, time.monotonic(), name, problem=str(error))

    def close(self) -> None:
        pass
