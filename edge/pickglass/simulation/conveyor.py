"""A simulated conveyor: the parts of `belt`, lying still on a belt that runs down the picture.

Places are in pixels along the belt. When the belt has travelled by a part's `place`, its centre enters the view.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.simulation import belt
from pickglass.simulation.belt import Field, Placed, Surface

LAMP = -2.2  # radians: the middle of the bearings in `belt.photograph`


class Load(NamedTuple):
    """A part on the belt."""

    part: str  # a key of belt.PARTS
    place: float
    lane: float = 0.5  # as a share of the frame's width
    angle: float | None = None  # degrees. None: any
    seed: int = 0  # of its tarnish, size and angle


class Conveyor:
    """The same arguments give the same pictures."""

    def __init__(
        self, loads: Sequence[Load], size: tuple[int, int] = (288, 288), surface: Surface = "belt", seed: int = 0
    ) -> None:
        self._loads, self._size = sorted(loads, key=lambda load: load.place), size
        self._places = [load.place for load in self._loads]
        self._random = np.random.default_rng(seed)
        stretch = belt.bare_surface(surface, (size[0], min(size)), self._random)
        # It must repeat with no join. The seams of a ribbed belt do so by themselves.
        self._surface = stretch if surface == "ribbed" else np.concatenate([stretch, stretch[::-1]])
        self._reach = math.ceil(belt.REACH_MM * min(size) / belt.VIEW_MM)
        self._layers = lru_cache(maxsize=64)(self._drawn)

    def view(self, travel: float) -> Image:
        """The BGR picture after so many pixels of travel."""
        height, whole, reach = self._size[1], math.floor(travel), self._reach
        scene = self._surface[(np.arange(-1, height) - whole) % len(self._surface)]
        first, last = np.searchsorted(self._places, [travel - height - reach, travel + reach + 1])
        for load in self._loads[first:last]:
            top = whole - round(load.place) - reach + 1
            kept, added = (layer[max(-top, 0) : max(len(scene) - top, 0)] for layer in self._layers(load))
            rows = scene[max(top, 0) :][: len(kept)]
            rows[:] = rows * kept + added
        moved = cv2.addWeighted(scene[1:], 1 - (travel - whole), scene[:-1], travel - whole, 0)
        return belt.exposed(np.asarray(moved, np.float32), self._random)

    def _drawn(self, load: Load) -> tuple[Field, Field]:
        """What the part and its shadow leave of the belt, and what the part adds."""
        width, height = self._size
        layers = [np.full((2 * self._reach, width, 3), level, np.float32) for level in (1, 0)]
        for layer in layers:
            placed = Placed(load.part, (load.lane, 0.5), load.angle)
            belt.lay(layer, placed, LAMP, np.random.default_rng(load.seed), min(width, height) / belt.VIEW_MM)
        return layers[0] - layers[1], layers[1]


def scattered(parts: Sequence[str], size: tuple[int, int], seed: int, gaps_mm: tuple[float, float]) -> list[Load]:
    """The parts one after another, in any lane, with their centres so far apart. The first is not yet in view."""
    random, px = np.random.default_rng(seed), min(size) / belt.VIEW_MM
    places = np.cumsum(random.uniform(*gaps_mm, len(parts))) * px
    lanes, seeds = random.uniform(0.3, 0.7, len(parts)), random.integers(2**32, size=len(parts))
    return [Load(part, float(places[n]), float(lanes[n]), None, int(seeds[n])) for n, part in enumerate(parts)]


def stop_and_go(fastest: float, seed: int, *, reverses: bool = False) -> Iterator[float]:
    """The travel at each frame of a belt that ramps between speeds of up to `fastest` pixels a frame, and stops."""
    random, travel, speed = np.random.default_rng(seed), 0.0, 0.0
    while True:
        chance = random.random()
        share = 0.0 if chance < 0.2 else -0.4 if reverses and chance < 0.3 else random.uniform(0.3, 1)
        ramp = np.linspace(speed, speed := share * fastest, random.integers(2, 8))[1:]
        for step in (*ramp, *[speed] * random.integers(3, 25)):
            yield (travel := travel + float(step))
