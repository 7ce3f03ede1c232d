"""Rebuilds a picture from the places in other pictures that show the same part of a pattern.

At half the size, windows are looked up by an average hash, matched by PatchMatch, and made coherent by a vote. At full
size each is only refined.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.patch_match import Key, Side, hash_windows, look_up, match, paste, vote

Grey = NDArray[np.uint8]
Places = NDArray[np.int64]  # offsets into a mosaic

WINDOW, STEP, HASH_CELL = int(Side.WINDOW), int(Side.STEP), int(Side.HASH_CELL)
MARGIN = (WINDOW - STEP) // 2
INDEX_STEP = 2  # px between the windows that are indexed
LOOKED_UP = 12  # neighbours in the index, for each of the INDEX_STEP ** 2 shifts of a window; set by trial
SWEEPS = 4
MAX_PIXELS = 1 << Key.PLACE_BITS

_INDEX_SHIFTS = np.mgrid[:INDEX_STEP, :INDEX_STEP].reshape(2, -1)


def tiles_of(pictures: Sequence[Grey]) -> Grey:
    """[picture, row, column]. Each has a margin that repeats its edge, out to one even size."""
    height, width = (
        max(-(-own // 2) * 2 for own in sides) for sides in zip(*(own.shape for own in pictures), strict=True)
    )
    return np.array(
        [
            _padded(picture, WINDOW // 2, max(height, WINDOW) + WINDOW, max(width, WINDOW) + WINDOW)
            for picture in pictures
        ]
    )


class References:
    """The `tiles_of` some pictures, at most MAX_PIXELS in all, laid one below another and indexed for searching."""

    def __init__(self, tiles: Grey) -> None:
        self.tiles, self._mosaic = tiles, tiles.reshape(-1, tiles.shape[2])
        self._half = np.asarray(cv2.pyrDown(self._mosaic), np.uint8)
        rows, columns = (np.arange(0, side - WINDOW + 1, INDEX_STEP) for side in self._half.shape)
        places = (rows[:, None] * self._half.shape[1] + columns).ravel()
        self._index = np.sort(_keys(self._half, places) | places)

    def predict(self, picture: Grey) -> Grey:
        """Each block of STEP px comes from the place whose surround is most like its own."""
        half, half_grid = _windowed(np.asarray(cv2.pyrDown(picture), np.uint8))
        coarse = np.empty(half_grid, np.int64)
        vote(
            half,
            self._half,
            self.tiles.shape[1] // 2,
            *_matched(half, self._half, self._looked_up(half, half_grid), SWEEPS),
            coarse,
        )
        padded, grid = _windowed(picture)
        places, _ = _matched(padded, self._mosaic, self._from_coarse(coarse, grid), 1)
        rebuilt = np.empty((STEP * grid[0], STEP * grid[1]), np.uint8)
        paste(self._mosaic, places, rebuilt)
        return rebuilt[: len(picture), : picture.shape[1]]

    def _looked_up(self, half: Grey, grid: tuple[int, int]) -> Places:
        """[row, column, candidate]."""
        down, across = _INDEX_SHIFTS
        keys = _keys(half, (_corners(grid, half.shape[1])[..., None] + (down * half.shape[1] + across)).ravel())
        found = np.empty((len(keys), LOOKED_UP), np.int64)
        look_up(self._index, keys, down * self._half.shape[1] + across, found)
        return found.reshape(*grid, -1)

    def _from_coarse(self, coarse: Places, grid: tuple[int, int]) -> Places:
        """[row, column, candidate]: where each of the four nearest coarse windows puts a fine one."""
        width = self._mosaic.shape[1]
        y, x = np.divmod(coarse, self._half.shape[1])
        corners = _corners(grid, width)
        # The shift from the picture to the mosaic, which neighbouring windows share.
        shifts = 2 * (y * width + x) - corners[::2, ::2] + MARGIN * (width + 1)
        return shifts.take(_nearest_coarse(grid)) + corners[..., None]


@lru_cache(maxsize=8)
def _corners(grid: tuple[int, int], width: int) -> Places:
    """The place of each window of the grid, in a picture of that width."""
    return STEP * (np.arange(grid[0])[:, None] * width + np.arange(grid[1]))


@lru_cache(maxsize=4)
def _nearest_coarse(grid: tuple[int, int]) -> NDArray[np.intp]:
    """[row, column, 4]: flat indices in a grid of half the size."""
    rows, columns = (((np.arange(n)[:, None] + [-1, 1]) // 2).clip(0, (n - 1) // 2) for n in grid)
    return (rows[:, None, :, None] * -(-grid[1] // 2) + columns[None, :, None, :]).reshape(*grid, -1)


def _keys(picture: Grey, places: Places) -> Places:
    sums = cv2.boxFilter(picture, cv2.CV_16S, (HASH_CELL, HASH_CELL), anchor=(0, 0), normalize=False)
    keys = np.empty_like(places)
    hash_windows(np.asarray(sums, np.int16), places, keys)
    return keys


def _windowed(picture: Grey) -> tuple[Grey, tuple[int, int]]:
    """The picture with room for a window round each block, and the rows and columns of the blocks."""
    rows, columns = (-(-side // STEP) for side in picture.shape)
    room = WINDOW - STEP + INDEX_STEP
    return _padded(picture, MARGIN, STEP * rows + room, STEP * columns + room), (rows, columns)


def _padded(picture: Grey, before: int, height: int, width: int) -> Grey:
    below, right = height - before - len(picture), width - before - picture.shape[1]
    return np.asarray(cv2.copyMakeBorder(picture, before, below, before, right, cv2.BORDER_REPLICATE), np.uint8)


def _matched(picture: Grey, mosaic: Grey, candidates: Places, sweeps: int) -> tuple[Places, NDArray[np.int32]]:
    places, costs = np.empty(candidates.shape[:2], np.int64), np.empty(candidates.shape[:2], np.int32)
    match(picture, mosaic, np.ascontiguousarray(candidates), places, costs, sweeps)
    return places, costs
