"""Plays a folder of pictures in name order, and never skips one."""

import time
from pathlib import Path

from pickglass.devices.cameras.source import Ended, Frame, Rate, Settings, Source
from pickglass.errors import PickglassError
from pickglass.pictures import find_pictures, read_picture


class FolderSettings(Settings, frozen=True, kw_only=True, tag="folder"):
    path: str
    fps: Rate = 20
    loop: bool = True

    def open(self, base: Path) -> Source:
        return Folder(base / self.path, self.fps, self.loop)


class Folder:
    live = False
    fault = None

    def __init__(self, folder: Path, fps: float, loop: bool) -> None:
        if not folder.is_dir():
            raise PickglassError(f"the camera's folder {folder} is not there", "correct `path` under [camera]")
        files = list(find_pictures(folder))
        if not files:
            raise PickglassError(f"{folder} holds no pictures", "put some there, or correct `path` under [camera]")
        self.fps = fps
        self._files, self._loop, self._played = files, loop, 0

    def frame(self, after: float, timeout: float) -> Frame:
        if self._played == len(self._files) and not self._loop:
            raise Ended
        file = self._files[self._played % len(self._files)]
        self._played += 1
        now, last = time.monotonic(), self._played == len(self._files) and not self._loop
        try:
            return Frame(read_picture(file), now, str(file), last=last)
        except PickglassError as error:
            return Frame(None, now, str(file), problem=str(error), last=last)

    def close(self) -> None:
        pass
