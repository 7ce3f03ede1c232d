"""A part alone on a plain ground: centred, turned to match its class's template, and brought to one size."""

import math
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct

from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import Segment, morphology
from pickglass.tasks.parts.shape_features import equivalent_disc
from pickglass.tasks.parts.window import SUBPIXELS, Floats, Window, grey_of
from pickglass.vision import alignment
from pickglass.vision.alignment import TURNS, Polar
from pickglass.vision.boxes import Box

MIN_SIDE, MAX_SIDE = 32, 512  # px of an upright picture
ROD_REACH = 1.2  # a rod ends this many equivalent radii from its centroid
RIM = 2  # px of the belt that are kept round the part, since its contour may be off by that much

_Side = Annotated[int, Meta(ge=MIN_SIDE, le=MAX_SIDE)]


class Layout(Struct, frozen=True, forbid_unknown_fields=True):
    """The upright pictures of one class, in their own pixels."""

    width: _Side
    height: _Side
    centre: tuple[Annotated[float, Meta(ge=0, le=MAX_SIDE)], Annotated[float, Meta(ge=0, le=MAX_SIDE)]]  # of the part
    radius: Annotated[float, Meta(ge=1, le=MAX_SIDE)]  # of the part's `equivalent_disc`

    def silhouette(self, part: Segment, to_upright: Floats) -> Image:
        """1 on the part, but not in its holes."""
        matrix = _from_window(to_upright, part.window)
        return np.asarray(
            cv2.warpAffine(part.mask, matrix, (self.width, self.height), flags=cv2.INTER_NEAREST), np.uint8
        )


class Template(NamedTuple):
    """How the parts of one class lie when they are upright."""

    layout: Layout
    polar: Polar
    silhouette: Image  # 1 where most of them are

    def overlap(self, silhouette: Image) -> float:
        """The intersection over union with a part's."""
        return cv2.countNonZero(silhouette & self.silhouette) / max(1, cv2.countNonZero(silhouette | self.silhouette))

    def pose(self, part: Segment, turn: int | None = None) -> Floats:
        """The affine map from the frame to the part's upright picture, by default at the turn that fits best."""
        turn = alignment.best_turn(polar_of(part), self.polar) if turn is None else turn
        to_upright = self.layout.radius * to_unit(part, turn)
        to_upright[:, 2] += self.layout.centre
        return to_upright


class UprightPart(NamedTuple):
    """The picture, and where it came from."""

    image: Image
    mask: Image  # 1 on the part, where it should be, and on a rim round both
    to_frame: Floats  # the affine map to the frame's pixels
    overlap: float  # of its silhouette and the template's, as intersection over union

    def box_in_frame(self, box: Box, frame: Box) -> Box:
        """The least box of the frame that holds a box of this picture."""
        last = np.array([frame.right, frame.bottom]) - 1
        (left, top), (right, bottom) = (corner.clip(0, last) for corner in _bounds(box, self.to_frame))
        return Box(int(left), int(top), int(right) - int(left) + 1, int(bottom) - int(top) + 1)


def polar_of(part: Segment) -> Polar:
    """The picture by which its turn is found. The belt is black in it, so the outline counts most."""
    centre, radius = equivalent_disc(part)
    shown = ((grey_of(part.planes) >> 1) + 128) * part.filled
    return alignment.polar_picture(shown, (round(centre.real), round(centre.imag)), round(ROD_REACH * radius))


def to_unit(part: Segment, turn: int) -> Floats:
    """The affine map from the frame to the upright part, which has its centroid at 0 and an equivalent radius of 1."""
    centre, radius = equivalent_disc(part)
    angle, unit = 2 * math.pi * turn / TURNS, max(radius, 1) * part.window.step
    linear = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]) / unit
    return np.column_stack([linear, -linear @ part.window.to_frame(np.array([centre.real, centre.imag]))[0]])


def upright(image: Image, part: Segment, template: Template, pose: Floats | None = None) -> UprightPart:
    """By default in its best pose. The frame is first reduced by averaging, so that turning it makes no aliases."""
    layout, to_upright = template.layout, template.pose(part) if pose is None else pose
    to_frame = np.asarray(cv2.invertAffineTransform(to_upright), np.float64)
    step = max(1, round(SUBPIXELS * math.hypot(*to_frame[0, :2]))) / SUBPIXELS
    start, end = _bounds(Box(-1, -1, layout.width + 2, layout.height + 2), to_frame)
    window = Window(start[0], start[1], step, *np.minimum((end - start) / step + 1, 2 * MAX_SIDE).astype(int).tolist())
    planes = window.resample(image, len(part.planes) == 3)
    matrix = _from_window(to_upright, window)
    turned = cv2.warpAffine(cv2.merge(list(planes)), matrix, (layout.width, layout.height))
    silhouette = layout.silhouette(part, to_upright)
    # What the segmenter missed of the part must not be painted out, or it would look like a chip.
    mask = morphology(silhouette | template.silhouette, cv2.MORPH_DILATE, times=RIM)
    ground = cv2.merge([np.full_like(mask, level) for level in part.belt_colour])
    return UprightPart(
        np.asarray(cv2.copyTo(turned, mask, ground), np.uint8), mask, to_frame, template.overlap(silhouette)
    )


def _from_window(affine: Floats, window: Window) -> Floats:
    """A map of the frame's pixels, for the window's."""
    left, top, step, *_ = window
    return np.column_stack([affine[:, :2] * step, affine @ (left + step / 2, top + step / 2, 1)])


def _bounds(box: Box, affine: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest (x, y) of a box's image."""
    corners = np.array([(x, y, 1) for x in (box.x, box.right) for y in (box.y, box.bottom)]) @ affine.T
    return corners.min(axis=0), corners.max(axis=0)
