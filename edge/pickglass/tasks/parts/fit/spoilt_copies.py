"""Data augmentation for the verifier: a taught picture blurred, shrunk, cut, covered, or joined by another class."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.window import Floats

Random = np.random.Generator

# Each range spans what is plain to see, up to what leaves little of the part. Lengths are shares of the part's own.
BLUR, SMEAR = (0.008, 0.06), (0.05, 0.35)
SHRINK = (0.25, 0.7)
CUT_KEEPS = (0.15, 0.85)
COVER_REACH = (0.1, 0.7)  # from the part's far side
OTHER_ZOOM, OTHER_OPACITY = (0.35, 1.1), (0.4, 1.3)  # an opacity above 1 is 1
MIN_HOLE, HOLE_FILL = 8, (0.6, 1.0)  # a hole's radius in the close-up, and the share of its width that is taken
OTHER_SHARE = (0.2, 0.55)  # of a surface
MAX_FILTER_LENGTH = 200  # px; a longer part is blurred in a reduced copy


class Shown(NamedTuple):
    """A taught picture and its part."""

    image: Image
    part: Segment

    @property
    def outline(self) -> Floats:
        """In the frame's pixels."""
        return self.part.window.to_frame(self.part.contour)

    @property
    def length(self) -> float:
        return float(np.ptp(self.outline, axis=0).max()) + 1


class Spoiler(NamedTuple):
    """One way to spoil a picture. Its second argument shows a part of another class."""

    apply: Callable[[Shown, Shown, Random], Image]
    keeps_class: bool  # false: the copy shows something besides the part, and has no right name


