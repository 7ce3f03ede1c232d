"""Chooses the detectors, from what stands still in the good pictures and what the filter bank finds in them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.detector import Scene
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.inspection.anomaly.places import InFrame, OnObject
from pickglass.io.pictures import shown
from pickglass.labels import Flaws
from pickglass.simulation.planted import Defect
from pickglass.tasks.defects.fit.feature_table import PictureFeatures, trial_samples
from pickglass.tasks.defects.fit.fixed_things import find_fixed_things
from pickglass.tasks.defects.fit.learned import LearnedPlan, shrunk_area, view_for
from pickglass.tasks.defects.fit.normal_model import fit_good_cloth
from pickglass.tasks.defects.fit.outliers import find_outliers
from pickglass.tasks.defects.fit.subjects import cloth_mask, subjects_of
from pickglass.tasks.defects.judge import DefectJudge
from pickglass.tasks.defects.masks import mask_png, read_mask
from pickglass.tasks.defects.settings import FeatureConfig
from pickglass.tasks.defects.view import Exclusions
from pickglass.training.anomaly.scene import choose_placement, choose_pyramid, is_repeating
from pickglass.training.anomaly.trials import run_trials
from pickglass.training.records import Sample

# Small, clear defects, which the filter bank finds on any plain cloth.
PROBES = (
    Defect("speck", 6, 0.6),
    Defect("hole", 6, 1.0),
    Defect("line", 32, 0.6),
    Defect("stain", 16, 0.4),
    Defect("shade", 24, 0.3),
)
PROBE_LIMIT = score_limit(0.01)  # fixed, so that a score does not depend on the limit that the user asks for
MASK_REACH = 24  # px beside a mask, within which its own edge stands out
# Set by trial.
PLAIN_SHARE, USEFUL_SHARE = 0.9, 0.3  # of the probes: the filter bank is enough; or it is of some use
BROAD_ALARMS, SHARED_ALARMS = 0.5, 0.7  # the learned detector's share of the false alarms, in those two cases
BESIDE_KINDS = 0.05  # its share on plain cloth, where the network of labelled kinds also needs one
BROAD_SIDE, MAX_BROAD_SHRINK = 32, 3  # px of the shrunk picture, at least


def with_exclusions(good: Sequence[Sample], config: FeatureConfig, ignore: Path | None) -> FeatureConfig:
    """The configuration with the user's mask, and with what stands still on the cloth."""
    sizes = [sample.read().shape[:2] for sample in (good if ignore else trial_samples(good))]
    height, width = max(sizes, key=sizes.count)
    exclusions = Exclusions(width, height, _read_mask(ignore, set(sizes)) if ignore else b"")
    views = [view_for(sample, structs.replace(config, exclusions=exclusions)) for sample in trial_samples(good)]
    images = [view.image for view in views]
    pyramid = choose_pyramid(images, 0, config.colour)
    if len(set(sizes)) == 1 and not isinstance(choose_placement(images, pyramid), OnObject):
        cloth = np.asarray(np.median([cloth_mask(view) for view in views], axis=0), np.uint8)
        if exclusions.mask is not None:
            cloth[cv2.dilate(exclusions.mask, np.ones((2 * MASK_REACH + 1,) * 2, np.uint8)) > 0] = 0
        exclusions = structs.replace(
            exclusions, fixed=find_fixed_things(images, structs.replace(pyramid, levels=1), cloth)
        )
    return structs.replace(config, exclusions=exclusions if exclusions.obstacles else None)


def choose_plan(
    good: Sequence[PictureFeatures], config: FeatureConfig, has_kinds: bool, flawed_share: float, seed: int
) -> LearnedPlan:
    """Plain cloth gets the filter bank, and the learned detector for broad stains alone. All else gets all of it."""
    found = _probes_found(good, config, flawed_share, seed)
    views = [view_for(sample, config) for sample in trial_samples([picture.sample for picture in good])]
    is_broad = found >= PLAIN_SHARE and not config.exclusions
    side = np.median([min(view.image.shape[:2]) for view in views])
    shrink = int(np.clip(np.log2(side / BROAD_SIDE), 1, MAX_BROAD_SHRINK)) if is_broad else 0
    images = [shrunk_area(view, is_broad, shrink) for view in views]
    pyramid = choose_pyramid(images, shrink, config.colour)
    placement = None if is_broad else choose_placement(images, pyramid)
    if config.exclusions and not isinstance(placement, OnObject):
        placement = InFrame()
    share = BROAD_ALARMS if found >= PLAIN_SHARE else SHARED_ALARMS if found >= USEFUL_SHARE else 1.0
    if is_broad and has_kinds:
        share = BESIDE_KINDS
    scene = Scene(pyramid, placement, not is_broad and is_repeating(images, pyramid))
    return LearnedPlan(scene, is_broad, share, flawed_share)


def _probes_found(good: Sequence[PictureFeatures], config: FeatureConfig, flawed_share: float, seed: int) -> float:
    """The share of the PROBES that the filter bank finds alone."""
    outliers = find_outliers(good, flawed_share)
    kept = [picture for index, picture in enumerate(good) if index not in outliers]
    normal = fit_good_cloth(kept, config, seed)
    judge = DefectJudge(normal.settings, Flaws((), PROBE_LIMIT), normal.model, None, None)
    trials = run_trials(subjects_of([picture.sample for picture in kept], [judge] * len(kept)), PROBES * 2, seed)
    return float(np.mean(np.array([own.scores for own in trials]) > PROBE_LIMIT))


def _read_mask(path: Path, sizes: set[tuple[int, ...]]) -> bytes:
    """As a PNG of black and white, from a picture or from a model that has one."""
    mask = read_mask(path)
    if sizes != {mask.shape}:
        frames = " and ".join(f"{width}x{height}" for height, width in sorted(sizes)[:3])
        raise PickglassError(
            f"the mask {shown(path)} is {mask.shape[1]}x{mask.shape[0]} px, but the pictures are {frames}",
            "paint it over one of the pictures, which must all be of one size",
        )
    return mask_png(mask, f"the mask {shown(path)}")
