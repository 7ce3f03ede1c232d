"""Names the part in a picture, and says whether that can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import cv2
import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.codes import Reason
from pickglass.finding import Finding, Region, Verdict, invalid, reviewed, worst
from pickglass.inspection import gate
from pickglass.inspection.coverage import Aspect, colour_of
from pickglass.inspection.model import Judgement
from pickglass.inspection.model_file import Arrays
from pickglass.inspection.overlay import COLOURS, draw_tag
from pickglass.io.pictures import Image
from pickglass.labels import Classes, Labels
from pickglass.tasks.parts.classifier import Machine, Recipe, Table, open_machine
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.features import SURFACE_FAMILIES
from pickglass.tasks.parts.leftovers import Leftover, leftovers, readings
from pickglass.tasks.parts.naming import SURE
from pickglass.tasks.parts.outline import extent
from pickglass.tasks.parts.paper.classifier import PaperMachine, PaperRecipe, open_paper_machine
from pickglass.tasks.parts.segmentation import (
    FINDERS,
    REGION_GROWING,
    WHOLE_FRAME,
    Part,
    Thumbnail,
    locate,
    part_at,
    parts_in,
    thumbnail_of,
)

MOST_CLASSES = 250
MOST_PARTS = 12  # in one picture; each adds about the time of the first
LEAST_CONTRAST_SHARE = 0.3  # of the faintest taught part's contrast; anything fainter is not named
NO_PART = Reason("no_part", "no part in view; check the trigger's timing, and that the part stands out from the belt")
CUT = Reason("cut_part", "the part is cut by the frame's edge")
OTHER_SCALE = Reason("magnification", "these parts are told apart by size, and the picture is not of the taught size")
PIECE = "piece."  # before the names of the second machine's arrays
GATE_MASK = 96  # px a side


class Scene(Struct, frozen=True, forbid_unknown_fields=True):
    """What the taught pictures were like."""

    finder: str
    colour: bool  # false: colour is taken out of a picture
    frame: tuple[int, int] | None  # the shorter and longer side that a size in pixels holds for. None: any
    most_cut: Annotated[float, Meta(ge=0, le=1)]  # of the outline, on the frame's edge
    least_contrast: Annotated[float, Meta(ge=0, le=255)]
    least_span: Annotated[float, Meta(ge=0, le=10)]  # of a second part, over the frame's longer side


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    scene: Scene
    recipe: Recipe | PaperRecipe
    piece_recipe: Recipe | None = None


class Sighting(NamedTuple):
    """All that a verdict needs of a part, besides its features."""

    frame: tuple[int, int]
    cut: float
    contrast: float
    span: float


def sighting(image: Image, part: Part) -> Sighting:
    shorter, longer = sorted(image.shape[:2])
    return Sighting((shorter, longer), part.cut, part.contrast, part.window.width * part.window.step / longer)


class Account(NamedTuple):
    """All that is in a picture."""

    named: list[tuple[Part, Finding]]  # the most distinct parts, which decide the finding
    further: list[tuple[Part, Finding]]  # more parts that pass under the same name
    left_out: list[Leftover]


@dataclass(frozen=True)
class PartsJudge:
    scene: Scene
    machine: Machine | PaperMachine
    labels: Classes
    # Names the parts that the frame's edge cuts, if a few of the taught ones were: too few for `machine` to learn from.
    piece_machine: Machine | None = None

    @property
    def settings(self) -> Settings:
        return Settings(self.scene, self.machine.recipe, self.piece_machine.recipe if self.piece_machine else None)

    def arrays(self) -> Arrays:
        pieces = self.piece_machine.arrays() if self.piece_machine else {}
        return self.machine.arrays() | {PIECE + name: array for name, array in pieces.items()}

    @property
    def checks(self) -> frozenset[gate.Check]:
        return gate.ALL_CHECKS - {"blank"}

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        named, further, left_out = self._account(image)
        if not named:
            return Judgement(invalid(NO_PART))
        part, finding = named[0]
        colour: dict[Aspect, float] = {"colour": colour_of(image)} if self.scene.colour else {}
        if self.scene.finder == WHOLE_FRAME:
            return Judgement(finding, None, colour | {"area": image.shape[0] * image.shape[1], "hidden": 0.0})
        if len(named) > 1:
            finding = _agreed([finding for _, finding in named], "parts in view")
        regions = [_region(image, *pair, mm_per_px) for pair in named + further]
        measures = {}
        if mm_per_px:
            length, width = (round((side + 1) * part.window.step * mm_per_px, 2) for side in extent(part.chain))
            measures = {"length_mm": length, "width_mm": width}
        finding = structs.replace(finding, regions=regions, measures=measures)
        return Judgement(finding, _gate_mask(image, part), {**colour, **readings(left_out)})

    def verdict(self, features: Table, seen: Sighting) -> Finding:
        same_scale = self.scene.frame in (None, seen.frame)
        best, confidence, doubt = self._machine_for(seen.cut).name(features, self.labels.names, same_scale)
        label = self.labels.names[best]
        verdict: Verdict = "fail" if label not in self.labels.passing else "review" if doubt else "pass"
        if seen.cut > self.scene.most_cut:
            verdict, doubt, confidence = "review", CUT, min(confidence, SURE / 2)
        elif self.machine.needs_size and not same_scale:
            verdict, doubt, confidence = "review", OTHER_SCALE, min(confidence, SURE / 2)
        finding = Finding(verdict=verdict, label=label, score=round(confidence, 3))
        return reviewed(finding, doubt) if doubt and verdict == "review" else finding

    def combine(self, findings: Sequence[Finding]) -> Finding:
        return structs.replace(_agreed(findings, "views"), regions=[], measures={}, health={})

    def draw(self, image: Image, canvas: Image) -> None:
        scale = max(0.45, min(image.shape[:2]) / 800)
        named, further, left_out = self._account(image)
        for part, finding in named + further:
            text = f"{finding.label} {finding.score:.0%}"
            _mark(canvas, part.window.to_frame(part.chain), text, finding.verdict, scale)
        # Only the strongest of each kind, since a belt's clutter could fill the picture. Blur is no object.
        strongest = {leftover.kind: leftover for leftover in sorted(left_out, key=lambda one: one.strength)}
        for kind, strength, outline, window in strongest.values():
            if strength > 1 and kind != "blurred":
                _mark(canvas, window.to_frame(outline), f"not judged: {kind}", "review", scale)

    def _machine_for(self, cut: float) -> Machine | PaperMachine:
        return self.piece_machine if self.piece_machine and cut else self.machine

    def _account(self, image: Image) -> Account:
        scene = self.scene
        if scene.finder == WHOLE_FRAME:
            return Account(self._named(image, locate(image, WHOLE_FRAME, scene.colour)), [], [])
        thumbnail = thumbnail_of(image, scene.colour)
        named = self._named(image, parts_in(image, thumbnail, scene.finder, scene.least_span))
        if not named:
            return Account([], [], [])
        # In dim light the parts in view are fainter than any taught one, and so is whatever lies beside them.
        contrast = min(scene.least_contrast / LEAST_CONTRAST_SHARE, *(part.contrast for part, _ in named))
        left_out = leftovers(image, thumbnail, [part for part, _ in named], contrast, scene.least_span)
        if further := self._further(image, thumbnail, named, left_out):
            left_out = leftovers(image, thumbnail, [part for part, _ in named + further], contrast, scene.least_span)
        return Account(named, further, left_out)

    def _named(self, image: Image, parts: Sequence[Part]) -> list[tuple[Part, Finding]]:
        """The main part, then any other that lies wholly in view and is no speck."""
        parts = [part for part in parts if part.contrast >= self.scene.least_contrast]
        parts[1:] = [part for part in parts[1:] if not part.cut]
        named = [(p, self.verdict(self._machine_for(p.cut).measure(p), sighting(image, p))) for p in parts]
        # Beside a whole part, one that the edge cuts is not named, and so counts as left out.
        return named[1:] if len(named) > 1 and parts[0].cut and named[1][1].verdict != "review" else named

    def _further(
        self, image: Image, thumbnail: Thumbnail, named: Sequence[tuple[Part, Finding]], left_out: Sequence[Leftover]
    ) -> list[tuple[Part, Finding]]:
        """Those surplus objects that turn out to be more of the part that passed."""
        surplus = [one.outline for one in left_out if one.kind == "surplus" and one.strength > 1]
        if not surplus or any(finding.verdict != "pass" for _, finding in named):
            return []
        found = (part_at(image, thumbnail, self.scene.finder, one) for one in surplus[: MOST_PARTS - len(named)])
        pairs = self._named(image, [part for part in found if part and not part.cut])
        return [(part, f) for part, f in pairs if (f.verdict, f.label) == ("pass", named[0][1].label)]


def _mark(canvas: Image, outline: Floats, text: str, verdict: Verdict, scale: float) -> None:
    """Draws an outline, with a tag under it."""
    colour, points = COLOURS[verdict], outline.astype(np.int32)
    for ink, thickness in (((255, 255, 255), 5), (colour, 3)):
        cv2.polylines(canvas, [points], True, ink, round(thickness * scale), cv2.LINE_AA)
    draw_tag(canvas, text, (int(points[:, 0].min()), int(points[:, 1].max()) + round(6 * scale)), colour, scale)


def _agreed(findings: Sequence[Finding], what: str) -> Finding:
    """The gravest finding, and of those the least sure. Two names for what should be one part never pass."""
    verdict = worst(findings).verdict
    gravest = min((f for f in findings if f.verdict == verdict), key=lambda f: (f.score, f.label, f.reason or ""))
    labels = sorted({finding.label or "" for finding in findings})
    if verdict == "pass" and len(labels) > 1:
        mixed = Reason("mixed_parts", f"the {what} differ: {', '.join(labels)}")
        return reviewed(structs.replace(gravest, score=SURE / 2), mixed)
    return gravest


def _region(image: Image, part: Part, finding: Finding, mm_per_px: float | None) -> Region:
    x, y, width, height = cv2.boundingRect(part.chain)
    window = part.window
    left, top = max(0, round(window.left + x * window.step)), max(0, round(window.top + y * window.step))
    left, top = min(left, image.shape[1] - 1), min(top, image.shape[0] - 1)
    width = max(1, min(round(width * window.step), image.shape[1] - left))
    height = max(1, min(round(height * window.step), image.shape[0] - top))
    region = Region(x=left, y=top, width=width, height=height, score=finding.score, label=finding.label)
    if mm_per_px:
        return structs.replace(region, width_mm=round(width * mm_per_px, 2), height_mm=round(height * mm_per_px, 2))
    return region


def _gate_mask(image: Image, part: Part) -> Image:
    """A band along the outline, whose sharpness shows the focus whatever the part's own surface."""
    mask = np.zeros((GATE_MASK, GATE_MASK), np.uint8)
    points = part.window.to_frame(part.chain[::4]) * GATE_MASK / image.shape[1::-1]
    cv2.polylines(mask, [points.astype(np.int32)], True, (255,), 2)
    return mask


