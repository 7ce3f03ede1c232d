"""From the cloth in a picture to the features of its pilling, in integers throughout."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.pilling import blobs, log_features, pill_maps, pyramid
from pickglass.tasks.pilling.segmentation import Cloth

Plane = NDArray[np.uint16]
Map = NDArray[np.int16]

# shadow: darker than its surroundings. weave, half-weave: darker than the weave predicts. body: a shadow beside
# something bright and smooth. highlight: brighter than its surroundings. below, above: the paper's global threshold.
Cue = Literal["shadow", "half-weave", "weave", "body", "highlight", "below", "above"]
PAPER_CUES: tuple[Cue, ...] = ("below", "above")
FEATURES = ("pills", "covered area", "depth", "fuzz")
PAPER_FEATURES = ("pills", "area", "mean area", "area ratio", "density")

MIN_CELLS = 8  # a side


class Sight(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    """One way to look for pills."""

    cue: Cue
    cell: Literal[2, 4, 8, 16]  # px a side
    passes: Literal[1, 2]  # of the blur

    @property
    def sigma(self) -> float:
        """Of the whole low-pass filter, in px."""
        return (self.cell**2 * (self.passes + 3 / 16) + (self.cell**2 / 4 - 1) / 12) ** 0.5

    @property
    def features(self) -> tuple[str, ...]:
        return PAPER_FEATURES if self.cue in PAPER_CUES else FEATURES


class Readings(NamedTuple):
    """What one sight shows, a row for each level."""

    table: NDArray[np.int32]  # the features (log2, Q10), then the number of pills and the cells that they cover
    cells: int  # of cloth

    @property
    def features(self) -> NDArray[np.int32]:
        return self.table[:, :-2]


class _Scale(NamedTuple):
    fine: Image  # twice the size of the planes
    sharp: Plane
    smooth: Plane
    spans: NDArray[np.int32]


class Evidence:
    """The cloth of one picture. Planes are made when first needed, and shared between sights."""

    def __init__(self, image: Image, cloth: Cloth) -> None:
        self.cloth = cloth
        self._crop = image[cloth.box]
        self._scales: dict[int, _Scale] = {}
        self._maps: dict[Sight, Map] = {}

    def fits(self, cell: int) -> bool:
        return min(self._crop.shape[:2]) >= MIN_CELLS * cell

    def read(self, sight: Sight, levels: tuple[int, ...]) -> Readings:
        """A level is a contrast out of 1024, or for the paper's cues a grey level times 16."""
        spans = self._scale(sight.cell).spans
        if sight.cue in PAPER_CUES:
            cells = max(1, int((spans[:, 1] - spans[:, 0]).sum()))
            found = np.array([blobs.count(mask) for mask in self._opened(sight, levels)], np.int64)
            return Readings(log_features.of_spots(found, cells), cells)
        ramps = _ramps(levels)
        sums = np.zeros(len(ramps), np.int64)
        cells, sampled = pill_maps.tally(self.map(sight), spans, ramps, sums)
        return Readings(log_features.of_ramps(sums, ramps, cells or 1, sampled or 1), cells or 1)

    def texture(self, cell: int) -> list[int]:
        """The kind of cloth: its shade, the contrast of its yarn and of its stitches, and their ratio (log2, Q10)."""
        cells, level, yarn, stitch = (log_features.log2(total + 1) for total in pyramid.grain(*self._scale(cell)))
        return [level - cells, yarn - level, stitch - level, yarn - stitch]

    def pills(self, sight: Sight, level: int) -> Image:
        """A mask of the cells that count as pills."""
        if sight.cue in PAPER_CUES:
            return self._opened(sight, [level])[0]
        counted = slice(pill_maps.PAD + pill_maps.RIM, -pill_maps.PAD - pill_maps.RIM)
        return np.pad(self.map(sight)[counted, counted] > _clear(level), pill_maps.RIM).view(np.uint8)

    def map(self, sight: Sight) -> Map:
        """How much each cell looks like a pill."""
        if sight not in self._maps:
            self._maps[sight] = self._new_map(sight)
        return self._maps[sight]

    def _new_map(self, sight: Sight) -> Map:
        fine, _, smooth, spans = self._scale(sight.cell)

        def other(cue: Cue) -> Map:
            return self.map(Sight(cue, sight.cell, sight.passes))

        if sight.cue == "highlight":
            return _contrast(self._low_pass(sight), spans)
        if sight.cue == "shadow":
            return -other("highlight")
        if sight.cue == "weave":
            out = other("half-weave") + other("highlight")
            return np.add(out, other("half-weave"), out)
        out = np.zeros(other("highlight").shape, np.int16)
        if sight.cue == "half-weave":
            pill_maps.against_weave(other("highlight"), spans, out)
        else:
            rough = np.empty_like(smooth)
            pyramid.roughness(fine, smooth, rough)
            pill_maps.beside_body(other("half-weave"), _contrast(_blurred(_blurred(rough)), spans), spans, out)
        return out

    def _low_pass(self, sight: Sight) -> Plane:
        smooth = self._scale(sight.cell).smooth
        return smooth if sight.passes == 1 else _blurred(smooth)

    def _opened(self, sight: Sight, levels: Sequence[int]) -> list[Image]:
        plane, spans = self._low_pass(sight), self._scale(sight.cell).spans
        masks = list(np.empty((len(levels), *plane.shape), np.uint8))
        for level, mask in zip(levels, masks, strict=True):
            blobs.opened(plane, spans, level, sight.cue == "below", mask)
        return masks

    def _scale(self, cell: int) -> _Scale:
        if cell not in self._scales:
            fine = as_grey(self._crop) if cell == 2 else self._crop
            for _ in range(cell.bit_length() - 2):
                fine, finer = np.empty((fine.shape[0] // 2, fine.shape[1] // 2), np.uint8), fine
                (pyramid.pool if finer.ndim == 2 else pyramid.pool_colour)(finer, fine)
            sharp = np.empty((fine.shape[0] // 2, fine.shape[1] // 2), np.uint16)
            pyramid.halve(fine, sharp)
            per_block = self.cloth.block // cell
            spans = np.minimum(self.cloth.spans * per_block, sharp.shape[1]).repeat(per_block, 0)[: len(sharp)]
            self._scales[cell] = _Scale(fine, sharp, _blurred(sharp), spans)
        return self._scales[cell]


def _blurred(plane: Plane) -> Plane:
    out = np.empty_like(plane)
    pyramid.blur(plane, out)
    return out


def _contrast(plane: Plane, spans: NDArray[np.int32]) -> Map:
    """The plane over its mean within about 4.5 cells. Only cloth enters that mean, so the paper leaves no halo."""
    height, width = plane.shape
    means, weights = np.empty((2, -(-height // pill_maps.TILE), -(-width // pill_maps.TILE)), np.uint16)
    pill_maps.tiles(plane, spans, means, weights)
    out = np.zeros((height + 2 * pill_maps.PAD, width + 2 * pill_maps.PAD), np.int16)
    pill_maps.contrast(plane, _blurred(means), _blurred(weights), spans, out)
    return out


def _rise(level: int) -> int:
    """A cell counts in part from `level` up, and in full this much higher, so that noise cannot make a grade jump."""
    return level // 4 + 1


def _clear(level: int) -> int:
    return level + _rise(level) // 2


@lru_cache(maxsize=64)
def _ramps(levels: tuple[int, ...]) -> NDArray[np.int16]:
    """In the order in which `octaves.of_ramps` takes their sums."""
    rows = []
    for level in levels:
        full, clear = level + _rise(level), _clear(level)
        rows += [(1, level, full), (0, level, full), (0, level, 3 * level), (0, 0, level)]
        rows += [(1, clear, clear + 1), (0, clear, clear + 1)]
    return np.array(rows, np.int16)
