"""Covers the cloth in a frame with overlapping windows, leaving out background and selvedge.

Background is bare (smooth, or far lighter or darker than the cloth), runs along a whole side of the frame, and ends
sharply. Selvedge is what lies next to background and is woven unlike the cloth further in. Whatever fails these tests
stays in, and is judged.
"""

from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.defects.strips import strip_sums
from pickglass.vision.boxes import Box

MIN_WINDOW, MAX_WINDOW = 32, 256  # px
# Set by trial, and by looking at the margins of AITEX's whole strips.
GREY_OFFSET = 16  # added to a grey before a ratio or a logarithm, to keep the noise of black pixels small
STRIP = 8  # px: the step in which edges are placed
# (dx, dy): the first two give roughness, and all of them the weave.
SHIFTS = np.array([(1, 0), (0, 1), (2, 0), (0, 2), (2, 2), (-2, 2)], np.int32)
DIFFERENCE_OFFSET = 0.5  # grey levels, added before a logarithm
SMOOTH_RATIO, DARK_RATIO, LIGHT_RATIO = 0.5, 0.4, 1.8  # to the taught cloth: beyond any of these, a strip is bare
EDGE_ROWS = 32  # px of an edge that are looked at in one place; more would smear an edge that runs askew
STEP_RATIO = 1.4  # between the two sides of an edge
STEP_SHARPNESS = 0.85  # of the change over six strips that must fall within the middle two
STEP_HEIGHT = 0.25  # of the profile's maximum
MAX_SELVEDGE = 32  # strips
MATCH_STRIPS = 4  # in a row that must match the cloth further in, for the selvedge to have ended
REFERENCE_GAP, REFERENCE_STRIPS = 12, 8  # how far in that cloth is sampled, and how much of it
MATCH_TOLERANCE, MATCH_MADS = 0.08, 3  # log units, plus so many median absolute deviations
MEDIAN_BLOCKS, MIN_BLOCK_ROWS = 7, 16  # blocks of rows, of which a defect may fill three; and px of each
MEDIAN_SLACK = 1  # strips by which a sound selvedge may measure less in those blocks
SAFETY_MARGIN = 12  # px left out beyond the selvedge


class WindowLayout(Struct, frozen=True, forbid_unknown_fields=True):
    """The size of the windows, and how the taught cloth looks beside background."""

    side: Annotated[
        int, Meta(ge=MIN_WINDOW, le=MAX_WINDOW)
    ]  # px; windows are up to a quarter larger, as fits the frame
    level: Annotated[float, Meta(ge=1, le=300)]  # of the taught cloth: grey + GREY_OFFSET
    roughness: Annotated[float, Meta(ge=0, le=100)]  # of the smoother taught cloth: its differences over its level
    has_background: bool = field(name="edged")  # whether to look for background even in a frame of a single window


def windows(image: Image, layout: WindowLayout) -> list[Box]:
    """The windows that cover the cloth. There is always at least one."""
    height, width = image.shape[:2]
    transposed = image.swapaxes(0, 1)
    sides = _background_sides(image, layout)
    left, right = _cloth_span(image, sides, layout)
    ends = _background_sides(transposed[left:right], layout)
    if not any(sides + ends):
        return list(tiling(height, width, layout.side))
    if not any(sides):
        return [Box(y, x, h, w) for x, y, w, h in _in_bands(transposed, (0, width), ends, layout)]
    top, bottom = _cloth_span(transposed[left:right], ends, layout) if any(ends) else (0, height)
    return _in_bands(image, (top, bottom), sides, layout)


