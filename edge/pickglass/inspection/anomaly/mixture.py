"""A mixture of Gaussians over the patches of one level, with each patch assigned to the component of nearest mean."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import LOGS, Level, Shorts
from pickglass.kernels.anomaly import scoring
from pickglass.kernels.anomaly.cells import Feature


class Mixture(NamedTuple):
    """In the fixed point of kernels.anomaly.scoring. A patch's code is its principal components and its texture."""

    basis: Shorts  # [dimension, patch]
    centres: Shorts  # [component, code]. The nearest has the largest product with the code, halved, less its offset
    offsets: NDArray[np.int32]
    whitening: Shorts  # [component, dimension, code]
    means: NDArray[np.int32]  # [component, dimension], whitened

    def add_distances(self, level: Level, band: slice = slice(0, None)) -> None:
        """Fills the Mahalanobis distance of the cells in those rows."""
        context, chroma = level.context[2 * band.start :], None if level.chroma is None else level.chroma[band.start :]
        scoring.distances(context, chroma, *self, LOGS, Feature.ENERGY, Feature.DISTANCE, level.features[band])
