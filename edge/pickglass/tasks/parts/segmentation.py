"""Finds the parts in a frame: roughly in a thumbnail, then each one exactly in a close-up of its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.tasks.parts.close_up import Planes, Window, fit_backdrop, median, rim_colour, whole
from pickglass.tasks.parts.paper.region_growing import grow

Chain = NDArray[np.int32]  # (n, 1, 2): the pixels round an outline

THUMBNAIL = 144  # px, the longer side
CLOSE_UP = 160  # px a side
SURFACE = 320  # px at most, the longer side of a frame that is judged whole
LEAST_CONTRAST = 10  # grey levels
LEAST_AREA = 10  # thumbnail pixels
MOST_DISTINCT = 4  # parts that the first search takes
_SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Finder(NamedTuple):
    meaning: str
    level: float  # where the outline lies, as a share of the part's strongest contrast
    shade: float = 0.0  # the share of the light that a shadow may take
    spot_by_edges: bool = False  # in the thumbnail
    trace_by_edges: bool = False  # in the close-up
    grows: bool = False


WHOLE_FRAME, REGION_GROWING = "whole frame", "region growing"
FINDERS = {
    "contrast": Finder("what clearly differs from the belt", 0.4),
    "faint contrast": Finder("what differs from the belt, even faintly", 0.2),
    "no shadows": Finder("what differs from the belt and from its shadows", 0.2, shade=0.4),
    "sharp contrast": Finder("what has sharp edges, and clearly differs from the belt", 0.35, spot_by_edges=True),
    "sharp faint contrast": Finder("what has sharp edges, and differs even faintly", 0.2, spot_by_edges=True),
    "edges": Finder("what sharp edges enclose", 0.3, spot_by_edges=True, trace_by_edges=True),
    WHOLE_FRAME: Finder("the frame is all surface, with no outline", 0.0),
    REGION_GROWING: Finder("the paper's adaptive region growing", 0.0, grows=True),
}


class Part(NamedTuple):
    window: Window
    planes: Planes
    mask: Image  # 1 on the part
    chain: Chain  # its outline
    body: Image  # the mask with slits closed and holes filled
    body_chain: Chain
    belt: float  # the grey level around it
    contrast: float  # grey levels
    cut: float  # the share of its outline that lies on the frame's edge


class Thumbnail(NamedTuple):
    window: Window
    planes: Planes
    colour: Image  # of the frame's rim


def thumbnail_of(image: Image, in_colour: bool) -> Thumbnail:
    """The whole frame, reduced for the search."""
    window = whole(image, max(1, math.ceil(4 * max(image.shape[:2]) / THUMBNAIL) / 4))
    return Thumbnail(window, window.cut(image, in_colour), rim_colour(image, in_colour))


def locate(image: Image, finder: str, in_colour: bool = True) -> list[Part]:
    """The parts in view, the most distinct first."""
    if finder == WHOLE_FRAME:
        return [_whole_frame(image, in_colour)]
    return parts_in(image, thumbnail_of(image, in_colour), finder)


def parts_in(image: Image, thumbnail: Thumbnail, finder: str, least_span: float = 0.0) -> list[Part]:
    """The parts that stand out in the thumbnail, the most distinct first.

    The others must lie apart from it, and span at least that share of the frame's longer side.
    """
    way = FINDERS[finder]
    window, planes, colour = thumbnail
    parts: list[Part] = []
    for blob in _blobs(planes, colour, way):
        close = _window_round(blob, window)
        if parts and (close.step * CLOSE_UP < least_span * max(image.shape[:2]) or _is_piece(close, parts[0])):
            continue
        if part := _close_up(image, close, close.within(window).cut(blob)[0], colour, way):
            parts.append(part)
    return parts


def part_at(image: Image, thumbnail: Thumbnail, finder: str, outline: Chain) -> Part | None:
    """The part within a convex outline, which is in the thumbnail's pixels."""
    blob = np.zeros(thumbnail.planes.shape[1:], np.uint8)
    cv2.fillConvexPoly(blob, outline, (1,))
    close = _window_round(blob, thumbnail.window)
    return _close_up(image, close, close.within(thumbnail.window).cut(blob)[0], thumbnail.colour, FINDERS[finder])


