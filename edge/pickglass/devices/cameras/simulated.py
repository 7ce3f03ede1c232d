"""A camera that looks at simulated cloth, and can develop a fault."""

import time
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from pickglass.devices.cameras.source import Ended, Frame, Rate, Settings, Side, Source
from pickglass.pictures import Image

Count = Annotated[int, Meta(ge=0)]
Grade = Annotated[float, Meta(ge=1, le=5)]

POOL_BYTES = 12_000_000
GRAIN_SHIFTS = 65_521  # a prime, so that a specimen meets the same noise again only after that many showings


class SimulatedSettings(Settings, frozen=True, kw_only=True, tag="simulated"):
    fabric: str = "jersey"
    grades: Annotated[tuple[Grade, ...], Meta(min_length=1, max_length=1000)] = (5, 4, 5, 3, 4, 2, 5, 1)
    width: Side = 288
    height: Side = 288
    seed: Count = 0
    fps: Rate = 10
    frames: Count = 0  # it ends after this many. 0: never

    def open(self, base: Path) -> Source:
        return Simulated(self)


class Simulated:
    """Drawing is slow, so it draws a pool of specimens as they are first needed, and shows each under new noise."""

    live = True

    def __init__(self, settings: SimulatedSettings) -> None:
        self.fps = settings.fps
        self._settings = settings
        self._number = 0
        self._pool: dict[int, Image] = {}
        size = 3 * settings.width * settings.height
        self._specimens = len(settings.grades) * max(1, min(48, POOL_BYTES // size) // len(settings.grades))
        self._grain = np.random.default_rng(settings.seed).integers(0, 2, size + GRAIN_SHIFTS, np.uint8)

    def frame(self, after: float, timeout: float) -> Frame:
        from pickglass.devices.knit import FABRICS, draw_knit

        settings, number, now = self._settings, self._number, time.monotonic()
        if number == settings.frames > 0:
            raise Ended
        self._number += 1
        specimen = number % self._specimens
        if specimen not in self._pool:
            grade = settings.grades[specimen % len(settings.grades)]
            seed = 1_000_000 + 1000 * settings.seed + specimen
            self._pool[specimen] = draw_knit(
                seed, grade, FABRICS[settings.fabric], size=(settings.width, settings.height)
            )
        scene = self._pool[specimen]
        grain = self._grain[number % GRAIN_SHIFTS :][: scene.size].reshape(scene.shape)
        return Frame(np.asarray(cv2.add(scene, grain), np.uint8), now, f"simulated {number + 1}")

    def close(self) -> None:
        pass
