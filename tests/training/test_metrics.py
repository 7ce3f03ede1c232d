import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from pickglass.errors import PickglassError
from pickglass.finding import Finding, invalid
from pickglass.inspection.gate import DARK
from pickglass.labels import Classes, Flaws, Grades
from pickglass.training.metrics import measure
from pickglass.training.records import Outcome, Sample
from pickglass.training.report.advice import among_graders, more_specimens
from pickglass.training.statistics import rate, specimens_to_show

GRADES = Grades(tuple(step / 2 for step in range(2, 11)), 3.5)


def graded(true, said, group, verdict=None, opinions=()):
    verdict = verdict or ("pass" if said >= 3.5 else "fail")
    finding = Finding(verdict=verdict, grade=said, score=said, band=(said - 0.5, said + 0.5)) if said else invalid(DARK)
    return Outcome(Sample(Path("a.png"), f"{true:g}", str(group), true, opinions), finding)


def named(true, said, verdict="pass", score=1.0):
    return Outcome(Sample(Path("a.png"), true, true), Finding(verdict=verdict, label=said, score=score))


@pytest.mark.parametrize("seed", range(4))
def test_grades_against_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice([2, 3, 4, 7, 10], 60)  # in half grades, with gaps
    said = np.clip(true + rng.integers(-2, 2, 60), 2, 10)
    figures = measure(
        [graded(t / 2, s / 2, n) for n, (t, s) in enumerate(zip(true.tolist(), said.tolist(), strict=True))], GRADES
    )
    assert figures.accuracy == pytest.approx(metrics.accuracy_score(true, said))
    assert figures.mean_error == pytest.approx(metrics.mean_absolute_error(true, said) / 2)
    assert figures.weighted_kappa == pytest.approx(
        metrics.cohen_kappa_score(true, said, labels=range(2, 11), weights="quadratic")
    )
    assert figures.within_half_grade == figures.band_coverage == pytest.approx(np.mean(abs(true - said) <= 1))
    matrix = [[figures.confusion.get(f"{t:g}", {}).get(f"{s:g}", 0) for s in GRADES.steps] for t in GRADES.steps]
    assert matrix == metrics.confusion_matrix(true, said, labels=range(2, 11)).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_flaws_against_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true, said = rng.choice(["good", "hole", "oil"], (2, 80), p=[0.6, 0.25, 0.15])
    scores = rng.integers(0, 6, 80) + (true != "good")  # with ties
    figures = measure(
        [named(t, s, score=float(x)) for t, s, x in zip(true, said, scores, strict=True)], Flaws(("hole", "oil"), 3)
    )
    assert figures.auroc == pytest.approx(metrics.roc_auc_score(true != "good", scores))
    assert figures.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, said))


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 5))
def test_limits_are_wilsons_and_more_pictures_of_a_specimen_do_not_narrow_them(hits, misses, views):
    if specimens := [True] * hits + [False] * misses:
        found = rate(specimens * views, [str(number) for number in range(len(specimens))] * views)
        assert found.limits == pytest.approx(binomtest(hits, len(specimens)).proportion_ci(method="wilson"), abs=1e-6)


def test_the_specimens_needed_to_show_a_rate():
    enough = specimens_to_show(0.05)
    fewer, just = (binomtest(0, n).proportion_ci(method="wilson").high for n in (enough - 1, enough))
    assert just < 0.05 < fewer


def test_invalid_is_wrong_and_review_keeps_its_answer_and_neither_passes():
    outcomes = [
        graded(3, 4, "a"),
        graded(3, 4, "b", "review"),
        graded(4, 3, "c"),
        graded(4, 4, "d", "review"),
        graded(5, None, "e", "invalid"),
    ]
    figures = measure(outcomes, GRADES)
    assert (figures.passed, figures.failed, figures.review, figures.invalid) == (1, 1, 2, 1)
    assert (figures.accuracy, figures.within_half_grade, figures.accuracy_when_sure, figures.mean_error) == (
        0.2,
        0.2,
        0,
        0.75,
    )
    assert (figures.false_passes, figures.should_fail) == (1, 2)
    assert (figures.false_rejects, figures.held_back, figures.should_pass) == (1, 2, 3)


def test_good_cloth_alone_gives_no_miss_rate():
    figures = measure([named("good", "good")], Flaws((), 1))
    assert figures.false_pass_rate is figures.false_pass_limits is figures.auroc is None


def test_a_kind_of_defect_that_was_never_taught_is_right_if_it_is_caught():
    assert measure([named("hole", "defect", "fail"), named("hole", "good")], Flaws((), 1)).accuracy == 0.5


def test_an_untaught_part_should_not_pass():
    figures = measure(
        [named("nut", "Nut"), named("pin", "Nut"), named("pin", "Nut", "review")], Classes(("Nut",), ("Nut",))
    )
    assert (figures.untaught, figures.untaught_named, figures.false_passes) == (2, 1, 1)
    assert math.isclose(figures.accuracy, 1 / 3)


def with_errors(wrong):
    return [graded(3, 2 if n < wrong else 3, n) for n in range(40)]


@pytest.mark.parametrize(
    ("now", "with_half", "answer"), [(2, 20, "Yes"), (2, 3, "Perhaps"), (2, 2, "Probably not"), (0, 9, "Not for")]
)
def test_whether_more_specimens_would_help(now, with_half, answer):
    def with_share(share):
        if share < 0.5:
            raise PickglassError("too few", "add more")
        return with_errors(with_half)

    section = more_specimens(with_errors(now), with_share, GRADES)
    assert section.text.startswith(answer)
    assert section.curve == [(20, with_half / 40), (30, with_half / 40), (40, now / 40)]


def test_a_few_specimens_are_never_called_enough():
    few = with_errors(2)[:8]
    assert more_specimens(few, lambda share: few, GRADES).text.startswith("Perhaps")


@pytest.mark.parametrize(("said", "words", "difference"), [(3, "at least as well", "0.25"), (5, "less well", "1.75")])
def test_the_model_among_the_graders(said, words, difference):
    section = among_graders([graded(3, said, n, opinions=(3, 3.5)) for n in range(5)], ["A", "B"])
    assert words in section.text
    assert [row[2] for row in section.table[1:3]] == ["0.50", difference]
    assert among_graders([graded(3, said, 0, opinions=(3, None))], ["A", "B"]) is None
