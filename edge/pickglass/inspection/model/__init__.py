"""A loaded model: the one code path from pixels to a finding, for training, `inspect` and the station alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding, invalid, reason_of, reviewed, worst
from pickglass.inspection import coverage, lamps
from pickglass.inspection.coverage.cloth_span import ClothSpan
from pickglass.inspection.model.frames import (
    MIN_SIDE,
    SAME_SCALE,
    SCALE_RANGE,
    checked_image,
    view_of,
    zoom_between,
    zoomed,
)
from pickglass.inspection.model.inspector import Inspector, Reference
from pickglass.inspection.model.judges import DrawsCoverage, DrawsToScale, Judge, Judgement, SpecimenJudge
from pickglass.inspection.model_file import Card
from pickglass.inspection.overlay import captioned, spotlight
from pickglass.inspection.sighting import ObjectFinding
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image
from pickglass.labels import Grades

__all__ = ["MIN_SIDE", "SAME_SCALE", "SCALE_RANGE", "Judge", "Judgement", "Model", "checked_image"]


@dataclass(frozen=True)
class Model:
    """A task's judge with its picture gate and coverage rule. `pickglass.load` makes one."""

    card: Card = field(repr=False)
    sha256: str
    judge: Judge = field(repr=False)
    mm_per_px: float | None  # of the pictures that it is given
    reference: Reference | None = field(default=None, repr=False)
    content: bytes | None = field(default=None, repr=False, compare=False)  # its file, unless it is only to be run
    span: ClothSpan | None = None

    @property
    def task(self) -> str:
        return self.card.task

    @property
    def takes_reference(self) -> bool:
        """Whether it can grade against an unrubbed piece."""
        return isinstance(self.card.labels, Grades) and cast(SpecimenJudge, self.judge).takes_reference

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model's file, whole or not at all. What `at_scale` and the like add is no part of it."""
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
            return self._inspector.finding(frames)
        if len(frames) % count:
            return self.refuse(lamps.wrong_count(len(frames), count))
        return self.combine([self._inspector.finding(frames[k : k + count]) for k in range(0, len(frames), count)])

    def against(self, reference: Image | Sequence[Image]) -> "Model":
        """This model for specimens of an unrubbed piece, given as a picture, or as a frame under each lamp.

        If the piece cannot be judged, every finding is `invalid`. Raises PickglassError if the model takes none.
        """
        if not self.takes_reference:
            raise PickglassError("this model takes no unrubbed piece", "train a pilling model by the default method")
        frames = reference if isinstance(reference, list | tuple) else [cast(Image, reference)]
        return replace(self, reference=self._inspector.reference_to(frames))

    def inspect_objects(self, image: Image) -> tuple[Finding, list[ObjectFinding]]:
        """As `inspect`, and with a finding for each object in view. Only a parts model lists any."""
        objects: list[ObjectFinding] = []
        return self._inspector.finding([image], objects), objects

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """One finding from those of several views of one specimen."""
        gravest, inspector = worst(findings), self._inspector
        if gravest.verdict == "invalid":
            return inspector.signed(gravest)
        combined = inspector.judge.combine(findings)
        lacks = [reason for reason in map(reason_of, findings) if reason and reason.code in coverage.CODES]
        return inspector.signed(
            reviewed(combined, min(lacks)) if lacks and inspector.needs_coverage(combined) else combined
        )

    def refuse(self, reason: Reason) -> Finding:
        """This model's `invalid` finding, for a picture that never reached it."""
        return self._inspector.signed(invalid(reason))

    def overlay(self, image: Image, finding: Finding, *, caption: bool = True, others: Sequence[Image] = ()) -> Image:
        """A BGR copy of the picture with the evidence and the verdict drawn on it.

        A model of several lamps draws its evidence only if `others` begins with the view's other frames.
        """
        image, inspector = checked_image(image), self._inspector
        scaled = zoomed(image, inspector.zoom)
        canvas = np.asarray(cv2.cvtColor(scaled, cv2.COLOR_GRAY2BGR) if scaled.ndim == 2 else scaled.copy(), np.uint8)
        if finding.verdict != "invalid" and self.card.lamps > 1:
            frames = view_of([image, *others][: self.card.lamps], self.card.lamps, inspector.zoom)
            if not isinstance(frames, Reason):
                cast(SpecimenJudge, self.judge).draw_frames(frames, canvas)
        elif finding.verdict != "invalid":
            judge = self.judge.with_limits(self.card.coverage) if isinstance(self.judge, DrawsCoverage) else self.judge
            judge = judge.drawing_at(inspector.judged_scale) if isinstance(judge, DrawsToScale) else judge
            inspector.measuring(judge, image).draw(scaled, canvas)
        if scaled is not image:
            canvas = np.asarray(cv2.resize(canvas, image.shape[1::-1]), np.uint8)
        if finding.focus:
            spotlight(canvas, finding.focus)
        return captioned(canvas, finding) if caption else canvas

    def at_scale(self, mm_per_px: float | None) -> "Model":
        """This model for a camera of that scale, or PickglassError if the optics are too far from the taught ones."""
        if mm_per_px is None:
            return self
        if not 0 < mm_per_px < math.inf:
            raise PickglassError(f"{mm_per_px} mm per pixel is no scale", "give a number above 0")
        if not SCALE_RANGE[0] <= zoom_between(mm_per_px, self.card.mm_per_px) <= SCALE_RANGE[1]:
            raise PickglassError(
                f"the model was taught for other optics: {self.card.mm_per_px:.4g} mm per pixel, not {mm_per_px:.4g}",
                "move the camera and calibrate again, or train on this camera's pictures",
            )
        return replace(self, mm_per_px=mm_per_px)

    def over(self, span: ClothSpan | None) -> "Model":
        """This model for pictures in which only that span should be cloth."""
        return replace(self, span=span)

    @cached_property
    def _inspector(self) -> Inspector:
        return Inspector(self.card, self.sha256, self.judge, self.mm_per_px, self.reference, self.span)
