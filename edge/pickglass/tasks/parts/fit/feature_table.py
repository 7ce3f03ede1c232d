"""Looks at the training pictures: how best to find the part in them, and what is then measured."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.features import PART_FAMILIES, SURFACE_FAMILIES, describe
from pickglass.tasks.parts.fit.classifier import Trials, clearly_less, losses, starts
from pickglass.tasks.parts.fit.training_set import Lesson, some
from pickglass.tasks.parts.judge import LEAST_CONTRAST_SHARE, Scene, Sighting, sighting
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, describe_as_paper
from pickglass.tasks.parts.segmentation import FINDERS, REGION_GROWING, WHOLE_FRAME, locate, softness
from pickglass.training.cross_validation import stratified_rows
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices

TRIAL_PICTURES = 160
PIECE_PICTURES = 150  # each is cut four ways
SOFT_LOSS = 0.5
COLOURLESS = 3  # grey levels between channels
OFTEN_CUT = 0.02  # if this share of the taught parts touch the frame's edge, and at least two, a part may


class View(NamedTuple):
    features: dict[str, Floats]
    seen: Sighting
    alone: bool  # nothing else stood out
    softness: float  # the share of the outline that follows no edge


class FinderTrial(NamedTuple):
    found: float  # shares of the pictures
    alone: float
    accuracy: float
    losses: Floats


def families_of(finder: str) -> Sequence[str]:
    return list(
        PAPER_FAMILIES if finder == REGION_GROWING else SURFACE_FAMILIES if finder == WHOLE_FRAME else PART_FAMILIES
    )


def _view(image: Image, finder: str, colour: bool) -> View | None:
    parts = locate(image, finder, colour)
    if not parts:
        return None
    features = (describe_as_paper if finder == REGION_GROWING else describe)(parts[0], families_of(finder))
    return View(
        {f: row.astype(np.float32) for f, row in features.items()},
        sighting(image, parts[0]),
        len(parts) == 1,
        softness(parts[0]),
    )


class Survey:
    """Views of a data set by each finder, each taken once. Rows are places in the data set."""

    def __init__(self, dataset: Dataset, names: Sequence[str], seed: int, paper: bool) -> None:
        self.samples, self.names, self.seed = dataset.samples, names, seed
        self.calibrated = dataset.mm_per_px is not None
        self.classes = np.array([names.index(sample.label) for sample in self.samples])
        self.finders = [REGION_GROWING] if paper else [finder for finder in FINDERS if finder != REGION_GROWING]
        self.trial_rows = some(self.classes, TRIAL_PICTURES, seed)
        self.colour = not paper and any(_has_colour(self.samples[row].read()) for row in self.trial_rows[::4])
        self._views: dict[tuple[str, int], View | None] = {}
        self._pieces: dict[tuple[str, int], list[View]] = {}

    def look(self, finders: Sequence[str], rows: Indices) -> None:
        def work(row: int) -> dict[tuple[str, int], View | None]:
            image = self.samples[row].read()
            return {(finder, row): _view(image, finder, self.colour) for finder in finders}

        if new := [row for row in rows.tolist() if any((finder, row) not in self._views for finder in finders)]:
            for views in each(work, new, "features"):
                self._views |= views

    def views(self, finder: str, rows: Indices) -> dict[int, View]:
        """Of those rows in which it finds a part."""
        self.look([finder], rows)
        return {row: view for row in rows.tolist() if (view := self._views[finder, row])}

    def lesson(self, views: dict[int, View]) -> Lesson:
        sized = self.calibrated or _usual_frame(views) is not None
        return self._lesson(list(views.items()), sized)

    def pieces(self, finder: str, views: dict[int, View]) -> Lesson:
        """The parts that the frame's edge cuts, and copies of whole ones cropped so that it cuts them too."""

        def work(row: int) -> list[View]:
            crops = _crops(self.samples[row].read(), finder, self.colour, np.random.default_rng([self.seed, row]))
            return [view for crop in crops if (view := _view(crop, finder, self.colour)) and view.seen.cut]

        whole = np.array([row for row, view in views.items() if not view.seen.cut])
        rows = whole[stratified_rows(self.classes[whole], PIECE_PICTURES, self.seed)].tolist()
        new = [row for row in rows if (finder, row) not in self._pieces]
        self._pieces |= zip([(finder, row) for row in new], each(work, new, "cut parts"), strict=True)
        real = [(row, view) for row, view in views.items() if view.seen.cut]
        return self._lesson(real + [(row, view) for row in rows for view in self._pieces[finder, row]], sized=False)

    def _lesson(self, views: Sequence[tuple[int, View]], sized: bool) -> Lesson:
        rows = [row for row, _ in views]
        families = [family for family in views[0][1].features if sized or family != "size"]
        table = {family: np.array([view.features[family] for _, view in views], np.float64) for family in families}
        return Lesson([self.samples[row] for row in rows], self.names, self.classes[rows], table, self.seed)

    def scene(self, finder: str, views: dict[int, View]) -> Scene:
        _, cuts, contrasts, spans = zip(*(view.seen for view in views.values()), strict=True)
        often_cut = np.count_nonzero(cuts) >= max(2, OFTEN_CUT * len(cuts))
        return Scene(
            finder=finder,
            colour=self.colour,
            frame=None if self.calibrated else _usual_frame(views),
            most_cut=round(min(1.0, 1.1 * max(cuts)), 4) if often_cut else 0.0,
            least_contrast=LEAST_CONTRAST_SHARE * min(contrasts),
            least_span=round(0.6 * float(np.quantile(spans, 0.02)), 4),
        )

    def choose_finder(self, rows: Indices) -> tuple[str, dict[str, FinderTrial]]:
        """By cross-validation within those rows. A simpler finder stays unless a later one is clearly better."""
        if len(self.finders) == 1:
            return self.finders[0], {}
        shared = np.intersect1d(rows, self.trial_rows)
        rows = (
            shared
            if 3 * len(shared) >= len(self.trial_rows)
            else rows[some(self.classes[rows], TRIAL_PICTURES, self.seed)]
        )
        self.look(self.finders, rows)
        trials = {finder: self._trial(finder, rows) for finder in self.finders}
        best = self.finders[0]
        for finder in self.finders[1:-1]:
            if clearly_less(trials[finder].losses, trials[best].losses, errors=1):
                best = finder
        outlined, whole = trials[best], trials[WHOLE_FRAME]
        if outlined.alone >= 0.75 and outlined.found >= 0.98:
            # There is a part to be seen. The frame may name it by its background, which would not last on a line.
            better = whole.accuracy > outlined.accuracy + 0.1
        else:
            better = whole.losses.mean() <= outlined.losses.mean()
        return WHOLE_FRAME if better else best, trials

    def _trial(self, finder: str, rows: Indices) -> FinderTrial:
        views = self.views(finder, rows)
        margins = np.full(len(rows), -0.3)  # a part that is not found is an error
        if len(views) > len(rows) // 2:
            lesson = self.lesson(views)
            trials = Trials(replace(lesson, table={f: x for f, x in lesson.table.items() if f != "handedness"}), 3)
            options = [trials.margins(start) for start in starts(trials.families).values()]
            margins[np.isin(rows, list(views))] = min(options, key=lambda found: float(losses(found).mean()))
        # An outline round a shadow or a patch of light may name the part by luck, which would not last.
        soft = np.array([views[row].softness if row in views else 1.0 for row in rows.tolist()])
        alone = sum(view.alone for view in views.values())
        return FinderTrial(
            len(views) / len(rows),
            alone / len(rows),
            float(np.mean(margins > 0)),
            losses(margins) + SOFT_LOSS * soft**2,
        )


def _crops(image: Image, finder: str, colour: bool, random: np.random.Generator) -> Iterator[Image]:
    """The picture turned four ways, each time ending on the right where a fifth to nine tenths of the part is left."""
    for turns in range(4):
        turned = np.ascontiguousarray(np.rot90(image, turns))
        for part in locate(turned, finder, colour)[:1]:
            across = part.window.to_frame(part.chain)[:, 0]
            edge = int(across.min() + random.uniform(0.2, 0.9) * np.ptp(across))
            if edge >= MIN_SIDE:
                yield np.ascontiguousarray(turned[:, :edge])


def _usual_frame(views: dict[int, View]) -> tuple[int, int] | None:
    """The size of nearly all the frames, if they share one: only then do they come from one fixed camera."""
    frame, count = Counter(view.seen.frame for view in views.values()).most_common(1)[0]
    return frame if count >= 0.9 * len(views) else None


def _has_colour(image: Image) -> bool:
    return image.ndim == 3 and bool(np.ptp(image[::4, ::4], axis=2).max() > COLOURLESS)
