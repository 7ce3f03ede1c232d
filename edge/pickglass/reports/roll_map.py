"""From a roll's results to its defects, its unseen stretches and its score."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Literal, NamedTuple

from pickglass.errors import PickglassError
from pickglass.finding import Region, cause_of
from pickglass.labels import DEFECT, GOOD
from pickglass.mqtt.messages import Cloth, FourPoint, Mark, Result
from pickglass.reports import fourpoint
from pickglass.reports.corrections import is_corrected
from pickglass.reports.fourpoint import Defect
from pickglass.reports.sheet import listed
from pickglass.vision.connected import components
from pickglass.wording import count

JOIN_MM = 10.0  # marks nearer than this, both along and across, are one defect
SLACK_MM = 1.0  # frames that meet within their rounding leave no gap
HOLE = "hole"
EDGE_SHARE = 0.01  # of the width, which the picture may lack: selvedges are not graded
# Where the cloth's edges are in view, the judge leaves out each selvedge and up to 20 px beside it. An inch a side is a
# choice that covers this at the usual scales.
SELVEDGES_MM = 50.0
HIDDEN = "part of the width was not judged"


class Sighting(NamedTuple):
    mark: Mark
    label: str
    result: Result
    region: Region | None  # None: the whole picture


class Found(NamedTuple):
    defect: Defect
    points: int  # on its own
    charged: int  # after the limit of four in a yard; 0 until it is confirmed
    confirmed: bool  # a picture of it failed, or a person named it. Otherwise its pictures only went to review
    sightings: list[Sighting]  # the fullest view first

    @property
    def is_corrected(self) -> bool:
        """Whether a person corrected one of its pictures."""
        return any(is_corrected(sighting.result) for sighting in self.sightings)


class Gap(NamedTuple):
    from_mm: float
    to_mm: float
    cause: str


@dataclass(frozen=True)
class Survey:
    from_mm: float
    to_mm: float
    width_mm: float
    view_mm: float  # the part of the width that was in the picture
    terms: FourPoint
    found: list[Found]
    gaps: list[Gap]
    points_in_doubt: int  # that the defects which are not confirmed would add
    restarts: list[float]  # places where cloth may have moved unmeasured: after a restart, or behind a blocked view
    partly_mm2: float  # what was judged of the gaps, by frames that showed part of the width
    points_if_holes: int  # in all, should every defect of unknown kind be a hole; 0 once a person has named them
    ticket_mm: float | None  # the length, as measured elsewhere
    unaccounted: list[str] = field(default_factory=list)  # why results of the roll may be missing from it

    @property
    def length_mm(self) -> float:
        return self.to_mm - self.from_mm

    @property
    def unseen_mm(self) -> float:
        return sum(gap.to_mm - gap.from_mm for gap in self.gaps)

    @property
    def points(self) -> int:
        return sum(found.charged for found in self.found)

    @property
    def unnamed(self) -> int:
        """The defects that would count for more if they were holes, which the model cannot tell."""
        return sum(found.defect.label == DEFECT and found.points < self.terms.hole_points for found in self.found)

    @property
    def score(self) -> float | None:
        """Over the cloth that was judged: the rest must not dilute it."""
        return self.score_of(self.points)

    def score_of(self, points: int) -> float | None:
        seen = self.length_mm - self.unseen_mm + (self.view_mm and self.partly_mm2 / self.view_mm)
        return fourpoint.score(points, seen, self.view_mm) if seen > SLACK_MM and self.view_mm else None

    @property
    def is_whole(self) -> bool:
        return not self._omissions()

    @property
    def is_accepted(self) -> bool:
        return self.outcome == "accepted"

    @property
    def outcome(self) -> Literal["accepted", "rejected", "incomplete"]:
        return "rejected" if self._exceeds(self.score) else "incomplete" if self.doubts else "accepted"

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
            causes = listed(dict.fromkeys(gap.cause for gap in self.gaps))
            omissions.append(f"{self.unseen_mm:,.0f} mm in {count(len(self.gaps), 'place')} not inspected ({causes})")
        elif self.score is None:
            omissions.append("none of it was inspected")
        if 0 < self.view_mm < self.width_mm:
            omissions.append(f"the camera saw {self.view_mm:.0f} mm of the {self.width_mm:.0f} mm width")
        if self.restarts:
            places = listed(f"{place / 1000:.2f} m" for place in self.restarts)
            omissions.append(f"cloth may have gone by unmeasured at {places} (a restart, or a blocked view)")
        return omissions + self.unaccounted

    def _exceeds(self, score: float | None) -> bool:
        return round(score or 0, 6) > self.terms.limit


def judged_mm(result: Result, cloth: Cloth) -> float:
    """How much of the picture's width was judged. One that was cut down for the broker may no longer tell."""
    unknown = result.abridged and not result.measures
    return cloth.view_mm * min(result.measures.get("cloth_percent", 0 if unknown else 100), 100) / 100


