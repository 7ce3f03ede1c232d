"""Learns what a pill looks like under the taught light: the mean patch around the pills that the network is sure of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.pilling.matched_filter import SIDE
from pickglass.tasks.pilling.detectors import Cell, PillDetector
from pickglass.tasks.pilling.features import ResponseFeatures, Templates
from pickglass.tasks.pilling.network import CERTAIN
from pickglass.tasks.pilling.settings import Template

# Set by trial on the training halves and the discs.
SURE = 0.5 * CERTAIN
MOST_PILLS = 100  # of one picture
FEWEST_PILLS = 8  # if the network is sure of fewer, the likeliest so many are taken
STRAY_EVIDENCE = 300  # about that of two pills, so that a scale at which next to nothing is seen cannot win
AS_SURE = 0.8  # of the best scale's evidence. Real pills come in many sizes, and the finest such scale is taken
TURN_GAIN = 1.5  # a picture was lit from another side if its pills fit the others' this much better when turned

Sightings = tuple[NDArray[np.int16], NDArray[np.float64]]  # the network's response to each, and (pill, row, column)


class PillLook(NamedTuple):
    """What the taught pills look like."""

    templates: Templates
    spacing: int  # px from tap to tap that suit their size: about their radius


def sightings(extractor: ResponseFeatures, cell: Cell) -> Sightings:
    """The patch of the matched filter's taps at each of the network's likeliest peaks in one picture."""
    response, contrast = extractor.response(PillDetector("network", cell, 2)), extractor.tapped(cell, 2)
    rows, columns = np.nonzero((response > 0) & (response == cv2.dilate(response, np.ones((3, 3), np.uint8))))
    best = np.argsort(-response[rows, columns], kind="stable")[:MOST_PILLS]
    rows, columns, taps = rows[best], columns[best], 2 * (np.arange(SIDE) - SIDE // 2)
    patches = contrast[rows[:, None, None] + taps[:, None], columns[:, None, None] + taps]
    return response[rows, columns], patches.astype(float)


def learn_look(pictures: Sequence[Mapping[Cell, Sightings]]) -> PillLook:
    """The size is that at which the network is surest. Taps that are as many px apart share a template."""
    by_cell = {cell: [own[cell] for own in pictures if cell in own] for cell in get_args(Cell)}
    evidence = {cell: _evidence(found) for cell, found in by_cell.items()}
    templates = {(cell, 2): _mean_pill(found) for cell, found in by_cell.items()}
    templates |= {(2 * cell, 1): template for (cell, _), template in templates.items()}
    cell = min(cell for cell, own in evidence.items() if own >= AS_SURE * max(evidence.values()))
    return PillLook(templates, 2 * cell)


def _evidence(pictures: Sequence[Sightings]) -> float:
    """The pills that one scale shows, over those in the cleanest pictures, where it is yarn that passes for them."""
    sums = [np.maximum(own - SURE, 0).sum() for own, _ in pictures] or [0]
    return float((np.mean(sums) + STRAY_EVIDENCE) / (np.quantile(sums, 0.25) + STRAY_EVIDENCE))


def _mean_pill(pictures: Sequence[Sightings]) -> Template:
    """The mean patch, once each picture is turned by right angles to have its light where the others have."""
    responses = np.sort(np.concatenate([[], *(own for own, _ in pictures)]))
    if not len(responses):
        return (0,) * SIDE**2
    least = min(SURE, responses[-FEWEST_PILLS:][0])
    sums = [patches[own >= least].sum(0) for own, patches in pictures]
    total = np.zeros((SIDE, SIDE))
    for own in sorted(sums, key=lambda own: -np.square(own).sum()):
        odd = total - total[::-1, ::-1]
        fits = [(np.rot90(own, turns) * odd).sum() * (1 if turns else TURN_GAIN) for turns in range(4)]
        total += np.rot90(own, int(np.argmax(fits)))
    return tuple(np.rint(total / np.count_nonzero(responses >= least)).astype(int).ravel().tolist())
