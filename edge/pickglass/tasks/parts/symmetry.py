"""Finds a small part that lies against a long one and has joined its outline, by what it does to the symmetry.

A class of many shapes, such as screws, tolerates a bump in its features. But each of them is its own mirror image
about its axis. Where the taught parts are not, their readings raise the limit.
"""

import math

import cv2
import numpy as np

from pickglass.tasks.parts.matched_filter import levels
from pickglass.tasks.parts.mixture import MatchedFilter, mixed
from pickglass.tasks.parts.segmentation import Contour, Segment, morphology

# These were set on both halves of the real conveyor and fasteners. Lengths are in pixels of the close-up.
ELONGATIONS = (1.5, 2.5)  # the reading counts from nothing to fully between these, as the axis becomes plain
LEVEL = 0.4  # of the part's contrast in the matched filter's mixture, which leaves out seams and shadows
SLACK = 2
LOBE_SIDE = 11  # a lobe with the area of such a square reads 1


def lobe(matched: MatchedFilter, part: Segment) -> tuple[float, Contour] | None:
    """The strength and hull of the largest piece of a long, whole part that has no mirror image."""
    weight = float(np.interp(_elongation(part.filled_contour), ELONGATIONS, (0, 1)))
    if part.truncation or not weight:
        return None
    mixture = mixed(matched.weights, part.planes)
    belt, contrast = levels(mixture, part)
    mask = ((mixture - belt) * contrast > LEVEL * contrast**2).view(np.uint8) & part.mask
    # Thick places count most, so that the lobe hardly moves the axis. The dark grooves of a thread would thin a side.
    solid = morphology(mask, cv2.MORPH_CLOSE, times=SLACK)
    moments = cv2.moments(np.square(cv2.distanceTransform(solid, cv2.DIST_L2, 3)))
    if not moments["m00"]:
        return None
    x, y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
    cos, sin = math.cos(angle), math.sin(angle)
    mirror = np.array([[cos, sin, x - cos * x - sin * y], [sin, -cos, y - sin * x + cos * y]])
    image = cv2.warpAffine(morphology(mask, cv2.MORPH_DILATE, times=SLACK), mirror, mask.shape, flags=cv2.INTER_NEAREST)
    unmatched = np.greater(mask, image)
    if not unmatched.any():
        return None
    labels = np.asarray(cv2.connectedComponents(unmatched.view(np.uint8))[1], np.int32)
    areas = np.bincount(labels[unmatched])
    hull = cv2.convexHull(cv2.findNonZero((labels == areas.argmax()).view(np.uint8)))
    return weight * math.sqrt(areas.max()) / LOBE_SIDE, np.asarray(hull, np.int32)


def _elongation(contour: Contour) -> float:
    sides = cv2.minAreaRect(contour)[1]
    return (max(sides) + 1) / (min(sides) + 1)
