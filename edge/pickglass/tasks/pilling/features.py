"""The default method's features, in integers: soft-thresholded sums over a response map.

A response map starts as local (Weber) contrast, and a two-dimensional linear predictor may then cancel the weave.
Others come from a whitened matched filter, and from the pill network.
The four features are per area of cloth: the number of pills, the area that they cover, their depth, and the fuzz.
"""

from collections.abc import Mapping
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.pilling import log_features, matched_filter, pill_maps, pyramid
from pickglass.tasks.pilling.detectors import Cell, Cue, PillDetector, PillStatistics
from pickglass.tasks.pilling.network import CERTAIN, pill_probability
from pickglass.tasks.pilling.pyramid import ClothPyramid, PyramidLevel
from pickglass.tasks.pilling.settings import Template

ResponseMap = NDArray[np.int16]
Templates = Mapping[tuple[int, int], Template]  # by a detector's `cell` and `passes`

FULL_CONTRAST = 1024  # a response as large as the local mean
PILL_COUNT, COVERED_AREA, FUZZ = 0, 1, 3  # indices of features
# The features before FUZZ, of cloth with no pill.
NO_PILLS = tuple(
    map(log_features.log2, (log_features.COUNT_OFFSET, log_features.AREA_OFFSET, log_features.DEPTH_OFFSET))
)
# Those that training tries: six to the octave, from 1.4% to 55% contrast.
THRESHOLDS = tuple(round(14 * 2 ** (step / 6)) for step in range(33))

# Both were set by trial on simulated cloth and the training halves.
RAMP_DIVISOR = 4  # a soft threshold rises over this fraction of its own value, so that noise cannot make a grade jump
DEPTH_CLIP = 3  # a pill's depth counts up to this multiple of the threshold
LIKELY = CERTAIN // 4  # of the network's response
MAX_MATCH = 3 * matched_filter.TYPICAL // 2  # a stronger match confirms a pill no further
ROUGHNESS_FLOOR = 64  # the shade over this is added to the roughness, so that on smooth cloth its contrast is not noise


class ResponseFeatures:
    """The features of one picture. A threshold is out of FULL_CONTRAST. Detectors share their maps."""

    def __init__(self, pyramid: ClothPyramid, templates: Templates | None = None) -> None:
        self.pyramid, self._templates = pyramid, templates or {}
        self._maps: dict[tuple[Cue, Cell, int], ResponseMap] = {}

    def measure(self, detector: PillDetector, thresholds: tuple[int, ...]) -> PillStatistics:
        """The four features at each threshold."""
        ramps, spans = soft_thresholds(thresholds), self.pyramid.level(detector.cell).spans
        sums, cells, sampled = pill_maps.ramp_sums(self.response(detector), spans, ramps)
        return PillStatistics(log_features.from_ramp_sums(sums, ramps, cells or 1, sampled or 1), cells or 1)

    def pill_mask(self, detector: PillDetector, threshold: int) -> Image:
        """1 for each cell that counts as part of a pill."""
        inner = slice(pill_maps.PAD + pill_maps.RIM, -pill_maps.PAD - pill_maps.RIM)
        return np.pad(self.response(detector)[inner, inner] > _ramp_middle(threshold), pill_maps.RIM).view(np.uint8)

    def response(self, detector: PillDetector) -> ResponseMap:
        """How much each cell looks like a pill, with a border of `pill_maps.PAD` cells."""
        return self._map(detector.cue, detector.cell, detector.passes)

    def tapped(self, cell: Cell, spacing: int) -> ResponseMap:
        """The contrast that the matched filter reads. Taps two cells apart need it blurred."""
        return self._map("highlight", cell, spacing - 1)

    def _map(self, cue: Cue, cell: Cell, passes: int) -> ResponseMap:
        key = cue, cell, passes
        if key not in self._maps:
            self._maps[key] = self._compute_map(cue, cell, passes)
        return self._maps[key]

    def _compute_map(self, cue: Cue, cell: Cell, passes: int) -> ResponseMap:
        fine, _, smooth, spans = level = self.pyramid.level(cell)
        if cue == "highlight":
            return pill_maps.local_contrast(self.pyramid.low_pass(cell, passes), spans)
        if cue == "shadow":
            return -self._map("highlight", cell, passes)
        if cue == "half-weave":
            return pill_maps.weave_residual(self._map("highlight", cell, passes), spans)
        if cue == "weave":
            # half-weave is prediction / 2 - contrast, so this sum is prediction - contrast.
            out = self._map("half-weave", cell, passes) + self._map("highlight", cell, passes)
            return np.add(out, self._map("half-weave", cell, passes), out)
        if cue == "body":
            roughness = pill_maps.local_contrast(pyramid.blur(pyramid.blur(pyramid.roughness(fine, smooth))), spans)
            return pill_maps.body_response(self._map("half-weave", cell, passes), roughness, spans)
        if cue == "network":
            return pill_probability(network_inputs(level), spans)
        contrast, parts = self.tapped(cell, passes), template_parts(self._templates[cell, passes], cue == "dipole")
        if cue != "confirmed":
            return matched_filter.respond(contrast, spans, passes, parts, contrast, -2 * FULL_CONTRAST)
        # The side of the light is told from the cells that the network finds likely.
        likely = self._map("network", cell, passes)
        out = matched_filter.respond(contrast, spans, passes, parts, likely, LIKELY)
        matched_filter.confirm(likely, CERTAIN, MAX_MATCH, out)
        return out


@lru_cache(maxsize=64)
def template_parts(template: Template, odd_only: bool) -> NDArray[np.int16]:
    """A template as `matched_filter.respond` takes it."""
    upright = np.reshape(template, (matched_filter.SIDE, -1))
    taps = np.array([upright.ravel(), np.rot90(upright).ravel()])
    parts = np.array([(taps + taps[:, ::-1]) * (not odd_only), taps - taps[:, ::-1]])
    return (parts[..., : matched_filter.PAIRS] / 2).astype(np.int16)


@lru_cache(maxsize=64)
def soft_thresholds(thresholds: tuple[int, ...]) -> NDArray[np.int16]:
    """Six ramps (local maxima only?, low, high) for each threshold, in the order of `log_features.from_ramp_sums`."""
    ramps = []
    for low in thresholds:
        high, middle = low + _ramp_width(low), _ramp_middle(low)
        ramps += [
            (True, low, high),  # pill count
            (False, low, high),  # covered area
            (False, low, DEPTH_CLIP * low),  # depth
            (False, 0, low),  # fuzz
            (True, middle, middle + 1),  # whole pills, for the finding's measures
            (False, middle, middle + 1),  # whole cells, likewise
        ]
    return np.array(ramps, np.int16)


def _ramp_width(threshold: int) -> int:
    return threshold // RAMP_DIVISOR + 1


def _ramp_middle(threshold: int) -> int:
    return threshold + _ramp_width(threshold) // 2


def network_inputs(level: PyramidLevel) -> ResponseMap:
    """Shaped (row, column, channel): the contrast of each cell, that less the weave, and the contrast of roughness."""
    fine, sharp, smooth, spans = level
    contrast = pill_maps.local_contrast(sharp, spans)
    residual = pill_maps.weave_residual(contrast, spans)
    residual *= 2
    residual += contrast
    roughness = pyramid.roughness(fine, sharp)
    roughness //= 2
    roughness += smooth // ROUGHNESS_FLOOR + 2
    return np.asarray(cv2.merge([contrast, residual, pill_maps.local_contrast(roughness, spans)]), np.int16)
