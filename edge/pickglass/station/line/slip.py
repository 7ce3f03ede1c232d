"""Checks the measured travel against the pictures, which show it if a wheel slips or a set speed is wrong."""

from typing import NamedTuple

from pickglass.io.pictures import Image
from pickglass.station.line.registration import Strips, find_shift, moving_up
from pickglass.station.line.web_position import MIN_COMPARED_MM

# The measure stands unless the pictures differ from it by more than both of these.
TOLERANCE_MM = 3.0  # a little over one edge of the coarsest wheel that the manual suggests
TOLERANCE_SHARE = 0.05  # of the travel: frames are compared before a profile takes out the lens's distortion
KEYFRAME_SHARE = 1 / 3  # of a frame's length. Over a shorter way, a slow line's slip would hide in the tolerance
_ROUNDING_MM = 1.0  # a report takes frames that are this far apart to meet


class _Judged(NamedTuple):
    strips: Strips
    position: float
    mm_per_px: float

    @property
    def length_mm(self) -> float:
        return len(self.strips.pixels) * self.mm_per_px


class SlipCheck:
    """Compares each frame with a keyframe, which is a recent frame that was judged."""

    def __init__(self, direction: str) -> None:
        self._direction = direction
        self._keyframe: _Judged | None = None
        self._last: _Judged | None = None
        self._strips: Strips | None = None  # of the frame in hand
        self._is_matched = False

    def slip(self, pixels: Image, position: float) -> float | None:
        """The mm by which a frame lies beyond its measured position. None if it should overlap, but has no match."""
        self._strips = Strips(moving_up(pixels, self._direction))
        self._is_matched, key = False, self._keyframe
        if key and abs(position - key.position) > KEYFRAME_SHARE * key.length_mm:
            key = self._last
        # Across a measured gap, only a print's repeat could match, and it would close the gap.
        if key is None or abs(travel := position - key.position) > key.length_mm + _ROUNDING_MM:
            return 0.0
        expected = travel / key.mm_per_px
        tolerance = max(TOLERANCE_MM, TOLERANCE_SHARE * abs(travel)) / key.mm_per_px
        shift = find_shift(key.strips, self._strips, expected, tolerance, abs(travel) <= MIN_COMPARED_MM)
        if shift is None:
            return None
        self._keyframe, self._is_matched = key, True
        return (shift - expected) * key.mm_per_px

    def note_judged(self, position: float, mm_per_px: float) -> None:
        """The frame in hand was judged, and placed there."""
        assert self._strips
        self._last = _Judged(self._strips, position, mm_per_px)
        if not self._is_matched:
            self._keyframe = self._last
