"""Brings the detector's maps to one scale, and finds the places that stand out on it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.inspection.anomaly.detector import Maps
from pickglass.inspection.anomaly.levels import MAX_LEVELS, Pyramid
from pickglass.io.pictures import Image
from pickglass.kernels.anomaly.cells import Feature
from pickglass.vision.boxes import Box

Source = Literal["logit", "distance", "place", "mismatch", "bright line", "dark line"]

FEATURES: dict[Source, Feature] = {
    "distance": Feature.NEAR_DISTANCE,
    "place": Feature.NEAR_PLACE,
    "mismatch": Feature.MISMATCH,
    "bright line": Feature.BRIGHT_LINE,
    "dark line": Feature.DARK_LINE,
}
LOWEST = -(1 << 30)  # of a cell that is left out
MAX_SPOTS = 100  # of each test
GUARD_CELLS = 2  # left out beside an untaught mask, at each level; with one, real checks and prints raised alarms


class Test(Struct, frozen=True, forbid_unknown_fields=True):
    """One map, and the z-score of its values. The centre includes the test's share of the false alarms."""

    source: Source
    level: Annotated[int, Meta(ge=0, lt=MAX_LEVELS)]
    centre: Annotated[int, Meta(ge=LOWEST, le=-LOWEST)] = 0
    scale: Annotated[int, Meta(ge=1, le=-LOWEST)] = 1

    def values(self, maps: Maps) -> NDArray[Any]:
        if self.source == "logit":
            return maps.logits[self.level]
        return maps.features[self.level][..., FEATURES[self.source]]

    def z_score(self, value: Any) -> Any:
        return (value - float(self.centre)) / self.scale


class Spot(NamedTuple):
    """A place that stands out."""

    z_score: float
    box: Box
    peak: tuple[int, int]  # x, y


class Evidence:
    """What every test says of the `area` of a picture. `judged` masks that area, if some of it does not count.

    `untaught` is the part of that mask which the detector was not taught with, and whose edge would stand out.
    """

    def __init__(
        self,
        maps: Maps,
        tests: Sequence[Test],
        pyramid: Pyramid,
        area: Box,
        judged: Image | None,
        untaught: Image | None = None,
    ) -> None:
        self.area, self._tests = area, tests
        self._sizes = [pyramid.cell_size(test.level) for test in tests]
        self._values = [test.values(maps) for test in tests]
        if judged is not None:
            kept = _touched_cells(judged, pyramid)
            for own, near in zip(kept, () if untaught is None else _touched_cells(untaught, pyramid), strict=False):
                own &= cv2.dilate(near.view(np.uint8), np.ones((2 * GUARD_CELLS + 1,) * 2, np.uint8)) == 0
            self._values = [
                np.where(kept[test.level], values, np.int32(LOWEST))
                for test, values in zip(tests, self._values, strict=True)
            ]

    def z_scores(self, box: Box) -> list[float]:
        """Each test's highest, among the cells that the box touches."""
        if box == self.area:
            return [test.z_score(int(values.max())) for test, values in zip(self._tests, self._values, strict=True)]
        own = self._own(box)
        return [
            test.z_score(int(own.cells(size).of(values).max()))
            for test, size, values in zip(self._tests, self._sizes, self._values, strict=True)
        ]

    def strongest(self, box: Box) -> Spot:
        """The highest cell that the box touches, and the cells round it that are nearly as high."""
        z_scores = self.z_scores(box)
        index = z_scores.index(max(z_scores))
        cells = self._own(box).cells(self._sizes[index])
        row, column = divmod(int(cells.of(self._values[index]).argmax()), cells.width)
        return self._spot(index, cells.y + row, cells.x + column, z_scores[index], self._values[index])[0]

    def spots(self, z_limit: float) -> list[tuple[Spot, int]]:
        """Every place above the limit, with the size of its cells. The finest come first."""
        found = []
        for index in sorted(range(len(self._tests)), key=self._sizes.__getitem__):
            test, values = self._tests[index], self._values[index].astype(np.int32)
            for _ in range(MAX_SPOTS):
                row, column = divmod(int(values.argmax()), values.shape[1])
                if test.z_score(int(values[row, column])) <= z_limit:
                    break
                spot, cells = self._spot(index, row, column, z_limit, values)
                cells.of(values)[:] = LOWEST
                found.append((spot, self._sizes[index]))
        return found

    def z_map(self) -> NDArray[np.float32]:
        """The highest z-score at each of the finest cells."""
        finest = min(self._sizes)
        _, _, width, height = self._own(self.area).cells(finest)
        highest = np.full((height, width), -np.inf, np.float32)
        for test, size, values in zip(self._tests, self._sizes, self._values, strict=True):
            z_scores = np.maximum(test.z_score(values), -size / finest).astype(np.float32)
            enlarged = cv2.resize(z_scores, None, fx=size / finest, fy=size / finest)
            np.maximum(highest, enlarged[:height, :width], out=highest)
        return highest

    def _own(self, box: Box) -> Box:
        """The part of the box that lies in the area, from the area's corner."""
        x, y, width, height = box.grown(0, self.area)
        return Box(x - self.area.x, y - self.area.y, width, height)

    def _spot(self, index: int, row: int, column: int, z_limit: float, values: NDArray[Any]) -> tuple[Spot, Box]:
        """It reaches down to half of the peak's z-score, or to just under the limit if that is lower."""
        test, size = self._tests[index], self._sizes[index]
        z_score = test.z_score(int(values[row, column]))
        floor = min(z_score / 2, z_limit - 1)
        high = (values >= min(test.centre + int(floor * test.scale), int(values[row, column]))).view(np.uint8)
        cells = Box(*cv2.floodFill(high, None, (column, row), (2,), flags=8)[3])
        left, top = self.area[:2]
        box = Box(left + size * cells.x, top + size * cells.y, size * cells.width, size * cells.height).grown(
            0, self.area
        )
        peak = min(left + column * size + size // 2, box.right - 1), min(top + row * size + size // 2, box.bottom - 1)
        return Spot(z_score, box, peak), cells


def _touched_cells(judged: Image, pyramid: Pyramid) -> list[NDArray[np.bool_]]:
    """For each level, the cells that hold any judged pixel."""
    masks: list[NDArray[np.bool_]] = []
    for level in range(pyramid.levels):
        step = 2 if level else pyramid.cell_size(0)
        judged = np.ascontiguousarray(
            cv2.dilate(judged, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
        )
        masks.append(judged > 0)
    return masks