def open_judge(settings: dict[str, Any], arrays: Arrays, labels: Labels) -> PartsJudge:
    stored = msgspec.convert(settings, Settings)
    if not isinstance(labels, Classes) or not 2 <= len(set(labels.names)) == len(labels.names) <= MOST_CLASSES:
        raise ValueError("its classes are out of range")
    if not labels.passing or not set(labels.passing) <= set(labels.names):
        raise ValueError("it expects a part that it was not taught")
    scene, recipe, count = stored.scene, stored.recipe, len(labels.names)
    if isinstance(recipe, PaperRecipe):
        if scene.finder != REGION_GROWING:
            raise ValueError("its way of finding parts is not the paper's")
        return PartsJudge(scene, open_paper_machine(recipe, arrays, count), labels)
    if scene.finder not in FINDERS or (
        scene.finder == WHOLE_FRAME and not set(recipe.weights) <= set(SURFACE_FAMILIES)
    ):
        raise ValueError("its way of finding parts is unknown")
    pieces = {name.removeprefix(PIECE): array for name, array in arrays.items() if name.startswith(PIECE)}
    piece_machine = open_machine(stored.piece_recipe, pieces, count) if stored.piece_recipe else None
    return PartsJudge(scene, open_machine(recipe, arrays, count), labels, piece_machine)
