"""Gives each frame, and each region in it, its place on the roll. reports/ joins the places into defects."""

import math
import time
from collections.abc import Sequence

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding, Region
from pickglass.mqtt.messages import Cloth, Context, FourPoint, Mark, Result, timestamp
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.context import INSPECTION, key_of, starts_again
from pickglass.station.line.names import Bookmark, NameRegister
from pickglass.station.line.slip import SlipCheck
from pickglass.station.line.web_position import WebPosition

STANDING_MM = 2.0  # cloth that has moved less than this since its last result is not judged again
UNSEEN_STEP_MM = 100.0  # between the `invalid` results of a camera that has failed
MIN_CLOTH_SHARE = 0.5  # of a frame; with less cloth in it, the view counts as blocked
RUNNING_S = 2.0  # cloth that moved this recently is still running. It is a choice
RETRY_S = 10.0  # between the `invalid` results of a standing line, which could fill the journal overnight


class RollTracker:
    """For the inspection thread alone. A new `roll` in the context starts at 0, and one that comes back resumes."""

    def __init__(
        self,
        settings: RollSettings,
        web_position: WebPosition,
        last: Result | None,
        register: NameRegister | None = None,
        slip_check: SlipCheck | None = None,
    ) -> None:
        """`last` is the result before this start. `register` remembers the rolls that are not running."""
        self._settings, self._web_position, self._register = settings, web_position, register
        self._slip_check = slip_check
        self._slip = self._placed_slip = 0.0  # all that the pictures have added to the measure, and at the last result
        self._unmatched = False  # the frame in hand
        self._moved_at = self._retry_at = -math.inf
        self._terms = FourPoint(limit=settings.limit, hole_points=settings.hole_points, holes=settings.holes)
        self._bookmarks = dict(register.names.rolls) if register else {}
        if last and last.cloth:
            name = key_of(last.context, "roll")
            known = self._bookmarks.get(name)
            inspection = key_of(last.context, INSPECTION) or (known.inspection if known else "")
            self._bookmarks[name] = Bookmark(inspection, last.cloth.began, last.cloth.from_mm)
            if register:
                register.bookmark(name, self._bookmarks[name])
        self._left_at: dict[str, tuple[float, float]] = {}  # since this start: the position, and the frame's length
        self._name: str | None = None
        self._inspection = self._began = ""
        self._frame_mm = 0.0  # along the roll
        self._blocked = False  # the last frame showed too little cloth to tell a stop by
        self._unmeasured = False  # cloth may have gone by unmeasured since the last result
        self._overruns = 0  # of the encoder, as last seen
        self._origin = 0.0  # the web position at which the roll began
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

    def is_moving(self) -> bool:
        """Whether the cloth moved just now."""
        return time.monotonic() < self._moved_at + RUNNING_S

    def has_moved_on(self) -> bool:
        """Whether the cloth has moved `UNSEEN_STEP_MM` since the last result."""
        return abs(self._position_at(None) - self._placed_at) >= UNSEEN_STEP_MM

    def place(self, frame: Frame | None, finding: Finding, context: Context, mm_per_px: float | None) -> Cloth:
        """The stretch of the roll that a frame shows, and its regions' places, in millimetres."""
        position, has_picture = self._position_at(frame), frame is not None and frame.pixels is not None
        if self._name is not None and abs(position - self._placed_at) >= STANDING_MM:
            self._moved_at = time.monotonic()
        if not self._is_running(context):
            self._begin(context, position)
        resumed, self._unmeasured = self._unmeasured, False
        slip, self._placed_slip = self._slip - self._placed_slip, self._slip
        is_judged = finding.verdict != "invalid"
        if frame and has_picture and not is_judged and self._unmatched and self._is_where_judged(position):
            self._retry_at = frame.time + RETRY_S
        else:
            self._judged_at, self._retry_at = position if is_judged else None, -math.inf
        if self._slip_check and is_judged and has_picture and mm_per_px:
            self._slip_check.note_judged(position, mm_per_px)
        self._placed_at = position
        start, scale = position - self._origin, mm_per_px or 0.0
        shape = (0, 0) if frame is None or frame.pixels is None else frame.pixels.shape[:2]
        length, view = shape if self._settings.direction in ("up", "down") else shape[::-1]
        self._frame_mm = length * scale
        self._blocked = bool(self._settings.speed_m_per_min) and _is_blocked(finding, length * view)
        return Cloth(
            began=self._began,
            from_mm=round(start, 1),
            to_mm=round(start + length * scale, 1),
            width_mm=self._settings.width_mm,
            view_mm=round(view * scale, 1),
            marks=_marks(finding.regions, self._settings.direction, start, length, scale),
            resumed=resumed,
            slip_mm=round(slip, 1),
            unmatched=self._unmatched and is_judged,
            terms=self._terms,
        )

    def close(self) -> None:
        """Saves where the roll was left, and releases the encoder."""
        self._bookmark(self._placed_at)
        self._web_position.close()

    def _position_at(self, frame: Frame | None) -> float:
        if frame is None:
            return self._web_position.at(time.monotonic(), None, 0) + self._slip
        if self._last_reading is None or self._last_reading[0] is not frame:
            position = self._web_position.at(frame.time, frame.pixels, frame.skipped + frame.advance) + self._slip
            if self._blocked and self._last_reading and self._last_reading[1] == position:
                self._unmeasured = True  # the cloth may be running behind whatever stands in the view
            if (overruns := self._web_position.overruns) != self._overruns:
                self._unmeasured, self._overruns = True, overruns
            if self._slip_check and frame.pixels is not None:
                slip = self._slip_check.slip(frame.pixels, position)
                self._unmatched, self._slip = slip is None, self._slip + (slip or 0)
                position += slip or 0
            self._last_reading = frame, position
        return self._last_reading[1]

    def _is_where_judged(self, position: float) -> bool:
        return self._judged_at is not None and abs(position - self._judged_at) < STANDING_MM

    def _is_running(self, context: Context) -> bool:
        return key_of(context, "roll") == self._name and not starts_again(context, self._inspection)

    def _begin(self, context: Context, position: float) -> None:
        self._bookmark(self._placed_at)
        self._name = name = key_of(context, "roll")
        left = self._bookmarks.get(name)
        if left is None or starts_again(context, left.inspection):
            self._inspection, self._began, self._origin = key_of(context, INSPECTION), timestamp(), position
            self._unmeasured, self._unmatched, self._placed_slip = False, False, self._slip
        else:
            # Cloth that ran under another name is not this roll's, so it resumes at most one frame further on.
            left_at, frame_mm = self._left_at.get(name, (position, 0.0))
            self._origin = position - left.from_mm - min(abs(position - left_at), frame_mm)
            self._inspection, self._began = left.inspection, left.began
            self._unmeasured |= name not in self._left_at
        self._bookmark(position)

    def _bookmark(self, position: float) -> None:
        if (name := self._name) is None:
            return
        self._bookmarks[name] = Bookmark(self._inspection, self._began, round(position - self._origin, 1))
        self._left_at[name] = position, self._frame_mm
        if self._register:
            self._register.bookmark(name, self._bookmarks[name])
            self._bookmarks = dict(self._register.names.rolls)
            self._left_at = {key: left for key, left in self._left_at.items() if key in self._bookmarks}


def _is_blocked(finding: Finding, frame_area: int) -> bool:
    """Whether most of a frame was something other than cloth that could be judged."""
    if finding.verdict == "invalid" or (finding.verdict != "pass" and not finding.regions):
        return True
    flawed = sum(region.width * region.height for region in finding.regions) / max(frame_area, 1)
    return finding.verdict != "pass" and finding.measures.get("cloth_percent", 100) / 100 - flawed < MIN_CLOTH_SHARE


def _marks(regions: Sequence[Region], direction: str, start: float, length: int, scale: float) -> list[Mark]:
    marks = []
    for region in regions:
        along, across, long, wide = (region.y, region.x, region.height, region.width)
        if direction in ("left", "right"):
            along, across, long, wide = across, along, wide, long
        if direction in ("down", "right"):  # the cloth that came first is at the edge where it leaves
            along = length - along - long
        marks.append(
            Mark(*(round(mm, 1) for mm in (start + along * scale, across * scale, long * scale, wide * scale)))
        )
    return marks
