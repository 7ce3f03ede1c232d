"""The pilling task's `Learner`: it fits a model, and calibrates its band by an inner cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.pilling.t2fcmac import MAX_HYPERCUBES
from pickglass.labels import Grades
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.fit.classifier import T2fcmacHyperparameters
from pickglass.tasks.pilling.fit.conformal import conformal_half_width, unseen_half_width
from pickglass.tasks.pilling.fit.estimator import PillingEstimator
from pickglass.tasks.pilling.fit.feature_table import PillingFeatureTable, build_feature_table, tabulated
from pickglass.tasks.pilling.fit.report import detector_section, training_notes
from pickglass.tasks.pilling.fit.selection import SelectedDetector
from pickglass.tasks.pilling.judge import PillingJudge
from pickglass.tasks.pilling.segmentation import find_cloth, whole_picture
from pickglass.training.cross_validation import ARTICLE_FOLDS, article_folds, group_folds, stratified_rows
from pickglass.training.learner import Description, Fitted
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices, Outcome, Sample

FEW_PICTURES = 100  # up to so many get ten folds instead of five, since they cannot spare a fifth
# Of more pictures than this, only a sample meets every detector. Its grades reach all folds through the shortlist, so
# it is kept to a fifth of the set or less.
MANY_PICTURES, PILOT_PICTURES = 500, 100
ENSEMBLE_SIZE = 3  # the paper's method has a single network
SEARCH_ROUNDS = 100  # evaluations for each bee
PROBE_CELLS = 48  # along each side of the self-test picture


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    """The options of `pickglass train pilling`."""

    pass_grade: Annotated[float, Meta(gt=1, le=5, description="The lowest grade that passes.")] = 3.5
    hypercubes: Annotated[int, Meta(ge=2, le=MAX_HYPERCUBES, description="Of each T2FCMAC.")] = 6
    bees: Annotated[int, Meta(ge=4, le=1000, description="Of the HGSABC search.")] = bee_colony.BEES


@dataclass(frozen=True)
class PillingFit(Fitted):
    """A fit, with what its report needs."""

    judge: PillingJudge
    selected: Sequence[SelectedDetector]


class PillingLearner:
    """Both methods on one data set."""

    def __init__(self, samples: Sequence[Sample], estimator: PillingEstimator) -> None:
        self._estimator = estimator
        self.fold_count = fold_count(samples)
        # The outer folds serve as the inner ones too, so two fits that leave out the same pair of folds are done once.
        self._inner_folds = [held for _, held in group_folds(samples, self.fold_count, estimator.seed)]
        self._article_folds = [held for _, held in article_folds(samples, ARTICLE_FOLDS, estimator.seed)]
        self._cached_fit = cache(lambda pictures: estimator.fit(np.array(pictures)))

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """Any picture is enough for a fold."""
        return bool(samples)

    def fit(self, rows: Indices) -> PillingFit:
        """Fits these rows of the data set, and again without each inner fold to find the band's half-width."""
        estimator, table = self._estimator, self._estimator.table
        training = np.isin(table.rows, rows)
        if not training.any():
            raise PickglassError("only one specimen shows enough cloth", "photograph the others again")
        judge, selected = self._cached_fit(tuple(np.flatnonzero(training).tolist()))
        labels, by_specimen = judge.labels, self._inner_fits(training, self._inner_folds)
        held_out = [estimator.outcome(*one) for one in by_specimen]
        settings = structs.replace(judge.settings, half_width=conformal_half_width(held_out, labels))
        if table.references:
            bare = [estimator.outcome(*one, with_reference=False) for one in by_specimen]
            settings = structs.replace(settings, bare_half_width=conformal_half_width(bare, labels))
        if settings.article_textures:
            unseen = [estimator.outcome(*one) for one in self._inner_fits(training, self._article_folds)]
            settings = structs.replace(settings, unseen_half_width=unseen_half_width(unseen, labels))
        return PillingFit(
            settings=settings,
            arrays=judge.ensemble._asdict(),
            labels=judge.labels,
            used=table.rows[training],
            segmentation=settings.fills_frame,
            judge=replace(judge, settings=settings),
            selected=selected,
        )

    def _inner_fits(
        self, training: NDArray[np.bool_], inner_folds: Sequence[Indices]
    ) -> list[tuple[int, PillingJudge, list[SelectedDetector]]]:
        """Each training picture, with the fit that left its fold out."""
        folds = [held for fold in inner_folds if (held := training & np.isin(self._estimator.table.rows, fold)).any()]
        subsets = [tuple(np.flatnonzero(training & ~held).tolist()) for held in folds if len(folds) > 1]
        fits = each(self._cached_fit, subsets, "fitting the graders")
        return [(k, *fit) for fit, held in zip(fits, folds, strict=False) for k in np.flatnonzero(held).tolist()]

    def describe(self, fitted: PillingFit, held_out: Sequence[Outcome]) -> Description:
        """The self-test picture, the notes and the report's section."""
        table, judge = self._estimator.table, fitted.judge
        notes = training_notes(table, judge, held_out)
        return Description(_probe(table.samples, judge), notes, lambda: [detector_section(judge, fitted.selected)])


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> PillingLearner:
    """Measures every picture. Raises PickglassError if they cannot teach grades."""
    return PillingLearner(dataset.samples, make_estimator(dataset.samples, method, seed, options))


