"""Separates parts that touch, by over-segmentation and recognition, as touching characters are in OCR.

The outline is cut between concave corners that face each other. That also cuts a bolt's head from its shank, so the
pieces are put together again in whichever way the classifier recognises best. If that is unsure, the blob is cut
round its thickest places instead.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import Blob, Thumbnail, foreground, morphology
from pickglass.tasks.parts.window import Floats, Window

Labels = NDArray[np.int32]
Group = frozenset[int]  # of pieces

# These were set on simulated parts, and on scenes composed from the training halves of the real sets.
ZOOM = 3  # pixels of the cluster's window to one of the thumbnail; the lengths below are in those pixels
MAX_SIDE = 800  # of that window
MARGIN = 12  # of belt round the cluster
SMOOTHING = 1.2  # of the outline
CORNER_ARM = 5  # along the outline, to each side of a corner
MIN_OUTLINE = 4 * CORNER_ARM
MIN_TURN = math.radians(35)  # of a concave corner
MIN_HOLE_TURN = math.radians(80)  # a part's own hole curves by less, and a gap between parts ends in cusps
MIN_FACING = 0.4  # the cosine between a cut and the bisector of each of its corners
NARROW = 2 * CORNER_ARM  # a shorter cut has too rough a direction for that, and any acute angle will do
BLOB_MARGIN = 4  # round a piece, as a blob of the thumbnail has round its part
CRUMB = 0.3  # of the smallest part's close-up; a piece with less area than a square of that side joins its neighbour
SLENDER = 3  # but not if it is so many times as long as that side, as a nail is
MAX_PIECES = 60  # a larger heap is left whole
MAX_GROUP = 3  # pieces of one part
GROUP_COST = 0.06  # of the mean confidence, for each part; or a bolt would lose its head for a slightly surer shank
CORE = 0.7  # of the largest disc that fits in a blob, holes and all; a place where such a disc fits is thick
CORE_MARGIN = 2  # round such a place, which keeps a nut's corners
MAX_STATES = 20_000  # of the search; a heap that needs more is left whole

_REACH = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * BLOB_MARGIN + 1,) * 2)


class Cluster:
    """A blob's foreground, cut into pieces that are numbered from 1."""

    def __init__(self, window: Window, mask: Image, cut: Image, min_side: float) -> None:
        """`cut` is the mask with its cuts. `min_side` is that of the smallest part's close-up, in the frame."""
        self._window = window
        self._territories = _territories(cut, CRUMB * min_side / window.step)
        self._pieces = self._territories * mask
        self._areas = np.bincount(self._pieces.ravel()).tolist()
        self._near = morphology(mask, cv2.MORPH_DILATE, _REACH)
        touching = _adjacency(self._territories * morphology(mask, cv2.MORPH_DILATE))
        # The groups of pieces that have belt all round them.
        self.islands = sorted(_components(frozenset(range(1, len(self._areas))), touching), key=min)

    @property
    def piece_count(self) -> int:
        return len(self._areas) - 1

    def span(self, group: Group) -> float:
        """The longer side of those pieces' box, in the frame's pixels. It costs far less than their blob."""
        corners = self._corners[[piece - 1 for piece in group]]
        return float(np.ptp(corners.reshape(-1, 2), axis=0).max()) * self._window.step

    @cached_property
    def _corners(self) -> Labels:
        boxes = (cv2.boundingRect((self._pieces == piece).view(np.uint8)) for piece in range(1, len(self._areas)))
        return np.array([[(x, y), (x + width, y + height)] for x, y, width, height in boxes], np.int32)

    def blob(self, group: Group) -> Blob:
        """The blob of those pieces together."""
        is_own = np.zeros(len(self._areas) + 1, np.uint8)
        is_own[list(group)] = 1
        own = is_own.take(self._pieces)
        box = cv2.boundingRect(own)
        window, place = self._window.around(box, max(box[2:]) + BLOB_MARGIN)
        neighbours = np.greater(self._near[place], is_own.take(self._territories[place], mode="clip")).view(np.uint8)
        return Blob(window, morphology(own[place], cv2.MORPH_DILATE, _REACH), neighbours, group not in self.islands)

    def best_partition(self, confidence: Callable[[Group], float]) -> tuple[list[Group], float]:
        """The groups that cover all pieces with the highest mean confidence by area, and that mean."""
        pieces = frozenset(range(1, len(self._areas)))
        if not 2 <= len(pieces) <= MAX_PIECES:
            return [], 0.0
        groups = sorted(_connected_groups(pieces, _adjacency(self._territories * self._near)) - {pieces}, key=sorted)
        worth = {group: confidence(group) * sum(self._areas[piece] for piece in group) for group in groups}
        cost = GROUP_COST * sum(self._areas[1:])
        partition, total = _exact_cover(pieces, {g: value - cost for g, value in worth.items() if value or len(g) == 1})
        return partition, (total + cost * len(partition)) / sum(self._areas[1:])


