"""An image pyramid of the cloth (Burt and Adelson, 1983), in integers. It stands in for the paper's equations 1-4."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.ratio_images import relief_picture
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.pilling import log_features, pyramid
from pickglass.tasks.pilling.segmentation import ClothRegion, find_cloth, whole_picture

Plane = NDArray[np.uint16]

GREY_LEVEL = 16  # one grey level in a plane
MIN_CELLS = 8  # along the shorter side of a level that can be measured


class PyramidLevel(NamedTuple):
    """The cloth at one cell size."""

    fine: Image  # at twice the resolution of the planes
    sharp: Plane  # a value for each cell
    smooth: Plane  # the same, blurred once
    spans: NDArray[np.int32]  # the cloth's start and stop column in each row of cells


class ClothPyramid:
    """The cloth of one picture. Each level is computed when it is first needed, and then kept."""

    def __init__(self, image: Image, cloth: ClothRegion) -> None:
        self.cloth = cloth
        self._crop = image[cloth.box]
        self.side = min(self._crop.shape[:2])  # px, the shorter
        self._levels: dict[int, PyramidLevel] = {}

    def has_level(self, cell: int) -> bool:
        """Whether the cloth is large enough to be measured in cells of `cell` px."""
        return self.side >= MIN_CELLS * cell

    def level(self, cell: int) -> PyramidLevel:
        """The cloth downsampled to cells of `cell` px, a power of two."""
        if cell not in self._levels:
            fine = as_grey(self._crop) if cell == 2 else self._crop
            for _ in range(cell.bit_length() - 2):
                fine, finer = np.empty((fine.shape[0] // 2, fine.shape[1] // 2), np.uint8), fine
                (pyramid.pool if finer.ndim == 2 else pyramid.pool_colour)(finer, fine)
            sharp = np.empty((fine.shape[0] // 2, fine.shape[1] // 2), np.uint16)
            pyramid.downsample(fine, sharp)
            per_block = self.cloth.block // cell
            spans = np.minimum(self.cloth.spans * per_block, sharp.shape[1]).repeat(per_block, 0)[: len(sharp)]
            self._levels[cell] = PyramidLevel(fine, sharp, blur(sharp), spans)
        return self._levels[cell]

    def low_pass(self, cell: int, passes: int) -> Plane:
        """The level of `cell` px, blurred once or twice."""
        smooth = self.level(cell).smooth
        return smooth if passes == 1 else blur(smooth)

    def texture(self, cell: int) -> list[int]:
        """Features of the cloth (log2, Q10): its shade, the contrast of yarn and of stitches, and their ratio."""
        sums = pyramid.texture_sums(*self.level(cell))
        cells, grey, yarn, stitch = (log_features.log2(total + 1) for total in sums)
        return [grey - cells, yarn - grey, stitch - grey, yarn - stitch]


def cloth_pyramid(frames: Sequence[Image], is_unsegmented: bool) -> ClothPyramid | None:
    """Of one frame, or of the relief in a frame under each of several lamps. None if there is too little cloth."""
    cloth = whole_picture(frames[0]) if is_unsegmented else find_cloth(frames[0])
    return cloth and ClothPyramid(relief_picture(frames) if len(frames) > 1 else frames[0], cloth)


def blur(plane: Plane) -> Plane:
    """A binomial blur with a sigma of one cell."""
    out = np.empty_like(plane)
    pyramid.blur(plane, out)
    return out
