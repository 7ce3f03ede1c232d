"""Which parts of a roll its cameras judged, along it and across it.

A sweep line along the roll finds what no rectangle of their tracks covers.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from pickglass.reports.camera_track import (
    EDGE_SHARE,
    SLACK_MM,
    PlacedTrack,
    Rectangle,
    Span,
    UninspectedStretch,
    append_joined,
)

UNSEEN = "went by unseen"
OUTSIDE = "outside the picture"
BETWEEN = "between the pictures"


class UninspectedStrip(NamedTuple):
    """A part of the width that was not judged, while the rest was."""

    from_mm: float
    to_mm: float
    across_mm: float
    width_mm: float
    cause: str
    cameras: str  # those that should have seen it, or that it lies between; empty on a station with one

    @property
    def is_out_of_view(self) -> bool:
        """Whether no camera ever showed that part of the width."""
        return self.cause in (OUTSIDE, BETWEEN)


class Coverage(NamedTuple):
    """The extent of a roll, and what was not inspected of it."""

    from_mm: float
    to_mm: float
    gaps: list[UninspectedStretch]
    strips: list[UninspectedStrip]
    judged_mm2: float
    judged_mm: float  # the length in which anything was judged


def measure_coverage(placed: Sequence[PlacedTrack], width_mm: float, length_mm: float | None) -> Coverage:
    """The coverage of a roll of that width. `length_mm` is the length on its ticket."""
    cameras = [_Camera(each, _view_of(each, placed, width_mm)) for each in placed]
    cameras.sort(key=lambda camera: camera.view or (0, 0))
    frames = [each[:2] for camera in cameras for each in camera.judged]
    frames += [each[:2] for camera in cameras for each in camera.unjudged]
    first = min(frames)[0]
    last_judged = max((each.to_mm for camera in cameras for each in camera.judged), default=first)
    start = min(0.0, first)
    # If the roll's length is known, unjudged pictures beyond it show the empty machine, and do not count.
    end = max(start + (length_mm or 0), last_judged if length_mm else max(ends for _, ends in frames))
    for camera in cameras if len(cameras) > 1 else ():
        camera.even_out_ends(first, last_judged)

    out_of_view = _uncovered([camera.view for camera in cameras if camera.view], width_mm)
    at_edges = [(left, right) for left, right in out_of_view if left == 0 or right == width_mm]
    selvedges = at_edges if _total(at_edges) <= EDGE_SHARE * width_mm else []
    strips = [
        UninspectedStrip(start, end, left, right - left, *_neighbours(cameras, (left, right)))
        for left, right in out_of_view
        if (left, right) not in selvedges
    ]
    gaps, judged = [], [each for camera in cameras for each in camera.judged]
    for hole in _holes(judged, out_of_view, start, end, width_mm):
        if hole.right - hole.left == math.inf:
            gaps.append(UninspectedStretch(hole.from_mm, hole.to_mm, _cause(cameras, hole)))
        else:
            own = [camera for camera in cameras if camera.shows(hole.left, hole.right)]
            across, names = (hole.left, hole.right - hole.left), _names(own)
            strips.append(UninspectedStrip(hole.from_mm, hole.to_mm, *across, _cause(own, hole), names))

    area = length = 0.0
    partly = [each for camera in cameras for each in camera.partly_judged]
    for begins, ends, spans in _slabs(judged + partly, start, end):
        if spans:
            area += (ends - begins) * (width_mm - _total(_uncovered([*spans, *selvedges], width_mm)))
            length += ends - begins
    return Coverage(start, end, sorted(gaps), sorted(strips), area, length)


class _Camera:
    """A track in the map's coordinates, and in order along the roll."""

    def __init__(self, placed: PlacedTrack, view: Span | None) -> None:
        self.name, track, shift = placed
        self.view, self.frame_mm = view, track.frame_mm
        self.partly_judged = [each.moved(shift) for each in track.partly_judged]
        self.unjudged = sorted(UninspectedStretch(a + shift, b + shift, cause) for a, b, cause in track.unjudged)
        self.judged: list[Rectangle] = []
        for each in sorted(track.judged):
            append_joined(self.judged, each.moved(shift))

    def even_out_ends(self, first: float, last: float) -> None:
        """Cameras are not synchronised, so within a frame of a roll's ends each may be on the neighbouring roll."""
        if not self.judged:
            return
        head = self.judged[0]
        if head.from_mm - first <= self.frame_mm and not (self.unjudged and self.unjudged[0].from_mm < head.from_mm):
            self.judged[0] = head._replace(from_mm=first)
        index = max(range(len(self.judged)), key=lambda index: self.judged[index].to_mm)
        tail = self.judged[index]
        failed_since = self.unjudged and self.unjudged[-1].from_mm > tail.to_mm - self.frame_mm - SLACK_MM
        if last - tail.to_mm <= self.frame_mm and not failed_since:
            self.judged[index] = tail._replace(to_mm=last)

    def shows(self, left: float, right: float) -> bool:
        """Whether some of that span is in its view."""
        return self.view is not None and min(right, self.view[1]) - max(left, self.view[0]) > SLACK_MM

    def causes(self, hole: Rectangle) -> Iterator[str]:
        """Of its unjudged frames there. One without a picture lies where the picture would have begun."""
        low = bisect.bisect_left(self.unjudged, (hole.from_mm - self.frame_mm - SLACK_MM,))
        high = bisect.bisect_left(self.unjudged, (hole.to_mm + SLACK_MM,))
        return (cause for begins, ends, cause in self.unjudged[low:high] if ends > hole.from_mm or begins == ends)


