"""Fits the kernel ridge classifier, and calibrates its rejection thresholds on held-out pictures.

Whitening is that of linear discriminant analysis with shrinkage (Friedman, 1989). With more pictures than exemplars,
the fit uses the Nyström approximation (Williams and Seeger, 2001).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from pickglass.tasks.parts.classifier import (
    MAX_EXEMPLARS,
    ClassScores,
    Hyperparameters,
    KernelRidgeClassifier,
    rbf,
)
from pickglass.tasks.parts.features import SHAPE_FAMILIES
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.prediction import squared_distances
from pickglass.tasks.parts.whitening import MAX_COMPONENTS, Whitening
from pickglass.tasks.parts.window import Floats
from pickglass.training.cross_validation import stratified_rows
from pickglass.training.records import Indices

Weights = dict[str, float]  # of each family's kernel

# These were set by trial. docs/accuracy.md says on which pictures.
RIDGE = 0.02
# Whitening puts two pictures at a mean squared distance of about 2. Surfaces drift from batch to batch, so their
# kernel is wider.
PART_GAMMA, SURFACE_GAMMA = 1.5, 0.6
SHRINKAGE = 0.15  # of the covariance within classes, toward a sphere
NOISE = 0.005  # in a feature's own unit: whitening never magnifies differences below this
CALIBRATION_PICTURES = 2500
FEW_PER_CLASS = 20  # with fewer pictures, a fold must hold out few, or the thresholds come out too wide
MANY_FOLDS, FEW_FOLDS = 10, 4
# The most held-out pictures that may be rejected. The final classifier has seen more, and rejects about a fifth fewer.
REJECTION_RATE = 0.06
MIN_SCORE_RANGE = (0.25, 0.6)
MAX_NOVELTY = 4.0  # standard deviations
PRIOR_PICTURES = 3  # a class's mean distance is shrunk toward that of all classes, as if by so many more pictures
STD_OFFSET = 0.1  # added to the standard deviation of a log distance
TAIL_QUANTILE, TAIL_MARGIN = 0.997, 1.15  # MAX_NOVELTY lies at least so many times further out than this quantile

JITTER = 1e-5  # on the diagonal, to keep the Nyström system positive definite
BLOCK_ROWS = 1000  # of the kernel matrix at a time, to bound the memory


def principal_axes(features: Floats) -> Floats:
    """(features, components): the leading principal components, at most MAX_COMPONENTS."""
    centred = features - features.mean(axis=0)
    if len(centred) < centred.shape[1]:
        # With few pictures, the Gram matrix is smaller than the covariance.
        leading = np.linalg.eigh(centred @ centred.T)[1][:, : -MAX_COMPONENTS - 1 : -1]
        return np.linalg.qr(centred.T @ leading)[0]
    return np.linalg.eigh(centred.T @ centred)[1][:, : -MAX_COMPONENTS - 1 : -1]


def fit_whitening(features: Floats, classes: Indices, axes: Floats) -> Whitening:
    """Whitens the covariance within classes in the span of `axes`, and scales the total variance to about 1.

    Every class counts alike, or many pictures of a uniform part would make a varied one's usual range look vast.
    """
    mean = features.mean(axis=0)
    points = (features - mean) @ axes
    members = classes[:, None] == np.unique(classes)
    within = points - members @ (members.T @ points / members.sum(axis=0)[:, None])
    shares = balanced_shares(classes)
    variances, rotation = np.linalg.eigh(within.T * shares @ within)
    variances = np.append(variances, variances.mean())  # the last is for the residual
    scales = ((1 - SHRINKAGE) * variances + SHRINKAGE * variances[-1] + NOISE**2) ** -0.5
    total = shares @ np.square((points - shares @ points) @ rotation * scales[:-1]).sum(axis=1)
    return Whitening(mean, axes @ rotation, scales / np.sqrt(total + 1))


def balanced_shares(classes: Indices) -> Floats:
    """A weight for each picture, such that each class has the same share of a total of 1."""
    _, inverse, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return 1 / (counts[inverse] * len(counts))


def gamma_for(data: PartsTrainingSet) -> float:
    """The RBF kernel's gamma."""
    return PART_GAMMA if set(data.features) & set(SHAPE_FAMILIES) else SURFACE_GAMMA


def solve(matrix: NDArray[np.floating[Any]], targets: NDArray[np.floating[Any]]) -> Floats:
    """Solves a positive definite system by Cholesky's method. It may overwrite the matrix."""
    return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), targets, check_finite=False)


