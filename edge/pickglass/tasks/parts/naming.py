"""What both methods say of a part."""

from typing import NamedTuple

from pickglass.codes import Reason

SURE = 0.5  # a confidence below this goes to review


class Naming(NamedTuple):
    best: int  # the class
    confidence: float  # from 0 to 1
    doubt: Reason | None = None  # why the confidence is below SURE


def confidence_at(value: float, hopeless: float, limit: float, certain: float) -> float:
    """0 at `hopeless`, SURE at `limit` and 1 at `certain`, with straight lines between. They may rise or fall."""
    toward = (value - limit) / (certain - limit)
    if toward < 0:
        toward = (limit - value) / (hopeless - limit)
    return SURE * (1 + min(max(toward, -1.0), 1.0))
