"""The rules that turn z-scores, logits and distances into a score, a label and a verdict. Training applies them too."""

import math
from typing import NamedTuple

import numpy as np

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed
from pickglass.labels import DEFECT, GOOD, Flaws
from pickglass.tasks.defects.false_alarms import frame_score
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.settings import DefectSettings

SCORE_STEP = 1e-4  # scores have four decimals


class ScoredLabel(NamedTuple):
    """A score, and the label that applies if the score is too high to pass."""

    score: float
    label: str


def defect_logit(outputs: Floats) -> Floats:
    """The network's log odds of any defect against good cloth, which is its first output."""
    return np.logaddexp.reduce(outputs[..., 1:], axis=-1) - outputs[..., 0]


def score_anomaly(
    z_score: float, outputs: Floats | None, log_tests: float, settings: DefectSettings, labels: Flaws
) -> ScoredLabel:
    """Scores one place. With a network there are two tests, which share the false alarms (weighted Bonferroni)."""
    by_z_score = settings.tail.neg_log_p(z_score)
    kinds = settings.kinds
    if kinds is None or outputs is None:
        return ScoredLabel(frame_score(by_z_score, log_tests), DEFECT)
    by_z_score += math.log(1 - kinds.alarm_share)
    logit = float(defect_logit(outputs))
    by_network = kinds.tail.neg_log_p(logit) + math.log(kinds.alarm_share)
    label = labels.names[int(outputs[1:].argmax())] if by_network > by_z_score or logit > 0 else DEFECT
    return ScoredLabel(frame_score(max(by_z_score, by_network), log_tests), label)


def relative_distance(distances: Floats, area: int, settings: DefectSettings) -> float:
    """The largest ratio of a Mahalanobis distance to its limit. Above 1, the cloth is not the taught article.

    The signature of a window whose `area` is under half the taught one is noisier, so its ratio is scaled down.
    """
    return float((distances / settings.distance_limits).max()) * min(1.0, 2 * area / settings.window_area) ** 0.5


def score_article(distance: float, labels: Flaws) -> ScoredLabel:
    """From a `relative_distance`: zero for the taught article; for any other, the limit plus the excess in decibels."""
    return ScoredLabel(round(labels.limit + SCORE_STEP + 10 * math.log10(distance), 4) if distance > 1 else 0.0, DEFECT)


def passing_limit(settings: DefectSettings, labels: Flaws) -> float:
    """The highest score that passes."""
    return min(settings.kinds.review_limit, labels.limit) if settings.kinds else labels.limit


def finding_of(worst: ScoredLabel, settings: DefectSettings, labels: Flaws) -> Finding:
    """The verdict, the label and the score of a frame whose worst place is this."""
    if worst.score <= passing_limit(settings, labels):
        return Finding(verdict="pass", label=GOOD, score=worst.score)
    finding = Finding(verdict="fail", label=worst.label, score=worst.score)
    faint = Reason("faint_defect", f"faint: this may be {worst.label}, though some good cloth looks as bad")
    return finding if worst.score > labels.limit else reviewed(finding, faint)
