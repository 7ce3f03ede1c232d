"""The picture gate's readings of a whole picture, in plain NumPy and SciPy, from their definitions."""

import numpy as np
from scipy.linalg import eigh
from scipy.signal import correlate2d
from scipy.stats import qmc

SMOOTH, SLOPE, BEND = np.array([1, 2, 1]) / 4, np.array([-1, 0, 1]) / 2, np.array([1, -2, 1])


def _filtered(patch, down, across, step):
    kernel = np.zeros((2 * step + 1, 2 * step + 1))
    kernel[::step, ::step] = np.outer(down, across)
    return correlate2d(patch, kernel, "valid")


def _tensors(patch):
    for step in 1, 2, 4:
        slopes = np.array(
            [_filtered(patch, *pair, step)[::step].ravel() for pair in ((SMOOTH, SLOPE), (SLOPE, SMOOTH))]
        )
        yield slopes @ slopes.T / slopes.shape[1]
        patch = np.floor(2 * _filtered(patch, SMOOTH, SMOOTH, step) + 0.5) / 2


def _noise_gains():
    kernel = np.ones(1)
    for step in 1, 2, 4:
        smooth, slope = (np.convolve(kernel, np.kron(taps, np.eye(step)[0])) for taps in (SMOOTH, SLOPE))
        yield (smooth**2).sum() * (slope**2).sum()
        kernel = smooth


def _padded(tensor, share):
    return tensor + np.eye(2) * (max(-eigh(tensor)[0][0], 0) + share * max(np.trace(tensor), 0) + 1e-9)


def readings(image):
    height, width = image.shape[:2]
    count = 4 if height * width < 128**2 else 16 if height * width < 512**2 else 32
    places = (((qmc.Sobol(2, scramble=False).random(count) + 0.5 / count) % 1) * [width - 31, height - 31]).astype(int)
    pixels = np.array([image[y : y + 32, x : x + 32] for x, y in places], int)
    top, grey = (pixels, pixels) if image.ndim == 2 else (pixels.max(3), (pixels @ [29, 150, 77] + 128) // 256)
    low, middle, high = max(1, count // 8), count // 2, count - 1 - max(1, count // 8)

    light = grey.mean((1, 2))
    plane = np.column_stack([places, np.ones(count)])
    beyond_slope = np.sort(light - plane @ np.linalg.lstsq(plane, light, rcond=None)[0])
    grain = sorted(np.mean(abs(_filtered(patch, BEND, BEND, 1))) * np.sqrt(np.pi / 2) / 6 for patch in grey)[low]
    noise = min(grain**2, 25)
    tensors, gains = np.array([list(_tensors(patch)) for patch in grey]), np.array(list(_noise_gains()))
    detail = 100 * np.sqrt(np.maximum(np.linalg.eigvalsh(tensors)[..., 0] - 0.7 * gains * noise, 0))
    detail /= light[:, None] + 4
    fine, medium, coarse = np.sort(detail, axis=0)[low]

    energy = np.trace(tensors[:, 2], axis1=1, axis2=2)
    weights = (detail[:, 1] <= 1.6 * medium) / (energy + np.sort(energy)[middle] + 1e-3)
    _, second, third = np.tensordot(weights, tensors - noise * gains[:, None, None] * np.eye(2), 1)
    weak, strong = eigh(_padded(second, 0))[0]
    return {
        "brightness": np.sort(light)[middle],
        "darkest": np.sort(light)[low],
        "brightest": np.sort(light)[high],
        "bright": np.mean(top >= 200),
        "clipped": np.mean(top >= 250),
        "hotspot": (beyond_slope[high] - beyond_slope[low]) / (np.sort(light)[middle] + 4),
        "fine": fine,
        "medium": medium,
        "coarse": coarse,
        "clarity": medium / 100 * (np.sort(light)[middle] + 4) / (grain + 0.1),
        "sharpness": 2 * np.sqrt(eigh(_padded(second, 0.03), _padded(third, 0.03))[0][0]),
        "evenness": np.sqrt(weak / strong),
        "region": 2,
    }
