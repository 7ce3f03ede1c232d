"""Segments the parts, coarse to fine: connected components in a thumbnail, then each one again in a close-up.

Both stages threshold a saliency map: the difference from the fitted background, or the morphological gradient. On a
patterned belt, the first stage takes what exceeds the taught pattern.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.tasks.parts.background import border_colour, fit_background, levelled, median_colour
from pickglass.tasks.parts.belt_pattern import TOLERATED, BeltPattern, deviations, excess
from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.paper.region_growing import grow_region
from pickglass.tasks.parts.rims import find_rims, rim_near
from pickglass.tasks.parts.window import SUBPIXELS, Planes, Window, frame_window

Contour = NDArray[np.int32]  # (n, 1, 2): pixels (x, y) round an outline, as OpenCV lists them

# These, and the numbers in SEGMENTERS, were set by trial. docs/accuracy.md says on which pictures.
THUMBNAIL = 144  # px, the longer side
CLOSE_UP = 160  # px a side
CLOSE_UP_RADII = 2.2  # a close-up's side, in radii of the circle that encloses the blob
RIM_RADII = range(58, 79)  # px of the close-up, in which the blob's own rim has a radius of about 70
SURFACE = 320  # px at most, the longer side of a frame that is judged whole
MIN_CONTRAST = 10  # grey levels above the noise floor
MIN_AREA = 10  # thumbnail pixels
MAX_BLOB_THRESHOLD = 0.3  # of the peak saliency, so that a blob holds all of its part
MIN_BLOB_SCORE = 0.08  # of the best blob's score
CROWD = 3  # blobs
BACKGROUND_FLOOR = 4  # the noise floor, in median residuals of the background
THUMBNAIL_EDGE_FLOOR, CLOSE_UP_EDGE_FLOOR = (2.5, 0.4), (2.0, 0.5)  # or so many times this quantile of the gradient
CONTRAST_QUANTILE = 0.95  # of a blob's saliency, which is taken as the part's contrast
MIN_BELT_SAMPLES = 20  # with no more than this round a part, the belt's colour is taken from the frame's border
MIXTURE_THRESHOLD = 0.35  # of the part's contrast in the mixture; a shiny head takes on much of the belt's hue
WEAK_EDGE = 0.12  # of the part's contrast
SEAM_RADIUS = 0.6  # thumbnail pixels; on a patterned belt, what is thinner than twice this may be a seam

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
    by_rim: bool = False
    by_mixture: bool = False  # of the channels, in which a patterned belt is plain


WHOLE_FRAME, REGION_GROWING, HUE = "whole frame", "region growing", "hue"
# A model file stores the key.
SEGMENTERS = {
    "contrast": Segmenter("what clearly differs from the belt", 0.4),
    "faint contrast": Segmenter("what differs from the belt, even faintly", 0.2),
    "no shadows": Segmenter("what differs from the belt and from its shadows", 0.2, shadow=0.4),
    "sharp contrast": Segmenter("what has sharp edges, and clearly differs from the belt", 0.35, detect_by_edges=True),
    "sharp faint contrast": Segmenter("what has sharp edges, and differs even faintly", 0.2, detect_by_edges=True),
    "edges": Segmenter("what sharp edges enclose", 0.3, detect_by_edges=True, trace_by_edges=True),
    "no soft shadows": Segmenter("what differs from the belt and from its lighter shadows", 0.2, shadow=0.2),
    HUE: Segmenter("what has another hue than a patterned belt", 0.2, shadow=0.2, by_mixture=True),
    "round rims": Segmenter("what a round rim encloses, on any ground", 0.2, by_rim=True),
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
    belt_colour: NDArray[Any]  # around it
    contrast: float  # grey levels
    truncation: float  # the share of its contour that lies on the frame's edge
    detached: float = 0.0  # the share of its blob's foreground that lies outside its contour
    touches_another: bool = False  # it was cut from a blob of several parts


class Thumbnail(NamedTuple):
    """The whole frame, reduced."""

    window: Window
    planes: Planes
    belt_colour: Image
    pattern: BeltPattern | None = None
    excess: Image | None = None  # over that pattern
    matched: MatchedFilter | None = None


class Blob(NamedTuple):
    """Where to look for a part. Beyond the window, the outermost pixels of the masks repeat."""

    window: Window
    mask: Image  # 1 on the part and a little way round it
    neighbours: Image | None = None  # 1 where that belongs to other parts
    is_cut: bool = False  # from a part that touches it


class Foreground(NamedTuple):
    """A blob, thresholded in a window."""

    planes: Planes
    mask: Image
    belt_colour: Image
    contrast: int
    frame: tuple[int, int, int, int]  # the left, top, right and bottom of the frame, in the window's pixels


def thumbnail_step(image: Image, side: int = THUMBNAIL) -> float:
    """The step, a multiple of a quarter pixel, that reduces the frame to at most that side."""
    return max(1, math.ceil(4 * max(image.shape[:2]) / side) / 4)


def thumbnail_of(
    image: Image,
    in_colour: bool,
    pattern: BeltPattern | None = None,
    step: float | None = None,
    matched: MatchedFilter | None = None,
) -> Thumbnail:
    """Reduces the frame, by default to at most THUMBNAIL pixels."""
    window = frame_window(image, step or thumbnail_step(image))
    planes, colour = window.resample(image, in_colour), border_colour(image, in_colour)
    if max(planes.shape) > THUMBNAIL:
        planes = levelled(planes, colour)
    if pattern is None:
        return Thumbnail(window, planes, colour)
    background = fit_background(planes, np.ones_like(planes[0]), colour)
    return Thumbnail(window, planes, colour, pattern, excess(deviations(planes, background), pattern), matched)


def segment(
    image: Image,
    segmenter: str,
    in_colour: bool = True,
    pattern: BeltPattern | None = None,
    matched: MatchedFilter | None = None,
) -> Segment | None:
    """The most salient part in view."""
    return next(segments(image, segmenter, in_colour, pattern, matched), None)


def segments(
    image: Image, segmenter: str, in_colour: bool, pattern: BeltPattern | None, matched: MatchedFilter | None = None
) -> Iterator[Segment]:
    """The parts that stand out, the most salient first, but not those that lie within its convex hull."""
    if segmenter == WHOLE_FRAME:
        yield _whole_frame(image, in_colour)
        return
    thumbnail, first = thumbnail_of(image, in_colour, pattern, matched=matched), None
    for blob in find_blobs(thumbnail, segmenter):
        if not (first and is_within(close_up_window(blob), first)) and (
            part := trace(image, thumbnail, blob, segmenter)
        ):
            first = first or part
            yield part


def find_blobs(thumbnail: Thumbnail, segmenter: str) -> list[Blob]:
    """The connected components that stand out in the thumbnail, each dilated by a pixel, the most salient first."""
    method, planes = SEGMENTERS[segmenter], thumbnail.planes
    if method.by_rim:
        return [hull_blob(thumbnail, np.rint(rim.points[:, None]).astype(np.int32)) for rim in find_rims(planes)]
    everywhere, by_edges = np.ones_like(planes[0]), method.detect_by_edges and thumbnail.excess is None
    if thumbnail.excess is None:
        colour = thumbnail.belt_colour
        saliency, floor = _saliency(planes, everywhere, colour, method.shadow, by_edges, THUMBNAIL_EDGE_FLOOR)
        least, share = floor + MIN_CONTRAST, min(method.threshold, MAX_BLOB_THRESHOLD)
    else:
        saliency, floor, least, share = thumbnail.excess.copy(), TOLERATED, TOLERATED + 1, 0.0
        if method.by_mixture and (matched := thumbnail.matched) and matched.pattern_level:
            in_mixture = matched.saliency(planes, everywhere, thumbnail.belt_colour)
            np.maximum(saliency, cv2.convertScaleAbs(in_mixture, alpha=TOLERATED / matched.pattern_level), out=saliency)
    _clear_rails(saliency, least)
    peak = quantile(saliency, everywhere, 1 - 2 * MIN_AREA / saliency.size)
    if peak < least:
        return []
    if method.region_growing:
        return [Blob(thumbnail.window, morphology(grow_region(saliency), cv2.MORPH_DILATE, times=2))]
    mask = _threshold(saliency, max(floor, share * peak))
    # A stretch of a part may look like a patterned belt, so wider gaps are bridged there.
    grown = morphology(mask, cv2.MORPH_DILATE)
    if thumbnail.excess is not None:
        grown = morphology(grown, cv2.MORPH_CLOSE)
    count, labels = cv2.connectedComponents(grown)
    # A lone blob needs no ranking, and OpenCV's statistics take five times as long as its labels.
    if count == 2 and MIN_AREA <= cv2.countNonZero(mask) < mask.size // 2:
        ranked = {1: cv2.boundingRect(grown)}
    else:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(grown)
        ranked = {label: stats[label, :4].tolist() for label in _rank_blobs(saliency, mask, labels, count, by_edges)}
    blobs = []
    for label, bounds in ranked.items():
        window, box = thumbnail.window.around(bounds, 1)
        blob = (labels[box] == label).view(np.uint8)
        if by_edges:
            cv2.fillConvexPoly(blob, cv2.convexHull(_largest_contour(blob)), (1,))
        blobs.append(Blob(window, blob))
    return blobs


def hull_blob(thumbnail: Thumbnail, hull: Contour) -> Blob:
    """The blob within a convex hull, which is in the thumbnail's pixels."""
    window, (rows, columns) = thumbnail.window.around(cv2.boundingRect(hull), 1)
    mask = np.zeros((window.height, window.width), np.uint8)
    cv2.fillConvexPoly(mask, hull - np.array([columns.start, rows.start], np.int32), (1,))
    return Blob(window, mask)


