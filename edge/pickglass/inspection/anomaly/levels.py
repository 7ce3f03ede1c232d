"""A picture as a Gaussian pyramid in fixed point, with the features of each level's cells."""

from functools import lru_cache, partial
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.exposure import GAIN_STEPS, Exposure, grey_histogram
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.anomaly import cells
from pickglass.kernels.anomaly.cells import Feature
from pickglass.kernels.halving import halve
from pickglass.spare_cores import bands, run_all

Shorts = NDArray[np.int16]

CELL = 4  # px of a level
REACH = 6  # cells: no feature of a cell depends on anything further away
MAX_LEVELS, MAX_SHRINK = 6, 5
LOG_UNIT = 128
LOGS = np.rint(LOG_UNIT * np.log(np.maximum(np.arange(4096), 1))).astype(np.int16)
# Tone is the square root of brightness, in which a sensor's noise is about the same in light and dark.
TONE_UNIT, TONE_OFFSET, MAX_TONE = 64, 8, 2047

# glibc returns free memory to the system once there is twice as much as the largest block ever freed. Without one of
# this size, each small picture's planes would be mapped and zeroed anew, which adds a fifth to its time.
np.empty(4 << 20, np.uint8)


class Pyramid(Struct, frozen=True, forbid_unknown_fields=True):
    """How pictures are brought to the taught brightness and measured."""

    shrink: Annotated[int, Meta(ge=0, le=MAX_SHRINK)]  # the picture is first halved so many times
    levels: Annotated[int, Meta(ge=1, le=MAX_LEVELS)]
    colour: bool
    exposure: Exposure

    def cell_size(self, level: int) -> int:
        """In px of the picture."""
        return CELL << self.shrink + level


class Level(NamedTuple):
    """One level's cells and tone. Each cell's patch is cut from the last two planes, which have margins."""

    features: Shorts  # [row, column, Feature]
    tone: Shorts
    context: Shorts  # the next level's tone
    chroma: Shorts | None  # red and blue less green, a value for each cell


def shrunk(image: Image, times: int) -> Image:
    """The picture halved so many times."""
    for _ in range(times):
        height, width, *channels = image.shape
        rows, image = image.reshape(height, -1), np.empty((-(-height // 2), -(-width // 2), *channels), np.uint8)
        halve(rows if rows.strides[1] == 1 else rows.copy(), rows.shape[1] // width, image.reshape(len(image), -1))
    return image


class Halvings:
    """A picture, halved as many times as its index says. Each copy is made once, for all that need it."""

    def __init__(self, image: Image) -> None:
        self._copies = [image]

    def __getitem__(self, times: int) -> Image:
        while len(self._copies) <= times:
            self._copies.append(shrunk(self._copies[-1], 1))
        return self._copies[times]


def measure_levels(
    image: Image, pyramid: Pyramid, gain_error: int = 0, halvings: Halvings | None = None
) -> list[Level]:
    """The finest level first, from a picture that is already `shrunk`. The features from DISTANCE on are left zero.

    Training adds a `gain_error`, in GAIN_STEPS, to make a picture look like a lighter or darker part of a frame.
    """
    tones = _tones(pyramid.exposure.gain_step(grey_histogram(image)) + gain_error)
    tone, chroma = np.asarray(cv2.LUT(as_grey(image), tones), np.int16), None
    if pyramid.colour and image.ndim == 3:
        colours = np.asarray(cv2.LUT((halvings or Halvings(image))[2], tones), np.int16)
        chroma = np.dstack([colours[..., 2] - colours[..., 1], colours[..., 0] - colours[..., 1]])
    levels: list[Level] = []
    for _ in range(pyramid.levels):
        features = np.zeros((-(-len(tone) // CELL), -(-tone.shape[1] // CELL), Feature.FEATURES), np.int16)
        measure = partial(_measure_band, tone, chroma, levels[-1].features if levels else None, features)
        run_all([partial(measure, band) for band in bands(len(features), tone.size)], tone.size)
        half = np.asarray(cv2.pyrDown(tone), np.int16)
        levels.append(Level(features, tone, _padded(half, 3, 4), None if chroma is None else _padded(chroma, 1, 2)))
        tone = half
        chroma = None if chroma is None else np.asarray(cv2.pyrDown(chroma), np.int16)
    return levels


def _measure_band(tone: Shorts, chroma: Shorts | None, finer: Shorts | None, features: Shorts, band: slice) -> None:
    """Fills those rows of the features, from the picture within REACH of them."""
    if band.stop - band.start == len(features):
        cells.measure(tone, chroma, finer, LOGS, features)
        return
    top, bottom = max(band.start - REACH, 0), band.stop + REACH
    own = np.zeros(features[top:bottom].shape, np.int16)
    cells.measure(
        tone[CELL * top : CELL * bottom],
        None if chroma is None else chroma[top:bottom],
        None if finer is None else finer[2 * top : 2 * bottom],
        LOGS,
        own,
    )
    features[band] = own[band.start - top : band.stop - top]


@lru_cache(maxsize=512)
def _tones(gain_step: int) -> Shorts:
    brightness = np.arange(256) * round(float(np.exp(gain_step / GAIN_STEPS)), 4)
    return np.minimum(np.rint(TONE_UNIT * np.sqrt(brightness + TONE_OFFSET)), MAX_TONE).astype(np.int16)


def _padded(plane: Shorts, before: int, after: int) -> Shorts:
    return np.asarray(cv2.copyMakeBorder(plane, before, after, before, after, cv2.BORDER_REPLICATE), np.int16)
