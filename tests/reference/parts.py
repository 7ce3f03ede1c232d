"""Plain NumPy versions of the parts kernels and of the paper's moments."""

import numpy as np


def box_means(image, left, top, step, width, height):
    """The mean of each square, at least a pixel wide, over a picture whose edge repeats outward."""

    def weights(start, count, length):
        middles, half = start + (np.arange(count)[:, None] + 0.5) * step, max(step, 1) / 2
        pixels = np.arange(int(middles.min() - half) - 1, int(middles.max() + half) + 2)
        overlap = np.clip(np.minimum(middles + half, pixels + 1) - np.maximum(middles - half, pixels), 0, None)
        return overlap / (2 * half) @ np.eye(length)[pixels.clip(0, length - 1)]

    return weights(top, height, image.shape[0]) @ image.transpose(2, 0, 1) @ weights(left, width, image.shape[1]).T


def pattern_counts(grey, mask, margin):
    counts, grey = np.zeros((3, 256), int), grey.astype(int)
    around = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    for y, x in np.argwhere(mask[1:-1, 1:-1]) + 1:
        rises = np.array([grey[y + dy, x + dx] - grey[y, x] for dy, dx in around])
        for row, bits in enumerate((rises > 0, rises > margin, rises < -margin)):
            counts[row, bits @ 2 ** np.arange(8)] += 1
    return counts


def surface(terms, height, width):
    y, x = np.mgrid[:height, :width]
    return np.tensordot(terms.T, [x**0, x, y, x * x, x * y, y * y], 1)


def difference(planes, terms, shadow):
    belt = surface(terms, *planes.shape[1:])
    kept = np.clip((3 * planes.mean(axis=0) + 1) / (3 * belt.mean(axis=0) + 1), 1 - shadow, 1)
    change = planes - kept * belt
    return np.minimum(np.abs(change.mean(axis=0)) + np.abs(change - change.mean(axis=0)).sum(axis=0), 255)


def chord_counts(points):
    def shares(value, bins):
        return np.maximum(0, 1 - np.abs(np.clip(value, 0, 1) * (bins - 1) - np.arange(bins)))

    z, count = points @ [1, 1j], len(points)
    heading = np.angle(np.roll(z, -1) - np.roll(z, 1))
    by_angles, by_arc = np.zeros((8, 5, 5)), np.zeros((count, 8, 5))
    for i, j in zip(*np.triu_indices(count, 1), strict=True):
        length = shares(abs(z[j] - z[i]) / 3, 8)
        here, there = (shares((1 + np.sin(np.angle(z[b] - z[a]) - heading[a])) / 2, 5) for a, b in ((i, j), (j, i)))
        by_angles += length[:, None, None] * here[:, None] * there
        by_arc[j - i] += length[:, None] * here
        by_arc[i - j] += length[:, None] * there
    return by_angles, by_arc


def hu_moments(mask):
    """From complex moments (Flusser, 2000)."""
    z = np.argwhere(mask) @ [1j, 1]
    z -= z.mean()

    def c(p, q):
        return (z**p * z.conj() ** q).sum() / len(z) ** (1 + (p + q) / 2)

    fifth, sixth = c(3, 0) * c(1, 2) ** 3, c(2, 0) * c(1, 2) ** 2
    return np.array([c(1, 1).real, *np.abs([c(2, 0), c(3, 0), c(2, 1)]) ** 2, fifth.real, sixth.real, fifth.imag])
