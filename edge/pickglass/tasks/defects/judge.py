"""Judges a frame: covers the cloth with windows, scores each against the normal model, and merges what fails."""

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
from pickglass.io.npz import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import GOOD, Flaws, Labels
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.classifier import Network, open_network
from pickglass.tasks.defects.decision import ScoredLabel
from pickglass.tasks.defects.drawing import draw_heat, draw_regions, heat_of
from pickglass.tasks.defects.false_alarms import log_test_count
from pickglass.tasks.defects.features import Floats, filter_window, window_features
from pickglass.tasks.defects.normal_model import NormalModel, open_normal_model, window_z_score
from pickglass.tasks.defects.paper import judge as paper
from pickglass.tasks.defects.patch_features import feature_count, patch_features
from pickglass.tasks.defects.regions import Anomaly, find_anomalies, merge_boxes, region_of
from pickglass.tasks.defects.segmentation import Box, windows
from pickglass.tasks.defects.selvedge import ends_in_selvedges
from pickglass.tasks.defects.settings import DefectSettings

MAX_ANOMALIES_PER_WINDOW = 8
MAX_REGIONS = 100
MASK_CELL = 8  # px
MAX_DEFECT_SHARE = 0.3  # of the cloth, set by trial; anything larger may as well be a fault of the picture


class ScoredBox(NamedTuple):
    """A place in the frame. These sort by their scores."""

    scored: ScoredLabel
    box: Box


@dataclass(frozen=True)
class DefectJudge:
    """The default method. It has a network only if it was taught with labelled defects."""

    settings: DefectSettings
    labels: Flaws
    normal: NormalModel
    network: Network | None
    checks: frozenset[gate.Check] = gate.ALL_CHECKS

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding, the sound cloth for the picture gate to check, and how much of the frame was judged."""
        boxes = windows(image, self.settings.config.layout)
        log_tests = log_test_count(boxes, self.settings.window_area)
        places: list[ScoredBox] = []
        max_distance = 0.0
        for box in boxes:
            most = MAX_ANOMALIES_PER_WINDOW if len(places) < MAX_REGIONS else 1
            found, distance = self._judge_window(image, box, log_tests, most)
            places += found
            max_distance = max(max_distance, distance)
        limit = decision.passing_limit(self.settings, self.labels)
        flawed = [place for place in places if place.scored.score > limit]
        groups = merge_boxes([place.box for place in flawed]) if flawed else []
        ranked = sorted(((max(flawed[i].scored for i in group), box) for box, group in groups), reverse=True)
        cloth = _mask(boxes, image)
        share = 1.0 if cloth is None else float(cloth.mean())
        finding = structs.replace(
            decision.finding_of(max(places).scored, self.settings, self.labels),
            regions=[region_of(box, *scored, mm_per_px) for scored, box in ranked[:MAX_REGIONS]],
            measures={"unlikeness": round(max_distance, 3), "cloth_percent": round(100 * share, 1)},
        )
        covered: dict[Aspect, float] = {"area": image.shape[0] * image.shape[1], "hidden": 1 - share}
        if cloth is not None and ends_in_selvedges(image, cloth, MASK_CELL):
            covered["selvedge"] = 1 - share
        if self.settings.config.colour:
            covered["colour"] = colour_of(image)
        return Judgement(finding, _without_defects(cloth, [box for _, box in ranked], image), covered)

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """The worst of several views."""
        return worst(findings)

    def draw(self, image: Image, canvas: Image) -> None:
        """Draws the heat map and the regions."""
        config = self.settings.config
        boxes = windows(image, config.layout)
        log_tests = log_test_count(boxes, self.settings.window_area)
        z_limit = self.settings.tail.value_at(self.labels.limit * np.log(10) + log_tests)
        heat = np.full(image.shape[:2], -1, np.int16)
        for box in boxes:
            responses = filter_window(box.of(image), config.max_shift, config.colour)
            features = window_features(responses, config.max_shift)
            part = heat[box.y : box.y + box.height, box.x : box.x + box.width]
            np.maximum(part, heat_of(responses, features, self.normal, z_limit, box), out=part)
        draw_heat(canvas, heat)
        draw_regions(canvas, self.judge(image, None).finding)

    def _judge_window(self, image: Image, window: Box, log_tests: float, most: int) -> tuple[list[ScoredBox], float]:
        """Its worst place, even if that passes, then others that fail, `most` in all; and its `relative_distance`."""
        settings, config, labels = self.settings, self.settings.config, self.labels

        def score(z_score: float, outputs: Floats | None = None) -> ScoredLabel:
            return decision.score_anomaly(z_score, outputs, log_tests, settings, labels)

        def fails(anomaly: Anomaly) -> bool:
            return score(anomaly.z_score).score > labels.limit

        responses = filter_window(window.of(image), config.max_shift, config.colour)
        features = window_features(responses, config.max_shift)
        distances = self.normal.mahalanobis(features.signature)
        distance = decision.relative_distance(distances, window.width * window.height, settings)
        by_article = decision.score_article(distance, labels)
        by_z_score = score(float(window_z_score(self.normal.z_scores(features.peaks, features.spreads))))
        if self.network is None and by_z_score.score <= labels.limit:
            return [ScoredBox(max(by_z_score, by_article), window)], distance
        anomalies = find_anomalies(responses, features, self.normal, window)
        first = next(anomalies)
        # A large defect changes the signature too, but it should get its own box and not the whole window.
        all_over = by_article.score > 0 and not (first.is_isolated and by_z_score.score > labels.limit)
        # All are found before any is classified, since classifying may overwrite the window's maps.
        found = [first] if all_over or not fails(first) else [first, *takewhile(fails, islice(anomalies, most - 1))]
        places = [ScoredBox(score(each.z_score, self._classify(image, window, each)), each.box) for each in found]
        top = places[0].scored
        places[0] = ScoredBox(
            ScoredLabel(max(top.score, by_article.score), top.label), window if all_over else first.box
        )
        return places, distance

    def _classify(self, image: Image, window: Box, anomaly: Anomaly) -> Floats | None:
        if self.network is None:
            return None
        return self.network.outputs(patch_features(image, window, anomaly, self.settings.config), relu=True)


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
    network = open_network(arrays, feature_count(parsed.config), len(labels.names) + 1) if has_network else None
    return DefectJudge(parsed, labels, open_normal_model(arrays, parsed.config.colour), network)


def _mask(boxes: Sequence[Box], image: Image) -> Image | None:
    """The cells of MASK_CELL px that the boxes cover, or None for the whole frame."""
    height, width = image.shape[:2]
    if boxes[0][2:] == (width, height):
        return None
    mask = np.zeros((-(-height // MASK_CELL), -(-width // MASK_CELL)), np.uint8)
    for x, y, across, down in boxes:
        mask[-(-y // MASK_CELL) : -(-(y + down) // MASK_CELL), -(-x // MASK_CELL) : -(-(x + across) // MASK_CELL)] = 1
    return None if mask.all() else mask


def _without_defects(cloth: Image | None, defects: Sequence[Box], image: Image) -> Image | None:
    """Hides defects of up to MAX_DEFECT_SHARE from the picture gate, which would take a hole for shadow or glare."""
    flawed = _mask(defects, image) if defects else None
    if flawed is None or not flawed.any():
        return cloth
    whole = np.ones_like(flawed) if cloth is None else cloth
    return cloth if flawed.sum() > MAX_DEFECT_SHARE * whole.sum() else whole & (1 - flawed)
