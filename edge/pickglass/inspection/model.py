"""A loaded model: the one code path from pixels to a finding, for training, `inspect` and the station alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol, cast, runtime_checkable

import cv2
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding, Region, invalid, reason_of, reviewed, worst
from pickglass.inspection import coverage, gate, kit, lamps, other_cloth
from pickglass.inspection.coverage import Coverage
from pickglass.inspection.coverage.magnification import Spectrum
from pickglass.inspection.model_file import Card
from pickglass.inspection.overlay import captioned, spotlight
from pickglass.inspection.ratio_images import in_fixed_order
from pickglass.inspection.sighting import ObjectFinding, Sighting, object_findings
from pickglass.inspection.streaks import streakiness
from pickglass.io.files import write_whole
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


class SpecimenJudge(Judge, Protocol):
    """A judge of grades. Its views may have a frame under each of several lamps, and an unrubbed piece beside them."""

    @property
    def takes_reference(self) -> bool: ...

    def judge_frames(self, frames: Sequence[Image], mm_per_px: float | None) -> Judgement: ...

    def draw_frames(self, frames: Sequence[Image], canvas: Image) -> None: ...

    def against(self, frames: Sequence[Image]) -> "SpecimenJudge | Reason":
        """This judge for specimens of that unrubbed piece, or why there is none."""


@runtime_checkable
class DrawsCoverage(Protocol):
    """A judge that also draws what it left out, and so must know how much of that the teaching explains."""

    def with_limits(self, limits: coverage.CoverageLimits) -> Judge: ...


@runtime_checkable
class DrawsToScale(Protocol):
    """A judge whose verdicts, and so its drawing, depend on sizes in millimetres."""

    def drawing_at(self, mm_per_px: float | None) -> Judge: ...


@runtime_checkable
class FillsMask(Protocol):
    """A judge with a mask that the picture gate and the coverage rule were not taught with."""

    def filled(self, image: Image) -> Image:
        """The picture with cloth in place of whatever is under that mask."""


@runtime_checkable
class MeasuresParts(Protocol):
    """A judge that measures in the picture as it was given, which may be finer than the taught scale."""

    def measuring_in(self, original: Image, mm_per_px: float | None) -> Judge: ...


class Reference(NamedTuple):
    """What an unrubbed piece puts in place of a model's own parts, unless it has a fault."""

    judge: Judge
    gate: gate.GateLimits
    coverage: coverage.CoverageLimits
    weave: Spectrum | None = None
    fault: Reason | None = None


