"""The latest defects of a roll, each once, however many frames and cameras have shown it."""

import numpy as np

from pickglass.labels import DEFECT
from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import STREAK_JOIN_MM, are_joined, bounding_mark, edges_of, end_of
from pickglass.station.stops.records import Detection

MOST_DEFECTS = 1024


class RecentDefects:
    """A ring buffer, with the boxes also in an array so that a search is quick."""

    def __init__(self) -> None:
        self._defects: dict[int, Detection] = {}  # by column
        self._boxes = np.full((4, MOST_DEFECTS), np.nan)  # start, end, left, right
        self._next = 0

    def add(self, detection: Detection) -> Detection | None:
        """Merges it with those that it touches. Returns the defect, or None if that is as it was."""
        mark, reach = detection.mark, STREAK_JOIN_MM
        near = self._columns(
            mark.along_mm - reach, end_of(mark) + reach, mark.across_mm - reach, mark.across_mm + mark.width_mm + reach
        )
        parts = [self._remove(column) for column in near if are_joined(self._defects[column].mark, mark)]
        box = bounding_mark(part.mark for part in (*parts, detection))
        label = next((part.label for part in (*parts, detection) if part.label != DEFECT), DEFECT)
        defect = (parts[0] if parts else detection)._replace(
            mark=box, label=label, fails=any(part.fails for part in (*parts, detection))
        )
        if parts:
            column = next(column for column in near if column not in self._defects)
        else:
            column, self._next = self._next, (self._next + 1) % MOST_DEFECTS
        self._defects[column] = defect
        self._boxes[:, column] = edges_of(box)
        return None if parts == [defect] else defect

    def within(self, start: float, end: float, left: float = -np.inf, right: float = np.inf) -> list[Detection]:
        """Those that reach into a box, in order along the roll."""
        found = (self._defects[column] for column in self._columns(start, end, left, right))
        return sorted(found, key=lambda defect: defect.mark.along_mm)

    def count(self, start: float, end: float) -> int:
        """How many reach into a stretch."""
        return int(np.count_nonzero((self._boxes[1] >= start) & (self._boxes[0] <= end)))

    def drop(self, marks: list[Mark]) -> None:
        """Forgets the defects with these boxes."""
        for column in [column for column, defect in self._defects.items() if defect.mark in marks]:
            self._remove(column)

    def _columns(self, start: float, end: float, left: float, right: float) -> list[int]:
        starts, ends, lefts, rights = self._boxes
        return np.flatnonzero((ends >= start) & (starts <= end) & (rights >= left) & (lefts <= right)).tolist()

    def _remove(self, column: int) -> Detection:
        self._boxes[:, column] = np.nan
        return self._defects.pop(column)
