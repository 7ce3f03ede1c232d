"""Chooses what a judge's verifiers learn from, and which taught pictures set their limits."""

from dataclasses import replace

import numpy as np

from pickglass.tasks.parts.bands import BAND_KINDS
from pickglass.tasks.parts.classifier import KernelRidgeClassifier
from pickglass.tasks.parts.features import FAMILIES
from pickglass.tasks.parts.fit.feature_table import MeasuredPart, MeasuredParts, PartsFeatureTable
from pickglass.tasks.parts.fit.kernel_weights import KernelCrossValidation
from pickglass.tasks.parts.fit.verifier import fit_verifier
from pickglass.tasks.parts.judge import PartsJudge
from pickglass.tasks.parts.prediction import Prediction
from pickglass.tasks.parts.segmentation import WHOLE_FRAME

# Set on scenes composed from the training halves of the real sets.
NEARLY_PASSES = 0.25  # the confidence from which a spoilt copy is worth teaching
PAPER_LEAD = 0.15  # the most that a limit may be: region growing is so erratic that held-out leads would open it wide
BATCHES = 2  # of each class of surface, which drifts from batch to batch


def verified(judge: PartsJudge, table: PartsFeatureTable, parts: MeasuredParts) -> PartsJudge:
    """The judge with its verifiers. They learn from the copies that nearly pass: the others are stopped anyway."""
    names = judge.labels.names

    def with_appearance(part: MeasuredPart) -> MeasuredPart:
        if judge.gallery is None or part.relief is None:
            return part
        return part._replace(
            features=part.features | {"appearance": judge.gallery.matches(part.relief).astype(np.float32)}
        )

    def predicted(part: MeasuredPart) -> Prediction:
        features = {family: vector.astype(np.float64) for family, vector in part.features.items()}
        return judge.classifier_for(part.truncation).predict(features, names, same_scale=False)

    taught = {row: with_appearance(parts[row]) for row in np.intersect1d(list(parts), table.spoilt_rows).tolist()}
    hard, classes = [], []
    for row, _, keeps_class, part in table.spoilt_copies(judge.scene.segmenter, taught):
        best, confidence, *_ = predicted(part := with_appearance(part))
        is_right = keeps_class and best == table.classes[row]
        if part.truncation <= judge.scene.max_truncation and confidence > NEARLY_PASSES:
            hard.append((row, part))
            classes.append(best if is_right else len(names))
    data = table.set_of(list(taught.items()), FAMILIES)
    data = data.in_runs(BATCHES) if judge.scene.segmenter == WHOLE_FRAME else data.by_specimen()
    passes = np.array([predicted(part)[::2] == (table.classes[row], None) for row, part in taught.items()])
    is_cut = np.array([part.truncation > 0 for part in taught.values()], np.intp)
    if isinstance(judge.classifier, KernelRidgeClassifier):
        # A picture that the classifier would misname if it had not seen it must not widen the verifier's limits.
        weights = {family: weight for family, weight in judge.classifier.hyperparameters.weights.items() if weight}
        chosen = replace(data, features={family: data.features[family] for family in weights})
        has_own_classifier = (is_cut > 0) & (judge.truncated_classifier is not None)
        passes &= has_own_classifier | (KernelCrossValidation(chosen).margins(weights) > 0)
    none = np.empty(0, np.intp)
    copies = replace(table.set_of(hard, data.features), classes=np.array(classes)) if hard else data.take(none)
    originals = np.searchsorted(list(taught), [row for row, _ in hard])
    verifier = fit_verifier(data, passes, is_cut, copies, originals)
    if not isinstance(judge.classifier, KernelRidgeClassifier):
        verifier = replace(verifier, max_leads=np.minimum(verifier.max_leads, PAPER_LEAD))
    judge = replace(judge, verifier=verifier)
    if judge.scene.segmenter != WHOLE_FRAME:
        return judge
    bands, kinds = table.bands(list(taught)), np.tile(BAND_KINDS, len(taught))
    bands = replace(bands, samples=[sample for sample in data.samples for _ in BAND_KINDS])
    of_bands = fit_verifier(bands, passes.repeat(len(BAND_KINDS)), kinds, bands.take(none), none, has_bands=True)
    return replace(judge, band_verifier=of_bands)
