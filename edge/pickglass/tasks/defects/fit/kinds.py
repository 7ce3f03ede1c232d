"""Teaching with labelled defects: one network on all the examples, with limits from an inner cross-validation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.inspection.anomaly.evidence import Spot
from pickglass.inspection.anomaly.false_alarms import ExponentialTail, fit_tail, log_test_count
from pickglass.io.pictures import Image
from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.decision import ScoredLabel, Scorer, defect_logit
from pickglass.tasks.defects.features import Floats, filter_window, window_features
from pickglass.tasks.defects.fit.classifier import fit_networks
from pickglass.tasks.defects.fit.feature_table import PictureFeatures
from pickglass.tasks.defects.fit.learned import LearnedFit, view_for
from pickglass.tasks.defects.fit.normal_model import NormalFit, z_scores_of
from pickglass.tasks.defects.learned_search import anomaly_at, blocks_of, evidence_of
from pickglass.tasks.defects.patch_features import patch_box, patch_features
from pickglass.tasks.defects.regions import find_anomalies
from pickglass.tasks.defects.settings import DefectSettings, KindLimits
from pickglass.training.cross_validation import split
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Sample
from pickglass.training.statistics import auroc
from pickglass.vision.boxes import frame_of

INNER_FOLDS = 3
MAX_GOOD_WINDOWS = 6000  # beyond this many, each good picture gives only some of its own
# Steps down and across; the first leaves the window as it is. A quarter turn would make a broken end a broken pick.
FLIPS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
# Set by trial.
ALARM_SHARES = (0.5, 0.1, 0.9)  # the candidates for the network's share of the false alarms; the first wins a tie
REVIEW_CANDIDATES = 21
MIN_REVIEW_GAIN = 0.02  # in balanced accuracy; for less, no frame goes to review


class PatchSet(NamedTuple):
    """The network's training set. Its rows are windows: several of a good picture, and the worst of a flawed one."""

    samples: Sequence[Sample]
    log_tests: Sequence[float]  # [sample]
    sample_of: Indices  # [row], ascending
    inputs: NDArray[np.float32]  # [row, flip, feature]
    neg_log_ps: Floats  # [row], by the main detector


class Rows(NamedTuple):
    """One picture's share of the training set."""

    inputs: list[list[NDArray[np.float32]]]  # [row][flip]
    neg_log_ps: Floats
    log_tests: float


