"""The paper's classifier: a residual indicator per class, and an RBF SVM on the indicators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.parts.classifier import Table, bounded, distances
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.naming import SURE, Naming, confidence_at
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, describe_as_paper, first
from pickglass.tasks.parts.segmentation import Part

MOST_COMPONENTS = 24
MOST_VECTORS = 3000


class Choice(NamedTuple):
    family: str
    n: int


class PaperRecipe(Struct, frozen=True, forbid_unknown_fields=True, tag="paper"):
    choices: list[Choice]  # one a class
    components: list[Annotated[int, Meta(ge=0, le=MOST_COMPONENTS)]]
    gamma: Annotated[float, Meta(gt=0, le=1e3)]


class Indicator(NamedTuple):
    """One class's PCA model."""

    choice: Choice
    mean: Floats
    scale: Floats  # one over the standard deviation; 0 for a feature that the communality rule dropped
    axes: Floats  # (components, features)

    def of(self, table: Table) -> Floats:
        """The logarithm of I, the squared length of what the components leave unexplained."""
        standard = (first(table[self.choice.family], *self.choice) - self.mean) * self.scale
        return np.log(np.square(standard - standard @ self.axes.T @ self.axes).sum(axis=1) + 0.01)


class Svm(NamedTuple):
    """One class against one, laid out as in LIBSVM."""

    vectors: Floats
    owners: NDArray[np.int32]
    duals: Floats  # (classes - 1, vectors)
    intercepts: Floats  # of the pairs (0, 1), (0, 2), ...
    gamma: float

    def duels(self, point: Floats) -> Floats:
        """(classes, classes): positive where the row's class beats the column's."""
        count = len(self.duals) + 1
        weighted = self.duals * np.exp(-self.gamma * distances(point[None], self.vectors))
        sums = (self.owners == np.arange(count)[:, None]) @ weighted.T
        low, high = np.triu_indices(count, 1)
        duels = np.zeros((count, count))
        duels[low, high] = sums[low, high - 1] + sums[high, low] + self.intercepts
        return duels - duels.T


@dataclass(frozen=True)
class PaperMachine:
    indicators: Sequence[Indicator]
    centre: Floats  # of the indicators, with `spread` to standardise them for the SVM
    spread: Floats
    limits: Floats  # each class's highest indicator
    svm: Svm
    needs_size = False

    @property
    def recipe(self) -> PaperRecipe:
        choices = [indicator.choice for indicator in self.indicators]
        return PaperRecipe(choices, [len(indicator.axes) for indicator in self.indicators], self.svm.gamma)

    def measure(self, part: Part) -> dict[str, Floats]:
        return describe_as_paper(part, {indicator.choice.family for indicator in self.indicators})

    def name(self, features: Table, names: Sequence[str], same_scale: bool) -> Naming:
        table = {family: row[None] for family, row in features.items()}
        values = np.concatenate([indicator.of(table) for indicator in self.indicators])
        duels = self.svm.duels((values - self.centre) / self.spread)
        best = int((duels > 0).sum(axis=1).argmax())
        by_margin = confidence_at(float(np.delete(duels[best], best).min()), -1, 0, 1)
        by_residual = confidence_at(float(values[best] - self.limits[best]), 2, 0, -1)
        confidence = min(by_margin, by_residual)
        unlike = Reason("unlike_taught", f"unlike any taught {names[best]}")
        return Naming(best, confidence, unlike if confidence < SURE else None)

    def arrays(self) -> dict[str, NDArray[Any]]:
        floats = {"centre": self.centre, "spread": self.spread, "limits": self.limits}
        floats |= {"vectors": self.svm.vectors, "duals": self.svm.duals, "intercepts": self.svm.intercepts}
        rows = [row for model in self.indicators for row in (model.mean, model.scale, *model.axes)]
        floats["indicators"] = np.concatenate(rows)
        return {name: array.astype(np.float32) for name, array in floats.items()} | {"owners": self.svm.owners}


def open_paper_machine(recipe: PaperRecipe, arrays: Arrays, classes: int) -> PaperMachine:
    known = all(family in PAPER_FAMILIES and n in PAPER_FAMILIES[family].counts for family, n in recipe.choices)
    if not known or not len(recipe.choices) == len(recipe.components) == classes:
        raise ValueError("its choice of features is out of range")
    lengths = [n * PAPER_FAMILIES[family].each for family, n in recipe.choices]
    ends = np.cumsum([length * (2 + count) for length, count in zip(lengths, recipe.components, strict=True)])
    blocks = np.split(bounded(arrays, "indicators", int(ends[-1])), ends[:-1])
    rows = [block.reshape(-1, length) for block, length in zip(blocks, lengths, strict=True)]
    indicators = [Indicator(choice, own[0], own[1], own[2:]) for choice, own in zip(recipe.choices, rows, strict=True)]
    owners, spread = take(arrays, "owners", np.int32, (None,)), bounded(arrays, "spread", classes)
    if not 0 < len(owners) <= MOST_VECTORS or owners.min() < 0 or owners.max() >= classes or spread.min() < 1e-3:
        raise ValueError("its support vectors are out of range")
    vectors, duals = (
        bounded(arrays, "vectors", len(owners), classes),
        bounded(arrays, "duals", classes - 1, len(owners)),
    )
    svm = Svm(vectors, owners, duals, bounded(arrays, "intercepts", classes * (classes - 1) // 2), recipe.gamma)
    return PaperMachine(indicators, bounded(arrays, "centre", classes), spread, bounded(arrays, "limits", classes), svm)
