"""The printable targets, and finding one in a picture.

They are ChArUco boards: each marker tells its place and its sheet, so a target may overflow the view at any angle.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

RULER_MM = 100.0  # the line on each sheet by which the print's scale is checked
CELLS = 8  # across a square; its marker takes six of them
LEAST_CORNERS = 12

Points = NDArray[np.float64]  # (count, 2) of x and y


class Target(NamedTuple):
    """One printable ChArUco board. Columns and rows count its squares."""

    square_mm: int
    columns: int
    rows: int
    first_marker: int
    view: str  # the widths of view that it suits

    @property
    def markers(self) -> range:
        """The ids of its ArUco markers, which no other sheet uses."""
        return range(self.first_marker, self.first_marker + self.columns * self.rows // 2)

    def board(self) -> cv2.aruco.CharucoBoard:
        """OpenCV's description of it, in mm."""
        size, marker_mm = (self.columns, self.rows), self.square_mm * (CELLS - 2) / CELLS
        return cv2.aruco.CharucoBoard(size, self.square_mm, marker_mm, _dictionary(), np.array(self.markers, np.int32))

    def cells(self) -> Image:
        """The pattern, black and white, at one pixel a cell."""
        return np.asarray(self.board().generateImage((self.columns * CELLS, self.rows * CELLS)), np.uint8)


TARGETS = (
    Target(3, 29, 21, 0, "20 to 70 mm"),
    Target(6, 33, 25, 310, "60 to 180 mm"),
    Target(12, 21, 15, 730, "150 to 300 mm"),
)


class TargetCorners(NamedTuple):
    """The chessboard corners that were found, in pairs of places."""

    sheet: Target
    on_target: Points  # mm
    in_picture: Points  # px


def find_target(grey: Image) -> TargetCorners:
    """The corners of the squares that are in view."""
    _, markers, _ = cv2.aruco.ArucoDetector(_dictionary()).detectMarkers(grey)
    seen = set() if markers is None else set(np.ravel(markers).tolist())
    sheet = max(TARGETS, key=lambda sheet: len(seen.intersection(sheet.markers)))
    board = sheet.board()
    corners, numbers, _, _ = cv2.aruco.CharucoDetector(board).detectBoard(grey)
    if numbers is None or len(numbers) < LEAST_CORNERS:
        raise PickglassError(
            "too little of the target is in view" if len(seen) > 1 else "no target is in view",
            "lay one of calibration/target-*.pdf under the camera, lit and in focus, "
            "so that at least 6 by 5 squares show, each at least 25 px wide",
        )
    on_target = np.reshape(board.getChessboardCorners(), (-1, 3))[np.ravel(numbers), :2]
    return TargetCorners(sheet, on_target.astype(np.float64), np.reshape(corners, (-1, 2)).astype(np.float64))


def _dictionary() -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