def clusters(image: Image, thumbnail: Thumbnail, blob: Blob, segmenter: str, min_side: float) -> Iterator[Cluster]:
    """The blob cut at its necks, and then round its thickest places."""
    coarse = blob.window
    width, height = coarse.width * coarse.step, coarse.height * coarse.step
    step = max(thumbnail.window.step / ZOOM, max(width, height) / MAX_SIDE)
    size = (round(side / step) + 2 * MARGIN for side in (width, height))
    window = Window(coarse.left - MARGIN * step, coarse.top - MARGIN * step, step, *size)
    mask = foreground(image, thumbnail, blob, window, segmenter).mask
    for cut in _cut_at_necks, _cut_round_cores:
        yield Cluster(window, mask, cut(mask), min_side)


def _cut_round_cores(mask: Image) -> Image:
    """The mask, cut along its opening by a large disc. That parts a nut from a shank which meets it without a neck."""
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    depth = cv2.distanceTransform(cv2.fillPoly(mask.copy(), outlines, (1,)), cv2.DIST_L2, 5)
    radius = CORE * float(depth.max())
    beyond = cv2.distanceTransform((depth <= radius).view(np.uint8), cv2.DIST_L2, 5) - radius
    return mask & (np.abs(beyond - CORE_MARGIN) > 1)


def _cut_at_necks(mask: Image) -> Image:
    """The mask, cut from each concave corner to the nearest one that faces it across the foreground."""
    # Smoothing parts the thinnest necks by itself.
    smooth = (cv2.GaussianBlur(mask * 255, (0, 0), SMOOTHING) > 127).view(np.uint8)
    outlines = cv2.findContours(smooth, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    cv2.fillPoly(smooth, [pinhole for pinhole in outlines if len(pinhole) < MIN_OUTLINE], (1,))
    cut, corners = smooth.copy(), list(_concave_corners(smooth))
    if not 2 <= len(corners) <= 4 * MAX_PIECES:
        return cut
    places, inward = np.array(corners).transpose(1, 0, 2)
    chords = places - places[:, None]
    lengths = np.linalg.norm(chords, axis=2) + 1e-6
    facing = (chords * inward[:, None]).sum(axis=2) / lengths
    facing = np.minimum(facing, facing.T) + MIN_FACING * (lengths < NARROW)
    np.fill_diagonal(facing, 0)
    within = morphology(smooth, cv2.MORPH_DILATE)
    for one, place in enumerate(places):
        others = np.flatnonzero(facing[one] > MIN_FACING)
        for other in others[np.argsort(lengths[one, others] / facing[one, others], kind="stable")]:
            x, y = np.linspace(place, places[other], int(lengths[one, other]) + 2).round().astype(int).T
            if within[y, x].all():
                beyond = 2 * SMOOTHING * chords[one, other] / lengths[one, other]
                start, end = np.rint([place - beyond, places[other] + beyond]).astype(int).tolist()
                cv2.line(cut, start, end, (0,), 1, cv2.LINE_4)
                break
    return cut


def _concave_corners(mask: Image) -> Iterator[tuple[Floats, Floats]]:
    """The place of each corner, and the unit vector that points from it into the foreground."""
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) < MIN_OUTLINE:
            continue
        z = contour[:, 0].astype(np.float64) @ (1, 1j)
        before, after = z - np.roll(z, CORNER_ARM), np.roll(z, -CORNER_ARM) - z
        # OpenCV keeps the foreground on the same hand round an outline and round a hole.
        turn = np.angle(after * before.conj())
        # The slight ramp makes one point of a plateau the peak.
        turn += np.arange(len(z)) * 1e-9
        highest = np.max([np.roll(turn, shift) for shift in range(-CORNER_ARM, CORNER_ARM + 1)], axis=0)
        least = MIN_HOLE_TURN if cv2.contourArea(contour, oriented=True) > 0 else MIN_TURN
        for at in np.flatnonzero((turn > least) & (turn == highest)):
            inward = np.exp(1j * np.angle(before[at] * abs(after[at]) - after[at] * abs(before[at])))
            yield np.array([z[at].real, z[at].imag]), np.array([inward.real, inward.imag])


