"""Teaching a pilling model, and measuring it on specimens that it did not see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.pilling.t2fcmac import MAX_CUBES
from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.fit.classifier import Effort, Lesson, fit_grader
from pickglass.tasks.pilling.fit.feature_table import Study, study
from pickglass.tasks.pilling.fit.selection import Choice, choose, counting_level
from pickglass.tasks.pilling.judge import Member, PillingJudge, Range, Seen, Settings
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.training.cross_validation import group_folds
from pickglass.training.learner import Description, Fitted
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices, Outcome, Sample, Section

FEW_PICTURES = 100  # up to so many get ten folds, since a fifth would be much to spare
COVERAGE = 0.9
# With fewer specimens, even the worst miss is too often short of the ninth decile. For normal errors, the cube root
# of the shortfall stretches it far enough nine times in ten.
ENOUGH = 22
# In steps. A score this close to halfway between two grades has both in its band, however well training went.
LEAST_REACH = 0.65
# In octaves beyond the taught range: of the shade (which must allow 0.7x the light), then of the three textures.
TEXTURE_ROOM = np.array([0.8, 0.55, 0.5, 0.3])
SHIFTS = {0: 0.75, -1: 0.125, 1: 0.125}  # of the chosen level, with their weights
PROBE_CELLS = 48
GRADE_ROOM = 0.3  # octaves, beyond the specimens of a grade whose neighbour was not taught


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    pass_grade: Annotated[float, Meta(gt=1, le=5, description="The lowest grade that passes.")] = 3.5
    hypercubes: Annotated[int, Meta(ge=2, le=MAX_CUBES, description="Of each T2FCMAC.")] = 6
    bees: Annotated[int, Meta(ge=4, le=1000, description="Of the HGSABC search.")] = bee_colony.BEES


@dataclass(frozen=True)
class Course:
    """All that training needs, for any subset of the pictures."""

    study: Study
    labels: Grades
    ordered: bool
    members: int
    effort: Effort
    seed: int

    def lesson(self, pictures: Indices) -> Lesson:
        samples = [self.study.samples[i] for i in pictures]
        sizes = Counter(sample.group for sample in samples)
        return Lesson(np.array([s.grade for s in samples], float), np.array([1 / sizes[s.group] for s in samples]))

    def learn(self, pictures: Indices) -> tuple[PillingJudge, list[Choice]]:
        """A judge that knows these pictures alone. Its band is not calibrated yet."""
        seen, lesson = self.study, self.lesson(pictures)
        choices = choose(seen, pictures, lesson, self.ordered, self.members)

        def features_at(shift: int) -> Ints:
            levels = np.clip([c.level + shift for c in choices], 0, len(seen.levels) - 1)
            return np.array(
                [seen.features[c.sight, k][:, pictures] for c, k in zip(choices, levels, strict=True)], order="C"
            )

        features = features_at(0)
        members = tuple(
            Member(
                seen.sights[c.sight], seen.levels[c.level], _familiar(own, np.maximum(0.7, np.ptp(own, axis=1) / 3072))
            )
            for c, own in zip(choices, features, strict=True)
        )
        shade, yarn, stitch, ratio = _familiar(seen.textures[members[0].sight.cell][:, pictures], TEXTURE_ROOM)
        fills_frame = bool(seen.fills_frame[pictures].mean() > 0.5)
        shown = counting_level(seen, pictures, choices[0]) if self.ordered else members[0].level
        settings = Settings(members, shown, (shade, yarn, stitch, ratio), fills_frame, 0.0)
        settings = structs.replace(settings, untaught=_untaught(features, lesson.grades, self.labels.limit))
        # The next levels show each picture as if its light were a little more, or less, raking.
        varied = np.concatenate([features_at(shift) for shift in SHIFTS], -1)
        repeated = Lesson(np.tile(lesson.grades, len(SHIFTS)), np.outer(list(SHIFTS.values()), lesson.weights).ravel())
        grader = fit_grader(varied, repeated, self.ordered, self.effort, self.seed)
        return PillingJudge(settings, grader, self.labels), choices

    def seen(self, choices: Sequence[Choice], picture: int) -> Seen:
        features = [self.study.features[c.sight, c.level, :, picture].tolist() for c in choices]
        texture = self.study.textures[self.study.sights[choices[0].sight].cell][:, picture].tolist()
        return Seen(features, texture)


@dataclass(frozen=True)
class PillingFit(Fitted):
    judge: PillingJudge
    choices: Sequence[Choice]


class PillingLearner:
    """Fits the graders, and calibrates their band by cross-validation within the same rows."""

    def __init__(self, samples: Sequence[Sample], course: Course) -> None:
        self._course = course
        self.fold_count = 10 if len(samples) <= FEW_PICTURES else 5
        # The outer folds serve as the inner ones too, so that two fits which leave out the same pair share a grader.
        self._inner = [held for _, held in group_folds(samples, self.fold_count, course.seed)]
        self._learnt = cache(lambda pictures: course.learn(np.array(pictures)))

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        return bool(samples)

    def fit(self, rows: Indices) -> PillingFit:
        course, shown = self._course, self._course.study.rows
        taught = np.isin(shown, rows)
        if not taught.any():
            raise PickglassError("only one specimen shows enough cloth", "photograph the others again")
        parts = [held for fold in self._inner if (held := taught & np.isin(shown, fold)).any()]
        subsets = [taught, *(taught & ~held for held in parts if len(parts) > 1)]
        (judge, choices), *inner = each(
            self._learnt, [tuple(np.flatnonzero(subset).tolist()) for subset in subsets], "fitting the graders"
        )
        held_out = [
            Outcome(course.study.samples[i], other.decide(course.seen(chosen, i)))
            for (other, chosen), held in zip(inner, parts, strict=False)
            for i in np.flatnonzero(held).tolist()
        ]
        judge = calibrated(judge, held_out)
        settings = judge.settings
        return PillingFit(
            settings, judge.grader._asdict(), course.labels, shown[taught], settings.fills_frame, judge, choices
        )

    def describe(self, fitted: PillingFit, held_out: Sequence[Outcome]) -> Description:
        samples, limit = self._course.study.samples, self._course.labels.limit
        notes = list(self._course.study.notes)
        if len({(sample.grade or 0.0) >= limit for sample in samples}) == 1:
            notes.append(f"Every taught grade is on one side of the pass grade, {limit:g}: add specimens of the other.")
        elif fitted.judge.settings.untaught:
            notes.append("A grade beside the pass grade is missing, so its like will go to review.")
        specimens = len({sample.group for sample in samples})
        if specimens < ENOUGH and 2 * sum(finding.verdict == "review" for _, finding in held_out) > len(held_out):
            notes.append(
                f"Most pictures go to review, since {specimens} specimens give a wide band: "
                f"gather {ENOUGH} or more, and check the labels of the worst misses in the --report."
            )
        probe = _probe(samples, fitted.judge)
        return Description(probe, notes, lambda: [_evidence_section(fitted.judge, fitted.choices)])


def prepare(samples: Sequence[Sample], method: str, seed: int, options: Options) -> Course:
    _check(samples)
    seen = study(samples, method == "paper")
    _check(seen.samples)
    taught = [sample.grade or 0.0 for sample in seen.samples]
    per_grade = next((n for n in (1, 2, 4) if all((grade * n).is_integer() for grade in taught)), 10)
    labels = Grades(tuple(step / per_grade for step in range(per_grade, 5 * per_grade + 1)), options.pass_grade)
    effort = Effort(options.hypercubes, options.bees, 100 * options.bees)
    return Course(seen, labels, method != "paper", 1 if method == "paper" else 3, effort, seed)


def open_learner(dataset: Dataset, method: str, seed: int, options: Options) -> PillingLearner:
    """Measures every picture. Raises PickglassError if they cannot teach grades."""
    return PillingLearner(dataset.samples, prepare(dataset.samples, method, seed, options))


def calibrated(judge: PillingJudge, held_out: Sequence[Outcome]) -> PillingJudge:
    """With the band that would have held nine in ten of those specimens: split conformal, a specimen counting once."""
    if not held_out:
        return replace(judge, settings=structs.replace(judge.settings, reach=4.0))
    sizes = Counter(sample.group for sample, _ in held_out)
    misses = sorted((abs((f.score or 0.0) - (s.grade or 0.0)), 1 / sizes[s.group]) for s, f in held_out)
    needed = COVERAGE * (len(sizes) + 1)
    reached = np.searchsorted(np.cumsum([weight for _, weight in misses]), needed - 1e-9)
    reach = misses[min(int(reached), len(misses) - 1)][0] * max(1.0, ENOUGH / len(sizes)) ** (1 / 3)
    step = judge.labels.steps[1] - judge.labels.steps[0]
    return replace(
        judge, settings=structs.replace(judge.settings, reach=min(round(max(reach, LEAST_REACH * step), 3), 4.0))
    )


def _check(samples: Sequence[Sample]) -> None:
    grades = {sample.grade for sample in samples}
    if len(grades) < 2:
        shown = f"only grade {grades.pop():g}" if grades else "no grade"
        raise PickglassError(f"the pictures show {shown}", "add specimens of at least two different grades")
    if len({sample.group for sample in samples}) < 2:
        raise PickglassError("all pictures are of one specimen", "give each specimen a group of its own")


def _familiar(values: Ints, room: bee_colony.Floats) -> tuple[Range, ...]:
    """Each row's range, widened by `room` octaves. In a large set, the odd picture does not widen it."""
    ranked, odd = np.sort(values, 1), values.shape[1] // 100
    low, high = ranked[:, odd] - 1024 * room, ranked[:, -1 - odd] + 1024 * room
    return tuple((int(a), int(b)) for a, b in zip(low, high, strict=True))


