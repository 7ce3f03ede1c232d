"""Teaches a model to name parts, and measures it on pictures that it never saw."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.finding import invalid
from pickglass.labels import Classes
from pickglass.pictures import Image
from pickglass.tasks.parts.choosing import Step, learn
from pickglass.tasks.parts.judge import MOST_CLASSES, NO_PART, PartsJudge
from pickglass.tasks.parts.lessons import Lesson, divisible
from pickglass.tasks.parts.locating import REGION_GROWING
from pickglass.tasks.parts.machine import Machine
from pickglass.tasks.parts.paper_search import LADDER, Search, learn_as_paper
from pickglass.tasks.parts.survey import FinderTrial, Survey
from pickglass.training.records import Dataset, Outcome, Sample, Section, Taught
from pickglass.training.splits import Indices, folds

FEWEST = 3  # pictures of a class
FOLDS = 5
MOSTLY_WHOLE = 0.85  # with fewer whole parts than this, one machine sees enough cut ones to learn them
PROBE_SIDE = 320  # px


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    expect: Annotated[str | None, Meta(description="The one part that passes; every other part fails.")] = None


class Fitted(NamedTuple):
    judge: PartsJudge
    lesson: Lesson
    finders: dict[str, FinderTrial]
    search: Sequence[Step] | Search


def fit(dataset: Dataset, method: str, seed: int, options: Options) -> Taught:
    labels = _labels(dataset.samples, options.expect)
    survey = Survey(dataset, labels.names, seed, paper=method == "paper")
    everything = np.arange(len(dataset.samples))
    fitted = _fit_rows(survey, everything, labels)
    views = survey.views(fitted.judge.scene.finder, everything)
    used = [dataset.samples[row] for row in views]
    _check_counts(used, labels.names, "in which a part was found")
    notes = [_choice(fitted), *_left_out(dataset.samples, used)]
    if fitted.judge.scene.most_cut:
        cut = [dataset.samples[row] for row, view in views.items() if view.seen.cut]
        notes.append(f"Parts cut by the frame's edge are named too, since some taught ones were: {_listed(cut)}.")

    apart = divisible(dataset.samples)
    splits = folds(apart, FOLDS, seed)
    if lone := sorted({old.label for old, new in zip(dataset.samples, apart, strict=True) if old != new}):
        notes.append(
            f"The pictures of {', '.join(lone)} are all of one specimen, or near-copies, so they were held out one by "
            "one. That flatters the figures; add pictures of other specimens."
        )

    def with_share(share: float) -> list[Outcome]:
        outcomes = []
        for train, held in splits:
            judge = _fit_rows(survey, _share_of(survey, train, share), labels).judge
            views = survey.views(judge.scene.finder, held)
            for row in held.tolist():
                view = views.get(row)
                finding = judge.verdict(view.features, view.seen) if view else invalid(NO_PART)
                outcomes.append(Outcome(dataset.samples[row], finding))
        return outcomes

    def sections() -> Sequence[Section]:
        from pickglass.tasks.parts.comparisons import report_sections

        return report_sections(fitted.judge, fitted.lesson, fitted.finders, fitted.search)

    held_out, judge = with_share(1.0), fitted.judge
    return Taught(
        settings=judge.settings,
        arrays=judge.arrays(),
        labels=labels,
        probe=_probe(judge, used),
        used=used,
        held_out=held_out,
        notes=[*notes, *_advice(held_out)],
        sections=sections,
        with_share=with_share,
    )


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


def _fit_rows(survey: Survey, rows: Indices, labels: Classes) -> Fitted:
    """Makes every choice from those rows alone."""
    finder, finders = survey.choose_finder(rows)
    views = survey.views(finder, rows)
    if len(set(survey.classes[list(views)])) < 2:
        raise PickglassError("no part stands out in the pictures", "use a plain background of another shade or colour")
    scene, lesson = survey.scene(finder, views), survey.lesson(views)
    if finder == REGION_GROWING:
        paper_machine, search = learn_as_paper(lesson)
        return Fitted(PartsJudge(scene, paper_machine, labels), lesson, finders, search)
    whole = {row: view for row, view in views.items() if not view.seen.cut}
    piece_machine = None
    if (
        scene.most_cut
        and len(whole) >= MOSTLY_WHOLE * len(views)
        and set(survey.classes[list(whole)]) == set(lesson.classes)
    ):
        piece_machine, _ = learn(survey.pieces(finder, views))
        lesson = survey.lesson(whole)
    machine, steps = learn(lesson)
    return Fitted(PartsJudge(scene, machine, labels, piece_machine), lesson, finders, steps)


def _share_of(survey: Survey, rows: Indices, share: float) -> Indices:
    """That share of each class's groups, and at least two."""
    kept: set[str] = set()
    random = np.random.default_rng(survey.seed)
    for number in np.unique(survey.classes[rows]):
        groups = sorted({survey.samples[row].group for row in rows[survey.classes[rows] == number]})
        kept.update(groups[place] for place in random.permutation(len(groups))[: max(2, round(share * len(groups)))])
    return rows[[survey.samples[row].group in kept for row in rows]]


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


def _choice(fitted: Fitted) -> str:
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


def _advice(outcomes: Sequence[Outcome]) -> list[str]:
    wrong = [(sample.label, finding.label) for sample, finding in outcomes if finding.label != sample.label]
    accuracy = 1 - len(wrong) / len(outcomes)
    if accuracy > LADDER[0]:
        return []
    confused = Counter(" and ".join(sorted((true, named))) for true, named in wrong if named)
    pairs = "; ".join(f"{pair} ({count} times)" for pair, count in confused.most_common(3))
    return [
        f"Only {accuracy:.0%} of held-out pictures were named rightly, not above the ladder's first rung of "
        f"{LADDER[0]:.0%}. This is the best model found." + (f" Most confused: {pairs}." if pairs else ""),
        "Check those labels, then collect more pictures of those parts, in different places and at different angles, "
        "on a plain background, with the light set so that what tells them apart can be seen.",
    ]
