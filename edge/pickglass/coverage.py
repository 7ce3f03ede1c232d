"""The coverage rule: a picture passes only if as much of it was judged as of the taught ones.

A judge reports what it judged and what it left out as named readings. Training stores each reading's tolerance interval
in the model, and a reading outside its interval sends the picture to review. docs/picture-gate.md explains each one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from pickglass.finding import Reason

Aspect = Literal["area", "hidden", "surplus", "cut", "faint", "small"]
Coverage = Mapping[Aspect, float]
_Bound = Annotated[float, Meta(ge=0, le=1e9)]
Interval = tuple[_Bound, _Bound]
Limits = dict[Aspect, Interval]

NO_LIMIT = 1e9
CLUTTER_MARGIN = 1.25


class Rule(NamedTuple):
    reason: Reason
    interval: Callable[[Sequence[float]], Interval]  # from the taught pictures' readings, in rising order


def _clutter(taught: Sequence[float]) -> Interval:
    """An object that was left out reads above 1, and counts unless the taught pictures held as much."""
    return 0.0, max([1.0, *(CLUTTER_MARGIN * value for value in taught[-1 - len(taught) // 200 :][:1])])


RULES: dict[Aspect, Rule] = {
    "surplus": Rule(
        Reason("surplus_object", "too many objects: not all of them were judged; show fewer parts at a time"), _clutter
    ),
    "cut": Rule(
        Reason("cut_object", "cut object: the frame's edge cuts something beside the part; space the parts out"),
        _clutter,
    ),
    "faint": Rule(
        Reason("faint_object", "faint object: something too faint to name is in view; take it away, or teach it"),
        _clutter,
    ),
    "small": Rule(
        Reason("small_object", "small object: something too small to name is in view; take it away, or teach it"),
        _clutter,
    ),
}


def learn(taught: Sequence[Coverage]) -> Limits:
    """The tolerance interval of each reading that the taught pictures gave."""
    readings = {aspect: sorted(own[aspect] for own in taught if aspect in own) for aspect in RULES}
    return {aspect: RULES[aspect].interval(values) for aspect, values in readings.items() if values}


def shortfall(coverage: Coverage, limits: Limits) -> Reason | None:
    """Why the picture may not pass, if something was left out that the teaching does not explain."""
    for aspect, rule in RULES.items():
        if aspect in coverage:
            low, high = limits.get(aspect) or rule.interval(())
            if not low <= coverage[aspect] <= high or math.isnan(coverage[aspect]):
                return rule.reason
    return None
