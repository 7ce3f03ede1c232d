"""Finds round parts by their rims, on a ground too cluttered to be subtracted.

The Hough transform proposes centres. About each, a nearly round ellipse is fitted to the edges that face the centre.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.tasks.parts.window import Floats, Planes, grey_of

# These were set on real coins and on simulated tokens. Lengths are in pixels of the picture that is searched.
MIN_RADIUS, MAX_RADIUS = 6, 80
CANNY_THRESHOLD, MIN_VOTES, VOTE_CELL = 40, 12, 2
TILE = 2 * MAX_RADIUS  # the side of the squares in which centres are sought. They overlap by half
CENTRES = 6  # that are tried in one round
SPOKES = 64
HALF_SATURATION = 60  # the Sobel gradient that counts as half an edge
SIDEWAYS_COST = 2  # of a gradient along the rim, against one across it
MIN_SUPPORT = 0.4  # the mean of a rim's edges, each from 0 to 1
# Shares of the best support about one centre: a radius with the first is fitted, and of the fitted rims with the
# second, the outermost wins.
RIVAL_PEAK, RIVAL_RIM = 0.6, 0.8
BANDS = (4, 3, 2, 1.5)  # how far from the last fit an edge is sought, round by round
_STIFFNESS = np.diag([1e-3, 0.1, 0.1, 0.5, 0.5])  # holds each harmonic of the radius near 0 where edges are lacking

_ANGLES = np.arange(SPOKES) * 2 * np.pi / SPOKES
_COS, _SIN = np.cos(_ANGLES, dtype=np.float32)[:, None], np.sin(_ANGLES, dtype=np.float32)[:, None]
_HARMONICS = np.column_stack([np.ones(SPOKES), _COS, _SIN, np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)])


class Rim(NamedTuple):
    """The outline of a round thing."""

    points: Floats  # (SPOKES, 2): x, y
    centre: tuple[float, float]
    radius: float
    support: float

    def drawn(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        """A mask that is 1 within it."""
        mask = np.zeros(shape, np.uint8)
        cv2.fillPoly(mask, [np.rint(4 * self.points).astype(np.int32)], (1,), shift=2)
        return mask


def find_rims(planes: Planes) -> list[Rim]:
    """The rims that lie within no other, the plainest and largest first.

    Centres are tried in rounds, each time the best of those outside the rims so far, until a round adds no rim.
    """
    grey = cv2.GaussianBlur(grey_of(planes), (3, 3), 0)
    gradients, radii = _gradients(planes), range(MIN_RADIUS, min(MAX_RADIUS, min(grey.shape) // 2 + MIN_RADIUS))
    kept: list[Rim] = []
    for centres in _centres_by_tile(grey):
        centres = _outside(centres, kept)
        while len(centres):
            found = [rim for x, y in centres[:CENTRES].tolist() if (rim := _outermost(gradients, x, y, radii))]
            kept = _distinct(kept + found)
            if not any(rim is other for rim in found for other in kept):
                break
            centres = _outside(centres[CENTRES:], kept)
    return kept


def rim_near(planes: Planes, radii: range) -> Rim | None:
    """The rim about the picture's middle, whose radius is in that range."""
    return _outermost(_gradients(planes), (planes.shape[2] - 1) / 2, (planes.shape[1] - 1) / 2, radii)


def _centres_by_tile(grey: cv2.typing.MatLike) -> Iterator[Floats]:
    """The Hough transform's centres (x, y), the best first. In one large picture, far clutter outvotes a rim."""
    starts = (
        np.linspace(0, max(side - TILE, 0), 1 + math.ceil(max(side - TILE, 0) / MAX_RADIUS)).astype(int)
        for side in grey.shape
    )
    for top, left in product(*starts):
        tile = grey[top : top + TILE, left : left + TILE]
        centres = cv2.HoughCircles(
            tile, cv2.HOUGH_GRADIENT, VOTE_CELL, MIN_RADIUS, None, CANNY_THRESHOLD, MIN_VOTES, MIN_RADIUS, -1
        )
        if centres is not None:
            yield np.add(centres[0, :, :2], (left, top), dtype=np.float64)


def _outside(centres: Floats, rims: Sequence[Rim]) -> Floats:
    """Those of the points (x, y) that lie within no rim."""
    offsets = centres[:, None] - np.reshape([rim.centre for rim in rims], (-1, 2))
    return centres[(np.linalg.norm(offsets, axis=2) > [rim.radius for rim in rims]).all(axis=1)]


def _distinct(rims: Sequence[Rim]) -> list[Rim]:
    """Non-maximum suppression: of two rims, one of which holds the other's centre, the plainer and larger stays."""
    kept: list[Rim] = []
    for rim in sorted(rims, key=lambda rim: -rim.radius * rim.support**2):
        if all(math.dist(rim.centre, other.centre) > max(rim.radius, other.radius) for other in kept):
            kept.append(rim)
    return kept


def _gradients(planes: Planes) -> NDArray[np.float32]:
    """(height, width, 2), each from the channel in which it is steepest."""
    gradients = np.array(
        [np.dstack(cv2.spatialGradient(cv2.GaussianBlur(plane, (3, 3), 0))) for plane in planes], np.float32
    )
    steepest = np.square(gradients).sum(axis=3, keepdims=True).argmax(axis=0)
    return np.take_along_axis(gradients, steepest[None], 0)[0]


def _outermost(gradients: NDArray[np.float32], x: float, y: float, radii: range) -> Rim | None:
    distances = np.arange(radii.stop + MIN_RADIUS, dtype=np.float32)
    dx, dy = cv2.split(cv2.remap(gradients, x + distances * _COS, y + distances * _SIN, cv2.INTER_LINEAR))
    facing = np.maximum(abs(dx * _COS + dy * _SIN) - SIDEWAYS_COST * abs(dy * _COS - dx * _SIN), 0)
    edges = np.asarray(facing / (facing + HALF_SATURATION), np.float32)
    profile = cv2.blur(cv2.dilate(edges, np.ones((1, 5))).mean(axis=0)[None], (3, 1))[0]
    floor = max(RIVAL_PEAK * profile[radii].max(initial=0), MIN_SUPPORT)
    rims = [_fitted(edges, x, y, r) for r in radii if profile[r - 1] <= profile[r] > max(profile[r + 1], floor)]
    least = max([MIN_SUPPORT, *(RIVAL_RIM * rim.support for rim in rims)])
    return max((rim for rim in rims if rim.support >= least), key=lambda rim: rim.radius, default=None)


def _fitted(edges: NDArray[np.float32], x: float, y: float, radius: int) -> Rim:
    """Weighted least squares on each spoke's best edge, in a band that narrows."""
    path, distances = np.full(SPOKES, float(radius)), np.arange(edges.shape[1])
    for band in BANDS:
        near = edges * np.exp(-0.5 * np.minimum(np.square((distances - path[:, None]) / band), 50))
        weighted = _HARMONICS.T * near.max(axis=1)
        path = _HARMONICS @ np.linalg.solve(weighted @ _HARMONICS + _STIFFNESS, weighted @ near.argmax(axis=1))
    at = np.rint(path).astype(np.intp).clip(0, distances[-1])
    support = float(cv2.dilate(edges, np.ones((1, 3)))[np.arange(SPOKES), at].mean())
    points = path[:, None] * np.hstack([_COS, _SIN]) + (x, y)
    return Rim(points, tuple(points.mean(axis=0).tolist()), float(path.mean()), support)
