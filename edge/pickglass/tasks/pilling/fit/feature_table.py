"""The features of every training picture, for each detector and threshold. All folds share it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeGuard, get_args

import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.inspection.lamps import lamp_fault
from pickglass.inspection.ratio_images import in_fixed_order
from pickglass.tasks.pilling import features
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.detectors import NETWORK_CUES, PAPER_CUES, TEMPLATE_CUES, Cell, Cue, PillDetector
from pickglass.tasks.pilling.fit.templates import PillLook, Sightings, learn_look, sightings
from pickglass.tasks.pilling.judge import feature_extractor
from pickglass.tasks.pilling.paper import features as paper_features
from pickglass.tasks.pilling.pyramid import ClothPyramid, cloth_pyramid
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Sample, article_count, is_of_many_cloths

CELL_SIZES: tuple[Cell, ...] = get_args(Cell)
# A cell size is tried if it gives between so many cells across the cloth; both were set by trial. With fewer, a pill
# would be a good part of the specimen. With more, a single fibre would count as a pill.
MIN_CELLS_ACROSS, MAX_CELLS_ACROSS = 48, 900
MIN_CLOTH_SIDE = 32  # px
GENERAL_ARTICLES = 3
SURVEYED = 40  # pictures, spread over the data set, that settle the segmentation and the templates


class PictureFeatures(NamedTuple):
    """What every detector measures in some pictures."""

    features: Ints  # (detector, threshold, feature, picture)
    textures: dict[int, Ints]  # by cell size: (feature, picture)
    cloth_cells: dict[int, list[int]]  # by cell size


class PillingFeatureTable(NamedTuple):
    """The pictures that show enough cloth, and all that training needs of them."""

    samples: list[Sample]
    rows: Indices  # their indices in the data set
    detectors: list[PillDetector]
    thresholds: tuple[int, ...]
    look: PillLook
    specimens: PictureFeatures
    references: PictureFeatures | None  # the unrubbed pieces
    reference_of: Indices  # each picture's place among those, or -1
    fills_frame: NDArray[np.bool_]
    is_unsegmented: bool
    notes: list[str]  # for the user, on the pictures that were left out

    @property
    def is_general(self) -> bool:
        """Whether a cue must above all carry over to other cloth."""
        return bool(self.samples[0].other_lamps) or article_count(self.samples) >= GENERAL_ARTICLES


class _PictureRow(NamedTuple):
    features: dict[int, Ints]  # by cell size: (detector, threshold, feature)
    textures: dict[int, list[int]]
    cloth_cells: dict[int, int]
    fills_frame: bool


def build_feature_table(samples: Sequence[Sample], paper: bool) -> PillingFeatureTable:
    """Of every detector whose cell size suits most pictures. Raises PickglassError if none has cloth."""
    surveyed = samples[:: -(-len(samples) // SURVEYED)]
    filled = sum(each(_fills_frame, surveyed, "finding the cloth")) if is_of_many_cloths(samples) else 0
    is_unsegmented = 2 * filled > len(surveyed)
    look = PillLook({}, 2 * CELL_SIZES[-1]) if paper else _look(surveyed, is_unsegmented)
    cues = [cue for cue in get_args(Cue) if (cue in PAPER_CUES) == paper]
    passes: tuple[Literal[1, 2], ...] = 1, 2
    every = [PillDetector(cue, cell, own) for cell in CELL_SIZES for own in passes for cue in cues]
    return tabulated(samples, [one for one in every if _suits(one, look)], look, is_unsegmented)


def tabulated(
    samples: Sequence[Sample], tried: Sequence[PillDetector], look: PillLook, is_unsegmented: bool
) -> PillingFeatureTable:
    """The same for some detectors of one method, once the look of a pill is known."""
    paper = tried[0].is_paper
    thresholds = paper_features.THRESHOLDS if paper else features.THRESHOLDS

    def detectors(cell: int) -> list[PillDetector]:
        return [one for one in tried if one.cell == cell]

    def measure(sample: Sample) -> _PictureRow | str:
        """The picture's row, or a note on why it has none."""
        pyramid = _pyramid(sample, is_unsegmented)
        if isinstance(pyramid, str):
            return pyramid
        extractor, row = (
            feature_extractor(pyramid, paper, look.templates),
            _PictureRow({}, {}, {}, pyramid.cloth.mask is None),
        )
        for cell in filter(detectors, _cell_sizes(pyramid.side)):
            statistics = [extractor.measure(one, thresholds) for one in detectors(cell)]
            row.features[cell] = np.array([own.features for own in statistics])
            row.textures[cell], row.cloth_cells[cell] = pyramid.texture(cell), statistics[0].cloth_cells
        return row

    unrubbed = {
        s.reference: replace(s, path=s.reference[0], other_lamps=s.reference[1:]) for s in samples if s.reference
    }
    measured = each(measure, [*samples, *unrubbed.values()], "looking for pills")
    measured, references = measured[: len(samples)], dict(zip(unrubbed, measured[len(samples) :], strict=True))
    counts = {cell: sum(cell in row.features for row in measured if not isinstance(row, str)) for cell in CELL_SIZES}
    if not any(counts.values()):
        raise PickglassError("no picture shows enough cloth", "photograph the specimens sharply, at least 64 px across")
    cells = [cell for cell in CELL_SIZES if counts[cell] == max(counts.values())]
    notes: list[str] = []

    def usable(row: _PictureRow | str, path: Path) -> TypeGuard[_PictureRow]:
        if not isinstance(row, str) and all(cell in row.features for cell in cells):
            return True
        odd = f"Left out {path}, which shows far more or far less cloth than the others."
        notes.append(row if isinstance(row, str) else odd)
        return False

    kept = {index: row for index, row in enumerate(measured) if usable(row, samples[index].path)}
    pieces = {paths: row for paths, row in references.items() if usable(row, paths[0])}
    place_of = {paths: place for place, paths in enumerate(pieces)}
    return PillingFeatureTable(
        samples=[samples[index] for index in kept],
        rows=np.array(list(kept)),
        detectors=[detector for cell in cells for detector in detectors(cell)],
        thresholds=thresholds,
        look=look,
        specimens=_stacked(list(kept.values()), cells),
        references=_stacked(list(pieces.values()), cells) if pieces else None,
        reference_of=np.array([place_of.get(samples[index].reference, -1) for index in kept]),
        fills_frame=np.array([row.fills_frame for row in kept.values()]),
        is_unsegmented=is_unsegmented,
        notes=notes,
    )


