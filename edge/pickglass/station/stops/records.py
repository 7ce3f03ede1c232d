"""What the stop rules take in and give out."""

from typing import Literal, NamedTuple

from pickglass.mqtt.messages import Mark

Rule = Literal["running", "repeating", "points", "kind", "unjudged"]


class Detection(NamedTuple):
    """A region of one frame, on the roll."""

    mark: Mark
    label: str
    fails: bool  # otherwise it is allowed, or its picture only went to review
    is_allowed: bool = False
    is_faint: bool = False  # it went to review for that. It adds to a fault of which some other part fails
    frame_mm: float = 0.0  # where its frame starts


class Cause(NamedTuple):
    """A rule that is broken. The latch makes a numbered stop of it."""

    rule: Rule
    message: str
    place: Mark
    latest: Mark  # the fault's newest part, by which its next parts are known
    label: str = ""
    pitch_mm: float | None = None


def where(mark: Mark) -> str:
    """A place on the roll, for a message."""
    return f"from {mark.along_mm / 1000:.2f} m, {mark.across_mm + mark.width_mm / 2:.0f} mm from the edge"
