"""Teaches each class's damage check from its sound parts, and measures what it can see by planting damage in them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import structs

from pickglass.inspection.anomaly.detector import Detector, Scene
from pickglass.inspection.anomaly.evidence import Evidence
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.inspection.anomaly.places import Upright
from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.io.pictures import Image
from pickglass.simulation.planted import Defect, Kind
from pickglass.tasks.parts.damage import MAX_CHECKED, ClassCheck, ClassSettings, DamageCheck
from pickglass.tasks.parts.fit.feature_table import PartsFeatureTable
from pickglass.tasks.parts.fit.upright import fit_template, other_pose
from pickglass.tasks.parts.segmentation import Segment, morphology
from pickglass.tasks.parts.upright import RIM, Template, UprightPart, upright
from pickglass.training.anomaly.calibration import MAX_EXCESS, calibrate, tail_of, tests_for
from pickglass.training.anomaly.detector import Effort, fit_detector
from pickglass.training.anomaly.scene import choose_pyramid
from pickglass.training.anomaly.trials import RAGGED, Subject, examples_of, run_trials, sensitivity_of
from pickglass.training.cross_validation import Fold, by_turns
from pickglass.training.parallel import each
from pickglass.training.records import Indices
from pickglass.vision.alignment import foreground
from pickglass.vision.boxes import Box, frame_of

MIN_SOUND = 8  # whole parts of a class
MAX_TRUNCATION = 0.15  # of the contour, in a taught part; a disc then lacks 2% of its area, and still turns upright
# These were set on the training halves of the real sets, and on simulated parts.
FITTED, CALIBRATED, SUBJECTS = 60, 200, 10  # pictures of a class
MIN_VIEWS = 40  # with fewer pictures, each is also taught in other poses
EFFORT = Effort(share=0.35, rounds=4)  # more found no more on bottles and biscuits, and takes three times as long
MIN_AGREEMENT = 0.75  # of upright outlines, as intersection over union
TAIL_PRIOR = 15, 1.0  # longer than cloth's; with ten pictures a class, 2 of 410 fresh parts then failed
GROSS_SHARE = 0.22  # of the upright picture's side; a class is checked only if it shows a hole of that size
SOUND_QUANTILE = 0.95  # of a class's z-scores; any above it may be a flaw in a taught part
# The sizes in px of the upright picture, and the contrast.
LADDERS: dict[Kind, tuple[Sequence[int], float]] = {
    "speck": ((3, 5, 8, 12), 0.6),
    "line": ((8, 16, 32, 64), 0.6),
    "stain": ((8, 16, 32), 0.4),
    "hole": ((3, 6, 12, 24), 1.0),
    "chip": ((6, 10, 16, 28), 1.0),
}

TOO_FEW = f"fewer than {MIN_SOUND} whole ones were taught"
OUTLINES_VARY = "their outlines vary too much (teach each shape and each side as a class of its own)"
SURFACES_VARY = "their surfaces vary too much (teach more of them, under steadier light)"
TOO_MANY = f"a model checks at most {MAX_CHECKED} classes"


class _TaughtClass(NamedTuple):
    template: Template
    detector: Detector
    without_fold: dict[int, Detector]
    rows: Indices
    peaks: list[list[float]]  # [picture][test], by the detector that never saw it
    sensitivity: Sequence[Sensitivity] = ()
    examples: Sequence[Image] = ()

    def check(self, rows: Indices, detector: Detector) -> ClassCheck:
        """With a limit that is set by those rows alone, if they hold enough of the class."""
        counted = np.flatnonzero(np.isin(self.rows, rows))
        peaks = [[self.peaks[place]] for place in (counted if len(counted) > 1 else range(len(self.rows)))]
        tests, by_picture, usual = calibrate(tests_for(detector.scene), peaks)
        z_scores = np.concatenate(by_picture)
        tail = tail_of(z_scores, max(usual + MAX_EXCESS, float(np.quantile(z_scores, SOUND_QUANTILE))), TAIL_PRIOR)
        return ClassCheck(
            ClassSettings(self.template.layout, detector.scene, tuple(tests), tail), self.template, detector
        )


class DamageFit(NamedTuple):
    """The check, and what training says of it."""

    check: DamageCheck
    unchecked: dict[str, str]  # why, by class
    sensitivity: list[Sensitivity]
    examples: list[Image]


class DamageLearner:
    """Fits each class once for all folds: that gives the detector that ships, and one without each fold."""

    def __init__(
        self, table: PartsFeatureTable, folds: Sequence[Fold], names: Sequence[str], false_alarms: float
    ) -> None:
        """`folds` are those of the cross-validation, and `names` the classes in order of preference."""
        self._table, self._names, self._false_alarms = table, names, false_alarms
        self._folds = np.full(len(table.samples), len(folds))  # each picture's
        for number, (_, held) in enumerate(folds):
            self._folds[held] = number
        self._taught: dict[str, dict[str, _TaughtClass | str]] = {}

    def fit(self, segmenter: str, rows: Indices) -> DamageFit:
        """The rows are all, or lack a fold."""
        if segmenter not in self._taught:
            whole = [
                row
                for row, part in self._table.parts(segmenter, np.arange(len(self._folds))).items()
                if part.truncation <= MAX_TRUNCATION
            ]
            taught = each(
                lambda name: self._teach(segmenter, name, np.array(whole, np.intp)),
                self._names[:MAX_CHECKED],
                "damage checks",
            )
            self._taught[segmenter] = dict.fromkeys(self._names, TOO_MANY) | dict(
                zip(self._names, taught, strict=False)
            )
        checked = {name: own for name, own in self._taught[segmenter].items() if isinstance(own, _TaughtClass)}
        held_out = int(np.setdiff1d(np.append(self._folds, self._folds.max() + 1), self._folds[rows])[0])
        checks = {name: own.check(rows, own.without_fold.get(held_out, own.detector)) for name, own in checked.items()}
        return DamageFit(
            DamageCheck(self._false_alarms, checks),
            {name: why for name, why in self._taught[segmenter].items() if isinstance(why, str)},
            [one for own in checked.values() for one in own.sensitivity],
            [one for own in checked.values() for one in own.examples],
        )

    def _teach(self, segmenter: str, name: str, whole: Indices) -> _TaughtClass | str:
        """The class's detectors, or why it has none."""
        table = self._table
        rows = whole[table.classes[whole] == table.names.index(name)]
        rows = rows[by_turns(self._folds[rows], table.seed)[:CALIBRATED]]
        if len(rows) < MIN_SOUND or len(set(self._folds[rows])) < 2:
            return TOO_FEW

        @cache
        def part_in(row: int) -> Segment:
            part = table.segment(table.samples[row].read(), segmenter)
            assert part
            return part

        template, agreement = fit_template([part_in(row) for row in rows[:FITTED]])
        if agreement < MIN_AGREEMENT:
            return OUTLINES_VARY
        shown, rng, copies = [], np.random.default_rng(table.seed), MIN_VIEWS // len(rows)
        others: list[Image] = []
        for row in rows:
            picture, part = table.samples[row].read(), part_in(row)
            shown.append(upright(picture, part, template))
            others += [upright(picture, part, template, other_pose(part, template, rng)).image for _ in range(copies)]
        images = [own.image for own in shown[:FITTED]] + others
        scene = Scene(choose_pyramid(images, 0, images[0].ndim == 3), Upright(), repeats=False)
        folds, numbers = np.unique(self._folds[rows], return_inverse=True)
        detector, without_fold = fit_detector(
            images, np.append(numbers[:FITTED], numbers.repeat(copies)), scene, table.seed, EFFORT
        )
        frame, held_out, tests = frame_of(images[0]), [without_fold[number] for number in numbers], tests_for(scene)
        peaks = [
            Evidence(own.maps(image), tests, scene.pyramid, frame, mask).z_scores(frame)
            for own, (image, mask, *_) in zip(held_out, shown, strict=True)
        ]
        taught = _TaughtClass(template, detector, dict(zip(folds.tolist(), without_fold, strict=True)), rows, peaks)
        check = taught.check(rows, detector)
        checks = [check._replace(detector=own) for own in held_out[:SUBJECTS]]
        sensitivity, examples = _trials(checks, shown, score_limit(self._false_alarms), table.seed)
        hole = next(own.smallest for own in sensitivity if own.kind == "hole")
        if not hole or hole > GROSS_SHARE * np.sqrt(images[0].shape[0] * images[0].shape[1]):
            return SURFACES_VARY
        zoom = float(np.median([np.hypot(*own.to_frame[0, :2]) for own in shown]))
        return taught._replace(sensitivity=[_in_frame(own, zoom, name) for own in sensitivity], examples=examples)


