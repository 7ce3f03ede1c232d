"""Teaches a defect model, from good cloth alone or with labelled defects as well."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.labels import GOOD, Flaws
from pickglass.modelfile import Arrays
from pickglass.tasks.defects import learning_kinds, rules, sections
from pickglass.tasks.defects.learning_cloth import Cloth, deviations_of, has_groups, learn_cloth, splits, strays
from pickglass.tasks.defects.learning_paper import fit_paper
from pickglass.tasks.defects.measuring import Sheet, choose_optics, measure_good, sheet_of
from pickglass.tasks.defects.rules import Kinds, Opinion, Optics, Settings
from pickglass.tasks.defects.survey import Floats
from pickglass.tasks.defects.windows import windows
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Outcome, Sample, Taught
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


class Learnt(NamedTuple):
    settings: Settings
    arrays: Arrays
    held_out: list[Outcome]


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
    sheets = measure_good(good, optics)
    left_out = strays(sheets)
    sheets = [sheet for index, sheet in enumerate(sheets) if index not in left_out]
    labels = Flaws(names, round(math.log10(1 / options.false_alarms), 4))
    cloth = learn_cloth(sheets, seed)
    if flawed:
        learnt = _with_kinds(sheets, flawed, cloth, optics, labels, options.reviews, seed)
    else:
        learnt = Learnt(
            _settings(cloth, sheets, optics), cloth.norms.arrays(), _good_held_out(sheets, optics, labels, seed)
        )
    notes = [sections.alarms_note(learnt.settings, labels)]
    if left_out:
        stray_names = some([good[index].short_name for index in sorted(left_out)], 20)
        notes.append(f"Left out, because they look defective or unlike the other good pictures: {stray_names}.")
    if not has_groups(good):
        notes.append("The good pictures are of fewer than 3 rolls, so another roll may raise more false alarms.")
    middle = sheets[0].boxes[len(sheets[0].boxes) // 2]
    return Taught(
        settings=learnt.settings,
        arrays=learnt.arrays,
        labels=labels,
        probe=np.ascontiguousarray(middle.of(sheets[0].sample.read())),
        used=[*(sheet.sample for sheet in sheets), *flawed],
        held_out=learnt.held_out,
        notes=notes,
        sections=lambda: sections.describe(
            learnt.settings, labels, learnt.held_out, [good[i] for i in sorted(left_out)]
        ),
    )


def _check_enough(good: Sequence[Sample]) -> None:
    different = len({sample.fingerprint or sample.path for sample in good})
    if different < FEWEST_GOOD:
        raise PickglassError(
            f"too few pictures of good cloth to set a limit: {count(different, 'different one')}",
            f"give at least {FEWEST_GOOD}, and 30 or more if you can",
        )


def _settings(cloth: Cloth, sheets: Sequence[Sheet], optics: Optics) -> Settings:
    area = np.median([box.width * box.height for sheet in sheets for box in sheet.boxes])
    return Settings(optics, int(area), cloth.tail, cloth.unlike_limits)


def _good_held_out(sheets: Sequence[Sheet], optics: Optics, labels: Flaws, seed: int) -> list[Outcome]:
    outcomes = []
    for taught, held in splits([sheet.sample for sheet in sheets], seed):
        some_sheets = [sheets[i] for i in taught]
        if len(some_sheets) < 3:
            continue
        cloth = learn_cloth(some_sheets, seed)
        settings = _settings(cloth, some_sheets, optics)
        for sheet in (sheets[i] for i in held):
            deviation, chances = float(deviations_of(sheet, cloth.norms).max()), rules.exposure(sheet.boxes, settings)
            foreign = rules.foreign(rules.unlikeness(cloth.norms.unlikeness(sheet.values.signature), settings), labels)
            worst = max(foreign, rules.opinion(deviation, None, chances, settings, labels))
            outcomes.append(_outcome(sheet.sample, worst, settings, labels))
    return outcomes


def _with_kinds(
    sheets: Sequence[Sheet],
    flawed: Sequence[Sample],
    cloth: Cloth,
    optics: Optics,
    labels: Flaws,
    reviews: float,
    seed: int,
) -> Learnt:
    """A network for each fold gives the held-out outputs that set the limits; the model is their committee."""
    settings = _settings(cloth, sheets, optics)
    samples = [*(sheet.sample for sheet in sheets), *flawed]
    most = max(1, learning_kinds.GOOD_WINDOWS // len(sheets))

    def study(index: int) -> tuple[list[learning_kinds.Views], Floats, float]:
        """A picture's examples, their deviations, and its exposure."""
        sample = samples[index]
        image = sample.read()
        if index < len(sheets):
            boxes, deviations = sheets[index].boxes, cloth.deviations[index]
            chosen = np.arange(len(boxes))[:: -(-len(boxes) // most)]
            chances = rules.exposure([boxes[i] for i in chosen], settings)
        else:
            boxes = windows(image, optics.layout)
            deviations = deviations_of(sheet_of(sample, image, boxes, optics), cloth.norms)
            chosen, chances = deviations.argmax(keepdims=True), rules.exposure(boxes, settings)
        found = [learning_kinds.views_of(boxes[i].of(image), cloth.norms, optics) for i in chosen]
        return found, deviations[chosen], chances

    views, parts, exposures = zip(*each(study, range(len(samples)), "measuring defects"), strict=True)
    inputs, deviations = np.array([view for found in views for view in found]), np.concatenate(parts)
    owners = np.repeat(np.arange(len(samples)), [len(found) for found in views])
    classes = np.array([(GOOD, *labels.names).index(sample.label) for sample in samples])[owners]
    dealt = splits(samples, seed)
    masks = [np.isin(owners, held) for _, held in dealt]
    networks = learning_kinds.fit_networks(inputs, classes, masks, len(labels.names) + 1, seed)
    outputs = np.empty((len(inputs), len(labels.names) + 1))
    for network, held in zip(networks, masks, strict=True):
        outputs[held] = network.outputs(inputs[held, 0], rectified=True)
    oddness = np.array([cloth.tail.rarity(value) for value in deviations])

    def opinions(chosen: Settings, pictures: Sequence[int]) -> list[Opinion]:
        starts = np.searchsorted(owners, np.arange(len(samples) + 1))
        return [
            max(
                rules.opinion(deviations[w], outputs[w], exposures[i], chosen, labels)
                for w in range(*starts[i : i + 2])
            )
            for i in pictures
        ]

    def tuned(pictures: Sequence[int]) -> Settings:
        rows = np.isin(owners, pictures)
        tail, share = learning_kinds.weigh(oddness[rows], outputs[rows], classes[rows] == 0)
        scores, named = zip(*opinions(structs.replace(settings, kinds=Kinds(tail, share, 0)), pictures), strict=True)
        truth = [samples[i].label for i in pictures]
        review = learning_kinds.review_limit(np.array(scores), named, truth, labels.limit, reviews)
        return structs.replace(settings, kinds=Kinds(tail, share, review))

    held_out = []
    for taught, held_pictures in dealt:
        chosen = tuned(taught.tolist())
        for index, worst in zip(held_pictures, opinions(chosen, held_pictures.tolist()), strict=True):
            held_out.append(_outcome(samples[index], worst, chosen, labels))
    arrays = {**cloth.norms.arrays(), **learning_kinds.committee(networks).arrays()}
    return Learnt(tuned(range(len(samples))), arrays, held_out)


def _outcome(sample: Sample, worst: Opinion, settings: Settings, labels: Flaws) -> Outcome:
    verdict, label, reason = rules.verdict_of(worst, settings, labels)
    return Outcome(sample, Finding(verdict=verdict, reason=reason, label=label, score=worst.score))
