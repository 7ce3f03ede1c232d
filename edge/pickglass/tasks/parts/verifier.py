"""A second opinion on a part that would pass, from a classifier that has also seen spoilt pictures.

A classifier of sound pictures gives a name even to two parts that touch, or to what is left of a covered one. This one
has a further class for those, which is outlier exposure (Hendrycks and others, 2019). fit/verifier.py fits it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike, NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays
from pickglass.tasks.parts.classifier import MAX_EXEMPLARS, rbf
from pickglass.tasks.parts.features import FAMILIES
from pickglass.tasks.parts.prediction import Features, Prediction, confidence_at, stored_floats
from pickglass.tasks.parts.whitening import ExemplarSpace, Whitening, load_whitening, whitening_arrays
from pickglass.tasks.parts.window import Floats

SURE = -0.6  # a rival's lead that costs no confidence; held-out parts of the real training halves mostly read below it
KINDS = 2  # of input, each with limits of its own: a whole part and a cut one, or a wide band and a narrow one


class VerifierSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What the model file stores besides the arrays."""

    families: Annotated[list[str], Meta(min_length=1, max_length=len(FAMILIES))]
    gamma: Annotated[float, Meta(gt=0, le=2)]


@dataclass(frozen=True)
class Verifier:
    """Kernel ridge regression, with the same weight for each family. The last class is that of spoilt pictures."""

    settings: VerifierSettings
    whitenings: dict[str, Whitening]
    exemplars: dict[str, NDArray[np.float32]]
    dual_coefficients: Floats  # (exemplars, classes + 1)
    max_leads: Floats  # (KINDS, classes, classes + 1): by how much each other class may outscore the named one

    def checked(self, prediction: Prediction, features: Features, kinds: ArrayLike, names: Sequence[str]) -> Prediction:
        """The prediction, with less confidence or a rejection. `features` has a row for each of the `kinds`."""
        best, scores = prediction.class_index, self.kernel(features) @ self.dual_coefficients
        leads, limits = scores - scores[:, best, None], self.max_leads[np.asarray(kinds, np.intp), best]
        leads[:, best] = -np.inf
        row, rival = divmod(int((leads - limits).argmax()), leads.shape[1])
        lead, limit = float(leads[row, rival]), float(limits[row, rival])
        confidence = min(prediction.confidence, confidence_at(lead, limit + 1, limit, SURE))
        if lead <= limit:
            return Prediction(best, confidence)
        if rival < len(names):
            nearest = f"{names[best]} and {names[rival]}"
            return Prediction(best, confidence, Reason("no_clear_match", f"no clear match; nearest are {nearest}"))
        text = f"unlike any taught {names[best]}: it seems covered, blurred, or mixed with something else"
        return Prediction(best, confidence, Reason("unlike_taught", text), prediction.match)

    def kernel(self, features: Features) -> Floats:
        """(pictures, exemplars)."""
        return rbf(self._space.squared_distances(features), self.settings.gamma).mean(axis=0)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays of the model file."""
        floats = whitening_arrays(self.whitenings, self.exemplars)
        floats |= {"votes": self.dual_coefficients, "limits": self.max_leads}
        return {name: array.astype(np.float32) for name, array in floats.items()}

    @cached_property
    def _space(self) -> ExemplarSpace:
        return ExemplarSpace(self.whitenings, self.exemplars)


def load_verifier(settings: VerifierSettings, arrays: Arrays, classes: int) -> Verifier:
    """From a model file's contents. Raises ValueError if they do not fit together."""
    dual = stored_floats(arrays, "votes", None, classes + 1)
    limits = stored_floats(arrays, "limits", KINDS, classes, classes + 1)
    if limits.min() < 0 or not set(settings.families) <= set(FAMILIES) or not 0 < len(dual) <= MAX_EXEMPLARS:
        raise ValueError("its verifier is out of range")
    whitenings, exemplars = {}, {}
    for family in settings.families:
        whitenings[family], points = load_whitening(arrays, family, len(dual))
        exemplars[family] = points.astype(np.float32)
    return Verifier(settings, whitenings, exemplars, dual, limits)
