"""Grading a picture with a taught model: segmentation, features, the classifier, and a range check for novelty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct, field, structs

from pickglass.codes import Reason
from pickglass.finding import Finding, invalid, reason_of, reviewed
from pickglass.inspection.gate import ALL_CHECKS, Check
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.io.pictures import Image
from pickglass.kernels.pilling.t2fcmac import MAX_MEMBERS
from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import ONE_GRADE, T2fcmacEnsemble, open_ensemble
from pickglass.tasks.pilling.detectors import PillDetector, PillStatistics
from pickglass.tasks.pilling.drawing import draw_outlines
from pickglass.tasks.pilling.features import ResponseFeatures
from pickglass.tasks.pilling.paper.features import GlobalThresholdFeatures
from pickglass.tasks.pilling.pyramid import ClothPyramid
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.tasks.pilling.verdicts import grade_finding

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

MAX_HALF_WIDTH = 4.0  # grades: a band this wide holds the whole scale

Range = tuple[int, int]
Threshold = Annotated[int, Meta(ge=1, le=4095)]
PillFeatureExtractor = ResponseFeatures | GlobalThresholdFeatures


class EnsembleMember(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the inputs of one T2FCMAC come from, and the range of each outside which a picture is novel."""

    detector: PillDetector = field(name="sight")
    threshold: Threshold = field(name="level")
    feature_ranges: tuple[Range, ...] = field(name="familiar")


class PillingSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The task's settings in a model file."""

    members: Annotated[tuple[EnsembleMember, ...], Meta(min_length=1, max_length=MAX_MEMBERS)]
    # The first member's pills are counted and drawn for the user at this threshold.
    counting_threshold: Threshold = field(name="shown")
    # Cloth whose `ClothPyramid.texture` lies outside these is novel.
    texture_ranges: tuple[Range, Range, Range, Range] = field(name="texture")
    # Whether the cloth filled the frame in most training pictures.
    fills_frame: bool
    # The conformal half-width of the band, in grades.
    half_width: Annotated[float, Meta(ge=0, le=MAX_HALF_WIDTH)] = field(name="reach")
    # If a grade beside the pass grade was not taught: the range in which the sum of all its features may lie.
    untaught_range: Range | None = field(name="untaught", default=None)


class PillingFeatures(NamedTuple):
    """All that the decision needs of one picture."""

    pilling: Sequence[Sequence[int]]  # (member, feature)
    texture: Sequence[int]


