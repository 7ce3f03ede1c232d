"""Judges a picture of parts: segments them, classifies each, and looks for whatever else is in view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, Region, Verdict, invalid, reviewed, worst
from pickglass.inspection import gate
from pickglass.inspection.coverage import Aspect, colour_of
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import Classes, Labels
from pickglass.tasks.parts.classifier import KernelRidgeClassifier, load_classifier
from pickglass.tasks.parts.drawing import draw_objects
from pickglass.tasks.parts.features import SURFACE_FAMILIES
from pickglass.tasks.parts.paper.classifier import PaperClassifier, PaperHyperparameters, load_paper_classifier
from pickglass.tasks.parts.prediction import MIN_CONFIDENCE
from pickglass.tasks.parts.segmentation import (
    REGION_GROWING,
    SEGMENTERS,
    WHOLE_FRAME,
    Segment,
    Thumbnail,
    segment,
    segment_blobs,
    segment_hull,
    thumbnail_of,
)
from pickglass.tasks.parts.settings import MAX_CLASSES, MIN_CONTRAST_SHARE, PartsSettings, Scene, frame_size
from pickglass.tasks.parts.shape_features import feret_size
from pickglass.tasks.parts.unclassified import UnclassifiedObject, coverage_readings, find_unclassified

MAX_PARTS = 12  # in one picture; each adds about the time of the first
OVERRULED_CONFIDENCE = MIN_CONFIDENCE / 2  # the most that a part keeps when a rule sends it to review
GATE_MASK = 96  # px a side
TRUNCATED_PREFIX = "piece."  # before the stored names of the arrays of `truncated_classifier`

NO_PART = Reason("no_part", "no part in view; check the trigger's timing, and that the part stands out from the belt")
CUT = Reason("cut_part", "the part is cut by the frame's edge")
OTHER_SCALE = Reason("magnification", "these parts are told apart by size, and the picture is not of the taught size")

Classified = list[tuple[Segment, Finding]]


class ObjectsInView(NamedTuple):
    """All that a picture holds."""

    salient: Classified  # the most salient parts, which decide the finding
    further: Classified  # more parts that pass under the same name
    unclassified: list[UnclassifiedObject]


@dataclass(frozen=True)
class PartsJudge:
    """The parts task's `Judge`, for both methods."""

    scene: Scene
    classifier: KernelRidgeClassifier | PaperClassifier
    labels: Classes
    # Names the parts that the frame's edge cuts, if a few taught ones were cut: too few for `classifier` to learn from.
    truncated_classifier: KernelRidgeClassifier | None = None

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding, the region for the picture gate, and the readings for the coverage rule."""
        salient, further, unclassified = self._objects_in(image)
        if not salient:
            return Judgement(invalid(NO_PART))
        part, finding = salient[0]
        colour: dict[Aspect, float] = {"colour": colour_of(image)} if self.scene.colour else {}
        if self.scene.segmenter == WHOLE_FRAME:
            # Reporting `hidden` asks for the coverage checks of cloth.
            return Judgement(finding, None, colour | {"area": image.shape[0] * image.shape[1], "hidden": 0.0})
        if len(salient) > 1:
            finding = _merge([finding for _, finding in salient], "parts in view")
        regions = [_region(image, *pair, mm_per_px) for pair in salient + further]
        measures = {}
        if mm_per_px:
            length, width = (round((side + 1) * part.window.step * mm_per_px, 2) for side in feret_size(part.contour))
            measures = {"length_mm": length, "width_mm": width}
        finding = structs.replace(finding, regions=regions, measures=measures)
        return Judgement(finding, _gate_mask(image, part), {**colour, **coverage_readings(unclassified)})

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from several views of one part."""
        return structs.replace(_merge(findings, "views"), regions=[], measures={}, health={})

    def draw(self, image: Image, canvas: Image) -> None:
        """Draws what is in the picture on a BGR canvas of the same size."""
        salient, further, unclassified = self._objects_in(image)
        draw_objects(canvas, salient + further, unclassified)

    @property
    def checks(self) -> frozenset[gate.Check]:
        """The picture gate's checks that apply. A belt may well be blank."""
        return gate.ALL_CHECKS - {"blank"}

    @property
    def settings(self) -> PartsSettings:
        """The settings of the model file."""
        truncated = self.truncated_classifier.hyperparameters if self.truncated_classifier else None
        return PartsSettings(self.scene, self.classifier.hyperparameters, truncated)

    def arrays(self) -> Arrays:
        """The arrays of the model file."""
        truncated = self.truncated_classifier.arrays() if self.truncated_classifier else {}
        return self.classifier.arrays() | {TRUNCATED_PREFIX + name: array for name, array in truncated.items()}

    def _objects_in(self, image: Image) -> ObjectsInView:
        scene = self.scene
        if scene.segmenter == WHOLE_FRAME:
            return ObjectsInView(self._classify_all(image, segment(image, WHOLE_FRAME, scene.colour)), [], [])
        thumbnail = thumbnail_of(image, scene.colour)
        salient = self._classify_all(image, segment_blobs(image, thumbnail, scene.segmenter, scene.min_span))
        if not salient:
            return ObjectsInView([], [], [])
        parts = [part for part, _ in salient]
        # In dim light the parts in view are fainter than any taught one, and so is whatever lies beside them.
        faintest = min(scene.min_contrast / MIN_CONTRAST_SHARE, *(part.contrast for part in parts))
        unclassified = find_unclassified(image, thumbnail, parts, faintest, scene.min_span)
        if further := self._further_parts(image, thumbnail, salient, unclassified):
            parts += [part for part, _ in further]
            unclassified = find_unclassified(image, thumbnail, parts, faintest, scene.min_span)
        return ObjectsInView(salient, further, unclassified)

    def _classify_all(self, image: Image, parts: Sequence[Segment]) -> Classified:
        """The first part, and any other that lies wholly in view, if they have contrast enough."""
        parts = [part for part in parts if part.contrast >= self.scene.min_contrast]
        parts[1:] = [part for part in parts[1:] if not part.truncation]
        classified = [(part, self._classify(image, part)) for part in parts]
        # Beside a whole part that is recognised, a cut one is dropped, and so is found again as unclassified.
        if len(parts) > 1 and parts[0].truncation and classified[1][1].verdict != "review":
            return classified[1:]
        return classified

    def _classify(self, image: Image, part: Segment) -> Finding:
        """One part's name, confidence and verdict."""
        classifier = self.truncated_classifier if self.truncated_classifier and part.truncation else self.classifier
        same_scale = self.scene.frame in (None, frame_size(image))
        best, confidence, reason = classifier.predict(classifier.extract(part), self.labels.names, same_scale)
        label = self.labels.names[best]
        verdict: Verdict = "fail" if label not in self.labels.passing else "review" if reason else "pass"
        if part.truncation > self.scene.max_truncation:
            verdict, reason, confidence = "review", CUT, min(confidence, OVERRULED_CONFIDENCE)
        elif self.classifier.uses_size and not same_scale:
            verdict, reason, confidence = "review", OTHER_SCALE, min(confidence, OVERRULED_CONFIDENCE)
        finding = Finding(verdict=verdict, label=label, score=round(confidence, 3))
        return reviewed(finding, reason) if reason and verdict == "review" else finding

    def _further_parts(
        self, image: Image, thumbnail: Thumbnail, salient: Classified, unclassified: Sequence[UnclassifiedObject]
    ) -> Classified:
        """Those surplus objects that turn out to be more of the part that passed."""
        hulls = [one.contour for one in unclassified if one.kind == "surplus" and one.strength > 1]
        if not hulls or any(finding.verdict != "pass" for _, finding in salient):
            return []
        parts = (segment_hull(image, thumbnail, self.scene.segmenter, h) for h in hulls[: MAX_PARTS - len(salient)])
        classified = self._classify_all(image, [part for part in parts if part and not part.truncation])
        return [(part, f) for part, f in classified if (f.verdict, f.label) == ("pass", salient[0][1].label)]


