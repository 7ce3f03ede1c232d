"""Applies the stop rules to the frames of one roll. It has no clock, thread or file."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import structs

from pickglass.finding import Finding
from pickglass.inspection import coverage
from pickglass.labels import DEFECT, GOOD, name_key
from pickglass.mqtt.messages import Cloth, Mark, Stop
from pickglass.rolls.merging import edges_of, end_of, picture_mark
from pickglass.station.stops.known import KnownFault
from pickglass.station.stops.points import too_many_points
from pickglass.station.stops.progress import MOST_LAG_MM, Progress, unjudged_place
from pickglass.station.stops.recent import RecentDefects
from pickglass.station.stops.records import Cause, Detection, where
from pickglass.station.stops.repeating import RepeatingRule
from pickglass.station.stops.running import RunningRule
from pickglass.station.stops.seams import SeamFinder
from pickglass.station.stops.settings import SeamSettings, StopSettings

LEAST_ROLL_MM = 2000.0  # a seam before this is the one by which the roll was sewn on. It is a choice
MOST_KNOWN = 128  # faults
MOST_REASON = 400  # characters of a finding's reason in a message

Raise = Callable[[Cause], Stop | None]  # None: too many stops hold the machine already


class RollWatch:
    """Frames may come from several cameras, and out of order by up to `MOST_LAG_MM`."""

    def __init__(
        self, rules: StopSettings | None, seams: SeamSettings, cameras: Sequence[str | None], first: Cloth, stop: Raise
    ) -> None:
        self._rules, self._stop, self._cloth = rules, stop, first
        self.progress = Progress(cameras, first.from_mm)
        self._seam_ends_mm: float | None = None  # of the seam that will end the roll
        self._ends_after_mm = LEAST_ROLL_MM
        self.known: list[KnownFault] = []
        self._kinds = set(map(name_key, rules.kinds)) if rules else set()
        self._seams, self._recent = SeamFinder(seams, self._kinds), RecentDefects()
        self._running = RunningRule(rules.running_mm) if rules and rules.running_mm else None
        is_running = self._running.will_stop if self._running else lambda _: False
        self._repeating = RepeatingRule(rules, self._recent, is_running) if rules and rules.repeats else None

    def see(
        self, camera: str | None, finding: Finding, cloth: Cloth, idle: Collection[str | None] = ()
    ) -> tuple[list[Stop], list[Mark]]:
        """The stops that a frame raises, and the seams that it completes."""
        self._cloth = cloth
        is_explained = any(not region.allowed for region in finding.regions)
        is_unjudged = finding.verdict == "invalid" or (finding.verdict == "review" and not is_explained)
        is_unjudged |= finding.code in coverage.CODES
        why = (finding.reason or finding.verdict)[:MOST_REASON] if is_unjudged else None
        self.progress.add(camera, cloth, why, idle)
        return self._advance(list(_detections(finding, cloth)), self.progress.seen_mm)

    def has_ended(self, seams: Sequence[Mark]) -> bool:
        """Given each frame's seams, it is true once for each: when that has left the view of every camera."""
        if ends := [end_of(seam) for seam in seams if seam.along_mm >= self._ends_after_mm]:
            self._seam_ends_mm = max(ends)
        if self._seam_ends_mm is None or self.progress.passed_mm < self._seam_ends_mm:
            return False
        self._ends_after_mm = self._seam_ends_mm + LEAST_ROLL_MM
        self._seam_ends_mm = None
        return True

    def finish(self) -> list[Stop]:
        """Judges the marks that still wait, at the end of the roll."""
        return self._advance([], math.inf)[0]

    def release(self, number: int) -> None:
        """The stops up to this one are acknowledged: their faults have `grace_mm` from here."""
        for fault in self.known:
            if fault.number <= number and fault.until_mm == math.inf:
                fault.until_mm = self.progress.leading_mm + (self._rules.grace_mm if self._rules else 0)

    def inherit(self, faults: Sequence[KnownFault], left_at_mm: float) -> None:
        """Takes over the faults of the roll before, or of before a restart, as if they had last been seen just here."""
        here = self._cloth.from_mm
        for old in faults:
            if old.until_mm > left_at_mm and old.rule != "kind":
                latest, until = structs.replace(old.latest, along_mm=here), old.until_mm - left_at_mm + here
                self.known.append(KnownFault(old.number, old.rule, here, latest, old.label, old.pitch_mm, until, False))

    def _advance(self, new: Sequence[Detection], seen_mm: float) -> tuple[list[Stop], list[Mark]]:
        width = self.progress.width_in_view(self._cloth.width_mm)
        ready, seams = self._seams.sift(new, seen_mm, width)
        stops = []
        for cause in self._causes(self._rules, ready, width) if self._rules else ():
            if stop := self._stop(cause):
                stops.append(stop)
                fault = KnownFault(
                    stop.number, cause.rule, cause.place.along_mm, cause.latest, cause.label, cause.pitch_mm
                )
                self.known = [*self.known[1 - MOST_KNOWN :], fault]
        return stops, seams

    def _causes(self, rules: StopSettings, ready: Sequence[Detection], width_mm: float) -> Iterator[Cause]:
        """Each cause is among `known` before the next is sought."""
        scored_to = -math.inf
        for one in ready:
            kind = name_key(one.label)
            is_named = kind in self._kinds and (one.fails or one.is_allowed)
            if not (is_named or one.fails or one.is_faint):
                continue
            owners = [fault for fault in self.known if fault.takes(one)]
            if is_named and not any(name_key(fault.label) == kind for fault in owners):
                message = f"a fault that always stops: {one.label} {where(one.mark)}; look at it, and mend its cause"
                yield Cause("kind", message, one.mark, one.mark, one.label)
            if one.is_allowed or any(fault.rule != "kind" for fault in owners):
                continue
            if self._running and (cause := self._running.add(one)):
                self._recent.drop([found.mark for found in self._recent.within(*edges_of(cause.place))])
                yield cause
            elif defect := self._recent.add(one):
                scored_to = max(scored_to, end_of(defect.mark))
                if self._repeating and (cause := self._repeating.check(defect, width_mm)):
                    yield cause
        if self._running:
            self._running.forget(self.progress.passed_mm - MOST_LAG_MM / 4)
        if rules.points and scored_to > (after := self._excused_to("points")):
            yield from filter(None, [too_many_points(rules, self._recent, self._cloth.terms, after, scored_to)])
        if rules.unjudged_mm:
            yield from self._unjudged(rules.unjudged_mm)

    def _unjudged(self, limit_mm: float) -> Iterator[Cause]:
        for camera, strip in self.progress.strips.items():
            if self.progress.leading_mm < self._excused_to("unjudged"):
                strip.unjudged_mm = 0
            elif strip.unjudged_mm >= limit_mm:
                place, who = unjudged_place(strip, self._cloth.width_mm), f"camera {camera}" if camera else "the camera"
                message = f"unjudged cloth: {place.length_mm / 1000:.2f} m have gone by {who}: {strip.why}"
                yield Cause("unjudged", message, place, place)

    def _excused_to(self, rule: str) -> float:
        return max((fault.until_mm for fault in self.known if fault.rule == rule), default=-math.inf)


def _detections(finding: Finding, cloth: Cloth) -> Iterator[Detection]:
    """A failure that no region explains is a defect that fills the frame, as on the roll's sheet."""
    if finding.verdict == "invalid":
        return
    fails, label = finding.verdict == "fail", finding.label if finding.label not in (None, GOOD) else None
    for mark, region in zip(cloth.marks, finding.regions, strict=False):
        is_faint = finding.code == "faint_defect" and not region.allowed
        name = region.label or label or DEFECT
        yield Detection(mark, name, fails and not region.allowed, region.allowed, is_faint, cloth.from_mm)
    if fails and all(region.allowed for region in finding.regions):
        yield Detection(picture_mark(cloth), label or DEFECT, True, frame_mm=cloth.from_mm)
