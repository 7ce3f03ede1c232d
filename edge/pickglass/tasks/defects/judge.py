"""Judges a frame: the filter bank and the learned detector each search it, and what fails is merged into regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import msgspec
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, Region, reviewed, worst
from pickglass.inspection import gate
from pickglass.inspection.anomaly.detector import Detector, open_detector
from pickglass.inspection.anomaly.evidence import Evidence
from pickglass.inspection.coverage import RULES, Aspect, colour_of
from pickglass.inspection.model import Judge, Judgement
from pickglass.io.npz import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import DEFECT, GOOD, Flaws, Labels
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.allowances import MANY, Allowance, Defect, defects_of, in_doubt, patched
from pickglass.tasks.defects.bank_search import BankSearch
from pickglass.tasks.defects.classifier import Network, open_network
from pickglass.tasks.defects.decision import ScoredBox, ScoredLabel, Scorer
from pickglass.tasks.defects.drawing import FAILING_HEAT, UNJUDGED, draw_heat, draw_regions
from pickglass.tasks.defects.learned_search import LearnedSearch
from pickglass.tasks.defects.masks import MAX_IGNORED
from pickglass.tasks.defects.normal_model import NormalModel, open_normal_model
from pickglass.tasks.defects.paper import judge as paper
from pickglass.tasks.defects.patch_features import feature_count
from pickglass.tasks.defects.selvedge import ends_in_selvedges
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.tasks.defects.view import MASK_CELL, View, cells_under, view_of
from pickglass.vision.boxes import Box, region_of

OTHER_SIZE = Reason(
    "frame_size",
    "another size of frame: the model's mask or fixed things do not fit it; use the taught size, or teach again",
)
MAX_REGIONS = 100
MAX_DEFECT_SHARE = 0.3  # of the cloth, set by trial; anything larger may as well be a fault of the picture
MAX_SEARCHES = 4  # of a frame with its allowed defects patched; each finds at least one more


@dataclass(frozen=True)
class DefectJudge:
    """The default method."""

    settings: DefectSettings
    labels: Flaws
    normal: NormalModel
    detector: Detector | None  # None in format 1
    network: Network | None  # only if it was taught with labelled defects
    checks: frozenset[gate.Check] = gate.ALL_CHECKS
    drawing_scale: float | None = None  # mm per pixel

    def view(self, image: Image) -> View:
        return view_of(image, self.settings.config.layout, self.settings.config.exclusions)

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding, the sound cloth for the picture gate to check, and how much of the frame was judged."""
        view = self.view(image)
        defects, rest, max_distance = self._defects(view, mm_per_px)
        defects.sort(key=lambda one: (not one.is_allowed, one.scored, one.box), reverse=True)
        # Without the filter bank, a pale motif or a smooth part is no background: the whole frame is judged.
        cloth = view.cloth_cells() if self.settings.bank_share else None
        share = 1.0 if cloth is None else float(cloth.mean())
        judged = _without(cloth if self.settings.bank_is_main else None, _ignored_cells(view))
        # The shorter side is taken to run along the roll. Another article fails, however long the roll.
        frame_mm = min(image.shape[:2]) * mm_per_px if mm_per_px and max_distance <= 1 else None
        finding = structs.replace(
            self._finding(defects, rest, frame_mm),
            regions=[_region(one, mm_per_px) for one in defects[:MAX_REGIONS]],
            measures={
                "unlikeness": round(max_distance, 3),
                "cloth_percent": round(100 * (1.0 if judged is None else float(judged.mean())), 1),
            },
        )
        covered: dict[Aspect, float] = {"area": image.shape[0] * image.shape[1], "hidden": 1 - share}
        if cloth is not None and ends_in_selvedges(view.image, cloth, MASK_CELL):
            covered["selvedge"] = 1 - share
        if not self.settings.bank_is_main:
            covered["patterned"] = 1.0
        if self.settings.config.colour:
            covered["colour"] = colour_of(image)
            if self.detector and not covered["colour"] and finding.verdict != "pass":  # it takes grey for a wrong dye
                finding = reviewed(finding, RULES["colour"].reason)
        if self.settings.config.exclusions and not view.exclusions:
            finding = reviewed(finding, OTHER_SIZE)
        fixed = view.exclusions and view.exclusions.fixed
        sound = _without(_without(cloth, _ignored_cells(view)), cells_under(fixed, image) if fixed else None)
        return Judgement(finding, _without_defects(sound, [one.box for one in defects], image), covered)

    def filled(self, image: Image) -> Image:
        """The picture with cloth in place of whatever is under an added mask."""
        exclusions = self.settings.config.exclusions
        return (
            exclusions.added_mask.filled(image)
            if exclusions and exclusions.added_mask and exclusions.fit(image)
            else image
        )

    def scores_near(self, image: Image, boxes: Sequence[Box]) -> list[float]:
        """The highest score of a place that touches each box. Training measures planted defects with it."""
        view = self.view(image)
        touched = [window for window in self._bank_windows(view) if any(map(window.overlaps, boxes))]
        places: list[ScoredBox] = self._bank.places(view, touched)[0]
        if self._learned:
            evidence = self._learned.evidence(view)
            spots = [evidence.strongest(box) for box in boxes if box.overlaps(evidence.area)]
            places += [self._learned.place(view, evidence, spot) for spot in spots]
        return [max((place.scored.score for place in places if place.box.overlaps(box)), default=0.0) for box in boxes]

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """The worst of several views."""
        return worst(findings)

    def draw(self, image: Image, canvas: Image) -> None:
        """Draws the heat map and the regions."""
        view, finding = self.view(image), self.judge(image, self.drawing_scale).finding
        heat = np.full(image.shape[:2], UNJUDGED, np.uint8)
        self._bank.add_heat(view, self._bank_windows(view), heat)
        # On plain cloth its coarse cells would blot out a small defect that the filter bank has outlined.
        if self._learned and not (self.settings.bank_is_main and heat.max() >= FAILING_HEAT):
            self._learned.add_heat(view, heat)
        if view.judged is not None:
            heat[view.judged == 0] = UNJUDGED
        draw_heat(canvas, heat)
        draw_regions(canvas, finding)

    def drawing_at(self, mm_per_px: float | None) -> "DefectJudge":
        """A judge that draws what its rule makes of defects at that scale."""
        return replace(self, drawing_scale=mm_per_px)

    def _search(self, view: View, windows: Sequence[Box]) -> tuple[list[ScoredBox], float]:
        """The places that both detectors find, and the largest `relative_distance` of those windows."""
        if not (learned := self._learned):
            return self._bank.places(view, windows)
        evidence: list[Evidence] = []
        places, max_distance = self._bank.places(view, windows, [lambda: evidence.append(learned.evidence(view))])
        failing = [place for place in places if place.scored.score > self.labels.limit]
        places += learned.places(view, evidence[0], failing)
        return places, max_distance

    def _defects(self, view: View, mm_per_px: float | None) -> tuple[list[Defect], ScoredLabel, float]:
        """What does not pass by its score, the worst of all else, and the largest `relative_distance`.

        A strong defect hides a fainter one beside it from both detectors. So whatever may be allowed is patched with
        good cloth, and the frame is searched again, until nothing new is found.
        """
        limit, windows = decision.passing_limit(self.settings, self.labels), self._bank_windows(view)
        places, max_distance = self._search(view, windows)
        flawed = [place for place in places if place.scored.score > limit]
        if not (flawed and (self.labels.min_size_mm or self.labels.allowed)):
            return [defect for defect, _ in defects_of(flawed)], _worst_within(places, limit), max_distance
        allowance = Allowance(self._scorer, view, mm_per_px, self.settings.bank_is_main)
        defects, rest = allowance.defects(flawed), _worst_within(places, limit)
        for _ in range(MAX_SEARCHES):
            if not (boxes := [one.box for one in defects if one.is_allowed or one.doubt]):
                return defects, rest, max_distance
            image, covered = patched(view.image, boxes)
            touched = [window for window in windows if any(map(window.overlaps, covered))]
            places = self._search(view.showing(image), touched)[0]
            known = [*covered, *(one.box for one in defects if not (one.is_allowed or one.doubt))]
            new = [place for place in places if place.scored.score > limit and not any(map(place.box.is_within, known))]
            rest = max(rest, _worst_within(places, limit))
            if not new:
                return defects, rest, max_distance
            flawed += [allowance.renamed(place, covered) for place in new]
            defects = allowance.defects(flawed)
        return in_doubt(defects, MANY), rest, max_distance

    def _finding(self, defects: Sequence[Defect], rest: ScoredLabel, frame_mm: float | None) -> Finding:
        """The verdict, the label and the score. `defects` are in order of their scores, the worst first."""
        counted = max([rest, *(one.scored for one in defects if not (one.is_allowed or one.doubt))])
        finding = decision.finding_of(counted, self.settings, self.labels, frame_mm)
        if finding.verdict == "pass":
            for (score, label), _, _, doubt in defects:
                if doubt:
                    return reviewed(Finding(verdict="review", label=label, score=score), doubt)
        return finding

    def _bank_windows(self, view: View) -> Sequence[Box]:
        """A narrow window beside an added mask cannot show a long repeat, so it is left to the learned detector."""
        if not view.added or self.settings.bank_is_main:
            return view.clear_cloth if self.settings.bank_share else ()
        whole, narrowest = view.signed_windows(are_cut_ones_too=False), 4 * self.settings.config.max_shift
        boxes = view.clear_cloth if self.settings.bank_share else ()
        return [box for box in boxes if box in whole or min(box[2:]) >= narrowest]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.settings.config, self.labels, self.settings.kinds, self.network)

    @cached_property
    def _bank(self) -> BankSearch:
        return BankSearch(self.settings, self.normal, self._scorer)

    @cached_property
    def _learned(self) -> LearnedSearch | None:
        learned = self.settings.learned
        return LearnedSearch(learned, self.detector, self._scorer) if learned and self.detector else None


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Labels) -> Judge:
    """The judge of either method, from a model file's contents. Raises ValueError if they do not fit together."""
    parsed = msgspec.convert(settings, DefectSettings | paper.GlcmSettings)
    if not isinstance(labels, Flaws) or not 0 < labels.limit <= 100 or GOOD in labels.names:
        raise ValueError("its labels or its limit are out of range")
    has_network = isinstance(parsed, paper.GlcmSettings) or parsed.kinds is not None
    if has_network != bool(labels.names):
        raise ValueError("its labels do not match its network")
    if not set(labels.allowed) <= set(labels.names):
        raise ValueError("it allows a kind that it was not taught")
    if isinstance(parsed, paper.GlcmSettings):
        return paper.GlcmJudge(open_network(arrays, paper.FEATURES, len(labels.names) + 1), labels)
    learned, exclusions = parsed.learned, parsed.config.exclusions
    if learned and any(test.level >= learned.scene.pyramid.levels for test in learned.tests):
        raise ValueError("it tests a level that it lacks")
    if exclusions and (parsed.bank_is_main if exclusions.obstacles else not exclusions.added):
        raise ValueError("nothing judges the places beside what it leaves out")
    if exclusions and exclusions.judged is not None and 1 - exclusions.judged.mean() > MAX_IGNORED:
        raise ValueError("its mask leaves out nearly everything")
    network = open_network(arrays, feature_count(parsed.config), len(labels.names) + 1) if has_network else None
    detector = open_detector(arrays, learned.scene) if learned else None
    return DefectJudge(parsed, labels, open_normal_model(arrays, parsed.config.colour), detector, network)


