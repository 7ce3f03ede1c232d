"""Finds out whether things keep their places, in the frame or on one object, and learns what belongs at each."""

from collections.abc import Sequence

import cv2
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.inspection.anomaly.exposure import fit_exposure, grey_histogram
from pickglass.inspection.anomaly.levels import CELL, MAX_LEVELS, Level, Pyramid, Shorts, measure_levels
from pickglass.inspection.anomaly.places import (
    GAIN_BITS,
    PLACED,
    Z_UNIT,
    InFrame,
    OnObject,
    Placement,
    Places,
    for_locating,
    place_indices,
)
from pickglass.inspection.anomaly.repeats import LEVEL, reference_of
from pickglass.io.pictures import Image, as_grey
from pickglass.vision import alignment
from pickglass.vision.alignment import Pose
from pickglass.vision.registration import WINDOW, References, tiles_of

Floats = NDArray[np.float64]

# Set by trial.
MIN_LEVEL_SIDE = 14  # px
# Of the features' variance that the place explains. Evenly lit cloth reads under 0.1, and a bottle in a fixture 0.7.
MIN_EXPLAINED = 0.2
COMPARED_LEVEL = 1
WHOLE_SHARE = 0.9  # of the pictures must show an object that the frame does not cut
OBJECT_MARGIN = 1.2  # the places reach this many times the object's radius
REFERENCE_PIXELS = 3_000_000
MAX_LEFT_OVER = 0.3  # of the detail. Dense prints and bottles leave about 0.1, biscuits 0.4 and plain cloth over 1
PLACE_NOISE = 12  # in the features' units: the least standard deviation at a place


def choose_pyramid(images: Sequence[Image], shrink: int, colour: bool) -> Pyramid:
    """For pictures that are already shrunk."""
    side = np.median([min(image.shape[:2]) for image in images])
    levels = int(np.clip(np.log2(side / MIN_LEVEL_SIDE) + 1, 1, MAX_LEVELS))
    return Pyramid(shrink, levels, colour, fit_exposure([grey_histogram(image) for image in images]))


def choose_placement(images: Sequence[Image], pyramid: Pyramid) -> Placement | None:
    """The frame or the object, whichever explains more of the features' variance if that is enough."""
    level = min(COMPARED_LEVEL, pyramid.levels - 1)
    features = [measure_levels(image, pyramid)[level].features for image in images]
    overall = np.concatenate([own[..., :PLACED].reshape(-1, PLACED) for own in features]).var(axis=0)

    def explained(placement: Placement) -> float:
        counts, _, squares = _moments(features, [placement.pose(image) for image in images], level, placement)
        within = squares.sum(axis=(0, 1)) / np.maximum(counts - 1, 0).sum()
        return float(np.mean(1 - (within + 1) / (overall + 1)))

    shares = {placement: explained(placement) for placement in (InFrame(), _object_in(images)) if placement}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > MIN_EXPLAINED else None


def fit_places(features: Sequence[Shorts], poses: Sequence[Pose | None], level: int, placement: Placement) -> Places:
    """Each place's mean and standard deviation. The deviations are pooled with those of the eight places round it."""
    counts, means, squares = _moments(features, poses, level, placement)
    # One more picture's worth of the frame's own variance keeps a place that few cells fell on from being too sure.
    prior = squares.sum(axis=(0, 1)) / counts.sum()
    nearby = cv2.boxFilter(counts, -1, (3, 3), normalize=False)[..., None]
    variances = (cv2.boxFilter(squares, -1, (3, 3), normalize=False).clip(0) + prior) / (nearby + 1)
    around = cv2.boxFilter(means * counts, -1, (3, 3), normalize=False) / np.maximum(nearby, 1)
    gains = (nearby > 0) * (Z_UNIT << GAIN_BITS) / (np.sqrt(variances) + PLACE_NOISE)
    return Places(*(np.rint(part).astype(np.int16) for part in (np.where(counts > 0, means, around), gains)))


def references_of(pictures: Sequence[Sequence[Level]]) -> References:
    """As many of the first pictures as REFERENCE_PIXELS allows, and at least one."""
    greys = [reference_of(levels) for levels in pictures]
    return References(tiles_of(greys[: max(1, REFERENCE_PIXELS // greys[0].size)]))


def is_repeating(images: Sequence[Image], pyramid: Pyramid) -> bool:
    """Whether half of the pictures can be rebuilt from the other half, with little left over."""
    if pyramid.levels <= LEVEL:
        return False
    pictures = [measure_levels(image, structs.replace(pyramid, levels=LEVEL + 1)) for image in images]
    references, left, whole = references_of(pictures[::2]), 0.0, 0.0
    for grey in map(reference_of, pictures[1::2]):
        left += _detail(grey.astype(np.float32) - references.predict(grey))
        whole += _detail(grey.astype(np.float32))
    return left < MAX_LEFT_OVER * whole


def _detail(plane: NDArray[np.floating]) -> float:
    """The energy of what is smaller than a window."""
    return float(np.square(plane - cv2.blur(plane, (WINDOW, WINDOW))).sum())


def object_mask(image: Image) -> Image:
    """1 on the picture's object."""
    mask = alignment.silhouette(for_locating(image)[0])
    return np.asarray(cv2.resize(mask, image.shape[1::-1], interpolation=cv2.INTER_NEAREST), np.uint8)


def _moments(
    features: Sequence[Shorts], poses: Sequence[Pose | None], level: int, placement: Placement
) -> tuple[Floats, Floats, Floats]:
    """For each place: how many cells fell on it, their means, and their sums of squared deviations."""
    shape = features[0].shape[:2]
    if isinstance(placement, OnObject):
        shape = (2 * (int(OBJECT_MARGIN * placement.radius) // (CELL << level) + 2),) * 2
    places = np.concatenate(
        [place_indices(own.shape[:2], shape, level, pose).ravel() for own, pose in zip(features, poses, strict=True)]
    )
    values = np.concatenate([own[..., :PLACED].reshape(-1, PLACED) for own in features]).T.astype(np.float64)

    def summed(rows: Floats) -> Floats:
        return np.stack([np.bincount(places, row, shape[0] * shape[1]).reshape(shape) for row in rows], axis=-1)

    counts, sums = summed(np.ones_like(values[:1])), summed(values)
    means = sums / np.maximum(counts, 1)
    return counts, means, summed(values * values) - sums * means


def _object_in(images: Sequence[Image]) -> OnObject | None:
    """None unless nearly every picture shows one whole object."""
    whole = []
    for image in images:
        small, zoom = for_locating(image)
        mask = alignment.silhouette(small)
        if 0 < mask.sum() == mask[1:-1, 1:-1].sum():
            (x, y), (rows, columns) = alignment.centre_of(mask, zoom), np.nonzero(mask)
            whole.append((as_grey(small), (x, y), zoom, np.hypot(columns * zoom - x, rows * zoom - y).max() + zoom))
    if len(whole) < WHOLE_SHARE * len(images):
        return None
    radius = int(np.median([reach for *_, reach in whole]))
    polars = [alignment.polar_picture(grey, centre, radius, zoom) for grey, centre, zoom, _ in whole]
    return OnObject(radius, alignment.mean_template(polars).tobytes())
