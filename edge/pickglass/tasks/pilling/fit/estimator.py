"""One fit to a subset of the pictures: feature selection, the novelty ranges and the ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.fit import novelty
from pickglass.tasks.pilling.fit.classifier import T2fcmacHyperparameters, fit_ensemble
from pickglass.tasks.pilling.fit.feature_table import PillingFeatureTable
from pickglass.tasks.pilling.fit.selection import SelectedDetector, counting_threshold, select_detectors
from pickglass.tasks.pilling.fit.training_set import WeightedGrades
from pickglass.tasks.pilling.judge import EnsembleMember, PillingFeatures, PillingJudge, PillingSettings
from pickglass.training.records import Indices

# Data augmentation: steps from the selected threshold, and their sample weights, which were set by trial.
# The next threshold down or up shows a picture as if its light were a little more or less raking.
THRESHOLD_SHIFTS = {0: 0.75, -1: 0.125, 1: 0.125}


@dataclass(frozen=True)
class PillingEstimator:
    """A feature table, and all the choices that are made before fitting. Pictures are indices into the table."""

    table: PillingFeatureTable
    labels: Grades
    monotonic: bool  # true of the default method, whose features all grow with pilling
    member_count: int
    hyperparameters: T2fcmacHyperparameters
    seed: int

    def fit(self, pictures: Indices) -> tuple[PillingJudge, list[SelectedDetector]]:
        """A judge fitted to these pictures alone, with a band of no width yet, and the detectors that it uses."""
        table = self.table
        targets = WeightedGrades.of([table.samples[picture] for picture in pictures])
        selected = select_detectors(table, pictures, targets, self.monotonic, self.member_count)

        def features_at(shift: int) -> Ints:
            shifted = np.clip([one.threshold + shift for one in selected], 0, len(table.thresholds) - 1)
            rows = [table.features[one.detector, k][:, pictures] for one, k in zip(selected, shifted, strict=True)]
            return np.array(rows, order="C")

        features = features_at(0)
        members = tuple(
            EnsembleMember(table.detectors[one.detector], table.thresholds[one.threshold], novelty.feature_ranges(own))
            for one, own in zip(selected, features, strict=True)
        )
        first = members[0]
        settings = PillingSettings(
            members=members,
            counting_threshold=counting_threshold(table, pictures, selected[0]) if self.monotonic else first.threshold,
            texture_ranges=novelty.texture_ranges(table.textures[first.detector.cell][:, pictures]),
            fills_frame=bool(table.fills_frame[pictures].mean() > 0.5),
            half_width=0.0,
            untaught_range=novelty.untaught_range(features, targets.grades, self.labels.limit),
        )
        augmented = np.concatenate([features_at(shift) for shift in THRESHOLD_SHIFTS], -1)
        weights = np.outer(list(THRESHOLD_SHIFTS.values()), targets.weights).ravel()
        augmented_targets = WeightedGrades(np.tile(targets.grades, len(THRESHOLD_SHIFTS)), weights)
        ensemble = fit_ensemble(augmented, augmented_targets, self.monotonic, self.hyperparameters, self.seed)
        return PillingJudge(settings, ensemble, self.labels), selected

    def features_of(self, picture: int, selected: Sequence[SelectedDetector]) -> PillingFeatures:
        """What a judge with these detectors would measure in the picture, looked up in the table."""
        pilling = [self.table.features[one.detector, one.threshold, :, picture].tolist() for one in selected]
        cell = self.table.detectors[selected[0].detector].cell
        return PillingFeatures(pilling, self.table.textures[cell][:, picture].tolist())
