"""The pill network: a small fully convolutional network that marks the middle of each pill on any cloth.

It learnt from rendered specimens alone (tools/pill_network), and runs in integers. Stored models depend on its weights,
so other weights need another cue.
"""

from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.pilling.convolution import MAX_ACTIVATION, convolve, unblock
from pickglass.kernels.pilling.pill_maps import PAD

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
BAND_BLOCKS = 4096  # that pass through the layers together, so that their maps stay in the cache


def pill_probability(inputs: Maps, spans: NDArray[np.int32]) -> NDArray[np.int16]:
    """How surely each cell of the cloth is the middle of a pill, from 0 to CERTAIN.

    The inputs and the result have a border of PAD cells, which are zero.
    """
    out = np.zeros(inputs.shape[:2], np.int16)
    unblock(logits(inputs), _SIGMOID, spans, out[PAD:-PAD, PAD:-PAD])
    return out


def logits(inputs: Maps) -> Maps:
    """The last layer's output. Bands of rows stream through the layers, each lagging by the padding of its input."""
    rows, columns = (-(-side // 2) - PAD for side in inputs.shape[:2])
    pads, stored = [layer.padding for layer in LAYERS[1:]] + [0], _weights()  # of each layer's output
    lag, margin = sum(pads), PAD - LAYERS[0].padding
    band = max(lag, min(BAND_BLOCKS // columns, rows + lag))
    # Each holds a band, after the rows of the last band that the next layer still reads.
    buffers = [
        np.zeros((band + 2 * pad, columns + 2 * pad, layer.filters), np.int16)
        for layer, pad in zip(LAYERS, pads, strict=True)
    ]
    result = np.empty((rows, columns, LAYERS[-1].filters), np.int16)
    for start in range(0, rows + lag, band):
        maps, top = inputs[margin + 2 * start :, margin:], start
        for k, ((_, size, stride, dilation), pad, buffer) in enumerate(zip(LAYERS, pads, buffers, strict=True)):
            first, last = max(-top, 0), min(max(rows - top, 0), band)  # the other rows lie outside the picture
            buffer[: 2 * pad] = buffer[band:]
            buffer[2 * pad + last :] = 0
            out, shift = buffer[2 * pad + first : 2 * pad + last, pad : pad + columns], int(stored["shifts"][k])
            convolve(maps[first:], stored[f"weights{k}"], stored[f"biases{k}"], size, stride, dilation, shift, out)
            maps, top = buffer, top - pad
        result[top + first : top + last] = out
    return result


@cache
def _weights() -> dict[str, NDArray[Any]]:
    with resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file:
        return dict(np.load(file))


_SIGMOID = np.rint(CERTAIN / (1 + np.exp((LOGIT_ZERO - np.arange(MAX_ACTIVATION + 1)) / LOGIT_ONE))).astype(np.int16)
