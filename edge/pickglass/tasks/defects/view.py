"""What a frame shows to the detectors: its cloth, less what the user masked and what stood still in teaching."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, decode_picture
from pickglass.tasks.defects.masks import MAX_IGNORED as MAX_IGNORED
from pickglass.tasks.defects.masks import AddedMask
from pickglass.tasks.defects.segmentation import MIN_WINDOW, WindowLayout, tiling, windows
from pickglass.vision.boxes import Box, bounding_box, boxes_beside, frame_of

MASK_CELL = 8  # px
MAX_OBSTACLES = 16  # more parts of a mask than this are taken as one, for the filter bank

_Side = Annotated[int, Meta(ge=1, le=1 << 16)]


class Exclusions(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Places in frames of the taught size. They say nothing of a frame of another size, so that cannot pass."""

    width: _Side
    height: _Side
    ignored: bytes = b""  # a PNG whose white is not judged at all
    # What stood still in the taught pictures. The filter bank keeps clear of it, and the learned detector judges it.
    fixed: Annotated[tuple[Box, ...], Meta(max_length=MAX_OBSTACLES)] = ()
    added: bytes = b""  # like `ignored`, but from `pickglass tune`, so the detectors were not taught with it

    def __post_init__(self) -> None:
        if not all(min(box[2:]) > 0 and box.is_within(Box(0, 0, self.width, self.height)) for box in self.fixed):
            raise ValueError("a fixed thing lies outside the frame")

    def fit(self, image: Image) -> bool:
        """Whether the frame is of their size."""
        return image.shape[:2] == (self.height, self.width)

    @cached_property
    def mask(self) -> Image | None:
        """1 where it is ignored. Raises ValueError if the PNG is not such a mask."""
        return self._decoded(self.ignored)

    @cached_property
    def added_mask(self) -> AddedMask | None:
        """Raises ValueError likewise."""
        painted = self._decoded(self.added)
        return None if painted is None else AddedMask(painted)

    @cached_property
    def judged(self) -> Image | None:
        """0 under either mask."""
        added = self.added_mask.area if self.added_mask else None
        masks = [mask for mask in (self.mask, added) if mask is not None]
        return np.asarray(1 - np.maximum.reduce(masks), np.uint8) if masks else None

    def _decoded(self, png: bytes) -> Image | None:
        try:
            mask = decode_picture(png, "the mask") if png else None
        except PickglassError as error:
            raise ValueError("its mask cannot be read") from error
        if mask is not None and (mask.shape != (self.height, self.width) or np.mean(mask > 0) > MAX_IGNORED):
            raise ValueError("its mask has the wrong size, or leaves out nearly everything")
        return None if mask is None else (mask > 0).view(np.uint8)

    @cached_property
    def obstacles(self) -> list[Box]:
        """The fixed things, and the boxes round the parts of the mask."""
        parts = (
            []
            if self.mask is None
            else [Box(*row[:4]) for row in cv2.connectedComponentsWithStats(self.mask)[2][1:].tolist()]
        )
        return [*self.fixed, *(parts if len(parts) <= MAX_OBSTACLES else [bounding_box(parts)])]


@dataclass(frozen=True)
class View:
    """One frame, ready for the detectors."""

    image: Image  # with what is ignored painted over
    layout: WindowLayout
    exclusions: Exclusions | None = None  # None if they are for frames of another size
    judged: Image | None = None  # 0 where it is ignored

    @cached_property
    def cloth(self) -> list[Box]:
        """Windows that cover the cloth."""
        return windows(self.image, self.layout)

    @property
    def added(self) -> AddedMask | None:
        """The mask that came after teaching."""
        return self.exclusions.added_mask if self.exclusions else None

    @cached_property
    def taught_windows(self) -> list[Box]:
        """The cloth's windows, cut back from the taught mask and the fixed things. They share the false alarms."""
        if not self.exclusions:
            return self.cloth
        return [part for box in self.cloth for part in boxes_beside(box, self.exclusions.obstacles, MIN_WINDOW)]

    @cached_property
    def clear_cloth(self) -> list[Box]:
        """The same, cut back from an added mask too. An odd last row or column would look like a thread fault."""
        boxes = self.taught_windows
        if self.added:
            boxes = [part for box in boxes for part in self.added.windows_within(box)]
        return list(map(_even, boxes))

    def signed_windows(self, are_cut_ones_too: bool) -> set[Box]:
        """Those whose signature can tell the article: not the strips beside an added mask, but for the largest."""
        if not self.added:
            return set(self.clear_cloth)
        parts = {box: self.added.windows_within(box) for box in self.taught_windows}
        return {_even(own[0]) for box, own in parts.items() if own and (are_cut_ones_too or own[0] == box)}

    def showing(self, image: Image) -> "View":
        """The same windows on a retouched copy of the picture."""
        other = replace(self, image=image)
        vars(other)["cloth"] = self.cloth
        return other

    def cloth_cells(self) -> Image | None:
        """The cells of MASK_CELL px that show cloth, or None for the whole frame."""
        is_whole = tuple(self.cloth) == tiling(len(self.image), self.image.shape[1], self.layout.side)
        return None if is_whole else cells_under(self.cloth, self.image)

    def inner_cloth(self) -> Box:
        """A large rectangle that holds cloth alone."""
        cells, frame = self.cloth_cells(), frame_of(self.image)
        if cells is None:
            return frame
        (x, y, width, height), across = _inner_box(cells), _inner_box(cells.T)
        inner = max(Box(x, y, width, height), Box(across.y, across.x, across.height, across.width), key=_area)
        return Box(*(MASK_CELL * side for side in inner)).grown(0, frame) if _area(inner) else self.cloth[0]


def view_of(image: Image, layout: WindowLayout, exclusions: Exclusions | None) -> View:
    """An ignored place gets the mean colour of the rest, so that nothing in it can sway its neighbours."""
    if not exclusions or not exclusions.fit(image):
        return View(image, layout)
    if exclusions.added_mask:
        image = exclusions.added_mask.filled(image)
    if exclusions.mask is not None:
        judged = np.asarray(1 - exclusions.mask, np.uint8)
        plain = cv2.add(np.zeros_like(image), tuple(map(round, cv2.mean(image, judged))))
        image = np.asarray(cv2.copyTo(image, judged, plain), np.uint8)
    return View(image, layout, exclusions, exclusions.judged)


def cells_under(boxes: Sequence[Box], image: Image) -> Image | None:
    """The cells of MASK_CELL px that the boxes cover, or None for the whole frame."""
    height, width = image.shape[:2]
    if boxes[0][2:] == (width, height):
        return None
    mask = np.zeros((-(-height // MASK_CELL), -(-width // MASK_CELL)), np.uint8)
    for x, y, across, down in boxes:
        mask[-(-y // MASK_CELL) : -(-(y + down) // MASK_CELL), -(-x // MASK_CELL) : -(-(x + across) // MASK_CELL)] = 1
    return None if mask.all() else mask


def _inner_box(cells: Image) -> Box:
    """The rows that show any cloth, and the columns that do in all of those rows."""
    rows = np.flatnonzero(cells.any(axis=1))
    columns = np.flatnonzero(cells[rows].all(axis=0))
    if not len(columns):
        return Box(0, 0, 0, 0)
    return Box(int(columns[0]), int(rows[0]), int(columns[-1] - columns[0]) + 1, int(rows[-1] - rows[0]) + 1)


def _even(box: Box) -> Box:
    x, y, width, height = box
    return Box(x, y, width - width % 2, height - height % 2) if (width | height) % 2 else box


def _area(box: Box) -> int:
    return box.width * box.height
