"""Finds what stands still while the cloth moves: a clamp, a label, or a fault that runs through every picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.inspection.anomaly.levels import CELL, Pyramid, measure_levels
from pickglass.io.pictures import Image
from pickglass.kernels.anomaly.cells import Feature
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
# Set by trial. On the real cloths no cell reads above 2.5, and a line of 25% contrast reads about 4.
MIN_EXCESS = 3.0  # of a cell's median over the frame's usual one, in the cells' usual deviations between pictures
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
    usual = np.median(features, axis=0)
    deviation = np.median(features.std(axis=0)[on_cloth], axis=0) + DEVIATION_FLOOR
    stands_out = ((usual - np.median(usual[on_cloth], axis=0)) / deviation).max(axis=2) > MIN_EXCESS
    marked = (stands_out & on_cloth).view(np.uint8)
    count, parts = cv2.connectedComponents(cv2.dilate(marked, np.ones((JOINED_CELLS,) * 2, np.uint8)))
    if count - 1 > MAX_OBSTACLES:
        return ()
    frame = frame_of(cloth)
    cells = [cv2.boundingRect(marked & (parts == part)) for part in range(1, count)]
    boxes = [Box(*(CELL * side for side in box)).grown(MARGIN, frame) for box in cells]
    is_scene = sum(box.width * box.height for box in boxes) > MAX_SHARE * cloth.size
    return () if is_scene else tuple(box for box in boxes if not any(box != o and box.is_within(o) for o in boxes))


def name_of(box: Box, width: int, height: int) -> str:
    """A fixed thing in words, in a frame of that size."""
    if box.height >= RUNNING_SHARE * height:
        return f"a running fault or a streak down the frame at x = {box.x} to {box.right} px"
    if box.width >= RUNNING_SHARE * width:
        return f"a running fault or a streak across the frame at y = {box.y} to {box.bottom} px"
    return f"something of {box.width}x{box.height} px at x = {box.x}, y = {box.y}"
