"""The filter bank: a binomial pyramid (Burt and Adelson, 1983) of each channel, with band-pass, line and edge filters.

The energy channels follow Laws (1980). The bank is written as a list of steps for kernels.defects.filters to run.
A plan follows from the window's size alone. Nothing in a model file reaches the kernel's addresses.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.defects.filters import Op, Size

MAX_SIDE = 384  # px: keeps the kernel's sums within 32 bits
MAX_SHIFT = 32  # px, of a repeat
ROW_ALIGNMENT = 16  # cells
LINE_ARM = 4  # cells, either way: no filter reaches further
# Set by trial, as are the levels in CHANNELS. Stored models depend on the maps and their order.
DIRECTIONS = 8
THREAD_LEVELS = (4, 6)  # a thread is averaged over cells of 2^4 and 2^6 px: about 30 and 115 px of its length
EDGE_LEVEL = 3  # where a step in intensity, such as the edge of a weft bar, is looked for
COLOUR_LEVEL = 2
QUADRATIC_FROM = 128  # px: in a smaller window, a parabola would fit the defect and not the light
# (x, y) for each filter: over how many cells, either way, it spreads a point.
FOOTPRINTS = {"lowpass": (2, 2), "bandpass": (4, 4), "line": (7, 7), "warp": (4, 2), "weft": (2, 4), "edge": (3, 3)}

Filter = Literal["lowpass", "bandpass", "line", "warp", "weft", "edge"]


class ChannelLevels(NamedTuple):
    """The pyramid levels at which a channel is filtered. Level 3 has a cell for each 8 px."""

    isotropic: tuple[int, ...]  # the low-pass and the band-pass (centre minus surround)
    lines: tuple[int, ...]  # short lines in every direction
    threads: tuple[int, ...]  # long lines along warp and weft


CHANNELS = {
    "intensity": ChannelLevels((1, 2, 3, 4), (2, 3), (1, 2, 3)),  # log brightness, less the lighting
    "residual": ChannelLevels((1, 2), (1,), (1,)),  # intensity, less its mean at the weave's repeats
    "residual_energy": ChannelLevels((1, 2, 3, 4), (2,), (1, 2)),  # the residual's magnitude
    "texture_energy": ChannelLevels((1, 2, 3, 4), (2,), (1, 2)),  # the magnitude of intensity less its neighbours
    "red": ChannelLevels((2, 3, 4), (), (2,)),
    "blue": ChannelLevels((2, 3, 4), (), (2,)),
}


class Plane(NamedTuple):
    """Where a 2-D array lies in the arena, the one buffer that holds them all. A cell is 2^level px."""

    start: int  # in the arena
    width: int
    height: int
    stride: int
    x_level: int
    y_level: int

    def view(self, arena: NDArray[np.int16]) -> NDArray[np.int16]:
        """The cells, without their padding and without a copy."""
        return arena[self.start : self.start + self.height * self.stride].reshape(self.height, -1)[:, : self.width]


class FeatureMap(NamedTuple):
    """One filter's response to one channel, at one level."""

    channel: str
    filter: Filter
    level: int
    plane: Plane


@dataclass(frozen=True, eq=False)
class FilterPlan:
    """The kernel's steps for one size of window, and the maps that they make."""

    steps: NDArray[np.int32]
    masks: NDArray[np.int16]
    arena_size: int
    maps: tuple[FeatureMap, ...]
    planes: NDArray[np.int32]  # of the maps, a row each
    footprints: NDArray[np.int32]  # of the maps, from FOOTPRINTS
    colours: tuple[Plane, ...]  # red and blue, which the caller fills


@lru_cache(maxsize=64)  # a mask cuts windows of many sizes
def plan_for(height: int, width: int, colour: bool) -> FilterPlan:
    """The plan for a window of this size in px."""
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"a window of {width}x{height} px is out of range")
    return _PlanBuilder(height, width).plan(colour)


def maps_of(colour: bool) -> tuple[FeatureMap, ...]:
    """The maps of every plan, in order, for their names. Those of colour come last."""
    return plan_for(16, 16, colour).maps


