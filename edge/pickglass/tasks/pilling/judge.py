"""Grading a picture with a taught model: segmentation, features, the classifier, and a range check for novelty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, invalid, reason_of, reviewed
from pickglass.inspection.gate import ALL_CHECKS, Check
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.inspection.other_cloth import OTHER_REFERENCE
from pickglass.io.pictures import Image
from pickglass.labels import Grades
from pickglass.tasks.pilling import unrubbed
from pickglass.tasks.pilling.classifier import ONE_GRADE, T2fcmacEnsemble, open_ensemble
from pickglass.tasks.pilling.detectors import TEMPLATE_CUES, PillStatistics
from pickglass.tasks.pilling.drawing import draw_outlines
from pickglass.tasks.pilling.features import PILL_COUNT, ResponseFeatures, Templates
from pickglass.tasks.pilling.paper.features import GlobalThresholdFeatures
from pickglass.tasks.pilling.pyramid import ClothPyramid, cloth_pyramid
from pickglass.tasks.pilling.settings import PillingSettings, Range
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
NOVELTIES = frozenset({OTHER_CLOTH, BEYOND_RANGE, UNTAUGHT_GRADE, OTHER_REFERENCE})

PillFeatureExtractor = ResponseFeatures | GlobalThresholdFeatures


class PillingFeatures(NamedTuple):
    """All that the decision needs of one picture."""

    pilling: Sequence[Sequence[int]]  # (member, feature)
    texture: Sequence[int]
    cloth_cells: int


@dataclass(frozen=True)
class PillingJudge:
    """The pilling task's `SpecimenJudge`, for both methods."""

    settings: PillingSettings
    ensemble: T2fcmacEnsemble
    labels: Grades
    checks: frozenset[Check] = ALL_CHECKS
    reference: PillingFeatures | None = None  # of the unrubbed piece

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """Grades one picture."""
        return self.judge_frames([image], mm_per_px)

    def judge_frames(self, frames: Sequence[Image], mm_per_px: float | None) -> Judgement:
        """Grades one view, and tells the picture gate and the coverage check where the cloth is."""
        extractor = self._extractor(frames)
        if extractor is None:
            return Judgement(invalid(NO_CLOTH))
        features, counted = self._measure(extractor)
        finding, cloth = self.decide(features), extractor.pyramid.cloth
        # Where cloth should fill the frame, what looks like background is cloth under blur, glare or shadow.
        region = None if cloth.cut_off and self.settings.fills_frame else cloth.mask
        # Something that covers the edge of a cut specimen makes it less round.
        hidden = 1 - cloth.area / math.prod(frames[0].shape[:2]) if self.settings.fills_frame else cloth.circle_deficit
        measures = finding.measures | _measures(counted, self.settings.members[0].detector.cell, mm_per_px)
        finding = structs.replace(finding, measures=measures)
        return Judgement(finding, region, {"area": cloth.area, "hidden": hidden}, cloth.texture)

    @property
    def takes_reference(self) -> bool:
        """Models of format 1, and of the paper's method, do not."""
        return bool(self.settings.members[0].clean)

    def against(self, frames: Sequence[Image]) -> "PillingJudge | Reason":
        """This judge for specimens of the unrubbed piece that the frames show, or why there is none."""
        extractor = self._extractor(frames)
        return replace(self, reference=self._measure(extractor)[0]) if extractor else NO_CLOTH

    def decide(self, features: PillingFeatures) -> Finding:
        """The grade, band and verdict that these features give."""
        settings, reference = self.settings, self.reference
        half_width = max(settings.half_width, 0.0 if reference else settings.bare_half_width)
        if settings.article_textures and not any(_within(features.texture, own) for own in settings.article_textures):
            half_width = max(half_width, settings.unseen_half_width)
        if reference is None:
            return grade_finding(self._score(features.pilling), half_width, self.labels, self._novelty(features))
        clean, cells = [member.clean for member in settings.members], (features.cloth_cells, reference.cloth_cells)
        scatter = unrubbed.count_scatter(reference.pilling[0][PILL_COUNT], clean[0][PILL_COUNT], cells)
        left, *extremes = (
            unrubbed.subtracted(features.pilling, reference.pilling, clean, share).tolist()
            for share in (1, max(0, 1 - scatter), 1 + scatter)
        )
        score, novelty = self._score(left), self._novelty(features._replace(pilling=left))
        if not unrubbed.is_same_cloth(features.texture, reference.texture):
            novelty = OTHER_REFERENCE
        finding = grade_finding(score, half_width, self.labels, novelty, list(map(self._score, extremes)))
        return structs.replace(finding, measures={"unrubbed_score": self._score(reference.pilling)})

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding for several views of a specimen, from the mean of their scores."""

        def mean(values: list[float]) -> float:
            return round(math.fsum(values) / len(values), 3)  # fsum is exact, so the order cannot matter

        novelty = min(NOVELTIES & set(map(reason_of, findings)), default=None)
        score = mean([view.score or 0.0 for view in findings])
        # Views share a cloth and its unrubbed piece, so doubt about those does not average out.
        bands = [view.band for view in findings if view.band]
        is_doubted = self.reference or self.settings.unseen_half_width or self.settings.bare_half_width
        shared = [max(low for low, _ in bands), min(high for _, high in bands)] if is_doubted else []
        finding = grade_finding(score, self.settings.half_width, self.labels, novelty, shared)
        if finding.verdict == "pass" and any(view.verdict == "fail" for view in findings):
            finding = reviewed(finding, VIEWS_DIFFER)
        measures = {name: mean([view.measures[name] for view in findings]) for name in findings[0].measures}
        return structs.replace(finding, measures=measures)

    def draw(self, image: Image, canvas: Image) -> None:
        """Outlines the cloth and the counted pills of `image` on `canvas`."""
        self.draw_frames([image], canvas)

    def draw_frames(self, frames: Sequence[Image], canvas: Image) -> None:
        """Likewise, for a frame under each lamp."""
        extractor = self._extractor(frames)
        if extractor is None:
            return
        detector, pyramid = self.settings.members[0].detector, extractor.pyramid
        pills = extractor.pill_mask(detector, self.settings.counting_threshold)
        del extractor  # frees its maps before drawing allocates as much again
        draw_outlines(canvas, pyramid, detector, pills)

    def _extractor(self, frames: Sequence[Image]) -> PillFeatureExtractor | None:
        settings, first = self.settings, self.settings.members[0].detector
        pyramid = cloth_pyramid(frames, settings.is_unsegmented)
        if pyramid is None or not all(pyramid.has_level(member.detector.cell) for member in settings.members):
            return None
        templates: Templates = {(first.cell, first.passes): settings.template} if settings.template else {}
        return feature_extractor(pyramid, first.is_paper, templates)

    def _measure(self, extractor: PillFeatureExtractor) -> tuple[PillingFeatures, PillStatistics]:
        """The features, and the first member's statistics, whose last row is at the counting threshold."""
        first, *others = self.settings.members
        counted = extractor.measure(first.detector, (first.threshold, self.settings.counting_threshold))
        statistics = [counted, *(extractor.measure(member.detector, (member.threshold,)) for member in others)]
        pilling = [own.features[0].tolist() for own in statistics]
        return PillingFeatures(pilling, extractor.pyramid.texture(first.detector.cell), counted.cloth_cells), counted

    def _score(self, pilling: Sequence[Sequence[int]]) -> float:
        return round(self.ensemble.predict_one(pilling) / ONE_GRADE, 3)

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


def feature_extractor(pyramid: ClothPyramid, paper: bool, templates: Templates) -> PillFeatureExtractor:
    """What measures one picture by the paper's method, or by the default."""
    return GlobalThresholdFeatures(pyramid) if paper else ResponseFeatures(pyramid, templates)


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Grades) -> PillingJudge:
    """The judge in a model file. Raises ValueError or msgspec.ValidationError if its parts do not fit together."""
    checked = msgspec.convert(settings, PillingSettings)
    counts = {n for member in checked.members for n in (member.detector.feature_count, len(member.feature_ranges))}
    if len(counts) != 1:
        raise ValueError("its members disagree on the number of features")
    if {len(member.clean) for member in checked.members} not in ({0}, counts):
        raise ValueError("its members disagree on what clean cloth reads")
    first = checked.members[0].detector
    for detector in (member.detector for member in checked.members):
        if detector.cue in TEMPLATE_CUES and (not checked.template or detector.sigma != first.sigma):
            raise ValueError("it lacks a template")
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
