"""Learns good cloth: its norms, the tail of its deviations, and which of the pictures are not good after all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.labels import GOOD
from pickglass.tasks.defects.decision import Optics, Settings
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.filter_bank import indices_of, maps_of
from pickglass.tasks.defects.fit.feature_table import Sheet
from pickglass.tasks.defects.normal_model import ACROSS, COLOUR, DOWN, OWN_SHARE, PARTS, Measured, Norms, Tail, overall
from pickglass.training.cross_validation import split
from pickglass.training.records import Indices, Sample

FOLDS = 5
FEWEST_IN_FOLD = 4
NORM_WINDOWS = 2000  # more than these do not move the norms
POOLING = 0.3  # how far each map's scale is drawn towards the scale of all: a few dozen windows tell it poorly
SPREAD_ROOM = math.log(1.25)
SIGNATURE_ROOM = 0.1  # log units by which each part of the signature may differ, however alike the taught pictures were
UNEVEN_LIGHT = 0.025  # what may remain of a pool of light after levelling, however even the taught light was
USUAL_SCALE, PRIOR_WEIGHT = 0.3, 12  # of the deviations' tail, as found on three real and three simulated articles
THREAD_ROOM = 1.25  # yarn varies, and now and then good cloth has a thread far thicker than the others
STRAY_ODDS = 50  # a picture is left out if fewer than one set of good pictures in so many would hold its like
LEAST_UNLIKE = 5.0  # however alike the taught pictures were
MOST_LEFT_OUT = 0.2


class Cloth(NamedTuple):
    norms: Norms
    settings: Settings
    deviations: list[Floats]  # of each sheet's windows, by norms that had not seen it


def learn_cloth(sheets: Sequence[Sheet], optics: Optics, seed: int) -> Cloth:
    deviations: list[Floats] = [np.empty(0)] * len(sheets)
    unlikeness = np.zeros(len(PARTS))
    fewest = min(FEWEST_IN_FOLD, len(sheets) - 1)
    for taught, held in split([sheet.sample for sheet in sheets], FOLDS, seed, lambda some: len(some) >= fewest).folds:
        norms = fit_norms([sheets[i] for i in taught])
        for i in held:
            deviations[i] = deviations_of(sheets[i], norms)
            unlikeness = np.maximum(unlikeness, norms.unlikeness(sheets[i].values.signature).max(axis=0))
    limits = tuple(np.maximum(1.5 * unlikeness, LEAST_UNLIKE).round(3).tolist())
    area = int(np.median([box.width * box.height for sheet in sheets for box in sheet.boxes]))
    return Cloth(fit_norms(sheets), Settings(optics, area, fit_tail(np.concatenate(deviations)), limits), deviations)


def is_enough(samples: Sequence[Sample]) -> bool:
    """Whether there is enough good cloth to fit norms to."""
    return sum(sample.label == GOOD for sample in samples) >= FEWEST_IN_FOLD


def deviations_of(sheet: Sheet, norms: Norms) -> Floats:
    return overall(norms.deviations(sheet.values.peaks, sheet.values.spreads))


def fit_norms(sheets: Sequence[Sheet], top: float = 0.9) -> Norms:
    """Windows above the quantile `top` have no say in a map's norms."""
    peaks, spreads, signatures = _stacked(sheets)
    least, most = _quantiles(spreads, (1 - top) / 2, (1 + top) / 2 if top >= 0.9 else top)
    least, most = least - SPREAD_ROOM, most + SPREAD_ROOM
    low, centre, high = _quantiles(peaks - OWN_SHARE * np.clip(spreads, least, most)[..., None], 0.25, 0.5, top)
    scale = np.maximum(high - low, 0.05)
    scale = scale ** (1 - POOLING) * np.median(scale) ** POOLING
    scale[[i for i, entry in enumerate(maps_of(False)) if entry.shape in ("warp", "weft", "bar")]] *= THREAD_ROOM
    broad = indices_of("shade", "patch")
    least_centre = math.log(UNEVEN_LIGHT * 16384) - OWN_SHARE * np.median(spreads[:, broad], axis=0)
    centre[broad] = np.maximum(centre[broad], least_centre[:, None])
    known = ~np.isnan(signatures)
    usual = np.where(known, signatures, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    apart = np.where(known, signatures - usual, 0)
    whitening = np.zeros((len(usual), len(usual)))
    for part in PARTS:
        variances, axes = np.linalg.eigh(apart[:, part].T @ apart[:, part] / len(apart))
        whitening[part, part] = axes / np.sqrt(variances + SIGNATURE_ROOM**2) @ axes.T
    return Norms(*(np.round(array, 6) for array in (least, most, centre, scale, usual, whitening)))


def fit_tail(scores: Floats, prior: int = PRIOR_WEIGHT) -> Tail:
    """Peaks over a threshold. The more scores there are, the further out the tail may start.

    `prior` counts as so many more peaks, of the scale that cloth usually has.
    """
    ranked = np.sort(scores)[::-1]
    count = min(max(4, int(min(0.3 * len(ranked), 3 * math.sqrt(len(ranked))))), len(ranked) - 1)
    start = float(ranked[count])
    scale = max((float(ranked[:count].sum()) - count * start + prior * USUAL_SCALE) / (count + prior), 0.1)
    return Tail(round(start, 6), round(scale, 6), share=(count + 1) / (len(ranked) + 1), count=count + prior)


def strays(sheets: Sequence[Sheet]) -> set[int]:
    """The pictures that stand clear of all the others: flawed ones, and other cloth."""
    few = range(1, min(int(MOST_LEFT_OUT * len(sheets)), 200) + 1)
    across, down, colour = (_apart(sheets, part, few) for part in (ACROSS, DOWN, COLOUR))
    norms = fit_norms(sheets, top=0.75)
    deviations = [deviations_of(sheet, norms) for sheet in sheets]
    ranking = np.argsort([windows.max() for windows in deviations], kind="stable")[::-1]
    flawed = next((n for n in reversed(few) if _stand_clear(deviations, ranking, n)), 0)
    # Cloth that differs along one axis only is the same article, at another speed of the line.
    return across & down | colour | set(ranking[:flawed].tolist())


def _apart(sheets: Sequence[Sheet], part: slice, few: range) -> set[int]:
    """The few pictures that lie far beyond all the others in this part of the signature."""
    signatures = np.nan_to_num(_stacked(sheets).signature[:, part])
    usual = np.median(signatures, axis=0)
    room = np.hypot(1.5 * np.median(abs(signatures - usual), axis=0), SIGNATURE_ROOM)
    apart = [np.linalg.norm(np.nan_to_num(s.values.signature[:, part] - usual) / room, axis=1).max() for s in sheets]
    order = np.argsort(apart, kind="stable")[::-1]
    count = max((n for n in few if apart[order[n - 1]] > max(1.5 * apart[order[n]], LEAST_UNLIKE)), default=0)
    return set(order[:count].tolist())


def _stand_clear(deviations: Sequence[Floats], ranking: Indices, count: int) -> bool:
    """Whether the tail of the other pictures could hardly give the least of the first `count`."""
    least, next_one = (float(deviations[ranking[place]].max()) for place in (count - 1, count))
    if least < 1.1 * next_one:
        return False
    others = np.concatenate([deviations[i] for i in ranking[count:]])
    return fit_tail(others).rarity(least) > math.log(STRAY_ODDS * len(others))


def _stacked(sheets: Sequence[Sheet]) -> Measured:
    spread = sheets[:: -(-sum(len(sheet.boxes) for sheet in sheets) // NORM_WINDOWS)]
    return Measured(*map(np.concatenate, zip(*(sheet.values for sheet in spread), strict=True)))


def _quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Along the first axis. Several times as fast as numpy's, which training would call some hundred times."""
    ranked = np.sort(values, axis=0)
    places = [divmod(share * (len(ranked) - 1), 1) for share in shares]
    return [ranked[int(i)] * (1 - part) + ranked[min(int(i) + 1, len(ranked) - 1)] * part for i, part in places]
