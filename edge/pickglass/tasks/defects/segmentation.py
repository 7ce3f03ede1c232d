"""Covers the cloth in a frame with overlapping windows, leaving out background and selvedge.

Background is bare (smooth, or far lighter or darker than the cloth), runs along a whole side of the frame, and ends
sharply. Selvedge is what lies next to background and is woven unlike the cloth further in. Whatever fails these tests
stays in, and is judged.
"""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.tasks.defects.features import Floats

STRIP = 8  # px: the step in which edges are placed
SMALLEST_SPAN = 32  # px of cloth
WIDEST_SELVEDGE = 32  # strips
SHIFTS = ((1, 0), (0, 1), (2, 0), (0, 2), (2, 2), (-2, 2))  # (dx, dy): the first two give roughness, all the weave


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def of(self, image: Image) -> Image:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]


class Layout(Struct, frozen=True, forbid_unknown_fields=True):
    side: Annotated[int, Meta(ge=32, le=256)]  # px; windows are up to a quarter larger, as fits the frame
    level: Annotated[float, Meta(ge=1, le=300)]  # of the taught cloth: grey + 16
    roughness: Annotated[float, Meta(ge=0, le=100)]  # of the smoother taught cloth: its steps over its level
    edged: bool  # whether to look for background even in a frame of a single window


def windows(image: Image, layout: Layout) -> list[Box]:
    height, width = image.shape[:2]
    turned = image.swapaxes(0, 1)
    sides = _bare_sides(image, layout)
    left, right = _span(image, sides, layout)
    ends = _bare_sides(turned[left:right], layout)
    if any(ends) and not any(sides):
        return [Box(y, x, h, w) for x, y, w, h in _in_bands(turned, (0, width), ends, layout)]
    top, bottom = _span(turned[left:right], ends, layout) if any(ends) else (0, height)
    return _in_bands(image, (top, bottom), sides, layout)


