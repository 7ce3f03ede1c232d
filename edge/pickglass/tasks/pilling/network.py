"""The pill network: a small, fully convolutional network that marks the middle of each pill on any cloth.

It learnt from rendered specimens alone (tools/pill_network), and runs in integers. Stored models depend on its weights,
so other weights need another cue.
"""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.pilling import convolution
from pickglass.kernels.pilling.pill_maps import PAD

Shorts = NDArray[np.int16]
Ints = NDArray[np.int32]

LOGIT_ONE, LOGIT_ZERO, MAX_LOGIT = 128, 2048, 4095  # how the last layer writes a logit
CERTAIN = 640  # the response to a probability of 1, which is above every threshold that training tries
WEIGHTS_FILE = "network.npz"


class Layer(NamedTuple):
    """A convolution over blocks of 2x2 cells. Each sum is clipped to 0 to its ceiling, and multiplied by its gain."""

    weights: Shorts  # (filter, channel, row, column), in Q16
    biases: Ints
    gains: Ints
    ceilings: Ints
    dilation: int


class TapTables(NamedTuple):
    """A network as `convolution.run` takes them."""

    layers: Ints
    filters: Ints
    taps: Ints
    weights: Shorts


def pill_probability(inputs: Shorts, spans: Ints) -> Shorts:
    """How surely each cell of the cloth is the middle of a pill, from 0 to CERTAIN.

    `inputs` is shaped (channel, row, column). It and the result have a border of PAD cells.
    """
    out, inner = np.zeros(inputs.shape[1:], np.int16), slice(PAD, -PAD)
    convolution.run(inputs[:, inner, inner], spans, *_shipped(), _SIGMOID, out[inner, inner])
    return out


def stored_layers() -> list[Layer]:
    """Those that ship."""
    with resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file:
        stored = dict(np.load(file))
    return [
        Layer(stored[f"weights{k}"], stored[f"biases{k}"], stored[f"gains{k}"], stored[f"ceilings{k}"], dilation)
        for k, dilation in enumerate(stored["dilations"].tolist())
    ]


def tap_tables(network: Sequence[Layer]) -> TapTables:
    """Lists the taps at which each group of filters has a weight, and a row of -1 to close them."""
    layers: list[tuple[int, int, int]] = []
    filters: list[tuple[int, ...]] = []
    taps: list[list[int]] = []
    first_channel = 0
    for weights, biases, gains, ceilings, dilation in network:
        count, channels, size, _ = weights.shape
        # What idle channels add to each sum. The picture's own channels have no offset.
        idle = (weights.astype(int) * convolution.IDLE >> 16).sum((1, 2, 3)) * bool(layers)
        constants = np.transpose([biases - idle, gains, ceilings])
        layers.append((len(filters), count, size // 2 * dilation))
        for first in range(0, count, convolution.GROUP):
            group = weights[first : first + convolution.GROUP]
            filters += [(len(taps), *own) for own in constants[first : first + convolution.GROUP]]
            channel, row, column = np.nonzero(group.any(0))
            offsets = dilation * (row - size // 2), dilation * (column - size // 2)
            taps += np.transpose([first_channel + channel, *offsets, *group[:, channel, row, column]]).tolist()
            taps.append([-1] * len(taps[-1]))
        first_channel += channels
    table = np.array(taps, np.int32)
    return TapTables(
        np.array(layers, np.int32), np.array(filters, np.int32), table[:, :3].copy(), table[:, 3:].astype(np.int16)
    )


@cache
def _shipped() -> TapTables:
    return tap_tables(stored_layers())


_SIGMOID = np.rint(CERTAIN / (1 + np.exp((LOGIT_ZERO - np.arange(MAX_LOGIT + 1)) / LOGIT_ONE))).astype(np.int16)
