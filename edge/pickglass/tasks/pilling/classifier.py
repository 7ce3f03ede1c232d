"""Fixed-point T2FCMACs and their fusion: integers from features to grade. ext/pilling/t2fcmac.pyx gives the layout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model_file import Arrays, take
from pickglass.kernels.pilling import t2fcmac

Ints = NDArray[np.int32]

ONE = 1 << 14  # an input's whole range
GRADE = 1 << 12
SIGMAS = (1 / 24, 2)  # of that range


def bounds(width: int, cubes: int) -> tuple[Ints, Ints]:
    """The least and the greatest of each entry of a hypercube. Within them the kernel cannot overflow."""
    parts = [
        ((0, ONE), width),  # centres
        ((0, ONE // 4), width),  # spreads
        ((round(256 / SIGMAS[1]), round(256 / SIGMAS[0])), width),  # inverse sigmas
        ((-8 * GRADE, 8 * GRADE), width),  # slopes
        ((-64 * GRADE, 64 * GRADE), 1),  # the constant
        ((0, ONE * 15 // 16), cubes),  # recurrent weights; at 1 a hypercube would never fire
    ]
    low, high = np.repeat(np.array([pair for pair, _ in parts], np.int32), [count for _, count in parts], 0).T
    return low, high


def scaled(features: Ints, ranges: Ints) -> Ints:
    inputs = np.empty_like(features)
    t2fcmac.scale(features, ranges, inputs)
    return inputs


class Grader(NamedTuple):
    """One T2FCMAC or more, and the fuzzy measure that fuses them."""

    ranges: Ints  # (member, feature, low or high)
    networks: Ints  # (member, hypercube, entry)
    measure: Ints  # of each set of members

    def opinions(self, features: Ints) -> Ints:
        """Each member's grade of each picture, in Q12, from (member, feature, picture) features."""
        return t2fcmac.infer(features, self.ranges, self.networks)

    def grades(self, features: Ints) -> Ints:
        return fused(self.opinions(features), self.measure)


def fused(opinions: Ints, measure: Ints) -> Ints:
    grades = np.empty(opinions.shape[1], np.int32)
    t2fcmac.choquet(opinions, measure, grades)
    return grades


def open_grader(arrays: Arrays, members: int, width: int) -> Grader:
    ranges = take(arrays, "ranges", np.int32, (members, width, 2))
    networks = take(arrays, "networks", np.int32, (members, None, None))
    measure = take(arrays, "measure", np.int32, (1 << members,))
    cubes = networks.shape[1]
    if not 1 <= cubes <= t2fcmac.MAX_CUBES or networks.shape[2] != 4 * width + 1 + cubes:
        raise ValueError("its networks have the wrong shape")
    low, high = bounds(width, cubes)
    if (networks < low).any() or (networks > high).any() or (ranges[..., 0] >= ranges[..., 1]).any():
        raise ValueError("its networks hold values out of range")
    if measure.min() < 0 or measure.max() > ONE or measure[-1] != ONE:
        raise ValueError("its fuzzy measure is out of range")
    return Grader(ranges, networks, measure)
