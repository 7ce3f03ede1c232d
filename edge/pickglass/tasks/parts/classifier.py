"""The default classifier: a least-squares SVM whose kernel is a weighted sum of one RBF for each family.

It has no bias term, so far from every taught picture all its outputs fall to zero.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.features import FAMILIES, describe
from pickglass.tasks.parts.naming import SURE, Naming, confidence_at
from pickglass.tasks.parts.segmentation import Part

MOST_EXEMPLARS = 1000
MOST_COMPONENTS = 64
RIVAL_ALLOWANCE = 0.35  # a second class's output above this counts against the first

Table = Mapping[str, Floats]  # a row of features per picture, by family


class Recipe(Struct, frozen=True, forbid_unknown_fields=True, tag="default"):
    weights: dict[str, Annotated[float, Meta(ge=0, le=1)]]  # a family of weight 0 only watches for strangers
    gamma: Annotated[float, Meta(gt=0, le=2)]
    least_belief: Annotated[float, Meta(ge=0.01, le=0.99)]
    most_strangeness: Annotated[float, Meta(ge=1, le=1e3)]


class Lens(NamedTuple):
    """One family's principal components, scaled so that what varies within a class counts least."""

    mean: Floats
    axes: Floats  # (features, components), orthonormal
    scales: Floats  # of each component, and last of the residual

    def look(self, features: Floats) -> Floats:
        centred = features - self.mean
        places = np.empty((len(features), len(self.scales)))
        places[:, :-1] = inside = centred @ self.axes
        places[:, -1] = np.sqrt(np.maximum(_squares(centred) - _squares(inside), 0))
        return places * self.scales


def _squares(rows: Floats) -> Floats:
    return np.add.reduce(rows * rows, axis=1)


def distances(places: Floats, exemplars: Floats) -> Floats:
    """Squared, (places, exemplars)."""
    return np.maximum(_squares(places)[:, None] + _squares(exemplars) - 2 * places @ exemplars.T, 0)


class Reading(NamedTuple):
    """A row per picture."""

    best: NDArray[np.intp]
    rival: NDArray[np.intp]
    belief: Floats  # about 1 for a typical part, and 0 for a stranger
    remoteness: Floats  # (pictures, families): the log distance to the nearest exemplar of the best class


def read(outputs: Floats, apart: Floats, owners: NDArray[np.integer[Any]]) -> Reading:
    """From the outputs (pictures, classes) and the distances (families, pictures, exemplars)."""
    order = np.argsort(-outputs, axis=1, kind="stable")[:, :2]
    first, second = outputs[np.arange(len(order))[:, None], order].T
    nearest = apart.min(axis=2, where=order[:, :1] == owners, initial=1e6)
    return Reading(order[:, 0], order[:, 1], first - np.maximum(second - RIVAL_ALLOWANCE, 0), np.log(nearest.T + 1e-3))


def likeness(apart: NDArray[np.floating[Any]], gamma: float) -> Floats:
    """One family's kernel. Capped, since products of tinier numbers are subnormal and slow."""
    return np.exp(-gamma * np.minimum(apart, 12))


