"""Masks: reading one that a user painted, and applying one to a model that was taught without it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.pass_rule import mask_of
from pickglass.io.pictures import Image, as_grey, png_bytes, read_picture, shown
from pickglass.vision.boxes import Box, bounding_box, boxes_beside

Mask = NDArray[np.bool_]

MAX_IGNORED = 0.95  # of the frame
STEP = 8  # px: the height of the steps in which a slanting edge is followed
MAX_BOXES = 96  # a mask that needs more is followed in higher steps
MIN_GAP = 16  # px: the narrowest window that the filter bank can judge
CONTEXT = 32  # px by which a window overlaps those before it
MAX_BOXED = 0.6  # of the frame: up to this, the mask's parts are filled as whole rectangles, which keeps the weave


def read_mask(path: Path) -> Mask:
    """True where it is left out, from a picture or from a model that has a mask."""
    if path.suffix.lower() != ".npz":
        return white_of(read_picture(path))
    mask = mask_of(model_file.unpack(model_file.read_bytes(path), shown(path)).card)
    if mask is None:
        raise PickglassError(f"{shown(path)} has no mask", "give a picture whose white is to be left out")
    return mask


def white_of(picture: Image) -> Mask:
    """What a painted picture leaves out."""
    return as_grey(picture) > 127


def mask_png(mask: Mask, name: str) -> bytes:
    """As a model stores it. Raises PickglassError if it leaves out nothing, or nearly everything."""
    if not 0 < mask.mean() <= MAX_IGNORED:
        raise PickglassError(
            f"{name} leaves out {'nearly everything' if mask.any() else 'nothing'}",
            "paint what is to be left out white, and the rest black",
        )
    return png_bytes(mask.astype(np.uint8) * 255)


class AddedMask:
    """A mask that came after teaching, so that the detectors know neither it nor its edge.

    The filter bank's windows are cut back from it. For all else, it is filled with a mirror image of the cloth.
    """

    def __init__(self, painted: Image) -> None:
        self._painted = painted
        self.windows_within = lru_cache(maxsize=512)(self._windows_within)

    @cached_property
    def area(self) -> Image:
        """1 where nothing is judged: the painted part, its steps, and gaps under MIN_GAP."""
        free = np.ones_like(self._painted)
        for box in self._boxes:
            box.of(free)[:] = 0
        square, last = np.ones((MIN_GAP, MIN_GAP), np.uint8), MIN_GAP - 1
        corners = cv2.erode(free, square, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
        return np.asarray(1 - cv2.dilate(corners, square, anchor=(last, last)), np.uint8)

    def filled(self, image: Image) -> Image:
        """A copy in which nothing under the mask is left."""
        copy = image.copy()
        for box, sources in self._reflections:
            mirrored = np.asarray(cv2.remap(image, sources, np.empty(0), cv2.INTER_NEAREST), np.uint8)
            box.of(copy)[:] = mirrored
        return copy

    @cached_property
    def _boxes(self) -> list[Box]:
        step = STEP
        while len(boxes := _steps(self._painted, step)) > MAX_BOXES:
            step *= 2
        return boxes

    def _windows_within(self, window: Box) -> Sequence[Box]:
        """Rectangles beside the mask, the largest first. Each later one is only as large as what it adds needs."""
        obstacles = [box for box in self._boxes if box.overlaps(window)]
        parts = sorted(boxes_beside(window, obstacles, MIN_GAP), key=lambda box: (-box.width * box.height, box))
        covered, kept = np.zeros((window.height, window.width), bool), []
        for part in parts:
            own = part._replace(x=part.x - window.x, y=part.y - window.y)
            x, y, width, height = cv2.boundingRect((~own.of(covered)).view(np.uint8))
            if width:
                (x, width), (y, height) = _span(x, width, own.width), _span(y, height, own.height)
                own = Box(own.x + x, own.y + y, width, height)
                own.of(covered)[:] = True
                kept.append(own._replace(x=own.x + window.x, y=own.y + window.y))
        return kept

    @cached_property
    def _reflections(self) -> list[tuple[Box, NDArray[np.int16]]]:
        """For each part of the mask, the (x, y) that each pixel of its box is copied from."""
        height, width = self.area.shape
        sources = np.dstack(np.meshgrid(np.arange(width, dtype=np.int16), np.arange(height, dtype=np.int16)))
        boxes = [Box(*row[:4]) for row in cv2.connectedComponentsWithStats(self.area)[2][1:].tolist()]
        own, is_known = sources.copy(), np.ones((height, width), bool)
        for box in boxes:
            box.of(is_known)[:] = False
        if 1 - is_known.mean() > MAX_BOXED:
            is_known = self.area == 0
        while is_known.any() and not is_known.all():
            _reflect(sources, is_known)
            _reflect(sources.swapaxes(0, 1), is_known.T)
        sources = np.where(self.area[..., None], sources, own)
        return [(box, np.ascontiguousarray(box.of(sources))) for box in boxes]


def _span(start: int, length: int, whole: int) -> tuple[int, int]:
    """The stretch with CONTEXT on either side, within the whole. Few lengths occur, so that filter plans are reused."""
    longer = min(-(-length // CONTEXT) * CONTEXT + 2 * CONTEXT, whole)
    return min(max(start - CONTEXT, 0), whole - longer), longer


def _steps(mask: Image, step: int) -> list[Box]:
    """Boxes that cover the mask. Each band of `step` rows has its own, unless they continue those above."""
    boxes: list[Box] = []
    ends: dict[tuple[int, int, int], int] = {}  # the index of the box with that left, width and bottom
    for top in range(0, len(mask), step):
        band = mask[top : top + step]
        columns = np.flatnonzero(band.any(axis=0))
        for run in np.split(columns, np.flatnonzero(np.diff(columns) > max(step, MIN_GAP)) + 1) if len(columns) else ():
            rows = np.flatnonzero(band[:, run[0] : run[-1] + 1].any(axis=1))
            box = Box(int(run[0]), top + int(rows[0]), int(run[-1] - run[0]) + 1, int(rows[-1] - rows[0]) + 1)
            index = ends.pop((box.x, box.width, box.y), len(boxes))
            boxes[index : index + 1] = [bounding_box([box, *boxes[index : index + 1]])]
            ends[box.x, box.width, box.bottom] = index
    return boxes


def _reflect(sources: NDArray[np.int16], is_known: Mask) -> None:
    """Along each row, an unknown pixel takes the source of its mirror image in the nearest known one, if it can."""
    rows = np.flatnonzero(is_known.any(axis=1) & ~is_known.all(axis=1))
    known, width = is_known[rows], is_known.shape[1]
    x = np.arange(width, dtype=np.int32)
    before = np.maximum.accumulate(np.where(known, x, -2 * width), axis=1)
    after = np.minimum.accumulate(np.where(known, x, 3 * width)[:, ::-1], axis=1)[:, ::-1]
    mirror = np.where(x - before <= after - x, 2 * before + 1 - x, 2 * after - 1 - x)
    is_taken = ~known & (mirror >= 0) & (mirror < width) & np.take_along_axis(known, mirror.clip(0, width - 1), 1)
    row, column = np.nonzero(is_taken)
    sources[rows[row], column] = sources[rows[row], mirror[row, column]]
    is_known[rows[row], column] = True
