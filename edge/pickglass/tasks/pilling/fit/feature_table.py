"""The features of every training picture, for every detector and threshold. No grade enters, so folds can share it."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.tasks.pilling import features
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.detectors import PAPER_CUES, Cue, PillDetector
from pickglass.tasks.pilling.judge import feature_extractor
from pickglass.tasks.pilling.paper import features as paper_features
from pickglass.tasks.pilling.pyramid import ClothPyramid
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Sample

CELL_SIZES = (2, 4, 8, 16)  # px
# A cell size is tried if it gives between so many cells across the cloth; both were set by trial. With fewer, a pill
# would be a good part of the specimen. With more, a single fibre would count as a pill.
MIN_CELLS_ACROSS, MAX_CELLS_ACROSS = 48, 900
MIN_CLOTH_SIDE = 32  # px


class PillingFeatureTable(NamedTuple):
    """The pictures that show enough cloth, and all that training needs of them."""

    samples: list[Sample]
    rows: Indices  # their indices in the data set
    detectors: list[PillDetector]
    thresholds: tuple[int, ...]
    features: Ints  # (detector, threshold, feature, picture)
    textures: dict[int, Ints]  # by cell size: (feature, picture)
    cloth_areas: NDArray[np.int64]  # px
    fills_frame: NDArray[np.bool_]
    notes: list[str]  # for the user, on the pictures that were left out


class _PictureRow(NamedTuple):
    features: dict[int, Ints]  # by cell size: (detector, threshold, feature)
    textures: dict[int, list[int]]  # by cell size
    cloth_area: int
    fills_frame: bool


def build_feature_table(samples: Sequence[Sample], paper: bool) -> PillingFeatureTable:
    """Builds the feature table, at the cell sizes that suit most pictures. Raises PickglassError if none has cloth."""
    cues = [cue for cue in get_args(Cue) if (cue in PAPER_CUES) == paper]
    thresholds = paper_features.THRESHOLDS if paper else features.THRESHOLDS

    def detectors(cell: int) -> list[PillDetector]:
        return [PillDetector(cue, cell, passes) for passes in (1, 2) for cue in cues]  # type: ignore[arg-type]

    def measure(sample: Sample) -> _PictureRow | str:
        """The picture's row, or a note on why it has none."""
        try:
            image = sample.read()
        except PickglassError as error:
            return f"Left out: {error}."
        cloth = find_cloth(image)
        if cloth is None:
            return f"Left out {sample.path}, which shows no cloth."
        extractor = feature_extractor(ClothPyramid(image, cloth), paper)
        row = _PictureRow({}, {}, cloth.area, cloth.mask is None)
        for cell in _cell_sizes(min(image[cloth.box].shape[:2])):
            row.features[cell] = np.array([extractor.measure(one, thresholds).features for one in detectors(cell)])
            row.textures[cell] = extractor.pyramid.texture(cell)
        return row

    measured = each(measure, samples, "looking for pills")
    counts = {cell: sum(cell in row.features for row in measured if not isinstance(row, str)) for cell in CELL_SIZES}
    if not any(counts.values()):
        raise PickglassError("no picture shows enough cloth", "photograph the specimens sharply, at least 64 px across")
    cells = [cell for cell in CELL_SIZES if counts[cell] == max(counts.values())]
    kept, notes = {}, []
    for index, row in enumerate(measured):
        if isinstance(row, str):
            notes.append(row)
        elif not all(cell in row.features for cell in cells):
            notes.append(f"Left out {samples[index].path}, which shows far more or far less cloth than the others.")
        else:
            kept[index] = row
    return PillingFeatureTable(
        samples=[samples[index] for index in kept],
        rows=np.array(list(kept)),
        detectors=[detector for cell in cells for detector in detectors(cell)],
        thresholds=thresholds,
        features=np.stack([np.concatenate([row.features[cell] for cell in cells]) for row in kept.values()], -1),
        textures={cell: np.array([row.textures[cell] for row in kept.values()], np.int32).T for cell in cells},
        cloth_areas=np.array([row.cloth_area for row in kept.values()]),
        fills_frame=np.array([row.fills_frame for row in kept.values()]),
        notes=notes,
    )


def _cell_sizes(side: int) -> list[int]:
    """Those that suit cloth whose shorter side is `side` px. The smallest and largest also serve beyond their range."""
    return [
        cell
        for cell in CELL_SIZES
        if side >= (MIN_CLOTH_SIDE if cell == CELL_SIZES[0] else MIN_CELLS_ACROSS * cell)
        and (cell == CELL_SIZES[-1] or side <= MAX_CELLS_ACROSS * cell)
    ]