def cloth_appearance(image: Image) -> tuple[float, float]:
    """The level and the roughness of a picture's rougher part, which is taken to be cloth."""
    rows = image[len(image) // 4 :][: max(16, min(len(image) // 2, 64))]
    level, roughness = _level_and_roughness(strip_profile(rows, 2))
    rougher = roughness >= np.median(roughness)
    return float(np.median(level[rougher])), float(np.median(roughness[rougher]))


def _in_bands(image: Image, rows: tuple[int, int], sides: tuple[bool, bool], layout: WindowLayout) -> list[Box]:
    """Each row of windows finds the edge for itself, and so follows cloth that runs askew."""
    return [
        Box(x, y, width, height)
        for y, height in tiles(*rows, layout.side)
        for x, width in tiles(*_cloth_span(image[y : y + height], sides, layout), layout.side)
    ]


@lru_cache
def tiling(height: int, width: int, side: int) -> tuple[Box, ...]:
    """The windows of a frame that is all cloth."""
    return tuple(Box(x, y, across, down) for y, down in tiles(0, height, side) for x, across in tiles(0, width, side))


def tiles(start: int, stop: int, side: int) -> list[tuple[int, int]]:
    """(start, length) of equal tiles that overlap by an eighth of `side` or more."""
    length, overlap = stop - start, side // 8
    count = -(-(length - overlap) // (side + side // 4 - overlap))
    if count <= 1:
        return [(start, length)]
    size = -(-(length + (count - 1) * overlap) // (count * 16)) * 16  # few sizes, so that plans are reused
    return [(start + (length - size) * index // (count - 1), size) for index in range(count)]


def _background_sides(image: Image, layout: WindowLayout) -> tuple[bool, bool]:
    """Whether the left and the right rim look like background."""
    if image.shape[1] < 2 * MIN_WINDOW or not (
        layout.has_background or image.shape[1] > layout.side + layout.side // 4
    ):
        return False, False
    rims = [strip_profile(rim, 2) for rim in (image[:, : STRIP + 4], image[:, -STRIP - 4 :])]
    left, right = _is_background(np.concatenate(rims, axis=1), layout).tolist()
    return left, right


def _cloth_span(image: Image, sides: tuple[bool, bool], layout: WindowLayout) -> tuple[int, int]:
    """The first column of cloth and the one after its last; the whole width if too little would be left."""
    width = image.shape[1]
    if not any(sides):
        return 0, width
    profile = strip_profile(image, 2)
    left = _margin(image, profile, layout) if sides[0] else 0
    right = width - _margin(image[:, ::-1], profile[:, ::-1], layout) if sides[1] else width
    if right - left < MIN_WINDOW:
        return 0, width
    return left, right


def _margin(image: Image, profile: NDArray[np.float64], layout: WindowLayout) -> int:
    """The width in pixels of the background and selvedge on the left."""
    background = _is_background(profile, layout)
    solid = np.flatnonzero(~(background[:-1] | background[1:]))
    if not len(solid):
        return 0
    edge = int(solid[0])
    zone = image[:, max(edge - MAX_SELVEDGE // 2, 0) * STRIP : (edge + 8) * STRIP]
    thirds = (zone[max(len(zone) * part // 6 - EDGE_ROWS // 2, 0) :][:EDGE_ROWS] for part in (1, 3, 5))
    if edge and sum(map(_has_step, thirds)) < 2:
        return 0  # cloth that fades out of the light or the focus is not background
    beyond = image[:, edge * STRIP : (edge + MAX_SELVEDGE + REFERENCE_GAP + REFERENCE_STRIPS) * STRIP]
    selvedge = _selvedge_strips(strip_profile(beyond, len(SHIFTS)))
    if selvedge and (blocks := min(len(beyond) // MIN_BLOCK_ROWS, MEDIAN_BLOCKS)) > 2:
        # A hole beside the selvedge sways the mean of all rows as more selvedge would, but not the median of blocks.
        ranked = np.sort([strip_profile(rows, len(SHIFTS)) for rows in np.array_split(beyond, blocks)], axis=0)
        median = (ranked[(blocks - 1) // 2] + ranked[blocks // 2]) / 2
        selvedge = min(selvedge, _selvedge_strips(median) + MEDIAN_SLACK)
    return (edge + selvedge) * STRIP + SAFETY_MARGIN


def _has_step(rows: Image) -> bool:
    """Whether the level or the roughness makes a marked change, and nearly all of it within 16 px."""
    level, across, down = strip_profile(rows, 2)
    profiles = np.array([level, across + down]).take(np.arange(-2, len(level) + 2), axis=1, mode="clip")
    before, after = profiles[:, 2:-4], profiles[:, 4:-2]
    marked = np.maximum(before, after) > STEP_RATIO * np.minimum(before, after)
    change, whole = after - before, profiles[:, 6:] - profiles[:, :-6]
    sudden = abs(change) > STEP_SHARPNESS * abs(whole)
    return bool((marked & sudden & (abs(change) > STEP_HEIGHT * profiles.max(axis=1, keepdims=True))).any())


def _selvedge_strips(profile: NDArray[np.float64]) -> int:
    """The selvedge's width: the strips before the first MATCH_STRIPS that look like the cloth further in."""
    logs = np.log(profile[:, :-1] + profile[:, 1:] + DIFFERENCE_OFFSET)
    logs[1:] -= logs[1:].mean(axis=0)  # contrast drifts across the width; the weave's proportions do not
    count = logs.shape[1]
    starts = np.arange(min(MAX_SELVEDGE, count - 6))[:, None]
    places = np.minimum(starts + REFERENCE_GAP, np.maximum(starts + MATCH_STRIPS, count // 2)) + np.arange(
        REFERENCE_STRIPS
    )
    further, is_there = logs.take(places, axis=1, mode="clip"), places < count  # [layer, start, strip]
    median = _medians(further, is_there)
    tolerance = MATCH_TOLERANCE + MATCH_MADS * _medians(abs(further - median), is_there)
    matches = (abs(logs[:, starts + np.arange(MATCH_STRIPS)] - median) < tolerance).all(axis=(0, 2))
    return int(matches.argmax()) if matches.any() else 0


def _medians(values: NDArray[np.float64], is_there: NDArray[np.bool_]) -> NDArray[np.float64]:
    """[layer, row, 1]: of those values in each row that are there."""
    ranked, counts = np.sort(np.where(is_there, values, np.inf)), is_there.sum(axis=1)
    rows = np.arange(len(counts))
    return (ranked[:, rows, (counts - 1) // 2] + ranked[:, rows, counts // 2])[..., None] / 2


def strip_profile(image: Image, shifts: int) -> NDArray[np.float64]:
    """For each strip: its mean grey + GREY_OFFSET, then its mean absolute difference at the first `shifts` SHIFTS."""
    profile = np.empty((1 + shifts, (image.shape[1] - 4) // STRIP))
    strip_sums(_grey_view(image), SHIFTS, profile)
    profile /= (len(image) - 2) * STRIP
    profile[0] += GREY_OFFSET
    return profile


def _grey_view(image: Image) -> Image:
    """A turned or mirrored view is made grey as it lies in memory, since copying its colours would take far longer."""
    if image.ndim == 2:
        return image
    if abs(image.strides[0]) < abs(image.strides[1]):
        return _grey_view(image.swapaxes(0, 1)).T
    order = np.s_[:: 1 if image.strides[0] > 0 else -1, :: 1 if image.strides[1] > 0 else -1]
    return as_grey(image[order])[order]


def _level_and_roughness(profile: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return profile[0], (profile[1] + profile[2]) / profile[0]


def _is_background(profile: NDArray[np.float64], layout: WindowLayout) -> NDArray[np.bool_]:
    level, roughness = _level_and_roughness(profile)
    smooth = roughness < SMOOTH_RATIO * layout.roughness
    return smooth | (level < DARK_RATIO * layout.level) | (level > LIGHT_RATIO * layout.level)
