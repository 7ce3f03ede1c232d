"""The detector as it runs: a mixture, perhaps a model of places, and a network, for each level of the pyramid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import Level, Pyramid, Shorts, measure_levels, shrunk
from pickglass.inspection.anomaly.mixture import Mixture
from pickglass.inspection.anomaly.places import PLACED, Placement, Places
from pickglass.io.npz import Arrays, take
from pickglass.io.pictures import Image
from pickglass.kernels.anomaly import scoring
from pickglass.kernels.anomaly.scoring import Size
from pickglass.vision.alignment import Pose

Ints = NDArray[np.int32]

LOGIT_UNIT = 1 << 13
# Within these, no sum in the kernels leaves 32 bits.
MAX_ROW_SUM, MAX_TERM = (1 << 16) - 1, 1 << 29


class Scene(Struct, frozen=True, forbid_unknown_fields=True):
    """How the detector looks at pictures. Training fixes this first."""

    pyramid: Pyramid
    placement: Placement | None  # None: anything may be anywhere, as on cloth that moves

    def pose(self, small: Image) -> Pose | None:
        """Of the object, if there is one, in a picture that is already shrunk."""
        return self.placement.pose(small) if self.placement else None


class Normality(NamedTuple):
    """What good pictures alone teach of one level."""

    mixture: Mixture
    places: Places | None


class CellNetwork(NamedTuple):
    """A perceptron with one ReLU layer. Its last hidden unit is constant, and carries the output's bias."""

    weights: Shorts  # [the cell or its parent, hidden, feature]
    biases: Ints
    outputs: Shorts

    def logits(self, features: Shorts, parents: Shorts) -> Ints:
        """The log odds of a defect in each cell, times LOGIT_UNIT."""
        logits = np.empty(features.shape[:2], np.int32)
        scoring.logits(features, parents, *self, logits)
        return logits


class Maps(NamedTuple):
    """A picture's cells, level by level, the finest first."""

    features: Sequence[Shorts]
    logits: Sequence[Ints]


@dataclass(frozen=True)
class Detector:
    """All of it is integer arithmetic, so every processor finds the same."""

    scene: Scene
    normality: Sequence[Normality]
    networks: Sequence[CellNetwork]

    def maps(self, image: Image) -> Maps:
        small = shrunk(image, self.scene.pyramid.shrink)
        return self.scored(compared(measure_levels(small, self.scene.pyramid), self.normality, self.scene.pose(small)))

    def scored(self, features: Sequence[Shorts]) -> Maps:
        """From what `compared` gives."""
        return Maps(features, [network.logits(*features[n : n + 2]) for n, network in enumerate(self.networks)])

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For the model file."""
        return {
            f"level{level}_{name}": array
            for level, (normality, network) in enumerate(zip(self.normality, self.networks, strict=True))
            for part in (*normality, network)
            if part
            for name, array in part._asdict().items()
        }


def compared(levels: Sequence[Level], normality: Sequence[Normality], pose: Pose | None) -> list[Shorts]:
    """Completes each level's features in place, and gives them. One more level of zeros is the coarsest's parent."""
    for number, (level, (mixture, places)) in enumerate(zip(levels, normality, strict=True)):
        mixture.add_distances(level, levels[number - 1] if number else None)
        if places:
            places.add_deviations(level.features, number, pose)
    height, width, count = levels[-1].features.shape
    return [*(level.features for level in levels), np.zeros((-(-height // 2), -(-width // 2), count), np.int16)]


def open_detector(arrays: Arrays, scene: Scene) -> Detector:
    """From a model file's arrays. Raises ValueError if they are out of range."""
    levels = [_open_level(arrays, level, scene.placement is not None) for level in range(scene.pyramid.levels)]
    return Detector(scene, *zip(*levels, strict=True))


def _open_level(arrays: Arrays, level: int, is_placed: bool) -> tuple[Normality, CellNetwork]:
    def array(name: str, dtype: type, *shape: int | None) -> Any:
        found = take(arrays, f"level{level}_{name}", dtype, shape)
        sizes = abs(found.astype(np.int64))
        is_matrix = dtype is np.int16 and not name.startswith("place")
        if not found.size or (sizes.sum(axis=-1).max() > MAX_ROW_SUM if is_matrix else sizes.max() > MAX_TERM):
            raise ValueError("its detector is out of range")
        return np.ascontiguousarray(found)

    offsets = array("offsets", np.int32, None)
    mixture = Mixture(
        array("basis", np.int16, Size.DIMENSIONS, Size.PATCH),
        array("centres", np.int16, len(offsets), Size.CODE),
        offsets,
        array("whitening", np.int16, len(offsets), Size.DIMENSIONS, Size.CODE),
        array("means", np.int32, len(offsets), Size.DIMENSIONS),
    )
    places = None
    if is_placed:
        means = array("place_means", np.int16, None, None, PLACED)
        places = Places(means, array("place_gains", np.int16, *means.shape))
    network = CellNetwork(
        array("weights", np.int16, 2, Size.HIDDEN, Size.FEATURES),
        array("biases", np.int32, Size.HIDDEN),
        array("outputs", np.int16, Size.HIDDEN),
    )
    return Normality(mixture, places), network
