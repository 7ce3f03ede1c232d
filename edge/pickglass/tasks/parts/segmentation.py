"""Segments the parts, coarse to fine: connected components in a thumbnail, then each one again in a close-up.

Both stages threshold a saliency map: the difference from the fitted background, or the morphological gradient.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.tasks.parts.background import border_colour, fit_background, median_colour
from pickglass.tasks.parts.paper.region_growing import grow_region
from pickglass.tasks.parts.window import SUBPIXELS, Planes, Window, frame_window

Contour = NDArray[np.int32]  # (n, 1, 2): pixels (x, y) round an outline, as OpenCV lists them

# These, and the numbers in SEGMENTERS, were set by trial. docs/accuracy.md says on which pictures.
THUMBNAIL = 144  # px, the longer side
CLOSE_UP = 160  # px a side
CLOSE_UP_RADII = 2.2  # a close-up's side, in radii of the circle that encloses the blob
SURFACE = 320  # px at most, the longer side of a frame that is judged whole
MIN_CONTRAST = 10  # grey levels above the noise floor
MIN_AREA = 10  # thumbnail pixels
MAX_BLOBS = 4
MAX_BLOB_THRESHOLD = 0.3  # of the peak saliency, so that a blob holds all of its part
MIN_BLOB_SCORE = 0.08  # of the best blob's score
BACKGROUND_FLOOR = 4  # the noise floor, in median residuals of the background
THUMBNAIL_EDGE_FLOOR, CLOSE_UP_EDGE_FLOOR = (2.5, 0.4), (2.0, 0.5)  # or so many times this quantile of the gradient
CONTRAST_QUANTILE = 0.95  # of a blob's saliency, which is taken as the part's contrast
MIN_BELT_SAMPLES = 20  # with no more than this round a part, the belt's colour is taken from the frame's border
WEAK_EDGE = 0.12  # of the part's contrast

SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Segmenter(NamedTuple):
    """One way to tell a part from the belt. Training chooses among them, and the report calls them finders."""

    description: str
    threshold: float  # as a share of the part's contrast
    shadow: float = 0.0  # the share of the light that a shadow may take
    detect_by_edges: bool = False  # in the thumbnail
    trace_by_edges: bool = False  # in the close-up
    region_growing: bool = False


WHOLE_FRAME, REGION_GROWING = "whole frame", "region growing"
# A model file stores the key.
SEGMENTERS = {
    "contrast": Segmenter("what clearly differs from the belt", 0.4),
    "faint contrast": Segmenter("what differs from the belt, even faintly", 0.2),
    "no shadows": Segmenter("what differs from the belt and from its shadows", 0.2, shadow=0.4),
    "sharp contrast": Segmenter("what has sharp edges, and clearly differs from the belt", 0.35, detect_by_edges=True),
    "sharp faint contrast": Segmenter("what has sharp edges, and differs even faintly", 0.2, detect_by_edges=True),
    "edges": Segmenter("what sharp edges enclose", 0.3, detect_by_edges=True, trace_by_edges=True),
    WHOLE_FRAME: Segmenter("the frame is all surface, with no outline", 0.0),
    REGION_GROWING: Segmenter("the paper's adaptive region growing", 0.0, region_growing=True),
}


class Segment(NamedTuple):
    """One part in its close-up. Masks and contours are in the window's pixels."""

    window: Window
    planes: Planes
    mask: Image  # 1 on the part
    contour: Contour
    filled: Image  # the mask with slits closed and holes filled
    filled_contour: Contour
    belt_level: float  # the grey level around it
    contrast: float  # grey levels
    truncation: float  # the share of its contour that lies on the frame's edge


class Thumbnail(NamedTuple):
    """The whole frame, reduced."""

    window: Window
    planes: Planes
    belt_colour: Image


def thumbnail_of(image: Image, in_colour: bool) -> Thumbnail:
    """Reduces the frame to at most THUMBNAIL pixels, by a step that is a multiple of a quarter pixel."""
    window = frame_window(image, max(1, math.ceil(4 * max(image.shape[:2]) / THUMBNAIL) / 4))
    return Thumbnail(window, window.resample(image, in_colour), border_colour(image, in_colour))


def segment(image: Image, segmenter: str, in_colour: bool = True) -> list[Segment]:
    """The parts in view, the most salient first."""
    if segmenter == WHOLE_FRAME:
        return [_whole_frame(image, in_colour)]
    return segment_blobs(image, thumbnail_of(image, in_colour), segmenter)


def segment_blobs(image: Image, thumbnail: Thumbnail, segmenter: str, min_span: float = 0.0) -> list[Segment]:
    """The parts that stand out in the thumbnail, the most salient first.

    The others must lie apart from the first, and their close-ups span at least `min_span` of the frame's longer side.
    """
    parts: list[Segment] = []
    for blob in _blobs(thumbnail, SEGMENTERS[segmenter]):
        window = _close_up_window(blob, thumbnail.window)
        if parts and (window.step * CLOSE_UP < min_span * max(image.shape[:2]) or _is_within(window, parts[0])):
            continue
        if part := _trace(image, thumbnail, blob, window, SEGMENTERS[segmenter]):
            parts.append(part)
    return parts


