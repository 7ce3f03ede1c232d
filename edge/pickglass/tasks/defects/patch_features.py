"""Describes a close-up of an odd place, for the network that names its kind.

Lines are pooled over their directions, so that a few examples of a crease teach creases at every angle.
"""

from collections import defaultdict
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.local_patterns import count_patterns
from pickglass.tasks.defects.features import LOG, SPREAD, Floats, Survey, survey
from pickglass.tasks.defects.filter_bank import indices_of, maps_of
from pickglass.tasks.defects.normal_model import FLOORS
from pickglass.tasks.defects.regions import Spot
from pickglass.tasks.defects.segmentation import Box
from pickglass.vision.local_binary_patterns import UNIFORM

CLOSE_UP = 64  # px
_SHARES = np.array([0, 0.0025, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.9975, 1])
_CHANNELS = ("shade", "disorder", "relief")


def close_up(image: Image, within: Box, spot: Spot) -> Image:
    """The square about the spot's peak, moved to lie within the window."""
    x, y, width, height = within
    left = max(x, min(spot.peak[0] - CLOSE_UP // 2, x + width - CLOSE_UP))
    top = max(y, min(spot.peak[1] - CLOSE_UP // 2, y + height - CLOSE_UP))
    return image[top : top + min(CLOSE_UP, height), left : left + min(CLOSE_UP, width)]


def traits(picture: Image, spot: Spot, reach: int, colour: bool) -> Floats:
    seen = survey(picture, reach, colour)
    grey = np.ascontiguousarray(as_grey(picture))
    outline = np.log([spot.box.width, spot.box.height, max(spot.deviation, 0) + 1])
    return np.concatenate([outline, _readings(seen, colour), _greys(grey), _patterns(grey), _together(seen)])


@lru_cache
def trait_count(colour: bool) -> int:
    return len(traits(np.zeros((16, 16), np.uint8), Spot(Box(0, 0, 1, 1), (0, 0), 0, True), 16, colour))


def _readings(seen: Survey, colour: bool) -> Floats:
    logs = np.log(seen.readings + FLOORS)
    logs[:, 2] -= logs[:, SPREAD]  # leaves how heavy the map's tails are
    single, lines, threads = _groups(colour)
    pooled = [logs[single], logs[lines].max(axis=1), logs[lines].mean(axis=1), logs[threads, :2].max(axis=1)]
    repeats = np.log(_quantiles(seen.differences)[2:] + 64.0)
    return np.concatenate([*(part.ravel() for part in pooled), repeats - repeats[3]])


def _greys(grey: Image) -> Floats:
    """A hole shows the light or the dark behind the cloth, so here the greys themselves count."""
    logs = LOG[_quantiles(grey)] / 1024
    return np.concatenate([logs[::5], np.arcsinh(15 * (logs - logs[5]))])


def _patterns(grey: Image) -> Floats:
    """Local binary and ternary patterns at three scales."""
    shares = []
    for _ in range(3):
        counts = np.zeros((3, 256), np.int32)
        count_patterns(grey, np.ones_like(grey), 3, counts)
        shares.append(counts @ UNIFORM / grey.size)
        grey = np.asarray(cv2.pyrDown(grey), np.uint8)
    return np.sqrt(shares).ravel()


def _together(seen: Survey) -> Floats:
    """How shade, disorder and relief go together: oil darkens and dulls the weave, and a pulled thread does neither."""
    parts = []
    for level in (1, 2, 3):
        indices = [indices_of(channel, "patch")[level - 1] for channel in _CHANNELS]
        maps = np.array([seen.plan.maps[i].plane.view(seen.arena).ravel() for i in indices], np.float64)
        products = maps @ maps.T + maps.shape[1]
        sizes = np.sqrt(products.diagonal())
        parts.append((products / sizes / sizes[:, None])[(0, 0, 1), (1, 2, 2)])
        if level == 2:
            places = np.concatenate([maps.argmax(axis=1), maps.argmin(axis=1)])
            parts.append(np.arcsinh(np.hstack([maps[:, places], np.sort(maps)[:, _ranks(maps.shape[1])[2:-2]]]) / 20))
    return np.concatenate([part.ravel() for part in parts])


def _quantiles(values: NDArray[np.integer]) -> NDArray[np.integer]:
    return np.sort(values, axis=None, kind="stable")[_ranks(values.size)]


@lru_cache
def _ranks(count: int) -> NDArray[np.intp]:
    return (_SHARES * (count - 1)).astype(np.intp)


@lru_cache
def _groups(colour: bool) -> tuple[NDArray[np.intp], ...]:
    """The maps that stand alone; the lines of one channel and level, a row each; and likewise the finest threads."""
    groups = defaultdict(list)
    for index, entry in enumerate(maps_of(colour)):
        groups[entry[:3]].append(index)
    return (
        np.array([group[0] for (_, shape, _), group in groups.items() if shape in ("patch", "spot")]),
        np.array([group for (_, shape, _), group in groups.items() if shape == "line"]),
        np.array([group for (_, shape, level), group in groups.items() if shape in ("warp", "weft") and level == 1]),
    )