def _is_piece(window: Window, part: Part) -> bool:
    """Whether the window's centre lies within the part's convex hull."""
    place = window.within(part.window)
    centre = place.left + place.step * CLOSE_UP / 2, place.top + place.step * CLOSE_UP / 2
    return cv2.pointPolygonTest(cv2.convexHull(part.body_chain), centre, False) >= 0


def _whole_frame(image: Image, in_colour: bool) -> Part:
    window = whole(image, math.ceil(max(image.shape[:2]) / SURFACE))
    planes = window.cut(image, in_colour)
    mask = np.ones(planes.shape[1:], np.uint8)
    right, bottom = window.width - 1, window.height - 1
    corners = np.array([[[0, 0]], [[0, bottom]], [[right, bottom]], [[right, 0]]], np.int32)
    return Part(window, planes, mask, corners, mask, corners, float(planes[:, ::4, ::4].mean()), 255.0, 0.0)


def softness(part: Part) -> float:
    """The share of the outline, where it is inside the frame, that has no edge of the picture near it."""
    if part.mask.all():
        return 0.0
    edges = np.maximum.reduce([_morph(plane, cv2.MORPH_GRADIENT, times=2) for plane in part.planes])
    x, y = part.chain[:, 0].T
    return max(0.0, float(np.mean(edges[y, x] < 0.12 * part.contrast)) - part.cut)


def _level(picture: Image, mask: Image, share: float) -> int:
    return levels_below(picture, mask, (share,))[0]


def _morph(picture: Image, operation: int, element: cv2.typing.MatLike = _SQUARE, times: int = 1) -> Image:
    return np.asarray(cv2.morphologyEx(picture, operation, element, iterations=times), np.uint8)


def _over(picture: Image, level: float) -> Image:
    return (picture > int(level)).view(np.uint8)


def _edges(planes: Planes) -> Image:
    return np.maximum.reduce([_morph(plane, cv2.MORPH_GRADIENT, _CROSS) for plane in planes])


def _blobs(planes: Planes, colour: Image, way: Finder) -> Iterator[Image]:
    """Masks of what stands out in the thumbnail, each grown by a pixel."""
    everywhere = np.ones_like(planes[0])
    if way.spot_by_edges:
        evidence = _edges(planes)
        floor = 2.5 * _level(evidence, everywhere, 0.4)
    else:
        backdrop = fit_backdrop(planes, everywhere, colour)
        evidence, floor = backdrop.departure(planes, way.shade), 4 * backdrop.noise
    _clear_rails(evidence, floor + LEAST_CONTRAST)
    peak = _level(evidence, everywhere, 1 - 2 * LEAST_AREA / evidence.size)
    if peak < floor + LEAST_CONTRAST:
        return
    if way.grows:
        yield _morph(grow(evidence), cv2.MORPH_DILATE, times=2)
        return
    mask = _over(evidence, max(floor, min(way.level, 0.3) * peak))
    count, labels = cv2.connectedComponents(_morph(mask, cv2.MORPH_DILATE), ltype=cv2.CV_16U)
    # A lone blob needs no ranking.
    lone = count == 2 and LEAST_AREA <= cv2.countNonZero(mask) < mask.size // 2
    for label in [1] if lone else _most_distinct(evidence, mask, labels, count, way):
        blob = (labels == label).view(np.uint8)
        if way.spot_by_edges:
            cv2.fillConvexPoly(blob, cv2.convexHull(_longest(blob)), (1,))
        yield blob


def _most_distinct(evidence: Image, mask: Image, labels: cv2.typing.MatLike, count: int, way: Finder) -> list[int]:
    """The labels of the blobs that are worth a close-up, the most distinct first."""
    inside = np.flatnonzero(mask.view(np.bool_))
    owner = labels.ravel()[inside]
    area = np.bincount(owner, minlength=count)
    # Sharp edges tell a part from glare and shade; what hugs the frame's edge is seldom a part.
    sharpness = evidence if way.spot_by_edges else _morph(evidence, cv2.MORPH_GRADIENT, _CROSS)
    energy = np.bincount(owner, np.square(sharpness.ravel()[inside], dtype=np.float64), count)
    rim = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    merit = energy * (area >= LEAST_AREA) / (1 + rim**2 / (area + 1))
    order = np.argsort(-merit, kind="stable")[:MOST_DISTINCT].tolist()
    return [label for label in order if merit[label] > 0.08 * merit[order[0]]]


