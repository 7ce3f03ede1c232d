"""An ensemble of type-2 fuzzy CMACs (T2FCMAC, the paper's equations 7-18), fused by a Choquet integral.

All is in fixed point. ext/pilling/t2fcmac.pyx gives the layout of a network.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model_file import Arrays, take
from pickglass.kernels.pilling import t2fcmac

Ints = NDArray[np.int32]

Q14_ONE = 1 << 14  # inputs, centres, spreads, recurrent weights and the fuzzy measure
Q8_ONE = 1 << 8  # inverse sigmas
ONE_GRADE = 1 << 12  # grades, slopes and constants
SIGMA_LIMITS = (1 / 24, 2)  # of a membership function, where an input runs from 0 to 1


class T2fcmacEnsemble(NamedTuple):
    """One T2FCMAC or more, and the fuzzy measure that fuses them. The fields name the model file's arrays."""

    ranges: Ints  # (member, feature, low or high): for min-max scaling
    networks: Ints  # (member, hypercube, parameter)
    measure: Ints  # indexed by a bit set of members

    def predict_each(self, features: Ints) -> Ints:
        """Each member's grade of each picture, in Q12, from features shaped (member, feature, picture)."""
        return t2fcmac.infer(features, self.ranges, self.networks)

    def predict(self, features: Ints) -> Ints:
        """The fused grade of each picture, in Q12."""
        return choquet_integral(self.predict_each(features), self.measure)

    def predict_one(self, features: Sequence[Sequence[int]]) -> int:
        """The same for one picture, from features shaped (member, feature)."""
        return t2fcmac.grade(features, *self)


def choquet_integral(grades: Ints, measure: Ints) -> Ints:
    """Fuses (member, picture) grades into one for each picture."""
    fused = np.empty(grades.shape[1], np.int32)
    t2fcmac.choquet(grades, measure, fused)
    return fused


def parameter_bounds(input_count: int, hypercubes: int) -> tuple[Ints, Ints]:
    """The least and the greatest value of each parameter of a hypercube. Within them the kernel cannot overflow."""
    groups = [
        ((0, Q14_ONE), input_count),  # centres
        ((0, Q14_ONE // 4), input_count),  # spreads
        ((round(Q8_ONE / SIGMA_LIMITS[1]), round(Q8_ONE / SIGMA_LIMITS[0])), input_count),  # inverse sigmas
        ((-8 * ONE_GRADE, 8 * ONE_GRADE), input_count),  # slopes
        ((-64 * ONE_GRADE, 64 * ONE_GRADE), 1),  # the constant
        ((0, Q14_ONE * 15 // 16), hypercubes),  # recurrent weights; at 1 a hypercube would never fire
    ]
    low, high = np.repeat(np.array([pair for pair, _ in groups], np.int32), [count for _, count in groups], 0).T
    return low, high


def open_ensemble(arrays: Arrays, member_count: int, input_count: int) -> T2fcmacEnsemble:
    """The ensemble in a model file's arrays. Raises ValueError for any that the kernel could not safely run."""
    ranges = take(arrays, "ranges", np.int32, (member_count, input_count, 2))
    networks = take(arrays, "networks", np.int32, (member_count, None, None))
    measure = take(arrays, "measure", np.int32, (1 << member_count,))
    hypercubes = networks.shape[1]
    if not 1 <= hypercubes <= t2fcmac.MAX_HYPERCUBES or networks.shape[2] != 4 * input_count + 1 + hypercubes:
        raise ValueError("its networks have the wrong shape")
    low, high = parameter_bounds(input_count, hypercubes)
    if (networks < low).any() or (networks > high).any() or (ranges[..., 0] >= ranges[..., 1]).any():
        raise ValueError("its networks hold values out of range")
    if measure.min() < 0 or measure.max() > Q14_ONE or measure[-1] != Q14_ONE:
        raise ValueError("its fuzzy measure is out of range")
    return T2fcmacEnsemble(ranges, networks, measure)
