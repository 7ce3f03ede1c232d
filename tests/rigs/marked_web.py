"""A web at the level of marks: known faults, as cameras with a fallible detector would report them."""

import itertools
from typing import NamedTuple

import numpy as np

from pickglass.finding import Finding, Region
from pickglass.mqtt.messages import Cloth, Mark, Stop
from pickglass.station.stops.settings import SeamSettings, StopSettings
from pickglass.station.stops.watch import RollWatch

WIDTH_MM, VIEW_MM, FRAME_MM, STEP_MM = 1800.0, 480.0, 300.0, 240.0
OFFSETS = {"a": 0.0, "b": 440.0, "c": 880.0, "d": 1320.0}
SLOT_MM = 10_000  # of the roll, for each fault


class Spot(NamedTuple):
    mark: Mark
    label: str = "defect"
    allowed: bool = False


class Fault(NamedTuple):
    rule: str
    marks: list[Mark]
    pitch_mm: float | None = None

    def is_cause_of(self, stop):
        first, last, place = self.marks[0], self.marks[-1], stop.place
        is_along = first.along_mm - 1000 <= place.along_mm + place.length_mm <= last.along_mm + last.length_mm + 50
        return stop.rule == self.rule and is_along and abs(place.across_mm - first.across_mm) < 30

    def is_in_time(self, seen_mm, frame_mm):
        """Whether a frame that ends there is within 1 m of its start, or the first after its third repeat."""
        return seen_mm <= (self.marks[3].along_mm + frame_mm if self.pitch_mm else self.marks[0].along_mm + 1000)


def planned(rng, faults=20, specks=200, width_mm=WIDTH_MM, overlaps=(460, 900, 1340), slot_mm=SLOT_MM):
    """Running and repeating faults by turns, a third of them where two cameras overlap; and specks of lint."""
    planned_faults = []
    for number in range(faults):
        start = number * slot_mm + rng.uniform(500, 1500)
        across = rng.choice(overlaps) + rng.uniform(-20, 20) if number % 3 == 0 else rng.uniform(20, width_mm - 30)
        if number % 2:
            pitch, (length, width) = float(np.exp(rng.uniform(np.log(80), np.log(slot_mm / 8)))), rng.uniform(3, 10, 2)
            wander = rng.normal(0, (0.003 * pitch, 1), (7, 2))
            marks = [Mark(start + n * pitch + dy, across + dx, length, width) for n, (dy, dx) in enumerate(wander)]
            planned_faults.append(Fault("repeating", marks, pitch))
        else:
            planned_faults.append(Fault("running", [Mark(start, across, rng.uniform(1200, 4000), rng.uniform(1, 4))]))
    places = rng.uniform((0, 0, 1, 1), (faults * slot_mm, width_mm - 6, 6, 6), (specks, 4))
    return planned_faults, [Mark(*place) for place in places.tolist()]


def frames(spots, length_mm, rng=None, missed=0.0, offsets=OFFSETS, start_mm=0.0, began="first"):
    """(camera, finding, cloth). With `rng`, the cameras are out of step and of order, and marks are off by 0.7 mm."""
    spots = [spot if isinstance(spot, Spot) else Spot(spot) for spot in spots]
    starts, ends = np.array([(s.mark.along_mm, s.mark.along_mm + s.mark.length_mm) for s in spots]).reshape(-1, 2).T
    due = []
    for camera in offsets:
        places = np.arange(start_mm + (rng.uniform(0, STEP_MM) if rng else 0), length_mm, STEP_MM)
        due += [(place + (rng.uniform(0, STEP_MM) if rng else 0), place, camera) for place in places.tolist()]
    for _, start, camera in sorted(due):
        left, marks, regions = offsets[camera], [], []
        for spot in (spots[index] for index in np.flatnonzero((starts < start + FRAME_MM) & (ends > start))):
            mark = spot.mark
            top, bottom = max(mark.along_mm, start), min(mark.along_mm + mark.length_mm, start + FRAME_MM)
            near, far = max(mark.across_mm, left), min(mark.across_mm + mark.width_mm, left + VIEW_MM)
            if near < far and not (rng and rng.random() < missed):
                dy, dx = rng.normal(0, 0.7, 2).tolist() if rng else (0, 0)
                marks.append(Mark(*(round(mm, 1) for mm in (top + dy, near + dx, bottom - top, far - near))))
                regions.append(Region(x=0, y=0, width=1, height=1, label=spot.label, allowed=spot.allowed))
        verdict = "pass" if all(region.allowed for region in regions) else "fail"
        view = {"width_mm": WIDTH_MM, "view_mm": VIEW_MM, "offset_mm": left}
        cloth = Cloth(began=began, from_mm=start, to_mm=start + FRAME_MM, marks=marks, **view)
        yield camera, Finding(verdict=verdict, regions=regions), cloth


class Watched(NamedTuple):
    stops: list[Stop]
    seen_mm: list[float]  # for each stop, the end of the frame that raised it
    seams: list[Mark]


def watched(shown, acknowledges=True, cameras=tuple(OFFSETS), seam=None, **rules):
    """Runs the frames past the rules. `acknowledges`: at once, and otherwise never."""
    numbers, outcome, watch = itertools.count(1), Watched([], [], []), None

    def stop(cause):
        details = {"message": cause.message, "place": cause.place, "pitch_mm": cause.pitch_mm}
        return Stop(number=next(numbers), rule=cause.rule, time="", **details)

    for camera, finding, cloth in shown:
        watch = watch or RollWatch(StopSettings(**rules), seam or SeamSettings(), cameras, cloth, stop)
        stops, seams = watch.see(camera, finding, cloth)
        outcome.stops.extend(stops)
        outcome.seen_mm.extend([cloth.to_mm] * len(stops))
        outcome.seams.extend(seams)
        if stops and acknowledges:
            watch.release(stops[-1].number)
    return outcome


def tally(faults, stops, seen_mm, frame_mm):
    """Faults stopped, those stopped in time, and the stops that are no fault's first."""
    first = [next((n for n, stop in enumerate(stops) if fault.is_cause_of(stop)), None) for fault in faults]
    found = [(fault, n) for fault, n in zip(faults, first, strict=True) if n is not None]
    return len(found), sum(fault.is_in_time(seen_mm[n], frame_mm) for fault, n in found), len(stops) - len(found)


def trial(seed, specks=200, missed=0.0):
    """The target's case, with every speck failing like a hole."""
    rng = np.random.default_rng(seed)
    faults, lint = planned(rng, specks=specks)
    marks = [mark for fault in faults for mark in fault.marks] + lint
    stops, seen_mm, _ = watched(frames(marks, 20 * SLOT_MM, rng, missed))
    return faults, stops, seen_mm
