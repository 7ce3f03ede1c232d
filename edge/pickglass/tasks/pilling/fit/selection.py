"""Which sights and levels show this cloth's pills best."""

from typing import NamedTuple

import numpy as np

from pickglass.kernels.pilling.log_features import UNIT
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.fit.bee_colony import Floats
from pickglass.tasks.pilling.fit.classifier import Lesson, grade_means
from pickglass.tasks.pilling.fit.feature_table import Study
from pickglass.training.records import Indices

LEAST_SCATTER = 0.05  # octaves. A few specimens may agree by luck
MOST_COVER = 0.005  # of the best grade's cloth. A level that marks more is marking the weave, not pills
# Past this many cells, a sight takes long, and has to be this many grades better than a coarser one.
# So has `body`, the slowest cue, past half as many.
MANY_CELLS, HANDICAP = 150_000, 0.12
STEADY = 0.3  # octaves over two levels
COUNTING_LEVELS = 12  # from the chosen one up


class Choice(NamedTuple):
    sight: int  # indices into the study
    level: int
    error: float  # grades


def choose(study: Study, pictures: Indices, lesson: Lesson, ordered: bool, count: int) -> list[Choice]:
    """The best cues at the best scale. Sights of one scale share their planes, so more cost little."""
    choices = []
    for k, features in enumerate(study.features):
        errors = _errors(features[..., pictures], lesson, ordered)
        choices.append(Choice(k, int(errors.argmin()), float(errors.min())))
    cloth = np.median(study.cloth[pictures])

    def scale(choice: Choice) -> tuple[int, int]:
        return study.sights[choice.sight].cell, study.sights[choice.sight].passes

    def handicapped(choice: Choice) -> float:
        sight = study.sights[choice.sight]
        cells = cloth / sight.cell**2
        slow_cue = sight.cue == "body" and cells > MANY_CELLS / 2
        return choice.error + HANDICAP * ((cells > MANY_CELLS) + slow_cue)

    choices.sort(key=handicapped)
    best = [choice for choice in choices if scale(choice) == scale(choices[0])][:count]
    # The first is the one that is drawn and counted for the user, and `body` can mark one pill on several sides.
    return sorted(best, key=lambda choice: study.sights[choice.sight].cue == "body")


def counting_level(study: Study, pictures: Indices, choice: Choice) -> int:
    """The level at which the number of pills is steadiest: above their faint echoes, below the pills themselves.

    Where pills shade off into fuzz none is steady, and the chosen level serves.
    """
    counts = study.features[choice.sight, choice.level : choice.level + COUNTING_LEVELS, 0][:, pictures]
    totals = np.log2(np.exp2(counts / 1024).sum(1))
    falls = np.where(totals[:-2] > totals[0] - 2, totals[:-2] - totals[2:], np.inf)
    return study.levels[choice.level + (int(falls.argmin()) if falls.min(initial=np.inf) < STEADY else 0)]


def _errors(features: Ints, lesson: Lesson, ordered: bool) -> Floats:
    """How far in grades the nearest mean would err at each level, from (level, feature, picture) features."""
    octaves = features / 1024
    taught, means = grade_means(octaves, lesson)
    variance = lesson.scatter(octaves, taught, means) ** 2 + LEAST_SCATTER**2
    if ordered:
        means = np.maximum.accumulate(means, -1)
    scale = np.sqrt(variance)[..., None]
    # The squared distance to each grade's mean, less the part that is the same for every grade.
    distance = ((means / scale) ** 2).sum(1)[:, None] - 2 * (octaves / scale).transpose(0, 2, 1) @ (means / scale)
    likelihood = np.exp((distance.min(-1, keepdims=True) - distance) / (2 * features.shape[1]))
    misses = (likelihood * (taught - lesson.grades[:, None]) ** 2).sum(-1) / likelihood.sum(-1)
    errors = np.sqrt(misses @ lesson.shares)
    if ordered:
        errors += np.maximum(0, means[:, 1, 0] - np.log2(256 * UNIT * MOST_COVER))
    # A level whose neighbours do well too is the safer choice.
    return np.convolve(np.pad(errors, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
