"""The learned detector's search of a frame: its evidence as scored places."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pickglass.inspection.anomaly.detector import Detector
from pickglass.inspection.anomaly.evidence import Evidence, Spot, Test
from pickglass.inspection.anomaly.false_alarms import log_test_count
from pickglass.io.pictures import Image
from pickglass.tasks.defects.decision import ScoredBox, ScoredLabel, Scorer
from pickglass.tasks.defects.drawing import COLD, MIN_HEAT, heat_of_z_scores
from pickglass.tasks.defects.regions import Anomaly
from pickglass.tasks.defects.segmentation import tiles
from pickglass.tasks.defects.settings import LearnedSettings
from pickglass.tasks.defects.view import View
from pickglass.vision.boxes import Box, frame_of

BLOCK_SIDE = 512  # px: a larger frame is calibrated block by block, so that a few frames give enough peaks
ECHO_CELLS = 5  # a defect also raises the coarser cells within this many of it


@dataclass(frozen=True)
class LearnedSearch:
    """The detector for prints and objects. On plain cloth it looks only for what is too broad for the filter bank."""

    settings: LearnedSettings
    detector: Detector
    scorer: Scorer

    def evidence(self, view: View) -> Evidence:
        return evidence_of(view, self.detector, self.settings.tests, self.settings.is_broad)

    def places(self, view: View, evidence: Evidence, known: Sequence[ScoredBox]) -> list[ScoredBox]:
        """The worst place, even if it passes, and all that fail. `known` are the filter bank's failing places."""
        is_classified = self.scorer.network and not self.settings.is_broad
        if is_classified:
            places = [self.place(view, evidence, evidence.strongest(box)) for box in blocks_of(evidence.area)]
        else:
            worst = self.scorer.score(self._neg_log_p(max(evidence.z_scores(evidence.area))), self._log_tests(evidence))
            if worst.score <= self.scorer.labels.limit:
                return [ScoredBox(worst, evidence.area)]
            places = []
        # A failing place is outlined by the finest detector that sees it. Coarser ones only lend it their score.
        failing = list(known)
        for spot, cell in evidence.spots(self._z_limit(evidence)):
            score = self.scorer.score(self._neg_log_p(spot.z_score), self._log_tests(evidence)).score
            if finer := _near(spot.box, failing, ECHO_CELLS * cell):
                places.append(max(finer)._replace(scored=ScoredLabel(score, max(finer).scored.label)))
            else:
                failing.append(self.place(view, evidence, spot))
                places.append(failing[-1])
        return places or [self.place(view, evidence, evidence.strongest(evidence.area))]

    def place(self, view: View, evidence: Evidence, spot: Spot) -> ScoredBox:
        neg_log_p, log_tests = self._neg_log_p(spot.z_score), self._log_tests(evidence)
        return self.scorer.place(
            view.image, evidence.area, anomaly_at(spot), neg_log_p, log_tests, not self.settings.is_broad
        )

    def add_heat(self, view: View, heat: Image) -> None:
        """Raises the heat map to this detector's."""
        evidence = self.evidence(view)
        size, part = self.detector.scene.pyramid.cell_size(0), evidence.area.of(heat)
        cells = heat_of_z_scores(evidence.z_map(), self._z_limit(evidence))
        if cells.max() > MIN_HEAT:
            np.maximum(part, cv2.resize(cells, None, fx=size, fy=size)[: len(part), : part.shape[1]], out=part)
        else:  # none of it would be drawn
            np.maximum(part, COLD, out=part)

    def _neg_log_p(self, z_score: float) -> float:
        return self.settings.tail.neg_log_p(z_score) + math.log(self.settings.share)

    def _log_tests(self, evidence: Evidence) -> float:
        return log_test_count(blocks_of(evidence.area), self.settings.block_area)

    def _z_limit(self, evidence: Evidence) -> float:
        return self.settings.tail.value_at(
            self.scorer.failing_neg_log_p(self._log_tests(evidence), self.settings.share)
        )


def _near(box: Box, places: Sequence[ScoredBox], margin: int) -> list[ScoredBox]:
    """The places that would hold the box if they were grown by the margin."""
    left, top, right, bottom = box.x + margin, box.y + margin, box.right - margin, box.bottom - margin
    return [
        place
        for place in places
        if (own := place.box).x <= left and own.y <= top and own.x + own.width >= right and own.y + own.height >= bottom
    ]


def area_of(view: View, is_broad: bool) -> Box:
    """What the detector looks at. On plain cloth the edge would outweigh any stain, so there it keeps to the cloth."""
    return view.inner_cloth() if is_broad else frame_of(view.image)


def evidence_of(view: View, detector: Detector, tests: Sequence[Test], is_broad: bool) -> Evidence:
    area = area_of(view, is_broad)
    judged = None if view.judged is None else area.of(view.judged)
    untaught = area.of(view.added.area) if view.added else None
    return Evidence(detector.maps(area.of(view.image)), tests, detector.scene.pyramid, area, judged, untaught)


@lru_cache
def blocks_of(area: Box) -> list[Box]:
    """The parts of it that each count as one test of the false-alarm limit."""
    rows, columns = tiles(area.y, area.bottom, BLOCK_SIDE), tiles(area.x, area.right, BLOCK_SIDE)
    return [Box(x, y, width, height) for y, height in rows for x, width in columns]


def anomaly_at(spot: Spot) -> Anomaly:
    return Anomaly(spot.box, spot.peak, spot.z_score, True)
