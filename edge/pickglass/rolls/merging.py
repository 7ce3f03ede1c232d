"""Merges the marks of overlapping frames and cameras into the defects of a roll.

A sweep line along the roll links boxes that nearly touch. Each connected component of those links is one defect.
"""

from collections.abc import Iterable

from msgspec import structs

from pickglass.mqtt.messages import Cloth, Mark
from pickglass.rolls.fourpoint import Defect
from pickglass.vision.connected import components

JOIN_MM = 10.0  # marks nearer than this, both along and across, are one defect. It is a choice, not a measurement
# A faulty end fades in and out: simulated thin ones were outlined in pieces up to 19 mm apart.
STREAK_JOIN_MM = 25.0  # for marks in one line along the roll, if one is a streak
STREAK_ASPECT = 3  # a streak is so many times longer than wide


def end_of(mark: Mark) -> float:
    """Where it ends along the roll."""
    return mark.along_mm + mark.length_mm


def moved(mark: Mark, mm: float) -> Mark:
    """So much further along the roll."""
    return structs.replace(mark, along_mm=round(mark.along_mm + mm, 1)) if mm else mark


def picture_mark(cloth: Cloth) -> Mark:
    """All that a frame shows."""
    return Mark(cloth.from_mm, cloth.offset_mm, cloth.to_mm - cloth.from_mm, cloth.view_mm)


def edges_of(mark: Mark | Defect) -> tuple[float, float, float, float]:
    """Its start and its end along the roll, then across it."""
    return mark.along_mm, mark.along_mm + mark.length_mm, mark.across_mm, mark.across_mm + mark.width_mm


def gap_along(one: Mark, other: Mark) -> float:
    """Negative if they overlap along the roll."""
    return max(one.along_mm - end_of(other), other.along_mm - end_of(one))


def gap_across(one: Mark, other: Mark) -> float:
    """Negative if they overlap across the roll."""
    return max(one.across_mm - other.across_mm - other.width_mm, other.across_mm - one.across_mm - one.width_mm)


def is_streak(mark: Mark) -> bool:
    """Whether it is drawn out along the roll."""
    return mark.length_mm >= STREAK_ASPECT * mark.width_mm


def are_joined(one: Mark, other: Mark) -> bool:
    """Whether two marks are so near that they are one defect."""
    along, across = gap_along(one, other), gap_across(one, other)
    if across > 0 or along <= JOIN_MM:
        return max(along, across) <= JOIN_MM
    return along <= STREAK_JOIN_MM and (is_streak(one) or is_streak(other))


def group_marks(found: Iterable[Mark]) -> list[list[Mark]]:
    """Groups the distinct marks that touch, directly or through others."""
    marks = sorted(set(found), key=lambda mark: mark.along_mm)
    index = {mark: number for number, mark in enumerate(marks)}
    links = [(number, number) for number in index.values()]
    active: list[Mark] = []
    for mark in marks:
        left, right, end = mark.across_mm, mark.across_mm + mark.width_mm, mark.along_mm + mark.length_mm
        still_active = [mark]
        for other in active:
            other_right, other_end = other.across_mm + other.width_mm, other.along_mm + other.length_mm
            if mark.along_mm - other_end > STREAK_JOIN_MM:
                continue
            if are_joined(mark, other):
                links.append((index[other], index[mark]))
            # A box that this one covers leaves the active list, which so stays short when a slow line repeats it.
            if not (left <= other.across_mm and other_right <= right and other_end <= end):
                still_active.append(other)
        active = still_active
    return [[marks[number] for number in members] for members in components(links)]


def bounding_mark(marks: Iterable[Mark]) -> Mark:
    """The box around one or more marks."""
    marks = list(marks)
    along, across = min(mark.along_mm for mark in marks), min(mark.across_mm for mark in marks)
    length = max(mark.along_mm + mark.length_mm for mark in marks) - along
    width = max(mark.across_mm + mark.width_mm for mark in marks) - across
    return Mark(along, across, round(length, 1), round(width, 1))
