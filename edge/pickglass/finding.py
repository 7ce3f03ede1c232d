"""What a model says of a picture. Everything above the tasks handles these, and knows no task."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

Verdict = Literal["pass", "fail", "review", "invalid"]
SEVERITY: tuple[Verdict, ...] = ("pass", "review", "fail", "invalid")


class Reason(NamedTuple):
    """Why a finding is `review` or `invalid`."""

    code: str  # a stable word, for programs
    text: str  # the cause, then the remedy, for people


class Region(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A place in the given picture, in its pixels."""

    x: int
    y: int
    width: int
    height: int
    score: float | None = None
    label: str | None = None
    width_mm: float | None = None
    height_mm: float | None = None


class Finding(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reason: str | None = None
    code: str | None = None  # a stable word for the reason
    grade: float | None = None
    label: str | None = None
    score: float | None = None
    band: tuple[float, float] | None = None
    regions: list[Region] = []
    measures: dict[str, float] = {}  # the task's explanation; a name ends in its unit, as in `length_mm`
    health: dict[str, float] = {}  # the picture gate's readings
    task: str = ""
    model: str = ""


def invalid(reason: str) -> Finding:
    return Finding(verdict="invalid", reason=reason)


def reviewed(finding: Finding, reason: Reason) -> Finding:
    """The finding with its best answer kept, but for a person to look at."""
    return structs.replace(finding, verdict="review", reason=reason.text, code=reason.code)


def worst(findings: Sequence[Finding]) -> Finding:
    """The gravest of several findings, whatever their order."""
    return max(findings, key=lambda f: (SEVERITY.index(f.verdict), f.score or 0.0, f.label or "", f.reason or ""))