def make_estimator(samples: Sequence[Sample], method: str, seed: int, options: Options) -> PillingEstimator:
    """Builds the feature table. Of a large set, a pilot sample first tells which detectors are worth trying."""
    paper = method == "paper"
    _check_grades(samples)
    if paper:
        samples = [replace(sample, reference=()) for sample in samples]
    if paper or len(samples) <= MANY_PICTURES:
        table = build_feature_table(samples, paper)
    else:
        classes = np.unique([sample.grade or 0.0 for sample in samples], return_inverse=True)[1]
        pilot = build_feature_table([samples[row] for row in stratified_rows(classes, PILOT_PICTURES, seed)], False)
        detectors = _estimator(pilot, seed, options).shortlist(len({sample.group for sample in samples}))
        table = tabulated(samples, detectors, pilot.look, pilot.is_unsegmented)
    _check_grades(table.samples)
    return _estimator(table, seed, options)


def _estimator(table: PillingFeatureTable, seed: int, options: Options) -> PillingEstimator:
    """With the coarsest scale of grades (wholes, halves, quarters or tenths) that fits the labels."""
    paper = table.detectors[0].is_paper
    grades = [sample.grade or 0.0 for sample in table.samples]
    per_grade = next((n for n in (1, 2, 4) if all((grade * n).is_integer() for grade in grades)), 10)
    return PillingEstimator(
        table=table,
        labels=Grades(tuple(step / per_grade for step in range(per_grade, 5 * per_grade + 1)), options.pass_grade),
        monotonic=not paper,
        member_count=1 if paper else ENSEMBLE_SIZE,
        hyperparameters=T2fcmacHyperparameters(options.hypercubes, options.bees, SEARCH_ROUNDS * options.bees),
        seed=seed,
    )


def fold_count(samples: Sequence[Sample]) -> int:
    """The number of cross-validation folds for these pictures."""
    return 10 if len(samples) <= FEW_PICTURES else 5


def _check_grades(samples: Sequence[Sample]) -> None:
    grades = {sample.grade for sample in samples}
    if len(grades) < 2:
        shown = f"only grade {grades.pop():g}" if grades else "no grade"
        raise PickglassError(f"the pictures show {shown}", "add specimens of at least two different grades")
    if len({sample.group for sample in samples}) < 2:
        raise PickglassError("all pictures are of one specimen", "give each specimen a group of its own")


def _probe(samples: Sequence[Sample], judge: PillingJudge) -> Image:
    """The picture for the model's self-test: the middle of the most pilled specimen."""
    half = PROBE_CELLS // 2 * max(member.detector.cell for member in judge.settings.members)
    for sample in sorted(samples, key=lambda sample: sample.grade or 0.0):
        image = as_grey(sample.read())
        if cloth := (whole_picture if judge.settings.is_unsegmented else find_cloth)(image):
            y, x = (size // 2 for size in image[cloth.box].shape)
            probe = image[cloth.box][max(y - half, 0) : y + half, max(x - half, 0) : x + half].copy()
            if judge.judge(probe, None).finding.verdict != "invalid":
                return probe
    raise PickglassError("the middle of no specimen looks like cloth", "check the focus and the light")
