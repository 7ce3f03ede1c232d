"""Finds what a picture holds besides the parts that were classified, and turns it into coverage readings.

It masks the parts out and looks for edges: on the open belt, in a coarse copy, and close to each part. A strength above
1 is an object on a clean belt. The constants were set on simulated parts and on the training halves of the sets in
docs/accuracy.md.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection.coverage import Aspect, Coverage
from pickglass.io.pictures import Image
from pickglass.kernels.parts.gradients import flatten_border
from pickglass.tasks.parts import edges, fine_search
from pickglass.tasks.parts.edges import EdgeMap
from pickglass.tasks.parts.matched_filter import faint_objects, in_hole
from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.segmentation import CLOSE_UP, Contour, Segment, Thumbnail, morphology, quantile
from pickglass.tasks.parts.symmetry import lobe
from pickglass.tasks.parts.window import Planes, Window, frame_window, grey_of

KINDS: tuple[Aspect, ...] = ("surplus", "cut", "faint", "small", "rail", "touching", "blurred")
KINDS += ("patch", "cut_patch", "near_patch", "hole", "lobe")  # of the matched filter
KINDS += ("speck", "cut_speck", "ghost", "smear")  # of the fine search
BLUR: tuple[Aspect, ...] = ("blurred", "smear")

FAINT = 0.6  # of the faintest part's contrast; an object with weaker edges is faint
SLIVER_DEPTH = 6  # thumbnail pixels; an object that reaches no further into the frame shows only one side
SLIVER_WEIGHT = 3  # and so its edges count this many times
SENSOR_BORDER = 2  # thumbnail pixels, in which whole rows or columns may be darker than the rest
SHADOW_WIDTH = 0.2  # of a part's close-up; this near to the part, only sharp edges count
SHADOW_PIXELS = (2, 6)  # the least and the most of that width, in the thumbnail
RAIL_SHARE = 0.4  # of the frame's side; a straight edge this long is a rail's or a rib's
NEAR_RAIL_SHARE = 0.8  # the same, of the side of a part's surroundings
COARSE_STEP = 3  # thumbnail pixels to one of the copy that shows blurred objects
SURROUNDINGS = 80  # px a side at most, of the copy that shows a part and its shadow
CONTOUR_SLACK = 3  # px of that copy, within which an edge is the part's own
BLUR_FACTOR, BLUR_QUANTILE = 3, 0.75  # blur reads 1 if a part's contrast is so many times this quantile of its edge


class UnclassifiedObject(NamedTuple):
    """Something that no part's name accounts for. The kinds in BLUR are readings of a part, and no other object."""

    kind: Aspect
    strength: float
    contour: Contour  # in the window's pixels
    window: Window


def coverage_readings(objects: Sequence[UnclassifiedObject]) -> Coverage:
    """The strength of the strongest object of each kind."""
    readings = dict.fromkeys(KINDS, 0.0)
    for kind, strength, _, _ in objects:
        readings[kind] = max(readings[kind], strength)
    return readings


def find_unclassified(
    image: Image,
    thumbnail: Thumbnail,
    parts: Sequence[Segment],
    faintest: float,
    min_span: float,
    matched: MatchedFilter | None,
    extents: Sequence[Segment] = (),
) -> list[UnclassifiedObject]:
    """All that is in view besides these parts.

    `faintest` is the faintest part's contrast, and `min_span` the share of the frame below which an object is small.
    `extents` are fuller outlines of the same parts, which only the search near a part looks into.
    """
    planes = without_dark_rows(thumbnail.planes)
    belt = open_belt(thumbnail.window, [*parts, *extents])
    edge_map = edges.belt_edges(planes, belt, thumbnail.belt_colour, faintest, parts[0].contrast)
    if thumbnail.excess is not None:
        edge_map = edges.with_excess(edge_map, thumbnail.excess, belt)
    found = _on_open_belt(edge_map, thumbnail.window, faintest, min_span)
    if matched:
        clear, patterned = off_parts(thumbnail.window, [*parts, *extents]), thumbnail.pattern is not None
        patches = faint_objects(matched, planes, thumbnail.belt_colour, clear, belt, patterned=patterned)
        found += [UnclassifiedObject(*patch, thumbnail.window) for patch in patches]
        holes = ((part, in_hole(matched, part)) for part in parts)
        found += [UnclassifiedObject("hole", *hole, part.window) for part, hole in holes if hole]
        lobes = ((part, lobe(matched, part)) for part in parts)
        found += [UnclassifiedObject("lobe", *own, part.window) for part, own in lobes if own]
        found += _at_finer_scale(image, thumbnail, [*parts, *extents], belt, faintest, matched)
    elif not edge_map.ribbed:
        found += _out_of_focus(planes, belt, edge_map, thumbnail.window, faintest)
    radii = np.array([part.window.step * CLOSE_UP / 2 for part in parts])
    centres = np.array([part.window[:2] for part in parts]) + radii[:, None]
    for part, centre, radius in zip(parts, centres, radii, strict=True):
        near = np.abs(centres - centre).max(axis=1) < radii + (1 + 2 * SHADOW_WIDTH) * radius
        found += _near_part(image, thumbnail, part, list(compress(parts, near)), edge_map.thresholds)
    return found


