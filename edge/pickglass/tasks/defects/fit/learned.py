"""Fits the learned detector to the good pictures, and sets its limit from their held-out peaks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.inspection.anomaly.detector import Detector, Scene
from pickglass.inspection.anomaly.evidence import LOWEST
from pickglass.inspection.anomaly.levels import shrunk
from pickglass.io.pictures import Image
from pickglass.simulation.drift import retaken
from pickglass.tasks.defects.fit.drift import copy_of
from pickglass.tasks.defects.fit.folds import limit_folds
from pickglass.tasks.defects.learned_search import area_of, blocks_of, evidence_of
from pickglass.tasks.defects.settings import FeatureConfig, LearnedSettings
from pickglass.tasks.defects.view import View, view_of
from pickglass.training.anomaly.calibration import MAX_EXCESS, calibrate, tail_of, tests_for
from pickglass.training.anomaly.detector import fit_detector
from pickglass.training.parallel import each
from pickglass.training.records import Sample

FOLDS = 3
# Set by trial.
OUTLIER_EXCESS = 9  # over the median: so gross a flaw must not be learnt as good
MAX_FLAW_SHARE = 0.15  # of the frame
# More pictures than these add little. There are always MIN_PICTURES, however large they are.
FITTED_PICTURES, FITTED_PIXELS, MIN_PICTURES = 72, 20_000_000, 6
MIN_COPIES = 48  # drifted ones, of plain cloth, as far as FITTED_PIXELS allows
CALIBRATED_PICTURES = 300


class LearnedPlan(NamedTuple):
    """What was chosen for the learned detector before any fit."""

    scene: Scene
    is_broad: bool
    share: float
    flawed_share: float  # of the pictures given as good, at most


class LearnedFit(NamedTuple):
    """The detector and its settings, and for each good picture a detector that never saw it."""

    settings: LearnedSettings
    detector: Detector
    held_out: list[Detector]  # [picture]
    flawed: list[int]  # the pictures that seem to hold a gross defect
    unusual: list[int]  # those that differ as much, but widely: another light or shade, which is rightly taught


def view_for(sample: Sample, config: FeatureConfig) -> View:
    return view_of(sample.read(), config.layout, config.exclusions)


def shrunk_area(view: View, is_broad: bool, shrink: int) -> Image:
    """The picture as the detector measures it."""
    return np.ascontiguousarray(shrunk(area_of(view, is_broad).of(view.image), shrink))


def fit_learned(good: Sequence[Sample], config: FeatureConfig, plan: LearnedPlan, seed: int) -> LearnedFit:
    """There are at least two pictures."""
    scene, is_broad, share, flawed_share = plan
    fold_of = np.zeros(len(good), np.intp)
    for fold, (_, held) in enumerate(limit_folds(good, FOLDS, seed, bool)):
        fold_of[held] = fold
    # Each fold's first picture comes first, then each one's second, so that any leading part has every fold.
    order = np.random.default_rng(seed).permutation(len(good))
    turns = np.cumsum(np.eye(FOLDS)[fold_of[order]], axis=0)[np.arange(len(good)), fold_of[order]]
    order = order[np.argsort(turns, kind="stable")]

    def read(index: int) -> Image:
        return shrunk_area(view_for(good[index], config), is_broad, scene.pyramid.shrink)

    height, width = read(0).shape[:2]
    fitted = order[: int(np.clip(FITTED_PIXELS // (height * width), MIN_PICTURES, FITTED_PICTURES))]
    images, folds = each(read, fitted.tolist(), "reading the cloth"), fold_of[fitted]
    if is_broad:  # the weave's own mottle changes with drift, so the copies are made before they are shrunk
        affordable = FITTED_PIXELS // (height * width * 4**scene.pyramid.shrink)
        copied = np.resize(fitted, max(min(max(len(fitted), MIN_COPIES), affordable), MIN_PICTURES))

        def read_copy(number: int) -> Image:
            view = view_for(good[copied[number]], config)
            copy = copy_of(area_of(view, is_broad).of(view.image), number, config, seed)
            return np.ascontiguousarray(shrunk(copy, scene.pyramid.shrink))

        images += each(read_copy, range(len(copied)), "stretching the cloth")
        folds = np.concatenate([folds, fold_of[copied]])
    detector, without_fold = fit_detector(images, folds, scene, seed, drift=not is_broad)
    held_out, tests = [without_fold[fold] for fold in fold_of], tests_for(scene)

    def peaks_of(case: tuple[int, bool]) -> tuple[list[list[float]], int]:
        index, is_retaken = case
        image = good[index].read()
        image = retaken(image, np.random.default_rng([seed, index])) if is_retaken else image
        evidence = evidence_of(view_of(image, config.layout, config.exclusions), held_out[index], tests, is_broad)
        blocks = blocks_of(evidence.area)
        peaks = [own for own in map(evidence.z_scores, blocks) if max(own) > LOWEST]
        return peaks, blocks[0].width * blocks[0].height

    chosen = order[:CALIBRATED_PICTURES].tolist()
    # The limit for broad stains also holds under another light. On a print, that would let faint real defects pass.
    cases = [(index, False) for index in chosen] + [(index, True) for index in fitted.tolist() if is_broad]
    peaks, areas = zip(*each(peaks_of, cases, "setting the limit"), strict=True)
    tests, z_scores, usual = calibrate(tests, peaks)
    tail = tail_of(np.concatenate(z_scores), usual + MAX_EXCESS)
    worst = dict(zip(chosen, map(np.max, z_scores[: len(chosen)]), strict=True))
    ranked = sorted(worst, key=worst.__getitem__, reverse=True)[: int(flawed_share * len(worst))]
    odd = [index for index in ranked if worst[index] > usual + OUTLIER_EXCESS]

    def is_local(index: int) -> bool:
        z_map = evidence_of(view_for(good[index], config), held_out[index], tests, is_broad).z_map()
        return bool(np.mean(z_map > usual + MAX_EXCESS) < MAX_FLAW_SHARE)

    flawed = [index for index in odd if is_broad or is_local(index)]
    settings = LearnedSettings(scene, is_broad, tuple(tests), int(np.median(areas)), tail, share)
    return LearnedFit(settings, detector, held_out, flawed, [index for index in odd if index not in flawed])
