"""The filter bank: which maps are made of a window, written as steps for kernels.filterbank.

A plan follows from the window's size alone. Nothing in a model file reaches the kernel's addresses.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.defects.filters import Op

MAX_SIDE = 384  # px: keeps the kernel's sums within 32 bits
MAX_REACH = 32  # px, of a repeat
DIRECTIONS = 8
LINE_LEVELS = (4, 6)  # a thread is averaged over cells of 2^4 and 2^6 px: about 30 and 115 px of its length
BAR_LEVEL = 3  # where a step in shade along a thread is looked for: the edge of a bar
COLOUR_LEVEL = 2
BOWED_FROM = 128  # px: in a smaller window, a parabola would fit the defect and not the light
FOOTPRINTS = {"patch": (2, 2), "spot": (4, 4), "line": (7, 7), "warp": (4, 2), "weft": (2, 4), "bar": (3, 3)}


class Channel(NamedTuple):
    """Levels are powers of two: level 3 has a value for each 8 px."""

    spots: tuple[int, ...]  # the channel itself, and its difference from its surroundings
    lines: tuple[int, ...]  # short lines in every direction
    threads: tuple[int, ...]  # long lines along warp and weft


CHANNELS = {
    "shade": Channel((1, 2, 3, 4), (2, 3), (1, 2, 3)),  # log brightness, less the lighting
    "residue": Channel((1, 2), (1,), (1,)),  # shade, less the weave's repeats
    "disorder": Channel((1, 2, 3, 4), (2,), (1, 2)),  # the residue's magnitude
    "relief": Channel((1, 2, 3, 4), (2,), (1, 2)),  # the magnitude of the weave itself
    "red": Channel((2, 3, 4), (), (2,)),
    "blue": Channel((2, 3, 4), (), (2,)),
}


class Plane(NamedTuple):
    start: int  # in the arena
    width: int
    height: int
    stride: int
    x_level: int
    y_level: int

    def view(self, arena: NDArray[np.int16]) -> NDArray[np.int16]:
        return arena[self.start : self.start + self.height * self.stride].reshape(self.height, -1)[:, : self.width]


class Map(NamedTuple):
    channel: str
    shape: str  # patch, spot, line, warp, weft or bar
    level: int
    plane: Plane


@dataclass(frozen=True, eq=False)
class Plan:
    steps: NDArray[np.int32]
    masks: NDArray[np.int16]
    arena_size: int
    maps: tuple[Map, ...]
    planes: NDArray[np.int32]  # of the maps, a row each
    footprints: NDArray[np.int32]  # (x, y) for each map: over how many of its cells a point is spread, either way
    colours: tuple[Plane, ...]  # for the caller to fill


@lru_cache(maxsize=16)
def plan_for(height: int, width: int, colour: bool) -> Plan:
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"a window of {width}x{height} px is out of range")
    return _Writer(height, width).plan(colour)


def maps_of(colour: bool) -> tuple[Map, ...]:
    """The maps of every plan, in order, for their names. Those of colour come last."""
    return plan_for(16, 16, colour).maps


@lru_cache
def indices_of(channel: str, shape: str) -> list[int]:
    """Of those maps, the finest first."""
    return [index for index, entry in enumerate(maps_of(False)) if entry[:2] == (channel, shape)]


class _Writer:
    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.stride = -(-(width + 64) // 64) * 64  # halves six times, and keeps the rows apart until then
        self.size = 0
        self.steps: list[list[int]] = []
        self.maps: list[Map] = []
        self.masks: list[NDArray[np.int16]] = []
        self.mask_at: dict[int, int] = {}
        self.spare: dict[tuple[int, int], Plane] = {}
        self.halves: dict[tuple[Plane, Op], Plane] = {}

    def plan(self, colour: bool) -> Plan:
        shade = self.levelled(self.plane(0, 0, margin=MAX_REACH + 1))
        self.bank("shade", shade)
        warp, weft = self.reduced(shade, BAR_LEVEL, LINE_LEVELS[-1]), self.reduced(shade, LINE_LEVELS[-1], BAR_LEVEL)
        self.measure("shade", "bar", self.step(Op.EDGE, warp, self.leaf(warp), 1))
        self.measure("shade", "bar", self.step(Op.EDGE, weft, self.leaf(weft), weft.stride))
        residue = self.step(Op.COMPARE, shade, self.plane(0, 0), 0)
        self.measure("residue", "patch", residue)
        self.bank("residue", residue)
        self.bank("disorder", self.energy(residue))
        self.bank("relief", self.energy(self.step(Op.COMPARE, shade, self.plane(0, 0), 1)))
        colours = {name: self.plane(COLOUR_LEVEL, COLOUR_LEVEL) for name in ("red", "blue") if colour}
        for name, plane in colours.items():
            self.bank(name, self.levelled(plane))
        planes = np.array([entry.plane for entry in self.maps], np.int32)
        steps, masks = np.array(self.steps, np.int32), np.concatenate(self.masks)
        footprints = np.array([FOOTPRINTS[entry.shape] for entry in self.maps], np.int32)
        return Plan(steps, masks, self.size, tuple(self.maps), planes, footprints, tuple(colours.values()))

    def bank(self, name: str, base: Plane) -> None:
        channel = CHANNELS[name]
        for level in channel.spots:
            patch = self.reduced(base, level, level)
            smoothed = self.step(Op.SMOOTH, patch, self.scratch(patch), patch.stride)
            spot = self.step(Op.BAND, smoothed, self.plane(level, level), 1, patch.start)
            self.measure(name, "patch", patch)
            self.measure(name, "spot", spot)
            for direction in range(DIRECTIONS if level in channel.lines else 0):
                taps = [dy * spot.stride + dx for dx, dy in line_taps(direction)]
                self.measure(name, "line", self.step(Op.LINE, spot, self.leaf(spot), *taps))
        for level in channel.threads:
            for length in LINE_LEVELS:
                warp, weft = self.reduced(base, level, length), self.reduced(base, length, level)
                self.measure(name, "warp", self.step(Op.BAND, warp, self.leaf(warp), 1, warp.start))
                self.measure(name, "weft", self.step(Op.BAND, weft, self.leaf(weft), weft.stride, weft.start))

    def energy(self, plane: Plane) -> Plane:
        rows = self.step(Op.HALVE_MAGNITUDE, plane, self.scratch(self.geometry(0, 1)))
        return self.levelled(self.step(Op.HALVE_X, rows, self.plane(1, 1)))

    def reduced(self, plane: Plane, x_level: int, y_level: int) -> Plane:
        """Halves both ways in turn for as long as it can, so that the maps share their first steps."""
        while (plane.x_level, plane.y_level) != (x_level, y_level):
            down = plane.y_level < y_level and (plane.y_level <= plane.x_level or plane.x_level == x_level)
            op = Op.HALVE_Y if down else Op.HALVE_X
            if (plane, op) not in self.halves:
                half = self.plane(plane.x_level + (not down), plane.y_level + down)
                self.halves[plane, op] = self.step(op, plane, half)
            plane = self.halves[plane, op]
        return plane

    def levelled(self, plane: Plane) -> Plane:
        return self.step(Op.LEVEL, plane, plane, 1 + (self.width >= BOWED_FROM), 1 + (self.height >= BOWED_FROM))

    def measure(self, channel: str, shape: str, plane: Plane) -> None:
        self.step(Op.MEASURE, plane, plane, len(self.maps))
        self.maps.append(Map(channel, shape, min(plane.x_level, plane.y_level), plane))

    def step(self, op: Op, source: Plane, target: Plane, *more: int) -> Plane:
        if target.x_level not in self.mask_at:
            self.mask_at[target.x_level] = sum(map(len, self.masks))
            self.masks.append(np.tile(-(np.arange(target.stride) < target.width).astype(np.int16), self.height))
        row = [op, source.start, target.start, self.mask_at[target.x_level], target.width, target.height, target.stride]
        self.steps.append([*row, *more, *[0] * (4 - len(more))])
        return target

    def geometry(self, x_level: int, y_level: int) -> Plane:
        return Plane(0, -(-self.width >> x_level), -(-self.height >> y_level), self.stride >> x_level, x_level, y_level)

    def plane(self, x_level: int, y_level: int, margin: int = 5) -> Plane:
        """A new plane, with `margin` rows of zeros above and below."""
        shape = self.geometry(x_level, y_level)
        start = -(-(self.size + margin * shape.stride) // 32) * 32
        self.size = start + (shape.height + margin) * shape.stride
        return shape._replace(start=start)

    def scratch(self, like: Plane) -> Plane:
        """A plane for a result that the next step uses up."""
        levels = like.x_level, like.y_level
        if levels not in self.spare:
            self.spare[levels] = self.plane(*levels)
        return self.spare[levels]

    def leaf(self, like: Plane) -> Plane:
        """A plane for a map that no filter reads."""
        return self.plane(like.x_level, like.y_level, margin=0)


def line_taps(direction: int) -> list[tuple[int, int]]:
    """(dx, dy) of one arm of a line of nine cells."""
    cos, sin = math.cos(math.pi * direction / DIRECTIONS), math.sin(math.pi * direction / DIRECTIONS)
    longer = max(abs(cos), abs(sin))
    return [(round(step * cos / longer), round(step * sin / longer)) for step in range(1, 5)]