def without_dark_rows(planes: Planes) -> Planes:
    """A copy of a thumbnail, in which the sensor's darker outermost rows and columns are like their neighbours."""
    planes = planes.copy()
    flatten_border(planes, SENSOR_BORDER)
    return planes


def off_parts(window: Window, parts: Sequence[Segment]) -> Image:
    """A mask that is 1 beyond the parts, and in their holes."""
    occupied = np.zeros((window.height, window.width), np.uint8)
    for part in parts:
        left, top, step, *_ = part.window.relative_to(window)
        side = math.ceil(CLOSE_UP * step) + 1
        place, box = window.around((math.floor(left), math.floor(top), side, side), 0)
        if min(place.width, place.height) > 0:
            occupied[box] |= _mask_in(place, part)
    return (morphology(occupied, cv2.MORPH_DILATE) == 0).view(np.uint8)


def open_belt(window: Window, parts: Sequence[Segment]) -> Image:
    """A mask that is 255 beyond the parts and their shadows."""
    belt = np.full((window.height, window.width), 255, np.uint8)
    for part in parts:
        points = part.window.relative_to(window).to_frame(part.filled_contour[::4])
        cv2.fillPoly(belt, [points.astype(np.int32)], (0,))
    shadow = SHADOW_WIDTH * CLOSE_UP * max(part.window.step for part in parts) / window.step
    return morphology(belt, cv2.MORPH_ERODE, times=min(max(round(shadow), SHADOW_PIXELS[0]), SHADOW_PIXELS[1]))


def _on_open_belt(edge_map: EdgeMap, window: Window, faintest: float, min_span: float) -> list[UnclassifiedObject]:
    response, magnitude, _, ribbed = edge_map
    if edges.is_negligible(response):
        return []
    rails = edges.straight_lines(response, RAIL_SHARE)
    # Rails are summed, so that a taught one does not explain a long part on the other side.
    lines = edges.components(response & rails, magnitude)
    found = [UnclassifiedObject("rail", sum(line.strength for line in lines), line.hull, window) for line in lines]
    for strength, hull, peak in edges.components(response & ~rails, magnitude):
        x, y, width, height = cv2.boundingRect(hull)
        kind: Aspect = "faint" if peak < FAINT * faintest else "surplus"
        weight = 1
        if edges.reaches_border(hull, response):
            depth = min(x + width, y + height, window.width - x, window.height - y)
            # On a ribbed belt, a sliver looks like the end of a rib.
            kind, weight = "cut", SLIVER_WEIGHT if depth <= SLIVER_DEPTH and not ribbed else 1
        elif max(width, height) < min_span * max(window.width, window.height):
            kind = "small"
        found.append(UnclassifiedObject(kind, strength * weight, hull, window))
    return found


