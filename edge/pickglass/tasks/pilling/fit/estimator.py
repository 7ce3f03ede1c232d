"""One fit to a subset of the pictures: feature selection, the novelty ranges and the ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pickglass.labels import Grades
from pickglass.tasks.pilling import unrubbed
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.detectors import NETWORK_CUES, TEMPLATE_CUES, PillDetector
from pickglass.tasks.pilling.features import FUZZ, NO_PILLS
from pickglass.tasks.pilling.fit import novelty
from pickglass.tasks.pilling.fit.classifier import T2fcmacHyperparameters, fit_ensemble
from pickglass.tasks.pilling.fit.feature_table import PictureFeatures, PillingFeatureTable
from pickglass.tasks.pilling.fit.selection import SelectedDetector, counting_threshold, select_detectors, shortlist
from pickglass.tasks.pilling.fit.training_set import WeightedGrades
from pickglass.tasks.pilling.judge import PillingFeatures, PillingJudge
from pickglass.tasks.pilling.settings import EnsembleMember, PillingSettings
from pickglass.tasks.pilling.untaught import untaught_range
from pickglass.training.records import Indices, Outcome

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
        versions = [own[..., pictures] for own in self._versions]
        selected = select_detectors(table, versions, pictures, targets, self.monotonic, self.member_count)

        def features_at(shift: int) -> Ints:
            shifted = np.clip([one.threshold + shift for one in selected], 0, len(table.thresholds) - 1)
            return np.array([versions[0][one.detector, k] for one, k in zip(selected, shifted, strict=True)], order="C")

        features = features_at(0)
        members = tuple(self._member(one, own, targets) for one, own in zip(selected, features, strict=True))
        first = members[0]
        textures = table.specimens.textures[first.detector.cell][:, pictures]
        has_template = any(member.detector.cue in TEMPLATE_CUES for member in members)
        carries_over = table.is_general and first.detector.cue in NETWORK_CUES
        margins = novelty.ANY_CLOTH_MARGINS if carries_over else novelty.TEXTURE_MARGINS
        taught = novelty.taught_grades(features, targets.grades)
        settings = PillingSettings(
            members=members,
            counting_threshold=counting_threshold(table, pictures, selected[0]) if self.monotonic else first.threshold,
            texture_ranges=novelty.texture_ranges(textures, margins),
            fills_frame=bool(table.fills_frame[pictures].mean() > 0.5),
            half_width=0.0,
            untaught_range=untaught_range(taught, members, self.labels.limit),
            taught_grades=taught,
            template=table.look.templates[first.detector.cell, first.detector.passes] if has_template else None,
            is_unsegmented=table.is_unsegmented,
            article_textures=novelty.article_textures(textures, [table.samples[k].article for k in pictures]),
        )
        augmented = np.concatenate([features_at(shift) for shift in THRESHOLD_SHIFTS], -1)
        weights = np.outer(list(THRESHOLD_SHIFTS.values()), targets.weights).ravel()
        augmented_targets = WeightedGrades(np.tile(targets.grades, len(THRESHOLD_SHIFTS)), weights)
        ensemble = fit_ensemble(augmented, augmented_targets, self.monotonic, self.hyperparameters, self.seed)
        return PillingJudge(settings, ensemble, self.labels), selected

    def shortlist(self, specimens: int) -> list[PillDetector]:
        """The detectors worth trying on a set of so many specimens, of which the table holds a sample."""
        return shortlist(self.table, self._versions, self.monotonic, self.member_count, specimens)

    def outcome(
        self, picture: int, judge: PillingJudge, selected: Sequence[SelectedDetector], with_reference: bool = True
    ) -> Outcome:
        """What the judge would say of the picture, looked up in the table."""
        table = self.table

        def features_of(measured: PictureFeatures, place: int) -> PillingFeatures:
            pilling = [measured.features[one.detector, one.threshold, :, place].tolist() for one in selected]
            cell = table.detectors[selected[0].detector].cell
            return PillingFeatures(
                pilling, measured.textures[cell][:, place].tolist(), measured.cloth_cells[cell][place]
            )

        if with_reference and table.references and table.reference_of[picture] >= 0:
            judge = replace(judge, reference=features_of(table.references, table.reference_of[picture]))
        return Outcome(table.samples[picture], judge.decide(features_of(table.specimens, picture)))

    def _member(self, selected: SelectedDetector, features: Ints, targets: WeightedGrades) -> EnsembleMember:
        if self._bare_cloth is None:
            clean = np.median(features[:, targets.grades == targets.grades.max()], 1).astype(np.int32)
        else:
            clean = self._bare_cloth[selected.detector, selected.threshold]
        detector, threshold = self.table.detectors[selected.detector], self.table.thresholds[selected.threshold]
        ranges = novelty.feature_ranges(features)
        return EnsembleMember(detector, threshold, ranges, tuple(clean.tolist()) if self.monotonic else ())

    @cached_property
    def _bare_cloth(self) -> Ints | None:
        """If there are unrubbed pieces: (detector, threshold, feature) with no pill at all, and their usual fuzz."""
        if self.table.references is None:
            return None
        bare = np.median(self.table.references.features, -1).astype(np.int32)
        bare[..., :FUZZ] = NO_PILLS
        return bare

    @cached_property
    def _versions(self) -> list[Ints]:
        """The features with the unrubbed pieces taken off, if there are any, and then as they were measured."""
        table = self.table
        if table.references is None or self._bare_cloth is None:
            return [table.specimens.features]
        bare = self._bare_cloth[..., None]
        before = np.concatenate([table.references.features, bare], -1)[..., table.reference_of]
        return [unrubbed.subtracted(table.specimens.features, before, bare), table.specimens.features]