def _suits(detector: PillDetector, look: PillLook) -> bool:
    if detector.cue in NETWORK_CUES:
        return detector.passes == 2
    return detector.cue not in TEMPLATE_CUES or (detector.cell, detector.passes) in look.templates


def _stacked(rows: Sequence[_PictureRow], cells: Sequence[int]) -> PictureFeatures:
    return PictureFeatures(
        np.stack([np.concatenate([row.features[cell] for cell in cells]) for row in rows], -1),
        {cell: np.array([row.textures[cell] for row in rows], np.int32).T for cell in cells},
        {cell: [row.cloth_cells[cell] for row in rows] for cell in cells},
    )


def _pyramid(sample: Sample, is_unsegmented: bool) -> ClothPyramid | str:
    """The sample's cloth, or a note on why it has none."""
    try:
        frames = in_fixed_order(sample.read_frames())
    except PickglassError as error:
        return f"Left out: {error}."
    if reason := lamp_fault(frames):
        return f"Left out {sample.path}: {reason.text}."
    return cloth_pyramid(frames, is_unsegmented) or f"Left out {sample.path}, which shows no cloth."


def _fills_frame(sample: Sample) -> bool:
    """Whether no ground shows around the cloth. What is cut from a pattern reaches the edge, as no disc does."""
    pyramid = _pyramid(sample, False)
    return not isinstance(pyramid, str) and (pyramid.cloth.mask is None or pyramid.cloth.cut_off)


def _look(samples: Sequence[Sample], is_unsegmented: bool) -> PillLook:
    def survey(sample: Sample) -> dict[Cell, Sightings]:
        pyramid = _pyramid(sample, is_unsegmented)
        if isinstance(pyramid, str):
            return {}
        extractor = features.ResponseFeatures(pyramid)
        return {cell: sightings(extractor, cell) for cell in _cell_sizes(pyramid.side)}

    return learn_look(each(survey, samples, "learning the look of a pill"))


def _cell_sizes(side: int) -> list[Cell]:
    """Those that suit cloth whose shorter side is `side` px. The smallest and largest also serve beyond their range."""
    return [
        cell
        for cell in CELL_SIZES
        if side >= (MIN_CLOTH_SIDE if cell == CELL_SIZES[0] else MIN_CELLS_ACROSS * cell)
        and (cell == CELL_SIZES[-1] or side <= MAX_CELLS_ACROSS * cell)
    ]
