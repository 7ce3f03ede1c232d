"""Finds fabric defects, window by window. docs/defects.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import structs

from pickglass.finding import Finding, worst
from pickglass.inspection import gate
from pickglass.inspection.coverage import Aspect, colour_of
from pickglass.inspection.model import Judge, Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import GOOD, Flaws, Labels
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.classifier import Network, open_network
from pickglass.tasks.defects.decision import Opinion, Settings
from pickglass.tasks.defects.drawing import draw_heat, draw_regions, heat_of
from pickglass.tasks.defects.features import survey
from pickglass.tasks.defects.normal_model import Norms, measured, open_norms, overall
from pickglass.tasks.defects.paper import judge as paper
from pickglass.tasks.defects.patch_features import close_up, trait_count, traits
from pickglass.tasks.defects.regions import Spot, joined, region_of, spots
from pickglass.tasks.defects.segmentation import Box, windows
from pickglass.tasks.defects.selvedge import ends_in_selvedges

SPOTS_IN_WINDOW = 8
MAX_REGIONS = 100
MASK_CELL = 8  # px
LARGEST_DEFECT = 0.3  # of the cloth; more than this may as well be a fault of the picture


class Mark(NamedTuple):
    opinion: Opinion
    box: Box


@dataclass(frozen=True)
class DefectJudge:
    settings: Settings
    labels: Flaws
    norms: Norms
    network: Network | None
    checks: frozenset[gate.Check] = gate.ALL_CHECKS

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        boxes = windows(image, self.settings.optics.layout)
        chances = decision.exposure(boxes, self.settings)
        marks: list[Mark] = []
        unlikeness = 0.0
        for box in boxes:
            found, apart = self._window(image, box, chances, SPOTS_IN_WINDOW if len(marks) < MAX_REGIONS else 1)
            marks += found
            unlikeness = max(unlikeness, apart)
        top = max(mark.opinion for mark in marks)
        flawed = [mark for mark in marks if mark.opinion.score > decision.passing_limit(self.settings, self.labels)]
        groups = joined([mark.box for mark in flawed]) if flawed else []
        ranked = sorted(((max(flawed[i].opinion for i in group), box) for box, group in groups), reverse=True)
        cloth = _mask(boxes, image)
        share = 1.0 if cloth is None else float(cloth.mean())
        finding = structs.replace(
            decision.finding_of(top, self.settings, self.labels),
            regions=[region_of(box, *opinion, mm_per_px) for opinion, box in ranked[:MAX_REGIONS]],
            measures={
                "unlikeness": round(unlikeness, 3),
                "cloth_percent": round(100 * share, 1),
            },
        )
        covered: dict[Aspect, float] = {"area": image.shape[0] * image.shape[1], "hidden": 1 - share}
        if cloth is not None and ends_in_selvedges(image, cloth, MASK_CELL):
            covered["selvedge"] = 1 - share
        if self.settings.optics.colour:
            covered["colour"] = colour_of(image)
        return Judgement(finding, _without(cloth, [box for _, box in ranked], image), covered)

    def combine(self, findings: Sequence[Finding]) -> Finding:
        return worst(findings)

    def draw(self, image: Image, canvas: Image) -> None:
        optics = self.settings.optics
        boxes = windows(image, optics.layout)
        chances = decision.exposure(boxes, self.settings)
        failing = self.settings.tail.score_at(self.labels.limit * np.log(10) + chances)
        heat = np.full(image.shape[:2], -1, np.int16)
        for box in boxes:
            seen = survey(box.of(image), optics.reach, optics.colour)
            part = heat[box.y : box.y + box.height, box.x : box.x + box.width]
            np.maximum(part, heat_of(seen, measured(seen, optics.reach), self.norms, failing, box), out=part)
        draw_heat(canvas, heat)
        draw_regions(canvas, self.judge(image, None).finding)

    def _window(self, image: Image, box: Box, chances: float, most: int) -> tuple[list[Mark], float]:
        """At least one mark, whether it passes or not; and the window's unlikeness."""
        settings, optics = self.settings, self.settings.optics
        seen = survey(box.of(image), optics.reach, optics.colour)
        values = measured(seen, optics.reach)
        # A smaller window's signature is less sure.
        unlikeness = decision.unlikeness(self.norms.unlikeness(values.signature), settings)
        unlikeness *= min(1.0, 2 * box.width * box.height / settings.window_area) ** 0.5
        deviation = float(overall(self.norms.deviations(values.peaks, values.spreads)))
        plain = decision.opinion(deviation, None, chances, settings, self.labels)
        foreign = decision.foreign(unlikeness, self.labels)
        if self.network is None and plain.score <= self.labels.limit:
            return [Mark(max(plain, foreign), box)], unlikeness
        places = spots(seen, values, self.norms, box)
        first = next(places)
        # A large defect changes the signature too, and is still best shown where it is.
        all_over = foreign.score > 0 and not (first.alone and plain.score > self.labels.limit)
        further = [] if all_over or not self._fails(first, chances) else islice(places, most - 1)
        found = [first, *takewhile(lambda spot: self._fails(spot, chances), further)]
        marks = [Mark(self._opinion(image, box, spot, chances), spot.box) for spot in found]
        score, label = marks[0].opinion
        marks[0] = Mark(Opinion(max(score, foreign.score), label), box if all_over else first.box)
        return marks, unlikeness

    def _fails(self, spot: Spot, chances: float) -> bool:
        """By its deviation alone."""
        return decision.opinion(spot.deviation, None, chances, self.settings, self.labels).score > self.labels.limit

    def _opinion(self, image: Image, box: Box, spot: Spot, chances: float) -> Opinion:
        optics, outputs = self.settings.optics, None
        if self.network is not None:
            inputs = traits(close_up(image, box, spot), spot, optics.reach, optics.colour)
            outputs = self.network.outputs(inputs, rectified=True)
        return decision.opinion(spot.deviation, outputs, chances, self.settings, self.labels)


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Labels) -> Judge:
    chosen = msgspec.convert(settings, Settings | paper.Settings)
    if not isinstance(labels, Flaws) or not 0 < labels.limit <= 100 or GOOD in labels.names:
        raise ValueError("its labels or its limit are out of range")
    named = isinstance(chosen, paper.Settings) or chosen.kinds is not None
    if named != bool(labels.names):
        raise ValueError("its labels do not match its network")
    if isinstance(chosen, paper.Settings):
        return paper.PaperJudge(open_network(arrays, paper.FEATURES, len(labels.names) + 1), labels)
    colour = chosen.optics.colour
    network = open_network(arrays, trait_count(colour), len(labels.names) + 1) if named else None
    return DefectJudge(chosen, labels, open_norms(arrays, colour), network)


def _mask(boxes: Sequence[Box], image: Image) -> Image | None:
    """What the boxes cover, or None for the whole frame."""
    height, width = image.shape[:2]
    if boxes[0][2:] == (width, height):
        return None
    mask = np.zeros((-(-height // MASK_CELL), -(-width // MASK_CELL)), np.uint8)
    for x, y, across, down in boxes:
        mask[-(-y // MASK_CELL) : -(-(y + down) // MASK_CELL), -(-x // MASK_CELL) : -(-(x + across) // MASK_CELL)] = 1
    return None if mask.all() else mask


def _without(cloth: Image | None, defects: Sequence[Box], image: Image) -> Image | None:
    """Hides defects from the picture gate, which would take a hole for shadow or glare; unless they cover much."""
    flawed = _mask(defects, image) if defects else None
    if flawed is None or not flawed.any():
        return cloth
    whole = np.ones_like(flawed) if cloth is None else cloth
    return cloth if flawed.sum() > LARGEST_DEFECT * whole.sum() else whole & (1 - flawed)
