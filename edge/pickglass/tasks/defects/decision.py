"""A defect model's settings, and the rules that turn evidence into a verdict. Training applies the same rules."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed
from pickglass.labels import DEFECT, GOOD, Flaws
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.normal_model import Tail, score_of
from pickglass.tasks.defects.segmentation import Box, Layout

_Distance = Annotated[float, Meta(ge=1e-3, le=1e6)]


class Optics(Struct, frozen=True, forbid_unknown_fields=True):
    """How pictures are measured. Training fixes this first."""

    layout: Layout
    reach: Literal[16, 32]  # px: the longest repeat of the weave that is looked for
    colour: bool


class Kinds(Struct, frozen=True, forbid_unknown_fields=True):
    tail: Tail  # of the network's suspicion
    share: Annotated[float, Meta(ge=0.001, le=0.999)]  # of the false alarms; the rest go to defects never taught
    review_limit: Annotated[float, Meta(ge=0, le=100)]  # a score


class Settings(Struct, frozen=True, forbid_unknown_fields=True, tag="default", tag_field="method"):
    optics: Optics
    window_area: Annotated[int, Meta(ge=256, le=1 << 18)]  # px, of the windows that the tails were fitted to
    tail: Tail  # of the deviation
    unlike_limits: tuple[_Distance, _Distance, _Distance, _Distance]  # for the parts of the signature
    kinds: Kinds | None = None


class Opinion(NamedTuple):
    score: float
    label: str  # if the score is too high to pass


def exposure(windows: Sequence[Box], settings: Settings) -> float:
    """The log of how many chances of a false alarm a frame has. A small window is no safer than a taught one."""
    return math.log(sum(max(1.0, box.width * box.height / settings.window_area) for box in windows))


def suspicion(outputs: Floats) -> Floats:
    """The network's log odds of a defect. Its first output is good cloth."""
    return np.logaddexp.reduce(outputs[..., 1:], axis=-1) - outputs[..., 0]


def opinion(deviation: float, outputs: Floats | None, chances: float, settings: Settings, labels: Flaws) -> Opinion:
    """Of one place, from its deviation and the network's outputs, in a frame of that `exposure`."""
    odd = settings.tail.rarity(deviation)
    kinds = settings.kinds
    if kinds is None or outputs is None:
        return Opinion(score_of(odd - chances), DEFECT)
    odd += math.log(1 - kinds.share)
    odds = float(suspicion(outputs))
    known = kinds.tail.rarity(odds) + math.log(kinds.share)
    label = labels.names[int(outputs[1:].argmax())] if known > odd or odds > 0 else DEFECT
    return Opinion(score_of(max(odd, known) - chances), label)


def unlikeness(distances: Floats, settings: Settings) -> float:
    """Above 1, the cloth is not the taught article."""
    return float((distances / settings.unlike_limits).max())


def foreign(unlike: float, labels: Flaws) -> Opinion:
    """Scores zero for the taught article, and above the limit for any other."""
    return Opinion(round(labels.limit + 1e-4 + 10 * math.log10(unlike), 4) if unlike > 1 else 0.0, DEFECT)


def passing_limit(settings: Settings, labels: Flaws) -> float:
    return min(settings.kinds.review_limit, labels.limit) if settings.kinds else labels.limit


def finding_of(worst: Opinion, settings: Settings, labels: Flaws) -> Finding:
    """The verdict, the label and the score of a frame whose worst place is this."""
    if worst.score <= passing_limit(settings, labels):
        return Finding(verdict="pass", label=GOOD, score=worst.score)
    finding = Finding(verdict="fail", label=worst.label, score=worst.score)
    faint = Reason("faint_defect", f"faint: this may be {worst.label}, though some good cloth looks as bad")
    return finding if worst.score > labels.limit else reviewed(finding, faint)