def segment_hull(image: Image, thumbnail: Thumbnail, segmenter: str, hull: Contour) -> Segment | None:
    """The part within a convex hull, which is in the thumbnail's pixels."""
    blob = np.zeros(thumbnail.planes.shape[1:], np.uint8)
    cv2.fillConvexPoly(blob, hull, (1,))
    return _trace(image, thumbnail, blob, _close_up_window(blob, thumbnail.window), SEGMENTERS[segmenter])


def unsupported_share(part: Segment) -> float:
    """The share of the contour, where it is inside the frame, that has no edge of the picture near it."""
    if part.mask.all():
        return 0.0
    gradient = np.maximum.reduce([morphology(plane, cv2.MORPH_GRADIENT, times=2) for plane in part.planes])
    x, y = part.contour[:, 0].T
    return max(0.0, float(np.mean(gradient[y, x] < WEAK_EDGE * part.contrast)) - part.truncation)


def morphology(picture: Image, operation: int, element: cv2.typing.MatLike = SQUARE, times: int = 1) -> Image:
    """OpenCV's `morphologyEx`, by default with a 3x3 square."""
    return np.asarray(cv2.morphologyEx(picture, operation, element, iterations=times), np.uint8)


def quantile(picture: Image, mask: Image, share: float) -> int:
    """The grey level that this share of the masked pixels do not exceed."""
    return levels_below(picture, mask, (share,))[0]


def _whole_frame(image: Image, in_colour: bool) -> Segment:
    window = frame_window(image, math.ceil(max(image.shape[:2]) / SURFACE))
    planes = window.resample(image, in_colour)
    mask = np.ones(planes.shape[1:], np.uint8)
    right, bottom = window.width - 1, window.height - 1
    corners = np.array([[[0, 0]], [[0, bottom]], [[right, bottom]], [[right, 0]]], np.int32)
    return Segment(window, planes, mask, corners, mask, corners, float(planes[:, ::4, ::4].mean()), 255.0, 0.0)


def _saliency(
    planes: Planes, belt: Image, colour: Image, shadow: float, by_edges: bool, edge_floor: tuple[float, float]
) -> tuple[Image, float]:
    """How much each pixel stands out, and the noise floor of that within the mask `belt`. Both are in grey levels."""
    if by_edges:
        gradient = np.maximum.reduce([morphology(plane, cv2.MORPH_GRADIENT, _CROSS) for plane in planes])
        factor, share = edge_floor
        return gradient, factor * quantile(gradient, belt, share)
    background = fit_background(planes, belt, colour)
    return background.difference(planes, shadow), BACKGROUND_FLOOR * background.noise


def _blobs(thumbnail: Thumbnail, segmenter: Segmenter) -> Iterator[Image]:
    """Masks of the connected components that stand out in the thumbnail, each dilated by a pixel."""
    _, planes, colour = thumbnail
    everywhere, by_edges = np.ones_like(planes[0]), segmenter.detect_by_edges
    saliency, floor = _saliency(planes, everywhere, colour, segmenter.shadow, by_edges, THUMBNAIL_EDGE_FLOOR)
    _clear_rails(saliency, floor + MIN_CONTRAST)
    peak = quantile(saliency, everywhere, 1 - 2 * MIN_AREA / saliency.size)
    if peak < floor + MIN_CONTRAST:
        return
    if segmenter.region_growing:
        yield morphology(grow_region(saliency), cv2.MORPH_DILATE, times=2)
        return
    mask = _threshold(saliency, max(floor, min(segmenter.threshold, MAX_BLOB_THRESHOLD) * peak))
    count, labels = cv2.connectedComponents(morphology(mask, cv2.MORPH_DILATE), ltype=cv2.CV_16U)
    # A lone blob needs no ranking.
    lone = count == 2 and MIN_AREA <= cv2.countNonZero(mask) < mask.size // 2
    for label in [1] if lone else _rank_blobs(saliency, mask, labels, count, by_edges):
        blob = (labels == label).view(np.uint8)
        if by_edges:
            cv2.fillConvexPoly(blob, cv2.convexHull(_largest_contour(blob)), (1,))
        yield blob


def _rank_blobs(saliency: Image, mask: Image, labels: cv2.typing.MatLike, count: int, by_edges: bool) -> list[int]:
    """The labels of the blobs that are worth a close-up, the best first.

    The score is the gradient energy, which tells a part from glare and shade. Contact with the frame's edge lowers it.
    """
    inside = np.flatnonzero(mask.view(np.bool_))
    label_of = labels.ravel()[inside]
    area = np.bincount(label_of, minlength=count)
    gradient = saliency if by_edges else morphology(saliency, cv2.MORPH_GRADIENT, _CROSS)
    energy = np.bincount(label_of, np.square(gradient.ravel()[inside], dtype=np.float64), count)
    contact = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    score = energy * (area >= MIN_AREA) / (1 + contact**2 / (area + 1))
    order = np.argsort(-score, kind="stable")[:MAX_BLOBS].tolist()
    return [label for label in order if score[label] > MIN_BLOB_SCORE * score[order[0]]]


