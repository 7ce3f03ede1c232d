"""Gives each frame, and each region in it, its place on the roll. reports/ joins the places into defects."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from pickglass.devices.cameras import Frame
from pickglass.devices.cameras.source import SourceSettings
from pickglass.finding import Finding, Region
from pickglass.mqtt.messages import Cloth, Context, Mark
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.roll_book import RollBook, RollRun
from pickglass.station.line.roll_terms import terms_of
from pickglass.station.line.slip import SlipCheck
from pickglass.station.line.web_position import WebPosition

STANDING_MM = 2.0  # cloth that has moved less than this since its last result is not judged again
UNSEEN_STEP_MM = 100.0  # between the `invalid` results of a camera that has failed
MIN_CLOTH_SHARE = 0.5  # of a frame; with less cloth in it, the view counts as blocked
RUNNING_S = 2.0  # cloth that moved this recently is still running. It is a choice
RETRY_S = 10.0  # between the `invalid` results of a standing line, which could fill the journal overnight


@dataclass
class Slip:
    """What the pictures have added to a measure of travel, in mm."""

    share: float = 1.0  # of the roll's slip that this measure stands for
    total: float = 0.0
    placed: float = 0.0  # at the last result


class RollTracker:
    """One camera's place on the roll. For one thread at a time."""

    def __init__(
        self,
        settings: RollSettings,
        web_position: WebPosition,
        book: RollBook | None = None,
        slip_check: SlipCheck | None = None,
        slip: Slip | None = None,
        camera: SourceSettings | None = None,
    ) -> None:
        self._settings, self._web_position, self._book = settings, web_position, book or RollBook(None)
        self._slip_check, self._slip = slip_check, slip or Slip()
        self._offset_mm, self._along_mm = (camera.offset_mm, camera.along_mm) if camera else (0.0, 0.0)
        self._run: RollRun | None = None
        self._unmatched = False  # the frame in hand
        self._moved_at = self._retry_at = -math.inf
        self._blocked = False  # the last frame showed too little cloth to tell a stop by
        self._unmeasured = False  # cloth may have gone by unmeasured since the last result
        self._overruns = 0  # of the encoder, as last seen
        self._judged_at: float | None = None
        self._placed_at = 0.0
        self._last_reading: tuple[Frame, float] | None = None

    def is_unmoved(self, frame: Frame, context: Context) -> bool:
        """Whether the frame shows the cloth that the last result has judged."""
        position = self._position_at(frame)
        return (
            self._is_where_judged(position)
            and frame.pixels is not None
            and self._is_running(context)
            and not (self._unmatched and frame.time >= self._retry_at)  # the wheel may have left the cloth
        )

    def pass_by(self, frame: Frame, context: Context) -> None:
        """Counts a frame that is not needed. Its camera still goes on to that roll, in case the last one comes back."""
        self._placed_at, self._judged_at = self._measured(frame._replace(pixels=None)), None
        self._run_of(context, self._placed_at)

    def along_mm(self, frame: Frame) -> float:
        """The web position of a frame that is not judged, since the station started."""
        return round(self._position_at(frame) + self._along_mm, 1)

    def is_moving(self) -> bool:
        """Whether the cloth moved just now."""
        return time.monotonic() < self._moved_at + RUNNING_S

    def has_moved_on(self) -> bool:
        """Whether the cloth has moved `UNSEEN_STEP_MM` since the last result."""
        return abs(self._position_at(None) - self._placed_at) >= UNSEEN_STEP_MM

    def place(self, frame: Frame | None, finding: Finding, context: Context, mm_per_px: float | None) -> Cloth:
        """The stretch of the roll that a frame shows, and its regions' places, in millimetres."""
        position, has_picture = self._position_at(frame), frame is not None and frame.pixels is not None
        if self._run and abs(position - self._placed_at) >= STANDING_MM:
            self._moved_at = time.monotonic()
        run, terms = self._run_of(context, position), terms_of(self._settings, context)
        resumed, self._unmeasured = self._unmeasured, False
        slip, self._slip.placed = (self._slip.total - self._slip.placed) * self._slip.share, self._slip.total
        is_judged = finding.verdict != "invalid"
        if frame and has_picture and not is_judged and self._unmatched and self._is_where_judged(position):
            self._retry_at = frame.time + RETRY_S
        else:
            self._judged_at, self._retry_at = position if is_judged else None, -math.inf
        if self._slip_check and is_judged and has_picture and mm_per_px:
            self._slip_check.note_judged(position, mm_per_px)
        self._placed_at = position
        start, offset, scale = (
            position - run.origin + self._along_mm,
            self._offset_mm + terms.shift_mm,
            mm_per_px or 0.0,
        )
        shape = (0, 0) if frame is None or frame.pixels is None else frame.pixels.shape[:2]
        length, view = shape[::-1] if self._settings.is_sideways else shape
        self._book.note(run, position, length * scale)
        self._blocked = bool(self._settings.speed_m_per_min) and _is_blocked(finding, length * view)
        return Cloth(
            began=run.began,
            from_mm=round(start, 1),
            to_mm=round(start + length * scale, 1),
            width_mm=terms.width_mm,
            view_mm=round(view * scale, 1),
            marks=_marks(finding.regions, self._settings.direction, (start, offset), length, scale),
            resumed=resumed,
            slip_mm=round(slip, 1),
            unmatched=self._unmatched and is_judged,
            terms=terms.four_point,
            offset_mm=round(offset, 1),
        )

    def close(self) -> None:
        """Saves where the roll was left, and releases the encoder."""
        self._book.save()
        self._web_position.close()

    def _position_at(self, frame: Frame | None) -> float:
        if frame is None:
            return self._web_position.at(time.monotonic(), None, 0) + self._slip.total
        if self._last_reading is None or self._last_reading[0] is not frame:
            position = self._measured(frame)
            if self._blocked and self._last_reading and self._last_reading[1] == position:
                self._unmeasured = True  # the cloth may be running behind whatever stands in the view
            if (overruns := self._web_position.overruns) != self._overruns:
                self._unmeasured, self._overruns = True, overruns
            if self._slip_check and frame.pixels is not None:
                slip = self._slip_check.slip(frame.pixels, position)
                self._unmatched = slip is None
                self._slip.total += slip or 0
                position += slip or 0
            self._last_reading = frame, position
        return self._last_reading[1]

    def _measured(self, frame: Frame) -> float:
        return self._web_position.at(frame.time, frame.pixels, frame.skipped + frame.advance) + self._slip.total

    def _is_where_judged(self, position: float) -> bool:
        return self._judged_at is not None and abs(position - self._judged_at) < STANDING_MM

    def _is_running(self, context: Context) -> bool:
        return self._run is not None and self._run.is_named_by(context)

    def _run_of(self, context: Context, position: float) -> RollRun:
        if self._run is None or not self._run.is_named_by(context):
            self._run = self._book.next_run(context, self._run, position)
            if self._run.is_resumed:
                self._unmeasured |= self._run.is_unmeasured
            else:
                self._unmeasured, self._unmatched, self._slip.placed = False, False, self._slip.total
        return self._run


def _is_blocked(finding: Finding, frame_area: int) -> bool:
    """Whether most of a frame was something other than cloth that could be judged."""
    if finding.verdict == "invalid" or (
        finding.verdict != "pass" and all(region.allowed for region in finding.regions)
    ):
        return True
    flawed = sum(region.width * region.height for region in finding.regions) / max(frame_area, 1)
    return finding.verdict != "pass" and finding.measures.get("cloth_percent", 100) / 100 - flawed < MIN_CLOTH_SHARE


def _marks(
    regions: Sequence[Region], direction: str, corner: tuple[float, float], length: int, scale: float
) -> list[Mark]:
    (start, offset), marks = corner, []
    for region in regions:
        along, across, long, wide = (region.y, region.x, region.height, region.width)
        if direction in ("left", "right"):
            along, across, long, wide = across, along, wide, long
        if direction in ("down", "right"):  # the cloth that came first is at the edge where it leaves
            along = length - along - long
        marks.append(
            Mark(*(round(mm, 1) for mm in (start + along * scale, offset + across * scale, long * scale, wide * scale)))
        )
    return marks
