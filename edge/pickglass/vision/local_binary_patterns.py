"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002): tables that pool the 256 codes into classes.

A histogram of codes times a table gives the histogram of classes.
"""

import numpy as np
from numpy.typing import NDArray

_BITS = (np.arange(256)[:, None] >> np.arange(8)) & 1


def _uniform() -> NDArray[np.float64]:
    one_run = (np.roll(_BITS, 1, axis=1) != _BITS).sum(axis=1) <= 2
    return np.eye(10)[np.where(one_run, _BITS.sum(axis=1), 9)]


def _dihedral() -> NDArray[np.float64]:
    mirrored = np.roll(_BITS[:, ::-1], 3, axis=1)
    forms = np.array([np.roll(side, steps, axis=1) for side in (_BITS, mirrored) for steps in (0, 2, 4, 6)])
    return np.eye(51)[np.unique(np.min(forms @ 2 ** np.arange(8), axis=0), return_inverse=True)[1]]


# (256, 10), rotation-invariant uniform patterns (riu2): the number of set bits if they form one run, and otherwise 9.
UNIFORM = _uniform()
# (256, 51): codes share a class if quarter turns and mirrors make one from the other.
DIHEDRAL = _dihedral()
