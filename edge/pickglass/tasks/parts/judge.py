"""Judges a picture of parts: segments them, classifies each, and looks for whatever else is in view."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import msgspec
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, Region, invalid, reviewed, worst
from pickglass.inspection import gate, tolerances
from pickglass.inspection.coverage import Aspect, CoverageLimits, colour_of
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.io.npz import under
from pickglass.io.pictures import Image
from pickglass.labels import Classes, Labels
from pickglass.tasks.parts.appearance import Gallery
from pickglass.tasks.parts.bands import BAND_FAMILIES, BAND_KINDS, band_features
from pickglass.tasks.parts.classifier import KernelRidgeClassifier, load_classifier
from pickglass.tasks.parts.damage import DamageCheck, load_damage_check
from pickglass.tasks.parts.dimensions import Gauge
from pickglass.tasks.parts.drawing import draw_objects
from pickglass.tasks.parts.features import SURFACE_FAMILIES, extract_features
from pickglass.tasks.parts.paper.classifier import PaperClassifier, PaperHyperparameters, load_paper_classifier
from pickglass.tasks.parts.prediction import CUT, MIN_CONFIDENCE, Prediction
from pickglass.tasks.parts.search import TOUCHING, NamedPart, ObjectsInView, find_objects
from pickglass.tasks.parts.segmentation import REGION_GROWING, SEGMENTERS, WHOLE_FRAME, Segment
from pickglass.tasks.parts.settings import MAX_CLASSES, MAX_PARTS, PartsSettings, Scene, frame_size
from pickglass.tasks.parts.sightings import sightings
from pickglass.tasks.parts.unclassified import coverage_readings
from pickglass.tasks.parts.verifier import Verifier, load_verifier
from pickglass.vision.boxes import Box, region_of

OVERRULED_CONFIDENCE = MIN_CONFIDENCE / 2  # the most that a part keeps when a rule sends it to review
# The confidence that a part needs if it was cut from a blob of several, which alters its outline. In scenes composed
# from the real belt, 4 of 187 such parts were misnamed, at up to 0.7, and none of 107 others.
SURE_PIECE = 0.75
GATE_MASK = 96  # px a side
# Before the stored names of the arrays of `truncated_classifier`, `verifier`, `band_verifier` and `damage_check`.
PREFIXES = TRUNCATED_PREFIX, VERIFIER_PREFIX, BAND_PREFIX, DAMAGE_PREFIX = "piece.", "verifier.", "bands.", "damage."

NO_PART = Reason("no_part", "no part in view; check the trigger's timing, and that the part stands out from the belt")
OTHER_SCALE = Reason("magnification", "these parts are told apart by size, and the picture is not of the taught size")
TOO_MANY = Reason("too_many_parts", f"more than {MAX_PARTS} parts in view; show fewer at a time")


@dataclass(frozen=True)
class PartsJudge:
    """The parts task's `Judge`, for both methods."""

    scene: Scene
    classifier: KernelRidgeClassifier | PaperClassifier
    labels: Classes
    # Names the parts that the frame's edge cuts, if a few taught ones were cut: too few for `classifier` to learn from.
    truncated_classifier: KernelRidgeClassifier | None = None
    verifier: Verifier | None = None
    band_verifier: Verifier | None = None  # of a surface
    damage_check: DamageCheck | None = None
    limits: CoverageLimits = field(default_factory=CoverageLimits)  # for drawing only
    gauge: Gauge | None = None  # None: parts are measured in the picture that is judged

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding, the region for the picture gate, and the readings for the coverage rule."""
        parts, unclassified, too_many = self._objects_in(image)
        if not parts:
            return Judgement(invalid(NO_PART))
        part, findings = parts[0].segment, self._findings(image, parts, mm_per_px)
        counts = dict(sorted(Counter(finding.label or "" for finding in findings).items()))
        finding = structs.replace(self._merged(findings, "parts in view"), counts=counts)
        if finding.code == "mixed_parts" and self.scene.segmenter == REGION_GROWING:
            # The paper names the one region that it grows. The others were found by their edges.
            finding = structs.replace(finding, label=findings[0].label)
        colour: dict[Aspect, float] = {"colour": colour_of(image)} if self.scene.colour else {}
        if self.scene.segmenter == WHOLE_FRAME:
            # Reporting `hidden` asks for the coverage checks of cloth.
            return Judgement(finding, None, colour | {"area": image.shape[0] * image.shape[1], "hidden": 0.0})
        if too_many:
            finding = reviewed(structs.replace(finding, score=OVERRULED_CONFIDENCE, counts={}), TOO_MANY)
        # A model of format 1 gives the measures of the most salient part, and not of the one that decides.
        measures = (finding if self.scene.step else findings[0]).measures
        finding = structs.replace(finding, regions=[one for own in findings for one in own.regions], measures=measures)
        listed = partial(sightings, image, self.scene, [one.segment for one in parts], findings, unclassified)
        return Judgement(finding, _gate_mask(image, part), {**colour, **coverage_readings(unclassified)}, None, listed)

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from several views of one part."""
        return structs.replace(self._merged(findings, "views"), regions=[], measures={}, health={})

    def draw(self, image: Image, canvas: Image) -> None:
        """Draws what is in the picture on a BGR canvas of the same size."""
        parts, unclassified, _ = self._objects_in(image)
        named = list(zip([part.segment for part in parts], self._findings(image, parts, None), strict=True))
        draw_objects(canvas, named, unclassified, self.limits)

    def with_limits(self, limits: CoverageLimits) -> "PartsJudge":
        """A judge that draws only those objects which the coverage rule stops."""
        return replace(self, limits=limits)

    def measuring_in(self, original: Image, mm_per_px: float | None) -> "PartsJudge":
        """A judge for one picture, that measures in it as it was before it was brought to the taught scale."""
        return replace(self, gauge=Gauge(original, mm_per_px))

    @property
    def checks(self) -> frozenset[gate.Check]:
        """The picture gate's checks that apply. A belt may well be blank."""
        return gate.ALL_CHECKS - {"blank"}

    @property
    def settings(self) -> PartsSettings:
        """The settings of the model file."""
        truncated = self.truncated_classifier.hyperparameters if self.truncated_classifier else None
        extras: Any = (extra and extra.settings for extra in (self.verifier, self.band_verifier, self.damage_check))
        return PartsSettings(self.scene, self.classifier.hyperparameters, truncated, *extras)

    def arrays(self) -> Arrays:
        """The arrays of the model file."""
        arrays = self.classifier.arrays()
        extras = self.truncated_classifier, self.verifier, self.band_verifier, self.damage_check
        for prefix, extra in zip(PREFIXES, extras, strict=True):
            arrays |= {prefix + name: array for name, array in extra.arrays().items()} if extra else {}
        return arrays

    @property
    def gallery(self) -> Gallery | None:
        """Of the family `appearance`, if it names parts by that."""
        return self.classifier.gallery if isinstance(self.classifier, KernelRidgeClassifier) else None

    def classifier_for(self, truncation: float) -> KernelRidgeClassifier | PaperClassifier:
        """The classifier that names a part which is cut so far."""
        return self.truncated_classifier if self.truncated_classifier and truncation else self.classifier

    def _objects_in(self, image: Image) -> ObjectsInView:
        same_scale = self.scene.frame in (None, frame_size(image))
        return find_objects(image, self.scene, partial(self._predict, same_scale))

    def _predict(self, same_scale: bool, part: Segment) -> Prediction:
        classifier = self.classifier_for(part.truncation)
        features = classifier.extract(part)
        prediction = classifier.predict(features, self.labels.names, same_scale)
        best, overruled = prediction.class_index, min(prediction.confidence, OVERRULED_CONFIDENCE)
        if part.truncation > self.scene.max_truncation:
            return Prediction(best, overruled, CUT)
        if self.classifier.uses_size and not same_scale:
            return Prediction(best, overruled, OTHER_SCALE)
        if self.verifier and not prediction.rejection:
            lacking = extract_features(
                part, [family for family in self.verifier.whitenings if family not in features], self.gallery
            )
            rows = {family: vector[None] for family, vector in {**features, **lacking}.items()}
            prediction = self.verifier.checked(prediction, rows, [part.truncation > 0], self.labels.names)
        if self.band_verifier and not prediction.rejection:
            prediction = self.band_verifier.checked(prediction, band_features(part), BAND_KINDS, self.labels.names)
        return prediction

    def _findings(self, image: Image, parts: Sequence[NamedPart], mm_per_px: float | None) -> list[Finding]:
        """Each part's own finding, with its regions and measures. On a moving belt, it becomes that part's result."""
        gauge, findings = self.gauge or Gauge(image, mm_per_px), []
        for part in parts:
            finding = self._finding(part.prediction)
            if part.segment.touches_another and finding.verdict == "pass" and part.prediction.confidence < SURE_PIECE:
                finding = reviewed(finding, TOUCHING)
            finding = gauge.checked(image, part.segment, finding, self.scene, self.labels)
            if self.scene.segmenter != WHOLE_FRAME:
                finding = structs.replace(finding, regions=[_region(image, part.segment, finding, mm_per_px)])
            if self.damage_check:
                finding = self.damage_check.checked(
                    image, part.segment, part.prediction, finding, len(parts), mm_per_px
                )
            findings.append(finding)
        return findings

    def _finding(self, prediction: Prediction) -> Finding:
        """One part's name, confidence and verdict."""
        best, confidence, reason, _ = prediction
        label = self.labels.names[best]
        finding = Finding(verdict="pass", label=label, score=round(confidence, 3))
        if label not in self.labels.passing and reason not in (CUT, OTHER_SCALE):
            return structs.replace(finding, verdict="fail")
        return reviewed(finding, reason) if reason else finding

    def _merged(self, findings: Sequence[Finding], what: str) -> Finding:
        """The gravest finding, and of those the least confident. Two names pass together only in a kit."""
        verdict = worst(findings).verdict
        gravest = min((f for f in findings if f.verdict == verdict), key=lambda f: (f.score, f.label, f.reason or ""))
        labels = sorted({finding.label or "" for finding in findings})
        if verdict == "pass" and len(labels) > 1 and not self.labels.kit:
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
    region = region_of(Box(left, top, width, height), finding.score or 0.0, finding.label or "", mm_per_px)
    return structs.replace(region, measures=finding.measures) if mm_per_px else region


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
    if labels.kit and (set(labels.kit) != set(labels.passing) or min(labels.kit.values()) < 1):
        raise ValueError("its kit is out of range")
    if not tolerances.are_sound(labels.tolerances, labels.names):
        raise ValueError("its tolerances are out of range")
    scene, main, count = stored.scene, stored.classifier, len(labels.names)
    shared = (
        {"gallery": arrays["gallery"]} if "appearance" in getattr(main, "weights", ()) and "gallery" in arrays else {}
    )
    verifier = (
        load_verifier(stored.verifier, {**under(VERIFIER_PREFIX, arrays), **shared}, count) if stored.verifier else None
    )
    if isinstance(main, PaperHyperparameters):
        if scene.segmenter != REGION_GROWING:
            raise ValueError("its way of finding parts is not the paper's")
        return PartsJudge(scene, load_paper_classifier(main, arrays, count), labels, None, verifier)
    needs_contour = not {*main.weights, *(verifier.whitenings if verifier else ())} <= set(SURFACE_FAMILIES)
    if scene.segmenter not in SEGMENTERS or (scene.segmenter == WHOLE_FRAME and needs_contour):
        raise ValueError("its way of finding parts is unknown")
    truncated = None
    if stored.truncated_classifier:
        truncated = load_classifier(stored.truncated_classifier, under(TRUNCATED_PREFIX, arrays), count)
    bands = load_verifier(stored.band_verifier, under(BAND_PREFIX, arrays), count) if stored.band_verifier else None
    if bands and (scene.segmenter != WHOLE_FRAME or not set(bands.whitenings) <= set(BAND_FAMILIES)):
        raise ValueError("its verifier is out of range")
    damage = load_damage_check(stored.damage, under(DAMAGE_PREFIX, arrays), labels.names) if stored.damage else None
    return PartsJudge(scene, load_classifier(main, arrays, count), labels, truncated, verifier, bands, damage)