@dataclass(frozen=True)
class Model:
    """A task's judge with its picture gate and coverage rule. `pickglass.load` makes one."""

    card: Card
    sha256: str
    judge: Judge
    mm_per_px: float | None  # of the pictures that it is given
    reference: Reference | None = None
    content: bytes | None = field(default=None, repr=False, compare=False)  # its file, unless it is only to be run

    @property
    def task(self) -> str:
        return self.card.task

    @property
    def takes_reference(self) -> bool:
        """Whether it can grade against an unrubbed piece."""
        return isinstance(self.card.labels, Grades) and cast(SpecimenJudge, self.judge).takes_reference

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model's file, whole or not at all. What `at_scale` and `against` add is no part of it."""
        if self.content is None:
            raise PickglassError("this model was loaded without its file's bytes", "open it with `pickglass.load`")
        write_whole(Path(path), self.content)

    def inspect(self, image: Image, *more_views: Image, reference: Image | Sequence[Image] | None = None) -> Finding:
        """Judges a uint8 picture, grey or BGR. Several views of one specimen give one finding. Thread-safe.

        A model of several lamps takes a frame under each for every view. `reference` is as for `against`.
        """
        if reference is not None:
            return self.against(reference).inspect(image, *more_views)
        frames, count = (image, *more_views), self.card.lamps
        if len(frames) == count:
            return self._signed(self._judged(frames))
        if len(frames) % count:
            return self.refuse(lamps.wrong_count(len(frames), count))
        return self.combine([self._judged(frames[first : first + count]) for first in range(0, len(frames), count)])

    def against(self, reference: Image | Sequence[Image]) -> "Model":
        """This model for specimens of an unrubbed piece, given as a picture, or as a frame under each lamp.

        If the piece cannot be judged, every finding is `invalid`. Raises PickglassError if the model takes none.
        """
        if not self.takes_reference:
            raise PickglassError("this model takes no unrubbed piece", "train a pilling model by the default method")
        found = self._reference(reference if isinstance(reference, list | tuple) else [cast(Image, reference)])
        if isinstance(found, Reason):
            found = self._parts._replace(fault=Reason("bad_reference", f"the unrubbed piece is unfit: {found.text}"))
        return replace(self, reference=found)

    def inspect_objects(self, image: Image) -> tuple[Finding, list[ObjectFinding]]:
        """As `inspect`, and with a finding for each object in view. Only a parts model lists any."""
        objects: list[ObjectFinding] = []
        return self._signed(self._judged([image], objects)), objects

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from those of several views of one specimen."""
        gravest = worst(findings)
        if gravest.verdict == "invalid":
            return self._signed(gravest)
        combined = self._parts.judge.combine(findings)
        lacks = [reason for reason in map(reason_of, findings) if reason and reason.code in coverage.CODES]
        return self._signed(reviewed(combined, min(lacks)) if lacks and self._needs_coverage(combined) else combined)

    def refuse(self, reason: Reason) -> Finding:
        """This model's `invalid` finding, for a picture that never reached it."""
        return self._signed(invalid(reason))

    def overlay(self, image: Image, finding: Finding, *, caption: bool = True, others: Sequence[Image] = ()) -> Image:
        """A BGR copy of the picture with the evidence and the verdict drawn on it.

        A model of several lamps draws its evidence only if `others` begins with the view's other frames.
        """
        image = checked_image(image)
        scaled = self._at_taught_scale(image)
        canvas = np.asarray(cv2.cvtColor(scaled, cv2.COLOR_GRAY2BGR) if scaled.ndim == 2 else scaled.copy(), np.uint8)
        if finding.verdict != "invalid" and self.card.lamps > 1:
            frames = self._view([image, *others][: self.card.lamps])
            if not isinstance(frames, Reason):
                cast(SpecimenJudge, self.judge).draw_frames(frames, canvas)
        elif finding.verdict != "invalid":
            judge = self.judge.with_limits(self.card.coverage) if isinstance(self.judge, DrawsCoverage) else self.judge
            judge = judge.drawing_at(self._judged_scale) if isinstance(judge, DrawsToScale) else judge
            self._measuring(judge, image).draw(scaled, canvas)
        if scaled is not image:
            canvas = np.asarray(cv2.resize(canvas, image.shape[1::-1]), np.uint8)
        if finding.focus:
            spotlight(canvas, finding.focus)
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

    @property
    def _judged_scale(self) -> float | None:
        """The millimetres per pixel of the pictures that the judge gets."""
        return self.mm_per_px and self.mm_per_px / self._zoom

    def _at_taught_scale(self, image: Image) -> Image:
        zoom = self._zoom
        if zoom == 1:
            return image
        size = [max(MIN_SIDE, round(side * zoom)) for side in image.shape[1::-1]]
        # Both modes give the same pixels on every CPU.
        mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR_EXACT
        return np.asarray(cv2.resize(image, size, interpolation=mode), np.uint8)

    def _view(self, given: Sequence[Image]) -> Sequence[Image] | Reason:
        """The frames of one view as a judge takes them, or what is wrong with them."""
        if len(given) != self.card.lamps:
            return lamps.wrong_count(len(given), self.card.lamps)
        try:
            frames = in_fixed_order([self._at_taught_scale(checked_image(image)) for image in given])
        except PickglassError as error:
            return Reason("bad_picture", str(error))
        return lamps.lamp_fault(frames) or frames

    def _judgement(self, judge: Judge, frames: Sequence[Image]) -> Judgement:
        if len(frames) == 1:
            return judge.judge(frames[0], self._judged_scale)
        return cast(SpecimenJudge, judge).judge_frames(frames, self._judged_scale)

    def _reference(self, given: Sequence[Image]) -> Reference | Reason:
        frames = self._view(given)
        if isinstance(frames, Reason):
            return frames
        judge = cast(SpecimenJudge, self.judge).against(frames)
        if isinstance(judge, Reason):
            return judge
        _, region, covered, blocks, _ = self._judgement(self.judge, frames)
        healths, limits = [gate.measure(frame, region) for frame in frames], other_cloth.for_any_pattern(self.card.gate)
        for health in healths:
            if (reason := gate.refusal(health, limits)) and not other_cloth.may_be_sharp(reason, health):
                return reason
        least = {name: min(health[name] for health in healths) for name in healths[0]}
        readings = coverage.read(frames[0], region, covered, [], blocks).coverage
        own_gate = other_cloth.gate_like(least, self._taught.gate)
        own_coverage = other_cloth.coverage_like(readings, self._taught.coverage)
        return Reference(judge, own_gate, own_coverage, other_cloth.weave_of(frames[0], region))

    def _gated(self, frame: Image, health: gate.Health, judgement: Judgement) -> Finding:
        """The judge's finding, unless the picture gate refuses the frame, or takes it for another cloth."""
        finding, region, card = judgement.finding, judgement.region, self.card
        is_flawed = isinstance(card.labels, Flaws) and finding.verdict == "fail"
        reason = gate.refusal(health, self._parts.gate, lambda: streakiness(frame, region), is_flawed=is_flawed)
        if reason is None:
            return finding
        if isinstance(card.labels, Grades) and finding.verdict != "invalid" and not self.reference:
            is_general = card.articles > 1 or card.lamps > 1
            if other_cloth.is_sharp(reason, health):
                return finding if is_general else reviewed(finding, other_cloth.SHARP)
            if is_general and other_cloth.may_be_sharp(reason, health):
                return reviewed(finding, other_cloth.SOFT)
        return invalid(reason)

    def _judged(self, given: Sequence[Image], objects: list[ObjectFinding] | None = None) -> Finding:
        frames = self._parts.fault or self._view(given)
        if isinstance(frames, Reason):
            return invalid(frames)
        image, zoom = frames[0], self._zoom
        judge = self._parts.judge if zoom == 1 else self._measuring(self._parts.judge, checked_image(given[0]))
        finding, region, covered, blocks, _ = judgement = self._judgement(judge, frames)
        if fill := self._fill_mask:
            frames = [image := fill(image)]
        healths = [gate.measure(frame, region) for frame in frames]
        gated = [self._gated(frame, health, judgement) for frame, health in zip(frames, healths, strict=True)]
        finding = gated[0] if len(gated) == 1 else other_cloth.of_all_frames(finding, gated)
        if not all(map(math.isfinite, [finding.score or 0.0, *finding.measures.values()])):
            finding = invalid(Reason("inspection_failed", "the model gave no number for this picture; train it again"))
        elif self._needs_coverage(finding):
            covered = dict(covered)
            # A smaller view that fails does fail. A closer camera shows less cloth, but is no crop.
            if (area := covered.pop("area", None)) and finding.verdict != "fail":
                covered["area"] = area / min(zoom, 1) ** 2
            if lack := self._coverage.shortfall(image, region, covered, blocks):
                finding = reviewed(finding, lack)
        if self.reference and finding.verdict == "pass":
            is_same = other_cloth.is_same_weave(other_cloth.weave_of(image, region), self.reference.weave)
            finding = finding if is_same else reviewed(finding, other_cloth.OTHER_REFERENCE)
        finding = kit.checked(finding, self.card.labels)

        def finished(own: Finding) -> Finding:
            regions = own.regions if zoom == 1 else [_unzoomed(place, zoom, given[0]) for place in own.regions]
            return structs.replace(own, regions=regions, health=healths[0])

        if objects is not None:
            shortfall = partial(self._coverage.shortfall, image, None, blocks=None)
            found = object_findings(judgement.sightings(), finding, judgement.coverage, shortfall)
            objects += [one._replace(finding=self._signed(finished(one.finding))) for one in found]
        return finished(finding)

    def _measuring(self, judge: Judge, given: Image) -> Judge:
        return judge.measuring_in(given, self.mm_per_px) if isinstance(judge, MeasuresParts) else judge

    @cached_property
    def _fill_mask(self) -> Callable[[Image], Image] | None:
        return self.judge.filled if isinstance(self.judge, FillsMask) else None

    @cached_property
    def _parts(self) -> Reference:
        return self.reference or self._taught

    @cached_property
    def _taught(self) -> Reference:
        limits, covered = self.card.gate, self.card.coverage
        if self.card.lamps > 1:  # their ratios cancel a pattern
            limits, covered = other_cloth.for_any_pattern(limits), other_cloth.coverage_for_any_pattern(covered)
        return Reference(self.judge, limits, covered)

    @cached_property
    def _coverage(self) -> coverage.CoverageCheck:
        return coverage.CoverageCheck(self._parts.coverage)

    def _needs_coverage(self, finding: Finding) -> bool:
        """A defect or a wrong part fails whatever else was missed. A grade is of the whole, and may err either way."""
        return finding.verdict == "pass" or (isinstance(self.card.labels, Grades) and finding.verdict != "invalid")

    def _signed(self, finding: Finding) -> Finding:
        return structs.replace(finding, task=self.card.task, model=self.sha256)


def checked_image(image: object) -> Image:
    """A caller's array as a contiguous grey or BGR picture. Raises PickglassError if it is none."""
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
