"""The plain conclusion that opens `train` and every report: is the model fit for the line, and what to collect next."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pickglass.labels import GOOD, Classes, Flaws, Grades, Labels
from pickglass.training.metrics import INVALID, Metrics, is_right, measure, should_pass
from pickglass.training.records import Outcome
from pickglass.training.statistics import specimens_to_show
from pickglass.wording import count, percent, some

# These bars are the project's own choice for a first trial on a line. A mill may well ask for more.
MOST_FALSE_PASSES = 0.05
MOST_GOOD_STOPPED = 0.2
LEAST_PARTS_NAMED = 0.9  # the first rung of the parts paper's ladder
FEWEST_GOOD = 10  # specimens that should pass; fewer could hide that a third of them is stopped
PROOF = 0.15  # the upper 95% confidence limit of the error must be below this
THEN_EVALUATE = ", and run `pickglass evaluate` on them"

Fitness = Literal["fit", "unproven", "unfit"]
HEADLINES: dict[Fitness, str] = {
    "fit": "Fit for the line",
    "unproven": "Not yet shown to be fit for the line",
    "unfit": "Not fit for the line",
}


class Conclusion(NamedTuple):
    """Whether a model is fit for the line, why, and what to collect next."""

    fitness: Fitness
    reasons: list[str]  # a sentence each
    collect: list[str]  # what would help most, a sentence each

    @property
    def headline(self) -> str:
        return HEADLINES[self.fitness]

    def lines(self) -> list[str]:
        return [f"{self.headline}.", *(f"  {line}" for line in (*self.reasons, *self.collect))]


def conclude(outcomes: Sequence[Outcome], labels: Labels, caveats: Sequence[str] = ()) -> Conclusion:
    """From pictures that the model never saw. `caveats` say why the figures may flatter it."""
    if not outcomes:
        reason = "There are too few specimens to hold any out, so the error is unknown."
        return Conclusion("unproven", [reason], ["Collect at least three specimens of each label."])
    figures = measure(outcomes, labels)
    faults, doubts = _faults(figures, labels), [*caveats, *_doubts(figures, labels)]
    if 0 < (good := _good_specimens(outcomes, labels)) < FEWEST_GOOD:
        doubts.append(f"With only {count(good, 'specimen')} that should pass, the rate of false rejects is unsure.")
    collect = _wanted(outcomes, figures, labels)
    if faults or doubts:
        return Conclusion("unfit" if faults else "unproven", faults + doubts, collect)
    return Conclusion("fit", [_record(figures)], collect)


def division_caveat(outcomes: Sequence[Outcome], divided: Sequence[str]) -> list[str]:
    """Says which specimens cross-validation could not keep on one side, if any."""
    if not divided:
        return []
    pictures = sum(sample.group in divided for sample, _ in outcomes)
    return [
        f"Too little was left to train on without {some([repr(group) for group in divided])}, so {pictures:,} pictures "
        "were judged by models that had seen others of the same specimen. The figures flatter the model."
    ]


def _good_specimens(outcomes: Sequence[Outcome], labels: Labels) -> int:
    return len({sample.group for sample, _ in outcomes if should_pass(sample, labels)})


def _names_only(figures: Metrics, labels: Labels) -> bool:
    """Every taught part passes, so only the name can be wrong."""
    return isinstance(labels, Classes) and not figures.should_fail


def _faults(figures: Metrics, labels: Labels) -> list[str]:
    faults = []
    chance = 1 / len(figures.confusion)
    if chance < 1 and (figures.balanced_accuracy or 0) <= chance:
        faults.append(f"It is no better than guessing: {percent(figures.balanced_accuracy)} right, label by label.")
    elif isinstance(labels, Classes) and (figures.accuracy or 0) <= LEAST_PARTS_NAMED:
        faults.append(f"It named only {percent(figures.accuracy)} of the parts rightly.")
    if (figures.false_pass_rate or 0) > MOST_FALSE_PASSES:
        faults.append(f"It passed {figures.false_passes} of the {figures.should_fail} pictures that should fail.")
    if (stopped := figures.good_stopped) > MOST_GOOD_STOPPED * figures.should_pass:
        faults.append(f"It stopped {stopped} of the {figures.should_pass} pictures that should pass.")
    return faults


def _doubts(figures: Metrics, labels: Labels) -> list[str]:
    if _names_only(figures, labels):
        error, what = 1 - (figures.accuracy_limits or (0, 1))[0], "parts could be named wrongly"
    elif not figures.should_fail:
        return [
            "There is no picture of a bad specimen, so the miss rate is unknown: nothing here shows what it can find."
        ]
    elif not figures.should_pass:
        return ["There is no picture of a good specimen, so the rate of false rejects is unknown."]
    else:
        error, what = (figures.false_pass_limits or (0, 1))[1], "bad specimens could pass"
    if error > PROOF:
        return [f"For all that {count(figures.specimens, 'specimen')} show, {error:.0%} of {what}."]
    return []


def _record(figures: Metrics) -> str:
    good = f"stopped {figures.good_stopped} of the {figures.should_pass} pictures that should pass"
    if not figures.should_fail:
        return f"It named {percent(figures.accuracy)} of the parts rightly, and {good}."
    return f"It passed {figures.false_passes} of the {figures.should_fail} pictures that should fail, and {good}."


def _wanted(outcomes: Sequence[Outcome], figures: Metrics, labels: Labels) -> list[str]:
    wanted = []
    taught = {sample.grade for sample, _ in outcomes if sample.grade is not None}
    if isinstance(labels, Grades) and (missing := [g for g in range(1, 6) if all(abs(g - t) >= 1 for t in taught)]):
        wanted.append(f"Collect specimens of grade {', '.join(map(str, missing))}: there is none.")
    counted = {s.group for s, _ in outcomes if _names_only(figures, labels) or not should_pass(s, labels)}
    if (lacking := specimens_to_show(PROOF) - len(counted)) > 0:
        kind = "" if _names_only(figures, labels) else " that should fail"
        use = THEN_EVALUATE if isinstance(labels, Flaws) and not counted else ""
        wanted.append(f"Collect at least {count(lacking, 'more specimen')}{kind}{use}.")
    if not _names_only(figures, labels) and (lacking := FEWEST_GOOD - _good_specimens(outcomes, labels)) > 0:
        wanted.append(f"Collect at least {count(lacking, 'more specimen')} that should pass.")
    confused: Counter[str] = Counter()
    for label, answers in figures.confusion.items():
        for said, pictures in answers.items():
            if said != INVALID and not is_right(label, said, labels):
                confused[" and ".join(sorted((label, said)))] += pictures
    if confused and set(figures.confusion) != {GOOD}:
        pairs = "; ".join(f"{pair} ({count(times, 'picture')})" for pair, times in confused.most_common(3))
        wanted.append(f"It most often confuses {pairs}. Check those labels, and collect more of each.")
    if refused := [sample.short_name for sample, finding in outcomes if finding.verdict == "invalid"]:
        wanted.append(f"Take these again, which cannot be judged: {some(refused)}.")
    return wanted or ["Nothing more is needed now. Add specimens from other batches as they come."]
