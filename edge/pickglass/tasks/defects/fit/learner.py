"""Teaches a defect model, from good cloth alone or with labelled defects as well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.labels import DEFAULT_REVIEWS, GOOD, Flaws
from pickglass.tasks.defects.decision import Settings
from pickglass.tasks.defects.fit import normal_model, report
from pickglass.tasks.defects.fit.feature_table import choose_optics, measure_all
from pickglass.tasks.defects.fit.kinds import lesson_of
from pickglass.tasks.defects.paper.learner import PaperLearner
from pickglass.training.learner import Description, Fitted
from pickglass.training.records import Dataset, Indices, Outcome, Sample
from pickglass.wording import count, some

FEWEST_GOOD = 8
MOST_KINDS = 100
MANY_PICTURES = 500  # each fold trains four networks, and from here on three folds measure about as well as five


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    false_alarms: Annotated[
        float, Meta(ge=1e-9, le=0.5, description="The share of good frames that may fail: 0.01 is 1%.")
    ] = 0.01
    reviews: Annotated[
        float,
        Meta(ge=0, le=0.5, description="With labelled defects: the share of good frames that may go to review."),
    ] = DEFAULT_REVIEWS


@dataclass(frozen=True)
class DefectFit(Fitted):
    settings: Settings
    labels: Flaws


class DefectLearner:
    """Learns good cloth, and the kinds of defect if any are labelled."""

    def __init__(self, samples: Sequence[Sample], labels: Flaws, reviews: float, seed: int) -> None:
        self._samples, self._labels, self._reviews, self._seed = samples, labels, reviews, seed
        self.fold_count = 3 if labels.names and len(samples) > MANY_PICTURES else normal_model.FOLDS
        self._optics = choose_optics([sample for sample in samples if sample.label == GOOD])
        self._sheets = measure_all(samples, self._optics)

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        return normal_model.is_enough(samples)

    def fit(self, rows: Indices) -> DefectFit:
        is_good = np.array([self._samples[row].label == GOOD for row in rows])
        good, flawed = rows[is_good], rows[~is_good]
        good = np.delete(good, sorted(normal_model.strays([self._sheets[row] for row in good])))
        sheets = [self._sheets[row] for row in good]
        cloth = normal_model.learn_cloth(sheets, self._optics, self._seed)
        settings, arrays = cloth.settings, dict(cloth.norms.arrays())
        if self._labels.names:
            lesson = lesson_of(sheets, [self._sheets[row] for row in flawed], cloth, self._labels, self._reviews)
            settings, network = lesson.learn(self._seed)
            arrays |= network.arrays()
        return DefectFit(settings, arrays, self._labels, np.concatenate([good, flawed]), None)

    def describe(self, fitted: DefectFit, held_out: Sequence[Outcome]) -> Description:
        left_out = [self._samples[row] for row in np.setdiff1d(np.arange(len(self._samples)), fitted.used)]
        notes = [report.alarms_note(fitted.settings, fitted.labels)]
        if left_out:
            names = some([sample.short_name for sample in left_out], 20)
            notes.append(f"Left out, because they look defective or unlike the other good pictures: {names}.")
        if len({sample.group for sample in self._samples if sample.label == GOOD}) < 3:
            notes.append("The good pictures are of fewer than 3 rolls, so another roll may raise more false alarms.")
        first = self._sheets[fitted.used[0]]
        probe = np.ascontiguousarray(first.boxes[len(first.boxes) // 2].of(first.sample.read()))
        return Description(probe, notes, lambda: report.describe(fitted.settings, fitted.labels, held_out, left_out))


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> DefectLearner | PaperLearner:
    """Measures every picture. Raises PickglassError if there is too little good cloth."""
    good = [sample for sample in dataset.samples if sample.label == GOOD]
    names = tuple(sorted({sample.label for sample in dataset.samples} - {GOOD}))
    if not good:
        raise PickglassError("there are no pictures of good cloth", "put some in a folder named good, or label them so")
    if len(names) > MOST_KINDS:
        raise PickglassError(f"there are {len(names)} kinds of defect", f"merge them into at most {MOST_KINDS}")
    if method == "paper":
        return PaperLearner(dataset.samples, names, seed)
    _check_enough(good)
    labels = Flaws(names, round(math.log10(1 / options.false_alarms), 4), options.reviews)
    return DefectLearner(dataset.samples, labels, options.reviews, seed)


def _check_enough(good: Sequence[Sample]) -> None:
    different = len({sample.fingerprint or sample.path for sample in good})
    if different < FEWEST_GOOD:
        raise PickglassError(
            f"too few pictures of good cloth to set a limit: {count(different, 'different one')}",
            f"give at least {FEWEST_GOOD}, and 30 or more if you can",
        )