def _view_of(own: PlacedTrack, placed: Sequence[PlacedTrack], width_mm: float) -> Span | None:
    """A camera that never gave a picture is taken to reach as far as the next one."""
    if own.track.view or not own.name:
        return own.track.view or (None if len(placed) > 1 else (0, width_mm))
    left = own.track.offset_mm
    return left, min((each.track.offset_mm for each in placed if each.track.offset_mm > left), default=width_mm)


def _slabs(rectangles: Iterable[Rectangle], start: float, end: float) -> Iterator[tuple[float, float, list[Span]]]:
    """Cuts the roll wherever a rectangle begins or ends, and gives each piece with the spans that cover it."""
    events = [(end, 0, (0.0, 0.0))]
    for begins, ends, left, right in rectangles:
        if begins < min(ends, end):
            events += (begins, 1, (left, right)), (min(ends, end), -1, (left, right))
    active: Counter[Span] = Counter()
    for place, changes in groupby(sorted(events), key=lambda event: event[0]):
        if place > start:
            yield start, place, list(active)
            start = place
        for _, change, span in changes:
            active[span] += change
            if not active[span]:
                del active[span]


def _holes(
    judged: Iterable[Rectangle], out_of_view: Sequence[Span], start: float, end: float, width_mm: float
) -> Iterator[Rectangle]:
    """What is in view but was not judged. Where nothing was, the hole is infinitely wide."""
    began: dict[Span, float] = {}
    whole: list[Span] = [(0, width_mm)]
    for begins, _, spans in chain(_slabs(judged, start, end), [(end, end, whole)]):
        now = _uncovered([*spans, *out_of_view], width_mm) if spans else [(0, math.inf)]
        for span in [span for span in began if span not in now]:
            if begins - (since := began.pop(span)) > SLACK_MM:
                yield Rectangle(since, begins, *span)
        for span in now:
            began.setdefault(span, begins)


def _uncovered(spans: Iterable[Span], width_mm: float) -> list[Span]:
    """The parts of the width that lie in none of these."""
    reached, free = 0.0, []
    for left, right in (*sorted(spans), (width_mm, width_mm)):
        if min(left, width_mm) > reached + SLACK_MM:
            free.append((reached, min(left, width_mm)))
        reached = max(reached, right)
    return free


def _total(spans: Iterable[Span]) -> float:
    return sum(right - left for left, right in spans)


def _cause(cameras: Iterable[_Camera], hole: Rectangle) -> str:
    causes = Counter(cause for camera in cameras for cause in camera.causes(hole))
    return causes.most_common(1)[0][0] if causes else UNSEEN


def _neighbours(cameras: Sequence[_Camera], span: Span) -> tuple[str, str]:
    """The cause of a strip that is out of view, and the cameras on either side of it."""
    before = [camera for camera in cameras if camera.view and camera.view[1] == span[0]]
    after = [camera for camera in cameras if camera.view and camera.view[0] == span[1]]
    return BETWEEN if before and after else OUTSIDE, _names(before + after)


def _names(cameras: Iterable[_Camera]) -> str:
    return " and ".join(camera.name for camera in cameras if camera.name)
