"""A lot's results by specimen and stage of rubbing, and whether the lot has passed."""

import bisect
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal

from pickglass.labels import name_key
from pickglass.mqtt.messages import Result
from pickglass.reports.common import LISTED, context_text, finding_text, seq_list, short_list
from pickglass.reports.corrections import ReviewedResult, is_corrected
from pickglass.station.line.context import key_of

Rubs = float | str  # text where it is no number, and "" where it was not given
Outcome = Literal["passed", "failed", "incomplete"]
MOST_PICTURES = 48  # on a sheet; a choice of layout


def rubs_of(result: Result, key: str = "rubs") -> Rubs:
    """The stage of a result, or another rub count in its context, however its number was typed."""
    text = key_of(result.context, key)
    whole, _, decimals = text.partition(".")
    return float(whole) if whole.isdecimal() and decimals in ("", "0") else text


def stage_text(rubs: Rubs) -> str:
    """A rub count for people."""
    return rubs or "not given" if isinstance(rubs, str) else f"{rubs:,.0f}"


class RubSeries:
    """The result that counts for each specimen at each stage.

    A later picture replaces one that was in doubt. Only a person's review can set a failure aside.
    """

    def __init__(self) -> None:
        self.specimens: dict[str, dict[Rubs, Result]] = {}  # the result that stands, under the name's first spelling
        self.stages: set[Rubs] = set()
        self.unnamed = 0  # results that name no specimen; each counts on its own
        self.unplaced: list[Result] = []  # the lowest grades that count without a cell in `specimens`, lowest first
        self._unplaced_failures: list[Result] = []  # the first few, enough for a sentence
        self._spellings: dict[str, str] = {}
        self._unnamed: dict[str, list[int]] = {"review": [], "invalid": []}
        self._replaced: list[int] = []  # failures
        self._without_rule: set[int] = set()

    def add(self, result: Result) -> None:
        """Takes the results in the order in which they were made."""
        if result.code == "no_pass_rule":
            self._without_rule.add(result.seq)
        if not (key := key_of(result.context, "specimen")):
            self.unnamed += 1
            self._add_unplaced(result)
            if result.verdict in self._unnamed:
                self._unnamed[result.verdict].append(result.seq)
            return
        row = self.specimens.setdefault(self._spellings.setdefault(key, context_text(result, "specimen")), {})
        self.stages.add(rubs := rubs_of(result))
        if earlier := row.get(rubs):
            left_out = earlier if _replaces(result, earlier, rubs) else result
            if rubs == "" and left_out.verdict in ("pass", "fail"):  # it may be of another stage, so it still counts
                self._add_unplaced(left_out)
            if left_out is result:
                return
        if earlier and earlier.verdict == "fail" and result.verdict != "fail":
            self._replaced.append(earlier.seq)
        row[rubs] = result

    def _add_unplaced(self, result: Result) -> None:
        if result.grade is not None:
            bisect.insort(self.unplaced, result, key=_lowest_first)
            del self.unplaced[MOST_PICTURES:]
        if result.verdict == "fail" and len(self._unplaced_failures) <= LISTED:
            self._unplaced_failures.append(result)

    def has(self, key: str) -> bool:
        """Whether a specimen's name has that key."""
        return key in self._spellings

    @property
    def rubs(self) -> list[Rubs]:
        """The stages in order. A lot's one unrubbed piece makes no stage that each specimen must have."""
        is_each_unrubbed = any(0 in row for row in self.specimens.values())
        stages = self.stages if is_each_unrubbed else self.stages - {0}
        return sorted(stages, key=lambda rubs: (isinstance(rubs, str), rubs))

    @property
    def effective(self) -> list[Result]:
        """One result for each specimen at each stage."""
        return [result for row in self.specimens.values() for result in row.values()]

    @property
    def graded(self) -> list[Result]:
        """The graded results that count, lowest first, whether or not they name a specimen or a stage."""
        return sorted((each for each in self.effective + self.unplaced if each.grade is not None), key=_lowest_first)

    def mean(self, rubs: Rubs) -> float | None:
        """The mean of the effective grades at a stage."""
        grades = [row[rubs].grade for row in self.specimens.values() if rubs in row]
        judged = [grade for grade in grades if grade is not None]
        return statistics.fmean(judged) if judged else None

    def failure(self) -> str:
        """What failed, for a sentence; empty if nothing did."""
        failed = [result for result in self.effective if result.verdict == "fail"] + self._unplaced_failures
        return short_list(map(_failure_text, sorted(failed, key=lambda result: result.seq)))

    def _seqs_with(self, verdict: Literal["review", "invalid"]) -> list[int]:
        return sorted([result.seq for result in self.effective if result.verdict == verdict] + self._unnamed[verdict])

    def doubts(self) -> list[str]:
        """The results that keep it from passing, even if nothing failed."""
        doubts = []
        if seqs := [seq for seq in self._seqs_with("review") if seq not in self._without_rule]:
            doubts.append(f"a person has yet to review {seq_list(seqs)}")
        if seqs := [seq for seq in self._seqs_with("review") if seq in self._without_rule]:
            doubts.append(f"a person has reviewed {seq_list(seqs)}, but no model's pass rule is known for that")
        if seqs := self._seqs_with("invalid"):
            doubts.append(f"{seq_list(seqs)} could not be judged")
        if self._replaced:
            doubts.append(f"{seq_list(self._replaced)} failed and passed when graded again, which a person must review")
        return doubts


def last_stage(series: Iterable[RubSeries]) -> float | None:
    """The highest rub count, if any is a number."""
    return max((rubs for each in series for rubs in each.stages if isinstance(rubs, float)), default=None)


def missing_stages(series: Sequence[RubSeries], final_rubs: float) -> list[str]:
    """Why the test is unfinished. `series` are those of each station that has a part of it."""
    held: dict[str, tuple[str, set[Rubs]]] = {}
    for each in series:
        for name, row in each.specimens.items():
            if each.stages != {""}:  # a station with another task knows no stages
                held.setdefault(name_key(name), (name, set()))[1].update(row)
    stages = list(dict.fromkeys(rubs for each in series for rubs in each.rubs if rubs != ""))
    missing = (
        f"specimen {name} at {stage_text(rubs)} rubs"
        for name, has in held.values()
        for rubs in stages
        if rubs not in has
    )
    doubts = [f"there is no result for {lacking}"] if (lacking := short_list(missing)) else []
    if (last := last_stage(series)) is not None and last < final_rubs:
        doubts.append(
            f"the test has reached {stage_text(last)} of {stage_text(final_rubs)} rubs: "
            "if it was to end there, give --final-rubs"
        )
    return doubts


def _lowest_first(result: Result) -> tuple[float, int]:
    return result.grade or 0, result.seq


def _failure_text(result: Result) -> str:
    if not (finding := finding_text(result)):
        return f"no. {result.seq} failed"
    verb = "was corrected to" if is_corrected(result) else "was judged"
    return f"no. {result.seq} {verb} {finding}"


def _replaces(later: Result, earlier: Result, rubs: Rubs) -> bool:
    if earlier.verdict == "fail" and later.verdict != "fail":
        # Without a rub count, the later picture may be of another stage.
        return later.verdict == "pass" and rubs != "" and not isinstance(earlier, ReviewedResult)
    return later.verdict != "invalid" or earlier.verdict == "invalid"