def _clear_rails(evidence: Image, level: float) -> None:
    """Wipes any narrow band that runs the whole length of an edge: a guide rail, or a sensor's dark rows."""
    for side in (evidence, evidence[::-1], evidence.T, evidence.T[::-1]):
        if side[0].min() > level:
            filled = (side[: len(side) // 6 + 1] > level).mean(axis=1)
            side[: np.argmax(filled < 0.5)] = 0


def _window_round(blob: Image, thumbnail: Window) -> Window:
    # A circle, so that the scale is the same at any angle. Quarter pixels hide OpenCV's rounding.
    centre, radius = cv2.minEnclosingCircle(cv2.convexHull(_longest(blob)))
    x, y, radius = (round(4 * value + 0.01) / 4 for value in (*centre, radius))
    step = math.ceil(256 * 2.2 * (radius + 0.5) * thumbnail.step / CLOSE_UP) / 256
    left, top = ((at + 0.5) * thumbnail.step - step * CLOSE_UP / 2 for at in (x, y))
    return Window(left, top, step, CLOSE_UP, CLOSE_UP)


def _close_up(image: Image, window: Window, blob: Image, colour: Image, way: Finder) -> Part | None:
    """`blob` marks in the window where the part may be. `colour` is that of the frame's rim."""
    planes, (left, top, step) = window.cut(image, len(colour) == 3), window[:3]
    # The frame's outermost pixels are left out: on many sensors they are darker than the rest.
    x0, y0 = max(0, round((1 - left) / step)), max(0, round((1 - top) / step))
    x1, y1 = round((image.shape[1] - 1 - left) / step), round((image.shape[0] - 1 - top) / step)
    near, around = np.zeros((2, CLOSE_UP, CLOSE_UP), np.uint8)
    near[y0:y1, x0:x1] = blob[y0:y1, x0:x1]
    around[y0:y1, x0:x1] = near[y0:y1, x0:x1] ^ 1
    seen = planes[:, ::8, ::8][:, around[::8, ::8].view(np.bool_)].T
    colour = median(seen) if len(seen) > 20 else colour
    if way.trace_by_edges:
        evidence = _edges(planes)
        floor = 2.0 * _level(evidence, around, 0.5)
    else:
        backdrop = fit_backdrop(planes, around, colour)
        evidence, floor = backdrop.departure(planes, way.shade), 4 * backdrop.noise
    contrast = _level(evidence, near, 0.95)
    mask = grow(evidence * near) if way.grows else _over(evidence, max(floor, way.level * contrast)) & near
    mask = _morph(mask, cv2.MORPH_CLOSE)
    if not mask.any():
        return None
    # Squares and crosses in turn make an octagon, 13 px across.
    grown = _morph(_morph(mask, cv2.MORPH_DILATE, times=3), cv2.MORPH_DILATE, _CROSS, 3)
    body_chain = _longest(_morph(_morph(grown, cv2.MORPH_ERODE, times=3), cv2.MORPH_ERODE, _CROSS, 3))
    body = np.zeros_like(mask)
    cv2.drawContours(body, [body_chain], 0, (1,), cv2.FILLED)
    mask = body if way.trace_by_edges else mask & body
    chain = _longest(mask)
    xs, ys = chain[:, 0].T
    cut = int(np.count_nonzero((xs <= x0) | (ys <= y0) | (xs >= x1 - 1) | (ys >= y1 - 1))) / len(chain)
    return Part(window, planes, mask, chain, body, body_chain, float(colour.mean()), contrast, cut)


def _longest(mask: Image) -> Chain:
    """The outline of the largest piece."""
    chains, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.asarray(max(chains, key=cv2.contourArea, default=np.zeros((1, 1, 2))), np.int32)
