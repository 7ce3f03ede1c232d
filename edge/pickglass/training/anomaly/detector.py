"""Fits a whole detector, and one without each fold of the pictures, which gives honest scores for that fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.inspection.anomaly.detector import Detector, Normality, Scene
from pickglass.inspection.anomaly.levels import Level, Shorts, measure_levels
from pickglass.inspection.anomaly.places import OnObject, Upright
from pickglass.io.pictures import Image
from pickglass.simulation.drift import retaken
from pickglass.training.anomaly.augmentation import varied
from pickglass.training.anomaly.examples import defect_cells, inputs_at, plant_grid
from pickglass.training.anomaly.mixture import COMPONENTS, PATCHES, fit_mixture, sample_patches
from pickglass.training.anomaly.network import Examples, fit_networks
from pickglass.training.anomaly.scene import fit_places, object_mask, references_of
from pickglass.training.records import Indices
from pickglass.vision.alignment import Pose

# Set by trial.
# Each level gets this many defects of its own size, unless they would take more pixels or pictures than this.
DEFECTS, PLANTED_PIXELS, MAX_PLANTED = 800, 6_000_000, 90
FINER_LEVELS = 2  # so many also learn from a level's defects, whose edges and texture they see
GOOD_CELLS = 100_000
GOOD_WEIGHT, MAX_GOOD_WEIGHT = 0.5, 500  # against all the defects: for each cell of a picture, and at most


class Effort(NamedTuple):
    """How much training does."""

    share: float  # of the patches, the mixtures' components, the defects and the good cells
    rounds: int  # of each network


FULL_EFFORT = Effort(1, 7)


class FittedDetector(NamedTuple):
    """The detector that ships, and those that saw nothing of one fold."""

    detector: Detector
    without_fold: list[Detector]


class _Picture(NamedTuple):
    image: Image
    gain_error: int
    fold: int
    is_original: bool
    pose: Pose | None
    levels: list[Level]


def fit_detector(
    images: Sequence[Image],
    folds: Indices,
    scene: Scene,
    seed: int,
    effort: Effort = FULL_EFFORT,
    *,
    drift: bool = False,
) -> FittedDetector:
    """The pictures are already shrunk, and `folds` numbers each one's fold from 0.

    A picture is compared with the mixtures that did not see it, so that the networks learn from features like those
    of a new picture. With `drift`, its copies also differ in focus, shade and noise.
    """
    rng, count = np.random.default_rng(seed), int(folds.max()) + 1
    pictures = [
        _Picture(own, error, fold, own is image, scene.pose(own), measure_levels(own, scene.pyramid, error))
        for image, fold in zip(images, folds.tolist(), strict=True)
        for own, error in [(image, 0), *varied(retaken(image, rng, gradient=0) if drift else image, scene, rng)]
    ]
    normalities = _fit_normalities(pictures, count, scene, effort.share, rng)
    features = [normalities[picture.fold].compare(picture.levels, picture.pose) for picture in pictures]
    networks = []
    for level, defects in enumerate(_planted_defects(pictures, normalities, scene, effort.share, rng)):
        good = [_good_cells(own, level, int(effort.share * GOOD_CELLS) // len(pictures), rng) for own in features]
        good_folds = np.repeat([picture.fold for picture in pictures], [len(cells) for cells in good])
        defect_inputs, defect_folds = map(np.array, zip(*defects, strict=True))
        examples = Examples(defect_inputs, defect_folds, np.concatenate(good), good_folds)
        cells = np.mean([own[level].shape[0] * own[level].shape[1] for own in features])
        good_weight = min(GOOD_WEIGHT * float(cells), MAX_GOOD_WEIGHT)
        networks.append(fit_networks(examples, count, good_weight, effort.rounds, rng))
    by_fold = zip(normalities, zip(*networks, strict=True), strict=True)
    *without_fold, whole = (Detector(scene, *parts) for parts in by_fold)
    return FittedDetector(whole, without_fold)


def _fit_normalities(
    pictures: Sequence[_Picture], folds: int, scene: Scene, share: float, rng: np.random.Generator
) -> list[Normality]:
    """Without each fold, and then with all."""
    levels, count = range(scene.pyramid.levels), -(-int(share * PATCHES) // len(pictures))
    patches = [[sample_patches(level, count, rng) for level in picture.levels] for picture in pictures]
    fitted = []
    for fold in range(folds + 1):
        kept = [picture for picture in pictures if picture.fold != fold]
        kept_patches = [own for own, picture in zip(patches, pictures, strict=True) if picture.fold != fold]
        mixtures = [
            fit_mixture([own[level] for own in kept_patches], round(share * COMPONENTS), rng) for level in levels
        ]
        taught = [picture for picture in kept if picture.is_original]
        poses = [picture.pose for picture in kept]
        places = [
            fit_places([picture.levels[level].features for picture in kept], poses, level, scene.placement)
            for level in levels
            if scene.placement
        ]
        fitted.append(
            Normality(mixtures, places, references_of([own.levels for own in taught]) if scene.repeats else None)
        )
    return fitted


def _planted_defects(
    pictures: Sequence[_Picture], normalities: Sequence[Normality], scene: Scene, share: float, rng: np.random.Generator
) -> list[list[tuple[Shorts, int]]]:
    """For each level, the cells and the fold of each defect. The folds take turns."""
    pyramid, folds = scene.pyramid, len(normalities) - 1
    members = [[own for own in pictures if own.fold == fold] for fold in range(folds)]
    area = np.mean([picture.image.shape[0] * picture.image.shape[1] for picture in pictures])
    defects: list[list[tuple[Shorts, int]]] = [[] for _ in range(pyramid.levels)]
    for level in range(pyramid.levels + 1):  # the last are larger than any cell
        count = 0
        for turn in range(int(np.clip(PLANTED_PIXELS / area, folds, share * MAX_PLANTED))):
            if turn >= folds and count >= share * DEFECTS:
                break
            image, error, fold, _, pose, _ = members[turn % folds][rng.integers(len(members[turn % folds]))]
            preferred = object_mask(image) if isinstance(scene.placement, OnObject | Upright) else None
            planted = plant_grid(image, level, pyramid, preferred, rng)
            features = normalities[fold].compare(measure_levels(planted.image, pyramid, error), pose)
            count += len(planted.places)
            for learner in range(pyramid.levels)[max(level - FINER_LEVELS, 0) : level + 1]:
                defects[learner] += [(cells, fold) for cells in defect_cells(planted, features, learner)]
    return defects


def _good_cells(features: Sequence[Shorts], level: int, most: int, rng: np.random.Generator) -> Shorts:
    height, width, _ = features[level].shape
    chosen = rng.choice(height * width, min(most, height * width), replace=False)
    return inputs_at(features, level, *np.divmod(chosen, width))
