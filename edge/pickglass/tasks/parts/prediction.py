"""What the classifiers of both methods share: their input, their answer, and how their arrays are checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.parts.window import Floats

Features = Mapping[str, Floats]  # by family: one part's vector, or a matrix with a row for each picture

MIN_CONFIDENCE = 0.5  # a part with less never passes
MAX_STORED = 1e9  # no product of a model's numbers overflows below this

CUT = Reason("cut_part", "the part is cut by the frame's edge")


class Prediction(NamedTuple):
    """A classifier's answer for one part."""

    class_index: int
    confidence: float  # from 0 to 1
    rejection: Reason | None = None  # why the confidence is below MIN_CONFIDENCE
    match: float = 0.0  # for a part that is rejected as novel, the confidence by its class score alone


def confidence_at(value: float, zero_at: float, threshold: float, one_at: float) -> float:
    """Maps a score to a confidence, piecewise linearly, with MIN_CONFIDENCE at `threshold`. It may rise or fall."""
    position = (value - threshold) / (one_at - threshold)
    if position < 0:
        position = (threshold - value) / (zero_at - threshold)
    return MIN_CONFIDENCE * (1 + min(max(position, -1.0), 1.0))


def squared_norms(rows: NDArray[Any]) -> NDArray[Any]:
    """The squared Euclidean length along the last axis."""
    return np.add.reduce(rows * rows, axis=-1)


def squared_distances(points: Floats, others: Floats) -> Floats:
    """Squared Euclidean distances, (points, others)."""
    return np.maximum(squared_norms(points)[:, None] + squared_norms(others) - 2 * points @ others.T, 0)


def stored_floats(arrays: Arrays, name: str, *shape: int | None) -> Floats:
    """A float array of the model file. Raises ValueError if its shape or its range is wrong."""
    array = take(arrays, name, np.float32, shape).astype(np.float64)
    if not np.abs(array).max(initial=0) <= MAX_STORED:
        raise ValueError(f"its array {name} is out of range")
    return array
