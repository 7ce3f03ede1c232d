"""Teaches a model to name parts, and measures it on pictures that it never saw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image
from pickglass.labels import Classes
from pickglass.tasks.parts.classifier import Machine
from pickglass.tasks.parts.fit.classifier import Step, learn
from pickglass.tasks.parts.fit.feature_table import FinderTrial, Survey
from pickglass.tasks.parts.fit.training_set import Lesson
from pickglass.tasks.parts.judge import MOST_CLASSES, PartsJudge
from pickglass.tasks.parts.paper.search import Search, learn_as_paper
from pickglass.tasks.parts.segmentation import REGION_GROWING
from pickglass.training.learner import Description, Fitted
from pickglass.training.records import Dataset, Indices, Outcome, Sample, Section

FEWEST = 3  # pictures of a class
MOSTLY_WHOLE = 0.85  # with fewer whole parts than this, one machine sees enough cut ones to learn them
PROBE_SIDE = 320  # px


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    expect: Annotated[str | None, Meta(description="The one part that passes; every other part fails.")] = None


@dataclass(frozen=True)
class PartsFit(Fitted):
    judge: PartsJudge
    lesson: Lesson
    finders: dict[str, FinderTrial]
    search: Sequence[Step] | Search


class PartsLearner:
    """Chooses how to find the part, and fits the classifier to what is then measured."""

    fold_count = 5

    def __init__(self, dataset: Dataset, labels: Classes, seed: int, paper: bool) -> None:
        self._samples, self._labels = dataset.samples, labels
        self._survey = Survey(dataset, labels.names, seed, paper)

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """A class that is held out whole could never be named."""
        return len({sample.label for sample in samples}) == len(self._labels.names)

    def fit(self, rows: Indices) -> PartsFit:
        survey, labels = self._survey, self._labels
        finder, finders = survey.choose_finder(rows)
        views = survey.views(finder, rows)
        if len(set(survey.classes[list(views)])) < 2:
            raise PickglassError(
                "no part stands out in the pictures", "use a plain background of another shade or colour"
            )
        if len(rows) == len(self._samples):
            _check_counts([self._samples[row] for row in views], labels.names, "in which a part was found")
        scene, lesson = survey.scene(finder, views), survey.lesson(views)
        search: Sequence[Step] | Search
        if finder == REGION_GROWING:
            paper_machine, search = learn_as_paper(lesson)
            judge = PartsJudge(scene, paper_machine, labels)
        else:
            whole = {row: view for row, view in views.items() if not view.seen.cut}
            piece_machine = None
            every_class = set(survey.classes[list(whole)]) == set(lesson.classes)
            if scene.most_cut and len(whole) >= MOSTLY_WHOLE * len(views) and every_class:
                piece_machine, _ = learn(survey.pieces(finder, views))
                lesson = survey.lesson(whole)
            machine, search = learn(lesson)
            judge = PartsJudge(scene, machine, labels, piece_machine)
        used = np.array(list(views))
        return PartsFit(judge.settings, judge.arrays(), labels, used, finder, judge, lesson, finders, search)

    def describe(self, fitted: PartsFit, held_out: Sequence[Outcome]) -> Description:
        scene, used = fitted.judge.scene, [self._samples[row] for row in fitted.used]
        notes = [_choice(fitted), *_left_out(self._samples, used)]
        if scene.most_cut:
            views = self._survey.views(scene.finder, fitted.used)
            cut = [self._samples[row] for row, view in views.items() if view.seen.cut]
            notes.append(f"Parts cut by the frame's edge are named too, since some taught ones were: {_listed(cut)}.")

        def sections() -> Sequence[Section]:
            from pickglass.tasks.parts.fit.report import report_sections

            return report_sections(fitted.judge, fitted.lesson, fitted.finders, fitted.search)

        return Description(_probe(fitted.judge, used), notes, sections)


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> PartsLearner:
    """Raises PickglassError if there are too few kinds of part, or too few pictures of one."""
    return PartsLearner(dataset, _labels(dataset.samples, options.expect), seed, paper=method == "paper")


def _labels(samples: Sequence[Sample], expect: str | None) -> Classes:
    names = tuple(sorted({sample.label for sample in samples}))
    if not 2 <= len(names) <= MOST_CLASSES:
        raise PickglassError(
            f"there are pictures of {len(names)} kind{'s' * (len(names) != 1)} of part",
            f"give from 2 to {MOST_CLASSES} kinds, a folder each",
        )
    _check_counts(samples, names, "")
    if expect is not None and expect not in names:
        raise PickglassError(f"--expect names {expect!r}, which is not a class", f"choose one of {', '.join(names)}")
    return Classes(names, names if expect is None else (expect,))


def _check_counts(samples: Sequence[Sample], names: Sequence[str], which: str) -> None:
    counts = Counter(sample.label for sample in samples)
    if few := [f"{name} has {counts[name]}" for name in names if counts[name] < FEWEST]:
        raise PickglassError(
            f"too few pictures {which}".strip() + f": {', '.join(few)}",
            f"give at least {FEWEST} of each part, and better 10, in different places and at different angles",
        )


def _probe(judge: PartsJudge, samples: Sequence[Sample]) -> Image:
    """A taught picture, made small, whose finding is far from a tie."""
    probes = []
    for sample in samples[:: len(samples) // 8 + 1]:
        image = sample.read()
        zoom = min(1.0, PROBE_SIDE / max(image.shape[:2]))
        size = [max(16, round(side * zoom)) for side in image.shape[1::-1]]
        probes.append(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8))
    findings = [judge.judge(probe, None).finding for probe in probes]
    return probes[max(range(len(probes)), key=lambda i: -1 if (score := findings[i].score) is None else score)]


def _choice(fitted: PartsFit) -> str:
    machine, search = fitted.judge.machine, fitted.search
    if isinstance(search, Search):
        return f"Features: {search.chosen.title}; C = {search.c:g}, gamma = {search.gamma:g}."
    assert isinstance(machine, Machine)
    weights = machine.recipe.weights
    chosen = sorted((family for family in weights if weights[family]), key=lambda family: -weights[family])
    return f"Features: {', '.join(chosen)}. Parts are found by: {fitted.judge.scene.finder}."


def _left_out(samples: Sequence[Sample], used: Sequence[Sample]) -> list[str]:
    kept = set(used)
    missed = [sample for sample in samples if sample not in kept]
    return [f"Left out, since no part stands out in them: {_listed(missed)}."] if missed else []


def _listed(samples: Sequence[Sample]) -> str:
    more = f" and {len(samples) - 3} more" if len(samples) > 3 else ""
    return ", ".join(str(sample.path) for sample in samples[:3]) + more
