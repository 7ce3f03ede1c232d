"""Measures what a model can see, by planting defects in good pictures that it was not taught from."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.io.pictures import Image
from pickglass.simulation.planted import Defect, Kind, kinds_for, plant
from pickglass.training.parallel import each
from pickglass.vision.boxes import Box, frame_of

TRIALS = 10  # of each defect, all but one of which must be found
BLOCK = 400  # px: a larger picture takes a defect in each block of about this side
RAGGED = 0.3
TOUCH = 4  # px round a defect, within which a place counts as found
# The sizes in px, and a clear and a faint contrast. They span what the real sets' defects show.
LADDERS: dict[Kind, tuple[Sequence[int], Sequence[float]]] = {
    "speck": ((2, 3, 4, 6, 9), (0.6, 0.3)),
    "hole": ((2, 3, 4, 6, 9, 14, 24), (1.0,)),
    "line": ((6, 12, 24, 48, 96), (0.6, 0.3)),
    "stain": ((6, 12, 24, 48, 96), (0.4, 0.15)),
    "shade": ((12, 24, 48, 96), (0.3, 0.12)),
    "colour": ((6, 12, 24, 48, 96), (0.4, 0.15)),
    "displaced": ((6, 12, 24, 48, 96), (1.0,)),
    "missing": ((6, 12, 24, 48, 96), (1.0,)),
}
GROSS_SHARE, GROSS_SIZES = 1 / 5, (16, 80)  # a gross defect is a hole this share of the frame's side, within these px
GROSS_STEPS, GROSS_TRIES = 6, 3  # places along each side; and pictures in a row in which a blind place misses


class Subject(NamedTuple):
    """A good picture, and a model that never saw it."""

    image: Image
    judged: Image  # 1 where the model should find a defect
    preferred: Image  # 1 where the trials lie: on the object, if there is one
    scores_near: Callable[[Image, Sequence[Box]], list[float]]


class Trials(NamedTuple):
    """One defect, planted several times."""

    defect: Defect
    scores: list[float]
    example: Image  # the surround of one of them


def ladder(colour: bool, side: int) -> list[Defect]:
    """Every defect to try in frames whose shorter side is that long."""
    return [
        Defect(kind, size, contrast, ragged=RAGGED)
        for kind in kinds_for(colour)
        for contrast in LADDERS[kind][1]
        for size in LADDERS[kind][0]
        if size <= max(side / 2, LADDERS[kind][0][0])
    ]


def run_trials(subjects: Sequence[Subject], defects: Sequence[Defect], seed: int) -> list[Trials]:
    """Each defect TRIALS times, at random places in the subjects in turn."""
    choices = [_centres(subject.preferred) for subject in subjects]

    def trials(number: int) -> Trials:
        rng, defect = np.random.default_rng([seed, number]), defects[number]
        usable = [
            own for own in zip(subjects, choices, strict=True) if defect.kind != "colour" or own[0].image.ndim == 3
        ]
        scores: list[float] = []
        for turn in count(number * TRIALS):
            subject, blocks = usable[turn % len(usable)]
            centres = [blocks[block][rng.integers(len(blocks[block]))] for block in rng.permutation(len(blocks))]
            image, boxes = _planted(subject.image, defect, centres[: TRIALS - len(scores)], rng)
            scores += subject.scores_near(image, boxes)
            if len(scores) == TRIALS:
                break
        return Trials(defect, scores, boxes[0].grown(max(24, defect.size // 2), frame_of(image)).of(image).copy())

    return each(trials, range(len(defects)), "planting defects")


def sensitivity_of(trials: Sequence[Trials], limit: float) -> list[Sensitivity]:
    """One for each kind and contrast."""
    found = []
    for kind, contrast in dict.fromkeys((own.defect.kind, own.defect.contrast) for own in trials):
        rungs = [own for own in trials if (own.defect.kind, own.defect.contrast) == (kind, contrast)]
        sizes, scores = tuple(own.defect.size for own in rungs), tuple(sorted(own.scores)[1] for own in rungs)
        smallest = Sensitivity(kind, contrast, sizes, scores).smallest_above(limit)
        found.append(Sensitivity(kind, contrast, sizes, scores, smallest))
    return found


def examples_of(trials: Sequence[Trials], sensitivity: Sequence[Sensitivity]) -> list[Image]:
    """For each of `sensitivity`, a picture of its smallest defect, or of the largest tried if none was found."""
    by_defect = {own.defect[:3]: own.example for own in trials}
    return [by_defect[own.kind, own.smallest or own.sizes[-1], own.contrast] for own in sensitivity]  # type: ignore[index]


def blind_places(subjects: Sequence[Subject], limit: float, seed: int) -> list[Box]:
    """Where a gross defect passes, picture after picture. Each part of the frame gets one near its middle."""
    height, width = subjects[0].image.shape[:2]
    defect = Defect("hole", int(np.clip(GROSS_SHARE * min(height, width), *GROSS_SIZES)), 1.0, ragged=RAGGED)
    reach = np.ones((defect.size // 2 + 1,) * 2, np.uint8)
    inside = [cv2.erode(subject.judged, reach) for subject in subjects]

    def blind(number: int) -> Box | None:
        rng, misses = np.random.default_rng([seed, number]), 0
        row, column = divmod(number, GROSS_STEPS)
        for turn in range(number, number + max(len(subjects), GROSS_TRIES)):
            subject, mask = subjects[turn % len(subjects)], inside[turn % len(subjects)]
            down, across = (-(-side // GROSS_STEPS) for side in mask.shape)
            part = Box(column * across, row * down, across, down)
            if len(free := np.argwhere(part.of(mask))):
                y, x = (free[abs(free - (down // 2, across // 2)).sum(axis=1).argmin()] + part[1::-1]).tolist()
                if subject.scores_near(*_planted(subject.image, defect, [(x, y)], rng))[0] > limit:
                    return None
                if (misses := misses + 1) == GROSS_TRIES:
                    return Box(x - defect.size // 2, y - defect.size // 2, defect.size, defect.size)
        return None

    return [box for box in each(blind, range(GROSS_STEPS**2), "looking for blind places") if box]


def _planted(
    image: Image, defect: Defect, centres: Sequence[Sequence[int]], rng: np.random.Generator
) -> tuple[Image, list[Box]]:
    planted, boxes = image.copy(), []
    for x, y in centres:
        plant(planted, defect, (int(x), int(y)), rng)
        boxes.append(Box(int(x), int(y), 1, 1).grown(defect.size // 2 + TOUCH, frame_of(image)))
    return planted, boxes


def _centres(mask: Image) -> list[np.ndarray]:
    """For each block that has any, rows of (x, y) where the mask is set, in every third row and column."""
    centres = np.argwhere(mask[1::3, 1::3])[:, ::-1] * 3 + 1
    size = np.array(mask.shape[::-1])
    counts = np.maximum(size // BLOCK, 1)
    blocks = centres * counts // size @ (1, counts[0])
    return [centres[blocks == block] for block in np.unique(blocks)]
