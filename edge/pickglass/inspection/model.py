"""A loaded model: the one code path from pixels to a finding, for training, `inspect` and the station alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding, Region, invalid, reason_of, reviewed, worst
from pickglass.inspection import coverage, gate, kit
from pickglass.inspection.coverage import Coverage
from pickglass.inspection.model_file import Card
from pickglass.inspection.overlay import captioned
from pickglass.inspection.sighting import Sighting
from pickglass.inspection.streaks import streakiness
from pickglass.io.pictures import MAX_PIXELS, Image
from pickglass.labels import Flaws, Grades
from pickglass.vision.block_texture import BlockTexture

MIN_SIDE = 16  # px
# A station's millimetres per pixel over the model's. Shrinking loses nothing; enlarging cannot bring detail back.
SCALE_RANGE = (0.25, 1.15)
SAME_SCALE = 0.02  # closer than this, resampling would do more harm than the difference


class Judgement(NamedTuple):
    """A task's finding for one picture, before the picture gate and the coverage rule."""

    finding: Finding
    region: Image | None = None  # where the gate looks: a mask of any size, stretched over the picture. None: all of it
    coverage: Coverage = MappingProxyType({})  # what it judged, and what it left out
    blocks: BlockTexture | None = None  # if it has measured them, so that the coverage rule need not
    sightings: Callable[[], list[Sighting]] = list  # parts: lists the objects in view, for a station that follows them


