"""One station's inspections of a roll, which results under other roll names may have interrupted."""

import math
from typing import NamedTuple

from msgspec import structs

from pickglass.finding import cause_of
from pickglass.mqtt.messages import Cloth, Context, Result
from pickglass.reports.camera_track import SLACK_MM, is_fully_inspected
from pickglass.reports.common import LISTED, Records, ReportHeader, context_text, seq_list, short_list
from pickglass.reports.losses import SequenceAudit, Span
from pickglass.reports.roll_frames import RollFrames
from pickglass.reports.roll_outcome import places_text
from pickglass.station.line.context import INSPECTION, key_of, starts_again

# A roll that is inspected again may have had a piece cut out. The share is a choice, not a measurement.
SHORTER_AGAIN = 0.05
# Of the length. If the pictures and the measure differ by more, either may be wrong. It allows for a set speed's ramps.
MOST_SLIP = 0.05


class Interruption:
    """One camera's results under other roll names between two parts of a roll. They may have shown its cloth."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.is_clean = True  # all of it was seen, and passed
        self.length_mm = 0.0
        self._last: Cloth | None = None

    def add(self, result: Result, cloth: Cloth) -> None:
        """Takes each result of another roll."""
        if len(self.names) <= LISTED:
            self.names[context_text(result, "roll")] = None
        last, self._last = self._last, cloth
        reached = last.to_mm if last and last.began == cloth.began else cloth.from_mm
        self.length_mm += cloth.to_mm - reached
        is_unbroken = not (cloth.resumed or cloth.unmatched or cloth.from_mm > reached + SLACK_MM)
        self.is_clean = self.is_clean and is_unbroken and result.verdict == "pass" and is_fully_inspected(result, cloth)


class Join(NamedTuple):
    """Where a roll's name came back to a camera."""

    place_mm: float
    camera: str | None
    overlaps: bool  # the cloth had moved by less than a frame
    interruption: Interruption


class StationPass:
    """One pass of a roll through one station."""

    def __init__(self, records: Records, inspection: str, position: int, earlier_mm: float) -> None:
        """`earlier_mm` is how far the longest of the roll's earlier passes got."""
        self.inspection = inspection  # the key of that name in its context
        self.frames, self.header = RollFrames(), ReportHeader(records, "roll")
        self.span = Span(position, position)
        self.reached_mm, self.earlier_mm = 0.0, earlier_mm
        self._interruptions: dict[str | None, Interruption] = {}  # by camera, since its last result of this roll
        self._joins: list[Join] = []
        self._unplaced: list[int] = []  # `seq` of results that did not pass
        self._shift_mm = 0.0  # of the latest part, which the station may have counted from 0
        self._ends_mm: dict[str | None, float] = {}  # of each camera's last frame
        self._slip_mm = 0.0
        self._unmatched: list[float] = []  # places
        self._blind_ends: dict[str | None, Result] = {}  # by camera: a result without a picture, after its last judged

    def add(self, result: Result, position: int) -> None:
        """Takes each result of the pass, with its position among the station's."""
        self.span = Span(self.span.start, position + 1)
        self.header.add(result)
        if (cloth := result.cloth) is None:
            if result.verdict != "pass":
                self._unplaced.append(result.seq)
            return
        camera, interruption = result.camera, self._interruptions.pop(result.camera, None)
        left_at = self._ends_mm.get(camera, 0.0)
        if cloth.began not in self.frames.shifts_mm and self._ends_mm:  # the station did not know the name again
            self._shift_mm = max(self._ends_mm.values())
            cloth = structs.replace(cloth, resumed=cloth.resumed or not interruption)
            result = structs.replace(result, cloth=cloth)
        shift = self.frames.shifts_mm.get(cloth.began, self._shift_mm)
        place, self._ends_mm[camera] = cloth.from_mm + shift, cloth.to_mm + shift
        if interruption:
            self._joins.append(Join(place, camera, place < left_at - SLACK_MM, interruption))
        self._slip_mm += cloth.slip_mm
        if cloth.unmatched:
            self._unmatched.append(place)
        if result.verdict != "invalid":
            self.reached_mm = max(self.reached_mm, cloth.to_mm)
            self._blind_ends.pop(camera, None)
        elif cloth.from_mm == cloth.to_mm:
            self._blind_ends.setdefault(camera, result)
        self.frames.add(result, shift)

    def interrupt(self, result: Result, cloth: Cloth) -> None:
        """Takes each later result of another roll. A camera that has yet to begin this one only lags behind."""
        if result.camera in self._ends_mm:
            if result.camera not in self._interruptions:
                self._interruptions[result.camera] = Interruption()
            self._interruptions[result.camera].add(result, cloth)

    @property
    def joins(self) -> list[float]:
        """The places where the name came back."""
        return [join.place_mm for join in self._once_each(self._joins)]

    def doubts(self) -> list[str]:
        """Why cloth or results of the roll may be missing from its frames."""
        unplaced = [f"{seq_list(self._unplaced)} did not pass, with no place on the roll"] if self._unplaced else []
        return [
            f"at {join.place_mm / 1000:.2f} m, cloth that did not pass went by under "
            + short_list(name or "no name" for name in join.interruption.names)
            for join in self._once_each([join for join in self._joins if not self._is_harmless(join)])
        ] + unplaced

    def length_doubts(self, length_mm: float) -> list[str]:
        """The signs that the roll is longer than what was seen of it, which the length on its ticket would settle."""
        doubts = []
        if length_mm < (1 - SHORTER_AGAIN) * self.earlier_mm:
            doubts.append(f"an earlier inspection covered {self.earlier_mm / 1000:.2f} m: if it was cut, give --length")
        if self._unmatched:
            doubts.append(
                f"the pictures do not join up at {places_text(self._unmatched)}, so cloth may have gone by unseen: "
                "check the encoder or the speed, or give --length"
            )
        if abs(self._slip_mm) > MOST_SLIP * length_mm:
            doubts.append(
                f"the pictures show {length_mm / 1000:.2f} m, but {(length_mm - self._slip_mm) / 1000:.2f} m "
                "was measured: check the encoder or the speed, and the scale, or give --length"
            )
        if self._blind_ends:
            cause = cause_of(next(iter(self._blind_ends.values())))
            doubts.append(f"the pictures broke off ({cause}), so the roll may go on: if it had ended, give --length")
        return doubts

    def _once_each(self, joins: list[Join]) -> list[Join]:
        """Without those at which a further camera followed."""
        kept = joins[:1]
        for join in joins[1:]:
            if join.camera == kept[-1].camera or abs(join.place_mm - kept[-1].place_mm) > self._lag_mm:
                kept.append(join)
        return kept

    def _is_harmless(self, join: Join) -> bool:
        """Whether no cloth went by meanwhile, or every camera passed all of it."""
        if join.overlaps or not join.interruption.is_clean:
            return join.overlaps
        near = [each for each in self._joins if abs(each.place_mm - join.place_mm) <= self._lag_mm]
        seen = {each.camera: each.interruption.length_mm for each in near} | {join.camera: math.inf}
        cameras = (camera for camera, track in self.frames.tracks.items() if track.view)
        return all(seen.get(camera, 0) >= join.interruption.length_mm - self._lag_mm for camera in cameras)

    @property
    def _lag_mm(self) -> float:
        """By which two cameras may differ at a change of name: a frame at either end."""
        return 2 * max(track.frame_mm for track in self.frames.tracks.values())


