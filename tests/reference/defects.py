"""The defect filter bank in plain NumPy: whole arrays and explicit padding, with no arena, plan or masks."""

import numpy as np

LIMIT = 2047


def shifted(plane, dx, dy):
    """plane[y + dy, x + dx], and zero outside."""
    max_shift = max(abs(dx), abs(dy))
    return np.pad(plane, max_shift)[max_shift + dy :, max_shift + dx :][: plane.shape[0], : plane.shape[1]]


def along(plane, axis, weights, first):
    """The weighted sum of the neighbours from `first` on."""
    steps = [(first + k, 0) if axis == "x" else (0, first + k) for k in range(len(weights))]
    return sum(weight * shifted(plane, *step) for weight, step in zip(weights, steps, strict=True))


def halved(plane, axis):
    smooth = along(plane, axis, (1, 3, 3, 1), -1) + 4 >> 3
    return smooth[:, ::2] if axis == "x" else smooth[::2]


def reduced(plane, x_times, y_times):
    for step in range(max(x_times, y_times)):
        plane = halved(plane, "y") if step < y_times else plane
        plane = halved(plane, "x") if step < x_times else plane
    return plane


def smoothed(plane, axis):
    return along(plane, axis, (1, 2, 3, 4, 3, 2, 1), -3) + 8 >> 4


def bandpass(plane):
    return np.clip(plane - smoothed(smoothed(plane, "y"), "x"), -LIMIT, LIMIT)


def thread(plane, across):
    return np.clip(plane - smoothed(plane, across), -LIMIT, LIMIT)


def edge(plane, across):
    return along(plane, across, (-1, -1, 0, 1, 1), -2)


def line(plane, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    longer = max(abs(cos), abs(sin))
    return sum(shifted(plane, round(step * cos / longer), round(step * sin / longer)) for step in range(-4, 5))


def less_lagged_mean(plane, lags):
    """Each pixel less the mean of those at the lags, forward and back, in floating point."""
    both = [(sign * int(dx), sign * int(dy)) for dx, dy in lags for sign in (1, -1)]
    total, count = (sum(shifted(layer, *lag) for lag in both) for layer in (plane, np.ones_like(plane)))
    return np.clip(plane - total / np.maximum(count, 2), -LIMIT, LIMIT)


def detrended(plane, degree):
    """Less its least-squares polynomial, in floating point."""
    down, across = (np.linalg.qr(np.vander(np.linspace(-1, 1, side), degree + 1))[0] for side in plane.shape)
    return plane - down @ (down.T @ plane @ across) @ across.T


def differences(window, max_shift):
    """Over three patches of up to 96x16 px along the diagonal."""
    free = np.array(window.shape) - (max_shift, 2 * max_shift)
    height, width = np.minimum(free, (16, 96))
    sums = np.zeros((max_shift + 1, 2 * max_shift + 1), int)
    for eighths in (1, 4, 7):
        top, left = (free - (height, width)) * eighths // 8
        around = window[top : top + height + max_shift, left : left + width + 2 * max_shift].astype(int)
        patches = np.lib.stride_tricks.sliding_window_view(around, (height, width))
        sums += abs(patches - patches[0, max_shift]).sum(axis=(2, 3))
    return sums


def signature(differences, max_shift, fine_spreads):
    """Of a grey window. Without its differences if it allows less than three quarters of the model's shift."""
    reach, unit = len(differences) - 1, max_shift // 16
    diagonal = [(dy, dx) for dy in (1, 2, 3) for dx in (-3, -1, 1, 3)]
    weave = np.full((3, 12), np.nan)
    if reach >= 0.75 * max_shift:
        shifts = [(0, k) for k in range(1, 13)], [(k, 0) for k in range(1, 13)], diagonal
        weave = np.log([[differences[unit * dy, reach + unit * dx] + 64 for dy, dx in own] for own in shifts])
    weave -= weave.mean(axis=1, keepdims=True)
    return np.concatenate([weave[0], weave[1], [np.nan] * 2, weave[2] / 2, fine_spreads / 2])


def thread_run(profile, mean):
    """(start, length), by trying every run."""
    runs = [(start, stop) for stop in range(1, len(profile) + 1) for start in range(stop)]
    for _ in range(2):
        sums = np.cumsum([0, *(5 * profile.astype(int) - 2 * mean)])
        start, stop = runs[np.argmax([sums[stop] - sums[start] for start, stop in runs])]
        mean = int(profile[start:stop].sum()) // (stop - start)
    return start, stop - start


def strip_profile(grey, shifts):
    """Each strip's mean grey + 16, and its mean absolute difference at each shift."""
    rows, width = len(grey) - 2, (grey.shape[1] - 4) // 8 * 8
    centre, *others = (grey[y : y + rows, 2 + x : 2 + x + width].astype(int) for x, y in [(0, 0), *shifts])
    return np.reshape([centre + 16, *(abs(centre - other) for other in others)], (-1, rows, width // 8, 8)).mean((1, 3))
