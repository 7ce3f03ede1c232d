"""What a task supplies to a model, and what else some tasks' judges can do."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, runtime_checkable

from pickglass.codes import Reason
from pickglass.finding import Finding
from pickglass.inspection import coverage, gate
from pickglass.inspection.coverage import Coverage
from pickglass.inspection.sighting import Sighting
from pickglass.io.pictures import Image
from pickglass.vision.block_texture import BlockTexture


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
