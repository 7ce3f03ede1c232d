"""Gathers what one station's frames show of a roll, a result at a time."""

from collections import defaultdict

from msgspec import structs

from pickglass.finding import cause_of
from pickglass.inspection import coverage
from pickglass.mqtt.messages import FourPoint, Mark, Result
from pickglass.reports.camera_track import CameraTrack, Span
from pickglass.reports.cloth_width import EdgeReadings
from pickglass.reports.roll_defects import RollDetection, detections_in
from pickglass.reports.stops import MachineStop, stops_of
from pickglass.rolls.merging import moved


class RollFrames:
    """All that a roll's map is made from. Its positions are the station's, with its parts laid end to end."""

    def __init__(self) -> None:
        self.station = ""
        self.tracks: dict[str | None, CameraTrack] = defaultdict(CameraTrack)  # by camera
        self.detections: list[RollDetection] = []
        self.seams: list[Mark] = []
        self.stops: list[MachineStop] = []
        self.edges = EdgeReadings()
        self.restarts: dict[float, float] = {}  # the start and the end of each frame that came after unmeasured cloth
        self.shifts_mm: dict[str, float] = {}  # of each part, by its `began`
        self.width_mm = 0.0
        self.terms = FourPoint()
        self._has_own_limit = False  # one came with the roll's name

    def add(self, result: Result, shift_mm: float = 0.0) -> None:
        """Takes a result with a place on the roll, which lies `shift_mm` further on than it says."""
        assert result.cloth
        cloth = result.cloth
        found = [each.moved(shift_mm) for each in detections_in(result, cloth)]
        self.detections += found
        self.seams += [moved(seam, shift_mm) for seam in cloth.seams]
        self.stops += [each.moved(shift_mm) for each in stops_of(result)]
        if shift_mm:
            cloth = structs.replace(cloth, from_mm=cloth.from_mm + shift_mm, to_mm=cloth.to_mm + shift_mm)
        is_explained = not all(each.allowed for each in found) and result.code not in coverage.CODES
        is_judged = result.verdict == "pass" or is_explained
        self.tracks[result.camera].add(result, cloth, None if is_judged else cause_of(result))
        if is_judged:
            self.edges.add(cloth)
        if cloth.resumed:
            self.restarts[cloth.from_mm] = cloth.to_mm
        self.station, self.shifts_mm[cloth.began] = result.station, shift_mm
        # A roll that is named again without its limit does not get a looser one.
        if "limit" in result.context or not self._has_own_limit or cloth.terms.limit < self.terms.limit:
            self.terms, self._has_own_limit = cloth.terms, self._has_own_limit or "limit" in result.context
        self.width_mm = max(self.width_mm, cloth.width_mm)

    @property
    def view(self) -> Span:
        """The part of the width that its cameras showed. Without a picture, it is empty and lies at their offset."""
        views = [track.view for track in self.tracks.values() if track.view]
        views = views or [(track.offset_mm, track.offset_mm) for track in self.tracks.values()]
        return min(left for left, _ in views), max(right for _, right in views)
