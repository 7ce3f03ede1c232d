"""Gathers one inspection of a roll from its parts, between which the station may have had another name."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Cloth, Result
from pickglass.reports.losses import Audit, Span
from pickglass.reports.roll_map import SLACK_MM, Survey, is_seen, survey
from pickglass.reports.sheet import LISTED, Heading, Records, listed, numbers, text_of
from pickglass.station.line.context import INSPECTION, key_of, starts_again

# A roll that is inspected again may have had a piece cut out. The share is a choice, not a measurement.
SHORTER_AGAIN = 0.05


class Detour:
    """What went by under other names between two parts of a roll. It may have been that roll's cloth."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.is_clean = True  # all of it was seen, and passed
        self._last: Cloth | None = None

    def add(self, result: Result, cloth: Cloth) -> None:
        """Takes each result of another roll."""
        if len(self.names) <= LISTED:
            self.names[text_of(result, "roll")] = None
        last, self._last = self._last, cloth
        skipped = last is not None and last.began == cloth.began and cloth.from_mm > last.to_mm + SLACK_MM
        self.is_clean &= result.verdict == "pass" and is_seen(result, cloth) and not (cloth.resumed or skipped)


class Inspection:
    """The latest inspection of the roll with that name's key, or the one with that number, from 1."""

    def __init__(self, records: Records, key: str, number: int | None = None) -> None:
        self._records, self._key = records, key
        self.heading = Heading(records, "roll")
        self.joins: list[float] = []  # places where the name came back
        self._doubts: list[str] = []
        self._reaches: list[float] = []  # how far each inspection got
        for ordinal, result in self._numbered(records.results()):
            self._reaches += [0.0] * (ordinal - len(self._reaches))
            if ordinal and result.cloth and result.verdict != "invalid":
                self._reaches[-1] = max(self._reaches[-1], result.cloth.to_mm)
        self.count = len(self._reaches)
        self.number = number or self.count
        if self.number > self.count:
            raise PickglassError(f"the roll has no inspection {number}", f"give --inspection at most {self.count}")

    def survey(
        self,
        terms: dict[str, float],
        length_mm: float | None = None,
        holes: Collection[int] = (),
        holes_named: bool = False,
    ) -> Survey:
        """As `survey.survey`, with the doubts that the roll's own results do not show. Call it once."""
        roll = survey(self._results(), terms, length_mm, holes, holes_named)
        before = max(self._reaches[: self.number - 1], default=0)
        if not length_mm and roll.to_mm < (1 - SHORTER_AGAIN) * before:
            self._doubts.append(f"an earlier inspection covered {before / 1000:.2f} m: if it was cut, give --length")
        return replace(roll, unaccounted=self._doubts)

    def _numbered(self, results: Iterator[Result]) -> Iterator[tuple[int, Result]]:
        """Each result with the number of its inspection, or with 0 if it is not of this roll."""
        ordinal, current = 0, ""
        for result in results:
            own = key_of(result.context, "roll") == self._key
            if own and result.cloth and (not ordinal or starts_again(result.context, current)):
                ordinal, current = ordinal + 1, key_of(result.context, INSPECTION)
            yield ordinal if own else 0, result

    def _results(self) -> Iterator[Result]:
        audit, detour, span = Audit(self._records, "roll"), Detour(), None
        last: Cloth | None = None
        offset, unplaced = 0.0, []
        for ordinal, result in self._numbered(iter(audit)):
            if ordinal != self.number:
                if last and result.cloth:
                    detour.add(result, result.cloth)
                continue
            span = Span(span.start if span else audit.position, audit.position + 1)
            self.heading.add(result)
            if (cloth := result.cloth) is None:
                unplaced += [result.seq] * (result.verdict != "pass")
                continue
            if last and cloth.began != last.began:  # the station did not know the name again, and counted from 0
                offset, cloth = last.to_mm, structs.replace(cloth, resumed=cloth.resumed or not detour.names)
            cloth = _moved(cloth, offset)
            if last and detour.names:
                self._join(last, cloth, detour)
                detour = Detour()
            last = cloth
            yield result if cloth is result.cloth else structs.replace(result, cloth=cloth)
        assert span
        self._doubts += audit.doubts(span)
        if unplaced:
            self._doubts.append(f"{numbers(unplaced)} did not pass, with no place on the roll")

    def _join(self, last: Cloth, cloth: Cloth, detour: Detour) -> None:
        self.joins.append(cloth.from_mm)
        overlaps = cloth.from_mm < last.to_mm - SLACK_MM  # the cloth moved by less than a frame
        if not (overlaps or detour.is_clean):
            names = listed(name or "no name" for name in detour.names)
            self._doubts.append(f"at {cloth.from_mm / 1000:.2f} m, cloth that did not pass went by under {names}")


def _moved(cloth: Cloth, offset: float) -> Cloth:
    if not offset:
        return cloth
    marks = [structs.replace(mark, along_mm=mark.along_mm + offset) for mark in cloth.marks]
    return structs.replace(cloth, from_mm=cloth.from_mm + offset, to_mm=cloth.to_mm + offset, marks=marks)
