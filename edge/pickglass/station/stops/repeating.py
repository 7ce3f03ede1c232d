"""Finds a fault that comes back at a steady pitch, in one lane along the roll.

Each earlier defect of the lane proposes a pitch. The chain is followed backwards, and kept only if specks that lie at
random (a Poisson process, as dense as the other defects near by) would hardly make one like it.
"""

import math
from collections.abc import Callable, Sequence

from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import JOIN_MM, bounding_mark, end_of
from pickglass.station.stops.recent import RecentDefects
from pickglass.station.stops.records import Cause, Detection, where
from pickglass.station.stops.settings import StopSettings

# These are choices, which no real line has set.
LANE_MM = 8.0  # by which the middles of two repeats may differ across the roll, as the cloth wanders
PITCH_SHARE, PITCH_MM = 0.03, 5.0  # by which a gap may differ from the pitch: the larger of the two
LEAST_PITCH_MM = 2 * JOIN_MM
NAMING_SHARE = 0.03  # by which a pitch may differ from a listed one
STILL_MM = 2.0  # within which dirt on the lens stays in the picture
CHANCE = 1e-5  # that a speck ends such a chain by accident
MOST_PROPOSALS = 6
MOST_IN_LANE = 48


def tolerance_of(pitch_mm: float) -> float:
    """By how much a repeat may miss its place."""
    return max(PITCH_MM, PITCH_SHARE * pitch_mm)


def are_alike(one: Mark, other: Mark) -> bool:
    """Whether two marks lie in one lane, and are of much the same size."""
    apart = abs(one.across_mm - other.across_mm + (one.width_mm - other.width_mm) / 2)
    sides = (one.width_mm, other.width_mm), (one.length_mm, other.length_mm)
    return apart <= _lane_of(one) and all(max(pair) <= 2 * min(pair) + JOIN_MM for pair in sides)


class RepeatingRule:
    """Is broken when a defect has come back `repeats` times. One repeat between them may have been missed."""

    def __init__(self, settings: StopSettings, defects: RecentDefects, is_running: Callable[[Mark], bool]) -> None:
        """`is_running` says whether a box is a part of a running fault, whose pieces may lie at a pitch."""
        self._settings, self._defects, self._is_running = settings, defects, is_running
        self.longest_mm = max([settings.longest_pitch_mm, *settings.pitches_mm.values()]) * (1 + NAMING_SHARE)

    def check(self, defect: Detection, width_mm: float) -> Cause | None:
        """Whether a defect ends a chain. `width_mm` is that of the cloth in view."""
        mark, repeats = defect.mark, self._settings.repeats
        start = mark.along_mm - 2 * repeats * self.longest_mm
        left, right = mark.across_mm - LANE_MM, mark.across_mm + mark.width_mm + LANE_MM
        nearby = self._defects.within(start, mark.along_mm - JOIN_MM, left, right)[-MOST_IN_LANE:]
        if len(nearby) < repeats:
            return None
        lane = [other for other in reversed(nearby) if are_alike(mark, other.mark)]
        for proposal in lane[:MOST_PROPOSALS]:
            gap = mark.along_mm - proposal.mark.along_mm
            if not max(LEAST_PITCH_MM, 1.5 * mark.length_mm) <= gap <= self.longest_mm:
                continue
            chain, steps = _chain(defect, lane, gap)
            fails = any(link.fails for link in chain)
            if len(chain) <= repeats or not fails or self._is_running(bounding_mark(link.mark for link in chain)):
                continue
            # In a lane that is full of marks, some will lie at a pitch.
            between = sum(other.mark.along_mm >= chain[-1].mark.along_mm for other in nearby) + 1 - len(chain)
            if between <= len(chain) and self._chance(chain, steps, width_mm) < CHANCE:
                self._defects.drop([link.mark for link in chain])
                return self._cause(chain, (mark.along_mm - chain[-1].mark.along_mm) / steps)
        return None

    def _chance(self, chain: Sequence[Detection], steps: int, width_mm: float) -> float:
        mark = chain[0].mark
        span = mark.along_mm - chain[-1].mark.along_mm
        stretch = max(span, self.longest_mm)
        others = self._defects.count(end_of(mark) - stretch - mark.length_mm, end_of(mark)) - len(chain)
        per_mm = max(others, 0) / stretch * min(2 * _lane_of(mark) / width_mm, 1)  # of the lane
        hit = -math.expm1(-per_mm * 2 * tolerance_of(span / steps))
        ways = 1 if steps < len(chain) else len(chain)  # in which one can be missing
        return min(per_mm * self.longest_mm, MOST_PROPOSALS) * ways * hit ** (len(chain) - 2)

    def _cause(self, chain: Sequence[Detection], pitch: float) -> Cause:
        latest, box = chain[0], bounding_mark(link.mark for link in chain)
        listed = self._settings.pitches_mm
        names = [name for name in listed if abs(listed[name] - pitch) <= NAMING_SHARE * pitch]
        names.sort(key=lambda name: abs(listed[name] - pitch))
        in_frames = [link.mark.along_mm - link.frame_mm for link in chain]
        remedy = f"look for a roller of {pitch / math.pi:.0f} mm diameter, or a needle or feeder with that period"
        if names:
            remedy = "check " + " or ".join(f"{name} ({listed[name]:g} mm)" for name in names[:3])
        if max(in_frames) - min(in_frames) < STILL_MM and len({link.frame_mm for link in chain}) > 1:
            remedy = f"it is at one place in each picture, so clean the lens and the lamp, or else {remedy}"
        message = f"a repeating fault: {latest.label} every {pitch:.0f} mm, {len(chain)} times {where(box)}; {remedy}"
        return Cause("repeating", message, box, latest.mark, latest.label, round(pitch, 1))


def _lane_of(mark: Mark) -> float:
    return max(LANE_MM, mark.width_mm / 4)


def _chain(latest: Detection, lane: Sequence[Detection], pitch: float) -> tuple[list[Detection], int]:
    """The defects at that pitch, newest first as in `lane`, and the number of pitches that they span."""
    chain, steps = [latest], 0
    for other in lane:
        gap = chain[-1].mark.along_mm - other.mark.along_mm
        step, may_skip = round(gap / pitch), steps < len(chain)
        if step > 1 + may_skip:
            break
        if step and abs(gap - step * pitch) <= tolerance_of(pitch):
            chain.append(other)
            steps += step
            pitch = (latest.mark.along_mm - other.mark.along_mm) / steps
    return chain, steps
