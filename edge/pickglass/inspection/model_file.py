"""The model file: an NPZ of a JSON card, a self-test picture and the task's arrays, sealed by a checksum.

docs/model-file.md describes the format.
"""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection import MAX_LAMPS
from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.inspection.coverage import CoverageLimits
from pickglass.inspection.gate import GateLimits
from pickglass.io import npz
from pickglass.io.files import read_capped
from pickglass.io.npz import Arrays as Arrays
from pickglass.io.npz import seal as seal
from pickglass.io.npz import take as take
from pickglass.labels import Labels

FORMAT = 2
MAX_BYTES = 64 << 20

_KIND = npz.Kind("model", FORMAT, "task", MAX_BYTES, "copy it again, or make one with `pickglass train`")
damaged = _KIND.damaged


class Card(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that a model holds besides arrays."""

    format: int = FORMAT
    task: str
    method: str
    labels: Labels
    article: str | None
    articles: Annotated[int, Meta(ge=1)] = 1  # how many were taught
    lamps: Annotated[int, Meta(ge=1, le=MAX_LAMPS)] = 1  # the frames of one view
    mm_per_px: Annotated[float, Meta(ge=1e-4, le=1e3)] | None  # the optics that it was taught under
    pictures: int
    seed: int
    seen: bytes = b""  # the fingerprints of the training pictures, so that `evaluate` can tell them
    gate: GateLimits
    coverage: CoverageLimits = CoverageLimits()  # format 1 has none: see tasks/migration.py
    sensitivity: Annotated[tuple[Sensitivity, ...], Meta(max_length=512)] = ()  # to planted defects
    settings: dict[str, Any]  # the task's own
    expected: Finding  # of the self-test picture


class Contents(NamedTuple):
    """All that a model file holds. `probe` is the self-test picture."""

    card: Card
    probe: NDArray[np.uint8]
    arrays: Arrays


def pack(contents: Contents) -> bytes:
    """The file's bytes. The same contents give the same bytes."""
    return npz.pack(contents.card, {**contents.arrays, "probe": contents.probe})


def read_bytes(path: Path) -> bytes:
    """A model file's bytes. Raises PickglassError if it cannot be read, or is too large."""
    content = read_capped(path, MAX_BYTES, f"the model {path}", "check the path, or make one with `pickglass train`")
    if len(content) > MAX_BYTES:
        raise PickglassError(f"{path} is larger than a model may be ({MAX_BYTES >> 20} MB)", "check the path")
    return content


def unpack(content: bytes, name: str) -> Contents:
    """Checks the whole file. `name` is for messages."""
    card, arrays = npz.unpack(content, name, _KIND, Card)
    if "probe" not in arrays:
        raise damaged(name, "it lacks its self-test picture")
    return Contents(card, arrays.pop("probe"), arrays)
