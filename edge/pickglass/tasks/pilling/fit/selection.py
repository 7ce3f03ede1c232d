"""Feature selection: ranks every detector and threshold by the expected error of a Gaussian naive Bayes classifier."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.kernels.pilling.log_features import REFERENCE_AREA
from pickglass.kernels.pilling.matched_filter import TYPICAL
from pickglass.tasks.pilling.classifier import Q8_ONE, Ints
from pickglass.tasks.pilling.detectors import NETWORK_CUES, OCTAVE, TEMPLATE_CUES, PillDetector
from pickglass.tasks.pilling.features import COVERED_AREA, PILL_COUNT
from pickglass.tasks.pilling.fit.feature_table import PillingFeatureTable
from pickglass.tasks.pilling.fit.training_set import Floats, WeightedGrades
from pickglass.training.records import Indices

# These were set by trial on simulated cloth, the knit sets' training halves and the discs.
MIN_DEVIATION = 0.05  # octaves: a floor under the within-grade deviation, since a few specimens may agree by luck
MAX_CLEAN_COVER = 0.005  # of the best grade's cloth; a threshold that marks more is marking the weave, not pills
SMOOTHING = (0.25, 0.5, 0.25)  # of the errors over thresholds, since one whose neighbours do well too is safer
SLOW_CELLS = 150_000  # a detector is slow on more cells than this; `body`, the slowest cue, on half as many
SLOW_PENALTY = 0.12  # grades of error by which a slow detector has to beat a quick one
# Beyond so many cells, a finer scale has to beat the next coarser by this many grades over the root of the specimens.
QUICK_CELLS, FINER_LUCK = 21_000, 0.5
COARSER_LUCK = 0.15  # likewise for each octave coarser than the taught pills, where dents and creases are seen too
# The network takes ten times as long as another cue. For a single article it has to beat them by this many grades, plus
# this many over the root of the specimens, since among few a lead may be luck. For many cloths, they have to beat it.
NETWORK_PENALTY, NETWORK_LUCK = 0.02, 0.35
SLOW_NETWORK_CELLS = 60_000
# A detector whose error, plus this luck over the root of the specimens, is below so many grades gets next to every
# grade right. For a single article it then needs neither the network nor companions.
SUFFICIENT_ERROR, SUFFICIENT_LUCK = 0.1, 0.5
# The network's thresholds mean the same on any cloth. These suit the training halves best, and one that is an octave
# away has to beat them by so many grades over the root of the specimens.
USUAL_THRESHOLDS, THRESHOLD_LUCK = {"network": 360, "confirmed": 180}, 0.4
COUNTED_MATCH = 3 * TYPICAL // 4  # what has this much of the taught pill is counted, whatever grades best
COUNTING_THRESHOLDS = 12  # how many are tried for counting, from the selected one up
MAX_COUNT_LOSS = 2  # octaves by which the count may lie below that at the selected threshold
STABLE_COUNT = 0.3  # octaves: a count is stable if it falls by less than this over the next two thresholds

# A shortlist holds the best so many detectors with their companions, if they are within this many grades of the very
# best, over the root of the sample's specimens. That is about the standard error of an RMS error of half a grade.
SHORTLIST_LEADERS, SHORTLIST_LUCK = 4, 0.4

_LEARNT_CUES = {*NETWORK_CUES, *TEMPLATE_CUES}


class SelectedDetector(NamedTuple):
    """A detector and its best threshold, as indices into the feature table."""

    detector: int
    threshold: int
    error: float  # RMS, in grades, on the training pictures


def select_detectors(
    table: PillingFeatureTable,
    versions: Sequence[Ints],
    pictures: Indices,
    targets: WeightedGrades,
    monotonic: bool,
    count: int,
) -> list[SelectedDetector]:
    """Up to `count` cues of the best kind and scale. Detectors of one scale share their planes, so more cost little.

    `versions` has these pictures' features: with their unrubbed pieces taken off, and as they are, if that differs.
    """
    ranked = list(_penalised_errors(table, versions, pictures, targets, monotonic, targets.specimens))
    for quick in _without_network(table, ranked)[:1]:
        is_sufficient = quick.error + SUFFICIENT_LUCK / targets.specimens**0.5 < SUFFICIENT_ERROR
        is_plain = table.detectors[quick.detector].cue not in (*TEMPLATE_CUES, "body")
        if is_sufficient and is_plain and not table.is_general:
            return [quick]
    best = _companions(table, ranked, ranked[0])[:count]
    # `body` can mark one pill on several sides, so it goes last: the first detector's pills are counted and drawn.
    return sorted(best, key=lambda candidate: table.detectors[candidate.detector].cue == "body")


def shortlist(
    pilot: PillingFeatureTable, versions: Sequence[Ints], monotonic: bool, count: int, specimens: int
) -> list[PillDetector]:
    """The detectors that `select_detectors` is likely to take from so many specimens, judged by a sample of them."""
    targets = WeightedGrades.of(pilot.samples)
    errors = _penalised_errors(pilot, versions, np.arange(len(pilot.samples)), targets, monotonic, specimens)
    ranked, most = list(errors), min(errors.values()) + SHORTLIST_LUCK / targets.specimens**0.5
    leaders = [one for one in ranked[:SHORTLIST_LEADERS] if errors[one] <= most]
    kept = [one for leader in leaders for one in _companions(pilot, ranked, leader)[:count]]
    kept += _without_network(pilot, ranked)[:1]
    return [pilot.detectors[index] for index in sorted({one.detector for one in kept})]


def _penalised_errors(
    table: PillingFeatureTable,
    versions: Sequence[Ints],
    pictures: Indices,
    targets: WeightedGrades,
    monotonic: bool,
    specimens: float,
) -> dict[SelectedDetector, float]:
    """Each detector at its best threshold, the best first. Its error is raised for its slowness, and for luck."""
    candidates = []
    for index in range(len(table.detectors)):
        errors = np.mean([_expected_errors(features[index], targets, monotonic) for features in versions], 0)
        usual = USUAL_THRESHOLDS.get(table.detectors[index].cue)
        prior = THRESHOLD_LUCK * np.log2(np.divide(table.thresholds, usual)) ** 2 if usual else 0
        place = int((errors + prior / specimens**0.5).argmin())
        candidates.append(SelectedDetector(index, place, float(errors[place])))
    cloth_cells = {cell: np.median(np.take(own, pictures)) for cell, own in table.specimens.cloth_cells.items()}
    is_general = table.is_general

    def penalised_error(candidate: SelectedDetector) -> float:
        detector = table.detectors[candidate.detector]
        cells, is_network = cloth_cells[detector.cell], detector.cue in NETWORK_CUES
        slow_cue = cells > SLOW_NETWORK_CELLS if is_network else detector.cue == "body" and cells > SLOW_CELLS / 2
        luck = FINER_LUCK * math.log(max(1, cells / QUICK_CELLS), 4) + NETWORK_LUCK * (is_network != is_general)
        luck += COARSER_LUCK * math.log2(max(1, detector.cell * detector.passes / table.look.spacing))
        slowness = SLOW_PENALTY * (int(cells > SLOW_CELLS) + slow_cue) + NETWORK_PENALTY * (is_network != is_general)
        return candidate.error + slowness + luck / specimens**0.5

    return dict(sorted(((one, penalised_error(one)) for one in candidates), key=lambda pair: pair[1]))


def _without_network(table: PillingFeatureTable, ranked: Sequence[SelectedDetector]) -> list[SelectedDetector]:
    return [one for one in ranked if table.detectors[one.detector].cue not in NETWORK_CUES]


def _companions(
    table: PillingFeatureTable, ranked: Sequence[SelectedDetector], leader: SelectedDetector
) -> list[SelectedDetector]:
    """Those that may form an ensemble with the leader, which is one of them."""
    first = table.detectors[leader.detector]

    def goes_with(own: PillDetector) -> bool:
        if (own.cell, own.passes) != (first.cell, first.passes):
            return False
        if first.cue in NETWORK_CUES:
            return own.cue in NETWORK_CUES
        # The matched filter expects the light from one side, so the quickest cue that does not is set beside it.
        return own.cue in (first.cue, "shadow") if first.cue in TEMPLATE_CUES else own.cue not in _LEARNT_CUES

    return [one for one in ranked if goes_with(table.detectors[one.detector])]


def counting_threshold(table: PillingFeatureTable, pictures: Indices, selected: SelectedDetector) -> int:
    """The threshold at which the number of pills is most stable: above the faint responses, below the pills.

    Where pills fade into fuzz no threshold is stable, and the selected one is returned.
    """
    if table.detectors[selected.detector].cue in TEMPLATE_CUES:
        return min(table.thresholds[selected.threshold], COUNTED_MATCH)
    tried = slice(selected.threshold, selected.threshold + COUNTING_THRESHOLDS)
    log_counts = table.specimens.features[selected.detector, tried, PILL_COUNT][:, pictures]
    totals = np.log2(np.exp2(log_counts / OCTAVE).sum(1))
    falls = np.where(totals[:-2] > totals[0] - MAX_COUNT_LOSS, totals[:-2] - totals[2:], np.inf)
    return table.thresholds[tried][int(falls.argmin()) if falls.min(initial=np.inf) < STABLE_COUNT else 0]


def _expected_errors(features: Ints, targets: WeightedGrades, monotonic: bool) -> Floats:
    """The RMS error in grades at each threshold, from features shaped (threshold, feature, picture)."""
    octaves = features / OCTAVE
    classes, means, deviations = targets.class_statistics(octaves)
    if monotonic:
        means = np.maximum.accumulate(means, -1)
    scale = np.sqrt(deviations**2 + MIN_DEVIATION**2)[..., None]
    # The squared distance to each grade's mean, less the part that is the same for every grade.
    distance = ((means / scale) ** 2).sum(1)[:, None] - 2 * (octaves / scale).transpose(0, 2, 1) @ (means / scale)
    # The log likelihood is averaged over the features, not summed, since they are strongly correlated.
    likelihood = np.exp((distance.min(-1, keepdims=True) - distance) / (2 * features.shape[1]))
    squared_errors = (likelihood * (classes - targets.grades[:, None]) ** 2).sum(-1) / likelihood.sum(-1)
    errors = np.sqrt(squared_errors @ targets.shares)
    if monotonic:
        # Each octave by which the best grade's cover exceeds the limit counts as a grade of error.
        errors += np.maximum(0, means[:, COVERED_AREA, 0] - np.log2(Q8_ONE * REFERENCE_AREA * MAX_CLEAN_COVER))
    return np.convolve(np.pad(errors, 1, mode="edge"), SMOOTHING, "valid")
