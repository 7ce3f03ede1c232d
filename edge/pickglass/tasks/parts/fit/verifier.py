"""Fits the verifier to the taught pictures and to those spoilt copies that could mislead the classifier."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pickglass.tasks.parts.fit.classifier import JITTER, fit_whitening, gamma_for, principal_axes, solve
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.verifier import KINDS, Verifier, VerifierSettings
from pickglass.tasks.parts.window import Floats
from pickglass.training.records import Indices

# These were set on scenes composed from the training halves of the real sets.
EXEMPLARS = 1000
FOLDS = 4
RIDGE = 0.2
UNCHANGED = 0.25  # this share of the covered and joined copies differ least from their picture, and teach nothing
# A class's limit is this quantile of the leads against its held-out pictures, plus a margin, within that range.
LEAD_QUANTILE, LEAD_MARGIN, LEAD_RANGE = 0.9, 0.3, (0.05, 0.45)
BAND_LEAD = 0.5  # the limit for a band, between two classes whose held-out bands were never confused
NO_LIMIT = 10.0  # more than any lead


def fit_verifier(
    taught: PartsTrainingSet,
    passes: NDArray[np.bool_],
    kinds: Indices,
    copies: PartsTrainingSet,
    originals: Indices,
    *,
    has_bands: bool = False,
) -> Verifier:
    """`passes` marks the taught rows that the classifier names rightly, and `originals` has each copy's taught row.

    A copy with no right name has the class after the last. There may be no copies.
    """
    spoilt, scores = len(taught.names), np.zeros((len(taught), len(taught.names) + 1))
    # The whitening is fitted anew in each fold: it would draw the pictures that it has seen closer than any new one.
    for train, held in taught.folds(FOLDS):
        own = np.flatnonzero(np.isin(originals, train))
        fold = _fit_unlimited(taught.take(train), copies.take(own), np.searchsorted(train, originals[own]))
        scores[held] = fold.kernel(taught.take(held).features) @ fold.dual_coefficients
    leads = scores - scores[np.arange(len(taught)), taught.classes, None]
    leads[np.arange(len(taught)), taught.classes] = -np.inf
    limits = np.empty((KINDS, spoilt, spoilt + 1))
    for kind in range(KINDS):
        # Few parts are cut, so the limit of the second kind covers the first too.
        counted = passes & (kinds <= kind)
        of_each = [counted & (taught.classes == own) for own in range(spoilt)]
        if has_bands:
            # Two classes with local marks may share one ground. A band that misses the mark says nothing of them.
            confused = np.array([leads[own].max(axis=0, initial=0) > 0 for own in of_each])
            confused[:, :spoilt] |= confused[:, :spoilt].T
            limits[kind] = np.where(confused, NO_LIMIT, BAND_LEAD)
        else:
            limits[kind] = np.array([_limit(leads[own]) for own in of_each])[:, None]
    return replace(_fit_unlimited(taught, copies, originals), max_leads=limits)


def _fit_unlimited(taught: PartsTrainingSet, copies: PartsTrainingSet, originals: Indices) -> Verifier:
    """All but the limits."""
    families, spoilt = [family for family in taught.features if family != "size"], len(taught.names)
    features = {family: np.concatenate([taught.features[family], copies.features[family]]) for family in families}
    classes, pictures = np.append(taught.classes, copies.classes), np.append(np.arange(len(taught)), originals)
    # Were it fitted to the taught pictures alone, every new part would look like a copy: far from its principal axes.
    whitenings = {family: fit_whitening(own, classes, principal_axes(own)) for family, own in features.items()}
    points = {family: whitening.transform(features[family]) for family, whitening in whitenings.items()}
    change = np.sum([np.square(own - own[pictures]).sum(axis=1) for own in points.values()], axis=0)
    least_change = np.quantile(change[classes == spoilt], UNCHANGED) if spoilt in classes else 0
    rows = np.flatnonzero((classes < spoilt) | (change >= least_change))
    kept = np.sort(np.random.default_rng(taught.seed).permutation(len(rows))[:EXEMPLARS])
    exemplars = {family: own[rows[kept]].astype(np.float32) for family, own in points.items()}
    verifier = Verifier(VerifierSettings(families, gamma_for(taught)), whitenings, exemplars, np.empty(0), np.empty(0))

    blocks = np.array_split(rows, len(rows) // EXEMPLARS + 1)
    kernel = np.concatenate([verifier.kernel({f: own[block] for f, own in features.items()}) for block in blocks])
    kernel, targets = kernel.astype(np.float64), np.eye(spoilt + 1)[classes[rows]]
    # The normal equations of the Nyström approximation.
    dual = solve(kernel.T @ kernel + RIDGE * kernel[kept] + JITTER * np.eye(len(kept)), kernel.T @ targets)
    return replace(verifier, dual_coefficients=dual)


def _limit(leads: Floats) -> float:
    """From one class's held-out pictures. A few that were segmented badly must not open it to every spoilt one."""
    usual = float(np.quantile(leads.max(axis=1), LEAD_QUANTILE)) if len(leads) else 0.0
    return float(np.clip(usual + LEAD_MARGIN, *LEAD_RANGE))
