"""A network of one hidden layer, as plain arrays."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.defects.features import Floats

MAX_HIDDEN = 2048


@dataclass(frozen=True)
class Network:
    """The inputs' standardisation is folded into the first layer."""

    hidden_weights: Floats
    hidden_biases: Floats
    output_weights: Floats
    output_biases: Floats

    def outputs(self, inputs: NDArray[np.floating], *, rectified: bool) -> Floats:
        sums = inputs @ self.hidden_weights + self.hidden_biases
        return (np.maximum(sums, 0) if rectified else np.tanh(sums)) @ self.output_weights + self.output_biases

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def open_network(arrays: Arrays, inputs: int, outputs: int) -> Network:
    hidden = len(take(arrays, "hidden_biases", np.float64, (None,)))
    shapes = (inputs, hidden), (hidden,), (hidden, outputs), (outputs,)
    parts = [take(arrays, f.name, np.float64, shape) for f, shape in zip(fields(Network), shapes, strict=True)]
    if not 0 < hidden <= MAX_HIDDEN or any(abs(part).max() > 1e9 for part in parts):
        raise ValueError("its network is out of range")
    return Network(*parts)
