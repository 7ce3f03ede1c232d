"""What was taught at each place of the frame, or of an object at any angle (after PaDiM: Defard et al., 2021).

The picture is never turned. Its features hardly depend on direction, so each cell only looks up its place.
"""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import CELL, Shorts, shrunk
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.anomaly.cells import Feature
from pickglass.vision import alignment
from pickglass.vision.alignment import RINGS, TURNS, Pose

PLACED = Feature.NEAR_PLACE - Feature.PLACE  # so many of the first features have a mean for each place
Z_UNIT, MAX_Z = 32, 30
GAIN_BITS = 8
LOCATING_SIDE = 160  # px: a picture is halved until it is no longer than this, to find the object in it


class InFrame(Struct, frozen=True, forbid_unknown_fields=True, tag="frame"):
    """Things keep their places in the frame. A frame of another size is stretched over the taught one."""

    def pose(self, image: Image) -> None:
        return None


class Upright(InFrame, frozen=True, forbid_unknown_fields=True, tag="upright"):
    """The picture is of one object, which has been centred and turned upright on a plain ground."""


class OnObject(Struct, frozen=True, forbid_unknown_fields=True, tag="object"):
    """One object lies anywhere in the frame, at any angle."""

    radius: Annotated[int, Meta(ge=1, le=1 << 14)]  # px, of the shrunk picture
    template: Annotated[bytes, Meta(min_length=RINGS * TURNS, max_length=RINGS * TURNS)]

    def pose(self, image: Image) -> Pose:
        small, zoom = for_locating(image)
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
        means, gains = self
        if pose or features.shape[:2] != means.shape[:2]:
            places = place_indices(features.shape[:2], means.shape[:2], level, pose)
            means, gains = (part.reshape(-1, PLACED).take(places, axis=0) for part in self)
        deviations = (features[..., :PLACED] - means) * gains.astype(np.int32) >> GAIN_BITS
        clipped = np.minimum(np.maximum(deviations, -Z_UNIT * MAX_Z), Z_UNIT * MAX_Z).astype(np.int16)
        features[..., Feature.PLACE : Feature.NEAR_PLACE] = clipped
        total = abs(clipped) @ np.ones(PLACED, np.int16) // PLACED
        features[..., Feature.NEAR_PLACE] = cv2.boxFilter(total, -1, (3, 3), normalize=False) // 9


def for_locating(image: Image) -> tuple[Image, int]:
    """A small copy, and how many times smaller it is."""
    times = ((max(image.shape[:2]) - 1) // LOCATING_SIDE).bit_length()
    return shrunk(image, times), 1 << times


def place_indices(cells: tuple[int, ...], places: tuple[int, ...], level: int, pose: Pose | None) -> NDArray[np.intp]:
    """Each cell's place, counted row by row. An object's centre is the middle place, and the rim serves all beyond."""
    rows, columns = np.arange(cells[0], dtype=np.int32)[:, None], np.arange(cells[1], dtype=np.int32)
    if pose is None:
        y, x = (2 * rows + 1) * places[0] // (2 * cells[0]), (2 * columns + 1) * places[1] // (2 * cells[1])
    else:
        size = CELL << level
        across, down = pose.to_object(columns * size + size // 2, rows * size + size // 2)
        y, x = (
            (own // size + count // 2).clip(0, count - 1) for own, count in zip((down, across), places, strict=True)
        )
    return (y * places[1] + x).astype(np.intp)