def collect_patches(
    good: Sequence[PictureFeatures], flawed: Sequence[PictureFeatures], normal: NormalFit, learned: LearnedFit
) -> PatchSet:
    """The features of the worst place in each chosen window or block, as the main detector finds it.

    `good` are the pictures that both detectors were fitted to.
    """
    pictures, most = [*good, *flawed], max(1, MAX_GOOD_WINDOWS // len(good))

    def measure(index: int) -> Rows:
        view, is_good = view_for(pictures[index].sample, normal.settings.config), index < len(good)
        if learned.settings.is_broad:
            z_scores = normal.held_out_z_scores[index] if is_good else z_scores_of(pictures[index], normal.model)
            boxes, tail, share = pictures[index].boxes, normal.settings.tail, 1 - learned.settings.share
            area = normal.settings.window_area
        else:
            detector = learned.held_out[index] if is_good else learned.detector
            evidence = evidence_of(view, detector, learned.settings.tests, is_broad=False)
            boxes, tail, share = blocks_of(evidence.area), learned.settings.tail, learned.settings.share
            z_scores, area = np.array([max(evidence.z_scores(box)) for box in boxes]), learned.settings.block_area
        chosen = range(0, len(boxes), -(-len(boxes) // most)) if is_good else [int(z_scores.argmax())]
        if learned.settings.is_broad:
            inputs = [[_worst_patch(boxes[n].of(view.image)[::dy, ::dx], normal) for dy, dx in FLIPS] for n in chosen]
        else:
            inputs = [_flipped_patches(view.image, evidence.strongest(boxes[n]), normal) for n in chosen]
        log_tests = log_test_count([boxes[n] for n in chosen] if is_good else boxes, area)
        return Rows(inputs, _neg_log_ps(tail, z_scores[chosen]) + math.log(share), log_tests)

    inputs, neg_log_ps, log_tests = zip(*each(measure, range(len(pictures)), "measuring defects"), strict=True)
    sample_of = np.repeat(np.arange(len(pictures)), [len(rows) for rows in inputs])
    samples = [picture.sample for picture in pictures]
    return PatchSet(samples, log_tests, sample_of, np.concatenate(inputs), np.concatenate(neg_log_ps))


def fit_kinds(
    patches: PatchSet, settings: DefectSettings, labels: Flaws, reviews: float, seed: int
) -> tuple[DefectSettings, Network]:
    """The settings with their `kinds`, and the network. At most the share `reviews` of good frames go to review."""
    names, truth = (GOOD, *labels.names), [sample.label for sample in patches.samples]
    classes = np.array([names.index(label) for label in truth])[patches.sample_of]
    folds = split(patches.samples, INNER_FOLDS, seed, lambda some: any(s.label == GOOD for s in some)).folds
    subsets = [np.isin(patches.sample_of, train) for train, _ in folds]
    network, *inner = fit_networks(patches.inputs, classes, [np.ones(len(classes), bool), *subsets], len(names), seed)
    outputs = np.zeros((len(classes), len(names)))
    for fold_network, trained_on in zip(inner, subsets, strict=True):
        outputs[~trained_on] = fold_network.outputs(patches.inputs[~trained_on, 0], relu=True)

    logits, is_good = defect_logit(outputs), classes == 0
    tail = fit_tail(logits[is_good], prior=0)
    share = _choose_alarm_share(patches.neg_log_ps, _neg_log_ps(tail, logits), is_good)
    scorer = Scorer(settings.config, labels, KindLimits(tail, share, 0), None)
    by_sample: list[list[ScoredLabel]] = [[] for _ in truth]
    for index, neg_log_p, row in zip(patches.sample_of, patches.neg_log_ps.tolist(), outputs, strict=True):
        by_sample[index].append(scorer.score(neg_log_p, patches.log_tests[index], row))
    review_limit = _choose_review_limit([max(rows) for rows in by_sample], truth, labels.limit, reviews)
    return structs.replace(settings, kinds=KindLimits(tail, share, review_limit)), network


def _worst_patch(window: Image, normal: NormalFit) -> NDArray[np.float32]:
    window, config = np.ascontiguousarray(window), normal.settings.config
    responses = filter_window(window, config.max_shift, config.colour)
    whole = frame_of(window)
    anomaly = next(find_anomalies(responses, window_features(responses, config.max_shift), normal.model, whole))
    return patch_features(window, whole, anomaly, config).astype(np.float32)


def _flipped_patches(image: Image, spot: Spot, normal: NormalFit) -> list[NDArray[np.float32]]:
    patch, anomaly = patch_box(frame_of(image), spot.peak).of(image), anomaly_at(spot)
    flipped = (np.ascontiguousarray(patch[::dy, ::dx]) for dy, dx in FLIPS)
    return [patch_features(own, frame_of(own), anomaly, normal.settings.config).astype(np.float32) for own in flipped]


def _neg_log_ps(tail: ExponentialTail, values: Floats) -> Floats:
    return np.array([tail.neg_log_p(value) for value in values])


def _choose_alarm_share(by_z_score: Floats, by_network: Floats, is_good: NDArray[np.bool_]) -> float:
    """The share with the best AUROC, given each window's -ln p by either test."""

    def area(share: float) -> float:
        scores = np.maximum(by_z_score + math.log(1 - share), by_network + math.log(share))
        return round(auroc(scores[~is_good].tolist(), scores[is_good].tolist()) or 0.0, 3)

    return max(ALARM_SHARES, key=area)


def _choose_review_limit(held_out: Sequence[ScoredLabel], truth: Sequence[str], limit: float, reviews: float) -> float:
    """The score with the best balanced accuracy, among those that at most the share `reviews` of good frames exceed."""
    scores, predicted = map(np.array, zip(*held_out, strict=True))
    labels = np.array(truth)
    is_good, is_right = labels == GOOD, predicted == labels
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    weights = 1 / (sizes[classes] * len(sizes))
    lowest = max(math.log10(1 / reviews), float(np.quantile(scores[is_good], 1 - reviews))) if reviews else limit
    candidates = np.linspace(limit, min(lowest, limit), REVIEW_CANDIDATES)
    accuracies = np.array([weights @ np.where(scores > candidate, is_right, is_good) for candidate in candidates])
    is_worthwhile = accuracies.max() > accuracies[0] + MIN_REVIEW_GAIN
    return round(float(candidates[accuracies.argmax()]), 4) if is_worthwhile else limit