class Judge(Protocol):
    """What a task supplies. Thread-safe. Pictures are C-contiguous, read-only, grey or BGR, at the taught scale."""

    @property
    def checks(self) -> frozenset[gate.Check]:
        """The gate's checks that apply."""

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement: ...

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from several views of one specimen, none invalid. Their order must not matter."""

    def draw(self, image: Image, canvas: Image) -> None:
        """Draws the evidence on `canvas`, a BGR copy of `image`."""


@runtime_checkable
class DrawsCoverage(Protocol):
    """A judge that also draws what it left out, and so must know how much of that the teaching explains."""

    def with_limits(self, limits: coverage.CoverageLimits) -> Judge: ...


@runtime_checkable
class MeasuresParts(Protocol):
    """A judge that measures in the picture as it was given, which may be finer than the taught scale."""

    def measuring_in(self, original: Image, mm_per_px: float | None) -> Judge: ...


@dataclass(frozen=True)
class Model:
    """A task's judge with its picture gate and coverage rule. `pickglass.load` makes one."""

    card: Card
    sha256: str
    judge: Judge
    mm_per_px: float | None  # of the pictures that it is given

    @property
    def task(self) -> str:
        return self.card.task

    def inspect(self, image: Image, *more_views: Image) -> Finding:
        """Judges a uint8 picture, grey or BGR. Several views of one specimen give one finding. Thread-safe."""
        if not more_views:
            return self._signed(self._judged(image))
        return self.combine([self._judged(view) for view in (image, *more_views)])

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from those of several views of one specimen."""
        gravest = worst(findings)
        if gravest.verdict == "invalid":
            return self._signed(gravest)
        combined = self.judge.combine(findings)
        lacks = [reason for reason in map(reason_of, findings) if reason and reason.code in coverage.CODES]
        return self._signed(reviewed(combined, min(lacks)) if lacks and self._needs_coverage(combined) else combined)

    def refuse(self, reason: Reason) -> Finding:
        """This model's `invalid` finding, for a picture that never reached it."""
        return self._signed(invalid(reason))

    def overlay(self, image: Image, finding: Finding, *, caption: bool = True) -> Image:
        """A BGR copy of the picture with the evidence and the verdict drawn on it."""
        image = _checked(image)
        scaled = self._at_taught_scale(image)
        canvas = np.asarray(cv2.cvtColor(scaled, cv2.COLOR_GRAY2BGR) if scaled.ndim == 2 else scaled.copy(), np.uint8)
        if finding.verdict != "invalid":
            judge = self.judge.with_limits(self.card.coverage) if isinstance(self.judge, DrawsCoverage) else self.judge
            self._measuring(judge, image).draw(scaled, canvas)
        if scaled is not image:
            canvas = np.asarray(cv2.resize(canvas, image.shape[1::-1]), np.uint8)
        return captioned(canvas, finding) if caption else canvas

    def at_scale(self, mm_per_px: float | None) -> "Model":
        """This model for a camera of that scale, or PickglassError if the optics are too far from the taught ones."""
        if mm_per_px is None:
            return self
        moved = replace(self, mm_per_px=mm_per_px)
        if not 0 < mm_per_px < math.inf:
            raise PickglassError(f"{mm_per_px} mm per pixel is no scale", "give a number above 0")
        if not SCALE_RANGE[0] <= moved._zoom <= SCALE_RANGE[1]:
            raise PickglassError(
                f"the model was taught for other optics: {self.card.mm_per_px:.4g} mm per pixel, not {mm_per_px:.4g}",
                "move the camera and calibrate again, or train on this camera's pictures",
            )
        return moved

    @property
    def _zoom(self) -> float:
        zoom = self.mm_per_px / self.card.mm_per_px if self.mm_per_px and self.card.mm_per_px else 1.0
        return 1.0 if math.isclose(zoom, 1, abs_tol=SAME_SCALE) else zoom

    def _at_taught_scale(self, image: Image) -> Image:
        zoom = self._zoom
        if zoom == 1:
            return image
        size = [max(MIN_SIDE, round(side * zoom)) for side in image.shape[1::-1]]
        # Both modes give the same pixels on every CPU.
        mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR_EXACT
        return np.asarray(cv2.resize(image, size, interpolation=mode), np.uint8)

    def _judged(self, image: Image) -> Finding:
        try:
            given = _checked(image)
        except PickglassError as error:
            return invalid(Reason("bad_picture", str(error)))
        image, zoom = self._at_taught_scale(given), self._zoom
        judge = self.judge if zoom == 1 else self._measuring(self.judge, given)
        finding, region, covered, blocks, _ = judge.judge(image, self.mm_per_px and self.mm_per_px / zoom)
        health = gate.measure(image, region)
        is_flawed = isinstance(self.card.labels, Flaws) and finding.verdict == "fail"
        if reason := gate.refusal(health, self.card.gate, lambda: streakiness(image, region), is_flawed=is_flawed):
            finding = invalid(reason)
        elif not all(map(math.isfinite, [finding.score or 0.0, *finding.measures.values()])):
            finding = invalid(Reason("inspection_failed", "the model gave no number for this picture; train it again"))
        elif self._needs_coverage(finding):
            covered = dict(covered)
            # A smaller view that fails does fail. A closer camera shows less cloth, but is no crop.
            if (area := covered.pop("area", None)) and finding.verdict != "fail":
                covered["area"] = area / min(zoom, 1) ** 2
            if lack := self._coverage.shortfall(image, region, covered, blocks):
                finding = reviewed(finding, lack)
        finding = kit.checked(finding, self.card.labels)
        regions = finding.regions if zoom == 1 else [_unzoomed(place, zoom, given) for place in finding.regions]
        return structs.replace(finding, regions=regions, health=health)

    def _measuring(self, judge: Judge, given: Image) -> Judge:
        return judge.measuring_in(given, self.mm_per_px) if isinstance(judge, MeasuresParts) else judge

    @cached_property
    def _coverage(self) -> coverage.CoverageCheck:
        return coverage.CoverageCheck(self.card.coverage)

    def _needs_coverage(self, finding: Finding) -> bool:
        """A defect or a wrong part fails whatever else was missed. A grade is of the whole, and may err either way."""
        return finding.verdict == "pass" or (isinstance(self.card.labels, Grades) and finding.verdict != "invalid")

    def _signed(self, finding: Finding) -> Finding:
        return structs.replace(finding, task=self.card.task, model=self.sha256)


def _checked(image: object) -> Image:
    remedy = "give a uint8 array, grey (height, width) or BGR (height, width, 3)"
    if not isinstance(image, np.ndarray):
        raise PickglassError(f"the picture is a {type(image).__name__}", remedy)
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PickglassError(f"the picture is {image.dtype} of shape {image.shape}", remedy)
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE or height * width > MAX_PIXELS:
        raise PickglassError(
            f"the picture is {width}x{height} px",
            f"give one of at least {MIN_SIDE} px a side and at most {MAX_PIXELS // 10**6} megapixels",
        )
    if image.shape[2:] == (4,):
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGRA2BGR), np.uint8)
    return np.ascontiguousarray(image[..., 0] if image.shape[2:] == (1,) else image)


def _unzoomed(region: Region, zoom: float, given: Image) -> Region:
    x, y = min(int(region.x / zoom), given.shape[1] - 1), min(int(region.y / zoom), given.shape[0] - 1)
    width = min(math.ceil(region.width / zoom), given.shape[1] - x)
    height = min(math.ceil(region.height / zoom), given.shape[0] - y)
    return structs.replace(region, x=x, y=y, width=width, height=height)
