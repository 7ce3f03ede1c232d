"""Counting verdicts and their causes, and listing results for a spreadsheet."""

from collections import Counter
from collections.abc import Iterable

from pickglass.finding import Verdict
from pickglass.messages import Result
from pickglass.reports.sheet import Rows, cause_of
from pickglass.wording import count

VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "review", "invalid")
_NAMED = ("lot", "roll", "article", "specimen", "rubs")


class Tally:
    def __init__(self) -> None:
        self.verdicts: Counter[Verdict] = Counter()
        self.causes: Counter[tuple[Verdict, str]] = Counter()  # of all that did not pass
        self.missed = 0

    def add(self, result: Result) -> None:
        self.verdicts[result.verdict] += 1
        self.missed += result.missed
        if result.verdict != "pass":
            self.causes[result.verdict, _cause(result)] += 1

    @property
    def total(self) -> int:
        return self.verdicts.total()

    @property
    def yield_percent(self) -> float:
        """Of all results, since what could not be judged is rejected too. Rounded down: only all is 100."""
        return 1000 * self.verdicts["pass"] // max(1, self.total) / 10

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{self.verdicts[verdict]} {verdict}" for verdict in VERDICTS)
        return f"{count(self.total, 'result')} ({counts})"


def result_rows(results: Iterable[Result]) -> Rows:
    yield [*_NAMED, "verdict", "grade", "band_low", "band_high", "label", "score", "reason", "time", "seq", "model"]
    for result in results:
        named = [result.context.get(key) for key in _NAMED]
        found = [result.verdict, result.grade, *(result.band or (None, None)), result.label, result.score]
        yield [*named, *found, result.reason, result.time, result.seq, result.model]


def _cause(result: Result) -> str:
    if result.verdict != "fail":
        return cause_of(result)
    return result.label or ("failed" if result.grade is None else f"grade {result.grade:g}")
