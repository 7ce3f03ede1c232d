"""Fits the model of good cloth by robust statistics, and sets its limits from held-out pictures."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.inspection.anomaly.false_alarms import fit_tail
from pickglass.tasks.defects.features import SIGNATURE_PARTS, STATISTIC_UNIT, Floats, WindowFeatures
from pickglass.tasks.defects.filter_bank import indices_of, maps_of
from pickglass.tasks.defects.fit.feature_table import PictureFeatures
from pickglass.tasks.defects.fit.folds import limit_folds
from pickglass.tasks.defects.normal_model import SPREAD_EXPONENT, NormalModel, window_z_score
from pickglass.tasks.defects.settings import DefectSettings, FeatureConfig

FOLDS = 5
MIN_PICTURES = 4  # that a fold needs to fit to
MAX_FIT_WINDOWS = 2000  # more than these do not move the statistics
# Set by trial.
LOW_QUANTILE, HIGH_QUANTILE = 0.25, 0.9  # a map's scale is the range between these quantiles of its peaks
MIN_MAP_SCALE = 0.05  # log units
SHRINKAGE = 0.3  # of each map's log scale towards the median map's, since a few dozen windows estimate it poorly
SPREAD_MARGIN = math.log(1.25)  # beyond the taught spreads
DRIFT_QUANTILE = 0.03  # the share of the drifted copies that a robust bound leaves out
# Log units: standard deviations that regularise the covariance of each of SIGNATURE_PARTS. The drifted copies show how
# a weave may vary, so it needs little more. With the least limit, colour may differ by about an eighth.
SIGNATURE_NOISES = 0.04, 0.04, 0.08, 0.04
UNEVEN_LIGHT = 0.025  # log units of uneven light that may survive detrending, however even the taught light was
THREAD_MARGIN = 1.25  # widens the thread maps' scales: good cloth has an occasional thread far thicker than the rest
DISTANCE_MARGIN = 1.5  # a limit is this many times the largest held-out Mahalanobis distance
MIN_DISTANCE_LIMIT = 5.0  # however alike the taught pictures were


class NormalFit(NamedTuple):
    """What good cloth alone teaches."""

    model: NormalModel
    settings: DefectSettings
    held_out_z_scores: list[Floats]  # of each picture's windows


def fit_good_cloth(pictures: Sequence[PictureFeatures], config: FeatureConfig, seed: int) -> NormalFit:
    """Fits the model to all the pictures, and its tail and distance limits to their cross-validated values."""
    z_scores: list[Floats] = [np.empty(0)] * len(pictures)
    taught, drifted = [], []  # the held-out Mahalanobis distances
    samples, fewest = [picture.sample for picture in pictures], min(MIN_PICTURES, len(pictures) - 1)
    for train, held_out in limit_folds(samples, FOLDS, seed, lambda some: len(some) >= fewest):
        model = fit_normal_model([pictures[i] for i in train])
        for i in held_out:
            z_scores[i] = z_scores_of(pictures[i], model)
            taught.append(model.mahalanobis(pictures[i].features.signature))
            drifted.append(model.mahalanobis(_stack_copies([pictures[i]]).signature))
    (far_copy,) = _quantiles(np.concatenate(drifted), 1 - DRIFT_QUANTILE)  # one odd copy must not admit other cloth
    limits = (DISTANCE_MARGIN * np.maximum(np.concatenate(taught).max(axis=0), far_copy)).clip(MIN_DISTANCE_LIMIT)
    area = int(np.median([box.width * box.height for picture in pictures for box in picture.boxes]))
    settings = DefectSettings(config, area, fit_tail(np.concatenate(z_scores)), tuple(limits.round(3).tolist()))
    return NormalFit(fit_normal_model(pictures), settings, z_scores)


def z_scores_of(picture: PictureFeatures, model: NormalModel) -> Floats:
    """One for each of the picture's windows."""
    return window_z_score(model.z_scores(picture.features.peaks, picture.features.spreads))