@dataclass(frozen=True)
class Machine:
    recipe: Recipe
    lenses: Mapping[str, Lens]
    exemplars: Table  # taught pictures, as each lens sees them
    owners: NDArray[np.int32]  # their classes
    votes: Floats  # (exemplars, classes)
    usual: Floats  # (classes, families): the remoteness of held-out pictures
    spread: Floats  # (families,): its standard deviation

    @property
    def needs_size(self) -> bool:
        return self.recipe.weights.get("size", 0) > 0

    @cached_property
    def _exemplar_squares(self) -> Floats:
        return np.array([_squares(places) for places in self.exemplars.values()])[:, None]

    def read(self, table: Table) -> Reading:
        places = [lens.look(table[family]) for family, lens in self.lenses.items()]
        # As in `distances`, but for all families at once, and with the exemplars' share worked out only once.
        apart = np.array([own @ exemplars.T for own, exemplars in zip(places, self.exemplars.values(), strict=True)])
        apart *= -2
        apart += self._exemplar_squares + np.array([_squares(own) for own in places])[..., None]
        np.maximum(apart, 0, out=apart)
        weights = np.array([self.recipe.weights[family] for family in self.lenses])
        kernel = weights[weights > 0] @ likeness(apart[weights > 0], self.recipe.gamma).reshape(-1, apart[0].size)
        return read(kernel.reshape(apart[0].shape) @ self.votes, apart, self.owners)

    def measure(self, part: Part) -> dict[str, Floats]:
        return describe(part, self.lenses)

    def name(self, features: Table, names: Sequence[str], same_scale: bool) -> Naming:
        """`features` are of one part. Without `same_scale`, its size in pixels makes it no stranger."""
        reading = self.read({family: features[family][None] for family in self.lenses})
        best, belief = int(reading.best[0]), float(reading.belief[0])
        scores = ((reading.remoteness[0] - self.usual[best]) / self.spread).tolist()
        strangeness, family = max(
            (score, family) for score, family in zip(scores, self.lenses, strict=True) if same_scale or family != "size"
        )
        limit = self.recipe.most_strangeness
        by_belief = confidence_at(belief, 0, self.recipe.least_belief, 1)
        by_strangeness = confidence_at(strangeness, 2 * limit, limit, limit / 2)
        doubt = None
        if by_strangeness < SURE:
            doubt = Reason("unlike_taught", f"unlike any taught {names[best]}, in its {family}")
        elif by_belief < SURE:
            doubt = Reason("no_clear_match", f"no clear match; nearest are {names[best]} and {names[reading.rival[0]]}")
        return Naming(best, min(by_belief, by_strangeness), doubt)

    def arrays(self) -> dict[str, NDArray[Any]]:
        floats = {"votes": self.votes, "usual": self.usual, "spread": self.spread}
        for family, lens in self.lenses.items():
            floats |= {f"{family}.{field}": array for field, array in lens._asdict().items()}
            floats[f"{family}.exemplars"] = self.exemplars[family]
        return {name: array.astype(np.float32) for name, array in floats.items()} | {"owners": self.owners}


def bounded(arrays: Arrays, name: str, *shape: int | None) -> Floats:
    """A float array of the model file, small enough that no product of such numbers overflows."""
    array = take(arrays, name, np.float32, shape).astype(np.float64)
    if not np.abs(array).max(initial=0) <= 1e9:
        raise ValueError(f"its array {name} is out of range")
    return array


def open_machine(recipe: Recipe, arrays: Arrays, classes: int) -> Machine:
    families = [family for family in FAMILIES if family in recipe.weights]
    if len(families) != len(recipe.weights) or not set(families) - {"size"} or not any(recipe.weights.values()):
        raise ValueError("its feature families are unknown or missing")
    owners = take(arrays, "owners", np.int32, (None,))
    if not 0 < len(owners) <= MOST_EXEMPLARS or owners.min() < 0 or owners.max() >= classes:
        raise ValueError("its exemplars are out of range")
    lenses, exemplars = {}, {}
    for family in families:
        length = FAMILIES[family].length
        axes = bounded(arrays, f"{family}.axes", length, None)
        if axes.shape[1] > MOST_COMPONENTS:
            raise ValueError(f"it has too many components of {family}")
        scales = bounded(arrays, f"{family}.scales", axes.shape[1] + 1)
        lenses[family] = Lens(bounded(arrays, f"{family}.mean", length), axes, scales)
        exemplars[family] = bounded(arrays, f"{family}.exemplars", len(owners), len(scales))
    spread = bounded(arrays, "spread", len(families))
    if spread.min() < 0.01:
        raise ValueError("its array spread is out of range")
    votes, usual = bounded(arrays, "votes", len(owners), classes), bounded(arrays, "usual", classes, len(families))
    return Machine(recipe, lenses, exemplars, owners, votes, usual, spread)
