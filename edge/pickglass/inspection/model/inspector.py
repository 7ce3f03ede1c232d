"""One view's way to a finding: the task's judge, then the picture gate and the coverage rule, which may overrule it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, invalid, reviewed
from pickglass.inspection import coverage, gate, kit, other_cloth
from pickglass.inspection.coverage.cloth_span import ClothSpan
from pickglass.inspection.coverage.magnification import Spectrum
from pickglass.inspection.model.frames import checked_image, unzoomed, view_of, zoom_between
from pickglass.inspection.model.judges import FillsMask, Judge, Judgement, MeasuresParts, SpecimenJudge
from pickglass.inspection.model_file import Card
from pickglass.inspection.sighting import ObjectFinding, object_findings
from pickglass.inspection.streaks import streakiness
from pickglass.io.pictures import Image
from pickglass.labels import Flaws, Grades

NO_NUMBER = Reason("inspection_failed", "the model gave no number for this picture; train it again")


class Reference(NamedTuple):
    """What an unrubbed piece puts in place of a model's own parts, unless it has a fault."""

    judge: Judge
    gate: gate.GateLimits
    coverage: coverage.CoverageLimits
    weave: Spectrum | None = None
    fault: Reason | None = None


class Inspector:
    """A model made ready for one scale and one unrubbed piece. All that needs no picture is settled here, once."""

    def __init__(
        self,
        card: Card,
        sha256: str,
        judge: Judge,
        mm_per_px: float | None,
        reference: Reference | None,
        span: ClothSpan | None,
    ) -> None:
        self._span = span
        self._card, self._sha256, self._mm_per_px, self._reference = card, sha256, mm_per_px, reference
        self.zoom = zoom_between(mm_per_px, card.mm_per_px)
        self.judged_scale = mm_per_px and mm_per_px / self.zoom  # the millimetres per pixel that the judge gets
        limits, covered = card.gate, card.coverage
        if card.lamps > 1:  # their ratios cancel a pattern
            limits, covered = other_cloth.for_any_pattern(limits), other_cloth.coverage_for_any_pattern(covered)
        self._taught = Reference(judge, limits, covered)
        self._parts = reference or self._taught
        self.judge = self._parts.judge
        self._coverage = coverage.CoverageCheck(self._parts.coverage)
        self._fill_mask = judge.filled if isinstance(judge, FillsMask) else None
        self._measures_parts = isinstance(judge, MeasuresParts)
        self._is_of_grades, self._is_of_flaws = isinstance(card.labels, Grades), isinstance(card.labels, Flaws)

    def finding(self, given: Sequence[Image], objects: list[ObjectFinding] | None = None) -> Finding:
        """Of one view. A finding for each object in it is added to `objects`."""
        frames = self._parts.fault or view_of(given, self._card.lamps, self.zoom)
        if isinstance(frames, Reason):
            return self.signed(invalid(frames))
        judgement = self._judgement(self.judge if self.zoom == 1 else self.measuring(self.judge, given[0]), frames)
        if self._fill_mask:
            frames = [self._fill_mask(frames[0])]
        image, region = frames[0], judgement.region
        health = gate.measure(image, region)
        finding = self._gated(image, health, judgement)
        if len(frames) > 1:
            others = [self._gated(frame, gate.measure(frame, region), judgement) for frame in frames[1:]]
            finding = other_cloth.of_all_frames(judgement.finding, [finding, *others])
        if not all(map(math.isfinite, [finding.score or 0.0, *finding.measures.values()])):
            finding = invalid(NO_NUMBER)
        elif self.needs_coverage(finding):
            lack = self._lack(finding, image, judgement, given[0])
            finding = reviewed(finding, lack) if lack else finding
        elif self._is_of_flaws and finding.regions and finding.code in (None, "faint_defect"):
            lack = self._lack(finding, image, judgement, given[0])
            if lack and lack.code not in coverage.EXPLAINED_BY_A_DEFECT:  # the verdict stands, and a roll has a gap
                finding = structs.replace(finding, reason=lack.text, code=lack.code)
        if self._reference and finding.verdict == "pass":
            is_same = other_cloth.is_same_weave(other_cloth.weave_of(image, region), self._reference.weave)
            finding = finding if is_same else reviewed(finding, other_cloth.OTHER_REFERENCE)
        finding = kit.checked(finding, self._card.labels)
        if objects is not None:
            shortfall = partial(self._coverage.shortfall, image, None, blocks=None)
            found = object_findings(judgement.sightings(), finding, judgement.coverage, shortfall)
            objects += [one._replace(finding=self._finished(one.finding, health, given[0])) for one in found]
        return self._finished(finding, health, given[0])

    def reference_to(self, given: Sequence[Image]) -> Reference:
        """For specimens of the unrubbed piece that these frames show."""
        found = self._unrubbed(given)
        if isinstance(found, Reason):
            return self._parts._replace(fault=Reason("bad_reference", f"the unrubbed piece is unfit: {found.text}"))
        return found

    def measuring(self, judge: Judge, given: Image) -> Judge:
        """That judge, with the picture as it was given if it measures parts."""
        if not self._measures_parts:
            return judge
        return cast(MeasuresParts, judge).measuring_in(checked_image(given), self._mm_per_px)

    def needs_coverage(self, finding: Finding) -> bool:
        """A defect or a wrong part fails whatever else was missed. A grade is of the whole, and may err either way."""
        return finding.verdict == "pass" or (self._is_of_grades and finding.verdict != "invalid")

    def signed(self, finding: Finding) -> Finding:
        """With the model's task and hash."""
        return structs.replace(finding, task=self._card.task, model=self._sha256)

    def _finished(self, finding: Finding, health: gate.Health, given: Image) -> Finding:
        if self.zoom != 1:
            finding = structs.replace(finding, regions=[unzoomed(place, self.zoom, given) for place in finding.regions])
        return self.signed(structs.replace(finding, health=health))

    def _judgement(self, judge: Judge, frames: Sequence[Image]) -> Judgement:
        if len(frames) == 1:
            return judge.judge(frames[0], self.judged_scale)
        return cast(SpecimenJudge, judge).judge_frames(frames, self.judged_scale)

    def _gated(self, frame: Image, health: gate.Health, judgement: Judgement) -> Finding:
        """The judge's finding, unless the picture gate refuses the frame, or takes it for another cloth."""
        finding, region, card = judgement.finding, judgement.region, self._card
        is_flawed = finding.verdict == "fail" and self._is_of_flaws
        reason = gate.refusal(health, self._parts.gate, lambda: streakiness(frame, region), is_flawed=is_flawed)
        if reason is None:
            return finding
        if self._is_of_grades and finding.verdict != "invalid" and not self._reference:
            is_general = card.articles > 1 or card.lamps > 1
            if other_cloth.is_sharp(reason, health):
                return finding if is_general else reviewed(finding, other_cloth.SHARP)
            if is_general and other_cloth.may_be_sharp(reason, health):
                return reviewed(finding, other_cloth.SOFT)
        return invalid(reason)

    def _lack(self, finding: Finding, image: Image, judgement: Judgement, given: Image) -> Reason | None:
        """What the coverage rule finds to be left out."""
        covered = dict(judgement.coverage)
        # A smaller view that fails does fail. A closer camera shows less cloth, but is no crop.
        if (area := covered.pop("area", None)) and finding.verdict != "fail":
            covered["area"] = area / self.zoom**2 if self.zoom < 1 else area
        beside = self._span.left_out_beside(judgement.region, given) if self._span and covered.get("hidden") else 0.0
        return self._coverage.shortfall(image, judgement.region, covered, judgement.blocks, beside)

    def _unrubbed(self, given: Sequence[Image]) -> Reference | Reason:
        frames = view_of(given, self._card.lamps, self.zoom)
        if isinstance(frames, Reason):
            return frames
        judge = cast(SpecimenJudge, self._taught.judge).against(frames)
        if isinstance(judge, Reason):
            return judge
        _, region, covered, blocks, _ = self._judgement(self._taught.judge, frames)
        healths, limits = (
            [gate.measure(frame, region) for frame in frames],
            other_cloth.for_any_pattern(self._card.gate),
        )
        for health in healths:
            if (reason := gate.refusal(health, limits)) and not other_cloth.may_be_sharp(reason, health):
                return reason
        least = {name: min(health[name] for health in healths) for name in healths[0]}
        readings = coverage.read(frames[0], region, covered, [], blocks).coverage
        own_gate = other_cloth.gate_like(least, self._taught.gate)
        own_coverage = other_cloth.coverage_like(readings, self._taught.coverage)
        return Reference(judge, own_gate, own_coverage, other_cloth.weave_of(frames[0], region))
