"""The points of a station's trend. In a long window, each stands for several results and shows the worst."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from pickglass.finding import SEVERITY
from pickglass.labels import Classes, Flaws, Grades, Labels
from pickglass.mqtt.messages import Result

POINTS = 400
_LARGEST = 1e100  # sums of such numbers stay finite


def bounded(value: float) -> float:
    """Safe to add up."""
    return max(-_LARGEST, min(value, _LARGEST))


def trend(results: Sequence[Result], model: str, rules: Mapping[str, Labels | None]) -> dict[str, Any]:
    """`model` is the live one, and `rules` has the labels of each model by its hash."""
    labels = rules.get(model)
    graded = isinstance(labels, Grades) or (labels is None and any(result.grade is not None for result in results))
    low_is_bad = graded or isinstance(labels, Classes)
    if labels is not None:  # Another task's numbers mean something else.
        results = [each for each in results if isinstance(rules.get(each.model) or labels, type(labels))]

    def value(result: Result) -> float | None:
        number = result.grade if graded else result.score
        return None if number is None else bounded(number)

    def badness(result: Result) -> tuple[bool, int, float]:
        number = value(result)
        return number is not None, SEVERITY.index(result.verdict), (number or 0) * (-1 if low_is_bad else 1)

    size = math.ceil(len(results) / POINTS) or 1
    groups = [results[start : start + size] for start in range(0, len(results), size)]
    values = [[number for number in map(value, group) if number is not None] for group in groups]
    worst = [max(group, key=badness) for group in groups]
    return {
        "name": "Grade" if graded else "Confidence" if low_is_bad else "Score",
        "limit": _limit(labels),
        "fails": "below" if low_is_bad else "above",
        "span": [1, 5] if graded else [0, 1] if low_is_bad else [],
        "seq": [each.seq for each in worst],
        "time": [each.time for each in worst],
        "verdict": [each.verdict for each in worst],
        "camera": [each.camera for each in worst],
        "value": [value(each) for each in worst],
        "limits": [_limit(rules.get(each.model)) for each in worst],
        "size": [len(group) for group in groups],
        "invalid": [sum(each.verdict == "invalid" for each in group) for group in groups],
        "mean": [statistics.fmean(group) if group else None for group in values],
        "low": [min(group, default=None) for group in values],
        "high": [max(group, default=None) for group in values],
        "changes": sorted({place // size for place in _changes_of_model(results)}),
    }


def _limit(labels: Labels | None) -> float | None:
    return bounded(labels.limit) if isinstance(labels, Grades | Flaws) else None


def _changes_of_model(results: Sequence[Result]) -> list[int]:
    """The places of the results that have another model than their camera's one before."""
    places, latest = [], dict[str | None, str]()
    for place, result in enumerate(results):
        if result.model:
            if latest.get(result.camera, result.model) != result.model:
                places.append(place)
            latest[result.camera] = result.model
    return places