def damage_notes(fitted: DamageFit | None) -> list[str]:
    """Names each class that is not checked, and says why."""
    if fitted is None:
        return ["No part is checked for damage."]
    names_of: dict[str, list[str]] = {}
    for name, why in fitted.unchecked.items():
        names_of.setdefault(why, []).append(name)
    return [f"Not checked for damage, since {why}: {', '.join(names)}." for why, names in names_of.items()]


def _trials(
    checks: Sequence[ClassCheck], shown: Sequence[UprightPart], limit: float, seed: int
) -> tuple[list[Sensitivity], list[Image]]:
    """Chips are planted on the rim, and all else within it, but not in a hole."""

    def scorer(check: ClassCheck, mask: Image) -> Callable[[Image, Sequence[Box]], list[float]]:
        def scores_near(image: Image, boxes: Sequence[Box]) -> list[float]:
            evidence = check.evidence(image, mask)
            return [check.score(max(evidence.z_scores(box))) for box in boxes]

        return scores_near

    within: list[Subject] = []
    on_rim: list[Subject] = []
    for check, (image, mask, *_) in zip(checks, shown, strict=False):
        body = morphology(mask, cv2.MORPH_ERODE, times=RIM)
        inner = morphology(body, cv2.MORPH_ERODE)
        for subjects, places in ((within, inner & foreground(image)), (on_rim, body ^ inner)):
            subjects.append(Subject(image, mask, places if places[1::3, 1::3].any() else mask, scorer(check, mask)))
    side = np.sqrt(shown[0].mask.size)
    defects = [
        Defect(kind, size, contrast, ragged=RAGGED)
        for kind, (sizes, contrast) in LADDERS.items()
        for size in sizes
        if size <= side / 2
    ]
    trials = run_trials(within, [own for own in defects if own.kind != "chip"], seed)
    trials += run_trials(on_rim, [own for own in defects if own.kind == "chip"], seed)
    sensitivity = sensitivity_of(trials, limit)
    return sensitivity, examples_of(trials, sensitivity)


def _in_frame(own: Sensitivity, zoom: float, name: str) -> Sensitivity:
    """With sizes in the frame's pixels."""
    sizes = tuple(max(1, round(zoom * size)) for size in own.sizes)
    return structs.replace(own, sizes=sizes, smallest=own.smallest and sizes[own.sizes.index(own.smallest)], part=name)
