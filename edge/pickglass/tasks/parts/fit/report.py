"""The report's sections on parts: what training chose and why, and the paper's comparisons."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pickglass.tasks.parts.classifier import Machine
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.features import FAMILIES, describe
from pickglass.tasks.parts.fit.baselines import RIVALS
from pickglass.tasks.parts.fit.classifier import SEARCH_PICTURES, Step, Trials, evenly, fit_lens, principal_axes
from pickglass.tasks.parts.fit.feature_table import FinderTrial
from pickglass.tasks.parts.fit.training_set import Lesson
from pickglass.tasks.parts.judge import PartsJudge
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, describe_as_paper
from pickglass.tasks.parts.paper.search import FOLDS, Search, recognition_rate
from pickglass.tasks.parts.segmentation import FINDERS, Part, locate
from pickglass.training.records import Indices, Section

ALONE = "Each family alone against the adaptive choice"
FLATTERED = (
    "These rates come from the folds that made the choice, so they flatter it; the held-out figure above does not. "
    "Times are for measuring one part that has been found, on the computer that trained."
)


def report_sections(
    judge: PartsJudge, lesson: Lesson, finders: Mapping[str, FinderTrial], search: Sequence[Step] | Search
) -> list[Section]:
    pictures = (sample.read() for sample in lesson.samples[:: len(lesson) // 10 + 1])
    parts = [locate(picture, judge.scene.finder, judge.scene.colour)[0] for picture in pictures]
    if isinstance(search, Search):
        return _paper_sections(search, parts)
    assert isinstance(judge.machine, Machine)
    return [*_default_sections(judge.machine.recipe.weights, lesson, search, parts), _finders(judge, finders)]


def _default_sections(
    weights: dict[str, float], lesson: Lesson, steps: Sequence[Step], parts: list[Part]
) -> list[Section]:
    sample = lesson.some(SEARCH_PICTURES)
    trials, chosen = Trials(sample), [family for family in weights if weights[family]]

    def rate(tried: dict[str, float]) -> float:
        return float(np.mean(trials.margins(tried) > 0))

    def points(train: Indices) -> Floats:
        tables = [(sample.table[family], weights[family]) for family in chosen]
        lenses = [fit_lens(rows[train], sample.classes[train], principal_axes(rows)) for rows, _ in tables]
        return np.hstack([weight**0.5 * lens.look(rows) for lens, (rows, weight) in zip(lenses, tables, strict=True)])

    shares = [
        (family, FAMILIES[family].meaning, f"{weight / sum(weights.values()):.0%}" if weight else "not chosen")
        for family, weight in sorted(weights.items(), key=lambda pair: -pair[1])
    ]
    rows = [(family, rate({family: 1.0}), _time(describe, parts, [family])) for family in weights]
    rows.append(("all, evenly", rate(evenly(list(weights))), _time(describe, parts, weights)))
    rows.append(("adaptive choice", rate(weights), _time(describe, parts, chosen)))
    return [
        Section(
            "Features chosen",
            "A family that is not chosen has no say in the name. It still sends a part to review if the part is far "
            "from all that were taught under that name.",
            table=[("family", "what it measures", "weight"), *shares],
        ),
        Section(
            "Why they were chosen",
            "Each change was kept because it lowered the loss on held-out pictures by more than two standard errors. "
            "The loss is 0 when every picture is named rightly and by a wide margin.",
            table=[
                ("change", "named rightly", "loss"),
                *((s.change, f"{s.accuracy:.1%}", f"{s.loss:.3f}") for s in steps),
            ],
        ),
        _alone(rows),
        _classifiers(rate(weights), sample, trials.folds, points),
    ]


def _paper_sections(search: Search, parts: list[Part]) -> list[Section]:
    sample, chosen = search.lesson, search.chosen
    rows = []
    for family in PAPER_FAMILIES:
        own = (c for c in search.candidates if c.title.startswith(family))
        best = max(own, key=lambda candidate: candidate.rate)
        rows.append((best.title, best.rate, _time(describe_as_paper, parts, [family])))
    rows.append(("adaptive choice", chosen.rate, _time(describe_as_paper, parts, {c.family for c in chosen.choices})))
    why = (
        f"the first to pass {search.rung:.0%}, the highest rung reached"
        if search.rung
        else "the best: none reached a rung"
    )
    tuned = recognition_rate(sample, search.points, search.c, search.gamma)
    return [
        Section(
            "Features chosen",
            f"Of {len(search.candidates)} candidates, '{chosen.title}' was {why} on the ladder from 90% to 99%. "
            f"The SVM has C = {search.c:g} and gamma = {search.gamma:g}.",
            table=[
                ("class", "family", "n"),
                *((name, c.family, str(c.n)) for name, c in zip(sample.names, chosen.choices, strict=True)),
            ],
        ),
        Section(
            "Why they were chosen",
            "Every candidate, in the order tried.",
            bars=[(c.title, 100 * c.rate) for c in search.candidates],
            axes=("", "named rightly, %"),
        ),
        _alone(rows),
        _classifiers(tuned, sample, sample.folds(FOLDS), lambda _: search.points),
    ]


def _finders(judge: PartsJudge, finders: Mapping[str, FinderTrial]) -> Section:
    rows = [
        (name, FINDERS[name].meaning, f"{trial.found:.0%}", f"{trial.accuracy:.1%}", f"{trial.losses.mean():.3f}")
        for name, trial in finders.items()
    ]
    header = ("finder", "takes for the part", "part found", "named rightly", "loss")
    return Section("How the part is found", f"Training chose '{judge.scene.finder}'.", table=[header, *rows])


def _alone(rows: Sequence[tuple[str, float, float]]) -> Section:
    table = [(name, f"{rate:.1%}", f"{seconds * 1e3:.2f}") for name, rate, seconds in rows]
    bars = [(name, 100 * rate) for name, rate, _ in rows]
    return Section(ALONE, FLATTERED, [("features", "named rightly", "ms"), *table], bars, axes=("", "named rightly, %"))


def _classifiers(
    svm_rate: float, lesson: Lesson, folds: Sequence[tuple[Indices, Indices]], points: Callable[[Indices], Floats]
) -> Section:
    right = dict.fromkeys(RIVALS, 0)
    for train, held in folds:
        places = points(train)
        for name, rival in RIVALS.items():
            named = rival(places[train], lesson.classes[train], places[held], lesson.seed)
            right[name] += int(np.sum(named == lesson.classes[held]))
    rates = {"SVM": svm_rate} | {name: count / len(lesson) for name, count in right.items()}
    return Section(
        "The SVM against other classifiers",
        "On the chosen features, by cross-validation. The features were chosen for the SVM.",
        table=[("classifier", "named rightly"), *((name, f"{rate:.1%}") for name, rate in rates.items())],
    )


def _time(measure: Callable[[Part, Collection[str]], object], parts: list[Part], families: Collection[str]) -> float:
    laps = []
    for part in parts * 3:
        start = time.perf_counter()
        measure(part, families)
        laps.append(time.perf_counter() - start)
    return float(np.median(laps))
