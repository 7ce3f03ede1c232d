"""From a roll's results to its defects, its uninspected stretches and its four-point score."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pickglass.errors import PickglassError
from pickglass.finding import cause_of
from pickglass.labels import DEFECT
from pickglass.mqtt.messages import Cloth, FourPoint, Result
from pickglass.reports.common import short_list
from pickglass.reports.roll_defects import RollDetection, ScoredDefect, detections_in, merge_detections
from pickglass.rolls import fourpoint
from pickglass.wording import count

SLACK_MM = 1.0  # frames that meet within their rounding leave no gap
HOLE = "hole"
EDGE_SHARE = 0.01  # of the width may be out of view, since selvedges are not graded. It is a choice
# Where the cloth's edges are in view, the judge leaves out each selvedge and up to 20 px beside it. An inch a side is a
# choice that covers this at the usual scales.
SELVEDGES_MM = 50.0
HIDDEN = "part of the width was not judged"


class UninspectedStretch(NamedTuple):
    """A length of the roll that no frame judged over its whole width."""

    from_mm: float
    to_mm: float
    cause: str


@dataclass(frozen=True)
class RollMap:
    """What one inspection found on a roll, what it missed, and the outcome that follows."""

    from_mm: float
    to_mm: float
    width_mm: float
    view_mm: float  # the part of the width that was in the picture
    terms: FourPoint
    defects: list[ScoredDefect]  # in order along the roll
    gaps: list[UninspectedStretch]
    points_in_doubt: int  # what the unconfirmed defects would add
    restarts: list[float]  # places where cloth may have moved unmeasured: after a restart, or behind a blocked view
    partial_mm2: float  # the area within `gaps` that was judged, by frames that showed part of the width
    points_if_holes: int  # in all, should every defect of unknown kind be a hole; 0 once a person has named them
    ticket_mm: float | None  # the length, as measured elsewhere
    unaccounted: list[str] = field(default_factory=list)  # why results of the roll may be missing from it

    @property
    def length_mm(self) -> float:
        """Inspected or not."""
        return self.to_mm - self.from_mm

    @property
    def uninspected_mm(self) -> float:
        """The total length of `gaps`."""
        return sum(gap.to_mm - gap.from_mm for gap in self.gaps)

    @property
    def unseen_width_mm(self) -> float:
        """The part of the width that lay beside the picture, all along the roll."""
        return self.width_mm - self.view_mm if 0 < self.view_mm < self.width_mm else 0.0

    @property
    def points(self) -> int:
        """The four-point total of the confirmed defects."""
        return sum(scored.counted for scored in self.defects)

    @property
    def possible_holes(self) -> int:
        """The defects that would count for more if they were holes, which the model cannot tell."""
        return sum(scored.defect.label == DEFECT and scored.points < self.terms.hole_points for scored in self.defects)

    @property
    def score(self) -> float | None:
        """Points per 100 square yards of the cloth that was judged; None if there was none."""
        return self.score_of(self.points)

    def score_of(self, points: int) -> float | None:
        """The score that the roll would have with that many points."""
        inspected = self.length_mm - self.uninspected_mm + (self.view_mm and self.partial_mm2 / self.view_mm)
        return fourpoint.score(points, inspected, self.view_mm) if inspected > SLACK_MM and self.view_mm else None

    @property
    def is_complete(self) -> bool:
        """Whether all of the roll was inspected, and every result of it is held."""
        return not self._omissions()

    @property
    def is_accepted(self) -> bool:
        """Whether the score is within the limit, and nothing is in doubt."""
        return self.outcome == "accepted"

    @property
    def outcome(self) -> Literal["accepted", "rejected", "incomplete"]:
        """A score above the limit outweighs any doubt."""
        return "rejected" if self._exceeds(self.score) else "incomplete" if self.doubts else "accepted"

    @property
    def failure(self) -> str:
        """Why it is rejected, for a sentence; empty if it is not."""
        is_rejected = self._exceeds(self.score)
        return f"the score of {self.score:.1f} is above the limit of {self.terms.limit:g}" if is_rejected else ""

    @property
    def doubts(self) -> list[str]:
        """Why it cannot be accepted, even if its score is within the limit."""
        doubts = self._omissions()
        if self.score is None or self._exceeds(self.score):
            return doubts
        if self._exceeds(score := self.score_of(self.points + self.points_in_doubt)):
            doubts.append(f"with the defects that a person has yet to confirm, it would be {score:.1f}")
        elif self._exceeds(score := self.score_of(self.points_if_holes)):
            doubts.append(f"if the defects of unknown kind are holes, it would be {score:.1f}")
        if self.ticket_mm and self._exceeds(score := fourpoint.score(self.points, self.ticket_mm, self.view_mm)):
            doubts.append(f"over the {self.ticket_mm / 1000:g} m of its ticket, it would be {score:.1f}")
        return doubts

    def _omissions(self) -> list[str]:
        omissions = []
        if self.gaps:
            causes = short_list(dict.fromkeys(gap.cause for gap in self.gaps))
            omissions.append(
                f"{self.uninspected_mm:,.0f} mm in {count(len(self.gaps), 'place')} not inspected ({causes})"
            )
        elif self.score is None:
            omissions.append("none of it was inspected")
        if self.unseen_width_mm:
            omissions.append(f"the camera saw {self.view_mm:.0f} mm of the {self.width_mm:.0f} mm width")
        if self.restarts:
            places = places_text(self.restarts)
            omissions.append(f"cloth may have gone by unmeasured at {places} (a restart, or a blocked view)")
        return omissions + self.unaccounted

    def _exceeds(self, score: float | None) -> bool:
        return round(score or 0, 6) > self.terms.limit


def places_text(places_mm: Iterable[float]) -> str:
    """Places along a roll, for a sentence."""
    return short_list(dict.fromkeys(f"{place / 1000:.2f} m" for place in places_mm))


def judged_mm(result: Result, cloth: Cloth) -> float:
    """The width that was judged; 0 for an abridged result that has lost its measures."""
    unknown = result.abridged and not result.measures
    return cloth.view_mm * min(result.measures.get("cloth_percent", 0 if unknown else 100), 100) / 100


def is_fully_inspected(result: Result, cloth: Cloth) -> bool:
    """Whether as much was judged as the picture could show of the roll's width."""
    selvedges = min(max(2 * (cloth.view_mm - cloth.width_mm), 0), SELVEDGES_MM, cloth.width_mm / 4)
    return judged_mm(result, cloth) >= (1 - EDGE_SHARE) * min(cloth.view_mm, cloth.width_mm) - selvedges


