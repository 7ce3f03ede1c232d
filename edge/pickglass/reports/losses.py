"""Finds the results that a source no longer holds, and says which of them a lot or a roll may have had."""

import copy
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pickglass.mqtt.messages import Result
from pickglass.reports.common import Records, short_list
from pickglass.station.line.context import key_of
from pickglass.wording import count

# A station's cameras do not all change names at the same result. This many cover some seconds of a fast line.
CAMERA_LAG = 64


class SequenceGap(NamedTuple):
    """A gap in `seq`: results that were dropped for a quota, damaged, or never delivered."""

    first: int
    last: int
    position: int  # how many held results come before it
    before: Result | None  # the held results on either side
    after: Result | None


class Span(NamedTuple):
    """From the position of a name's first result to just past that of its last."""

    start: int
    stop: int


class SequenceAudit:
    """Finds the gaps in `seq`. Iterate over it once, which gives every held result.

    It then knows the gaps, and the span of each name under the context key `kind`. A position counts held results.
    """

    def __init__(self, records: Records, kind: str | None = None) -> None:
        self._records, self._kind = records, kind
        self.position = 0  # of the next result
        self.losses: list[SequenceGap] = []
        self.nameless: list[SequenceGap] = []  # held, but abridged so far that they lost their context
        self.new_journals: list[int] = []  # the position at which each journal begins
        self._interruptions: list[int] = []  # the position of the first result after each
        self._reviews_lost_to = 0  # the results before this position may have lost their reviews
        self.spans: dict[str, Span] = {}
        self._unread = list(records.last_seqs)  # the journals whose end has not been passed
        self._before: Result | None = None
        self._key = ""
        self._slack = 0

    def __iter__(self) -> Iterator[Result]:
        for result in self._records.results():
            self.add(result)
            yield result
        self._end_journals(None)

    def add(self, result: Result) -> None:
        """Takes the next held result. It is for a caller that reads on as results arrive, and asks `as_of`."""
        before = self._before
        expected = before.seq + 1 if before else 1
        if before is None or result.journal != before.journal:
            self._end_journals(result)
            self.new_journals.append(self.position)
            expected = 1
        if result.seq > expected:
            self.losses.append(SequenceGap(expected, result.seq - 1, self.position, before, result))
        if result.camera:
            self._slack = CAMERA_LAG
        if result.interrupted:
            self._interruptions.append(self.position)
        if result.abridged and not (result.context or result.health):
            self.nameless.append(SequenceGap(result.seq, result.seq, self.position, before, result))
        if self._kind and (before is None or result.context != before.context):
            self._key = key_of(result.context, self._kind)
        if self._key:
            span = self.spans.get(self._key)
            self.spans[self._key] = Span(span.start if span else self.position, self.position + 1)
        if result.time < self._records.reviews_lost_at:
            self._reviews_lost_to = self.position + 1
        self._before, self.position = result, self.position + 1

    def as_of(self, records: Records) -> "SequenceAudit":
        """A copy that takes the results so far to be all that `records` holds."""
        ended = copy.copy(self)
        ended._records, ended._unread, ended.losses = records, list(self._unread), list(self.losses)
        ended._end_journals(None)
        return ended

    def doubts(self, own: Span, *, or_earlier: bool = False, or_later: bool = False) -> list[str]:
        """Why results of the span `own` may be missing. The flags count every earlier or later gap too.

        A gap is ruled out if results of other names separate it from the span, unless they interleave with the span's.
        """
        start, stop = overlapping(own, self.spans.values(), self._slack)
        start = 0 if or_earlier else start - self._slack
        stop = self.position if or_later else min(stop + self._slack, self.position)
        doubts = []
        if losses := [loss for loss in self.losses if start <= loss.position <= stop]:
            doubts.append(f"results that may belong to it are lost ({gaps_text(losses)})")
        if nameless := [loss for loss in self.nameless if start - 1 <= loss.position <= stop]:
            doubts.append(f"results came without their names ({gaps_text(nameless)})")
        if any(own.start < position < own.stop for position in self.new_journals):
            doubts.append("the station began a new journal meanwhile, and results may have gone with the old one")
        kills = self._interruptions + [self.position] * self._records.was_killed
        if any(own.start < position <= own.stop + self._slack for position in kills):
            doubts.append("the station was killed or lost its power meanwhile, which may have cost its last results")
        if self._may_go_on_unheard(own, stop, or_later):
            doubts.append("the history is out of touch with the station, which may have more results: use its journal")
        if own.start < self._reviews_lost_to:
            doubts.append("damage to the journal may have cost people's reviews, which the dashboard's history holds")
        return doubts

    def _may_go_on_unheard(self, own: Span, stop: int, or_later: bool) -> bool:
        """Whether a station that the history no longer hears may have gone on with that span's name."""
        if self._records.unheard is None:
            return False
        if or_later or not (key := key_of(self._records.unheard, self._kind or "")):
            return stop == self.position
        return self.spans.get(key) == own

    def _end_journals(self, after: Result | None) -> None:
        """Notes what is missing at the end of each journal that comes before that of `after`."""
        if after and after.journal not in self._unread:
            return
        before = self._before
        while self._unread and not (after and self._unread[0] == after.journal):
            journal = self._unread.pop(0)
            held = before.seq if before and before.journal == journal else 0
            if (last := self._records.last_seqs[journal]) > held:
                self.losses.append(SequenceGap(held + 1, last, self.position, before, after))


def gaps_text(losses: list[SequenceGap]) -> str:
    """How many results are missing, and their ranges of `seq`."""
    ranges = (f"{loss.first:,}" + (f" to {loss.last:,}" if loss.last > loss.first else "") for loss in losses)
    return f"{count(sum(loss.last - loss.first + 1 for loss in losses), 'result')}: no. {short_list(ranges)}"


def overlapping(own: Span, spans: Iterable[Span], slack: int = 0) -> Span:
    """The span, widened by all that overlap it by more than `slack`, directly or through others."""
    start = stop = 0
    is_reached = False
    for span in sorted([own, *spans]):
        if span.start >= stop - slack and not (is_reached and span.start == own.start):
            if is_reached:
                break
            start, stop = span
        stop, is_reached = max(stop, span.stop), is_reached or span == own
    return Span(start, stop)
