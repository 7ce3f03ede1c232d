"""Where a station expects the cloth in its pictures, so that the ground beside a narrower roll is not missed."""

from typing import NamedTuple

import numpy as np

from pickglass.io.pictures import Image


class ClothSpan(NamedTuple):
    """Across the roll, in the picture's pixels. Either end may lie outside the picture."""

    first: float
    last: float
    selvedge: float  # at each edge that is in view, which need not be judged
    is_sideways: bool  # the cloth moves along the picture's rows

    def left_out_beside(self, region: Image | None, picture: Image) -> float:
        """The share of the picture that was not judged and lies outside the span. `region` marks the judged cells."""
        if region is None:
            return 0.0
        cells, view = (region.T, picture.shape[0]) if self.is_sideways else (region, picture.shape[1])
        first = self.first + min(self.selvedge, 2 * max(self.first, 0))
        last = self.last - min(self.selvedge, 2 * max(view - self.last, 0))
        middles = (np.arange(cells.shape[1]) + 0.5) * view / cells.shape[1]
        return float(np.count_nonzero(cells[:, (middles < first) | (middles > last)] == 0) / cells.size)