def _untaught(features: Ints, grades: bee_colony.Floats, limit: float) -> Range | None:
    """Where a grade is missing beside the pass grade. Its specimens would score as the nearest taught grade does."""
    passing, sums = grades >= limit, features.sum((0, 1))
    room = 1024 * GRADE_ROOM * features.shape[0] * features.shape[1]
    if passing.all():
        return int(sums.max() + room), 2**31
    if not passing.any():
        return 0, int(sums.min() - room)
    apart = grades[passing].min() - grades[~passing].max()
    low, high = sums[passing].max(), sums[~passing].min()
    if apart <= 1:
        return None
    # Nearly clean cloth scatters most, since one pill doubles its features: it gets up to half a grade of the gap.
    return int(low + max(room, (high - low) / apart / 2)), int(high - room)


def _probe(samples: Sequence[Sample], judge: PillingJudge) -> Image:
    """The middle of the most pilled specimen."""
    half = PROBE_CELLS // 2 * max(member.sight.cell for member in judge.settings.members)
    for sample in sorted(samples, key=lambda sample: sample.grade or 0.0):
        image = as_grey(sample.read())
        if cloth := find_cloth(image):
            y, x = (size // 2 for size in image[cloth.box].shape)
            probe = image[cloth.box][max(y - half, 0) : y + half, max(x - half, 0) : x + half].copy()
            if judge.judge(probe, None).finding.verdict != "invalid":
                return probe
    raise PickglassError("the middle of no specimen looks like cloth", "check the focus and the light")


def _evidence_section(judge: PillingJudge, choices: Sequence[Choice]) -> Section:
    rows = [("cue", "low-pass sigma", "threshold", "weight alone", "error alone, on the taught pictures")]
    for k, (member, choice) in enumerate(zip(judge.settings.members, choices, strict=True)):
        paper = len(member.sight.features) == 5
        level = f"grey level {member.level // 16}" if paper else f"{member.level / 1024:.1%} contrast"
        weight = judge.grader.measure[1 << k] / judge.grader.measure[-1]
        rows.append(
            (member.sight.cue, f"{member.sight.sigma:.1f} px", level, f"{weight:.2f}", f"{choice.error:.2f} grade")
        )
    text = (
        "Training tried every cue, scale and threshold, and gave each of these its own T2FCMAC. "
        f"The band holds the grades within {judge.settings.reach:.2f} of the score."
    )
    return Section("How it looks for pills", text, rows)
