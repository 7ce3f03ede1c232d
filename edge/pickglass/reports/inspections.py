"""Gathers one inspection of a roll, which results under other roll names may have interrupted."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.finding import cause_of
from pickglass.mqtt.messages import Cloth, Result
from pickglass.reports.common import LISTED, Records, ReportHeader, context_text, seq_list, short_list
from pickglass.reports.losses import SequenceAudit, Span
from pickglass.reports.roll_map import SLACK_MM, RollMap, is_fully_inspected, map_roll, places_text
from pickglass.station.line.context import INSPECTION, key_of, starts_again

# A roll that is inspected again may have had a piece cut out. The share is a choice, not a measurement.
SHORTER_AGAIN = 0.05
# Of the length. If the pictures and the measure differ by more, either may be wrong. It allows for a set speed's ramps.
MOST_SLIP = 0.05


class Interruption:
    """The results under other roll names between two parts of a roll. They may have shown that roll's cloth."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.is_clean = True  # all of it was seen, and passed
        self._last: Cloth | None = None

    def add(self, result: Result, cloth: Cloth) -> None:
        """Takes each result of another roll."""
        if len(self.names) <= LISTED:
            self.names[context_text(result, "roll")] = None
        last, self._last = self._last, cloth
        skipped = last is not None and last.began == cloth.began and cloth.from_mm > last.to_mm + SLACK_MM
        is_unbroken = not (cloth.resumed or cloth.unmatched or skipped)
        self.is_clean &= result.verdict == "pass" and is_fully_inspected(result, cloth) and is_unbroken


class RollInspection:
    """One pass of a roll through the station: the latest, or the one with that `number`, from 1.

    `key` is the `labels.name_key` of the roll's name.
    """

    def __init__(self, records: Records, key: str, number: int | None = None) -> None:
        self._records, self._key = records, key
        self.header = ReportHeader(records, "roll")
        self.joins: list[float] = []  # places where the name came back
        self._doubts: list[str] = []
        self._slip_mm = 0.0
        self._unmatched: list[float] = []  # places, as for `joins`
        self._blind_end: Result | None = None  # a result without a picture, after the last that was judged
        self._lengths_mm: list[float] = []  # how far each inspection got
        for ordinal, result in self._with_ordinals(records.results()):
            self._lengths_mm += [0.0] * (ordinal - len(self._lengths_mm))
            if ordinal and result.cloth and result.verdict != "invalid":
                self._lengths_mm[-1] = max(self._lengths_mm[-1], result.cloth.to_mm)
        self.count = len(self._lengths_mm)
        self.number = number or self.count
        if self.number > self.count:
            raise PickglassError(f"the roll has no inspection {number}", f"give --inspection at most {self.count}")

    def roll_map(
        self,
        terms: dict[str, float],
        length_mm: float | None = None,
        holes: Collection[int] = (),
        holes_named: bool = False,
    ) -> RollMap:
        """As `roll_map.map_roll`, with the doubts that the roll's own results do not show. Call it once."""
        roll = map_roll(self._results(), terms, length_mm, holes, holes_named)
        doubts = self._doubts + ([] if length_mm else self._length_doubts(roll))
        for station, records in self._records.elsewhere("roll", self._key).items():
            other = RollInspection(records, self._key)
            if not other.count:  # its results name the roll, but have no place on it
                continue
            self.header.other_stations.append(station)
            # The ticket's length and a person's word on holes belong to this station's sheet alone.
            if (outcome := other.roll_map(terms).outcome) != "accepted":
                doubts.append(f"it was also inspected at {station}, where it is {outcome}")
        return replace(roll, unaccounted=doubts)

    def _length_doubts(self, roll: RollMap) -> list[str]:
        """The signs that the roll is longer than what was seen of it, which the length on its ticket would settle."""
        doubts = []
        if roll.to_mm < (1 - SHORTER_AGAIN) * (before := max(self._lengths_mm[: self.number - 1], default=0)):
            doubts.append(f"an earlier inspection covered {before / 1000:.2f} m: if it was cut, give --length")
        if self._unmatched:
            doubts.append(
                f"the pictures do not join up at {places_text(self._unmatched)}, so cloth may have gone by unseen: "
                "check the encoder or the speed, or give --length"
            )
        if abs(self._slip_mm) > MOST_SLIP * roll.length_mm:
            doubts.append(
                f"the pictures show {roll.length_mm / 1000:.2f} m, but {(roll.length_mm - self._slip_mm) / 1000:.2f} m "
                "was measured: check the encoder or the speed, and the scale, or give --length"
            )
        if self._blind_end:
            cause = cause_of(self._blind_end)
            doubts.append(f"the pictures broke off ({cause}), so the roll may go on: if it had ended, give --length")
        return doubts

    def _with_ordinals(self, results: Iterator[Result]) -> Iterator[tuple[int, Result]]:
        """Each result with the number of its inspection, or with 0 if it is not of this roll."""
        ordinal, current = 0, ""
        for result in results:
            own = key_of(result.context, "roll") == self._key
            if own and result.cloth and (not ordinal or starts_again(result.context, current)):
                ordinal, current = ordinal + 1, key_of(result.context, INSPECTION)
            yield ordinal if own else 0, result

    def _results(self) -> Iterator[Result]:
        audit, interruption, span = SequenceAudit(self._records, "roll"), Interruption(), None
        last: Cloth | None = None
        offset, unplaced = 0.0, []
        for ordinal, result in self._with_ordinals(iter(audit)):
            if ordinal != self.number:
                if last and result.cloth:
                    interruption.add(result, result.cloth)
                continue
            span = Span(span.start if span else audit.position, audit.position + 1)
            self.header.add(result)
            if (cloth := result.cloth) is None:
                if result.verdict != "pass":
                    unplaced.append(result.seq)
                continue
            if last and cloth.began != last.began:  # the station did not know the name again, and counted from 0
                offset, cloth = last.to_mm, structs.replace(cloth, resumed=cloth.resumed or not interruption.names)
            cloth = _shifted(cloth, offset)
            if last and interruption.names:
                self._join(last, cloth, interruption)
                interruption = Interruption()
            last = cloth
            self._slip_mm += cloth.slip_mm
            if cloth.unmatched:
                self._unmatched.append(cloth.from_mm)
            if result.verdict != "invalid":
                self._blind_end = None
            elif cloth.from_mm == cloth.to_mm:
                self._blind_end = self._blind_end or result
            yield result if cloth is result.cloth else structs.replace(result, cloth=cloth)
        assert span
        self._doubts += audit.doubts(span)
        if unplaced:
            self._doubts.append(f"{seq_list(unplaced)} did not pass, with no place on the roll")

    def _join(self, last: Cloth, cloth: Cloth, interruption: Interruption) -> None:
        self.joins.append(cloth.from_mm)
        overlaps = cloth.from_mm < last.to_mm - SLACK_MM  # the cloth moved by less than a frame
        if not (overlaps or interruption.is_clean):
            names = short_list(name or "no name" for name in interruption.names)
            self._doubts.append(f"at {cloth.from_mm / 1000:.2f} m, cloth that did not pass went by under {names}")


def _shifted(cloth: Cloth, offset: float) -> Cloth:
    if not offset:
        return cloth
    marks = [structs.replace(mark, along_mm=mark.along_mm + offset) for mark in cloth.marks]
    return structs.replace(cloth, from_mm=cloth.from_mm + offset, to_mm=cloth.to_mm + offset, marks=marks)
