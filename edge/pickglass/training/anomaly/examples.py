"""The defects that the networks learn from: many, of every kind, shape and contrast, on a grid in each picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import CELL, Pyramid, Shorts
from pickglass.io.pictures import Image, as_grey
from pickglass.simulation.planted import Defect, Kind, kinds_for, plant

# Set by trial. Sizes are in px of the level that the defects are made for.
MIN_PITCH, PITCH = 48, 11  # between defects
JITTER, FREE_JITTER = 0.3, 0.48  # of the pitch; the second where there are so few that most lie along an edge
TRIES = 8
WIDTHS = 2.2, 7.0
STREAK_SHARE, STREAK_WIDTHS, STREAK_LENGTHS = 0.35, (1.5, 4.0), (8.0, 28.0)
CONTRASTS, FADING = (0.15, 0.9), 0.8  # each level's defects are fainter than the last's by this factor
OPACITIES = 0.6, 1.0
MAX_ASPECT = 1.8
FINE_KINDS: Sequence[Kind] = ("speck", "hole", "line", "colour")  # the others need room to show
BROAD_KINDS: Sequence[Kind] = ("stain", "shade", "colour")  # all that a shrunk picture is searched for
MAX_LINE_LEVEL = 2
CANDIDATES, CANDIDATE_SHARE = 6, 0.25  # a defect's cells: the most changed, down to this share of the first


class Planted(NamedTuple):
    """A picture with its defects."""

    image: Image
    change: NDArray[np.float32]  # of each pixel
    places: list[tuple[int, int, int]]  # x, y, size


def plant_grid(
    image: Image, level: int, pyramid: Pyramid, preferred: Image | None, rng: np.random.Generator
) -> Planted:
    """Defects of about the size of that level's cells, in a shrunk picture. They lie on `preferred` where they can."""
    shrink, octave, kinds = pyramid.shrink, level + pyramid.shrink, kinds_for(pyramid.colour and image.ndim == 3)
    kinds = [k for k in kinds if (octave or k in FINE_KINDS) and (k != "line" or octave <= MAX_LINE_LEVEL)]
    kinds = [kind for kind in kinds if not shrink or kind in BROAD_KINDS]
    height, width = image.shape[:2]
    rows, columns = (max(1, side // max(MIN_PITCH >> shrink, PITCH << level)) for side in (height, width))
    slack = JITTER if min(rows, columns) > 2 else FREE_JITTER
    planted, places = image.copy(), []
    for row, column in np.ndindex(rows, columns):
        across, down = rng.uniform(0.5 - slack, 0.5 + slack, (2, TRIES))
        across, down = ((column + across) * width / columns).astype(int), ((row + down) * height / rows).astype(int)
        best = 0 if preferred is None else preferred[down, across].argmax()
        x, y = int(across[best]), int(down[best])
        defect = _random_defect(kinds[rng.integers(len(kinds))], level, octave, rng)
        plant(planted, defect, (x, y), rng)
        places.append((x, y, defect.size))
    return Planted(planted, as_grey(np.asarray(cv2.absdiff(planted, image), np.uint8)).astype(np.float32), places)


def defect_cells(planted: Planted, features: Sequence[Shorts], level: int) -> list[Shorts]:
    """For each defect that changed anything, the inputs of CANDIDATES of its cells."""
    size, (height, width, _) = CELL << level, features[level].shape
    padded = np.pad(planted.change, ((0, height * size - len(planted.change)), (0, -planted.change.shape[1] % size)))
    change = cv2.resize(padded, (width, height), interpolation=cv2.INTER_AREA)
    found = []
    for x, y, length in planted.places:
        reach = length // (2 * size) + 1
        top, left = max(y // size - reach, 0), max(x // size - reach, 0)
        near = change[top : y // size + reach + 1, left : x // size + reach + 1]
        order = np.argsort(-near, axis=None, kind="stable")[:CANDIDATES]
        if len(order := order[near.flat[order] > CANDIDATE_SHARE * near.max()]):
            rows, columns = np.divmod(order[np.arange(CANDIDATES) % len(order)], near.shape[1])
            found.append(inputs_at(features, level, top + rows, left + columns))
    return found


def inputs_at(features: Sequence[Shorts], level: int, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Shorts:
    """The network's inputs for those cells."""
    return np.hstack([features[level][rows, columns], features[level + 1][rows // 2, columns // 2]])


def _random_defect(kind: Kind, level: int, octave: int, rng: np.random.Generator) -> Defect:
    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    if kind == "line" or (octave and rng.random() < STREAK_SHARE):
        width, length = between(*STREAK_WIDTHS), between(*STREAK_LENGTHS)
    else:
        width = between(*WIDTHS)
        length = width * between(1, MAX_ASPECT)
    if kind in ("hole", "displaced", "missing"):
        contrast = rng.uniform(*OPACITIES)
    else:
        contrast = between(*CONTRASTS) * (1 if kind == "line" else FADING**octave)
    return Defect(kind, round(length * 2**level), contrast, length / width, rng.random())
