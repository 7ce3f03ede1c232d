"""Finds what stands still while the cloth moves: a clamp, a label, or a fault that runs through every picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pickglass.inspection.anomaly.levels import CELL, Pyramid, measure_levels
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.anomaly.cells import Feature
from pickglass.tasks.defects.segmentation import GREY_OFFSET
from pickglass.tasks.defects.view import MAX_OBSTACLES
from pickglass.vision.boxes import Box, frame_of

WATCHED = [
    Feature.RANGE,
    Feature.ABOVE_MEDIAN,
    Feature.BELOW_MEDIAN,
    Feature.BRIGHT_LINE,
    Feature.DARK_LINE,
    Feature.HUE_CHANGE,
]
PRESENT = 0.25  # a quantile over the pictures: a fixed thing is in all the others
# Set by trial. A cell's excess is over the frame's usual cell, in the cells' usual deviations between pictures.
MIN_EXCESS = 2.5  # real plain cloth reads up to 2.2, and a clamp or a speck of dust on the lens over 4
STILL_SCENE, SCENE_QUANTILE = 1.5, 0.7  # with such an excess in many cells, all stands still, as round a bottle
STREAK_CONTRAST, STREAK_MADS, STREAK_SPAN = 0.04, 8, 31  # of a column's mean, against the median of so many px
DEVIATION_FLOOR = 8  # in the features' units
JOINED_CELLS = 5  # parts as close as this are one thing
MARGIN = 4  # px
MAX_SHARE = 0.4  # of the frame; more than this is a scene that stands still, and no thing on cloth
RUNNING_SHARE = 0.8  # of the frame's side


def find_fixed_things(images: Sequence[Image], pyramid: Pyramid, cloth: Image) -> tuple[Box, ...]:
    """From pictures of one size. `cloth` is 1 where all of them show cloth that is judged."""
    features = np.array([measure_levels(image, pyramid)[0].features[..., WATCHED] for image in images], np.float32)
    on_cloth = cloth[::CELL, ::CELL] > 0
    if not on_cloth.any():
        return ()
    usual = np.quantile(features, PRESENT, axis=0)
    deviation = np.median(features.std(axis=0)[on_cloth], axis=0) + DEVIATION_FLOOR
    excess = (usual - np.median(usual[on_cloth], axis=0)) / deviation
    if np.quantile(abs(excess[..., 0]), SCENE_QUANTILE) > STILL_SCENE:
        return ()
    stands_out = excess.max(axis=2) > MIN_EXCESS
    greys = [as_grey(image) for image in images]
    stands_out[:, _streaks(greys, cloth) // CELL] = True
    stands_out[_streaks([grey.T for grey in greys], cloth.T) // CELL] = True
    marked = (stands_out & on_cloth).view(np.uint8)
    count, parts = cv2.connectedComponents(cv2.dilate(marked, np.ones((JOINED_CELLS,) * 2, np.uint8)))
    if count - 1 > MAX_OBSTACLES:
        return ()
    frame = frame_of(cloth)
    cells = [cv2.boundingRect(marked & (parts == part)) for part in range(1, count)]
    boxes = [Box(*(CELL * side for side in box)).grown(MARGIN, frame) for box in cells]
    is_scene = sum(box.width * box.height for box in boxes) > MAX_SHARE * cloth.size
    return () if is_scene else tuple(box for box in boxes if not any(box != o and box.is_within(o) for o in boxes))


def _streaks(greys: Sequence[Image], cloth: Image) -> NDArray[np.intp]:
    """The columns that are lighter or darker all the way down, in most pictures. They may be too faint for a cell."""
    profiles = np.log(np.array([np.median(grey, axis=0) for grey in greys]) + GREY_OFFSET)
    profiles = ndimage.uniform_filter1d(profiles, 3)
    profiles -= ndimage.median_filter(profiles, (1, STREAK_SPAN), mode="mirror")
    low, high = np.quantile(profiles, [PRESENT, 1 - PRESENT], axis=0)
    contrast = np.maximum(np.maximum(low, -high), 0)
    least = max(STREAK_CONTRAST, STREAK_MADS * float(np.median(abs(np.median(profiles, axis=0)))))
    return np.flatnonzero((contrast > least) & (cloth.mean(axis=0) > RUNNING_SHARE / 2))


def name_of(box: Box, width: int, height: int) -> str:
    """A fixed thing in words, in a frame of that size."""
    if box.height >= RUNNING_SHARE * height:
        return f"a running fault or a streak down the frame at x = {box.x} to {box.right} px"
    if box.width >= RUNNING_SHARE * width:
        return f"a running fault or a streak across the frame at y = {box.y} to {box.bottom} px"
    return f"something of {box.width}x{box.height} px at x = {box.x}, y = {box.y}"