@lru_cache
def indices_of(channel: str, filter: Filter) -> list[int]:
    """The indices of the grey maps of this channel and filter, the finest first."""
    return [index for index, entry in enumerate(maps_of(False)) if entry[:2] == (channel, filter)]


class _PlanBuilder:
    """Allocates planes in the arena and records the steps. A filter's method returns the plane of its result."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.size = 0
        self.steps: list[list[int]] = []
        self.maps: list[FeatureMap] = []
        self.masks: list[NDArray[np.int16]] = []
        self.mask_at: dict[tuple[int, int], int] = {}
        self.scratch_planes: dict[tuple[int, int], Plane] = {}
        self.halves: dict[tuple[Plane, Op], Plane] = {}

    def plan(self, colour: bool) -> FilterPlan:
        intensity = self.detrended(self.plane(0, 0, margin=MAX_SHIFT + 1))
        self.add_filters("intensity", intensity)
        warp, weft = (
            self.reduced(intensity, EDGE_LEVEL, THREAD_LEVELS[-1]),
            self.reduced(intensity, THREAD_LEVELS[-1], EDGE_LEVEL),
        )
        self.measure("intensity", "edge", self.step(Op.EDGE, warp, self.unpadded(warp), 1))
        self.measure("intensity", "edge", self.step(Op.EDGE, weft, self.unpadded(weft), weft.stride))
        residual = self.step(Op.SUBTRACT_LAGS, intensity, self.plane(0, 0), 0)
        self.measure("residual", "lowpass", residual)
        self.add_filters("residual", residual)
        self.add_filters("residual_energy", self.energy(residual))
        self.add_filters("texture_energy", self.energy(self.step(Op.SUBTRACT_LAGS, intensity, self.plane(0, 0), 1)))
        colours = {name: self.plane(COLOUR_LEVEL, COLOUR_LEVEL) for name in ("red", "blue") if colour}
        for name, plane in colours.items():
            self.add_filters(name, self.detrended(plane))
        planes = np.array([entry.plane for entry in self.maps], np.int32)
        steps, masks = np.array(self.steps, np.int32), np.concatenate(self.masks)
        footprints = np.array([FOOTPRINTS[entry.filter] for entry in self.maps], np.int32)
        size = self.size + 2 * Size.BLOCK  # a last block reads as far beyond its plane
        return FilterPlan(steps, masks, size, tuple(self.maps), planes, footprints, tuple(colours.values()))

    def add_filters(self, name: str, base: Plane) -> None:
        """Adds the maps that CHANNELS lists for this channel."""
        channel = CHANNELS[name]
        self.halves.clear()  # their scratch planes are used again
        for level in channel.isotropic:
            lowpass = self.reduced(base, level, level)
            self.measure(name, "lowpass", lowpass)
            smoothed = self.step(Op.SMOOTH, lowpass, self.scratch(lowpass), lowpass.stride)
            bandpass = self.step(Op.BANDPASS, smoothed, self.plane(level, level), 1, lowpass.start)
            self.measure(name, "bandpass", bandpass)
            for direction in range(DIRECTIONS if level in channel.lines else 0):
                taps = [dy * bandpass.stride + dx for dx, dy in line_taps(direction)]
                self.measure(name, "line", self.step(Op.LINE, bandpass, self.unpadded(bandpass), *taps))
        for level in channel.threads:
            for length in THREAD_LEVELS:
                warp, weft = self.reduced(base, level, length), self.reduced(base, length, level)
                self.measure(name, "warp", self.step(Op.BANDPASS, warp, self.unpadded(warp), 1, warp.start))
                self.measure(name, "weft", self.step(Op.BANDPASS, weft, self.unpadded(weft), weft.stride, weft.start))

    def energy(self, plane: Plane) -> Plane:
        """The plane's magnitude at level 1, detrended."""
        rows = self.step(Op.HALVE_MAGNITUDE, plane, self.scratch(self.geometry(0, 1)))
        return self.detrended(self.step(Op.HALVE_X, rows, self.plane(1, 1), rows.stride))

    def reduced(self, plane: Plane, x_level: int, y_level: int) -> Plane:
        """Halves both ways in turn for as long as it can, so that the maps share their first steps."""
        while (plane.x_level, plane.y_level) != (x_level, y_level):
            down = plane.y_level < y_level and (plane.y_level <= plane.x_level or plane.x_level == x_level)
            op = Op.HALVE_Y if down else Op.HALVE_X
            if (plane, op) not in self.halves:
                x, y = plane.x_level + (not down), plane.y_level + down
                half = self.plane(x, y) if x == y else self.scratch(self.geometry(x, y))  # an oblong cell is no map's
                self.halves[plane, op] = self.step(op, plane, half, plane.stride)
            plane = self.halves[plane, op]
        return plane

    def detrended(self, plane: Plane) -> Plane:
        """Subtracts a polynomial surface, the lighting, in place."""
        return self.step(
            Op.DETREND, plane, plane, 1 + (self.width >= QUADRATIC_FROM), 1 + (self.height >= QUADRATIC_FROM)
        )

    def measure(self, channel: str, filter: Filter, plane: Plane) -> None:
        """Makes the plane a map, whose statistics the kernel takes."""
        if filter == "lowpass":
            self.step(Op.EXTREMES, plane, plane)
        self.step(Op.MEASURE, plane, plane, len(self.maps))
        self.maps.append(FeatureMap(channel, filter, min(plane.x_level, plane.y_level), plane))

    def step(self, op: Op, source: Plane, target: Plane, *args: int) -> Plane:
        """Appends a row in the layout of the kernel's `Step`."""
        mask = self.mask(target) if op in (Op.HALVE_X, Op.BANDPASS, Op.LINE, Op.EDGE) else 0
        row = [op, source.start, target.start, mask, target.width, target.height, target.stride]
        self.steps.append([*row, *args, *[0] * (4 - len(args))])
        return target

    def mask(self, plane: Plane) -> int:
        """Where the mask of the plane's cells starts. It is zero on the padding, to the end of the last block."""
        levels = plane.x_level, plane.y_level
        if levels not in self.mask_at:
            self.mask_at[levels] = sum(map(len, self.masks))
            self.masks.append(np.zeros(_rounded_up(plane.height * plane.stride, Size.BLOCK), np.int16))
            plane._replace(start=0).view(self.masks[-1])[:] = -1
        return self.mask_at[levels]

    def geometry(self, x_level: int, y_level: int) -> Plane:
        width, height = -(-self.width >> x_level), -(-self.height >> y_level)
        # A stride that halves with the level lets a narrow plane be halved as one long row. A wide one wastes less.
        halving = _rounded_up(self.width + (1 << THREAD_LEVELS[-1]), 1 << THREAD_LEVELS[-1]) >> x_level
        tight = _rounded_up(width + (LINE_ARM if x_level else MAX_SHIFT), ROW_ALIGNMENT)
        return Plane(0, width, height, min(halving, tight), x_level, y_level)

    def plane(self, x_level: int, y_level: int, margin: int = LINE_ARM + 1) -> Plane:
        """A new plane, with `margin` rows of zeros above and below, and room for a loop to end its last block."""
        shape = self.geometry(x_level, y_level)
        start = _rounded_up(self.size + margin * shape.stride, Size.BLOCK)
        self.size = start + _rounded_up(shape.height * shape.stride, Size.BLOCK) + margin * shape.stride
        return shape._replace(start=start)

    def scratch(self, like: Plane) -> Plane:
        """A plane for a result that is used up before the next of its levels is made."""
        levels = like.x_level, like.y_level
        if levels not in self.scratch_planes:
            self.scratch_planes[levels] = self.plane(*levels)
        return self.scratch_planes[levels]

    def unpadded(self, like: Plane) -> Plane:
        """A plane for a map that no further filter reads."""
        return self.plane(like.x_level, like.y_level, margin=0)


def line_taps(direction: int) -> list[tuple[int, int]]:
    """(dx, dy) of one arm of a line of nine cells."""
    cos, sin = math.cos(math.pi * direction / DIRECTIONS), math.sin(math.pi * direction / DIRECTIONS)
    longer = max(abs(cos), abs(sin))
    return [(round(step * cos / longer), round(step * sin / longer)) for step in range(1, LINE_ARM + 1)]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
