"""What a data set still lacks before it can be trained, and what would make it better."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pickglass.dashboard.teaching.data_set import DataSet, Picture
from pickglass.errors import PickglassError
from pickglass.inspection.model import SAME_SCALE
from pickglass.labels import GOOD
from pickglass.wording import count, some

# The least that the tasks accept. Importing their own would load the training libraries; a test holds the two equal.
LEAST_GOOD, LEAST_OF_A_PART = 8, 3
# What the manual advises.
ENOUGH_GOOD, ENOUGH_OF_A_PART, ENOUGH_OF_A_GRADE = 30, 10, 3


class Readiness(NamedTuple):
    """A sentence each."""

    missing: list[str]  # training cannot start
    advice: list[str]


def readiness(data_set: DataSet, pictures: Sequence[Picture]) -> Readiness:
    """From the labels alone: training may still refuse pictures for what they show."""
    labelled = [picture for picture in pictures if picture.label]
    try:
        spelling = {label: data_set.spelt(label) for label in {picture.label for picture in labelled}}
    except PickglassError as error:  # a folder that was made by hand
        return Readiness([f"{error}."], [])
    labelled = [picture._replace(label=spelling[picture.label]) for picture in labelled]
    missing, advice = {"pilling": _of_grades, "defects": _of_flaws, "parts": _of_parts}[data_set.task](labelled)
    advice = [] if missing else advice
    if waiting := len(pictures) - len(labelled):
        advice.insert(0, f"Label {count(waiting, 'more picture')}: training leaves out those without a label.")
    if 0 < (unscaled := sum(not picture.origin.mm_per_px for picture in labelled)) < len(labelled):
        advice.append(f"Check the scale of {count(unscaled, 'picture')} without one: it is taken to be the others'.")
    return Readiness([*missing, *_mixtures(labelled)], advice)


def _of_grades(pictures: Sequence[Picture]) -> Readiness:
    specimens = {(picture.label, picture.origin.group or picture.key) for picture in pictures}
    by_grade = Counter(float(grade) for grade, _ in specimens)
    if len(by_grade) < 2:
        return Readiness(
            ["Add pictures of a second grade." if by_grade else "Add pictures of at least two grades."], []
        )
    if len({specimen for _, specimen in specimens}) < 2:
        return Readiness(["Add a second specimen: all these pictures are of one."], [])
    near = {grade: sum(n for own, n in by_grade.items() if abs(own - grade) < 1) for grade in range(1, 6)}
    few = [str(grade) for grade, number in near.items() if number < ENOUGH_OF_A_GRADE]
    advice = f"Better have {ENOUGH_OF_A_GRADE} specimens of each grade. There are fewer of {', '.join(few)}."
    return Readiness([], [advice] if few else [])


def _of_flaws(pictures: Sequence[Picture]) -> Readiness:
    good = sum(picture.label == GOOD for picture in pictures)
    if good < LEAST_GOOD:
        return Readiness([f"Add {count(LEAST_GOOD - good, 'more picture' if good else 'picture')} labelled good."], [])
    advice = [f"Better have {ENOUGH_GOOD} good pictures, from all along the roll."] if good < ENOUGH_GOOD else []
    if good == len(pictures):
        advice.append("Good cloth is enough to train. Only pictures of real defects can show how many it would miss.")
    return Readiness([], advice)


def _of_parts(pictures: Sequence[Picture]) -> Readiness:
    numbers = Counter(picture.label for picture in pictures)
    missing = [
        f"Add {count(LEAST_OF_A_PART - number, 'more picture')} of {name}."
        for name, number in sorted(numbers.items())
        if number < LEAST_OF_A_PART
    ]
    if len(numbers) < 2:
        kinds = "a second kind of part, such as one that could be mixed in" if numbers else "each of two kinds of part"
        missing.append(f"Add {LEAST_OF_A_PART} pictures of {kinds}.")
    few = sorted(name for name, number in numbers.items() if number < ENOUGH_OF_A_PART)
    advice = f"Better have {ENOUGH_OF_A_PART} of each part, at different angles. There are fewer of {some(few)}."
    return Readiness(missing, [advice] if few else [])


def _mixtures(pictures: Sequence[Picture]) -> Iterator[str]:
    scales = [picture.origin.mm_per_px for picture in pictures if picture.origin.mm_per_px]
    if scales and not math.isclose(min(scales), max(scales), rel_tol=SAME_SCALE):
        yield f"Keep pictures of one scale: these run from {min(scales):.4g} to {max(scales):.4g} mm per pixel."
    if len({len(picture.paths) for picture in pictures}) > 1:
        yield "Keep pictures of one kind of light: these were taken under different numbers of lamps."
