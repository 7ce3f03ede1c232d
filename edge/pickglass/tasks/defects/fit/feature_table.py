"""Training's pass over the pictures: how to measure this cloth, and what its windows measure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from pickglass.io.pictures import Image
from pickglass.labels import GOOD
from pickglass.tasks.defects.decision import Optics
from pickglass.tasks.defects.features import far_difference, survey
from pickglass.tasks.defects.normal_model import Measured, measured
from pickglass.tasks.defects.segmentation import Box, Layout, grain, windows
from pickglass.training.parallel import each
from pickglass.training.records import Sample

TRIAL_PICTURES = 16
MAX_WINDOWS = 20_000  # beyond this many, each picture gives only some of its own


class Sheet(NamedTuple):
    """One picture's windows."""

    sample: Sample
    boxes: list[Box]
    values: Measured  # a row for each box


def choose_optics(good: Sequence[Sample]) -> Optics:
    trial = good[:: -(-len(good) // TRIAL_PICTURES)]
    sides, colours, levels, roughnesses = zip(*each(_first_look, trial, "looking at the cloth"), strict=True)
    layout = Layout(
        side=int(np.clip(np.median(sides), 32, 256)),
        level=round(float(np.median(levels)), 2),
        roughness=round(float(np.quantile(roughnesses, 0.15)), 5),
        edged=True,
    )
    edges, gains = zip(*each(lambda sample: _second_look(sample, layout), trial, "finding the weave"), strict=True)
    return Optics(
        layout=structs.replace(layout, edged=bool(np.mean(edges) > 0.25)),
        reach=32 if np.median(gains) < 0.9 else 16,
        colour=bool(np.mean(colours) > 0.5),
    )


def measure_all(samples: Sequence[Sample], optics: Optics) -> list[Sheet]:
    """Every window of a flawed picture, since its defect may be in any, and at most MAX_WINDOWS of the good ones."""
    most = max(1, MAX_WINDOWS // sum(sample.label == GOOD for sample in samples))

    def measure(index: int) -> Sheet:
        image = samples[index].read()
        boxes = windows(image, optics.layout)
        step = -(-len(boxes) // most) if samples[index].label == GOOD else 1
        return sheet_of(samples[index], image, boxes[index % step :: step], optics)

    return each(measure, range(len(samples)), "measuring the cloth")


def sheet_of(sample: Sample, image: Image, boxes: list[Box], optics: Optics) -> Sheet:
    rows = [measured(survey(box.of(image), optics.reach, optics.colour), optics.reach) for box in boxes]
    return Sheet(sample, boxes, Measured(*map(np.array, zip(*rows, strict=True))))


def _first_look(sample: Sample) -> tuple[int, bool, float, float]:
    image = sample.read()
    colour = image.ndim == 3 and bool((image[::4, ::4] != image[::4, ::4, :1]).any())
    return max(image.shape[:2]), colour, *grain(image)


def _second_look(sample: Sample, layout: Layout) -> tuple[bool, float]:
    """Whether background is in view, and the weave's misfit at its best long repeats over that at its short ones."""
    image = sample.read()
    boxes = windows(image, layout)
    covered = np.zeros(image.shape[:2], np.uint8)
    for box in boxes:
        box.of(covered)[:] = 1
    near, far = (far_difference(survey(boxes[len(boxes) // 2].of(image), reach, False)) for reach in (16, 32))
    return not covered.all(), (far + 1e-3) / (near + 1e-3)