def is_seen(result: Result, cloth: Cloth) -> bool:
    """Whether as much was judged as the picture could show of the roll's width."""
    selvedges = min(max(2 * (cloth.view_mm - cloth.width_mm), 0), SELVEDGES_MM, cloth.width_mm / 4)
    return judged_mm(result, cloth) >= (1 - EDGE_SHARE) * min(cloth.view_mm, cloth.width_mm) - selvedges


def survey(
    results: Iterable[Result],
    terms: dict[str, float],
    length_mm: float | None = None,
    holes: Collection[int] = (),
    holes_named: bool = False,
) -> Survey:
    """`terms` overrides those of the station. `length_mm` is the roll's, if it was measured elsewhere.

    `holes` are the numbers, from 1, of defects that a person has seen to be holes. With any of them, or with
    `holes_named`, the other defects of unknown kind are no holes.
    """
    sightings: list[Sighting] = []
    seen: list[tuple[float, float]] = []
    refused: list[Gap] = []
    partly: list[tuple[float, float]] = []
    views, restarts, narrowest, width = set(), {}, math.inf, 0.0
    for result in results:
        assert result.cloth
        cloth = result.cloth
        width = max(width, cloth.width_mm)
        found = list(_sightings(result, cloth))
        sightings += found
        if result.verdict != "pass" and not found:
            refused.append(Gap(cloth.from_mm, cloth.to_mm, cause_of(result)))
        elif is_seen(result, cloth):
            seen.append((cloth.from_mm, cloth.to_mm))
            views.add(cloth.view_mm)
        else:
            refused.append(Gap(cloth.from_mm, cloth.to_mm, HIDDEN))
            partly.append((cloth.from_mm, cloth.to_mm))
            views.add(cloth.view_mm)
            narrowest = min(narrowest, judged_mm(result, cloth))
        if cloth.resumed:
            restarts[cloth.from_mm] = cloth.to_mm
    stretches = seen + [(gap.from_mm, gap.to_mm) for gap in refused]
    start = min(0.0, min(stretches)[0])
    # Past a length that is known, pictures without a verdict are of the empty frame.
    end = max([start + (length_mm or 0), *(ends for _, ends in (seen if length_mm else stretches))])
    view = min(views, default=0.0)
    rules = FourPoint(
        limit=terms.get("limit", cloth.terms.limit),
        hole_points=int(terms.get("hole_points", cloth.terms.hole_points)),
        holes=cloth.terms.holes or (HOLE,),
    )
    groups = sorted(((_defect(group), group) for group in _joined(sightings)), key=lambda pair: pair[0])
    for number in holes:
        if not 0 < number <= len(groups):
            raise PickglassError(f"the roll has no defect {number}", "give --hole a number from the report")
        groups[number - 1] = groups[number - 1][0]._replace(label=rules.holes[0]), groups[number - 1][1]
    confirmed = {
        number: defect
        for number, (defect, group) in enumerate(groups, 1)
        if number in holes or any(sighting.result.verdict == "fail" for sighting in group)
    }
    shares = dict(zip(confirmed, fourpoint.charged(confirmed.values(), rules), strict=True))
    gaps = list(_gaps(seen, refused, start, end))
    unjudged = _gaps(seen + [stretch for stretch in partly if stretch[0] < end], [], start, end) if partly else gaps
    partly_mm = sum(gap.to_mm - gap.from_mm for gap in gaps) - sum(gap.to_mm - gap.from_mm for gap in unjudged)
    as_holes = [defect._replace(label=rules.holes[0]) if defect.label == DEFECT else defect for defect, _ in groups]
    return Survey(
        from_mm=start,
        to_mm=end,
        width_mm=width,
        view_mm=width if view >= (1 - EDGE_SHARE) * width else view,
        terms=rules,
        found=[
            Found(defect, fourpoint.points_of(defect, rules), shares.get(number, 0), number in shares, group)
            for number, (defect, group) in enumerate(groups, 1)
        ],
        gaps=gaps,
        points_in_doubt=sum(fourpoint.charged([defect for defect, _ in groups], rules)) - sum(shares.values()),
        restarts=[place for place, ends in restarts.items() if ends + SLACK_MM < end],  # not if it had run out by then
        partly_mm2=partly_mm * narrowest if partly else 0.0,
        points_if_holes=0 if holes or holes_named else sum(fourpoint.charged(as_holes, rules)),
        ticket_mm=length_mm,
    )


