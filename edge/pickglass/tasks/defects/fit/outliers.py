"""Finds the pictures given as good that are flawed, or of other cloth, by a gap between them and all the rest.

Each test tries the largest group first, so that several outliers cannot mask each other.
"""

import math
from collections.abc import Sequence

import numpy as np

from pickglass.inspection.anomaly.false_alarms import fit_tail
from pickglass.tasks.defects.features import ACROSS, COLOUR, DOWN, Floats
from pickglass.tasks.defects.fit.feature_table import PictureFeatures
from pickglass.tasks.defects.fit.normal_model import (
    DISTANCE_MARGIN,
    MIN_DISTANCE_LIMIT,
    fit_normal_model,
    stack_windows,
    z_scores_of,
)
from pickglass.training.records import Indices

MAD_TO_SIGMA = 1.5  # the standard deviation over the median absolute deviation: 1.4826 for a normal distribution
# Set by trial.
MAX_OUTLIER_SHARE, MAX_OUTLIERS = 0.2, 200
CLEAN_MARGIN = 0.05  # windows are taken to be good if they lie below all outliers and this share more
MIN_Z_GAP = 1.1  # the least outlier's z-score over that of the worst picture kept
SIGNATURE_NOISE = 0.1  # log units: the least standard deviation of a term, among the pictures of one article
OUTLIER_ODDS = 50  # fewer than one set of good pictures in so many would hold a z-score as high as an outlier's


def find_outliers(pictures: Sequence[PictureFeatures], share: float) -> set[int]:
    """The indices of the pictures to leave out, which are at most that share of them."""
    counts = range(min(int(share * len(pictures)), MAX_OUTLIERS), 0, -1)
    across, down, colour = (_signature_outliers(pictures, part, counts) for part in (ACROSS, DOWN, COLOUR))
    model = fit_normal_model(pictures, top=1 - share - CLEAN_MARGIN)
    z_scores = [z_scores_of(picture, model) for picture in pictures]
    ranking = np.argsort([windows.max() for windows in z_scores], kind="stable")[::-1]
    flawed = next((n for n in counts if _are_beyond_tail(z_scores, ranking, n)), 0)
    # Cloth that differs along one axis only is the same article, at another speed of the line.
    return across & down | colour | set(ranking[:flawed].tolist())


def _signature_outliers(pictures: Sequence[PictureFeatures], part: slice, counts: range) -> set[int]:
    """The pictures that lie far further from the median than all the others, in this part of the signature."""
    signatures = np.nan_to_num(stack_windows(pictures).signature[:, part])
    median = np.median(signatures, axis=0)
    sigma = np.hypot(MAD_TO_SIGMA * np.median(abs(signatures - median), axis=0), SIGNATURE_NOISE)
    standardised = (np.nan_to_num(picture.features.signature[:, part] - median) / sigma for picture in pictures)
    distances = np.array([np.linalg.norm(windows, axis=1).max() for windows in standardised])
    ranking = np.argsort(distances, kind="stable")[::-1]
    ranked = distances[ranking]
    count = next((n for n in counts if ranked[n - 1] > max(DISTANCE_MARGIN * ranked[n], MIN_DISTANCE_LIMIT)), 0)
    return set(ranking[:count].tolist())


def _are_beyond_tail(z_scores: Sequence[Floats], ranking: Indices, count: int) -> bool:
    """Whether the first `count` pictures of the ranking are all improbable under a tail fitted to the others."""
    least_outlier, worst_kept = (float(z_scores[ranking[place]].max()) for place in (count - 1, count))
    if least_outlier < MIN_Z_GAP * worst_kept:
        return False
    kept = np.concatenate([z_scores[i] for i in ranking[count:]])
    return fit_tail(kept).neg_log_p(least_outlier) > math.log(OUTLIER_ODDS * len(kept))
