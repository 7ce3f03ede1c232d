"""Plays a folder of pictures in name order, and never skips one."""

import itertools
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
        self._files = itertools.cycle(files) if loop else iter(files)

    def frame(self, after: float, timeout: float) -> Frame:
        file = next(self._files, None)
        if file is None:
            raise Ended
        now = time.monotonic()
        try:
            return Frame(read_picture(file), now, str(file))
        except PickglassError as error:
            return Frame(None, now, str(file), problem=str(error))

    def close(self) -> None:
        pass
