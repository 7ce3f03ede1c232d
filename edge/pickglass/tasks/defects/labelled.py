"""Teaching with labelled defects. A network for each fold gives the held-out outputs that set the limits, and the model
is their committee."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects import learning_kinds, rules
from pickglass.tasks.defects.learning_cloth import Cloth, deviations_of, outcome_of, splits
from pickglass.tasks.defects.learning_kinds import Views
from pickglass.tasks.defects.measuring import Sheet, sheet_of
from pickglass.tasks.defects.network import Network
from pickglass.tasks.defects.rules import Kinds, Opinion, Settings
from pickglass.tasks.defects.survey import Floats
from pickglass.tasks.defects.windows import windows
from pickglass.training.parallel import each
from pickglass.training.records import Outcome, Sample
from pickglass.training.splits import Indices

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

    def learn(self, seed: int, share: float = 1.0) -> tuple[Settings, Network, list[Outcome]]:
        """Each fold's network learns from that share of the specimens that it may see."""
        dealt = splits(self.samples, seed)
        count, kept = len(self.labels.names) + 1, self._share(share, seed)
        rows = [np.isin(self.owners, taught) for taught, _ in dealt]
        taught_rows = [part & kept if (part & kept).any() else part for part in rows]
        networks = learning_kinds.fit_networks(self.views, self.classes, taught_rows, count, seed)
        outputs = np.empty((len(self.views), count))
        for network, part in zip(networks, rows, strict=True):
            outputs[~part] = network.outputs(self.views[~part, 0], rectified=True)
        outcomes = []
        for taught, held in dealt:
            settings = self._tuned(outputs, taught)
            for index, worst in zip(held, self._opinions(outputs, held, settings), strict=True):
                outcomes.append(outcome_of(self.samples[index], worst, settings, self.labels))
        # A network that saw no picture of some kind would outvote those that did.
        informed = [n for n, part in zip(networks, taught_rows, strict=True) if len(set(self.classes[part])) == count]
        committee = learning_kinds.committee(informed or networks)
        return self._tuned(outputs, np.arange(len(self.samples))), committee, outcomes

    def _share(self, share: float, seed: int) -> NDArray[np.bool_]:
        groups = sorted({sample.group for sample in self.samples})
        luck = dict(zip(groups, np.random.default_rng(seed).random(len(groups)), strict=True))
        return np.array([luck[sample.group] < share for sample in self.samples])[self.owners]

    def _tuned(self, outputs: Floats, pictures: Indices) -> Settings:
        rows = np.isin(self.owners, pictures)
        oddness = np.array([self.settings.tail.rarity(value) for value in self.deviations[rows]])
        tail, share = learning_kinds.weigh(oddness, outputs[rows], self.classes[rows] == 0)
        opinions = self._opinions(outputs, pictures, structs.replace(self.settings, kinds=Kinds(tail, share, 0)))
        truth = [self.samples[index].label for index in pictures]
        review = learning_kinds.review_limit(opinions, truth, self.labels.limit, self.reviews)
        return structs.replace(self.settings, kinds=Kinds(tail, share, review))

    def _opinions(self, outputs: Floats, pictures: Indices, settings: Settings) -> list[Opinion]:
        starts = np.searchsorted(self.owners, np.arange(len(self.samples) + 1))
        return [
            max(
                rules.opinion(float(self.deviations[row]), outputs[row], self.exposures[index], settings, self.labels)
                for row in range(starts[index], starts[index + 1])
            )
            for index in pictures
        ]


def lesson_of(sheets: Sequence[Sheet], flawed: Sequence[Sample], cloth: Cloth, labels: Flaws, reviews: float) -> Lesson:
    samples, optics = [*(sheet.sample for sheet in sheets), *flawed], cloth.settings.optics
    most = max(1, GOOD_WINDOWS // len(sheets))

    def study(index: int) -> tuple[list[Views], Floats, float]:
        image = samples[index].read()
        if index < len(sheets):
            step = -(-len(sheets[index].boxes) // most)
            boxes, deviations = sheets[index].boxes[::step], cloth.deviations[index][::step]
            chosen = boxes
        else:
            boxes = windows(image, optics.layout)
            deviations = deviations_of(sheet_of(samples[index], image, boxes, optics), cloth.norms)
            chosen, deviations = [boxes[int(deviations.argmax())]], deviations.max(keepdims=True)
        views = [learning_kinds.views_of(box.of(image), cloth.norms, optics) for box in chosen]
        return views, deviations, rules.exposure(boxes, cloth.settings)

    views, deviations, exposures = zip(*each(study, range(len(samples)), "measuring defects"), strict=True)
    owners = np.repeat(np.arange(len(samples)), [len(some) for some in views])
    classes = np.array([(GOOD, *labels.names).index(sample.label) for sample in samples])[owners]
    rows = np.concatenate(views), np.concatenate(deviations)
    return Lesson(samples, exposures, owners, classes, *rows, cloth.settings, labels, reviews)
