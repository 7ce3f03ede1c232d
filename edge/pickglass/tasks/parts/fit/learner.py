"""Fits a parts model, by either method. tasks/teaching.py cross-validates it and writes the file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.errors import PickglassError
from pickglass.inspection.kit import expecting
from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.labels import Classes
from pickglass.tasks.parts.classifier import KernelRidgeClassifier
from pickglass.tasks.parts.features import FAMILIES
from pickglass.tasks.parts.fit.classifier import fit_classifier
from pickglass.tasks.parts.fit.damage import DamageFit, DamageLearner, damage_notes
from pickglass.tasks.parts.fit.feature_table import PartsFeatureTable
from pickglass.tasks.parts.fit.kernel_weights import SelectionStep, select_weights
from pickglass.tasks.parts.fit.segmenter_choice import SegmenterScore, choose_segmenter
from pickglass.tasks.parts.fit.tolerances import check_measurable, tolerance_notes, with_tolerances
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.fit.verification import verified
from pickglass.tasks.parts.judge import PartsJudge
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES
from pickglass.tasks.parts.paper.search import PaperSearch, fit_paper_classifier
from pickglass.tasks.parts.segmentation import REGION_GROWING, SEGMENTERS, WHOLE_FRAME
from pickglass.tasks.parts.settings import MAX_CLASSES, MAX_PARTS
from pickglass.training.cross_validation import split
from pickglass.training.learner import Description, Fitted
from pickglass.training.records import Dataset, Indices, Outcome, Sample, Section
from pickglass.wording import count, some

MIN_PICTURES = 3  # pictures of a class
MOSTLY_WHOLE = 0.85  # with a smaller share of whole parts, one classifier sees enough cut ones to learn them
PROBE_SIDE = 320  # px
PROBE_CANDIDATES = 8


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    """The task's options for `train`."""

    expect: Annotated[
        str | None, Meta(description="The one part that passes, or a kit such as nut=4,washer=4; all else fails.")
    ] = None
    tolerance: Annotated[
        tuple[str, ...],
        Meta(description="A part's limits in mm, as bolt:length=40+-0.2,width=13.8..14.1 or nut:hole=8..; repeat it."),
    ] = ()
    damage: Annotated[bool, Meta(description="Check each part for damage, against the taught parts of its class.")] = (
        True
    )
    false_alarms: Annotated[
        float, Meta(ge=1e-9, le=0.5, description="The share of sound pictures that may fail as damaged: 0.01 is 1%.")
    ] = 0.005


@dataclass(frozen=True)
class PartsFit(Fitted):
    """A fitted judge, and what the report tells of how it was chosen."""

    judge: PartsJudge
    data: PartsTrainingSet
    segmenter_scores: dict[str, SegmenterScore]
    search: Sequence[SelectionStep] | PaperSearch
    damage: DamageFit | None


