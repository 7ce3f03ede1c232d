"""Finds a fault that runs on along the roll, though it may fade or be missed in places.

Each run keeps a cumulative sum (CUSUM): marked cloth adds its length, and a gap takes a share of its own away.
"""

from dataclasses import dataclass

from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import JOIN_MM, bounding_mark, end_of, gap_across, is_streak
from pickglass.station.stops.records import Cause, Detection, where

GAP_COST = 0.25  # so specks that cover under a fifth of a line never add up. It is a choice
# A judge outlines a few pieces of a streak in each window: those of real threads lay up to 45 mm apart.
BRIDGED_MM = 50.0  # a gap up to this, between pieces of a streak, counts as marked
MOST_RUNS = 64  # the longest are kept


@dataclass
class _Run:
    box: Mark
    latest: Mark  # its lane follows this, since a streak may wander
    sum_mm: float
    fails: bool = False

    def sum_at(self, along_mm: float) -> float:
        return self.sum_mm - GAP_COST * max(along_mm - end_of(self.box) - JOIN_MM, 0)

    def takes(self, mark: Mark) -> bool:
        return end_of(mark) >= self.box.along_mm - JOIN_MM and self.sum_at(mark.along_mm) > 0

    def add(self, mark: Mark) -> None:
        before = max(min(self.box.along_mm, end_of(mark)) - mark.along_mm, 0)
        beyond = max(end_of(mark) - max(end_of(self.box), mark.along_mm), 0)
        gap = mark.along_mm - end_of(self.box)
        is_bridged = 0 < gap <= BRIDGED_MM and is_streak(mark) and is_streak(self.latest)
        self.sum_mm = (self.sum_mm + gap if is_bridged else self.sum_at(mark.along_mm)) + before + beyond
        # A bar that crosses a streak lengthens it, but does not widen its lane.
        if mark.width_mm > max(mark.length_mm, 2 * self.latest.width_mm):
            mark = Mark(mark.along_mm, self.latest.across_mm, mark.length_mm, self.latest.width_mm)
        if beyond:
            self.latest = mark
        self.box = bounding_mark((self.box, mark))


class RunningRule:
    """Is broken when a run's sum reaches `limit_mm`."""

    def __init__(self, limit_mm: float) -> None:
        self._limit_mm = limit_mm
        self._runs: list[_Run] = []

    def add(self, detection: Detection) -> Cause | None:
        """Takes the marks roughly in order along the roll."""
        mark = detection.mark
        left, right = mark.across_mm - JOIN_MM, mark.across_mm + mark.width_mm + JOIN_MM
        in_lane = (run for run in self._runs if left - run.latest.width_mm <= run.latest.across_mm <= right)
        joined = [run for run in in_lane if run.takes(mark)]
        for run in joined:
            run.add(mark)
        # A streak that begins in a bar needs a lane of its own.
        if not any(run.latest.width_mm <= 2 * mark.width_mm + JOIN_MM for run in joined):
            joined.append(_Run(mark, mark, mark.length_mm))
            self._runs.append(joined[-1])
        for run in joined:
            run.fails |= detection.fails
        run = max(joined, key=lambda run: (run.fails, run.sum_mm))
        if run.sum_mm < self._limit_mm or not run.fails:
            return None
        self._runs = [other for other in self._runs if other not in joined]
        message = (
            f"a running fault: {detection.label} for {run.box.length_mm / 1000:.2f} m, {where(run.box)}; "
            "check the needle or the end at that place"
        )
        return Cause("running", message, run.box, run.latest, detection.label)

    def will_stop(self, box: Mark) -> bool:
        """Whether a run covers most of that box, so that the marks in it are the pieces of a streak."""
        return any(
            gap_across(run.latest, box) <= JOIN_MM
            and run.box.along_mm <= box.along_mm
            and 2 * run.sum_mm >= box.length_mm
            for run in self._runs
        )

    def forget(self, before_mm: float) -> None:
        """Drops the runs that no mark from there on could continue."""
        self._runs = [run for run in self._runs if run.sum_at(before_mm) > 0]
        if len(self._runs) > MOST_RUNS:
            self._runs = sorted(self._runs, key=lambda run: -run.sum_at(before_mm))[:MOST_RUNS]
