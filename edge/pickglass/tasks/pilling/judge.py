"""Grading a picture with a taught model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import cv2
import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.codes import Reason
from pickglass.finding import Finding, invalid, reason_of, reviewed
from pickglass.inspection.gate import ALL_CHECKS, Check
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.io.pictures import Image
from pickglass.kernels.pilling.t2fcmac import MAX_MEMBERS
from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import GRADE, Grader, open_grader
from pickglass.tasks.pilling.features import Evidence, Readings, Sight
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.tasks.pilling.verdicts import graded

NO_CLOTH = Reason("no_cloth", "no cloth: too little of it is in view; place the specimen under the camera")
VIEWS_DIFFER = Reason(
    "views_differ", "the views differ: one alone fails; check that all show one specimen, and have a grader look at it"
)
OTHER_CLOTH = Reason(
    "another_cloth",
    "unlike anything taught: the cloth has another shade or texture; use this article's model, or teach one",
)
BEYOND_RANGE = Reason(
    "unlike_taught",
    "unlike anything taught: the pilling is beyond the taught range; have it graded, and add it to the training",
)
UNTAUGHT_GRADE = Reason(
    "untaught_grade",
    "unlike anything taught: it may be a grade that was not taught; have it graded, and add it to the training",
)
OUTLINE = (0, 255, 255)  # BGR
BORDER = (255, 255, 255)

Range = tuple[int, int]
Level = Annotated[int, Meta(ge=1, le=4095)]


class Member(Struct, frozen=True, forbid_unknown_fields=True):
    """What one T2FCMAC looks at."""

    sight: Sight
    level: Level
    familiar: tuple[Range, ...]  # of each feature


class Settings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MAX_MEMBERS)]
    shown: Level  # at which the first member's pills are counted and drawn for the user
    texture: tuple[Range, Range, Range, Range]  # familiar values of Evidence.texture
    fills_frame: bool  # the taught cloth did
    reach: Annotated[float, Meta(ge=0, le=4)]  # of the band, in grades
    untaught: Range | None = None  # the sums of all features that may be a grade by the pass grade that was not taught


class Seen(NamedTuple):
    features: Sequence[Sequence[int]]  # of each member
    texture: Sequence[int]


@dataclass(frozen=True)
class PillingJudge:
    settings: Settings
    grader: Grader
    labels: Grades
    checks: frozenset[Check] = ALL_CHECKS

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        evidence = self._evidence(image)
        if evidence is None:
            return Judgement(invalid(NO_CLOTH))
        members, cloth = self.settings.members, evidence.cloth
        first = evidence.read(members[0].sight, (members[0].level, self.settings.shown))
        readings = [first, *(evidence.read(member.sight, (member.level,)) for member in members[1:])]
        features, cell = [own.features[0].tolist() for own in readings], members[0].sight.cell
        finding = self.decide(Seen(features, evidence.texture(cell)))
        # Where cloth should fill the frame, what looks like background is cloth under blur, glare or shadow.
        region = None if cloth.cut_off and self.settings.fills_frame else cloth.mask
        # What covers the edge of a cut specimen leaves it less round.
        hidden = 1 - cloth.area / math.prod(image.shape[:2]) if self.settings.fills_frame else cloth.gaps
        finding = structs.replace(finding, measures=_measures(first, cell, mm_per_px))
        return Judgement(finding, region, {"area": cloth.area, "hidden": hidden})

    def decide(self, seen: Seen) -> Finding:
        score = round(int(self.grader.grades(np.array(seen.features, np.int32)[..., None])[0]) / GRADE, 3)
        return graded(score, self.settings.reach, self.labels, self._unlike(seen))

    def combine(self, findings: Sequence[Finding]) -> Finding:
        def mean(values: list[float]) -> float:
            return round(math.fsum(values) / len(values), 3)  # fsum is exact, so the order cannot matter

        unlike = min({OTHER_CLOTH, BEYOND_RANGE, UNTAUGHT_GRADE} & set(map(reason_of, findings)), default=None)
        finding = graded(mean([f.score or 0.0 for f in findings]), self.settings.reach, self.labels, unlike)
        if finding.verdict == "pass" and any(f.verdict == "fail" for f in findings):
            finding = reviewed(finding, VIEWS_DIFFER)
        measures = {name: mean([f.measures[name] for f in findings]) for name in findings[0].measures}
        return structs.replace(finding, measures=measures)

    def draw(self, image: Image, canvas: Image) -> None:
        evidence = self._evidence(image)
        if evidence is None:
            return
        member, cloth = self.settings.members[0], evidence.cloth
        thickness, cell = max(1, round(min(image.shape[:2]) / 500)), member.sight.cell
        dot = cell // 2  # px: outlines are traced on a grid this fine

        def outline(mask: Image, colour: tuple[int, int, int], corner: tuple[int, int] = (0, 0)) -> None:
            contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            lines = [(contour * dot + dot // 2 + corner).astype(np.int32) for contour in contours]
            cv2.polylines(canvas, lines, True, colour, thickness, cv2.LINE_AA)

        if cloth.mask is not None:
            outline(cloth.mask.repeat(cloth.block // dot, 0).repeat(cloth.block // dot, 1), BORDER)
        # What is found is mostly the pill's shadow; the ring is wide enough to take in the pill too.
        ring = 2 * round(1.5 * member.sight.sigma / dot) + 1
        found = evidence.pills(member.sight, self.settings.shown).repeat(2, 0).repeat(2, 1)
        corner = cloth.box[1].start, cloth.box[0].start
        del evidence  # its planes are as large as what follows
        rings = cv2.dilate(found, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (ring, ring)))
        outline(np.asarray(rings, np.uint8), OUTLINE, corner)

    def _evidence(self, image: Image) -> Evidence | None:
        cloth = find_cloth(image)
        if cloth is None:
            return None
        evidence = Evidence(image, cloth)
        return evidence if all(evidence.fits(member.sight.cell) for member in self.settings.members) else None

    def _unlike(self, seen: Seen) -> Reason | None:
        if not _within(seen.texture, self.settings.texture):
            return OTHER_CLOTH
        if not all(
            _within(own, member.familiar) for own, member in zip(seen.features, self.settings.members, strict=True)
        ):
            return BEYOND_RANGE
        untaught = self.settings.untaught
        if untaught and untaught[0] < sum(map(sum, seen.features)) < untaught[1]:
            return UNTAUGHT_GRADE
        return None


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Grades) -> PillingJudge:
    checked = msgspec.convert(settings, Settings)
    widths = {len(own) for member in checked.members for own in (member.sight.features, member.familiar)}
    if len(widths) != 1:
        raise ValueError("its members disagree on the number of features")
    if not 2 <= len(labels.steps) <= 100 or not all(1 <= step <= 5 for step in (*labels.steps, labels.limit)):
        raise ValueError("its grades are not between 1 and 5")
    return PillingJudge(checked, open_grader(arrays, len(checked.members), widths.pop()), labels)


def _within(values: Sequence[int], ranges: Sequence[Range]) -> bool:
    return all(low <= value <= high for value, (low, high) in zip(values, ranges, strict=True))


def _measures(shown: Readings, cell: int, mm_per_px: float | None) -> dict[str, float]:
    pills, covered = shown.table[-1, -2:].tolist()
    diameter = cell * math.sqrt(4 / math.pi * covered / pills) if pills else 0.0  # px
    per_px = pills / (shown.cells * cell**2)
    measures = {"pills": pills, "covered_percent": round(100 * covered / shown.cells, 3)}
    if mm_per_px is None:
        return measures | {"pills_per_megapixel": round(per_px * 1e6, 1), "pill_diameter_px": round(diameter, 1)}
    per_cm2 = per_px * 100 / mm_per_px**2
    return measures | {"pills_per_cm2": round(per_cm2, 3), "pill_diameter_mm": round(diameter * mm_per_px, 2)}