def close_up_window(blob: Blob) -> Window:
    """A square about the blob's enclosing circle, so that its scale is the same at any angle of the part."""
    centre, radius = cv2.minEnclosingCircle(cv2.convexHull(_largest_contour(blob.mask)))
    # Rounding to quarter pixels keeps the last bits of OpenCV's result from moving the window.
    x, y, radius = (round(4 * value + 0.01) / 4 for value in (*centre, radius))
    coarse = blob.window
    step = math.ceil(SUBPIXELS * CLOSE_UP_RADII * (radius + 0.5) * coarse.step / CLOSE_UP) / SUBPIXELS
    left, top = (
        start + (at + 0.5) * coarse.step - step * CLOSE_UP / 2 for start, at in zip(coarse, (x, y), strict=False)
    )
    return Window(left, top, step, CLOSE_UP, CLOSE_UP)


def is_within(window: Window, part: Segment) -> bool:
    """Whether the close-up's centre lies within the part's convex hull."""
    place = window.relative_to(part.window)
    centre = place.left + place.step * CLOSE_UP / 2, place.top + place.step * CLOSE_UP / 2
    return cv2.pointPolygonTest(cv2.convexHull(part.filled_contour), centre, False) >= 0


def foreground(image: Image, thumbnail: Thumbnail, blob: Blob, window: Window, segmenter: str) -> Foreground:
    """Thresholds a blob again in a finer window, against the belt that lies round it."""
    method, placed = SEGMENTERS[segmenter], window.relative_to(blob.window)
    planes, (left, top, step) = window.resample(image, len(thumbnail.planes) == 3), window[:3]
    # The frame's outermost pixels are left out: on many sensors they are darker than the rest.
    x0, y0 = max(0, round((1 - left) / step)), max(0, round((1 - top) / step))
    x1, y1 = round((image.shape[1] - 1 - left) / step), round((image.shape[0] - 1 - top) / step)
    free = np.zeros_like(planes[0])
    free[y0:y1, x0:x1] = 1
    if blob.neighbours is not None:
        free &= placed.resample(blob.neighbours)[0] ^ 1
    inside = free & placed.resample(blob.mask)[0]
    belt = free ^ inside
    samples = planes[:, ::8, ::8][:, belt[::8, ::8].view(np.bool_)].T
    colour = median_colour(samples) if len(samples) > MIN_BELT_SAMPLES else thumbnail.belt_colour
    saliency, floor = _saliency(planes, belt, colour, method.shadow, method.trace_by_edges, CLOSE_UP_EDGE_FLOOR)
    contrast = quantile(saliency, inside, CONTRAST_QUANTILE)
    if method.by_mixture and (own := _by_mixture(thumbnail.matched, planes, belt, inside, colour)) is not None:
        mask = own
    elif method.region_growing:
        mask = grow_region(saliency * inside)
    elif method.by_rim:
        rim = rim_near(planes, RIM_RADII)
        mask = rim.drawn(free.shape) & free if rim else np.zeros_like(free)
    else:
        mask = _threshold(saliency, max(floor, method.threshold * contrast)) & inside
    if thumbnail.pattern and not (method.trace_by_edges or method.by_rim):
        # What is thin stays only if no seam has its colour.
        side = 2 * min(max(1, round(SEAM_RADIUS * thumbnail.window.step / step)), CLOSE_UP // 16) + 1
        wide = morphology(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
        unlike = excess(deviations(planes, fit_background(planes, belt, colour)), thumbnail.pattern[:1])
        mask &= wide | _threshold(unlike, TOLERATED)
    return Foreground(planes, morphology(mask, cv2.MORPH_CLOSE), colour, contrast, (x0, y0, x1, y1))


def trace(image: Image, thumbnail: Thumbnail, blob: Blob, segmenter: str) -> Segment | None:
    """The largest object of a blob, in its close-up."""
    window = close_up_window(blob)
    planes, found, colour, contrast, (x0, y0, x1, y1) = foreground(image, thumbnail, blob, window, segmenter)
    if not cv2.countNonZero(found):
        return None
    filled_contour, filled = _largest_contour(_close_slits(found)), np.zeros_like(found)
    cv2.drawContours(filled, [filled_contour], 0, (1,), cv2.FILLED)
    mask = filled if SEGMENTERS[segmenter].trace_by_edges else found & filled
    contour = _largest_contour(mask)
    xs, ys = contour[:, 0].T
    truncation = int(np.count_nonzero((xs <= x0) | (ys <= y0) | (xs >= x1 - 1) | (ys >= y1 - 1))) / len(contour)
    outside = found.copy()
    cv2.drawContours(outside, [contour], 0, (0,), cv2.FILLED)
    detached = cv2.countNonZero(outside) / cv2.countNonZero(found)
    return Segment(
        window,
        planes,
        mask,
        contour,
        filled,
        filled_contour,
        colour,
        contrast,
        truncation,
        detached,
        blob.is_cut,
    )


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
    return Segment(window, planes, mask, corners, mask, corners, planes[:, ::4, ::4].mean(axis=(1, 2)), 255.0, 0.0)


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


def _by_mixture(
    matched: MatchedFilter | None, planes: Planes, belt: Image, inside: Image, colour: Image
) -> Image | None:
    """The mask of a part. None if the mixture hardly shows it: a part of an untaught colour must still be traced."""
    if not (matched and matched.pattern_level):
        return None
    saliency = matched.saliency(planes, belt, colour)
    contrast = quantile(saliency, inside, CONTRAST_QUANTILE)
    return _threshold(saliency, MIXTURE_THRESHOLD * contrast) & inside if contrast > 2 * matched.pattern_level else None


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
    order = np.argsort(-score, kind="stable").tolist()
    best = [label for label in order if score[label] > MIN_BLOB_SCORE * score[order[0]]]
    # In a crowd the best blob may be a heap, or far the largest part, so a lesser one sets the standard.
    standard = best[-len(best) // CROWD] if len(best) > CROWD else order[0]
    return [label for label in order if score[label] > MIN_BLOB_SCORE * score[standard]]


def _clear_rails(saliency: Image, level: float) -> None:
    """Zeroes any band along a whole side, up to a sixth of the frame deep: a guide rail, or a sensor's dark rows."""
    for side in (saliency, saliency[::-1], saliency.T, saliency.T[::-1]):
        if side[0, 0] > level and side[0].min() > level:
            covered = (side[: len(side) // 6 + 1] > level).mean(axis=1)
            side[: np.argmax(covered < 0.5)] = 0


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