def fit_classifier(data: PartsTrainingSet, weights: Weights) -> KernelRidgeClassifier:
    """Sets the rejection thresholds by cross-validation, and fits the classifier to all the pictures."""
    if not weights.get("appearance"):  # it costs too much to serve novelty alone
        weights = {family: weight for family, weight in weights.items() if family != "appearance"}
        data = replace(data, features={family: data.features[family] for family in weights}, gallery=None)
    sample = data.stratified(CALIBRATION_PICTURES).by_specimen()
    axes = {family: principal_axes(matrix) for family, matrix in sample.features.items()}
    folds = sample.folds(MANY_FOLDS if len(sample) < FEW_PER_CLASS * len(data.names) else FEW_FOLDS)
    by_fold = [
        _fit_uncalibrated(sample.take(train), weights, axes).class_scores(sample.take(held).features)
        for train, held in folds
    ]
    held_out = ClassScores(*map(np.concatenate, zip(*by_fold, strict=True)))
    correct = held_out.best == np.concatenate([sample.classes[held] for _, held in folds])

    mean, std = _distance_statistics(held_out, correct, len(data.names))
    novelty = ((held_out.log_distances - mean[held_out.best]) / std).max(axis=1)
    # Half a standard error is taken off the rate, since few pictures measure it poorly.
    rate = max(REJECTION_RATE - 0.5 * np.sqrt(REJECTION_RATE / len(sample)), 0)
    threshold = np.quantile(np.where(novelty > MAX_NOVELTY, 0, held_out.score), rate, method="weibull")
    min_score = round(float(np.clip(threshold, *MIN_SCORE_RANGE)), 4)
    classifier = _fit_uncalibrated(data, weights, axes)
    lower_scores = {data.names[own]: score for own, score in _lower_scores(held_out, correct, min_score).items()}
    hyperparameters = structs.replace(classifier.hyperparameters, min_score=min_score, lower_scores=lower_scores)
    return replace(
        classifier, hyperparameters=hyperparameters, distance_mean=mean, distance_std=std, gallery=data.gallery
    )


def _fit_uncalibrated(data: PartsTrainingSet, weights: Weights, axes: Mapping[str, Floats]) -> KernelRidgeClassifier:
    """Fits the whitenings and the dual coefficients. The thresholds and distance statistics are placeholders."""
    whitenings = {family: fit_whitening(rows, data.classes, axes[family]) for family, rows in data.features.items()}
    kept, gamma = stratified_rows(data.classes, MAX_EXEMPLARS, data.seed), gamma_for(data)
    exemplars = {family: whitening.transform(data.features[family][kept]) for family, whitening in whitenings.items()}

    def kernel(rows: Indices) -> Floats:
        total = np.zeros((len(rows), len(kept)))
        for family in filter(weights.get, whitenings):
            points = whitenings[family].transform(data.features[family][rows])
            total += weights[family] * rbf(squared_distances(points, exemplars[family]), gamma)
        return total

    targets, gram = np.eye(len(data.names))[data.classes], kernel(kept)
    if len(kept) == len(data):
        dual = solve(gram + RIDGE * np.eye(len(kept)), targets)
    else:
        # The normal equations of the Nyström approximation, in which every picture still counts.
        left, right = RIDGE * gram + JITTER * np.eye(len(kept)), np.zeros((len(kept), len(data.names)))
        for rows in np.array_split(np.arange(len(data)), len(data) // BLOCK_ROWS + 1):
            block = kernel(rows)
            left += block.T @ block
            right += block.T @ targets[rows]
        dual = solve(left, right)
    hyperparameters = Hyperparameters(weights, gamma, MIN_SCORE_RANGE[0], MAX_NOVELTY)
    classes, mean = data.classes[kept].astype(np.int32), np.zeros((len(data.names), len(whitenings)))
    return KernelRidgeClassifier(hyperparameters, whitenings, exemplars, classes, dual, mean, np.ones(len(whitenings)))


def _lower_scores(held_out: ClassScores, correct: NDArray[np.bool_], min_score: float) -> dict[int, float]:
    """For each class that would bear more than its share of the rejections, and that no other was mistaken for."""
    lower = {}
    for own in np.unique(held_out.best).tolist():
        if (named := held_out.best == own).sum() >= FEW_PER_CLASS and correct[named].all():
            threshold = np.quantile(held_out.score[named], REJECTION_RATE / 2, method="weibull")
            lower[own] = round(max(float(threshold), MIN_SCORE_RANGE[0]), 4)
    return {own: threshold for own, threshold in lower.items() if threshold < min_score}


def _distance_statistics(held_out: ClassScores, correct: NDArray[np.bool_], classes: int) -> tuple[Floats, Floats]:
    """The mean log distance by class and family, and the standard deviation by family, of rightly named pictures."""
    counted = correct if correct.any() else ~correct
    distances, members = held_out.log_distances[counted], held_out.best[counted] == np.arange(classes)[:, None]
    sums = members @ distances + PRIOR_PICTURES * distances.mean(axis=0)
    mean = sums / (members.sum(axis=1, keepdims=True) + PRIOR_PICTURES)
    residuals = distances - mean[held_out.best[counted]]
    # A family with a long tail gets the deviation that keeps its tail inside the threshold.
    for_tail = TAIL_MARGIN * np.quantile(residuals, TAIL_QUANTILE, axis=0) / MAX_NOVELTY
    return mean, np.maximum(residuals.std(axis=0) + STD_OFFSET, for_tail)