def _territories(cut: Image, crumb: float) -> Labels:
    """For each pixel, the number of the nearest piece that is more than a crumb."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cut)
    spans = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    is_gap = (stats[:, cv2.CC_STAT_AREA] < crumb**2) & (spans < SLENDER * crumb)
    is_gap[0] = True
    return np.asarray(
        cv2.distanceTransformWithLabels(is_gap[np.asarray(labels, np.int32)].view(np.uint8), cv2.DIST_L2, 3)[1],
        np.int32,
    )


def _adjacency(pieces: Labels) -> set[Group]:
    """The pairs of pieces that touch."""
    pairs: set[Group] = set()
    for one, other in ((pieces[1:], pieces[:-1]), (pieces[:, 1:], pieces[:, :-1])):
        border = (one != other) & (one > 0) & (other > 0)
        pairs.update(map(frozenset, zip(one[border].tolist(), other[border].tolist(), strict=True)))
    return pairs


def _connected_groups(pieces: Group, pairs: set[Group]) -> set[Group]:
    groups = {frozenset([piece]) for piece in pieces}
    for _ in range(MAX_GROUP - 1):
        groups |= {group | pair for group in groups for pair in pairs if group & pair}
    # A ragged part has more pieces than that. It may hang on its neighbour by a single one.
    for piece in pieces:
        for side in _components(pieces - {piece}, pairs):
            groups |= {side, pieces - side}
    return groups


def _components(pieces: Group, pairs: set[Group]) -> set[Group]:
    """Those pieces, joined wherever two of them touch."""
    found = {frozenset([piece]) for piece in pieces}
    for pair in (pair for pair in pairs if pair <= pieces):
        joined = {group for group in found if group & pair}
        found = found - joined | {frozenset().union(*joined)}
    return found


def _exact_cover(pieces: Group, worth: Mapping[Group, float]) -> tuple[list[Group], float]:
    """The partition of the highest total worth, by dynamic programming over the pieces that are left."""
    starting = {piece: [group for group in worth if min(group) == piece] for piece in pieces}

    @cache
    def best(left: Group) -> tuple[list[Group], float]:
        if not left or best.cache_info().misses > MAX_STATES:
            return [], 0.0
        options = [(group, best(left - group)) for group in starting[min(left)] if group <= left]
        return max((([group, *rest], worth[group] + total) for group, (rest, total) in options), key=lambda o: o[1])

    found = best(pieces)
    return found if best.cache_info().misses <= MAX_STATES else ([], 0.0)
