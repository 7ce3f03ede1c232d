"""Teaches a defect model, from good cloth alone or with labelled defects as well."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.labels import DEFAULT_REVIEWS, GOOD, Flaws
from pickglass.tasks.defects import rule
from pickglass.tasks.defects.decision import passing_limit
from pickglass.tasks.defects.fit import normal_model, report, survey
from pickglass.tasks.defects.fit.feature_table import choose_config, measure_all
from pickglass.tasks.defects.fit.kinds import collect_patches, fit_kinds
from pickglass.tasks.defects.fit.learned import LearnedFit, fit_learned
from pickglass.tasks.defects.fit.outliers import MAX_OUTLIER_SHARE, find_outliers
from pickglass.tasks.defects.fit.subjects import subjects_of
from pickglass.tasks.defects.judge import DefectJudge
from pickglass.tasks.defects.paper.learner import GlcmLearner
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.training.anomaly.trials import blind_places, examples_of, ladder, run_trials, sensitivity_of
from pickglass.training.learner import Description, Fitted
from pickglass.training.records import Dataset, Indices, Outcome, Sample
from pickglass.wording import count, some

MIN_GOOD = 8
MAX_KINDS = 100
# Set by trial. With fewer labelled defects, more features only drown the few that tell a rare kind.
MANY_DEFECTS = 100
FOLDS = 3  # each fits both detectors and their own inner folds, so more would be slow


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    """The task's own options of `pickglass train defects`."""

    false_alarms: Annotated[
        float, Meta(ge=1e-9, le=0.5, description="The share of good frames that may fail: 0.01 is 1%.")
    ] = 0.01
    reviews: Annotated[
        float,
        Meta(ge=0, le=0.5, description="With labelled defects: the share of good frames that may go to review."),
    ] = DEFAULT_REVIEWS
    ignore: Annotated[
        str | None, Meta(description="A picture of the frame's size whose white is left out, or a model that has one.")
    ] = None
    per_100m: rule.Per100m = 0
    min_size: rule.MinSize = 0
    allow: rule.Allow = ()
    speed_range: Annotated[
        float,
        Meta(
            ge=1,
            le=8,
            description="How many times faster or slower the web may run past a line camera without an encoder. "
            "1 suits any other camera, and also fails cloth that differs only in the density of its weft.",
        ),
    ] = 4.0


@dataclass(frozen=True)
class DefectFit(Fitted):
    """A fit of the default method."""

    settings: DefectSettings
    labels: Flaws
    held_out: Sequence[DefectJudge]  # for each good picture that was used: its learned detector never saw that one
    unusual: Indices  # the rows that were taught although they are unlike the others


