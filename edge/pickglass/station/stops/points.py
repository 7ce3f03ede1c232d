"""Finds a stretch with too many points of the four-point system."""

from pickglass.mqtt.messages import FourPoint, Mark
from pickglass.rolls.fourpoint import Defect, counted_points
from pickglass.rolls.merging import bounding_mark, end_of
from pickglass.station.stops.recent import RecentDefects
from pickglass.station.stops.records import Cause
from pickglass.station.stops.settings import StopSettings


def too_many_points(
    settings: StopSettings, recent: RecentDefects, terms: FourPoint, after_mm: float, end_mm: float
) -> Cause | None:
    """Scores the stretch that ends at `end_mm`. Cloth up to `after_mm` has had its stop, and does not count."""
    start = max(end_mm - settings.points_within_mm, after_mm)
    marks, defects = [], []
    for found in (found for found in recent.within(start, end_mm) if found.fails):
        along = max(found.mark.along_mm, start)
        mark = Mark(along, found.mark.across_mm, end_of(found.mark) - along, found.mark.width_mm)
        marks.append(mark)
        defects.append(Defect(mark.along_mm, mark.across_mm, mark.length_mm, mark.width_mm, found.label))
    if (points := sum(counted_points(defects, terms))) <= settings.points:
        return None
    box = bounding_mark(marks)
    message = (
        f"too many points: {points} between {box.along_mm / 1000:.2f} and {end_of(box) / 1000:.2f} m, where the "
        f"limit is {settings.points} in {settings.points_within_mm / 1000:g} m; look at that cloth, and at the yarn"
    )
    return Cause("points", message, box, box)