def grain(image: Image) -> tuple[float, float]:
    """The level and the roughness of a picture's rougher part, which is taken to be cloth."""
    rows = image[len(image) // 4 :][: max(16, min(len(image) // 2, 64))]
    level, roughness = _grain(strip_profile(rows, 2))
    rougher = roughness >= np.median(roughness)
    return float(np.median(level[rougher])), float(np.median(roughness[rougher]))


def _in_bands(image: Image, rows: tuple[int, int], sides: tuple[bool, bool], layout: Layout) -> list[Box]:
    """Each row of windows finds the edge for itself, and so follows cloth that runs askew."""
    return [
        Box(x, y, width, height)
        for y, height in _tiles(*rows, layout.side)
        for x, width in _tiles(*_span(image[y : y + height], sides, layout), layout.side)
    ]


def _tiles(start: int, stop: int, side: int) -> list[tuple[int, int]]:
    """(start, length) of equal tiles that overlap by an eighth of `side` or more."""
    length, overlap = stop - start, side // 8
    count = -(-(length - overlap) // (side + side // 4 - overlap))
    if count <= 1:
        return [(start, length)]
    size = -(-(length + (count - 1) * overlap) // (count * 16)) * 16  # few sizes, so that plans are reused
    return [(start + (length - size) * index // (count - 1), size) for index in range(count)]


def _bare_sides(image: Image, layout: Layout) -> tuple[bool, bool]:
    if image.shape[1] < 2 * SMALLEST_SPAN or not (layout.edged or image.shape[1] > layout.side + layout.side // 4):
        return False, False
    rims = [np.ascontiguousarray(rim) for rim in (image[:, : STRIP + 4], image[:, -STRIP - 4 :])]
    left, right = (bool(_bare(strip_profile(rim, 2), layout)[0]) for rim in rims)
    return left, right


def _span(image: Image, sides: tuple[bool, bool], layout: Layout) -> tuple[int, int]:
    width = image.shape[1]
    if not any(sides):
        return 0, width
    profile = strip_profile(image, 2)
    left = _margin(image, profile, layout) if sides[0] else 0
    right = width - _margin(image[:, ::-1], profile[:, ::-1], layout) if sides[1] else width
    if right - left < SMALLEST_SPAN:
        return 0, width
    return left, right


def _margin(image: Image, profile: Floats, layout: Layout) -> int:
    """The width in pixels of the background and selvedge on the left."""
    bare = _bare(profile, layout)
    solid = np.flatnonzero(~(bare[:-1] | bare[1:]))
    if not len(solid):
        return 0
    edge = int(solid[0])
    zone = image[:, max(edge - WIDEST_SELVEDGE // 2, 0) * STRIP : (edge + 8) * STRIP]
    thirds = (
        zone[max(len(zone) * part // 6 - 16, 0) :][:32] for part in (1, 3, 5)
    )  # short, lest a slant blur the edge
    if edge and sum(map(_has_step, thirds)) < 2:
        return 0  # cloth that fades out of the light or the focus is not background
    beyond = image[:, edge * STRIP : (edge + WIDEST_SELVEDGE + 20) * STRIP]
    selvedge = _selvedge(strip_profile(beyond, len(SHIFTS))) * STRIP
    return edge * STRIP + selvedge + 12


def _has_step(rows: Image) -> bool:
    """Whether the level or the roughness makes a marked change, and nearly all of it within 16 px."""
    level, across, down = strip_profile(rows, 2)
    grains = np.pad([level, across + down], ((0, 0), (2, 2)), "edge")
    before, after = grains[:, 2:-4], grains[:, 4:-2]
    marked = np.maximum(before, after) > 1.4 * np.minimum(before, after)
    change, whole = after - before, grains[:, 6:] - grains[:, :-6]
    sudden = marked & (abs(change) > 0.85 * abs(whole)) & (abs(change) > 0.25 * grains.max(axis=1, keepdims=True))
    return bool(sudden.any())


def _selvedge(profile: Floats) -> int:
    """Strips up to the first 32 px that look like the cloth further in."""
    logs = np.log(profile[:, :-1] + profile[:, 1:] + 0.5)
    logs[1:] -= logs[1:].mean(axis=0)  # contrast drifts across the width; the weave's proportions do not
    count = logs.shape[1]
    for start in range(min(WIDEST_SELVEDGE, count - 6)):
        further = logs[:, min(start + 12, max(start + 4, count // 2)) :][:, :8]
        usual = np.median(further, axis=1, keepdims=True)
        tolerance = 0.08 + 3 * np.median(abs(further - usual), axis=1, keepdims=True)
        if (abs(logs[:, start : start + 4] - usual) < tolerance).all():
            return start
    return 0


def strip_profile(image: Image, shifts: int) -> Floats:
    """For each strip: its mean grey + 16, then its mean absolute difference at each of the first shifts."""
    grey = as_grey(np.ascontiguousarray(image))
    rows, width = len(grey) - 2, (grey.shape[1] - 4) // STRIP * STRIP
    centre = grey[:rows, 2 : 2 + width]
    layers = [centre, *(cv2.absdiff(centre, grey[y : y + rows, 2 + x : 2 + x + width]) for x, y in SHIFTS[:shifts])]
    columns = np.array([cv2.reduce(layer, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for layer in layers])
    profile = columns.reshape(len(layers), -1, STRIP).sum(axis=2) / (rows * STRIP)
    profile[0] += 16
    return profile


def _grain(profile: Floats) -> tuple[Floats, Floats]:
    return profile[0], (profile[1] + profile[2]) / profile[0]


def _bare(profile: Floats, layout: Layout) -> NDArray[np.bool_]:
    level, roughness = _grain(profile)
    return (roughness < 0.5 * layout.roughness) | (level < 0.4 * layout.level) | (level > 1.8 * layout.level)
