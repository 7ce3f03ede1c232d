"""The learned detector's kernels, in plain numpy and SciPy."""

import numpy as np
from scipy import ndimage

from pickglass.inspection.anomaly.levels import LOGS

ANGLES = np.arange(8) * np.pi / 8
FLANKS = [(0, 3), (-1, 3), (-2, 2), (-3, 1), (3, 0), (3, 1), (2, 2), (1, 3)]
NEAR = [(0, 2), (-1, 2), (-2, 1), (2, 0), (2, 1), (1, 2)]


def shifted(plane, dx, dy):
    rows, columns = np.indices(plane.shape)
    return plane[(rows + dy).clip(0, len(plane) - 1), (columns + dx).clip(0, plane.shape[1] - 1)]


def ring(plane, half):
    return np.max([shifted(plane, sign * dx, sign * dy) for dx, dy in half for sign in (1, -1)], axis=0)


def smoothed(plane):
    return ndimage.correlate(plane, np.outer([1, 2, 1], [1, 2, 1]), mode="nearest") + 8 >> 4


def along(plane, angle, step):
    longer = max(abs(np.cos(angle)), abs(np.sin(angle)))
    taps = [(round(n * np.cos(angle) / longer), round(n * np.sin(angle) / longer)) for n in range(-3, 4)]
    return sum(shifted(plane, step * dx, step * dy) for dx, dy in taps) >> 3


def whole_cells(plane):
    return np.pad(plane.astype(np.int64), [(0, -side % 4) for side in plane.shape], "edge")


def pooled(plane, how):
    return how(plane.reshape(len(plane) // 4, 4, -1, 4), axis=(1, 3))


def logged(values, floor):
    return LOGS[np.minimum(np.maximum(values, 0) + floor, 4095)].astype(np.int64)


def median(plane):
    return ndimage.median_filter(ndimage.median_filter(plane, (1, 5), mode="nearest"), (5, 1), mode="nearest")


def features(tone, chroma):
    """By the names of `Feature`."""
    tone = whole_cells(tone)
    smooth = smoothed(tone)
    top, bottom, level = pooled(smooth, np.max), pooled(-smooth, np.max), pooled(smooth, np.sum)
    found = {
        "ENERGY": smoothed(logged(pooled(abs(tone - smooth), np.sum), 10)),
        "RANGE": logged(top + bottom, 6),
        "LEVEL": level >> 4,
        "NEAR_RANGE": logged(ring(top, NEAR) + ring(bottom, NEAR), 6),
        "ABOVE_NEAR": logged(top - ring(top, NEAR), 6),
        "BELOW_NEAR": logged(bottom - ring(bottom, NEAR), 6),
        "ABOVE_MEDIAN": logged(level - median(level), 48),
        "BELOW_MEDIAN": logged(median(level) - level, 48),
        "HUE_CHANGE": logged(sum(abs(chroma[..., n] - median(chroma[..., n])) for n in (0, 1)), 6),
        "RED": chroma[..., 0],
        "BLUE": chroma[..., 1],
    }
    for name, sign in (("BRIGHT", 1), ("DARK", -1)):
        found[f"{name}_SPOT"] = logged(pooled(sign * smooth - ring(sign * smooth, FLANKS), np.max), 6)
        ridges = []
        for angle, flank in zip(ANGLES, FLANKS, strict=True):
            line = sign * along(np.pad(smooth, 3, "edge"), angle, 2)
            ridges.append(logged(pooled((line - ring(line, [flank]))[3:-3, 3:-3], np.max), 6))
        found[f"{name}_RIDGE"] = np.max(ridges, axis=0)
        found[f"{name}_LINE"] = np.max([along(own, angle, 1) for own, angle in zip(ridges, ANGLES, strict=True)], 0)
    return found


def mismatches(tone, predicted):
    tone, predicted = whole_cells(tone), whole_cells(predicted)
    return {
        "ABOVE_MATCH": logged(pooled(tone - ndimage.maximum_filter(predicted, 3, mode="nearest"), np.max), 6),
        "BELOW_MATCH": logged(pooled(ndimage.minimum_filter(predicted, 3, mode="nearest") - tone, np.max), 6),
        "MISMATCH": smoothed(logged(pooled(abs(tone - predicted), np.sum), 48)),
    }
