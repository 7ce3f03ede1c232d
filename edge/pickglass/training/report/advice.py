"""Two questions that a report answers: would more specimens help, and does the model grade as well as people do?"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import combinations

from pickglass.errors import PickglassError
from pickglass.labels import Grades, Labels
from pickglass.training.metrics import error_of
from pickglass.training.records import Outcome, Section
from pickglass.training.statistics import Z95, mean, specimens_to_show, weighted_kappa
from pickglass.wording import percent

SHARES = (0.25, 0.5, 0.75)
FEW_SPECIMENS = 30

Pairs = list[tuple[str, float, float]]  # a specimen, and two grades of one of its pictures


def more_specimens(
    held_out: Sequence[Outcome], with_share: Callable[[float], Sequence[Outcome]] | None, labels: Labels
) -> Section:
    """The learning curve, and what it suggests. `with_share` cross-validates on a share of the specimens."""
    title = "Would more specimens help?"
    errors = {1.0: _errors(held_out, labels)}
    for share in SHARES:
        with suppress(PickglassError):  # too few to train on
            if with_share and (outcomes := with_share(share)):
                errors[share] = _errors(outcomes, labels)
    specimens = len(errors[1.0])
    proof = (
        "More specimens also narrow the limits above: to show that fewer than 5% of bad specimens pass takes "
        f"{specimens_to_show(0.05)} of them without a miss, and {specimens_to_show(0.01)} for 1%."
    )
    if len(errors) == 1:
        return Section(title, f"Training on fewer could not be tried, so the trend is unknown. {proof}")
    scale, unit = (1, "a specimen's error, grades") if isinstance(labels, Grades) else (100, "wrong answers, %")
    curve = [(share * specimens, scale * statistics.fmean(each.values())) for share, each in sorted(errors.items())]
    fewer = min((share for share in errors if share < 1), key=lambda share: abs(share - 0.5))
    gain, half_width = _difference(errors[fewer], errors[1.0])
    trial = f"training on {percent(fewer).replace('.0', '')} of them"
    if not any(errors[1.0].values()):
        text = "Not for accuracy: no held-out picture was wrong."
    elif gain > half_width:
        text = f"Yes: {trial} is clearly worse, so the error is still falling."
    elif gain > 0:
        text = f"Perhaps: {trial} is worse, but by no more than chance could explain."
    elif specimens < FEW_SPECIMENS:
        text = f"Perhaps: {trial} does as well, but {specimens} specimens are too few to show a trend."
    else:
        text = f"Probably not: {trial} does as well. Look at the worst misses, and check their labels and light."
    return Section(title, f"{text} {proof}", curve=curve, axes=("specimens to train on", unit))


def among_graders(outcomes: Sequence[Outcome], graders: Sequence[str]) -> Section | None:
    """None unless two graders graded the same picture, and the model did too."""
    people: dict[tuple[str, str], Pairs] = defaultdict(list)
    model: dict[str, Pairs] = defaultdict(list)
    for sample, finding in outcomes:
        said = {name: grade for name, grade in zip(graders, sample.opinions, strict=False) if grade is not None}
        if len(said) > 1 and finding.grade is not None:
            for one, other in combinations(said, 2):
                people[one, other].append((sample.group, said[one], said[other]))
            for name, grade in said.items():
                model[name].append((sample.group, grade, finding.grade))
    if not people:
        return None
    all_people, all_model = ([pair for pairs in side.values() for pair in pairs] for side in (people, model))
    table = [("", "Pairs", "Mean difference", "Exact", "Within half a grade", "Weighted kappa")]
    table += [
        _agreement("The graders with each other", all_people),
        _agreement("The model with the graders", all_model),
    ]
    table += [_agreement(f"{one} with {other}", pairs) for (one, other), pairs in people.items() if len(people) > 1]
    table += [_agreement(f"The model with {name}", pairs) for name, pairs in model.items()]
    excess, half_width = _difference(
        *(_by_group((g, abs(a - b)) for g, a, b in side) for side in (all_model, all_people))
    )
    if excess <= 0:
        text = "The model agrees with the graders at least as well as they agree with each other."
    elif excess > half_width:
        text = "The model agrees with the graders less well than they agree with each other."
    else:
        text = (
            "The model agrees with the graders less well than they agree with each other, but chance could explain it."
        )
    return Section("The model among the graders", text, table)


def _agreement(who: str, pairs: Pairs) -> tuple[str, str, str, str, str, str]:
    gaps = [abs(one - other) for _, one, other in pairs]
    kappa = weighted_kappa([(one, other) for _, one, other in pairs])
    exact, near = (percent(mean([gap <= most for gap in gaps])) for most in (0, 0.5))
    return (
        who,
        str(len(gaps)),
        f"{statistics.fmean(gaps):.2f}",
        exact,
        near,
        "unknown" if kappa is None else f"{kappa:.2f}",
    )


def _errors(outcomes: Sequence[Outcome], labels: Labels) -> dict[str, float]:
    return _by_group((outcome.sample.group, error_of(outcome, labels)) for outcome in outcomes)


def _by_group(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    grouped = defaultdict(list)
    for group, value in values:
        grouped[group].append(value)
    return {group: statistics.fmean(each) for group, each in grouped.items()}


def _difference(one: dict[str, float], other: dict[str, float]) -> tuple[float, float]:
    """The mean difference over the specimens that both have, and how far chance could move it."""
    gaps = [one[group] - other[group] for group in one if group in other]
    if len(gaps) < 2:
        return sum(gaps), math.inf
    return statistics.fmean(gaps), Z95 * statistics.stdev(gaps) / math.sqrt(len(gaps))
