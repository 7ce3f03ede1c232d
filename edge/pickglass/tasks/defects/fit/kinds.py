"""Teaching with labelled defects: one network on all of them, with limits from cross-validating that same recipe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.decision import Kinds, Opinion, Settings
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.fit import classifier
from pickglass.tasks.defects.fit.classifier import Views
from pickglass.tasks.defects.fit.feature_table import Sheet
from pickglass.tasks.defects.fit.normal_model import Cloth, deviations_of
from pickglass.training.cross_validation import split
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Sample

INNER_FOLDS = 3
GOOD_WINDOWS = 6000  # beyond this many, each good picture gives only some of its own


@dataclass(frozen=True)
class Lesson:
    """A row for each window that the network learns from: several of a good picture, the oddest of a flawed one."""

    samples: Sequence[Sample]
    exposures: Sequence[float]  # of each sample
    owners: Indices  # each row's sample, in order
    classes: Indices
    views: Views
    deviations: Floats
    settings: Settings
    labels: Flaws
    reviews: float

    def learn(self, seed: int) -> tuple[Settings, Network]:
        """The network, and settings with the limits that its held-out outputs give."""
        folds = split(self.samples, INNER_FOLDS, seed, lambda some: any(s.label == GOOD for s in some)).folds
        count = len(self.labels.names) + 1
        taught = [np.ones(len(self.views), bool), *(np.isin(self.owners, train) for train, _ in folds)]
        network, *inner = classifier.fit_networks(self.views, self.classes, taught, count, seed)
        outputs = np.zeros((len(self.views), count))
        for other, rows in zip(inner, taught[1:], strict=True):
            outputs[~rows] = other.outputs(self.views[~rows, 0], rectified=True)
        oddness = np.array([self.settings.tail.rarity(value) for value in self.deviations])
        tail, share = classifier.weigh(oddness, outputs, self.classes == 0)
        opinions = self._opinions(outputs, structs.replace(self.settings, kinds=Kinds(tail, share, 0)))
        truth = [sample.label for sample in self.samples]
        review = classifier.review_limit(opinions, truth, self.labels.limit, self.reviews)
        return structs.replace(self.settings, kinds=Kinds(tail, share, review)), network

    def _opinions(self, outputs: Floats, settings: Settings) -> list[Opinion]:
        starts = np.searchsorted(self.owners, np.arange(len(self.samples) + 1))
        return [
            max(
                decision.opinion(
                    float(self.deviations[row]), outputs[row], self.exposures[index], settings, self.labels
                )
                for row in range(starts[index], starts[index + 1])
            )
            for index in range(len(self.samples))
        ]


def lesson_of(sheets: Sequence[Sheet], flawed: Sequence[Sheet], cloth: Cloth, labels: Flaws, reviews: float) -> Lesson:
    samples, optics = [sheet.sample for sheet in (*sheets, *flawed)], cloth.settings.optics
    most = max(1, GOOD_WINDOWS // len(sheets))

    def study(index: int) -> tuple[list[Views], Floats, float]:
        image = samples[index].read()
        if index < len(sheets):
            step = -(-len(sheets[index].boxes) // most)
            boxes, deviations = sheets[index].boxes[::step], cloth.deviations[index][::step]
            chosen = boxes
        else:
            sheet = flawed[index - len(sheets)]
            boxes, deviations = sheet.boxes, deviations_of(sheet, cloth.norms)
            chosen, deviations = [boxes[int(deviations.argmax())]], deviations.max(keepdims=True)
        views = [classifier.views_of(box.of(image), cloth.norms, optics) for box in chosen]
        return views, deviations, decision.exposure(boxes, cloth.settings)

    views, deviations, exposures = zip(*each(study, range(len(samples)), "measuring defects"), strict=True)
    owners = np.repeat(np.arange(len(samples)), [len(some) for some in views])
    classes = np.array([(GOOD, *labels.names).index(sample.label) for sample in samples])[owners]
    rows = np.concatenate(views), np.concatenate(deviations)
    return Lesson(samples, exposures, owners, classes, *rows, cloth.settings, labels, reviews)