class PartsLearner:
    """The parts task's `Learner`: chooses the segmenter and the features, and fits the classifier."""

    fold_count = 5

    def __init__(self, dataset: Dataset, labels: Classes, seed: int, paper: bool, false_alarms: float | None) -> None:
        """With no `false_alarms`, it teaches no damage check."""
        self._samples, self._labels, self._paper = dataset.samples, labels, paper
        self._table = PartsFeatureTable(dataset, labels.names, seed, paper)
        self._damage = None
        if false_alarms:
            folds = split(self._samples, self.fold_count, seed, self.is_enough).folds
            passing_first = list(dict.fromkeys((*labels.passing, *labels.names)))
            self._damage = DamageLearner(self._table, folds, passing_first, false_alarms)

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """Whether they hold every class. One that is held out whole could never be named."""
        return len({sample.label for sample in samples}) == len(self._labels.names)

    def fit(self, rows: Indices) -> PartsFit:
        """Makes every choice from these rows alone."""
        table, labels = self._table, self._labels
        segmenter, scores = (REGION_GROWING, {}) if self._paper else choose_segmenter(table, rows)
        parts = table.parts(segmenter, rows)
        if len(set(table.classes[list(parts)])) < 2:
            raise PickglassError(
                "no part stands out in the pictures", "use a plain background of another shade or colour"
            )
        if len(rows) == len(self._samples):
            _check_counts([self._samples[row] for row in parts], labels.names, "in which a part was found")
        if segmenter == WHOLE_FRAME and sum(labels.kit.values()) > 1:
            remedy = "show one part a picture, on a plain background of another shade or colour"
            raise PickglassError("a kit cannot be counted, since no part stands out in the pictures", remedy)
        check_measurable(labels, segmenter)
        scene, data = (
            table.scene(segmenter, parts),
            table.training_set(parts, PAPER_FAMILIES if self._paper else FAMILIES),
        )
        search: Sequence[SelectionStep] | PaperSearch
        if self._paper:
            paper_classifier, search = fit_paper_classifier(data)
            judge = PartsJudge(scene, paper_classifier, labels)
        else:
            whole = {row: part for row, part in parts.items() if not part.truncation}
            every_class = set(table.classes[list(whole)]) == set(data.classes)
            truncated_classifier = None
            few_are_cut = scene.max_truncation and len(whole) >= MOSTLY_WHOLE * len(parts) and every_class
            if few_are_cut and not SEGMENTERS[segmenter].by_rim:  # a rim is found only if most of it is in view
                truncated = table.truncated_training_set(segmenter, parts)
                truncated_classifier = fit_classifier(truncated, select_weights(truncated)[0])
                data = table.training_set(whole)
            weights, search = select_weights(data)
            judge = PartsJudge(scene, fit_classifier(data, weights), labels, truncated_classifier)
        # The paper's figures are of its classifier alone, so it is verified only where some part must not pass.
        if not self._paper or labels.passing != labels.names or labels.kit:
            judge = verified(judge, table, parts)
        damage = self._damage.fit(segmenter, rows) if self._damage and segmenter != WHOLE_FRAME else None
        judge, used = replace(judge, damage_check=damage and damage.check), np.array(list(parts))
        settings = structs.replace(judge.settings, damage_is_off=not (self._damage or self._paper))
        return PartsFit(settings, judge.arrays(), labels, used, segmenter, judge, data, scores, search, damage)

    def describe(self, fitted: PartsFit, held_out: Sequence[Outcome]) -> Description:
        """The self-test's picture, the notes that `train` prints, and the report's sections."""
        scene, used = fitted.judge.scene, [self._samples[row] for row in fitted.used]
        notes = [_choice_note(fitted), *damage_notes(fitted.damage), *tolerance_notes(self._labels, held_out)]
        if missed := [self._samples[row].path for row in np.setdiff1d(np.arange(len(self._samples)), fitted.used)]:
            notes.append(f"Left out, since no part stands out in them: {some(missed)}.")
        if scene.max_truncation:
            parts = self._table.parts(scene.segmenter, fitted.used)
            cut = [self._samples[row].path for row, part in parts.items() if part.truncation]
            notes.append(f"Parts cut by the frame's edge are named too, since some taught ones were: {some(cut)}.")

        def sections() -> Sequence[Section]:
            from pickglass.tasks.parts.fit.report import report_sections

            return report_sections(fitted.judge, fitted.data, fitted.segmenter_scores, fitted.search)

        seen = (fitted.damage.sensitivity, fitted.damage.examples) if fitted.damage else ((), ())
        return Description(_probe(fitted.judge, used), notes, sections, *seen)


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> PartsLearner:
    """Raises PickglassError if there are too few kinds of part, or too few pictures of one."""
    labels = with_tolerances(_labels(dataset.samples, options.expect), options.tolerance, dataset.mm_per_px)
    paper = method == "paper"
    return PartsLearner(dataset, labels, seed, paper, options.false_alarms if options.damage and not paper else None)


def _labels(samples: Sequence[Sample], expect: str | None) -> Classes:
    names = tuple(sorted({sample.label for sample in samples}))
    if not 2 <= len(names) <= MAX_CLASSES:
        raise PickglassError(
            f"there are pictures of {count(len(names), 'kind')} of part",
            f"give from 2 to {MAX_CLASSES} kinds, a folder each",
        )
    _check_counts(samples, names, "")
    return expecting(names, expect, MAX_PARTS)


def _check_counts(samples: Sequence[Sample], names: Sequence[str], which: str) -> None:
    counts = Counter(sample.label for sample in samples)
    if few := [f"{name} has {counts[name]}" for name in names if counts[name] < MIN_PICTURES]:
        raise PickglassError(
            f"too few pictures {which}".strip() + f": {', '.join(few)}",
            f"give at least {MIN_PICTURES} of each part, and better 10, in different places and at different angles",
        )


def _probe(judge: PartsJudge, samples: Sequence[Sample]) -> Image:
    """A taught picture, made small, that is named with the most confidence."""
    probes = []
    for sample in samples[:: len(samples) // PROBE_CANDIDATES + 1]:
        image = sample.read()
        zoom = min(1.0, PROBE_SIDE / max(image.shape[:2]))
        size = [max(MIN_SIDE, round(side * zoom)) for side in image.shape[1::-1]]
        probes.append(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8))
    findings = [judge.judge(probe, None).finding for probe in probes]
    ranks = [(finding.score is not None, finding.code != "damaged", finding.score or 0) for finding in findings]
    return probes[ranks.index(max(ranks))]


def _choice_note(fitted: PartsFit) -> str:
    classifier, search = fitted.judge.classifier, fitted.search
    if isinstance(search, PaperSearch):
        return f"Features: {search.chosen.title}; C = {search.c:g}, gamma = {search.gamma:g}."
    assert isinstance(classifier, KernelRidgeClassifier)
    weights = classifier.hyperparameters.weights
    chosen = sorted((family for family in weights if weights[family]), key=lambda family: -weights[family])
    return f"Features: {', '.join(chosen)}. Parts are found by: {fitted.judge.scene.segmenter}."
