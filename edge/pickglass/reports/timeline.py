"""Places results in a period by their order, since a station's clock may jump."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from pickglass.mqtt.messages import Result, timestamp
from pickglass.reports.common import Records
from pickglass.reports.losses import SequenceAudit, SequenceGap

# How far two clocks, or a clock before and after it is set, may differ without it being a jump. It is a choice.
CLOCK_TOLERANCE = timedelta(minutes=5)


class ClockJump(NamedTuple):
    """A run of results dated outside the period, although those just before and after it are inside."""

    first: Result
    length: int  # in results
    since: str  # the times of those neighbours
    until: str


def latest_plausible_time() -> str:
    """Now, plus the tolerance. A result with a later time is misdated."""
    return timestamp((datetime.now().astimezone() + CLOCK_TOLERANCE).timestamp())


class Timeline:
    """The results from `since` up to but without `until`, and what is missing of them. Iterate over `survey` first."""

    def __init__(self, records: Records, since: str, until: str) -> None:
        self._records, self._since, self._until = records, since, until
        self._jumps: dict[str, ClockJump] = {}  # by the id of its first result
        self.model_before: str | None = None  # of the result before the period's first
        self.ahead = 0  # how many results directly after the period's last are dated in the future
        self.losses: list[SequenceGap] = []

    @property
    def misdated(self) -> int:
        """How many results are counted although their own time lies outside."""
        return sum(jump.length for jump in self._jumps.values())

    def results(self) -> Iterator[Result]:
        """In the order in which they were made. A misdated one is given a time between its neighbours'."""
        left, jump = 0, None
        for result in self._records.results() if self._jumps else self._records.results(self._since, self._until):
            if result.id in self._jumps:
                jump = self._jumps[result.id]
                left = jump.length
            if left and jump:
                left -= 1
                moment = datetime.fromisoformat(jump.since) + _between(jump.first.time, result.time)
                time = min(max(timestamp(moment.timestamp()), jump.since), jump.until)
                yield structs.replace(result, time=time)
            elif self._since <= result.time < self._until:
                yield result

    def survey(self) -> Iterator[Result]:
        """Reads every held result, and gives those dated within the period. At its end, losses and jumps are known."""
        audit, since, until = SequenceAudit(self._records), self._since, self._until
        inside: Result | None = None  # the latest
        outside: tuple[Result, Result] | None = None  # the first and the last since then
        count, future = 0, latest_plausible_time()
        for result in audit:
            if since <= result.time < until:
                if inside and outside:
                    lasted = _between(outside[0].time, outside[1].time)
                    if -CLOCK_TOLERANCE <= lasted <= _between(inside.time, result.time) + CLOCK_TOLERANCE:
                        self._jumps[outside[0].id] = ClockJump(outside[0], count, inside.time, result.time)
                    outside, count, self.ahead = None, 0, 0
                inside = result
                yield result
            elif inside:
                outside, count = (outside[0] if outside else result, result), count + 1
                self.ahead += result.time > future and self.ahead == count - 1
            else:
                self.model_before = result.model
        self.losses = [
            loss
            for loss in audit.losses
            if (loss.before is None or loss.before.time < until) and (loss.after is None or loss.after.time >= since)
        ]


def _between(earlier: str, later: str) -> timedelta:
    return datetime.fromisoformat(later) - datetime.fromisoformat(earlier)
