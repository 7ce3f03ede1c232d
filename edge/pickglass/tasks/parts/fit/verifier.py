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
RIDGE = 0.2
UNCHANGED = 0.25  # this share of the covered and joined copies differ least from their picture, and teach nothing
MIN_LEAD = 0.15  # a class's limit lies above this, and above the lead against each of its held-out pictures
SMALL_SET_MARGIN = 12  # and so much further, over the number of pictures, since few show little of their range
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
    families, spoilt = [family for family in taught.features if family != "size"], len(taught.names)
    whitenings = {
        family: fit_whitening(taught.features[family], taught.classes, principal_axes(taught.features[family]))
        for family in families
    }
    features = {family: np.concatenate([taught.features[family], copies.features[family]]) for family in families}
    points = {family: whitening.transform(features[family]) for family, whitening in whitenings.items()}
    classes, pictures = np.append(taught.classes, copies.classes), np.append(np.arange(len(taught)), originals)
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
    projection = solve(kernel.T @ kernel + RIDGE * kernel[kept] + JITTER * np.eye(len(kept)), kernel.T)
    groups = np.unique([sample.group for sample in taught.samples], return_inverse=True)[1]
    # With a single specimen of a class, holding it out would show only that the class is missed.
    files = np.unique([str(sample.path) for sample in taught.samples], return_inverse=True)[1]
    for own in np.unique(taught.classes):
        if len(set(groups[members := taught.classes == own])) == 1:
            groups[members] = len(taught) + files[members]
    held_out = _leave_one_group_out(kernel, projection, targets, groups[pictures[rows]])[: len(taught)]
    leads = held_out - held_out[targets[: len(taught)] > 0][:, None]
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
            of_all = _limit(leads[counted], files[counted])
            limits[kind] = np.array([min(of_all, _limit(leads[own], files[own])) for own in of_each])[:, None]
    return replace(verifier, dual_coefficients=projection @ targets, max_leads=limits)


def _leave_one_group_out(kernel: Floats, projection: Floats, targets: Floats, groups: Indices) -> Floats:
    """Each row's scores from a fit without its group. For ridge regression the hat matrix gives them in closed form."""
    residuals, scores = targets - kernel @ (projection @ targets), np.empty_like(targets)
    for group in np.unique(groups):
        # A large group is held out in pieces, which bounds the time.
        members = np.flatnonzero(groups == group)
        for own in np.array_split(members, len(members) // EXEMPLARS + 1):
            scores[own] = targets[own] - np.linalg.solve(
                np.eye(len(own)) - kernel[own] @ projection[:, own], residuals[own]
            )
    return scores


def _limit(leads: Floats, files: Indices) -> float:
    return float(leads.max(initial=MIN_LEAD)) + SMALL_SET_MARGIN / (len(set(files)) + SMALL_SET_MARGIN)
