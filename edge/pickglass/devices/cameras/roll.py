"""A camera over a simulated roll of woven cloth, which runs up the picture at a steady speed."""

import functools
import time
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from pickglass.devices.cameras.source import EndOfFrames, Frame, Rate, Source, SourceSettings
from pickglass.io.pictures import Image

MOST_PIXELS = 12_000_000  # of the whole roll, which is woven at the start
_DEFECT_MARGIN = 128  # px around a defect's middle
_ROLLER_LEVEL = 60  # of the smooth ground beside the cloth
_KINDS = ("hole", "stain", "knot", "crease", "stray thread")


class SimulatedRollSettings(SourceSettings, frozen=True, kw_only=True, tag="simulated-roll"):
    """The [camera] table of kind "simulated-roll"."""

    width: Annotated[int, Meta(ge=2 * _DEFECT_MARGIN, le=2048)] = 512
    height: Annotated[int, Meta(ge=2 * _DEFECT_MARGIN, le=2048)] = 256
    length: Annotated[int, Meta(ge=4096)] = 15_000  # px; the first third is good cloth, to teach on
    step: Annotated[int, Meta(ge=1, le=2048)] = 192  # px from one frame to the next
    defects: Annotated[int, Meta(ge=0, le=10)] = 5
    seed: Annotated[int, Meta(ge=0)] = 0
    fps: Rate = 10
    # Cameras with the same `seed` and `roll_width` see one roll, each from its own `left` column.
    roll_width: Annotated[int, Meta(ge=2 * _DEFECT_MARGIN)] | None = None  # px. None: that of the picture
    left: Annotated[int, Meta(ge=-2048, le=100_000)] = 0

    def __post_init__(self) -> None:
        if (self.roll_width or self.width) * self.length > MOST_PIXELS:
            raise ValueError(f"the roll's width times `length` is at most {MOST_PIXELS}")

    def open(self, base: Path) -> Source:
        return SimulatedRollSource(self)


class SimulatedRollSource:
    """A `Source` that slides a window along one long picture of cloth, and adds noise."""

    live = True
    fault = None

    def __init__(self, settings: SimulatedRollSettings) -> None:
        self.fps = settings.fps
        self._rng = np.random.default_rng([settings.seed, abs(settings.left)])
        roll = _woven(settings.seed, settings.roll_width or settings.width, settings.length, settings.defects)
        columns = np.arange(settings.left, settings.left + settings.width)
        self._cloth = np.ascontiguousarray(roll.take(columns, axis=1, mode="clip"))
        self._cloth[:, (columns < 0) | (columns >= roll.shape[1])] = _ROLLER_LEVEL
        self._height = settings.height
        self._rows = iter(range(0, settings.length - settings.height + 1, settings.step))

    def frame(self, after: float, timeout: float) -> Frame:
        """The view `step` pixels further along the roll."""
        now, row = time.monotonic(), next(self._rows, None)
        if row is None:
            raise EndOfFrames
        view = self._cloth[row : row + self._height]
        pixels = cv2.add(view, self._rng.integers(0, 2, view.shape, np.uint8))
        return Frame(np.asarray(pixels, np.uint8), now, f"simulated-roll#{row}")

    def close(self) -> None:
        pass


@functools.lru_cache(1)
def _woven(seed: int, width: int, length: int, defects: int) -> Image:
    from pickglass.simulation import weave

    rng = np.random.default_rng(seed)
    cloth = weave.cloth(rng, width, length)
    for number in range(defects):
        y = length * (defects + 2 * number + 1) // (3 * defects)
        around = cloth[y - _DEFECT_MARGIN : y + _DEFECT_MARGIN]
        place = int(rng.integers(_DEFECT_MARGIN // 2, width - _DEFECT_MARGIN // 2)), _DEFECT_MARGIN
        around[:] = weave.plant(rng, around, _KINDS[number % len(_KINDS)], at=place)[0]
    return cloth
