"""Teaches a defect model, from good cloth alone or with labelled defects as well."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects import learning_cloth, sections
from pickglass.tasks.defects.labelled import lesson_of
from pickglass.tasks.defects.learning_paper import fit_paper
from pickglass.tasks.defects.measuring import choose_optics, measure_good
from pickglass.training.records import Dataset, Sample, Taught
from pickglass.wording import count, some

FEWEST_GOOD = 8
MOST_KINDS = 100


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    false_alarms: Annotated[
        float, Meta(ge=1e-9, le=0.5, description="The share of good frames that may fail: 0.01 is 1%.")
    ] = 0.01
    reviews: Annotated[
        float,
        Meta(ge=0, le=0.5, description="With labelled defects: the share of good frames that may go to review."),
    ] = 0.1


def fit(dataset: Dataset, method: str, seed: int, options: Options) -> Taught:
    good = [sample for sample in dataset.samples if sample.label == GOOD]
    flawed = [sample for sample in dataset.samples if sample.label != GOOD]
    names = tuple(sorted({sample.label for sample in flawed}))
    if not good:
        raise PickglassError("there are no pictures of good cloth", "put some in a folder named good, or label them so")
    if len(names) > MOST_KINDS:
        raise PickglassError(f"there are {len(names)} kinds of defect", f"merge them into at most {MOST_KINDS}")
    if method == "paper":
        return fit_paper(good, flawed, seed)
    _check_enough(good)
    optics = choose_optics(good)
    measured = measure_good(good, optics)
    stray = learning_cloth.strays(measured)
    sheets = [sheet for index, sheet in enumerate(measured) if index not in stray]
    left_out = [good[index] for index in sorted(stray)]
    labels = Flaws(names, round(math.log10(1 / options.false_alarms), 4))
    cloth = learning_cloth.learn_cloth(sheets, optics, seed)
    settings, arrays = cloth.settings, dict(cloth.norms.arrays())
    lesson = lesson_of(sheets, flawed, cloth, labels, options.reviews) if flawed else None
    if lesson:
        settings, network, held_out = lesson.learn(seed)
        arrays |= network.arrays()
    else:
        held_out = learning_cloth.held_out(sheets, optics, labels, seed)
    # Those left out were called good, so they count among the false rejects.
    rejected = [learning_cloth.judged(measured[index], cloth, labels) for index in sorted(stray)]
    held_out += rejected
    notes = [sections.alarms_note(settings, labels)]
    if left_out:
        stray_names = some([sample.short_name for sample in left_out], 20)
        notes.append(f"Left out, because they look defective or unlike the other good pictures: {stray_names}.")
    if len({sample.group for sample in good}) < 3:
        notes.append("The good pictures are of fewer than 3 rolls, so another roll may raise more false alarms.")
    middle = sheets[0].boxes[len(sheets[0].boxes) // 2]
    return Taught(
        settings=settings,
        arrays=arrays,
        labels=labels,
        probe=np.ascontiguousarray(middle.of(sheets[0].sample.read())),
        used=[*(sheet.sample for sheet in sheets), *flawed],
        held_out=held_out,
        notes=notes,
        sections=lambda: sections.describe(settings, labels, held_out, left_out),
        with_share=(lambda share: lesson.learn(seed, share)[2] + rejected) if lesson else None,
    )


def _check_enough(good: Sequence[Sample]) -> None:
    different = len({sample.fingerprint or sample.path for sample in good})
    if different < FEWEST_GOOD:
        raise PickglassError(
            f"too few pictures of good cloth to set a limit: {count(different, 'different one')}",
            f"give at least {FEWEST_GOOD}, and 30 or more if you can",
        )
