"""Learns the belt from the taught pictures: the tolerances of its pattern, if it has one, and the matched filter."""

from collections.abc import Sequence

import cv2
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.tasks.parts.background import fit_background
from pickglass.tasks.parts.belt_pattern import DEVIATIONS, TOLERATED, WIDTHS, BeltPattern, deviations, excess, opened
from pickglass.tasks.parts.matched_filter import bands
from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.segmentation import MIN_AREA, Segment, Thumbnail, morphology, quantile
from pickglass.tasks.parts.unclassified import off_parts, open_belt, without_dark_rows
from pickglass.tasks.parts.window import Planes

# These were set on the training half of the ribbed belt, in colour and in grey, and on simulated belts.
CELLS = 4  # along each side; the part lies in under half of the cells, so the median cell shows the belt
FIRST_MARGIN = 1.5  # over the median cell, for a first look for the part
PART_MARGIN = 7  # thumbnail pixels round the part, for its shadow
BORDER = 2  # thumbnail pixels, in which a sensor's rows may be dark
PICTURES_QUANTILE = 0.9  # the tolerance covers the whole belt in this share of the pictures
MAX_OVER_MEDIAN = 1.5  # but is no more than so many times the median picture's, lest stray parts be learnt
NOISE = 2  # added to each tolerance
PATTERN_QUANTILE, PATTERNED = 0.99, 0.2  # of the belt's gradients; it is patterned if that is this share of a part's
STANDS_OUT, MOSTLY = 1.25, 0.9  # a pattern is kept if the part exceeds it so many times in this share of the pictures
MIN_SHADE = 48  # the least tolerance of lighter and darker, which uneven light needs; a fainter grain is no pattern
BAND_QUANTILE, BAND_NOISE = 0.99, 0.5  # a band's threshold is this quantile of the median picture, plus grey levels
MIN_BAND = 1.5  # grey levels
RIDGE = 0.05  # squared grey levels, added to the belt's covariance
MAX_SHADE = 0.5  # the share of a change of light that may remain in a mixture by which parts are traced
LEVEL_QUANTILE = 0.995  # of the bare belt in that mixture

Shown = Sequence[tuple[Thumbnail, Sequence[Segment]]]


def learn_matched_filter(shown: Shown) -> MatchedFilter | None:
    """From thumbnails and the parts in each. None if they show no open belt."""
    shown = [(own._replace(planes=without_dark_rows(own.planes)), parts) for own, parts in shown]
    views = [(own, off_parts(own.window, parts), open_belt(own.window, parts) > 0) for own, parts in shown if parts]
    views = [view for view in views if view[2].sum() > MIN_AREA and not view[1].all()]
    if not views:
        return None
    channels = max(len(own.planes) for own, _, _ in views)
    views = [view for view in views if len(view[0].planes) == channels]
    covariances, differences = [], []
    for own, belt, bare in views:
        fine = np.array([bands(own.planes, tuple(one), belt, own.belt_colour)[0][bare] for one in np.eye(channels)])
        covariances.append(fine @ fine.T / bare.sum())
        differences.append(own.planes[:, belt == 0].mean(axis=1) - own.planes[:, bare].mean(axis=1))
    # Each picture's covariance counts alike, however much dirt it shows.
    traces = np.trace(covariances, axis1=1, axis2=2) + RIDGE
    covariance = np.mean(covariances / traces[:, None, None], axis=0) * np.median(traces) + RIDGE * np.eye(channels)
    direction = np.linalg.solve(covariance, np.median(differences, axis=0)) + 1e-9
    weights = tuple((direction / np.linalg.norm(direction)).round(3).tolist())
    levels = [
        [np.quantile(band[bare], BAND_QUANTILE) for band in bands(own.planes, weights, belt, own.belt_colour)]
        for own, belt, bare in views
    ]
    fine, coarse = np.maximum(np.median(levels, axis=0).astype(float) + BAND_NOISE, MIN_BAND).round(2).tolist()
    return MatchedFilter(weights, (fine, coarse))