def _blurred(own: Shown, _: Shown, random: Random) -> Image:
    length = min(own.length, MAX_FILTER_LENGTH)
    zoom = length / own.length
    small = cv2.resize(own.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if random.integers(2):
        small = cv2.GaussianBlur(small, (0, 0), length * random.uniform(*BLUR))
    else:
        radius = math.ceil(length * random.uniform(*SMEAR) / 2)
        streak, end = np.zeros((2 * radius + 1,) * 2, np.float32), radius * _direction(random)
        first, last = np.rint([radius - end, radius + end]).astype(int).tolist()
        cv2.line(streak, first, last, (1,))
        small = cv2.filter2D(small, -1, streak / streak.sum())
    # The sensor's noise comes after the lens.
    noise = np.asarray(random.integers(3, size=small.shape), np.uint8)
    return np.asarray(cv2.addWeighted(small, 1, noise, 1, -1), np.uint8)


def _shrunk(own: Shown, _: Shown, random: Random) -> Image:
    zoom = max(random.uniform(*SHRINK), MIN_SIDE / min(own.image.shape[:2]))
    return np.asarray(cv2.resize(own.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.uint8)


def _cut(own: Shown, _: Shown, random: Random) -> Image:
    axis = int(random.integers(2))
    places, side = own.outline[:, 1 - axis], own.image.shape[axis]
    edge = int(places.min() + random.uniform(*CUT_KEEPS) * np.ptp(places))
    kept = range(max(edge, MIN_SIDE)) if random.integers(2) else range(min(edge, side - MIN_SIDE), side)
    return own.image.take(kept, axis=axis)


def _covered(own: Shown, _: Shown, random: Random) -> Image:
    """By the corner or the side of a card, which has the belt's colour or any grey."""
    along, outline = _direction(random), own.outline
    across, reach = np.array([-along[1], along[0]]), outline @ along
    corner = (reach.max() - random.uniform(*COVER_REACH) * np.ptp(reach)) * along
    corner += (outline @ across).mean() * across + random.uniform(-0.8, 0) * own.length * across
    card = corner + own.length * np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) @ np.array([along, across])
    belt = own.part.planes[:, own.part.filled == 0]
    like_belt = belt.size and random.integers(2)
    colour = np.resize(np.median(belt, axis=1) if like_belt else random.uniform(0, 255), 3)
    return np.asarray(cv2.fillConvexPoly(own.image.copy(), card.astype(np.int32), colour.tolist()), np.uint8)


def _joined(own: Shown, other: Shown, random: Random) -> Image:
    """The other part, at any angle, lies against this one or overlaps it a little."""
    zoom, towards = random.uniform(*OTHER_ZOOM) * min(1, own.length / other.length), _direction(random)
    cos, sin = _direction(random)
    linear = zoom * other.part.window.step * np.array([[cos, -sin], [sin, cos]])
    points = other.part.contour[:, 0] @ linear.T
    contact = own.outline[(own.outline @ towards).argmax()] - 0.03 * own.length * towards
    if random.integers(2):
        contact = own.outline[random.integers(len(own.outline))]
        towards = contact - own.outline.mean(axis=0)
    return _pasted(own.image, other.part, linear, contact - points[(points @ towards).argmin()], random)


def _filled(own: Shown, other: Shown, random: Random) -> Image:
    """The other part, made small, lies in this one's largest hole. Without a hole, it lies against it."""
    depth = cv2.distanceTransform(own.part.filled & (own.part.mask ^ 1), cv2.DIST_L2, 3)
    _, radius, _, centre = cv2.minMaxLoc(depth)
    if radius < MIN_HOLE:
        return _joined(own, other, random)
    cos, sin = _direction(random)
    zoom = random.uniform(*HOLE_FILL) * 2 * radius * own.part.window.step * other.part.window.step / other.length
    linear = zoom * np.array([[cos, -sin], [sin, cos]])
    shift = own.part.window.to_frame(np.array(centre))[0] - linear @ other.part.contour[:, 0].mean(axis=0)
    return _pasted(own.image, other.part, linear, shift, random)


def _pasted(image: Image, part: Segment, linear: Floats, shift: Floats, random: Random) -> Image:
    """The picture with a part's close-up mapped into it."""
    matrix, size = np.column_stack([linear, shift]), image.shape[1::-1]
    pixels = cv2.warpAffine(_like(image, cv2.merge(list(part.planes))), matrix, size)
    alpha = cv2.warpAffine(part.mask * np.float32(min(1, random.uniform(*OTHER_OPACITY))), matrix, size)
    return np.asarray(cv2.blendLinear(pixels, image, alpha, 1 - alpha), np.uint8)


def _mixed(own: Shown, other: Shown, random: Random) -> Image:
    """A band along one side of a surface is of the other class, as in CutMix (Yun and others, 2019)."""
    mixed, turns = own.image.copy(), int(random.integers(4))
    view = np.rot90(mixed, turns)
    depth = int(random.uniform(*OTHER_SHARE) * len(view))
    view[:depth] = np.rot90(_like(mixed, cv2.resize(other.image, mixed.shape[1::-1])), turns)[:depth]
    return mixed


def _direction(random: Random) -> NDArray[np.float64]:
    angle = random.uniform(0, 2 * math.pi)
    return np.array([math.cos(angle), math.sin(angle)])


def _like(image: Image, other: cv2.typing.MatLike) -> Image:
    """The other picture, with as many channels as `image`."""
    if other.ndim != image.ndim:
        other = cv2.cvtColor(other, cv2.COLOR_GRAY2BGR if image.ndim == 3 else cv2.COLOR_BGR2GRAY)
    return np.asarray(other, np.uint8)


_BLURRED, _SHRUNK, _CUT = (Spoiler(apply, keeps_class=True) for apply in (_blurred, _shrunk, _cut))
_COVERED, _JOINED, _FILLED, _MIXED = (
    Spoiler(apply, keeps_class=False) for apply in (_covered, _joined, _filled, _mixed)
)
# The copies of a picture take these in turn.
OF_PARTS = (_JOINED, _BLURRED, _COVERED, _CUT, _FILLED, _JOINED, _BLURRED, _CUT, _COVERED, _JOINED, _SHRUNK)
OF_RIMS = (_BLURRED, _COVERED, _CUT, _BLURRED, _CUT, _SHRUNK)  # what lies against a rim changes nothing within it
OF_SURFACES = (_MIXED, _BLURRED, _MIXED, _SHRUNK, _MIXED, _BLURRED, _MIXED)
