"""The detector as it runs: what good pictures taught, and a network for each level of the pyramid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import CELL, Halvings, Level, Pyramid, Shorts, measure_levels, shrunk
from pickglass.inspection.anomaly.mixture import Mixture
from pickglass.inspection.anomaly.places import PLACED, Placement, Places
from pickglass.inspection.anomaly.repeats import LEVEL, add_mismatches
from pickglass.io.npz import Arrays, take
from pickglass.io.pictures import Image
from pickglass.kernels.anomaly import cells, scoring
from pickglass.kernels.anomaly.scoring import Size
from pickglass.spare_cores import Job, bands, run_all
from pickglass.vision.alignment import Pose
from pickglass.vision.registration import MAX_PIXELS, WINDOW, References

Ints = NDArray[np.int32]
_Taker = Callable[..., NDArray[Any]]

LOGIT_UNIT = 1 << 13
# Within these, no sum in the kernels leaves 32 bits.
MAX_ROW_SUM, MAX_TERM = (1 << 16) - 1, 1 << 29


class Scene(Struct, frozen=True, forbid_unknown_fields=True):
    """How the detector looks at pictures. Training fixes this first."""

    pyramid: Pyramid
    placement: Placement | None  # None: anything may be anywhere, as on cloth that moves
    repeats: bool  # new pictures show what the taught ones did, as a print's do, so they are registered to them

    def pose(self, small: Image, halvings: Halvings | None = None) -> Pose | None:
        """Of the object, if there is one, in a picture that is already shrunk."""
        return self.placement.pose(small, halvings) if self.placement else None


class Normality(NamedTuple):
    """What good pictures alone teach."""

    mixtures: Sequence[Mixture]  # for each level
    places: Sequence[Places]  # likewise, if the scene has a placement
    references: References | None  # if the scene repeats

    def compare(self, levels: Sequence[Level], pose: Pose | None) -> list[Shorts]:
        """Completes each level's features in place, and gives them. One more level of zeros is the last's parent."""
        jobs: list[Job] = [partial(add_mismatches, levels, self.references)] if self.references else []
        for number, places in enumerate(self.places):
            jobs.append(partial(places.add_deviations, levels[number].features, number, pose))
        for level, mixture in zip(levels, self.mixtures, strict=True):
            jobs += [
                partial(mixture.add_distances, level, band) for band in bands(len(level.features), level.tone.size)
            ]
        run_all(jobs, levels[0].tone.size)
        for number, level in enumerate(levels):
            cells.pool_distances(levels[number - 1].features if number else None, level.features)
        height, width, count = levels[-1].features.shape
        return [*(level.features for level in levels), np.zeros((-(-height // 2), -(-width // 2), count), np.int16)]


class CellNetwork(NamedTuple):
    """A perceptron with one ReLU layer. Its last hidden unit is constant, and carries the output's bias."""

    weights: Shorts  # [the cell or its parent, hidden, feature]
    biases: Ints
    outputs: Shorts

    def logits(self, features: Shorts, parents: Shorts) -> Ints:
        """The log odds of a defect in each cell, times LOGIT_UNIT."""
        logits = np.empty(features.shape[:2], np.int32)

        def fill(band: slice) -> None:
            scoring.logits(features[band], parents[band.start // 2 : -(-band.stop // 2)], *self, logits[band])

        pixels = CELL * CELL * logits.size
        run_all([partial(fill, band) for band in bands(len(logits), pixels)], pixels)
        return logits


class Maps(NamedTuple):
    """A picture's cells, level by level, the finest first."""

    features: Sequence[Shorts]
    logits: Sequence[Ints]


@dataclass(frozen=True)
class Detector:
    """All of it is integer arithmetic, so every processor finds the same."""

    scene: Scene
    normality: Normality
    networks: Sequence[CellNetwork]

    def maps(self, image: Image) -> Maps:
        small = shrunk(image, self.scene.pyramid.shrink)
        halvings = Halvings(small)
        levels, pose = measure_levels(small, self.scene.pyramid, halvings=halvings), self.scene.pose(small, halvings)
        features = self.normality.compare(levels, pose)
        return Maps(features, [network.logits(*features[n : n + 2]) for n, network in enumerate(self.networks)])

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For the model file."""
        mixtures, places, references = self.normality
        parts: list[Sequence[Mixture | Places | CellNetwork]] = [mixtures, places, self.networks]
        arrays = {
            f"level{level}_{name}": array
            for by_level in parts
            for level, part in enumerate(by_level)
            for name, array in part._asdict().items()
        }
        return arrays | ({"references": references.tiles} if references else {})


def open_detector(arrays: Arrays, scene: Scene) -> Detector:
    """From a model file's arrays. Raises ValueError if they are out of range."""
    takers = [partial(_take, arrays, level) for level in range(scene.pyramid.levels)]
    references = None
    if scene.repeats:
        tiles = np.ascontiguousarray(take(arrays, "references", np.uint8, (None, None, None)))
        if min(tiles.shape[1:]) < 2 * WINDOW or not 0 < tiles.size <= MAX_PIXELS or len(takers) <= LEVEL:
            raise ValueError("its references are out of range")
        references = References(tiles)
    normality = Normality(
        list(map(_mixture, takers)), list(map(_places, takers)) if scene.placement else [], references
    )
    return Detector(scene, normality, list(map(_network, takers)))


def _take(arrays: Arrays, level: int, name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
    found = take(arrays, f"level{level}_{name}", dtype, shape)
    sizes = abs(found.astype(np.int64))
    is_matrix = dtype is np.int16 and not name.startswith("place")
    if not found.size or (sizes.sum(axis=-1).max() > MAX_ROW_SUM if is_matrix else sizes.max() > MAX_TERM):
        raise ValueError("its detector is out of range")
    return np.ascontiguousarray(found)


def _mixture(array: _Taker) -> Mixture:
    offsets = array("offsets", np.int32, None)
    if len(offsets) % Size.BLOCK or len(offsets) > Size.MAX_COMPONENTS:
        raise ValueError("its mixture is out of range")
    return Mixture(
        array("basis", np.int16, Size.DIMENSIONS, Size.PATCH),
        array("centres", np.int16, len(offsets), Size.CODE),
        offsets,
        array("whitening", np.int16, len(offsets), Size.DIMENSIONS, Size.CODE),
        array("means", np.int32, len(offsets), Size.DIMENSIONS),
    )


def _places(array: _Taker) -> Places:
    means = array("place_means", np.int16, None, None, PLACED)
    return Places(means, array("place_gains", np.int16, *means.shape))


def _network(array: _Taker) -> CellNetwork:
    return CellNetwork(
        array("weights", np.int16, 2, Size.HIDDEN, Size.FEATURES),
        array("biases", np.int32, Size.HIDDEN),
        array("outputs", np.int16, Size.HIDDEN),
    )
