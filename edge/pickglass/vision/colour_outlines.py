"""Traces a part again by its colour, where the belt has another hue. Ribs, seams and shadows then drop out.

A pixel counts by its Mahalanobis distance from the belt's colour, in which a change of shade counts for little.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Points = NDArray[np.complex128]

# These were set on the washers of the real conveyor's training half.
COLOUR_NOISE, SHADING = 4.0, 0.3  # how the belt varies: in grey levels, and as a share of its brightness
OTHER_HUE = 12.0  # grey levels, at right angles to the belt's colour
LEVELS = (0.5, 0.35, 0.65)  # of the part's median distance: for the likeliest outline, and for the others
BLACK = 0.35  # of the belt's brightness
SEAM = 5  # steps; what is dark and thinner is likelier a seam than the part
MARGIN = 3  # steps of belt, beyond where the edge may lie, that give its colour


def colour_outlines(
    image: Image, outline: Points, inward: float, outward: float, step: float, is_hole: bool, seams: bool
) -> list[Points]:
    """The likeliest outline first. Empty if the part differs from the belt only in shade.

    The arguments are those of `subpixel_edges.find_edges`.
    """
    if image.ndim == 2:
        return []
    reach = max(inward, outward) + MARGIN * step
    corner = complex(outline.real.min() - reach, outline.imag.min() - reach)
    size = [int((np.ptp(axis) + 2 * reach) / step) + 1 for axis in (outline.real, outline.imag)]
    matrix = np.array([[step, 0, corner.real - 0.5], [0, step, corner.imag - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    colours = cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    depth = step * _depths((outline - corner) / step, size) * (-1 if is_hole else 1)
    on_belt, on_part = (depth < -step) & (depth > -outward - MARGIN * step), (depth > step) & (depth < inward)
    if not (on_belt.any() and on_part.any()):
        return []
    belt = np.median(colours[on_belt], axis=0)
    hue = belt / (np.linalg.norm(belt) + 1e-6)
    light = colours @ hue
    chroma = np.sqrt(np.maximum(np.einsum("yxc,yxc->yx", colours, colours) - light**2, 0))
    if np.median(chroma[on_part]) < OTHER_HUE:
        return []
    brightness = float(np.linalg.norm(belt))
    distances = np.hypot(chroma / COLOUR_NOISE, (light - brightness) / np.hypot(COLOUR_NOISE, SHADING * brightness))
    level, is_black = np.median(distances[on_part]), light < BLACK * brightness
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (SEAM, SEAM))
    found = []
    for share in LEVELS:
        mask = ((distances > share * level) | is_black | (depth > inward)) & (depth > -outward)
        # The widest reading keeps the seams, since one may be a burr.
        if seams and share >= LEVELS[0]:
            is_thick = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc) > 0
            mask &= is_thick | (distances > level) | (light > brightness)
        region = (mask ^ is_hole).view(np.uint8)
        if is_hole:
            # The belt beyond a thin wall is no part of the hole.
            labels = np.asarray(cv2.connectedComponents(region)[1], np.int32)
            region &= labels == np.bincount(labels[(depth < 0) & ~mask], minlength=1).argmax()
        contours, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        if not contours:
            return []
        contour = max(contours, key=cv2.contourArea)[:, 0]
        found.append(corner + step * (contour[:, 0] + 1j * contour[:, 1]))
    return found


def _depths(outline: Points, size: list[int]) -> NDArray[np.float32]:
    """The signed distance of each pixel from the outline: positive within it."""
    within = np.zeros(size[::-1], np.uint8)
    cv2.fillPoly(within, [np.rint(np.column_stack([outline.real, outline.imag])).astype(np.int32)], (1,))
    inside, outside = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in (within, within ^ 1))
    return np.asarray(inside - outside, np.float32)
