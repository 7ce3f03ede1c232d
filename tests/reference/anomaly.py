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


def distances(level, textures, basis, centres, offsets, whitening, means):
    """The log of each cell's distance from its nearest component, in the kernel's fixed point."""
    grid, windows = textures.shape[:2], np.lib.stride_tricks.sliding_window_view
    patches = [windows(level.context, (8, 8))[::2, ::2]]
    if level.chroma is not None:
        patches.append(windows(level.chroma, (4, 4, 2)))
    patches = np.dstack([own[: grid[0], : grid[1]].reshape(*grid, -1) for own in patches]).astype(np.int64)
    codes = np.dstack([patches @ basis[:22, : patches.shape[2]].T >> 12, textures])
    nearest = (((codes @ centres[:, :24].T >> 1) - offsets) // 64 * 64 + np.arange(len(centres))).argmax(axis=2)
    whitened = (np.einsum("yxij,yxj->yxi", whitening[nearest][..., :24], codes) >> 10) - means[nearest]
    return logged(np.sqrt((whitened**2).sum(axis=2)).astype(int), 16)


def logits(own, parents, weights, biases, outputs):
    enlarged = parents.repeat(2, 0).repeat(2, 1)[: len(own), : own.shape[1]]
    hidden = sum(
        cells.astype(np.int64) @ matrix.T >> 12 for cells, matrix in zip((own, enlarged), weights, strict=True)
    )
    return (hidden + biases).clip(0, 32767) @ outputs


def elected(picture, mosaic, tile, places, costs):
    """The vote of kernels.patch_match, with every nominee put to every voter."""
    rows, columns = places.shape
    width, out = mosaic.shape[1], places.copy()

    def moved(place, down, across):
        y, x = place // width % tile + 8 * down, place % width + 8 * across
        return place + 8 * (down * width + across) if 0 <= y <= tile - 16 and 0 <= x <= width - 16 else None

    def regret(place, y, x):
        if place is None:
            return 1024
        seen = mosaic[place // width :, place % width :][:16, :16].astype(int)
        return min(abs(picture[8 * y :, 8 * x :][:16, :16] - seen).sum() - costs[y, x], 1024)

    for y, x in np.ndindex(rows, columns):
        sources = [
            (np.clip(y + dy, 0, rows - 1), np.clip(x + dx, 0, columns - 1)) for dy in (0, 2, -2) for dx in (0, 2, -2)
        ]
        voters = [(v, u) for v, u in np.ndindex(rows, columns) if max(abs(v - y), abs(u - x)) <= 2]
        least = np.inf
        for place in (moved(places[v, u], y - v, x - u) for v, u in sources):
            sums = (
                np.cumsum([regret(moved(place, v - y, u - x), v, u) for v, u in voters])
                if place is not None
                else [np.inf]
            )
            if max(sums) < least:  # a nominee is out as soon as it falls behind
                out[y, x], least = place, sums[-1]
    return out


def hashed(picture, y, x):
    """A window's key in the index of kernels.patch_match."""
    cells = picture[y : y + 16, x : x + 16].reshape(4, 4, 4, 4).sum(axis=(1, 3), dtype=int).ravel()
    above = cells - cells.sum() // 16
    return ((above > 0) @ (1 << np.arange(16)) << 12 | abs(above).sum() // 16) << 24


def on_object(pose, x, y):
    """Places in the picture as places on the upright object, in px from its centre."""
    turned = (x - pose.x + 1j * (y - pose.y)) * np.exp(-2j * np.pi * pose.turn / 256)
    return turned.real, turned.imag


def deviations(features, means, gains):
    """The z-scores of the first four features, and their mean magnitude over 3x3 cells."""
    z_scores = ((features[..., :4].astype(int) - means) * gains >> 8).clip(-960, 960)
    near = ndimage.correlate(abs(z_scores).sum(axis=2) // 4, np.ones((3, 3), int), mode="mirror") // 9
    return np.dstack([z_scores, near])
