"""Training's passes over the pictures: choosing the feature configuration, then measuring every window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from pickglass.io.pictures import Image
from pickglass.labels import GOOD
from pickglass.tasks.defects.features import WindowFeatures, aperiodicity, filter_window, window_features
from pickglass.tasks.defects.fit.drift import WINDOW_COPIES, Copy, measure_copy
from pickglass.tasks.defects.segmentation import MAX_WINDOW, MIN_WINDOW, WindowLayout, cloth_appearance, windows
from pickglass.tasks.defects.settings import FeatureConfig
from pickglass.tasks.defects.view import view_of
from pickglass.training.parallel import each
from pickglass.training.records import Sample
from pickglass.vision.boxes import Box

TRIAL_PICTURES = 16  # the configuration is chosen from this many
MAX_WINDOWS = 20_000  # beyond this many, each good picture gives only some of its own
# Set by trial.
ROUGHNESS_QUANTILE = 0.15  # low, so that the smoothest taught cloth is not taken for background
BACKGROUND_SHARE = 0.25  # of the pictures must show background, for a model to expect it
LONG_SHIFT_RATIO = 0.9  # long shifts are used if they bring the aperiodicity below this share of the short ones'
APERIODICITY_FLOOR = 1e-3


class PictureFeatures(NamedTuple):
    """One picture's windows."""

    sample: Sample
    boxes: list[Box]
    features: WindowFeatures  # a row for each box
    copies: list[Copy]  # of its windows, if it is good


def trial_samples(good: Sequence[Sample]) -> Sequence[Sample]:
    """The evenly spaced few from which the configuration is chosen."""
    return good[:: -(-len(good) // TRIAL_PICTURES)]


def choose_config(good: Sequence[Sample]) -> FeatureConfig:
    """The window layout, the longest shift and the use of colour that suit these pictures."""
    trial = trial_samples(good)
    sides, colours, levels, roughnesses = zip(*each(_appearance, trial, "looking at the cloth"), strict=True)
    layout = WindowLayout(
        side=int(np.clip(np.median(sides), MIN_WINDOW, MAX_WINDOW)),
        level=round(float(np.median(levels)), 2),
        roughness=round(float(np.quantile(roughnesses, ROUGHNESS_QUANTILE)), 5),
        has_background=True,
    )
    backgrounds, ratios = zip(
        *each(lambda sample: _try_layout(sample, layout), trial, "finding the weave"), strict=True
    )
    return FeatureConfig(
        layout=structs.replace(layout, has_background=bool(np.mean(backgrounds) > BACKGROUND_SHARE)),
        max_shift=32 if np.median(ratios) < LONG_SHIFT_RATIO else 16,
        colour=bool(np.mean(colours) > 0.5),
    )


def measure_all(samples: Sequence[Sample], config: FeatureConfig, seed: int) -> list[PictureFeatures]:
    """Every window of a flawed picture, since its defect may be in any, and at most MAX_WINDOWS of the good ones."""
    good_before = np.cumsum([0, *(sample.label == GOOD for sample in samples)]).tolist()
    most, copy_count = max(1, MAX_WINDOWS // good_before[-1]), -(-WINDOW_COPIES // good_before[-1])

    def measure(index: int) -> PictureFeatures:
        view = view_of(samples[index].read(), config.layout, config.exclusions)
        image, boxes = view.image, list(view.clear_cloth or view.cloth)
        step = -(-len(boxes) // most) if samples[index].label == GOOD else 1
        boxes = boxes[index % step :: step]
        rows = [_features(box.of(image), config) for box in boxes]
        numbers = range(copy_count * good_before[index], copy_count * good_before[index + 1])
        copies = [measure_copy(boxes[n % len(boxes)].of(image), n, config, seed) for n in numbers]
        features = WindowFeatures(*map(np.array, zip(*rows, strict=True)))
        return PictureFeatures(samples[index], boxes, features, copies)

    return each(measure, range(len(samples)), "measuring the cloth")


def _features(window: Image, config: FeatureConfig) -> WindowFeatures:
    return window_features(filter_window(window, config.max_shift, config.colour), config.max_shift)


def _appearance(sample: Sample) -> tuple[int, bool, float, float]:
    """The picture's longer side, whether it has colour, and its cloth's level and roughness."""
    image = sample.read()
    colour = image.ndim == 3 and bool((image[::4, ::4] != image[::4, ::4, :1]).any())
    return max(image.shape[:2]), colour, *cloth_appearance(image)


def _try_layout(sample: Sample, layout: WindowLayout) -> tuple[bool, float]:
    """Whether background is in view, and the middle window's aperiodicity with long shifts over that with short."""
    image = sample.read()
    boxes = windows(image, layout)
    covered = np.zeros(image.shape[:2], np.uint8)
    for box in boxes:
        box.of(covered)[:] = 1
    middle = boxes[len(boxes) // 2].of(image)
    short, long = (aperiodicity(middle, shift) + APERIODICITY_FLOOR for shift in (16, 32))
    return not covered.all(), long / short
