"""Chooses the segmenter by cross-validation: the one whose parts are named best, and whose contours follow edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pickglass.tasks.parts.fit.feature_table import ON_A_PATTERN, TRIAL_PICTURES, PartsFeatureTable
from pickglass.tasks.parts.fit.kernel_weights import KernelCrossValidation, initial_weights, is_significant, margin_loss
from pickglass.tasks.parts.fit.training_set import search_rows
from pickglass.tasks.parts.segmentation import HUE, REGION_GROWING, SEGMENTERS, WHOLE_FRAME
from pickglass.tasks.parts.window import Floats
from pickglass.training.records import Indices

CANDIDATES = [name for name in SEGMENTERS if name != REGION_GROWING]  # the simplest first

# These were set by trial. docs/accuracy.md says on which pictures.
FOLDS = 3
NOT_FOUND_MARGIN = -0.3  # a picture in which no part is found counts as an error
UNSUPPORTED_LOSS = 0.5  # for a contour that follows no edge at all
CLEARLY_FOUND, CLEARLY_ALONE = 0.98, 0.75  # with these shares of the pictures, there is a part to be seen
WHOLE_FRAME_LEAD = 0.1  # the accuracy by which the whole frame must then win


class SegmenterScore(NamedTuple):
    """How one segmenter did on the trial pictures."""

    found: float  # the share in which it found a part
    alone: float  # and nothing else
    accuracy: float
    losses: Floats  # of each picture


def choose_segmenter(table: PartsFeatureTable, rows: Indices) -> tuple[str, dict[str, SegmenterScore]]:
    """From those rows alone. A simpler segmenter stays unless a later one is significantly better."""
    # Folds use the same trial pictures where a third of those are theirs, so that few are measured in every way.
    shared = np.intersect1d(rows, table.trial_rows)
    if 3 * len(shared) >= len(table.trial_rows):
        rows = shared
    else:
        rows = rows[search_rows(table.classes[rows], TRIAL_PICTURES, table.seed)]
    offered = [name for name in CANDIDATES if name != HUE or table.hue_filter]
    table.measure(offered, rows)
    scores = {name: _score(table, name, rows) for name in offered}
    # On a patterned belt, the segmenter that sees least of the pattern comes first.
    first = HUE if table.hue_filter else ON_A_PATTERN if table.pattern else offered[0]
    best, others = first, [name for name in offered if name not in (first, WHOLE_FRAME)]
    for name in others:
        if is_significant(scores[name].losses, scores[best].losses, standard_errors=1):
            best = name
    segmented, whole = scores[best], scores[WHOLE_FRAME]
    if segmented.alone >= CLEARLY_ALONE and segmented.found >= CLEARLY_FOUND:
        # The whole frame may name a part by its background, which would not last on a line.
        whole_wins = whole.accuracy > segmented.accuracy + WHOLE_FRAME_LEAD
    else:
        whole_wins = whole.losses.mean() <= segmented.losses.mean()
    return WHOLE_FRAME if whole_wins else best, scores


def _score(table: PartsFeatureTable, segmenter: str, rows: Indices) -> SegmenterScore:
    parts = table.parts(segmenter, rows)
    margins = np.full(len(rows), NOT_FOUND_MARGIN)
    if len(parts) > len(rows) // 2:
        data = table.training_set(parts)
        features = {family: matrix for family, matrix in data.features.items() if family != "handedness"}
        validation = KernelCrossValidation(replace(data, features=features), FOLDS)
        by_start = [validation.margins(weights) for weights in initial_weights(validation.families).values()]
        margins[np.isin(rows, list(parts))] = min(by_start, key=lambda own: float(margin_loss(own).mean()))
    # A contour round a shadow or a patch of light may name the part by luck, which would not last.
    unsupported = np.array([parts[row].unsupported if row in parts else 1.0 for row in rows.tolist()])
    losses = margin_loss(margins) + UNSUPPORTED_LOSS * unsupported**2
    alone = sum(part.alone for part in parts.values())
    return SegmenterScore(len(parts) / len(rows), alone / len(rows), float(np.mean(margins > 0)), losses)
