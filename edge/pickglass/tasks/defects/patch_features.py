"""The features of a patch round an anomaly, for the network that names its kind.

They are the filter bank's statistics, grey quantiles, local binary and ternary patterns (Ojala et al., 2002; Tan and
Triggs, 2010), the correlations of the channels, and the learned detector's features of its cells. Line filters are
pooled over their directions, so that a few examples of a crease teach creases at every angle.
"""

from collections import defaultdict
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.exposure import NO_GAIN
from pickglass.inspection.anomaly.levels import LOG_UNIT as CELL_UNIT
from pickglass.inspection.anomaly.levels import Pyramid, measure_levels
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.anomaly.cells import Feature
from pickglass.kernels.local_patterns import count_patterns
from pickglass.tasks.defects.features import (
    DIFFERENCE_FLOOR,
    LOG_GREY,
    LOG_UNIT,
    MEAN,
    SPREAD,
    STATISTIC_FLOORS,
    FilterResponses,
    Floats,
    filter_window,
)
from pickglass.tasks.defects.filter_bank import indices_of, maps_of
from pickglass.tasks.defects.regions import Anomaly
from pickglass.tasks.defects.settings import FeatureConfig
from pickglass.vision.boxes import Box
from pickglass.vision.local_binary_patterns import UNIFORM

# Set by trial. Stored networks depend on all of these.
PATCH_SIDE = 64  # px
QUANTILES = np.array([0, 0.0025, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.9975, 1])
MEDIAN = len(QUANTILES) // 2
PATTERN_SCALES = 3
TERNARY_THRESHOLD = 3  # grey levels
GREY_GAIN, MAP_SCALE = 15, 20  # asinh compresses log greys beyond 1 / GREY_GAIN, and map values beyond MAP_SCALE
CELL_LEVELS = 3
CORRELATED_CHANNELS = ("intensity", "residual_energy", "texture_energy")


def patch_box(window: Box, peak: tuple[int, int]) -> Box:
    """The square round the peak, moved to lie within the window."""
    x, y, width, height = window
    left = max(x, min(peak[0] - PATCH_SIDE // 2, x + width - PATCH_SIDE))
    top = max(y, min(peak[1] - PATCH_SIDE // 2, y + height - PATCH_SIDE))
    return Box(left, top, min(PATCH_SIDE, width), min(PATCH_SIDE, height))


def patch_features(image: Image, window: Box, anomaly: Anomaly, config: FeatureConfig) -> Floats:
    """The network's input, from the `patch_box` of the anomaly's peak."""
    patch = patch_box(window, anomaly.peak).of(image)
    responses = filter_window(patch, config.max_shift, config.colour, all_differences=True)
    grey = np.ascontiguousarray(as_grey(patch))
    size = np.log([anomaly.box.width, anomaly.box.height, max(anomaly.z_score, 0) + 1])
    statistics = _pooled_statistics(responses, config.colour)
    parts = [size, statistics, _grey_quantiles(grey), _local_patterns(grey), _correlations(responses)]
    return np.concatenate([*parts, *(_cell_features(patch, config.colour) if config.cells else ())])


@lru_cache
def feature_count(config: FeatureConfig) -> int:
    """The length of `patch_features`."""
    box = Box(0, 0, 16, 16)
    return len(patch_features(np.zeros((16, 16), np.uint8), box, Anomaly(box, (0, 0), 0, True), config))


def _cell_features(patch: Image, colour: bool) -> list[Floats]:
    """The learned detector's features, at the patch's own brightness: each one's maximum, minimum and mean."""
    levels = measure_levels(np.ascontiguousarray(patch), Pyramid(0, CELL_LEVELS, colour, NO_GAIN))
    cells = [level.features.reshape(-1, Feature.FEATURES)[:, : Feature.DISTANCE] for level in levels]
    return [pooled / CELL_UNIT for own in cells for pooled in (own.max(axis=0), own.min(axis=0), own.mean(axis=0))]


def _pooled_statistics(responses: FilterResponses, colour: bool) -> Floats:
    logs = np.log(responses.statistics + STATISTIC_FLOORS)
    logs[:, MEAN] -= logs[:, SPREAD]  # the ratio of the two tells how heavy the map's tails are
    isotropic, lines, threads = _pooling_groups(colour)
    pooled = [logs[isotropic], logs[lines].max(axis=1), logs[lines].mean(axis=1), logs[threads, :MEAN].max(axis=1)]
    differences = np.log(_quantiles(responses.differences) + DIFFERENCE_FLOOR)
    # The lowest two quantiles are left out: they are those of the zero shift.
    return np.concatenate([*(part.ravel() for part in pooled), differences[2:] - differences[MEDIAN]])


def _grey_quantiles(grey: Image) -> Floats:
    """The darkest, median and lightest greys, since a hole shows what is behind; then each quantile over the median."""
    logs = LOG_GREY[_quantiles(grey)] / LOG_UNIT
    return np.concatenate([logs[::MEDIAN], np.arcsinh(GREY_GAIN * (logs - logs[MEDIAN]))])


def _local_patterns(grey: Image) -> Floats:
    """The square roots of the histograms of uniform binary and ternary patterns, at each scale."""
    histograms = []
    for _ in range(PATTERN_SCALES):
        counts = np.zeros((3, 256), np.int32)
        count_patterns(grey, np.ones_like(grey), TERNARY_THRESHOLD, counts)
        histograms.append(counts @ UNIFORM / grey.size)
        grey = np.asarray(cv2.pyrDown(grey), np.uint8)
    return np.sqrt(histograms).ravel()


def _correlations(responses: FilterResponses) -> Floats:
    """The channels' cosine similarities at three levels: oil both darkens the weave and dulls it, for instance.

    The middle level adds each channel's quantiles, and its values where each of the channels peaks.
    """
    parts = []
    for level in (1, 2, 3):
        planes = [responses.plan.maps[indices_of(name, "lowpass")[level - 1]].plane for name in CORRELATED_CHANNELS]
        maps = np.array([plane.view(responses.arena).ravel() for plane in planes], np.float64)
        products = maps @ maps.T + maps.shape[1]
        norms = np.sqrt(products.diagonal())
        parts.append((products / norms / norms[:, None])[(0, 0, 1), (1, 2, 2)])
        if level == 2:
            at_peaks = maps[:, np.concatenate([maps.argmax(axis=1), maps.argmin(axis=1)])]
            parts.append(np.arcsinh(np.hstack([at_peaks, np.sort(maps)[:, _ranks(maps.shape[1])[2:-2]]]) / MAP_SCALE))
    return np.concatenate([part.ravel() for part in parts])


def _quantiles(values: NDArray[np.integer]) -> NDArray[np.integer]:
    return np.sort(values, axis=None, kind="stable")[_ranks(values.size)]


@lru_cache
def _ranks(count: int) -> NDArray[np.intp]:
    return (QUANTILES * (count - 1)).astype(np.intp)


@lru_cache
def _pooling_groups(colour: bool) -> tuple[NDArray[np.intp], ...]:
    """Indices of the isotropic maps; of the lines, a row for each channel and level; likewise of the finest threads."""
    groups = defaultdict(list)
    for index, entry in enumerate(maps_of(colour)):
        groups[entry[:3]].append(index)
    return (
        np.array([group[0] for (_, name, _), group in groups.items() if name in ("lowpass", "bandpass")]),
        np.array([group for (_, name, _), group in groups.items() if name == "line"]),
        np.array([group for (_, name, level), group in groups.items() if name in ("warp", "weft") and level == 1]),
    )
