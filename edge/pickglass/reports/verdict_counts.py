"""Counts verdicts, and the causes of those that are not `pass`."""

import math
from collections import Counter

from pickglass.finding import Verdict, cause_of
from pickglass.mqtt.messages import Result
from pickglass.reports.corrections import is_corrected
from pickglass.wording import count

VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "review", "invalid")


class VerdictCounts:
    """Running counts of results."""

    def __init__(self) -> None:
        self.verdicts: Counter[Verdict] = Counter()
        self.causes: Counter[tuple[Verdict, str]] = Counter()  # of all that did not pass
        self.missed = 0
        self.corrected = 0  # by a person

    def add(self, result: Result) -> None:
        """Counts one result."""
        self.verdicts[result.verdict] += 1
        self.missed += result.missed
        self.corrected += is_corrected(result)
        if result.verdict != "pass":
            self.causes[result.verdict, _cause(result)] += 1

    @property
    def total(self) -> int:
        """How many results there are."""
        return self.verdicts.total()

    @property
    def yield_percent(self) -> float:
        """The share of all results that passed. What could not be judged counts as rejected."""
        return self.percent(self.verdicts["pass"])

    def percent(self, number: int) -> float:
        """`number` as a share of all results, to one decimal or two significant figures.

        It is rounded down, so that it is 100 only for all of them, and 0 only for none.
        """
        scale = 10 ** max(1, 1 - math.floor(math.log10(100 * number / self.total))) if number else 1
        return float(100 * scale * number // max(1, self.total) / scale)

    @property
    def summary(self) -> str:
        """The counts in one line."""
        each = ", ".join(f"{self.verdicts[verdict]} {verdict}" for verdict in VERDICTS)
        return f"{count(self.total, 'result')} ({each})" + corrected_text(self.corrected)


def corrected_text(number: int) -> str:
    """What a summary says of people's corrections."""
    return f", {number:,} corrected by a person" if number else ""


def _cause(result: Result) -> str:
    if result.verdict != "fail":
        return cause_of(result)
    if result.label and result.code == "out_of_tolerance":
        return f"{result.label} {cause_of(result)}"
    return result.label or ("failed" if result.grade is None else f"grade {result.grade:g}")