def map_roll(
    results: Iterable[Result],
    terms: dict[str, float],
    length_mm: float | None = None,
    holes: Collection[int] = (),
    holes_named: bool = False,
) -> RollMap:
    """Maps a roll from its results. `terms` overrides the station's. `length_mm` is the length on its ticket.

    `holes` are the numbers, from 1, of defects that a person has seen to be holes. With any of them, or with
    `holes_named`, the other defects of unknown kind are no holes.
    """
    detections: list[RollDetection] = []
    inspected: list[tuple[float, float]] = []
    unjudged_frames: list[UninspectedStretch] = []
    partial: list[tuple[float, float]] = []
    views, restarts, narrowest, width = set(), {}, math.inf, 0.0
    for result in results:
        assert result.cloth
        cloth = result.cloth
        width = max(width, cloth.width_mm)
        in_frame = list(detections_in(result, cloth))
        detections += in_frame
        if result.verdict != "pass" and not in_frame:
            unjudged_frames.append(UninspectedStretch(cloth.from_mm, cloth.to_mm, cause_of(result)))
        elif is_fully_inspected(result, cloth):
            inspected.append((cloth.from_mm, cloth.to_mm))
            views.add(cloth.view_mm)
        else:
            unjudged_frames.append(UninspectedStretch(cloth.from_mm, cloth.to_mm, HIDDEN))
            partial.append((cloth.from_mm, cloth.to_mm))
            views.add(cloth.view_mm)
            narrowest = min(narrowest, judged_mm(result, cloth))
        if cloth.resumed:
            restarts[cloth.from_mm] = cloth.to_mm
    stretches = inspected + [(gap.from_mm, gap.to_mm) for gap in unjudged_frames]
    start = min(0.0, min(stretches)[0])
    # If the roll's length is known, unjudged pictures beyond it show the empty machine, and do not count.
    end = max([start + (length_mm or 0), *(ends for _, ends in (inspected if length_mm else stretches))])
    view = min(views, default=0.0)
    rules = FourPoint(
        limit=terms.get("limit", cloth.terms.limit),
        hole_points=int(terms.get("hole_points", cloth.terms.hole_points)),
        holes=cloth.terms.holes or (HOLE,),
    )
    groups = merge_detections(detections)
    for number in holes:
        if not 0 < number <= len(groups):
            raise PickglassError(f"the roll has no defect {number}", "give --hole a number from the report")
        groups[number - 1] = groups[number - 1][0]._replace(label=rules.holes[0]), groups[number - 1][1]
    confirmed = {
        number: defect
        for number, (defect, group) in enumerate(groups, 1)
        if number in holes or any(detection.result.verdict == "fail" for detection in group)
    }
    counted_by_number = dict(zip(confirmed, fourpoint.counted_points(confirmed.values(), rules), strict=True))
    gaps = list(_uncovered(inspected, unjudged_frames, start, end))
    unjudged = (
        _uncovered(inspected + [stretch for stretch in partial if stretch[0] < end], [], start, end)
        if partial
        else gaps
    )
    partial_mm = sum(gap.to_mm - gap.from_mm for gap in gaps) - sum(gap.to_mm - gap.from_mm for gap in unjudged)
    as_holes = [defect._replace(label=rules.holes[0]) if defect.label == DEFECT else defect for defect, _ in groups]
    return RollMap(
        from_mm=start,
        to_mm=end,
        width_mm=width,
        view_mm=width if view >= (1 - EDGE_SHARE) * width else view,
        terms=rules,
        defects=[
            ScoredDefect(
                defect,
                fourpoint.points_of(defect, rules),
                counted_by_number.get(number, 0),
                number in counted_by_number,
                group,
            )
            for number, (defect, group) in enumerate(groups, 1)
        ],
        gaps=gaps,
        points_in_doubt=sum(fourpoint.counted_points([defect for defect, _ in groups], rules))
        - sum(counted_by_number.values()),
        restarts=[place for place, ends in restarts.items() if ends + SLACK_MM < end],  # unless the roll had ended
        partial_mm2=partial_mm * narrowest if partial else 0.0,
        points_if_holes=0 if holes or holes_named else sum(fourpoint.counted_points(as_holes, rules)),
        ticket_mm=length_mm,
    )


def _uncovered(
    inspected: Iterable[tuple[float, float]], unjudged_frames: Iterable[UninspectedStretch], start: float, end: float
) -> Iterator[UninspectedStretch]:
    """The stretches from `start` to `end` that no inspected frame covers, each with its commonest cause."""
    waiting = sorted(unjudged_frames, reverse=True)
    reached = start
    for begins, ends in (*sorted(inspected), (end, end)):
        if begins > reached + SLACK_MM:
            causes: Counter[str] = Counter()
            while waiting and waiting[-1].from_mm <= begins:
                frame = waiting.pop()
                causes[frame.cause] += frame.to_mm > reached or frame.from_mm == frame.to_mm
            yield UninspectedStretch(reached, begins, next(iter((+causes).most_common(1)), ("went by unseen",))[0])
        reached = max(reached, ends)
