"""One station's inspections of a roll, which results under other roll names may have interrupted."""

from msgspec import structs

from pickglass.finding import cause_of
from pickglass.mqtt.messages import Cloth, Context, Result
from pickglass.reports.common import LISTED, Records, ReportHeader, context_text, seq_list, short_list
from pickglass.reports.coverage import SLACK_MM, is_fully_inspected
from pickglass.reports.losses import SequenceAudit, Span
from pickglass.reports.roll_frames import RollFrames
from pickglass.reports.roll_map import places_text
from pickglass.station.line.context import INSPECTION, key_of, starts_again

# A roll that is inspected again may have had a piece cut out. The share is a choice, not a measurement.
SHORTER_AGAIN = 0.05
# Of the length. If the pictures and the measure differ by more, either may be wrong. It allows for a set speed's ramps.
MOST_SLIP = 0.05


class Interruption:
    """The results under other roll names between two parts of a roll. They may have shown that roll's cloth."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.is_clean = True  # all that its cameras showed was seen, and passed
        self.last: dict[str | None, Cloth] = {}  # by camera

    def add(self, result: Result, cloth: Cloth) -> None:
        """Takes each result of another roll."""
        if len(self.names) <= LISTED:
            self.names[context_text(result, "roll")] = None
        if self.is_clean:
            last, self.last[result.camera] = self.last.get(result.camera), cloth
            skipped = last is not None and last.began == cloth.began and cloth.from_mm > last.to_mm + SLACK_MM
            is_unbroken = not (cloth.resumed or cloth.unmatched or skipped)
            self.is_clean = result.verdict == "pass" and is_fully_inspected(result, cloth) and is_unbroken

    def covers(self, cameras: set[str | None]) -> bool:
        """Whether it is clean, and each of these cameras kept up with the others to within a frame."""
        if not (self.is_clean and cameras <= self.last.keys()):
            return False
        began = {cloth.began for cloth in self.last.values()}
        furthest = max(cloth.from_mm for cloth in self.last.values())
        return len(began) == 1 and all(furthest <= self.last[camera].to_mm + SLACK_MM for camera in cameras)


class StationPass:
    """One pass of a roll through one station."""

    def __init__(self, records: Records, inspection: str, position: int, earlier_mm: float) -> None:
        """`earlier_mm` is how far the longest of the roll's earlier passes got."""
        self.inspection = inspection  # the key of that name in its context
        self.frames, self.header = RollFrames(), ReportHeader(records, "roll")
        self.span = Span(position, position)
        self.joins: list[float] = []  # places where the name came back
        self.reached_mm, self.earlier_mm = 0.0, earlier_mm
        self.interruption = Interruption()
        self._doubts: list[str] = []
        self._unplaced: list[int] = []  # `seq` of results that did not pass
        self._began, self._shift_mm = "", 0.0  # of the part in hand
        self._ends_mm: dict[str | None, float] = {}  # of each camera's last frame in that part
        self._slip_mm = 0.0
        self._unmatched: list[float] = []  # places, as for `joins`
        self._blind_ends: dict[str | None, Result] = {}  # by camera: a result without a picture, after its last judged

    def add(self, result: Result, position: int) -> None:
        """Takes each result of the pass, with its position among the station's."""
        self.span = Span(self.span.start, position + 1)
        self.header.add(result)
        if (cloth := result.cloth) is None:
            if result.verdict != "pass":
                self._unplaced.append(result.seq)
            return
        ends = min(self._ends_mm.values(), default=0.0) if self.interruption.names else 0.0
        cameras = {camera for camera, track in self.frames.tracks.items() if track.view} if ends else set()
        if self._began and cloth.began != self._began:  # the station did not know the name again, and counted from 0
            self._shift_mm, self._ends_mm = max(self._ends_mm.values(), default=self._shift_mm), {}
            cloth = structs.replace(cloth, resumed=cloth.resumed or not self.interruption.names)
            result = structs.replace(result, cloth=cloth)
        self._began, place = cloth.began, cloth.from_mm + self._shift_mm
        if self.interruption.names:
            self._join(place, ends, cameras)
        if result.camera or len(self.frames.tracks.keys() - {None}) == 0:
            self._ends_mm[result.camera] = cloth.to_mm + self._shift_mm
        self._slip_mm += cloth.slip_mm
        if cloth.unmatched:
            self._unmatched.append(place)
        if result.verdict != "invalid":
            self.reached_mm = max(self.reached_mm, cloth.to_mm)
            self._end_blindness(result, cloth)
        elif cloth.from_mm == cloth.to_mm:
            self._blind_ends.setdefault(result.camera, result)
        self.frames.add(result, self._shift_mm)

    def doubts(self) -> list[str]:
        """Why cloth or results of the roll may be missing from its frames."""
        unplaced = [f"{seq_list(self._unplaced)} did not pass, with no place on the roll"] if self._unplaced else []
        return self._doubts + unplaced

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

    def _end_blindness(self, result: Result, cloth: Cloth) -> None:
        """A result that names no camera concerns them all, and a frame that was taken before it may follow it."""
        self._blind_ends.pop(result.camera, None)
        if (blind := self._blind_ends.get(None)) and blind.cloth and cloth.from_mm > blind.cloth.from_mm + SLACK_MM:
            del self._blind_ends[None]

    def _join(self, place: float, left_at: float, cameras: set[str | None]) -> None:
        self.joins.append(place)
        overlaps = place < left_at - SLACK_MM  # the cloth moved by less than a frame
        if not (overlaps or self.interruption.covers(cameras)):
            names = short_list(name or "no name" for name in self.interruption.names)
            self._doubts.append(f"at {place / 1000:.2f} m, cloth that did not pass went by under {names}")
        self.interruption = Interruption()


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
                self.passes[-1].interruption.add(result, cloth)
            return
        if self._views:
            self.cameras, self._views = self.cameras | self._views, {}
        if cloth and (not self.passes or starts_again(result.context, self.passes[-1].inspection)):
            self.name = self.name or context_text(result, "roll")
            earlier = max((each.reached_mm for each in self.passes), default=0.0)
            self.passes.append(StationPass(self.records, key_of(result.context, INSPECTION), position, earlier))
        if self.passes:
            self.passes[-1].add(result, position)

    def losses(self, own: StationPass) -> list[str]:
        """Why results of that pass may be missing from the records."""
        return self._audit.as_of(self.records).doubts(own.span)