class RollLog:
    """Each pass of a roll through one station. `key` is the `labels.name_key` of the roll's name.

    It takes the station's results in order, and can take more after it has been read.
    """

    def __init__(self, records: Records, key: str) -> None:
        self.records, self._key = records, key
        self.name = ""  # as it was first spelt
        self.passes: list[StationPass] = []
        self.cameras: dict[str, tuple[float, float]] = {}  # the view of each, on any roll up to this one
        self._audit = SequenceAudit(records, "roll")
        self._context: Context | None = None
        self._is_own = False
        self._views: dict[str, tuple[float, float]] = {}  # since this roll's last result

    @classmethod
    def read(cls, records: Records, key: str) -> "RollLog":
        """From all that the records hold."""
        log = cls(records, key)
        for result in records.results():
            log.add(result)
        return log

    def add(self, result: Result) -> None:
        """Takes the station's next result, of whichever roll."""
        position, cloth = self._audit.position, result.cloth
        self._audit.add(result)
        if result.context != self._context:
            self._context, self._is_own = result.context, key_of(result.context, "roll") == self._key
        if not self._is_own:
            if cloth and cloth.view_mm and result.camera:
                self._views[result.camera] = cloth.offset_mm, cloth.offset_mm + cloth.view_mm
            if cloth and self.passes:
                self.passes[-1].interrupt(result, cloth)
            return
        if self._views:
            self.cameras, self._views = self.cameras | self._views, {}
        if cloth and result.camera and self.passes[1:] and cloth.began in self.passes[-2].frames.shifts_mm:
            self.passes[-2].add(result, position)  # its camera lags behind the one that began the next pass
            return
        if cloth and (not self.passes or starts_again(result.context, self.passes[-1].inspection)):
            self.name = self.name or context_text(result, "roll")
            earlier = max((each.reached_mm for each in self.passes), default=0.0)
            self.passes.append(StationPass(self.records, key_of(result.context, INSPECTION), position, earlier))
        if self.passes:
            self.passes[-1].add(result, position)

    def losses(self, own: StationPass) -> list[str]:
        """Why results of that pass may be missing from the records."""
        return self._audit.as_of(self.records).doubts(own.span)