def _merge(findings: Sequence[Finding], what: str) -> Finding:
    """The gravest finding, and of those the least confident. Two names for what should be one part never pass."""
    verdict = worst(findings).verdict
    gravest = min((f for f in findings if f.verdict == verdict), key=lambda f: (f.score, f.label, f.reason or ""))
    labels = sorted({finding.label or "" for finding in findings})
    if verdict == "pass" and len(labels) > 1:
        mixed = Reason("mixed_parts", f"the {what} differ: {', '.join(labels)}")
        return reviewed(structs.replace(gravest, score=OVERRULED_CONFIDENCE), mixed)
    return gravest


def _region(image: Image, part: Segment, finding: Finding, mm_per_px: float | None) -> Region:
    """The part's bounding box in the frame."""
    x, y, width, height = cv2.boundingRect(part.contour)
    window = part.window
    left, top = max(0, round(window.left + x * window.step)), max(0, round(window.top + y * window.step))
    left, top = min(left, image.shape[1] - 1), min(top, image.shape[0] - 1)
    width = max(1, min(round(width * window.step), image.shape[1] - left))
    height = max(1, min(round(height * window.step), image.shape[0] - top))
    region = Region(x=left, y=top, width=width, height=height, score=finding.score, label=finding.label)
    if mm_per_px:
        return structs.replace(region, width_mm=round(width * mm_per_px, 2), height_mm=round(height * mm_per_px, 2))
    return region


def _gate_mask(image: Image, part: Segment) -> Image:
    """A band along the contour, whose sharpness shows the focus whatever the part's own surface."""
    mask = np.zeros((GATE_MASK, GATE_MASK), np.uint8)
    points = part.window.to_frame(part.contour[::4]) * GATE_MASK / image.shape[1::-1]
    cv2.polylines(mask, [points.astype(np.int32)], True, (255,), 2)
    return mask


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Labels) -> PartsJudge:
    """From a model file's contents. Raises ValueError if they do not fit together."""
    stored = msgspec.convert(settings, PartsSettings)
    if not isinstance(labels, Classes) or not 2 <= len(set(labels.names)) == len(labels.names) <= MAX_CLASSES:
        raise ValueError("its classes are out of range")
    if not labels.passing or not set(labels.passing) <= set(labels.names):
        raise ValueError("it expects a part that it was not taught")
    scene, main, count = stored.scene, stored.classifier, len(labels.names)
    if isinstance(main, PaperHyperparameters):
        if scene.segmenter != REGION_GROWING:
            raise ValueError("its way of finding parts is not the paper's")
        return PartsJudge(scene, load_paper_classifier(main, arrays, count), labels)
    needs_contour = not set(main.weights) <= set(SURFACE_FAMILIES)
    if scene.segmenter not in SEGMENTERS or (scene.segmenter == WHOLE_FRAME and needs_contour):
        raise ValueError("its way of finding parts is unknown")
    truncated = None
    if stored.truncated_classifier:
        own = {k.removeprefix(TRUNCATED_PREFIX): array for k, array in arrays.items() if k.startswith(TRUNCATED_PREFIX)}
        truncated = load_classifier(stored.truncated_classifier, own, count)
    return PartsJudge(scene, load_classifier(main, arrays, count), labels, truncated)
