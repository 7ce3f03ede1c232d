from pathlib import Path

import pytest

from pickglass.finding import Finding
from pickglass.labels import Grades
from pickglass.training.records import Outcome, Sample
from pickglass.training.report.conclusion import conclude

GRADES = Grades((1, 2, 3, 4, 5), 3.5)


def graded(truths, answer=lambda grade: grade):
    return [
        Outcome(
            Sample(Path(f"{n}.png"), f"{grade}", f"{n}", grade),
            Finding(verdict="pass" if answer(grade) > 3.5 else "fail", grade=answer(grade), score=answer(grade)),
        )
        for n, grade in enumerate(truths)
    ]


@pytest.mark.parametrize(
    ("outcomes", "fitness", "words"),
    [
        (graded([1, 2, 3, 4, 5] * 10), "fit", "It passed 0 of the 30 pictures that should fail"),
        (graded([1, 2, 3, 4, 5] * 2), "unproven", "at least 16 more specimens that should fail"),
        (graded([1, 2, 4, 5] * 10, lambda grade: 6 - grade), "unfit", "no better than guessing"),
        (
            graded([1, 2, 3, 4, 5] * 10, lambda grade: max(grade, 4) if grade > 2 else grade),
            "unfit",
            "3 and 4 (10 pictures)",
        ),
        (graded([1, 5] * 3), "unproven", "grade 2, 3, 4: there is none"),
        (graded([1, 2] * 20), "unproven", "10 more specimens that should pass"),
        (graded([1, 2, 3] * 10 + [5]), "unproven", "only 1 specimen that should pass"),
        ([], "unproven", "the error is unknown"),
    ],
)
def test_the_conclusion_says_whether_it_is_fit_and_what_to_collect(outcomes, fitness, words):
    conclusion = conclude(outcomes, GRADES)
    assert conclusion.fitness == fitness
    assert words in " ".join(conclusion.lines())
