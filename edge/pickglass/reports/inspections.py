"""One inspection of a roll: a pass through one station, or through several that watched it side by side."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.history.decisions import AddressedAmendment
from pickglass.reports.common import Records, short_list
from pickglass.reports.roll_log import RollLog, StationPass
from pickglass.reports.roll_map import RollOptions, StationPart, map_parts
from pickglass.reports.roll_outcome import RollMap
from pickglass.reports.side_by_side import align, are_beside
from pickglass.reports.timeline import CLOCK_TOLERANCE


class _Member(NamedTuple):
    log: RollLog
    own: StationPass

    @property
    def period(self) -> tuple[datetime, datetime]:
        header = self.own.header
        assert header.first and header.last
        start, end = sorted(datetime.fromisoformat(result.time) for result in (header.first, header.last))
        return start, end

    def is_beside(self, other: "_Member") -> bool:
        """Whether both watched the same run of the roll, each its own part of the width."""
        (start, end), (its_start, its_end) = self.period, other.period
        is_meanwhile = max(start, its_start) <= min(end, its_end) + CLOCK_TOLERANCE
        is_same_run = is_meanwhile and self.own.inspection == other.own.inspection
        return is_same_run and are_beside(self.own.frames, other.own.frames)


class RollInspection:
    """The latest pass through the station of the first log, or the one with that `number`, from 1.

    The stations of the other logs share its map if they watched beside it. Any other must accept the roll too.
    """

    def __init__(self, logs: Sequence[RollLog], number: int | None = None) -> None:
        log, *others = logs
        self.name, self.count = log.name, len(log.passes)
        self.number = number or self.count
        if self.number > self.count:
            raise PickglassError(f"the roll has no inspection {number}", f"give --inspection at most {self.count}")
        members, self._elsewhere = [_Member(log, log.passes[self.number - 1])], []
        for other in (other for other in others if other.passes):  # its results may name the roll, with no place on it
            passes = other.passes if self.number < self.count else other.passes[-1:]
            candidates = (_Member(other, each) for each in reversed(passes))
            if beside := next((each for each in candidates if all(map(each.is_beside, members))), None):
                members.append(beside)
            else:
                self._elsewhere.append(other)
        self._members = members = sorted(members, key=lambda member: member.own.frames.view)
        self.records = {own.frames.station: log.records for log, own in members}  # by station
        self.alignments = dict(zip(self.records, align([own.frames for _, own in members]), strict=True))
        self.header = members[0].own.header.joined([own.header for _, own in members[1:]])
        self.header.other_stations = [other.passes[-1].frames.station for other in self._elsewhere]
        self.joins = sorted(place + self._shift(own) for _, own in members for place in own.joins)

    @classmethod
    def read(cls, records: Records, key: str, number: int | None = None) -> "RollInspection":
        """Of the roll with that `labels.name_key`, from a station's records and all that they know of others."""
        stations = [records, *records.elsewhere("roll", key).values()]
        return cls([RollLog.read(each, key) for each in stations], number)

    def amended(self, amendments: Sequence[AddressedAmendment]) -> "RollInspection":
        """A copy that also counts these."""
        other = copy.copy(self)
        other.records = {
            station: records._replace(
                amendments=[*records.amendments, *(each.request for each in amendments if each.station == station)]
            )
            for station, records in self.records.items()
        }
        return other

    def roll_map(self, options: RollOptions = RollOptions()) -> RollMap:  # noqa: B008 (it is immutable)
        """The map, with the doubts that the roll's own frames do not show."""
        roll = self._own_map(options)
        doubts, others = list(roll.unaccounted), self._elsewhere
        while others:
            other = RollInspection(others)
            # The ticket's length and a person's word on holes belong to this sheet alone.
            if (outcome := other._own_map(RollOptions(options.terms)).outcome) != "accepted":
                doubts.append(f"it was also inspected at {short_list(other.records)}, where it is {outcome}")
            others = other._elsewhere
        return replace(roll, unaccounted=doubts)

    def _shift(self, own: StationPass) -> float:
        return self.alignments[own.frames.station].shift_mm

    def _own_map(self, options: RollOptions) -> RollMap:
        members = self._members
        parts = [
            StationPart(own.frames, self._shift(own), self.records[own.frames.station].amendments, log.cameras)
            for log, own in members
        ]
        roll, doubts = map_parts(parts, options), []
        for log, own in members:
            found = own.doubts() + log.losses(own) + ([] if options.length_mm else own.length_doubts(roll.length_mm))
            doubts += [f"at {own.frames.station}, {doubt}" for doubt in found] if members[1:] else found
        stops = sorted(roll.stops, key=lambda each: each.stop.time)
        stops = [each.acknowledged_in(self.records[each.station]) for each in stops]
        return replace(roll, unaccounted=doubts, stops=stops)
