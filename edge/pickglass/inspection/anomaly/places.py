"""What was taught at each place of the frame, or of an object at any angle (after PaDiM: Defard et al., 2021).

The picture is never turned. Its features hardly depend on direction, so each cell only looks up its place.
"""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import CELL, MAX_LEVELS, Halvings, Shorts
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.anomaly.cells import Feature
from pickglass.kernels.anomaly.deviations import Scale, deviate, turned_places
from pickglass.vision import alignment
from pickglass.vision.alignment import BITS, COSINES, RINGS, SINES, TURNS, Pose

PLACED, Z_UNIT, GAIN_BITS = int(Scale.PLACED), int(Scale.Z_UNIT), int(Scale.GAIN_BITS)
LOCATING_SIDE = 160  # px: a picture is halved until it is no longer than this, to find the object in it


class InFrame(Struct, frozen=True, forbid_unknown_fields=True, tag="frame"):
    """Things keep their places in the frame. A frame of another size is stretched over the taught one."""

    def pose(self, image: Image, halvings: Halvings | None = None) -> None:
        return None


class Upright(InFrame, frozen=True, forbid_unknown_fields=True, tag="upright"):
    """The picture is of one object, which has been centred and turned upright on a plain ground."""


class OnObject(Struct, frozen=True, forbid_unknown_fields=True, tag="object"):
    """One object lies anywhere in the frame, at any angle."""

    radius: Annotated[int, Meta(ge=1, le=1 << 14)]  # px, of the shrunk picture
    template: Annotated[bytes, Meta(min_length=RINGS * TURNS, max_length=RINGS * TURNS)]

    def pose(self, image: Image, halvings: Halvings | None = None) -> Pose:
        small, zoom = for_locating(image, halvings)
        centre = alignment.centre_of(alignment.silhouette(small), zoom)
        polar = alignment.polar_picture(as_grey(small), centre, self.radius, zoom)
        return Pose(*centre, alignment.best_turn(polar, np.frombuffer(self.template, np.int8).reshape(RINGS, TURNS)))


Placement = InFrame | Upright | OnObject


class Places(NamedTuple):
    """Both are [row, column, feature], for one level."""

    place_means: Shorts
    place_gains: Shorts  # Z_UNIT over the standard deviation, with GAIN_BITS after the point

    def add_deviations(self, features: Shorts, level: int, pose: Pose | None) -> None:
        """Fills the features from PLACE on."""
        places = place_indices(features.shape[:2], self.place_means.shape[:2], level, pose)
        deviate(*self, places, Feature.PLACE, features)


def for_locating(image: Image, halvings: Halvings | None = None) -> tuple[Image, int]:
    """A small copy, and how many times smaller it is."""
    times = ((max(image.shape[:2]) - 1) // LOCATING_SIDE).bit_length()
    return (halvings or Halvings(image))[times], 1 << times


def place_indices(cells: tuple[int, ...], places: tuple[int, ...], level: int, pose: Pose | None) -> NDArray[np.intp]:
    """Each cell's place, counted row by row. An object's centre is the middle place, and the rim serves all beyond."""
    if pose is None:
        return _stretched_places(cells, places)
    size, indices = CELL << level, np.empty(cells, np.intp)
    cos, sin, bits = int(COSINES[pose.turn]), int(SINES[pose.turn]), BITS + size.bit_length() - 1
    turned_places(size // 2 - pose.x, size // 2 - pose.y, size, cos, sin, bits, places[0], places[1], indices)
    return indices


@lru_cache(maxsize=2 * MAX_LEVELS)
def _stretched_places(cells: tuple[int, ...], places: tuple[int, ...]) -> NDArray[np.intp]:
    y, x = ((2 * np.arange(own) + 1) * taught // (2 * own) for own, taught in zip(cells, places, strict=True))
    return np.asarray(y[:, None] * places[1] + x, np.intp)
