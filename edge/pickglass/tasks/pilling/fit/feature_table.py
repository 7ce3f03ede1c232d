"""Every training picture seen in every way that training may choose. No grade enters it, so folds can share it."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.features import PAPER_CUES, Cue, Evidence, Sight
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Sample

CONTRASTS = tuple(round(14 * 2 ** (step / 6)) for step in range(33))  # 1.4% to 55%
GREY_LEVELS = tuple(range(8 * 16, 252 * 16, 4 * 16))
CELLS = (2, 4, 8, 16)
# Across the cloth. With fewer, a pill would be a good part of the specimen; with more, a fibre would count as one.
CELLS_ACROSS = (48, 900)


class Study(NamedTuple):
    samples: list[Sample]  # those that show cloth
    rows: Indices  # their places in the data set
    sights: list[Sight]
    levels: tuple[int, ...]
    features: Ints  # (sight, level, feature, picture)
    textures: dict[int, Ints]  # by cell size: (measure, picture)
    cloth: NDArray[np.int64]  # px in each picture
    fills_frame: NDArray[np.bool_]
    notes: list[str]


class _Look(NamedTuple):
    features: Ints
    texture: list[int]
    cloth: int
    fills_frame: bool


def study(samples: Sequence[Sample], paper: bool) -> Study:
    cues = [cue for cue in get_args(Cue) if (cue in PAPER_CUES) == paper]
    levels = GREY_LEVELS if paper else CONTRASTS

    def sights(cell: int) -> list[Sight]:
        return [Sight(cue, cell, passes) for passes in (1, 2) for cue in cues]  # type: ignore[arg-type]

    def look(sample: Sample) -> dict[int, _Look] | str:
        try:
            image = sample.read()
        except PickglassError as error:
            return f"Left out: {error}."
        cloth = find_cloth(image)
        if cloth is None:
            return f"Left out {sample.path}, which shows no cloth."
        evidence, looks = Evidence(image, cloth), {}
        for cell in _cells(*image[cloth.box].shape[:2]):
            features = np.array([evidence.read(sight, levels).features for sight in sights(cell)])
            looks[cell] = _Look(features, evidence.texture(cell), cloth.area, cloth.mask is None)
        return looks

    seen = each(look, samples, "looking for pills")
    counts = {cell: sum(cell in looks for looks in seen if not isinstance(looks, str)) for cell in CELLS}
    if not any(counts.values()):
        raise PickglassError("no picture shows enough cloth", "photograph the specimens sharply, at least 64 px across")
    cells = [cell for cell in CELLS if counts[cell] == max(counts.values())]
    kept, rows, notes = [], [], []
    for row, (sample, looks) in enumerate(zip(samples, seen, strict=True)):
        if isinstance(looks, str):
            notes.append(looks)
        elif not all(cell in looks for cell in cells):
            notes.append(f"Left out {sample.path}, which shows far more or far less cloth than the others.")
        else:
            kept.append((sample, looks))
            rows.append(row)
    return Study(
        samples=[sample for sample, _ in kept],
        rows=np.array(rows),
        sights=[sight for cell in cells for sight in sights(cell)],
        levels=levels,
        features=np.stack([np.concatenate([looks[cell].features for cell in cells]) for _, looks in kept], -1),
        textures={cell: np.array([looks[cell].texture for _, looks in kept], np.int32).T for cell in cells},
        cloth=np.array([looks[cells[0]].cloth for _, looks in kept]),
        fills_frame=np.array([looks[cells[0]].fills_frame for _, looks in kept]),
        notes=notes,
    )


def _cells(height: int, width: int) -> list[int]:
    across = min(height, width)
    if across < 32:
        return []
    return [
        cell
        for cell in CELLS
        if (cell == 2 or across >= CELLS_ACROSS[0] * cell) and (cell == 16 or across <= CELLS_ACROSS[1] * cell)
    ]
