"""A roll as it was mapped: its score, its doubts, and whether it is accepted."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from pickglass.labels import DEFECT
from pickglass.mqtt.messages import FourPoint, Mark
from pickglass.reports.amendments import Change
from pickglass.reports.camera_track import SLACK_MM, Span, UninspectedStretch
from pickglass.reports.cloth_width import MeasuredWidth
from pickglass.reports.common import short_list
from pickglass.reports.corrections import is_corrected
from pickglass.reports.coverage import Coverage, UninspectedStrip
from pickglass.reports.roll_defects import RollDetection, Standing
from pickglass.reports.stops import MachineStop
from pickglass.rolls import fourpoint
from pickglass.rolls.fourpoint import Defect
from pickglass.wording import count


class ScoredDefect(NamedTuple):
    """A defect of the roll with its four-point score, and the detections that it was merged from."""

    defect: Defect
    points: int  # if it were the only defect, and counted
    counted: int  # after the limit of four in a yard; 0 unless its standing is `defect`
    standing: Standing
    detections: list[RollDetection]  # the largest first
    change: Change | None  # a person's word that holds, or else the latest that has lapsed

    @property
    def is_corrected(self) -> bool:
        """Whether a person corrected one of its pictures."""
        return any(is_corrected(detection.result) for detection in self.detections)

    @property
    def may_score(self) -> bool:
        """Whether it counts, or would once it is confirmed."""
        return self.standing in ("defect", "unconfirmed")


@dataclass(frozen=True)
class RollMap:
    """What one inspection found on a roll, what it missed, and the outcome that follows."""

    width_mm: float  # as stated
    measured_width: MeasuredWidth | None
    terms: FourPoint
    coverage: Coverage
    cameras: list[tuple[str, Span]]  # the name and the view of each, if there are several
    defects: list[ScoredDefect]  # in order along the roll, with those that score nothing
    seams: list[Mark]
    stops: list[MachineStop]
    changes: list[Change]  # oldest first
    points_in_doubt: int  # what the unconfirmed defects would add
    restarts: list[float]  # places where cloth may have moved unmeasured: after a restart, or behind a blocked view
    points_if_holes: int  # in all, should every defect of unknown kind be a hole; 0 once a person has named them
    ticket_mm: float | None  # the length, as measured elsewhere
    overhung: list[str]  # the cameras beyond whose pictures the cloth goes on
    unaccounted: list[str] = field(default_factory=list)  # why results of the roll may be missing from it

    @property
    def from_mm(self) -> float:
        """Where it starts."""
        return self.coverage.from_mm

    @property
    def to_mm(self) -> float:
        """Where it ends."""
        return self.coverage.to_mm

    @property
    def length_mm(self) -> float:
        """Inspected or not."""
        return self.to_mm - self.from_mm

    @property
    def gaps(self) -> list[UninspectedStretch]:
        """What was not inspected over the whole width."""
        return self.coverage.gaps

    @property
    def strips(self) -> list[UninspectedStrip]:
        """What was not inspected over a part of the width."""
        return self.coverage.strips

    @cached_property
    def uninspected_mm(self) -> float:
        """The total length of `gaps`."""
        return sum(gap.to_mm - gap.from_mm for gap in self.gaps)

    @cached_property
    def unseen_width_mm(self) -> float:
        """The part of the width that lay beside the pictures, all along the roll."""
        return sum(strip.width_mm for strip in self.strips if strip.is_out_of_view)

    @cached_property
    def missed_mm2(self) -> float:
        """The area of the strips that were in a camera's view."""
        return sum((each.to_mm - each.from_mm) * each.width_mm for each in self.strips if not each.is_out_of_view)

    @property
    def narrowness(self) -> str:
        """Where the cloth is under its stated width, for a sentence; empty if it is not."""
        width = self.measured_width
        if not (width and width.is_under(self.width_mm)):
            return ""
        least, place = f"{width.least:,.0f} mm", places_text([width.least_at_mm])
        return f"the cloth is {least} wide at {place}, under the stated {self.width_mm:,.0f} mm"

    @cached_property
    def points(self) -> int:
        """The four-point total of the defects that count."""
        return sum(scored.counted for scored in self.defects)

    @cached_property
    def scoring(self) -> list[ScoredDefect]:
        """The defects that count, or would once they are confirmed."""
        return [scored for scored in self.defects if scored.may_score]

    @property
    def possible_holes(self) -> int:
        """The defects that would count for more if they were holes, which the model cannot tell."""
        return sum(scored.defect.label == DEFECT and scored.points < self.terms.hole_points for scored in self.scoring)

    @property
    def score(self) -> float | None:
        """Points per 100 square yards of the cloth that was judged; None if there was none."""
        return self.score_of(self.points)

    def score_of(self, points: int) -> float | None:
        """The score that the roll would have with that many points."""
        length, area = self.coverage.judged_mm, self.coverage.judged_mm2
        return fourpoint.score(points, length, area / length) if length > SLACK_MM and area > 0 else None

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
        if self.ticket_mm and self._exceeds(score := self.score * self.coverage.judged_mm / self.ticket_mm):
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
        omissions += self._strip_omissions
        if self.overhung:
            omissions.append(
                f"the cloth is wider than the stated {self.width_mm:,.0f} mm, "
                f"and goes on beyond the picture of {short_list(self.overhung)}"
            )
        if self.restarts:
            places = places_text(self.restarts)
            omissions.append(f"cloth may have gone by unmeasured at {places} (a restart, or a blocked view)")
        return omissions + self.unaccounted

    @cached_property
    def _strip_omissions(self) -> list[str]:
        omissions = []
        missed: dict[str, list[UninspectedStrip]] = {}
        for strip in self.strips:
            if not strip.is_out_of_view:
                missed.setdefault(strip.cameras, []).append(strip)
            elif self.cameras:
                where = f"{strip.across_mm:.0f} to {strip.across_mm + strip.width_mm:.0f} mm"
                omissions.append(f"no camera saw {where} of the width ({strip.cause} of {strip.cameras})")
        if self.unseen_width_mm and not self.cameras:
            seen = self.width_mm - self.unseen_width_mm
            omissions.append(f"the camera saw {seen:.0f} mm of the {self.width_mm:.0f} mm width")
        for cameras, strips in missed.items():
            length, causes = sum(each.to_mm - each.from_mm for each in strips), (each.cause for each in strips)
            omissions.append(
                f"{length:,.0f} mm in {count(len(strips), 'place')} not inspected by {cameras or 'the camera'} "
                f"({short_list(dict.fromkeys(causes))})"
            )
        return omissions

    def _exceeds(self, score: float | None) -> bool:
        return round(score or 0, 6) > self.terms.limit


def places_text(places_mm: Iterable[float]) -> str:
    """Places along a roll, for a sentence."""
    return short_list(dict.fromkeys(f"{place / 1000:.2f} m" for place in places_mm))
