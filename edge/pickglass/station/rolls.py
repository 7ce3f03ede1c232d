"""Gives each frame, and each region in it, its place on the roll. reports/ joins the places into defects."""

import time
from collections.abc import Sequence

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding, Region
from pickglass.messages import Cloth, Context, FourPoint, Mark, Result, timestamp
from pickglass.station.linesettings import RollSettings
from pickglass.station.travel import Travel

STANDING_MM = 2.0  # cloth that has moved less than this since its last result is not judged again
UNSEEN_STEP_MM = 100.0  # between the `invalid` results of a camera that has failed


class Roll:
    """For the inspection thread alone. A new `roll` in the context starts a new roll, at 0."""

    def __init__(self, settings: RollSettings, travel: Travel, last: Result | None) -> None:
        self._settings, self._travel = settings, travel
        self._terms = FourPoint(limit=settings.limit, hole_points=settings.hole_points, holes=settings.holes)
        self._before_restart = last
        self._name: str | None = None
        self._began = ""
        self._origin = 0.0  # the travel at which the roll began
        self._judged_at: float | None = None
        self._placed_at = 0.0
        self._asked: tuple[Frame, float] | None = None

    def stands(self, frame: Frame, context: Context) -> bool:
        """Whether the frame shows the cloth that the last result has judged."""
        travelled = self._travelled(frame)
        return (
            self._judged_at is not None
            and frame.pixels is not None
            and name_of(context) == self._name
            and abs(travelled - self._judged_at) < STANDING_MM
        )

    def has_moved_on(self) -> bool:
        return abs(self._travelled(None) - self._placed_at) >= UNSEEN_STEP_MM

    def place(self, frame: Frame | None, finding: Finding, context: Context, mm_per_px: float | None) -> Cloth:
        travelled = self._travelled(frame)
        resumed = self._name != name_of(context) and self._begin(name_of(context), travelled)
        self._judged_at = None if finding.verdict == "invalid" else travelled
        self._placed_at = travelled
        start, scale = travelled - self._origin, mm_per_px or 0.0
        shape = (0, 0) if frame is None or frame.pixels is None else frame.pixels.shape[:2]
        length, view = shape if self._settings.direction in ("up", "down") else shape[::-1]
        return Cloth(
            began=self._began,
            from_mm=round(start, 1),
            to_mm=round(start + length * scale, 1),
            width_mm=self._settings.width_mm,
            view_mm=round(view * scale, 1),
            marks=_marks(finding.regions, self._settings.direction, start, length, scale),
            resumed=resumed,
            terms=self._terms,
        )

    def close(self) -> None:
        self._travel.close()

    def _travelled(self, frame: Frame | None) -> float:
        if frame is None:
            return self._travel.at(time.monotonic(), None, 0)
        if self._asked is None or self._asked[0] is not frame:
            self._asked = frame, self._travel.at(frame.time, frame.pixels, frame.skipped + 1)
        return self._asked[1]

    def _begin(self, name: str, travelled: float) -> bool:
        """Returns whether it goes on with the roll that the station was on when it stopped."""
        last, self._before_restart, self._name = self._before_restart, None, name
        if last and last.cloth and name_of(last.context) == name:
            self._began, self._origin = last.cloth.began, travelled - last.cloth.from_mm
            return True
        self._began, self._origin = timestamp(), travelled
        return False


def name_of(context: Context) -> str:
    return "" if context.get("roll") is None else str(context["roll"])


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