def _at_finer_scale(
    image: Image, thumbnail: Thumbnail, parts: Sequence[Segment], belt: Image, faintest: float, matched: MatchedFilter
) -> list[UnclassifiedObject]:
    """What the fine search finds. `belt` is the thumbnail's open belt."""
    window = frame_window(image, max(1, thumbnail.window.step / fine_search.ZOOM))
    planes, found = window.resample(image, len(thumbnail.planes) == 3), []
    if thumbnail.pattern:
        objects = fine_search.on_patterned_belt(matched, planes, off_parts(window, parts))
        smear = fine_search.smear(planes)
        found += [UnclassifiedObject("smear", smear, part.contour, part.window) for part in parts]
    else:
        finer = np.asarray(cv2.resize(belt, planes.shape[:0:-1], interpolation=cv2.INTER_NEAREST), np.uint8)
        objects = fine_search.on_plain_belt(matched, planes, finer, faintest)
    for kind, strength, hull in objects:
        if strength >= edges.NEGLIGIBLE:
            is_cut = kind == "speck" and edges.reaches_border(hull, planes[0])
            found.append(UnclassifiedObject("cut_speck" if is_cut else kind, strength, hull, window))
    return found


def _out_of_focus(
    planes: Planes, belt: Image, edge_map: EdgeMap, window: Window, faintest: float
) -> list[UnclassifiedObject]:
    """The objects that are too blurred to have edges in the thumbnail."""
    coarse = Window(0, 0, COARSE_STEP, max(1, window.width // COARSE_STEP), max(1, window.height // COARSE_STEP))
    plain = coarse.resample(belt * (edge_map.response < edges.UNIT).view(np.uint8))[0]
    plain = np.asarray(cv2.threshold(morphology(plain, cv2.MORPH_ERODE), 254, 255, cv2.THRESH_BINARY)[1], np.uint8)
    response, magnitude, *_ = edges.coarse_edges(coarse.resample(grey_of(planes)), plain, faintest)
    return [
        UnclassifiedObject("faint", strength, hull, coarse._replace(step=COARSE_STEP * window.step))
        for strength, hull, _ in edges.components(response, magnitude)
    ]


def _near_part(
    image: Image, thumbnail: Thumbnail, part: Segment, parts: Sequence[Segment], thresholds: Sequence[float]
) -> list[UnclassifiedObject]:
    """The objects in a part's holes or as near as its shadow, and the blur of its own contour."""
    window = _surroundings(image, part, SENSOR_BORDER * thumbnail.window.step)
    own = _mask_in(window, part)
    occupied = reduce(np.maximum, (_mask_in(window, other) for other in parts if other is not part), own)
    belt = morphology(occupied, cv2.MORPH_DILATE, times=CONTOUR_SLACK)
    cv2.threshold(belt, 0, 255, cv2.THRESH_BINARY_INV, belt)
    planes = window.resample(image, len(part.planes) == 3)
    response, magnitude, *_ = edges.sharp_edges(planes, belt, thumbnail.belt_colour, thresholds)
    found = []
    boundary = morphology(own, cv2.MORPH_GRADIENT)
    if cv2.countNonZero(boundary):
        blur = part.contrast / (BLUR_FACTOR * (quantile(magnitude, boundary, BLUR_QUANTILE) + 1))
        found.append(UnclassifiedObject("blurred", blur, part.contour, part.window))
    if not edges.is_negligible(response):
        response &= ~edges.straight_lines(response, NEAR_RAIL_SHARE)
        touching = edges.components(response, magnitude)
        found += [UnclassifiedObject("touching", strength, hull, window) for strength, hull, _ in touching]
    return found


def _surroundings(image: Image, part: Segment, border: float) -> Window:
    """The part's close-up, widened by its shadow, and kept so many pixels from the frame's edge."""
    side = CLOSE_UP * part.window.step
    margin = SHADOW_WIDTH * side
    step = max(1.0, (side + 2 * margin) / SURROUNDINGS)
    left, top = (max(start - margin, border) for start in part.window[:2])
    right = min(part.window.left + side + margin, image.shape[1] - border)
    bottom = min(part.window.top + side + margin, image.shape[0] - border)
    return Window(left, top, step, max(1, int((right - left) / step)), max(1, int((bottom - top) / step)))


def _mask_in(window: Window, part: Segment) -> Image:
    """The part's mask in another window, without the islands that lie apart from it."""
    mask = part.mask.copy()
    cv2.floodFill(mask, None, part.contour[0, 0].tolist(), (255,), flags=8)
    # Resampling repeats the outermost pixels beyond the close-up, so they must be empty.
    mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = 0
    # The top bit is set where the part covers over half of a pixel.
    return window.relative_to(part.window).resample(mask)[0] & 128
