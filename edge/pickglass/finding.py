"""What a model says of a picture. Everything above the tasks handles these, and knows no task."""

import re
from collections.abc import Sequence
from typing import Any, Literal, cast

from msgspec import Struct, json, structs

from pickglass.codes import Code, CodeField, Reason, in_words

Verdict = Literal["pass", "fail", "review", "invalid"]
SEVERITY: tuple[Verdict, ...] = ("pass", "review", "fail", "invalid")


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
    measures: dict[str, float] = {}  # of a part, as in a finding
    allowed: bool = False  # a defect that is reported, but by its kind or its size does not fail


class Finding(Struct, frozen=True, kw_only=True):
    """The verdict on a picture, and what it rests on. docs/mqtt.md describes the fields."""

    verdict: Verdict
    reason: str | None = None
    code: CodeField | None = None  # a stable word for the reason
    grade: float | None = None
    label: str | None = None
    score: float | None = None
    band: tuple[float, float] | None = None
    regions: list[Region] = []
    counts: dict[str, int] = {}  # parts: how many of each name are in view
    measures: dict[str, float] = {}  # the task's explanation; a name ends in its unit, as in `length_mm`
    health: dict[str, float] = {}  # the picture gate's readings
    task: str = ""
    model: str = ""

    @property
    def focus(self) -> Region | None:
        """The one object that it speaks of, if it does not speak of the whole picture."""
        return None

    def as_dict(self) -> dict[str, Any]:
        """Its JSON form, as plain dicts, lists, text and numbers."""
        return json.decode(json.encode(self))


def invalid(reason: Reason) -> Finding:
    """The finding for a picture that cannot be judged."""
    return Finding(verdict="invalid", reason=reason.text, code=reason.code)


def reason_of(finding: Finding) -> Reason | None:
    """The reason that a judge of this release gave."""
    return Reason(cast(Code, finding.code), finding.reason or "") if finding.code else None


def cause_of(finding: Finding) -> str:
    """A few words, by which like causes count together. A result from before there were codes has only its reason."""
    return in_words(finding.code) if finding.code else re.split("[;:]", finding.reason or finding.verdict)[0].strip()


def reviewed(finding: Finding, reason: Reason) -> Finding:
    """The finding with its best answer kept, but for a person to look at."""
    return structs.replace(finding, verdict="review", reason=reason.text, code=reason.code)


def worst(findings: Sequence[Finding]) -> Finding:
    """The gravest of several findings, whatever their order."""
    return max(findings, key=lambda f: (SEVERITY.index(f.verdict), f.score or 0.0, f.label or "", f.reason or ""))