def for_tracing(matched: MatchedFilter, shown: Shown) -> MatchedFilter | None:
    """The filter with the level of the belt's pattern. None if its mixture does not cancel the belt's shade."""
    if len(matched.weights) == 1:
        return None
    views = [(own, open_belt(own.window, parts)) for own, parts in shown if parts and len(own.planes) == 3]
    colour = np.median([own.belt_colour for own, _ in views], axis=0)
    if abs(colour @ matched.weights) >= MAX_SHADE * np.linalg.norm(colour):
        return None
    saliencies = ((matched.saliency(without_dark_rows(own.planes), bare, own.belt_colour), bare) for own, bare in views)
    level = float(np.median([quantile(*pair, LEVEL_QUANTILE) for pair in saliencies])) + NOISE
    return structs.replace(matched, pattern_level=max(level, matched.rib_level))


def learn_pattern(thumbnails: Sequence[Thumbnail]) -> BeltPattern | None:
    """None if the belt is plain, or if the parts do not stand out from what its pattern would allow."""
    channels = max(len(thumbnail.planes) for thumbnail in thumbnails)
    planes = [_deviations(thumbnail) for thumbnail in thumbnails if len(thumbnail.planes) == channels]
    if min(min(own.shape[1:]) for own in planes) < CELLS + 2 * BORDER:
        return None
    cells = np.concatenate([_cell_peaks(_granulometry(own)) for own in planes])
    first = (FIRST_MARGIN * (np.median(cells, axis=0) + NOISE)).tolist()
    shown = [(own, belt) for own in planes if (belt := _bare_belt(excess(own, first))).any() and not belt.all()]
    if len(shown) < MOSTLY * len(planes) or np.median([_edge_ratio(*pair) for pair in shown]) < PATTERNED:
        return None
    peaks = np.array([_granulometry(own)[..., belt].max(axis=2) for own, belt in shown])
    tolerances = np.minimum(np.quantile(peaks, PICTURES_QUANTILE, axis=0), MAX_OVER_MEDIAN * np.median(peaks, axis=0))
    if tolerances[0, :2].max() < MIN_SHADE and tolerances[0, 2:].max(initial=0) < MIN_SHADE / 2:
        return None
    rows = np.full((len(WIDTHS), DEVIATIONS), 255)
    rows[:, : peaks.shape[2]] = np.minimum(tolerances + NOISE, 255)
    rows[:, :2] = np.maximum(rows[:, :2], MIN_SHADE)
    pattern = tuple(map(tuple, rows.tolist()))
    found = [np.count_nonzero(excess(own, pattern) > STANDS_OUT * TOLERATED) >= MIN_AREA for own in planes]
    return pattern if np.mean(found) >= MOSTLY else None


def _deviations(thumbnail: Thumbnail) -> Planes:
    planes = thumbnail.planes
    return deviations(planes, fit_background(planes, np.ones_like(planes[0]), thumbnail.belt_colour))


def _granulometry(planes: Planes) -> NDArray[np.uint8]:
    """(widths, deviations, height, width)."""
    return np.array([[opened(plane, width) for plane in planes] for width in WIDTHS])


def _cell_peaks(openings: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(cells, widths, deviations)."""
    bands = np.array_split(openings, CELLS, axis=2)
    return np.array([cell.max(axis=(2, 3)) for band in bands for cell in np.array_split(band, CELLS, axis=3)])


def _bare_belt(saliency: Image) -> NDArray[np.bool_]:
    """All but the border and the surroundings of whatever stands out most."""
    mask = (saliency > TOLERATED).view(np.uint8)
    count, labels = cv2.connectedComponents(morphology(mask, cv2.MORPH_DILATE))
    energy = np.bincount(labels.ravel(), np.square(saliency * mask, dtype=np.float64).ravel(), count)
    # A second part or a rail is left out too, if it is anywhere near as strong.
    objects = (energy > energy.max() / 4)[labels].view(np.uint8)
    belt = morphology(objects, cv2.MORPH_DILATE, times=PART_MARGIN) == 0
    belt[:BORDER] = belt[-BORDER:] = belt[:, :BORDER] = belt[:, -BORDER:] = False
    return belt


def _edge_ratio(planes: Planes, belt: NDArray[np.bool_]) -> float:
    """The belt's strong gradients, over those on and near the part."""
    gradient = np.maximum.reduce([morphology(plane, cv2.MORPH_GRADIENT) for plane in planes])
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    return float(np.quantile(gradient[belt], PATTERN_QUANTILE)) / (int(gradient[inner].max()) + 1)
