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
            crop = self._crop
            fine = (
                as_grey(crop)
                if cell == 2
                else pyramid.pool(crop if crop.ndim == 3 else crop[..., None], cell.bit_length() - 2)
            )
            sharp, smooth = pyramid.downsample(fine)
            spans = pyramid.cell_spans(self.cloth.spans, self.cloth.block // cell, *sharp.shape)
            self._levels[cell] = PyramidLevel(fine, sharp, smooth, spans)
        return self._levels[cell]

    def low_pass(self, cell: int, passes: int) -> Plane:
        """The level of `cell` px, blurred up to twice."""
        _, sharp, smooth, _ = self.level(cell)
        return pyramid.blur(smooth) if passes == 2 else smooth if passes else sharp

    def texture(self, cell: int) -> list[int]:
        """Features of the cloth (log2, Q10): its shade, the contrast of yarn and of stitches, and their ratio."""
        cells, grey, yarn, stitch = [log_features.log2(total + 1) for total in pyramid.texture_sums(*self.level(cell))]
        return [grey - cells, yarn - grey, stitch - grey, yarn - stitch]


def cloth_pyramid(frames: Sequence[Image], is_unsegmented: bool) -> ClothPyramid | None:
    """Of one frame, or of the relief in a frame under each of several lamps. None if there is too little cloth."""
    cloth = whole_picture(frames[0]) if is_unsegmented else find_cloth(frames[0])
    return cloth and ClothPyramid(relief_picture(frames) if len(frames) > 1 else frames[0], cloth)
