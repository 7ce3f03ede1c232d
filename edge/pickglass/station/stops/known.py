"""The faults that have had their stop, so that each stops the machine once, and again only if it goes on."""

import math
from dataclasses import dataclass

from pickglass.labels import name_key
from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import JOIN_MM, STREAK_JOIN_MM, end_of, gap_across
from pickglass.station.stops.records import Detection
from pickglass.station.stops.repeating import are_alike, tolerance_of

# These are choices. A fault that stays away for longer has ended, and one that follows in its lane is new.
RUNNING_PAUSE_MM = 1000.0
MISSED_REPEATS = 3


@dataclass
class KnownFault:
    """Its marks count for nothing up to `until_mm`, which is set once its stop is acknowledged."""

    number: int  # of its stop
    rule: str
    from_mm: float
    latest: Mark
    label: str = ""
    pitch_mm: float | None = None
    until_mm: float = math.inf
    is_in_step: bool = True  # false after a restart or a change of roll, when its next repeat may lie anywhere

    def takes(self, detection: Detection) -> bool:
        """Whether a mark is more of this fault. If so, the fault is followed to there."""
        mark = detection.mark
        if not self.from_mm - JOIN_MM <= end_of(mark) or mark.along_mm >= self.until_mm or not self._fits(detection):
            return False
        is_whole = not self.pitch_mm or are_alike(self.latest, mark)
        if end_of(mark) > end_of(self.latest) and is_whole:
            self.latest, self.is_in_step = mark, True
        return True

    def _fits(self, detection: Detection) -> bool:
        mark, latest = detection.mark, self.latest
        if self.rule not in ("running", "repeating", "kind") or gap_across(mark, latest) > JOIN_MM:
            return False
        gap = mark.along_mm - end_of(latest)
        if self.rule == "kind":
            return gap <= STREAK_JOIN_MM and name_key(detection.label) == name_key(self.label)
        if mark.width_mm > 2 * latest.width_mm + JOIN_MM and mark.width_mm > mark.length_mm:
            return False
        if not self.pitch_mm:
            return gap <= RUNNING_PAUSE_MM
        steps = round((mark.along_mm - latest.along_mm) / self.pitch_mm)
        miss = abs(mark.along_mm - latest.along_mm - steps * self.pitch_mm)
        is_on_pitch = miss <= latest.length_mm + max(abs(steps), 1) * tolerance_of(self.pitch_mm)
        is_small = mark.length_mm <= 2 * latest.length_mm + JOIN_MM
        return steps <= MISSED_REPEATS + 1 and is_small and (is_on_pitch or not self.is_in_step)
