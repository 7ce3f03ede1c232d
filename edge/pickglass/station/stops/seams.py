"""Recognises seams, and keeps their marks from the stop rules.

A seam shows in pieces, in several frames and cameras. So a mark that may be one waits until every camera has
seen its place, as do the marks beside it.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Sequence

from pickglass.labels import name_key
from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import JOIN_MM, bounding_mark, end_of, gap_along
from pickglass.rolls.seams import is_in_seam
from pickglass.station.stops.records import Detection
from pickglass.station.stops.settings import SeamSettings

# These are choices, which no real line has set.
SEAM_SHARE = 0.8  # of the width in view that a seam's pieces cover
BAND_ASPECT = 3  # a piece of a band is so many times wider than long
LEAST_PIECE_MM = 20.0  # across the roll
MOST_WAITING = 2000  # marks
REMEMBERED_SEAMS = 8


class SeamFinder:
    """For one roll."""

    def __init__(self, settings: SeamSettings, stopping_kinds: Collection[str]) -> None:
        """A single mark of `stopping_kinds` (name keys) would stop the machine, so it always waits."""
        self._slow_kinds = {*stopping_kinds, *map(name_key, settings.kinds)}
        self._settings, self._kinds = settings, set(map(name_key, settings.kinds))
        self._least_mm, self._most_mm = settings.length_mm or (0.0, 0.0)
        self._waiting: list[Detection] = []
        self._bands: deque[Mark] = deque(maxlen=REMEMBERED_SEAMS)
        self._too_long: deque[Mark] = deque(maxlen=REMEMBERED_SEAMS)  # a later frame may show only the end of one

    def sift(self, new: Iterable[Detection], seen_mm: float, width_mm: float) -> tuple[list[Detection], list[Mark]]:
        """The detections that are now known to be no seam's, in order, and the seams that are found or have grown.

        Every camera has shown the cloth up to `seen_mm`, and they watch `width_mm` of it.
        """
        waiting, longest = sorted([*self._waiting, *new], key=lambda one: one.mark.along_mm), self._most_mm
        pieces = [one for one in waiting if self._most_mm and self._may_be_piece(one)]
        due = seen_mm - longest - JOIN_MM
        seams = [self._seam_of(band, width_mm) for band in self._new_bands(pieces, due + JOIN_MM, width_mm)]
        known = [self._seam_of(band, width_mm) for band in self._bands]
        slow = [one.mark.along_mm for one in waiting if self._must_wait(one)]
        ready: list[Detection] = []
        self._waiting = []
        for number, one in enumerate(waiting):
            if not is_in_seam(one.mark, known):
                along = one.mark.along_mm
                is_alone = bisect_left(slow, along - longest) == bisect_right(slow, along + longest)
                is_due = is_alone or along <= due or (one.mark.length_mm > longest and not self._must_wait(one))
                (ready if is_due or number < len(waiting) - MOST_WAITING else self._waiting).append(one)
        return ready, seams

    def _must_wait(self, one: Detection) -> bool:
        return _is_band(one.mark) or name_key(one.label) in self._slow_kinds

    def _may_be_piece(self, one: Detection) -> bool:
        return (self._settings.any_band and _is_band(one.mark)) or name_key(one.label) in self._kinds

    def _new_bands(self, pieces: Sequence[Detection], due_mm: float, width_mm: float) -> list[Mark]:
        found = []
        for group in _abreast(pieces):
            box = bounding_mark(one.mark for one in group)
            old = next((band for band in self._bands if gap_along(band, box) <= JOIN_MM), None)
            band = bounding_mark((old, box)) if old else box
            if band.length_mm > self._most_mm:
                self._too_long.append(band)
            if any(gap_along(other, band) <= JOIN_MM for other in self._too_long):
                continue
            if old and not is_in_seam(box, [self._seam_of(old, width_mm)]):
                self._bands.remove(old)
            elif old or box.along_mm > due_mm or not self._is_seam(group, width_mm):
                continue
            self._bands.append(band)
            found.append(band)
        return found

    def _is_seam(self, group: Sequence[Detection], width_mm: float) -> bool:
        marks = [one.mark for one in group if one.mark.length_mm >= self._least_mm]
        if any(gap_along(band, group[0].mark) < self._settings.apart_mm for band in self._bands):
            return False
        covered, reached = 0.0, -float("inf")
        for mark in sorted(marks, key=lambda mark: mark.across_mm):
            right = mark.across_mm + mark.width_mm
            covered += max(right - max(mark.across_mm, reached), 0)
            reached = max(reached, right)
        return covered >= SEAM_SHARE * width_mm

    @staticmethod
    def _seam_of(band: Mark, width_mm: float) -> Mark:
        """A seam runs from edge to edge, also where it was not outlined."""
        rest = max(width_mm - band.width_mm, 0)
        left = max(band.across_mm - rest, min(band.across_mm, 0))
        right = max(band.across_mm + band.width_mm, left + width_mm)
        return Mark(band.along_mm, round(left, 1), band.length_mm, round(right - left, 1))


def _is_band(mark: Mark) -> bool:
    return mark.width_mm >= max(BAND_ASPECT * mark.length_mm, LEAST_PIECE_MM)


def _abreast(pieces: Sequence[Detection]) -> list[list[Detection]]:
    """Groups pieces, given in order, that lie at one place along the roll."""
    groups: list[list[Detection]] = []
    reached = -float("inf")
    for one in pieces:
        if one.mark.along_mm > reached + JOIN_MM:
            groups.append([])
        groups[-1].append(one)
        reached = max(reached, end_of(one.mark))
    return groups