class DefectLearner:
    """Learns good cloth, and the kinds of defect if any are labelled."""

    fold_count = FOLDS

    def __init__(
        self, dataset: Dataset, labels: Flaws, options: Options, seed: int, flawed_share: float = MAX_OUTLIER_SHARE
    ) -> None:
        """`flawed_share`: at most this much of what is given as good may be left out."""
        samples = dataset.samples
        self._samples, self._labels, self._seed, self._mm_per_px = samples, labels, seed, dataset.mm_per_px
        good = [sample for sample in samples if sample.label == GOOD]
        cells = len(samples) - len(good) >= MANY_DEFECTS
        config = structs.replace(choose_config(good), cells=cells, speed_range=options.speed_range)
        self._config = survey.with_exclusions(good, config, Path(options.ignore) if options.ignore else None)
        self._pictures = measure_all(samples, self._config, seed)
        pictures = [picture for picture in self._pictures if picture.sample.label == GOOD]
        self._plan = survey.choose_plan(pictures, self._config, bool(labels.names), flawed_share, seed)

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """Whether there is enough good cloth to fit a fold."""
        return sum(sample.label == GOOD for sample in samples) >= normal_model.MIN_PICTURES

    def fit(self, rows: Indices) -> DefectFit:
        """Leaves out the outliers, fits both detectors and their limits, and then the network if there are kinds."""
        is_good = np.array([self._samples[row].label == GOOD for row in rows])
        good, learned = self._fit_learned(rows[is_good])
        pictures, flawed = [self._pictures[row] for row in good], rows[~is_good]
        normal = normal_model.fit_good_cloth(pictures, self._config, self._seed)
        settings, network = structs.replace(normal.settings, learned=learned.settings), None
        if self._labels.names:
            patches = collect_patches(pictures, [self._pictures[row] for row in flawed], normal, learned)
            settings, network = fit_kinds(patches, settings, self._labels, self._labels.reviews or 0, self._seed)
        arrays = asdict(normal.model) | learned.detector.arrays() | (asdict(network) if network else {})
        judges = [DefectJudge(settings, self._labels, normal.model, own, network) for own in learned.held_out]
        # A print or an object is judged in place, so there a stretched picture is no good one.
        drifted = [copy.readings for picture in pictures for copy in picture.copies if self._plan.is_broad]
        used = np.concatenate([good, flawed])
        return DefectFit(settings, arrays, self._labels, used, None, judges, good[learned.unusual], drifted=drifted)

    def describe(self, fitted: DefectFit, held_out: Sequence[Outcome]) -> Description:
        """A good window for the self-test, what the model can see, and the notes and sections for the user.

        Raises PickglassError if it is blind anywhere.
        """
        good = [self._samples[row] for row in fitted.used[: len(fitted.held_out)]]
        subjects = subjects_of(good, fitted.held_out)
        if blind := blind_places(subjects, passing_limit(fitted.settings, fitted.labels), self._seed):
            raise report.blindness(blind, fitted.labels)
        colour = self._config.colour and any(subject.image.ndim == 3 for subject in subjects)
        trials = run_trials(subjects, ladder(colour, min(subjects[0].image.shape[:2])), self._seed)
        sensitivity = sensitivity_of(trials, fitted.labels.limit)
        left_out = [self._samples[row] for row in np.setdiff1d(np.arange(len(self._samples)), fitted.used)]
        notes = [report.alarms_note(fitted.settings, fitted.labels)]
        if left_out:
            names = some([sample.short_name for sample in left_out], 20)
            notes.append(f"Left out, because they look defective or unlike the other good pictures: {names}.")
        if len(fitted.unusual):
            names = some([self._samples[row].short_name for row in fitted.unusual], 20)
            notes.append(f"Taught as good, though unlike the other good pictures; check them: {names}.")
        if len({sample.group for sample in self._samples if sample.label == GOOD}) < 3:
            notes.append("The good pictures are of fewer than 3 rolls, so another roll may raise more false alarms.")
        notes += report.fixed_notes(self._config.exclusions)
        first = self._pictures[fitted.used[0]]
        probe = np.ascontiguousarray(first.boxes[len(first.boxes) // 2].of(first.sample.read()))
        return Description(
            probe,
            notes,
            lambda: report.describe(fitted.settings, fitted.labels, held_out, left_out, subjects[0].image),
            rule.restated(sensitivity, fitted.labels, self._mm_per_px),
            examples_of(trials, sensitivity),
        )

    def _fit_learned(self, good: Indices) -> tuple[Indices, LearnedFit]:
        """The rows that are no outliers to either detector, and the learned detector fitted to them."""

        def fit(rows: Indices) -> LearnedFit:
            return fit_learned([self._samples[row] for row in rows], self._config, self._plan, self._seed)

        if self._plan.share < 1:
            good = np.delete(
                good, sorted(find_outliers([self._pictures[row] for row in good], self._plan.flawed_share))
            )
        learned = fit(good)
        if learned.flawed:
            good = np.delete(good, learned.flawed)
            learned = fit(good)
        return good, learned


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> DefectLearner | GlcmLearner:
    """Measures every picture. Raises PickglassError if there is too little good cloth."""
    good = [sample for sample in dataset.samples if sample.label == GOOD]
    names = tuple(sorted({sample.label for sample in dataset.samples} - {GOOD}))
    if not good:
        raise PickglassError("there are no pictures of good cloth", "put some in a folder named good, or label them so")
    if len(names) > MAX_KINDS:
        raise PickglassError(f"there are {len(names)} kinds of defect", f"merge them into at most {MAX_KINDS}")
    if method == "paper":
        for name in ("ignore", "per_100m", "min_size", "allow"):
            if getattr(options, name):
                remedy = f"leave out --{name.replace('_', '-')}, or --method paper"
                raise PickglassError("the paper's method judges the whole picture", remedy)
        return GlcmLearner(dataset.samples, names, seed)
    _check_enough(good)
    labels = Flaws(names, score_limit(options.false_alarms), options.reviews)
    labels = rule.with_rule(labels, options.per_100m, options.min_size, options.allow, dataset.mm_per_px)
    return DefectLearner(dataset, labels, options, seed)


def _check_enough(good: Sequence[Sample]) -> None:
    different = len({sample.fingerprint or sample.path for sample in good})
    if different < MIN_GOOD:
        raise PickglassError(
            f"too few pictures of good cloth to set a limit: {count(different, 'different one')}",
            f"give at least {MIN_GOOD}, and 30 or more if you can",
        )
