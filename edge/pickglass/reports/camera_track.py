"""What each camera showed of a roll: its frames, joined into rectangles."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pickglass.mqtt.messages import Cloth, Result
from pickglass.rolls.fourpoint import SELVEDGE_MM

SLACK_MM = 1.0  # frames that meet within their rounding leave no gap
EDGE_SHARE = 0.01  # of the width may be out of view, since selvedges are not graded. It is a choice
MOST_OVERHANG_MM = 1000.0  # of a roll whose cloth may be wider than stated, as the last piece leaves. It is a choice
HIDDEN = "part of the width was not judged"

Span = tuple[float, float]  # across the roll, in mm


class UninspectedStretch(NamedTuple):
    """A length of the roll in which no camera judged all of its view."""

    from_mm: float
    to_mm: float
    cause: str


class Rectangle(NamedTuple):
    """A piece of the roll, in mm."""

    from_mm: float
    to_mm: float
    left: float
    right: float

    def moved(self, mm: float) -> "Rectangle":
        """So much further along the roll."""
        return Rectangle(self.from_mm + mm, self.to_mm + mm, self.left, self.right) if mm else self


def judged_width(result: Result, cloth: Cloth) -> float:
    """In mm; 0 for an abridged result that has lost its measures."""
    unknown = result.abridged and not result.measures
    return cloth.view_mm * min(result.measures.get("cloth_percent", 0 if unknown else 100), 100) / 100


def is_fully_inspected(result: Result, cloth: Cloth) -> bool:
    """Whether as much was judged as the picture could show of the roll's width."""
    left, right = cloth.offset_mm, cloth.offset_mm + cloth.view_mm
    shown = min(right, cloth.width_mm) - max(left, 0)
    edges = (left <= 0) + (right >= cloth.width_mm)
    selvedges = min(2 * (cloth.view_mm - shown), edges * SELVEDGE_MM, cloth.width_mm / 4)
    return judged_width(result, cloth) >= (1 - EDGE_SHARE) * shown - selvedges


def _overhung_sides(result: Result, cloth: Cloth) -> Iterator[int]:
    """The sides, 0 and 1, at which cloth fills the picture beyond the stated width, and so may go on unseen.

    A neighbour rests as soon as this picture reaches that width. The last camera may just show a wide selvedge.
    """
    beyond = -cloth.offset_mm, cloth.offset_mm + cloth.view_mm - cloth.width_mm
    for side, (own, other) in enumerate((beyond, beyond[::-1])):
        ground = other + SELVEDGE_MM if other > 0 else 0  # at the other side
        is_full = (
            cloth.edges_mm[side] is None and judged_width(result, cloth) >= (1 - EDGE_SHARE) * cloth.view_mm - ground
        )
        if is_full and own >= (0 if cloth.neighbours[side] else 2 * SELVEDGE_MM):
            yield side


class CameraTrack:
    """What one camera showed of a roll. Frames that touch become one rectangle, so a sound roll takes no memory."""

    def __init__(self) -> None:
        self.judged: list[Rectangle] = []
        self.partly_judged: list[Rectangle] = []  # each as wide as what was judged, whose place is not known
        self.unjudged: list[UninspectedStretch] = []  # frames, the partly judged among them
        self.overhangs: tuple[list[Rectangle], list[Rectangle]] = [], []  # frames, by their `_overhung_sides`
        self.view: Span | None = None  # around all its pictures
        self.offset_mm = 0.0
        self.frame_mm = 0.0  # the longest picture, along the roll

    def add(self, result: Result, cloth: Cloth, cause: str | None) -> None:
        """`cause` says why the frame was not judged, if it was not."""
        left, right = cloth.offset_mm, cloth.offset_mm + cloth.view_mm
        self.offset_mm, self.frame_mm = left, max(self.frame_mm, cloth.to_mm - cloth.from_mm)
        if cloth.view_mm and self.view != (left, right):
            self.view = (min(left, self.view[0]), max(right, self.view[1])) if self.view else (left, right)
        if cause is None and is_fully_inspected(result, cloth):
            frame = Rectangle(cloth.from_mm, cloth.to_mm, left, right)
            append_joined(self.judged, frame)
            for side in _overhung_sides(result, cloth):
                append_joined(self.overhangs[side], frame)
            return
        self.unjudged.append(UninspectedStretch(cloth.from_mm, cloth.to_mm, cause or HIDDEN))
        if cause is None:
            middle, half = (max(left, 0) + min(right, cloth.width_mm)) / 2, judged_width(result, cloth) / 2
            append_joined(self.partly_judged, Rectangle(cloth.from_mm, cloth.to_mm, middle - half, middle + half))

    def with_view(self, view: Span) -> "CameraTrack":
        """A copy, for a camera whose view is known only from another roll."""
        track = copy.copy(self)
        track.view, track.offset_mm = view, view[0]
        return track


class PlacedTrack(NamedTuple):
    """A track on the map of a roll, which may show several stations."""

    name: str  # of its camera or its station, for a sentence; empty if the roll has only one
    track: CameraTrack
    shift_mm: float = 0.0  # from its station's positions along the roll to the map's


def overhung(placed: Sequence[PlacedTrack]) -> list[str]:
    """Of several cameras, those beyond whose pictures the cloth runs on, with none further out to judge it."""
    judged = [each for _, track, _ in placed for each in track.judged]

    def unseen_mm(frames: Sequence[Rectangle], side: int) -> float:
        own = frames[0]
        further = (each for each in judged if (each.right > own.right if side else each.left < own.left))
        return _length_mm(frames) - _length_mm(further)

    return [
        name
        for name, track, _ in placed
        if name and any(own and unseen_mm(own, side) > MOST_OVERHANG_MM for side, own in enumerate(track.overhangs))
    ]


def _length_mm(rectangles: Iterable[Rectangle]) -> float:
    return sum(each.to_mm - each.from_mm for each in rectangles)


def append_joined(rectangles: list[Rectangle], new: Rectangle) -> None:
    """Adds a rectangle, or lengthens the last if the two touch."""
    last = rectangles[-1] if rectangles else None
    if last and last[2:] == new[2:] and new.from_mm <= last.to_mm + SLACK_MM and last.from_mm <= new.to_mm + SLACK_MM:
        rectangles[-1] = Rectangle(min(last.from_mm, new.from_mm), max(last.to_mm, new.to_mm), new.left, new.right)
    else:
        rectangles.append(new)
