"""The pill network: a small fully convolutional network that marks the middle of each pill on any cloth.

It learnt from rendered specimens alone (tools/pill_network), and runs in integers. Stored models depend on its weights,
so other weights need another cue.
"""

from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.pilling.convolution import MAX_ACTIVATION, convolve

Maps = NDArray[np.int16]  # (row, column, channel)


class Layer(NamedTuple):
    """The shape of a convolution, which a ReLU follows."""

    filters: int
    size: int
    stride: int = 1
    dilation: int = 1

    @property
    def padding(self) -> int:
        """On each side, so that the output has the input's size over the stride."""
        return (self.dilation * (self.size - 1) + 1 - self.stride) // 2


INPUTS = 3
# It works on blocks of 2x2 cells, and sees 34 cells each way. The last layer gives a logit for each cell of a block.
LAYERS = (Layer(32, 6, 2), Layer(32, 3), Layer(32, 3, 1, 2), Layer(32, 3, 1, 3), Layer(16, 3), Layer(4, 1))
LOGIT_ONE, LOGIT_ZERO = 128, 2048  # how the last layer writes a logit
CERTAIN = 640  # the response to a probability of 1, which is above every threshold that training tries
WEIGHTS_FILE = "network.npz"


def pill_probability(inputs: Maps) -> NDArray[np.int16]:
    """For each cell, how surely it is the middle of a pill, from 0 to CERTAIN."""
    height, width = inputs.shape[:2]
    rows, columns, first = -(-height // 2), -(-width // 2), LAYERS[0].padding
    maps = np.pad(inputs, ((first, first + height % 2), (first, first + width % 2), (0, 0)))
    stored = _weights()
    for k, (filters, size, stride, dilation) in enumerate(LAYERS):
        pad = LAYERS[k + 1].padding if k + 1 < len(LAYERS) else 0
        out = np.zeros((rows + 2 * pad, columns + 2 * pad, filters), np.int16)
        inner, shift = out[pad : pad + rows, pad : pad + columns], int(stored["shifts"][k])
        convolve(maps, stored[f"weights{k}"], stored[f"biases{k}"], size, stride, dilation, shift, inner)
        maps = out
    logits = maps.reshape(rows, columns, 2, 2).swapaxes(1, 2).reshape(2 * rows, 2 * columns)
    return _SIGMOID.take(logits[:height, :width])


@cache
def _weights() -> dict[str, NDArray[Any]]:
    with resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file:
        return dict(np.load(file))


_SIGMOID = np.rint(CERTAIN / (1 + np.exp((LOGIT_ZERO - np.arange(MAX_ACTIVATION + 1)) / LOGIT_ONE))).astype(np.int16)