def _clear_rails(saliency: Image, level: float) -> None:
    """Zeroes any band along a whole side, up to a sixth of the frame deep: a guide rail, or a sensor's dark rows."""
    for side in (saliency, saliency[::-1], saliency.T, saliency.T[::-1]):
        if side[0, 0] > level and side[0].min() > level:
            covered = (side[: len(side) // 6 + 1] > level).mean(axis=1)
            side[: np.argmax(covered < 0.5)] = 0


def _close_up_window(blob: Image, thumbnail: Window) -> Window:
    """A square about the blob's enclosing circle, so that its scale is the same at any angle of the part."""
    centre, radius = cv2.minEnclosingCircle(cv2.convexHull(_largest_contour(blob)))
    # Rounding to quarter pixels keeps the last bits of OpenCV's result from moving the window.
    x, y, radius = (round(4 * value + 0.01) / 4 for value in (*centre, radius))
    step = math.ceil(SUBPIXELS * CLOSE_UP_RADII * (radius + 0.5) * thumbnail.step / CLOSE_UP) / SUBPIXELS
    left, top = ((at + 0.5) * thumbnail.step - step * CLOSE_UP / 2 for at in (x, y))
    return Window(left, top, step, CLOSE_UP, CLOSE_UP)


def _is_within(window: Window, part: Segment) -> bool:
    """Whether the window's centre lies within the part's convex hull."""
    place = window.relative_to(part.window)
    centre = place.left + place.step * CLOSE_UP / 2, place.top + place.step * CLOSE_UP / 2
    return cv2.pointPolygonTest(cv2.convexHull(part.filled_contour), centre, False) >= 0


def _trace(image: Image, thumbnail: Thumbnail, blob: Image, window: Window, segmenter: Segmenter) -> Segment | None:
    """Segments one blob of the thumbnail again in its close-up, against the belt that lies round it."""
    blob = window.relative_to(thumbnail.window).resample(blob)[0]
    planes, (left, top, step) = window.resample(image, len(thumbnail.planes) == 3), window[:3]
    # The frame's outermost pixels are left out: on many sensors they are darker than the rest.
    x0, y0 = max(0, round((1 - left) / step)), max(0, round((1 - top) / step))
    x1, y1 = round((image.shape[1] - 1 - left) / step), round((image.shape[0] - 1 - top) / step)
    inside, belt = np.zeros((2, CLOSE_UP, CLOSE_UP), np.uint8)
    inside[y0:y1, x0:x1] = blob[y0:y1, x0:x1]
    belt[y0:y1, x0:x1] = inside[y0:y1, x0:x1] ^ 1
    samples = planes[:, ::8, ::8][:, belt[::8, ::8].view(np.bool_)].T
    colour = median_colour(samples) if len(samples) > MIN_BELT_SAMPLES else thumbnail.belt_colour
    saliency, floor = _saliency(planes, belt, colour, segmenter.shadow, segmenter.trace_by_edges, CLOSE_UP_EDGE_FLOOR)
    contrast = quantile(saliency, inside, CONTRAST_QUANTILE)
    if segmenter.region_growing:
        mask = grow_region(saliency * inside)
    else:
        mask = _threshold(saliency, max(floor, segmenter.threshold * contrast)) & inside
    mask = morphology(mask, cv2.MORPH_CLOSE)
    if not cv2.countNonZero(mask):
        return None
    filled_contour, filled = _largest_contour(_close_slits(mask)), np.zeros_like(mask)
    cv2.drawContours(filled, [filled_contour], 0, (1,), cv2.FILLED)
    mask = filled if segmenter.trace_by_edges else mask & filled
    contour = _largest_contour(mask)
    xs, ys = contour[:, 0].T
    truncation = int(np.count_nonzero((xs <= x0) | (ys <= y0) | (xs >= x1 - 1) | (ys >= y1 - 1))) / len(contour)
    belt_level = sum(colour.tolist()) / len(colour)
    return Segment(window, planes, mask, contour, filled, filled_contour, belt_level, contrast, truncation)


def _close_slits(mask: Image) -> Image:
    """Morphological closing with an octagon 13 px across, which three squares and three crosses make."""
    for operation in (cv2.MORPH_DILATE, cv2.MORPH_ERODE):
        mask = morphology(morphology(mask, operation, times=3), operation, _CROSS, 3)
    return mask


def _threshold(picture: Image, level: float) -> Image:
    return (picture > int(level)).view(np.uint8)


def _largest_contour(mask: Image) -> Contour:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if len(contours) == 1:
        return np.asarray(contours[0], np.int32)
    return np.asarray(max(contours, key=cv2.contourArea, default=np.zeros((1, 1, 2))), np.int32)
