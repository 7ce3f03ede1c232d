"""Segments and measures the training pictures, each once for all folds."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.tasks.parts.appearance import MAX_GALLERY, Gallery, Relief, relief_of
from pickglass.tasks.parts.bands import BAND_FAMILIES, BAND_KINDS, band_features
from pickglass.tasks.parts.features import FAMILIES, PART_FAMILIES, SURFACE_FAMILIES, extract_features
from pickglass.tasks.parts.fit.belt import for_tracing, learn_matched_filter, learn_pattern
from pickglass.tasks.parts.fit.spoilt_copies import OF_PARTS, OF_RIMS, OF_SURFACES, Shown
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet, search_rows
from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, extract_paper_features
from pickglass.tasks.parts.segmentation import (
    HUE,
    REGION_GROWING,
    SEGMENTERS,
    WHOLE_FRAME,
    Segment,
    Thumbnail,
    segment,
    segments,
    thumbnail_of,
    thumbnail_step,
    unsupported_share,
)
from pickglass.tasks.parts.settings import MIN_CONTRAST_SHARE, Scene, frame_size
from pickglass.tasks.parts.window import Floats
from pickglass.training.cross_validation import stratified_rows
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices

ON_A_PATTERN = "no soft shadows"  # the segmenter; parts cast shadows between the ribs of a belt

# These were set by trial. docs/accuracy.md says on which pictures.
TRIAL_PICTURES = 160  # on which the segmenters are compared
BELT_PICTURES = 80  # from which the belt is learnt
CROPPED_PICTURES = 150  # each is cropped four ways, to teach what a cut part looks like
CROP_KEEPS = (0.2, 0.9)  # the least and the most of the part's width
SPOILT_PICTURES, SPOILT_COPIES, MAX_COPIES = 1000, 1500, 16  # for the verifier: from how many, in all, and of each
PARTNERS = 2  # pictures of other classes that join the copies of one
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
    step: float  # of its frame's thumbnail
    alone: bool  # nothing else stood out
    unsupported: float  # the share of its contour that follows no edge
    relief: Relief | None  # None of a surface, and for the paper's method


MeasuredParts = dict[int, MeasuredPart]  # by row


class SpoiltCopy(NamedTuple):
    """A spoilt copy of a training picture."""

    row: int
    partner: int  # the row of another picture that it may show, or its own
    keeps_class: bool
    part: MeasuredPart


class PartsFeatureTable:
    """A cache of each picture's measurements under each segmenter. Rows are places in the data set."""

    def __init__(self, dataset: Dataset, names: Sequence[str], seed: int, paper: bool) -> None:
        self.samples, self.names, self.seed = dataset.samples, names, seed
        self.classes = np.array([names.index(sample.label) for sample in self.samples])
        self.trial_rows = search_rows(self.classes, TRIAL_PICTURES, seed)
        self.spoilt_rows = stratified_rows(self.classes, SPOILT_PICTURES, seed)
        self._calibrated = dataset.mm_per_px is not None
        self._colour = not paper and any(_is_colourful(self.samples[row].read()) for row in self.trial_rows[::4])
        # The belt is learnt once for all folds, without the labels.
        self._belt_rows = self.trial_rows[:: len(self.trial_rows) // BELT_PICTURES + 1].tolist()
        thumbnails = [] if paper else each(self._thumbnail, self._belt_rows, "belt", logged=False)
        self.pattern = learn_pattern(thumbnails) if thumbnails else None
        self._matched_filters: dict[str, MatchedFilter | None] = {WHOLE_FRAME: None}
        self._parts: dict[tuple[str, int], MeasuredPart | None] = {}
        self._spoilt: dict[str, list[SpoiltCopy]] = {}
        self._bands: dict[int, dict[str, Floats]] = {}
        self._cropped: dict[tuple[str, int], list[MeasuredPart]] = {}
        self.hue_filter: MatchedFilter | None = None  # None: the segmenter HUE is not offered
        if self.pattern and (matched := learn_matched_filter(shown := self._belt_views(ON_A_PATTERN))):
            self.hue_filter = for_tracing(matched, shown)
            self._matched_filters |= {ON_A_PATTERN: matched, HUE: self.hue_filter}

    def measure(self, segmenters: Sequence[str], rows: Indices) -> None:
        """Fills the cache, reading each picture once for all those segmenters."""

        def work(row: int) -> dict[tuple[str, int], MeasuredPart | None]:
            image = self.samples[row].read()
            return {(segmenter, row): self.measured(image, segmenter) for segmenter in segmenters}

        if new := [row for row in rows.tolist() if any((name, row) not in self._parts for name in segmenters)]:
            for parts in each(work, new, "features"):
                self._parts |= parts

    def parts(self, segmenter: str, rows: Indices) -> MeasuredParts:
        """Of those rows in which the segmenter finds a part."""
        self.measure([segmenter], rows)
        return {row: part for row in rows.tolist() if (part := self._parts[segmenter, row])}

    def training_set(self, parts: MeasuredParts, offered: Collection[str] = FAMILIES) -> PartsTrainingSet:
        """Of the offered families. It has `size` only if the pictures are calibrated or share one size."""
        with_size = self._calibrated or _common_frame(parts) is not None
        data = self.set_of(list(parts.items()), [family for family in offered if with_size or family != "size"])
        reliefs = np.array([part.relief for part in parts.values() if part.relief is not None])
        if "appearance" not in offered or len(reliefs) < 2:
            return data
        gallery = Gallery(reliefs[stratified_rows(data.classes, MAX_GALLERY, self.seed)])
        matches = np.array(list(map(gallery.matches, reliefs)))
        return replace(data, features={**data.features, "appearance": matches}, gallery=gallery)

    def set_of(self, parts: Sequence[tuple[int, MeasuredPart]], offered: Collection[str]) -> PartsTrainingSet:
        """Of any measured parts, each with the row of its picture."""
        rows = [row for row, _ in parts]
        families = [family for family in parts[0][1].features if family in offered]
        features = {family: np.array([part.features[family] for _, part in parts], np.float64) for family in families}
        samples = [self.samples[row] for row in rows]
        return PartsTrainingSet(samples, self.names, self.classes[rows], features, self.seed)

    def spoilt_copies(self, segmenter: str, rows: Collection[int]) -> list[SpoiltCopy]:
        """The copies that show nothing but pictures of those rows."""
        each_has = min(-(-SPOILT_COPIES // len(self.spoilt_rows)), MAX_COPIES)
        spoilers = OF_SURFACES if segmenter == WHOLE_FRAME else OF_RIMS if SEGMENTERS[segmenter].by_rim else OF_PARTS

        def shown(row: int) -> Shown | None:
            part = self.segment(image := self.samples[row].read(), segmenter)
            return Shown(image, part) if part else None

        def work(row: int) -> list[SpoiltCopy]:
            random, copies = np.random.default_rng([self.seed, row]), []
            partners = random.choice(np.flatnonzero(self.classes != self.classes[row]), PARTNERS).tolist()
            own, others = shown(row), [(partner, other) for partner in partners if (other := shown(partner))]
            for number in range(each_has):
                spoiler = spoilers[(row + number) % len(spoilers)]
                if own and others:
                    partner, other = others[random.integers(len(others))]
                    if part := self.measured(spoiler.apply(own, other, random), segmenter):
                        copies.append(
                            SpoiltCopy(row, row if spoiler.keeps_class else partner, spoiler.keeps_class, part)
                        )
            return copies

        if segmenter not in self._spoilt:
            self._spoilt[segmenter] = [
                one for own in each(work, self.spoilt_rows.tolist(), "spoilt copies") for one in own
            ]
        return [one for one in self._spoilt[segmenter] if one.row in rows and one.partner in rows]

    def bands(self, rows: Sequence[int]) -> PartsTrainingSet:
        """The features of the bands of those surfaces: for each row in turn, as `band_features` lists them."""

        def work(row: int) -> dict[str, Floats]:
            surface = self.segment(self.samples[row].read(), WHOLE_FRAME)
            assert surface
            return band_features(surface)

        new = [row for row in rows if row not in self._bands]
        self._bands |= zip(new, each(work, new, "bands of surfaces"), strict=True)
        features = {family: np.concatenate([self._bands[row][family] for row in rows]) for family in BAND_FAMILIES}
        each_row = np.repeat(rows, len(BAND_KINDS))
        samples = [self.samples[row] for row in each_row]
        return PartsTrainingSet(samples, self.names, self.classes[each_row], features, self.seed)

    def truncated_training_set(self, segmenter: str, parts: MeasuredParts) -> PartsTrainingSet:
        """The parts that the frame's edge cuts, augmented with whole ones that are cropped so that it cuts them too."""

        def work(row: int) -> list[MeasuredPart]:
            crops = self._crops(self.samples[row].read(), segmenter, np.random.default_rng([self.seed, row]))
            return [part for crop in crops if (part := self.measured(crop, segmenter)) and part.truncation]

        whole = np.array([row for row, part in parts.items() if not part.truncation])
        rows = whole[stratified_rows(self.classes[whole], CROPPED_PICTURES, self.seed)].tolist()
        new = [row for row in rows if (segmenter, row) not in self._cropped]
        self._cropped |= zip([(segmenter, row) for row in new], each(work, new, "cut parts"), strict=True)
        real = [(row, part) for row, part in parts.items() if part.truncation]
        cropped = [(row, part) for row in rows for part in self._cropped[segmenter, row]]
        return self.set_of(real + cropped, FAMILIES.keys() - {"size"})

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
            step=float(np.median([part.step for part in parts.values()])),
            max_side=round(max(part.span * part.frame[1] for part in parts.values()), 1),
            one_scale=self._calibrated or _common_frame(parts) is not None,
            pattern=None if segmenter == WHOLE_FRAME else self.pattern,
            matched_filter=self._matched_filter(segmenter),
        )

    def segment(self, image: Image, segmenter: str) -> Segment | None:
        """The most salient part of a picture."""
        return segment(image, segmenter, self._colour, self.pattern, self.hue_filter)

    def measured(self, image: Image, segmenter: str) -> MeasuredPart | None:
        """The most salient part of any picture, which is not cached."""
        parts = segments(image, segmenter, self._colour, self.pattern, self.hue_filter)
        part, frame = next(parts, None), frame_size(image)
        if part is None:
            return None
        features = extract_features(part, SURFACE_FAMILIES if segmenter == WHOLE_FRAME else PART_FAMILIES)
        if segmenter == REGION_GROWING:
            features |= extract_paper_features(part, PAPER_FAMILIES)
        compact = {family: vector.astype(np.float32) for family, vector in features.items()}
        span, step, alone = part.window.width * part.window.step / frame[1], thumbnail_step(image), not any(parts)
        relief = None if segmenter in (WHOLE_FRAME, REGION_GROWING) else relief_of(part)
        return MeasuredPart(
            compact, frame, part.truncation, part.contrast, span, step, alone, unsupported_share(part), relief
        )

    def _thumbnail(self, row: int) -> Thumbnail:
        return thumbnail_of(self.samples[row].read(), self._colour)

    def _belt_views(self, segmenter: str) -> list[tuple[Thumbnail, list[Segment]]]:
        def shown(row: int) -> tuple[Thumbnail, list[Segment]]:
            image = self.samples[row].read()
            return thumbnail_of(image, self._colour), list(segments(image, segmenter, self._colour, self.pattern))

        return each(shown, self._belt_rows, "belt", logged=False)

    def _matched_filter(self, segmenter: str) -> MatchedFilter | None:
        if segmenter not in self._matched_filters:
            self._matched_filters[segmenter] = learn_matched_filter(self._belt_views(segmenter))
        return self._matched_filters[segmenter]

    def _crops(self, image: Image, segmenter: str, random: np.random.Generator) -> Iterator[Image]:
        """The picture at each quarter turn, cropped on the right at a random place within the part."""
        for turns in range(4):
            turned = np.ascontiguousarray(np.rot90(image, turns))
            if part := self.segment(turned, segmenter):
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
