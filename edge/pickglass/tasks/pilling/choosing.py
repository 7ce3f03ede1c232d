"""Which sights and levels show this cloth's pills best."""

from typing import NamedTuple

import numpy as np

from pickglass.tasks.pilling.colony import Floats
from pickglass.tasks.pilling.study import Study
from pickglass.tasks.pilling.t2fcmac import Ints
from pickglass.tasks.pilling.tuning import Lesson, grade_means
from pickglass.training.splits import Indices

FLOOR = 0.15
MODE = 0
SMOOTH = 0.25


class Choice(NamedTuple):
    sight: int
    level: int
    error: float


def choose(study: Study, pictures: Indices, lesson: Lesson, ordered: bool, count: int) -> list[Choice]:
    errors = np.array([confusion(features[..., pictures], lesson, ordered) for features in study.features])
    ranked = [
        Choice(int(k), int(errors[k].argmin()), float(errors[k].min())) for k in errors.min(1).argsort(kind="stable")
    ]
    best = study.sights[ranked[0].sight]
    return [
        c for c in ranked if (study.sights[c.sight].cell, study.sights[c.sight].passes) == (best.cell, best.passes)
    ][:count]


def confusion(features: Ints, lesson: Lesson, ordered: bool) -> Floats:
    """How far in grades each level of one sight would err, from (level, feature, picture) features."""
    values = features / 1024
    taught, means = grade_means(values, lesson)
    share = lesson.weights / lesson.weights.sum()
    variance = (values - means[..., np.searchsorted(-taught, -lesson.grades)]) ** 2 @ share
    variance = variance + (np.array([FLOOR, FLOOR, FLOOR, FLOOR / 3, FLOOR])[: values.shape[1]]) ** 2
    if ordered:
        means = np.maximum.accumulate(means, -1)
    distance = (values[..., None] - means[..., None, :]) ** 2 / variance[..., None, None]
    if MODE >= 1:
        distance = np.concatenate([distance, distance[:, :3].mean(1, keepdims=True)], 1)
    if MODE == 2:
        distance = distance[:, -2:]
    likelihood = np.exp(-0.5 * (distance - distance.min(-1, keepdims=True)))
    misses = (likelihood * (taught - lesson.grades[:, None]) ** 2).sum(-1) / likelihood.sum(-1)
    error = np.sqrt(misses @ share).min(1)
    padded = np.pad(error, 1, mode="edge")
    return (1 - 2 * SMOOTH) * error + SMOOTH * (padded[:-2] + padded[2:])
