"""Judges a frame: the filter bank and the learned detector each search it, and what fails is merged into regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import msgspec
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed, worst
from pickglass.inspection import gate
from pickglass.inspection.anomaly.detector import Detector, open_detector
from pickglass.inspection.coverage import RULES, Aspect, colour_of
from pickglass.inspection.model import Judge, Judgement
from pickglass.io.npz import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import GOOD, Flaws, Labels
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.bank_search import BankSearch
from pickglass.tasks.defects.classifier import Network, open_network
from pickglass.tasks.defects.decision import ScoredBox, Scorer
from pickglass.tasks.defects.drawing import FAILING_HEAT, draw_heat, draw_regions
from pickglass.tasks.defects.learned_search import LearnedSearch
from pickglass.tasks.defects.normal_model import NormalModel, open_normal_model
from pickglass.tasks.defects.paper import judge as paper
from pickglass.tasks.defects.patch_features import feature_count
from pickglass.tasks.defects.regions import merge_boxes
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


@dataclass(frozen=True)
class DefectJudge:
    """The default method."""

    settings: DefectSettings
    labels: Flaws
    normal: NormalModel
    detector: Detector | None  # None in format 1
    network: Network | None  # only if it was taught with labelled defects
    checks: frozenset[gate.Check] = gate.ALL_CHECKS

    def view(self, image: Image) -> View:
        return view_of(image, self.settings.config.layout, self.settings.config.exclusions)

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding, the sound cloth for the picture gate to check, and how much of the frame was judged."""
        view, limit = self.view(image), decision.passing_limit(self.settings, self.labels)
        places, max_distance = self._bank.places(view, self._bank_windows(view))
        if self._learned:
            places += self._learned.places(view, [place for place in places if place.scored.score > self.labels.limit])
        flawed = [place for place in places if place.scored.score > limit]
        groups = merge_boxes([place.box for place in flawed]) if flawed else []
        ranked = sorted(((max(flawed[i].scored for i in group), box) for box, group in groups), reverse=True)
        # Without the filter bank, a pale motif or a smooth part is no background: the whole frame is judged.
        cloth = view.cloth_cells() if self.settings.bank_share else None
        share = 1.0 if cloth is None else float(cloth.mean())
        judged = _without(cloth if self.settings.bank_is_main else None, _ignored_cells(view))
        finding = structs.replace(
            decision.finding_of(max(places).scored, self.settings, self.labels),
            regions=[region_of(box, *scored, mm_per_px) for scored, box in ranked[:MAX_REGIONS]],
            measures={
                "unlikeness": round(max_distance, 3),
                "cloth_percent": round(100 * (1.0 if judged is None else float(judged.mean())), 1),
            },
        )
        covered: dict[Aspect, float] = {"area": image.shape[0] * image.shape[1], "hidden": 1 - share}
        if cloth is not None and ends_in_selvedges(view.image, cloth, MASK_CELL):
            covered["selvedge"] = 1 - share
        if self.settings.config.colour:
            covered["colour"] = colour_of(image)
            if self.detector and not covered["colour"] and finding.verdict != "pass":  # it takes grey for a wrong dye
                finding = reviewed(finding, RULES["colour"].reason)
        if self.settings.config.exclusions and not view.exclusions:
            finding = reviewed(finding, OTHER_SIZE)
        fixed = view.exclusions and view.exclusions.fixed
        sound = _without(_without(cloth, _ignored_cells(view)), cells_under(fixed, image) if fixed else None)
        return Judgement(finding, _without_defects(sound, [box for _, box in ranked], image), covered)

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
        view, finding = self.view(image), self.judge(image, None).finding
        heat = np.full(image.shape[:2], -1, np.int16)
        if self.settings.bank_share:
            self._bank.add_heat(view, heat)
        # On plain cloth its coarse cells would blot out a small defect that the filter bank has outlined.
        if self._learned and not (self.settings.bank_is_main and heat.max() >= FAILING_HEAT):
            self._learned.add_heat(view, heat)
        if view.judged is not None:
            heat[view.judged == 0] = -1
        draw_heat(canvas, heat)
        draw_regions(canvas, finding)

    def _bank_windows(self, view: View) -> Sequence[Box]:
        return view.clear_cloth if self.settings.bank_share else ()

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
    if isinstance(parsed, paper.GlcmSettings):
        return paper.GlcmJudge(open_network(arrays, paper.FEATURES, len(labels.names) + 1), labels)
    learned, exclusions = parsed.learned, parsed.config.exclusions
    if learned and any(test.level >= learned.scene.pyramid.levels for test in learned.tests):
        raise ValueError("it tests a level that it lacks")
    if exclusions and (parsed.bank_is_main or not exclusions.obstacles):
        raise ValueError("nothing judges the places beside what it leaves out")
    network = open_network(arrays, feature_count(parsed.config), len(labels.names) + 1) if has_network else None
    detector = open_detector(arrays, learned.scene) if learned else None
    return DefectJudge(parsed, labels, open_normal_model(arrays, parsed.config.colour), detector, network)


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
