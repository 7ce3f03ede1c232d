"""The pill detectors that training chooses among, and what one measures in a picture."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# A cue is the kind of response map. A cell responds if it is:
#   shadow, highlight   darker, or brighter, than the local mean
#   weave, half-weave   darker than a linear prediction from the weave around it, or than half of that prediction
#   body                a half-weave shadow beside something bright and smooth
#   matched, dipole     like the taught pill, or like its light side beside its dark, once the weave is whitened away
#   network             a pill's middle, to the pill network
#   confirmed           both that and `matched`
#   below, above        below or above the paper's global threshold
Cue = Literal[
    "shadow", "half-weave", "weave", "body", "highlight", "matched", "dipole", "network", "confirmed", "below", "above"
]
Cell = Literal[2, 4, 8, 16]  # px a side: the picture is downsampled by this factor
PAPER_CUES: tuple[Cue, ...] = ("below", "above")
TEMPLATE_CUES: tuple[Cue, ...] = ("matched", "dipole", "confirmed")
NETWORK_CUES: tuple[Cue, ...] = ("network", "confirmed")

OCTAVE = 1 << 10  # features are logarithms to base 2 in Q10, so this is a factor of two
MAX_FEATURE = 32 * OCTAVE


class PillDetector(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    """A cue at one scale."""

    cue: Cue
    cell: Cell
    passes: Literal[1, 2]  # of the binomial blur; for a template, the cells from tap to tap

    @property
    def sigma(self) -> float:
        """The standard deviation of the whole low-pass filter, in px."""
        # The variances add up: one cell squared for each blur, 3/16 for the 1 3 3 1 filter, and that of the box mean.
        return (self.cell**2 * (self.passes + 3 / 16) + (self.cell**2 / 4 - 1) / 12) ** 0.5

    @property
    def is_paper(self) -> bool:
        """Whether it belongs to `--method paper`."""
        return self.cue in PAPER_CUES

    @property
    def feature_count(self) -> int:
        """The number of inputs that it gives a T2FCMAC."""
        return 5 if self.is_paper else 4


class PillStatistics(NamedTuple):
    """What one detector measures in one picture, with a row for each threshold."""

    table: NDArray[np.int32]  # the features, then the number of pills, then the number of cells that they cover
    cloth_cells: int

    @property
    def features(self) -> NDArray[np.int32]:
        """Shaped (threshold, feature), in units of 1 / OCTAVE."""
        return self.table[:, :-2]
