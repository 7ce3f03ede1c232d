"""The default method's features, in integers: soft-thresholded sums over a response map.

A response map starts as local (Weber) contrast, and a two-dimensional linear predictor may then cancel the weave.
Others come from a whitened matched filter, and from the pill network.
The four features are per area of cloth: the number of pills, the area that they cover, their depth, and the fuzz.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.pilling import log_features, matched_filter, pill_maps, pyramid
from pickglass.tasks.pilling.detectors import Cell, Cue, PillDetector, PillStatistics
from pickglass.tasks.pilling.network import CERTAIN, pill_probability
from pickglass.tasks.pilling.pyramid import ClothPyramid, Plane, PyramidLevel, blur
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
        self._maps: dict[PillDetector, ResponseMap] = {}
        self._sharp: dict[int, ResponseMap] = {}

    def measure(self, detector: PillDetector, thresholds: tuple[int, ...]) -> PillStatistics:
        """The four features at each threshold."""
        ramps, spans = soft_thresholds(thresholds), self.pyramid.level(detector.cell).spans
        sums = np.zeros(len(ramps), np.int64)
        cells, sampled = pill_maps.ramp_sums(self.response(detector), spans, ramps, sums)
        return PillStatistics(log_features.from_ramp_sums(sums, ramps, cells or 1, sampled or 1), cells or 1)

    def pill_mask(self, detector: PillDetector, threshold: int) -> Image:
        """1 for each cell that counts as part of a pill."""
        inner = slice(pill_maps.PAD + pill_maps.RIM, -pill_maps.PAD - pill_maps.RIM)
        return np.pad(self.response(detector)[inner, inner] > _ramp_middle(threshold), pill_maps.RIM).view(np.uint8)

    def response(self, detector: PillDetector) -> ResponseMap:
        """How much each cell looks like a pill, with a border of `pill_maps.PAD` cells."""
        if detector not in self._maps:
            self._maps[detector] = self._compute_response(detector)
        return self._maps[detector]

    def tapped(self, cell: Cell, spacing: int) -> ResponseMap:
        """The contrast that the matched filter reads. Taps two cells apart need it blurred."""
        if spacing == 2:
            return self.response(PillDetector("highlight", cell, 1))
        if cell not in self._sharp:
            level = self.pyramid.level(cell)
            self._sharp[cell] = local_contrast(level.sharp, level.spans)
        return self._sharp[cell]

    def _match(self, detector: PillDetector, likely: NDArray[np.bool_] | None = None) -> ResponseMap:
        """The matched filter's response. The side of the light is told from the `likely` cells, or else from all."""
        contrast, spans = self.tapped(detector.cell, detector.passes), self.pyramid.level(detector.cell).spans
        parts = template_parts(self._templates[detector.cell, detector.passes], detector.cue == "dipole")
        counted = np.ones(contrast.shape, np.uint8) if likely is None else likely.view(np.uint8)
        out = np.zeros(contrast.shape, np.int16)
        matched_filter.respond(contrast, spans, detector.passes, parts, counted, out)
        return out

    def _compute_response(self, detector: PillDetector) -> ResponseMap:
        fine, _, smooth, spans = level = self.pyramid.level(detector.cell)

        def response(cue: Cue) -> ResponseMap:
            return self.response(PillDetector(cue, detector.cell, detector.passes))

        if detector.cue in ("matched", "dipole"):
            return self._match(detector)
        if detector.cue == "network":
            inner = slice(pill_maps.PAD, -pill_maps.PAD)
            probability = pill_probability(network_inputs(level)[inner, inner])
            columns = np.arange(probability.shape[1])
            return np.pad(probability * ((spans[:, :1] <= columns) & (columns < spans[:, 1:])), pill_maps.PAD)
        if detector.cue == "confirmed":
            # The geometric mean of the two. A square root rounds alike on every CPU.
            product = response("network") * np.clip(
                self._match(detector, response("network") > LIKELY), 0, MAX_MATCH
            ).astype(np.float32)
            return np.sqrt(product * np.float32(matched_filter.TYPICAL / CERTAIN)).astype(np.int16)
        if detector.cue == "highlight":
            return local_contrast(self.pyramid.low_pass(detector.cell, detector.passes), spans)
        if detector.cue == "shadow":
            return -response("highlight")
        if detector.cue == "weave":
            # half-weave is prediction / 2 - contrast, so this sum is prediction - contrast.
            out = response("half-weave") + response("highlight")
            return np.add(out, response("half-weave"), out)
        out = np.zeros(response("highlight").shape, np.int16)
        if detector.cue == "half-weave":
            pill_maps.weave_residual(response("highlight"), spans, out)
        else:
            roughness = np.empty_like(smooth)
            pyramid.roughness(fine, smooth, roughness)
            pill_maps.body_response(response("half-weave"), local_contrast(blur(blur(roughness)), spans), spans, out)
        return out


def local_contrast(plane: Plane, spans: NDArray[np.int32]) -> ResponseMap:
    """The plane over its local mean (sigma about 4.5 cells), less one, out of FULL_CONTRAST.

    The mean is a normalised convolution over the cloth alone, so the background leaves no halo.
    """
    height, width = plane.shape
    means, weights = np.empty((2, -(-height // pill_maps.TILE), -(-width // pill_maps.TILE)), np.uint16)
    pill_maps.tile_means(plane, spans, means, weights)
    out = np.zeros((height + 2 * pill_maps.PAD, width + 2 * pill_maps.PAD), np.int16)
    pill_maps.local_contrast(plane, blur(means), blur(weights), spans, out)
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
    contrast, roughness = local_contrast(sharp, spans), np.empty_like(sharp)
    residual = np.zeros_like(contrast)
    pill_maps.weave_residual(contrast, spans, residual)
    pyramid.roughness(fine, sharp, roughness)
    roughness = roughness // 2 + smooth // ROUGHNESS_FLOOR + 2
    return np.stack([contrast, 2 * residual + contrast, local_contrast(roughness, spans)], -1)
