"""Looks at the training pictures: how best to find the part in them, and what is then measured."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pickglass.pictures import Image
from pickglass.tasks.parts.choosing import Trials, clearly_less, losses, starts
from pickglass.tasks.parts.families import FAMILIES, SURFACE_FAMILIES, describe
from pickglass.tasks.parts.judge import Scene, Sighting, sighting
from pickglass.tasks.parts.lessons import Lesson, some
from pickglass.tasks.parts.locating import FINDERS, REGION_GROWING, WHOLE_FRAME, locate
from pickglass.tasks.parts.paper_features import PAPER_FAMILIES, describe_as_paper
from pickglass.tasks.parts.windows import Floats
from pickglass.training.parallel import each
from pickglass.training.records import Dataset
from pickglass.training.splits import Indices

TRIAL_PICTURES = 160
COLOURLESS = 3  # grey levels between channels
OFTEN_CUT = 0.1  # if more of the taught parts than this touch the frame's edge, a part may


class View(NamedTuple):
    features: dict[str, Floats]
    seen: Sighting
    alone: bool  # nothing else stood out


class FinderTrial(NamedTuple):
    found: float  # shares of the pictures
    alone: float
    accuracy: float
    losses: Floats


def families_of(finder: str) -> Sequence[str]:
    return list(PAPER_FAMILIES if finder == REGION_GROWING else SURFACE_FAMILIES if finder == WHOLE_FRAME else FAMILIES)


def _view(image: Image, finder: str, colour: bool) -> View | None:
    parts = locate(image, finder, colour)
    if not parts:
        return None
    features = (describe_as_paper if finder == REGION_GROWING else describe)(parts[0], families_of(finder))
    return View({f: row.astype(np.float32) for f, row in features.items()}, sighting(image, parts[0]), len(parts) == 1)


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
        families = list(next(iter(views.values())).features)
        if "size" in families and not self.calibrated and not _usual_frame(views):
            families.remove("size")
        table = {
            family: np.array([view.features[family] for view in views.values()], np.float64) for family in families
        }
        return Lesson([self.samples[row] for row in views], self.names, self.classes[list(views)], table, self.seed)

    def scene(self, finder: str, views: dict[int, View]) -> Scene:
        _, cuts, contrasts, spans = zip(*(view.seen for view in views.values()), strict=True)
        often_cut = np.mean(np.array(cuts) > 0) > OFTEN_CUT
        return Scene(
            finder=finder,
            colour=self.colour,
            frame=None if self.calibrated else _usual_frame(views),
            most_cut=round(min(1.0, 1.25 * max(cuts)), 4) if often_cut else 0.0,
            least_contrast=0.3 * min(contrasts),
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
            if clearly_less(trials[finder].losses, trials[best].losses):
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
        alone = sum(view.alone for view in views.values())
        return FinderTrial(len(views) / len(rows), alone / len(rows), float(np.mean(margins > 0)), losses(margins))


def _usual_frame(views: dict[int, View]) -> tuple[int, int] | None:
    """The size of nearly all the frames, if they share one: only then do they come from one fixed camera."""
    frame, count = Counter(view.seen.frame for view in views.values()).most_common(1)[0]
    return frame if count >= 0.9 * len(views) else None


def _has_colour(image: Image) -> bool:
    return image.ndim == 3 and bool(np.ptp(image[::4, ::4], axis=2).max() > COLOURLESS)
