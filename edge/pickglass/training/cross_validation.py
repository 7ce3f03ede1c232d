"""Stratified group k-fold cross-validation: the one loop that measures every task and method."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pickglass.inspection.model import Model
from pickglass.training.evaluation import inspected
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Outcome, Sample

ARTICLE_FOLDS = 5

Fold = tuple[Indices, Indices]  # the training rows, and the held-out rows
Enough = Callable[[Sequence[Sample]], bool]


class Split(NamedTuple):
    """The folds of a cross-validation."""

    folds: list[Fold]
    divided: list[str]  # the groups that could not be held out whole


def group_folds(samples: Sequence[Sample], count: int, seed: int) -> list[Fold]:
    """Groups are dealt out whole, label by label. With few groups, each is a fold."""
    pictures = Counter(sample.label for sample in samples)
    # A roll of good cloth with one hole counts as a hole, so that every fold learns the rare labels.
    label_of = {sample.group: sample.label for sample in sorted(samples, key=lambda sample: -pictures[sample.label])}
    groups = list(dict.fromkeys(sample.group for sample in samples))
    order = np.random.default_rng(seed).permutation(len(groups))
    sizes = Counter(sample.group for sample in samples)
    dealt = sorted((groups[i] for i in order), key=lambda group: (label_of[group], -sizes[group]))
    fold_of = {group: place % count for place, group in enumerate(dealt)}
    fold = np.array([fold_of[sample.group] for sample in samples])
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(count, len(groups)))]


def article_folds(samples: Sequence[Sample], count: int, seed: int) -> list[Fold]:
    """Articles are dealt out whole. There are no folds without two articles."""
    folds = group_folds([replace(sample, group=sample.article, label="") for sample in samples], count, seed)
    return folds if len(folds) > 1 else []


def split(samples: Sequence[Sample], count: int, seed: int, is_enough: Enough) -> Split:
    """Folds that each leave enough to fit. A group that no fold can spare is held out picture by picture.

    Where even that leaves too little, the fold is dropped.
    """
    divided: list[str] = []
    apart = samples
    while True:
        usable, sizes = [], Counter[str]()
        for train, held in group_folds(apart, count, seed):
            if is_enough([samples[row] for row in train]):
                usable.append((train, held))
            else:
                sizes.update(apart[row].group for row in held)
        whole = [group for group, size in sizes.most_common() if size > 1]
        if not whole:
            return Split(usable, divided)
        needed = [group for group in whole if not is_enough([s for s in apart if s.group != group])]
        divided += needed or whole[:1]
        apart = [replace(s, group=f"{s.group}\0{row}") if s.group in divided else s for row, s in enumerate(samples)]


def subsample(samples: Sequence[Sample], rows: Indices, share: float, seed: int) -> Indices:
    """For a learning curve: that share of each label's groups among the rows, and at least two."""
    kept: set[str] = set()
    random = np.random.default_rng(seed)
    for label in sorted({samples[row].label for row in rows}):
        groups = sorted({samples[row].group for row in rows if samples[row].label == label})
        kept.update(groups[place] for place in random.permutation(len(groups))[: max(2, round(share * len(groups)))])
    return rows[[samples[row].group in kept for row in rows]]


def stratified_rows(classes: Indices, most: int, seed: int) -> Indices:
    """At most that many rows, in order, taken from each class in turn."""
    return np.sort(by_turns(classes, seed)[:most])


def by_turns(classes: Indices, seed: int) -> Indices:
    """All the rows, shuffled, with the classes taking turns: so any leading part holds every class that it can."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    turn = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.argsort(turn, kind="stable")]


def cross_validate(samples: Sequence[Sample], folds: Sequence[Fold], fit: Callable[[Indices], Model]) -> list[Outcome]:
    """Each held-out picture as a station would judge it, with a whole model that was fitted without it."""
    models = each(lambda fold: fit(fold[0]), folds, "cross-validating", threads=1)
    model_of = {row: model for model, (_, held) in zip(models, folds, strict=True) for row in held.tolist()}
    return each(lambda row: inspected(model_of[row], samples[row])[0], sorted(model_of), "judging held-out pictures")