def _sightings(result: Result, cloth: Cloth) -> Iterator[Sighting]:
    if result.verdict not in ("fail", "review"):
        return
    label = result.label if result.label not in (None, GOOD) else None
    # A result that was cut down for the broker has lost regions before marks.
    for mark, region in zip(cloth.marks, chain(result.regions, repeat(None)), strict=False):
        yield Sighting(mark, (region and region.label) or label or DEFECT, result, region)
    if result.verdict == "fail" and not cloth.marks:
        whole = Mark(cloth.from_mm, 0, cloth.to_mm - cloth.from_mm, cloth.view_mm)
        yield Sighting(whole, label or DEFECT, result, None)


def _joined(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """Groups marks that touch, directly or through others, in one sweep along the roll."""
    marks = sorted({sighting.mark for sighting in sightings}, key=lambda mark: mark.along_mm)
    place = {mark: number for number, mark in enumerate(marks)}
    links = [(number, number) for number in place.values()]
    near: list[Mark] = []
    for mark in marks:
        left, right, end = mark.across_mm, mark.across_mm + mark.width_mm, mark.along_mm + mark.length_mm
        still_near = [mark]
        for other in near:
            other_right, other_end = other.across_mm + other.width_mm, other.along_mm + other.length_mm
            if other_end + JOIN_MM < mark.along_mm:
                continue
            if other.across_mm <= right + JOIN_MM and left <= other_right + JOIN_MM:
                links.append((place[other], place[mark]))
            # What this mark covers, it stands in for: the repeats of a crawling line do not pile up.
            if not (left <= other.across_mm and other_right <= right and other_end <= end):
                still_near.append(other)
        near = still_near
    first = {marks[number]: members[0] for members in components(links) for number in members}
    groups = defaultdict(list)
    for sighting in sorted(sightings, key=lambda sighting: -sighting.mark.length_mm * sighting.mark.width_mm):
        groups[first[sighting.mark]].append(sighting)
    return list(groups.values())


def _defect(group: Sequence[Sighting]) -> Defect:
    marks = [sighting.mark for sighting in group]
    along, across = min(mark.along_mm for mark in marks), min(mark.across_mm for mark in marks)
    length = max(mark.along_mm + mark.length_mm for mark in marks) - along
    width = max(mark.across_mm + mark.width_mm for mark in marks) - across
    by_people = [sighting for sighting in group if is_corrected(sighting.result) and sighting.label != DEFECT]
    named = Counter(sighting.label for sighting in by_people or group if sighting.label != DEFECT)
    return Defect(along, across, round(length, 1), round(width, 1), named.most_common(1)[0][0] if named else DEFECT)


def _gaps(seen: Iterable[tuple[float, float]], refused: Iterable[Gap], start: float, end: float) -> Iterator[Gap]:
    waiting = sorted(refused, reverse=True)
    reached = start
    for begins, ends in (*sorted(seen), (end, end)):
        if begins > reached + SLACK_MM:
            causes: Counter[str] = Counter()
            while waiting and waiting[-1].from_mm <= begins:
                frame = waiting.pop()
                causes[frame.cause] += frame.to_mm > reached or frame.from_mm == frame.to_mm
            yield Gap(reached, begins, next(iter((+causes).most_common(1)), ("went by unseen",))[0])
        reached = max(reached, ends)