def fit_normal_model(pictures: Sequence[PictureFeatures], top: float = HIGH_QUANTILE) -> NormalModel:
    """Windows above the quantile `top` do not affect a map's statistics: lower it if some may be flawed."""
    peaks, spreads, signatures = stack_windows(pictures)
    least, most = _quantiles(spreads, (1 - top) / 2, (1 + top) / 2 if top >= HIGH_QUANTILE else top)
    copies = _stack_copies(pictures)
    least, most = least - SPREAD_MARGIN, most + SPREAD_MARGIN
    if top >= HIGH_QUANTILE:  # else a flaw's copies would widen them
        lowest, highest = _quantiles(copies.spreads, DRIFT_QUANTILE, 1 - DRIFT_QUANTILE)
        # A stain raises the spreads of intensity, and would hide behind a higher bound on those.
        is_intensity = [entry.channel == "intensity" for entry in maps_of(True)[: len(most)]]
        least, most = np.minimum(least, lowest), np.where(is_intensity, most, np.maximum(most, highest))
    normalised = peaks - SPREAD_EXPONENT * np.clip(spreads, least, most)[..., None]
    low, centre, high = _quantiles(normalised, LOW_QUANTILE, 0.5, top)
    scale = np.maximum(high - low, MIN_MAP_SCALE)
    scale = scale ** (1 - SHRINKAGE) * np.median(scale) ** SHRINKAGE
    scale[[i for i, entry in enumerate(maps_of(False)) if entry.filter in ("warp", "weft", "edge")]] *= THREAD_MARGIN
    lowpass = indices_of("intensity", "lowpass")
    min_centre = math.log(UNEVEN_LIGHT * STATISTIC_UNIT) - SPREAD_EXPONENT * np.median(spreads[:, lowpass], axis=0)
    centre[lowpass] = np.maximum(centre[lowpass], min_centre[:, None])
    whitening = _fit_whitening(signatures, copies.signature)
    return NormalModel(*(np.round(array, 6) for array in (least, most, centre, scale, *whitening)))


def stack_windows(pictures: Sequence[PictureFeatures]) -> WindowFeatures:
    """A row for each window, from evenly spaced pictures if there are more than MAX_FIT_WINDOWS."""
    chosen = pictures[:: -(-sum(len(picture.boxes) for picture in pictures) // MAX_FIT_WINDOWS)]
    return WindowFeatures(*map(np.concatenate, zip(*(picture.features for picture in chosen), strict=True)))


def _stack_copies(pictures: Sequence[PictureFeatures]) -> WindowFeatures:
    rows = [copy.features for picture in pictures for copy in picture.copies]
    return WindowFeatures(*map(np.array, zip(*rows, strict=True)))


def _fit_whitening(taught: Floats, drifted: Floats) -> tuple[Floats, Floats]:
    """The mean, and the regularised ZCA whitening of each part. NaN terms are taken to equal the mean.

    The taught signatures and the drifted ones weigh half each, however many there are.
    """
    signatures = np.concatenate([taught, drifted])
    weights = np.concatenate([np.full((len(own), 1), 0.5 / len(own)) for own in (taught, drifted)])
    known = ~np.isnan(signatures)
    mean = (weights * np.where(known, signatures, 0)).sum(axis=0) / np.maximum((weights * known).sum(axis=0), 1e-12)
    centred = np.where(known, signatures - mean, 0) * np.sqrt(weights)
    whitening = np.zeros((len(mean), len(mean)))
    for part, noise in zip(SIGNATURE_PARTS, SIGNATURE_NOISES, strict=True):
        variances, axes = np.linalg.eigh(centred[:, part].T @ centred[:, part])
        whitening[part, part] = axes / np.sqrt(variances + noise**2) @ axes.T
    return mean, whitening


def _quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Along the first axis. Several times as fast as numpy's, which training would call some hundred times."""
    ranked = np.sort(values, axis=0)
    places = [divmod(share * (len(ranked) - 1), 1) for share in shares]
    return [ranked[int(i)] * (1 - part) + ranked[min(int(i) + 1, len(ranked) - 1)] * part for i, part in places]
