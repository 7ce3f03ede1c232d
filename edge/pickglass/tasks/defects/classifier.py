"""A multilayer perceptron with one hidden layer, as plain arrays. Both methods use it."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from pickglass.io.npz import Arrays, take
from pickglass.tasks.defects.features import Floats

MAX_HIDDEN = 2048


@dataclass(frozen=True)
class Network:
    """The inputs' standardisation is folded into the first layer. The fields name the model file's arrays."""

    hidden_weights: Floats
    hidden_biases: Floats
    output_weights: Floats
    output_biases: Floats

    def outputs(self, inputs: NDArray[np.floating], *, relu: bool) -> Floats:
        """The linear outputs, good cloth first. The hidden units are ReLU, or else tanh."""
        sums = inputs @ self.hidden_weights + self.hidden_biases
        return (np.maximum(sums, 0) if relu else np.tanh(sums)) @ self.output_weights + self.output_biases


def open_network(arrays: Arrays, inputs: int, outputs: int) -> Network:
    """From a model file's arrays. Raises ValueError if they are out of range."""
    hidden = len(take(arrays, "hidden_biases", np.float64, (None,)))
    shapes = (inputs, hidden), (hidden,), (hidden, outputs), (outputs,)
    parts = [take(arrays, f.name, np.float64, shape) for f, shape in zip(fields(Network), shapes, strict=True)]
    if not 0 < hidden <= MAX_HIDDEN or any(abs(part).max() > 1e9 for part in parts):
        raise ValueError("its network is out of range")
    return Network(*parts)