def _worst_within(places: Sequence[ScoredBox], limit: float) -> ScoredLabel:
    return max((place.scored for place in places if place.scored.score <= limit), default=ScoredLabel(0.0, DEFECT))


def _region(defect: Defect, mm_per_px: float | None) -> Region:
    return structs.replace(region_of(defect.box, *defect.scored, mm_per_px), allowed=defect.is_allowed)


def _ignored_cells(view: View) -> Image | None:
    """The cells of MASK_CELL px that hold any ignored pixel."""
    if view.judged is None:
        return None
    whole = cv2.erode(view.judged, np.ones((MASK_CELL, MASK_CELL), np.uint8), anchor=(0, 0))
    return np.asarray(1 - whole[::MASK_CELL, ::MASK_CELL], np.uint8)


def _without(cells: Image | None, taken: Image | None) -> Image | None:
    """`cells` is None for the whole frame, and `taken` for none of it."""
    return cells if taken is None else (1 - taken if cells is None else cells & (1 - taken))


def _without_defects(cloth: Image | None, defects: Sequence[Box], image: Image) -> Image | None:
    """Hides defects of up to MAX_DEFECT_SHARE from the picture gate, which would take a hole for shadow or glare."""
    flawed = cells_under(defects, image) if defects else None
    if flawed is None or not flawed.any():
        return cloth
    return (
        cloth
        if flawed.sum() > MAX_DEFECT_SHARE * (flawed.size if cloth is None else cloth.sum())
        else _without(cloth, flawed)
    )