@dataclass(frozen=True)
class PillingJudge:
    """The pilling task's `Judge`, for both methods."""

    settings: PillingSettings
    ensemble: T2fcmacEnsemble
    labels: Grades
    checks: frozenset[Check] = ALL_CHECKS

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """Grades one picture, and tells the picture gate and the coverage check where the cloth is."""
        extractor = self._extractor(image)
        if extractor is None:
            return Judgement(invalid(NO_CLOTH))
        first, *others = self.settings.members
        cloth, cell = extractor.pyramid.cloth, first.detector.cell
        counted = extractor.measure(first.detector, (first.threshold, self.settings.counting_threshold))
        statistics = [counted, *(extractor.measure(member.detector, (member.threshold,)) for member in others)]
        pilling = [own.features[0].tolist() for own in statistics]
        finding = self.decide(PillingFeatures(pilling, extractor.pyramid.texture(cell)))
        # Where cloth should fill the frame, what looks like background is cloth under blur, glare or shadow.
        region = None if cloth.cut_off and self.settings.fills_frame else cloth.mask
        # Something that covers the edge of a cut specimen makes it less round.
        hidden = 1 - cloth.area / math.prod(image.shape[:2]) if self.settings.fills_frame else cloth.circle_deficit
        finding = structs.replace(finding, measures=_measures(counted, cell, mm_per_px))
        return Judgement(finding, region, {"area": cloth.area, "hidden": hidden}, cloth.texture)

    def decide(self, features: PillingFeatures) -> Finding:
        """The grade, band and verdict that these features give."""
        score = round(int(self.ensemble.predict(np.array(features.pilling, np.int32)[..., None])[0]) / ONE_GRADE, 3)
        return grade_finding(score, self.settings.half_width, self.labels, self._novelty(features))

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding for several views of a specimen, from the mean of their scores."""

        def mean(values: list[float]) -> float:
            return round(math.fsum(values) / len(values), 3)  # fsum is exact, so the order cannot matter

        novelty = min({OTHER_CLOTH, BEYOND_RANGE, UNTAUGHT_GRADE} & set(map(reason_of, findings)), default=None)
        score = mean([view.score or 0.0 for view in findings])
        finding = grade_finding(score, self.settings.half_width, self.labels, novelty)
        if finding.verdict == "pass" and any(view.verdict == "fail" for view in findings):
            finding = reviewed(finding, VIEWS_DIFFER)
        measures = {name: mean([view.measures[name] for view in findings]) for name in findings[0].measures}
        return structs.replace(finding, measures=measures)

    def draw(self, image: Image, canvas: Image) -> None:
        """Outlines the cloth and the counted pills of `image` on `canvas`."""
        extractor = self._extractor(image)
        if extractor is None:
            return
        detector, cloth = self.settings.members[0].detector, extractor.pyramid.cloth
        pills = extractor.pill_mask(detector, self.settings.counting_threshold)
        del extractor  # frees its planes before drawing allocates as much again
        draw_outlines(canvas, cloth, detector, pills)

    def _extractor(self, image: Image) -> PillFeatureExtractor | None:
        cloth, members = find_cloth(image), self.settings.members
        if cloth is None:
            return None
        pyramid = ClothPyramid(image, cloth)
        if not all(pyramid.has_level(member.detector.cell) for member in members):
            return None
        return feature_extractor(pyramid, members[0].detector.is_paper)

    def _novelty(self, features: PillingFeatures) -> Reason | None:
        if not _within(features.texture, self.settings.texture_ranges):
            return OTHER_CLOTH
        pairs = zip(features.pilling, self.settings.members, strict=True)
        if not all(_within(values, member.feature_ranges) for values, member in pairs):
            return BEYOND_RANGE
        untaught = self.settings.untaught_range
        if untaught and untaught[0] < sum(map(sum, features.pilling)) < untaught[1]:
            return UNTAUGHT_GRADE
        return None


def feature_extractor(pyramid: ClothPyramid, paper: bool) -> PillFeatureExtractor:
    """What measures one picture by the paper's method, or by the default."""
    return GlobalThresholdFeatures(pyramid) if paper else ResponseFeatures(pyramid)


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Grades) -> PillingJudge:
    """The judge in a model file. Raises ValueError or msgspec.ValidationError if its parts do not fit together."""
    checked = msgspec.convert(settings, PillingSettings)
    counts = {n for member in checked.members for n in (member.detector.feature_count, len(member.feature_ranges))}
    if len(counts) != 1:
        raise ValueError("its members disagree on the number of features")
    if not 2 <= len(labels.steps) <= 100 or not all(1 <= step <= 5 for step in (*labels.steps, labels.limit)):
        raise ValueError("its grades are not between 1 and 5")
    return PillingJudge(checked, open_ensemble(arrays, len(checked.members), counts.pop()), labels)


def _within(values: Sequence[int], ranges: Sequence[Range]) -> bool:
    return all(low <= value <= high for value, (low, high) in zip(values, ranges, strict=True))


def _measures(statistics: PillStatistics, cell: int, mm_per_px: float | None) -> dict[str, float]:
    """The count, cover, density and equivalent diameter of the pills at the last threshold."""
    pills, covered = statistics.table[-1, -2:].tolist()
    diameter = cell * math.sqrt(4 / math.pi * covered / pills) if pills else 0.0  # px
    per_px = pills / (statistics.cloth_cells * cell**2)
    measures = {"pills": pills, "covered_percent": round(100 * covered / statistics.cloth_cells, 3)}
    if mm_per_px is None:
        return measures | {"pills_per_megapixel": round(per_px * 1e6, 1), "pill_diameter_px": round(diameter, 1)}
    per_cm2 = per_px * 100 / mm_per_px**2
    return measures | {"pills_per_cm2": round(per_cm2, 3), "pill_diameter_mm": round(diameter * mm_per_px, 2)}
