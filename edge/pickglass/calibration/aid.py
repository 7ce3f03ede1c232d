"""The focus and exposure aid: what to show of each frame, as text for any terminal.

The focus measure is the Sobel gradient's energy (Tenengrad), as a root mean square over the mean brightness.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.corrections import CLIPPED_LEVEL

# These are choices, checked only on simulated cameras.
ZONE = 256  # px a side, at most
ZONE_SHARE = 0.4  # of the picture's shorter side, at most
# The grey level of the highlights to aim for, and its good range. With 1.2 times the light, they must still not clip.
AIM, GOOD = 185, range(150, 209)
DARK = 15  # highlights below this grey level mean that there is no light at all
MOST_CLIPPED = 0.01  # of the middle
SMOOTHING_PX = 0.8  # the Gaussian's sigma
LEVEL_OFFSET = 4  # grey levels added to the brightness, so that a black picture's noise does not read as sharp
BAR = 30  # characters
ZONES = {  # the centre of each, in shares of the width and height
    "middle": (0.5, 0.5),
    "top left": (0.2, 0.2),
    "top right": (0.8, 0.2),
    "bottom left": (0.2, 0.8),
    "bottom right": (0.8, 0.8),
}


class FocusReading(NamedTuple):
    """The focus and exposure of one frame."""

    focus: tuple[float, ...]  # of each zone: the RMS gradient, in per cent of the brightness
    highlight: int  # the level that 99% of the middle stays at or under, in every channel
    clipped: float  # the share of the middle


def measure(image: Image) -> FocusReading:
    """Measures the focus in each of ZONES, and the exposure in the middle of the view."""
    height, width = image.shape[:2]
    half = max(3, min(ZONE, int(ZONE_SHARE * min(height, width))) // 2)
    centres = [(round(x * width), round(y * height)) for x, y in ZONES.values()]
    zones = [image[y - half : y + half, x - half : x + half] for x, y in centres]
    middle = image[height // 4 : -height // 4 : 2, width // 4 : -width // 4 : 2]
    top = middle if middle.ndim == 2 else middle.max(axis=2)
    return FocusReading(
        tuple(map(_gradient_energy, zones)), round(float(np.percentile(top, 99))), float(np.mean(top >= CLIPPED_LEVEL))
    )


def advice(reading: FocusReading, best: tuple[float, ...]) -> list[str]:
    """Lines on the focus, the corners and the exposure. `best` is the highest focus so far of each zone."""
    shares = [focus / peak if peak else 0.0 for focus, peak in zip(reading.focus, best, strict=True)]
    corners = ", ".join(f"{name} {share:.0%}" for name, share in list(zip(ZONES, shares, strict=True))[1:])
    if reading.clipped > MOST_CLIPPED:
        light = f"too bright, {reading.clipped:.0%} is clipped: shorten the exposure"
    elif reading.highlight < DARK:
        light = "dark: uncap the lens and light the lamp"
    elif reading.highlight in GOOD:
        light = "good"
    else:
        factor = AIM / reading.highlight
        light = f"too {'dark' if factor > 1 else 'bright'}: multiply the exposure by {factor:.2g}"
    return [
        f"focus    {_bar(shares[0])} {shares[0]:4.0%} of the best so far ({reading.focus[0]:.2f})",
        f"corners  {corners}",
        f"exposure {_bar(reading.highlight / 255)} {reading.highlight:4} {light}",
    ]


def thumbnail(image: Image, columns: int, lines: int) -> list[str]:
    """The picture in half blocks and the 24 greys of a 256-colour terminal, for aiming the camera."""
    height, width = image.shape[:2]
    scale = min(columns / width, 2 * lines / height)
    size = max(1, int(width * scale)), 2 * max(1, int(height * scale / 2))
    greys = 232 + cv2.resize(as_grey(image), size, interpolation=cv2.INTER_AREA).astype(int) * 24 // 256
    return [
        "".join(f"\x1b[38;5;{upper};48;5;{lower}m\u2580" for upper, lower in zip(*pair, strict=True)) + "\x1b[0m"
        for pair in zip(greys[::2].tolist(), greys[1::2].tolist(), strict=True)
    ]


def _gradient_energy(zone: Image) -> float:
    """Smoothing first keeps the sensor's noise, which is always sharp, from flattening the peak."""
    grey = cv2.GaussianBlur(as_grey(np.ascontiguousarray(zone)).astype(np.float32), (0, 0), SMOOTHING_PX)
    gradient = np.hypot(cv2.Sobel(grey, -1, 1, 0, scale=1 / 8), cv2.Sobel(grey, -1, 0, 1, scale=1 / 8))
    return float(100 * np.sqrt(np.mean(gradient**2)) / (np.mean(grey) + LEVEL_OFFSET))


def _bar(share: float) -> str:
    return f"[{'#' * round(BAR * share):<{BAR}}]"
