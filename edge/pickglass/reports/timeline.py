"""Places results in a period by their order, since a station's clock may jump."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from pickglass.mqtt.messages import Result, timestamp
from pickglass.reports.losses import Audit
from pickglass.reports.sheet import Records

# How far two clocks, or a clock before and after it is set, may differ without it being a jump. It is a choice.
DRIFT = timedelta(minutes=5)


class Excursion(NamedTuple):
    """Results that are dated outside the period, although those just before and after them are inside."""

    first: Result
    length: int  # in results
    since: str  # the times of those neighbours
    until: str


def horizon() -> str:
    """A time after this lies in the future, so it is wrong."""
    return timestamp((datetime.now().astimezone() + DRIFT).timestamp())


class Timeline:
    """The results from `since` up to but without `until`, and what is missing of them."""

    def __init__(self, records: Records, since: str, until: str) -> None:
        self._records, self._since, self._until = records, since, until
        self._excursions: dict[str, Excursion] = {}  # by the id of its first result
        self.model_before: str | None = None  # of the result before the period's first
        self.ahead = 0  # results that follow the period's last at once, and are dated in the future
        audit = Audit(records)
        self._read(audit)
        self.losses = [
            loss
            for loss in audit.losses
            if (loss.before is None or loss.before.time < until) and (loss.after is None or loss.after.time >= since)
        ]

    @property
    def misdated(self) -> int:
        """How many results are counted although their own time lies outside."""
        return sum(excursion.length for excursion in self._excursions.values())

    def results(self) -> Iterator[Result]:
        """In the order in which they were made. A misdated one is given a time between its neighbours'."""
        left, excursion = 0, None
        for result in self._records.results() if self._excursions else self._records.results(self._since, self._until):
            if result.id in self._excursions:
                excursion = self._excursions[result.id]
                left = excursion.length
            if left and excursion:
                left -= 1
                moment = datetime.fromisoformat(excursion.since) + _between(excursion.first.time, result.time)
                time = min(max(timestamp(moment.timestamp()), excursion.since), excursion.until)
                yield structs.replace(result, time=time)
            elif self._since <= result.time < self._until:
                yield result

    def _read(self, audit: Audit) -> None:
        inside: Result | None = None  # the latest
        outside: tuple[Result, Result] | None = None  # the first and the last since then
        count, future = 0, horizon()
        for result in audit:
            if self._since <= result.time < self._until:
                if inside and outside:
                    lasted = _between(outside[0].time, outside[1].time)
                    if -DRIFT <= lasted <= _between(inside.time, result.time) + DRIFT:
                        self._excursions[outside[0].id] = Excursion(outside[0], count, inside.time, result.time)
                inside, outside, count, self.ahead = result, None, 0, 0
            elif inside:
                outside, count = (outside[0] if outside else result, result), count + 1
                self.ahead += result.time > future and self.ahead == count - 1
            else:
                self.model_before = result.model


def _between(earlier: str, later: str) -> timedelta:
    return datetime.fromisoformat(later) - datetime.fromisoformat(earlier)
