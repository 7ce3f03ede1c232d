"""The rules that turn z-scores, logits and distances into a score, a label and a verdict. Training applies them too."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed
from pickglass.inspection.anomaly.false_alarms import frame_score, score_limit
from pickglass.io.pictures import Image
from pickglass.labels import DEFECT, GOOD, Flaws
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.patch_features import patch_features
from pickglass.tasks.defects.regions import Anomaly
from pickglass.tasks.defects.settings import DefectSettings, FeatureConfig, KindLimits
from pickglass.vision.boxes import Box

SCORE_STEP = 1e-4  # scores have four decimals
HUNDRED_METRES = 100_000  # mm


class ScoredLabel(NamedTuple):
    """A score, and the label that applies if the score is too high to pass."""

    score: float
    label: str


class ScoredBox(NamedTuple):
    """A place in the frame. These sort by their scores."""

    scored: ScoredLabel
    box: Box
    kinds: tuple[float, ...] = ()  # the probability of each taught kind, if the network named it
    z_score: float = 0.0  # that the network was given


def defect_logit(outputs: Floats) -> Floats:
    """The network's log odds of any defect against good cloth, which is its first output."""
    return np.logaddexp.reduce(outputs[..., 1:], axis=-1) - outputs[..., 0]


@dataclass(frozen=True)
class Scorer:
    """Scores the places that either detector finds. It has a network only if it was taught with labelled defects."""

    config: FeatureConfig
    labels: Flaws
    kinds: KindLimits | None
    network: Network | None

    def score(
        self, neg_log_p: float, log_tests: float, outputs: Floats | None = None, is_main: bool = True
    ) -> ScoredLabel:
        """With a network there are two tests, which share the false alarms (weighted Bonferroni).

        The network was calibrated on the main detector's places, so it only names those of the other.
        """
        if self.kinds is None or outputs is None:
            return ScoredLabel(frame_score(neg_log_p, log_tests), DEFECT)
        by_detector = neg_log_p + math.log(1 - self.kinds.alarm_share) * is_main
        logit = float(defect_logit(outputs))
        by_network = self.kinds.tail.neg_log_p(logit) + math.log(self.kinds.alarm_share) if is_main else -math.inf
        label = self.labels.names[int(outputs[1:].argmax())] if by_network > by_detector or logit > 0 else DEFECT
        return ScoredLabel(frame_score(max(by_detector, by_network), log_tests), label)

    def place(
        self, image: Image, window: Box, anomaly: Anomaly, neg_log_p: float, log_tests: float, is_main: bool
    ) -> ScoredBox:
        """The anomaly's box, scored and named."""
        if not self.network:
            return ScoredBox(self.score(neg_log_p, log_tests), anomaly.box)
        outputs = self.network.outputs(patch_features(image, window, anomaly, self.config), relu=True)
        kinds = tuple(np.exp(outputs[1:] - np.logaddexp.reduce(outputs)).tolist())
        return ScoredBox(self.score(neg_log_p, log_tests, outputs, is_main), anomaly.box, kinds, anomaly.z_score)

    def failing_neg_log_p(self, log_tests: float, share: float) -> float:
        """About where a detector with that share of the false alarms fails a frame."""
        return math.log(10**self.labels.limit - 1) + log_tests - math.log(share)


def relative_distance(distances: Sequence[float], area: int, settings: DefectSettings) -> float:
    """The largest ratio of a Mahalanobis distance to its limit. Above 1, the cloth is not the taught article.

    The signature of a window whose `area` is under half the taught one is noisier, so its ratio is scaled down.
    """
    ratio: float = max(map(operator.truediv, distances, settings.distance_limits))
    return ratio * min(1.0, 2 * area / settings.window_area) ** 0.5


def score_article(distance: float, labels: Flaws) -> ScoredLabel:
    """From a `relative_distance`: zero for the taught article; for any other, the limit plus the excess in decibels."""
    return ScoredLabel(round(labels.limit + SCORE_STEP + 10 * math.log10(distance), 4) if distance > 1 else 0.0, DEFECT)


def passing_limit(settings: DefectSettings, labels: Flaws) -> float:
    """The highest score that passes."""
    return min(settings.kinds.review_limit, labels.limit) if settings.kinds else labels.limit


def failing_limit(labels: Flaws, frame_mm: float | None) -> float:
    """The score above which a frame fails, if it shows that length of a roll."""
    if not (labels.per_100m and frame_mm):
        return labels.limit
    return max(labels.limit, score_limit(labels.per_100m * frame_mm / HUNDRED_METRES))


def finding_of(worst: ScoredLabel, settings: DefectSettings, labels: Flaws, frame_mm: float | None = None) -> Finding:
    """The verdict, the label and the score of a frame whose worst place is this."""
    if worst.score <= passing_limit(settings, labels):
        return Finding(verdict="pass", label=GOOD, score=worst.score)
    finding = Finding(verdict="fail", label=worst.label, score=worst.score)
    faint = Reason("faint_defect", f"faint: this may be {worst.label}, though some good cloth looks as bad")
    return finding if worst.score > failing_limit(labels, frame_mm) else reviewed(finding, faint)
