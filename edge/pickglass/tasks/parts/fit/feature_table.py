"""Segments and measures the training pictures, each once for all folds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.tasks.parts.features import PART_FAMILIES, SURFACE_FAMILIES, extract_features
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet, search_rows
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, extract_paper_features
from pickglass.tasks.parts.segmentation import REGION_GROWING, WHOLE_FRAME, segment, unsupported_share
from pickglass.tasks.parts.settings import MIN_CONTRAST_SHARE, Scene, frame_size
from pickglass.training.cross_validation import stratified_rows
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices

# These were set by trial. docs/accuracy.md says on which pictures.
TRIAL_PICTURES = 160  # on which the segmenters are compared
CROPPED_PICTURES = 150  # each is cropped four ways, to teach what a cut part looks like
CROP_KEEPS = (0.2, 0.9)  # the least and the most of the part's width
CHANNEL_NOISE = 3  # grey levels between channels that do not count as colour
OFTEN_TRUNCATED = 0.02  # if the frame's edge cuts this share of the taught parts, and at least two, a cut part is named
TRUNCATION_MARGIN = 1.1  # over the most that a taught part was cut
SPAN_QUANTILE, SPAN_MARGIN = 0.02, 0.6  # an object is small below this share of that quantile of the taught parts
SAME_FRAME = 0.9  # if this share of the pictures have one size, they come from one fixed camera


class MeasuredPart(NamedTuple):
    """The most salient part of a training picture."""

    features: dict[str, NDArray[np.float32]]  # by family; single precision halves the cache
    frame: tuple[int, int]  # as `frame_size`
    truncation: float  # these two as in `Segment`
    contrast: float
    span: float  # its close-up's side, over the frame's longer side
    alone: bool  # nothing else stood out
    unsupported: float  # the share of its contour that follows no edge


MeasuredParts = dict[int, MeasuredPart]  # by row


class PartsFeatureTable:
    """A cache of each picture's measurements under each segmenter. Rows are places in the data set."""

    def __init__(self, dataset: Dataset, names: Sequence[str], seed: int, paper: bool) -> None:
        self.samples, self.names, self.seed = dataset.samples, names, seed
        self.classes = np.array([names.index(sample.label) for sample in self.samples])
        self.trial_rows = search_rows(self.classes, TRIAL_PICTURES, seed)
        self._calibrated = dataset.mm_per_px is not None
        self._colour = not paper and any(_is_colourful(self.samples[row].read()) for row in self.trial_rows[::4])
        self._parts: dict[tuple[str, int], MeasuredPart | None] = {}
        self._cropped: dict[tuple[str, int], list[MeasuredPart]] = {}

    def measure(self, segmenters: Sequence[str], rows: Indices) -> None:
        """Fills the cache, reading each picture once for all those segmenters."""

        def work(row: int) -> dict[tuple[str, int], MeasuredPart | None]:
            image = self.samples[row].read()
            return {(segmenter, row): _measure(image, segmenter, self._colour) for segmenter in segmenters}

        if new := [row for row in rows.tolist() if any((name, row) not in self._parts for name in segmenters)]:
            for parts in each(work, new, "features"):
                self._parts |= parts

    def parts(self, segmenter: str, rows: Indices) -> MeasuredParts:
        """Of those rows in which the segmenter finds a part."""
        self.measure([segmenter], rows)
        return {row: part for row in rows.tolist() if (part := self._parts[segmenter, row])}

    def training_set(self, parts: MeasuredParts) -> PartsTrainingSet:
        """It has the family `size` only if the pictures are calibrated or share one size."""
        return self._training_set(list(parts.items()), self._calibrated or _common_frame(parts) is not None)

    def truncated_training_set(self, segmenter: str, parts: MeasuredParts) -> PartsTrainingSet:
        """The parts that the frame's edge cuts, augmented with whole ones that are cropped so that it cuts them too."""

        def work(row: int) -> list[MeasuredPart]:
            crops = _crops(self.samples[row].read(), segmenter, self._colour, np.random.default_rng([self.seed, row]))
            return [part for crop in crops if (part := _measure(crop, segmenter, self._colour)) and part.truncation]

        whole = np.array([row for row, part in parts.items() if not part.truncation])
        rows = whole[stratified_rows(self.classes[whole], CROPPED_PICTURES, self.seed)].tolist()
        new = [row for row in rows if (segmenter, row) not in self._cropped]
        self._cropped |= zip([(segmenter, row) for row in new], each(work, new, "cut parts"), strict=True)
        real = [(row, part) for row, part in parts.items() if part.truncation]
        cropped = [(row, part) for row in rows for part in self._cropped[segmenter, row]]
        return self._training_set(real + cropped, with_size=False)

    def scene(self, segmenter: str, parts: MeasuredParts) -> Scene:
        """The limits of truncation, contrast and span that these parts set."""
        truncations = [part.truncation for part in parts.values()]
        often_truncated = np.count_nonzero(truncations) >= max(2, OFTEN_TRUNCATED * len(parts))
        return Scene(
            segmenter=segmenter,
            colour=self._colour,
            frame=None if self._calibrated else _common_frame(parts),
            max_truncation=round(min(1.0, TRUNCATION_MARGIN * max(truncations)), 4) if often_truncated else 0.0,
            min_contrast=MIN_CONTRAST_SHARE * min(part.contrast for part in parts.values()),
            min_span=round(SPAN_MARGIN * float(np.quantile([part.span for part in parts.values()], SPAN_QUANTILE)), 4),
        )

    def _training_set(self, parts: Sequence[tuple[int, MeasuredPart]], with_size: bool) -> PartsTrainingSet:
        rows = [row for row, _ in parts]
        families = [family for family in parts[0][1].features if with_size or family != "size"]
        features = {family: np.array([part.features[family] for _, part in parts], np.float64) for family in families}
        samples = [self.samples[row] for row in rows]
        return PartsTrainingSet(samples, self.names, self.classes[rows], features, self.seed)


def _measure(image: Image, segmenter: str, colour: bool) -> MeasuredPart | None:
    parts = segment(image, segmenter, colour)
    if not parts:
        return None
    part, frame = parts[0], frame_size(image)
    if segmenter == REGION_GROWING:
        features = extract_paper_features(part, PAPER_FAMILIES)
    else:
        features = extract_features(part, SURFACE_FAMILIES if segmenter == WHOLE_FRAME else PART_FAMILIES)
    compact = {family: vector.astype(np.float32) for family, vector in features.items()}
    span = part.window.width * part.window.step / frame[1]
    return MeasuredPart(compact, frame, part.truncation, part.contrast, span, len(parts) == 1, unsupported_share(part))


def _crops(image: Image, segmenter: str, colour: bool, random: np.random.Generator) -> Iterator[Image]:
    """The picture at each quarter turn, cropped on the right at a random place within the part."""
    for turns in range(4):
        turned = np.ascontiguousarray(np.rot90(image, turns))
        for part in segment(turned, segmenter, colour)[:1]:
            xs = part.window.to_frame(part.contour)[:, 0]
            edge = int(xs.min() + random.uniform(*CROP_KEEPS) * np.ptp(xs))
            if edge >= MIN_SIDE:
                yield np.ascontiguousarray(turned[:, :edge])


def _common_frame(parts: MeasuredParts) -> tuple[int, int] | None:
    frame, count = Counter(part.frame for part in parts.values()).most_common(1)[0]
    return frame if count >= SAME_FRAME * len(parts) else None


def _is_colourful(image: Image) -> bool:
    """Whether it has colour worth learning. `coverage.colour_of` asks less: whether the channels differ at all."""
    return image.ndim == 3 and bool(np.ptp(image[::4, ::4], axis=2).max() > CHANNEL_NOISE)
