"""Finds how far a belt has moved down the picture between two frames.

The method is normalised cross-correlation of the frames' edges along the belt, at every shift. A shift at which neither
frame shows anything is not contradicted, and scores nearly as well as a match. Like parts at an even pitch match at
several shifts; the belt's own texture then decides if it has any, and otherwise the speed that it had.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.vision.boxes import Box

Rows = NDArray[np.float32]  # (along, across, channels)
Scores = NDArray[np.float64]  # one for each of SHIFTS

ALONG, ACROSS = 192, 96  # px of a thumbnail, whatever the frame's shape
MARGIN = 2  # rows at each end, where smoothing spoils the edges
ROWS = ALONG - 2 * MARGIN
SHIFTS = np.arange(1 - ROWS, ROWS)
# These were set on the simulated belts of benchmarks/accuracy_gauging.py. Distances are in lengths of the view.
SMOOTHING = 1.3  # px of the thumbnail
LEAST_SLOPE, NOISE_SLOPES = 1.0, 4.0  # an edge is steeper than so many grey levels over two rows, and median slopes
CHANGE = 1.0  # in the root of a slope
FIXED = 0.1  # the share by which a fixed thing's edge may change as the belt runs under it
STILL_PIXELS = 6  # that may change while the belt stands
UNCONTRADICTED = 0.85  # the score of a shift at which nothing overlaps
LEAST_EVIDENCE, EVIDENCE_SHARE = 60.0, 0.05  # the energy that counts as nothing: so much, and so much of the frames'
EVIDENT = 0.3  # the share of a score that must rest on edges in both frames, or the shift is only a guess
SURPRISE = 0.4  # a shift that differs by d from the expected one loses d * (SURPRISE + d) of its score
BACKWARDS = 3.0  # times that, for a shift backwards while the speed is unknown
REACH = 0.6  # from the expected shift
TEXTURE_WEIGHT, LEAST_TEXTURE = 0.4, 0.15  # of the correlation of what is too faint to be an edge
LEAST_SCORE = 0.4
RIVAL_GAP = 0.08  # a peak that scores within this of the best may be the true one
MOST_TRAVEL = 0.75  # beyond this, two frames share so little that they must match within DUE of the expected shift
DUE = 0.05

_DIAGONALS = (np.arange(ROWS)[None] - np.arange(ROWS)[:, None] + ROWS - 1).ravel()


class Glimpse(NamedTuple):
    """What is kept of a frame to compare the next with."""

    thumbnail: Image
    edges: Rows  # the signed root of each slope, beyond the noise, so that one bright part does not outweigh the rest
    texture: Rows  # the slopes away from those
    parts: NDArray[np.bool_]  # (along, across): where parts were found


class Travel(NamedTuple):
    """How far the belt has moved."""

    views: float  # in lengths of the view; negative: backwards
    is_sure: bool = True  # false: the frames hardly match, or match as well at another shift
    is_seen: bool = True  # false: nothing that moves shows in both frames, so it is a guess


def thumbnail_of(upright: Image) -> Image:
    """Of a frame in which the belt moves down."""
    down, across = (max(1, side // (3 * size)) for side, size in zip(upright.shape, (ALONG, ACROSS), strict=False))
    sparse = np.ascontiguousarray(upright[::down, ::across])
    return np.asarray(cv2.resize(sparse, (ACROSS, ALONG), interpolation=cv2.INTER_AREA), np.uint8)


def glimpse_of(thumbnail: Image, parts: Sequence[Box], frame: Box) -> Glimpse:
    """`parts` are boxes in the `frame` from which the thumbnail was made."""
    smooth = np.asarray(cv2.GaussianBlur(thumbnail.astype(np.float32), (3, 7), 0.8, sigmaY=SMOOTHING), np.float32)
    smooth = smooth.reshape(ALONG, ACROSS, -1)
    slopes = (smooth[2:] - smooth[:-2])[MARGIN - 1 : ALONG - MARGIN - 1]
    sizes = np.abs(slopes)
    excess = np.maximum(sizes - max(LEAST_SLOPE, NOISE_SLOPES * float(np.median(sizes[::3, ::3]))), 0)
    within = np.zeros((ALONG, ACROSS), np.bool_)
    for box in parts:
        rows = slice(box.y * ALONG // frame.height, box.bottom * ALONG // frame.height + 1)
        within[rows, box.x * ACROSS // frame.width : box.right * ACROSS // frame.width + 1] = True
    within = within[MARGIN:-MARGIN]
    is_belt = ~(_around(excess > 0) | within)[..., None]
    texture = slopes * is_belt
    # The light falls off along the view, and that does not move.
    texture -= is_belt * (
        texture.sum(axis=1, keepdims=True) / (is_belt.sum(axis=1, keepdims=True, dtype=np.float32) + 1)
    )
    return Glimpse(thumbnail, np.copysign(np.sqrt(excess), slopes), texture, within)


def travel_between(before: Glimpse, after: Glimpse, expected: float | None, is_next: bool) -> Travel | None:
    """`expected`: the travel at the speed so far. `is_next`: no frame came between. None: they share no belt."""
    if before.edges.shape != after.edges.shape:
        return None
    changes = np.abs(after.edges - before.edges)
    is_changed, is_fixed = changes > CHANGE, changes < FIXED * np.abs(after.edges)
    # What has not changed and is no part is fixed in the view, as dirt on the lens is.
    matters = (_around(is_changed)[..., None] & ~is_fixed) | (before.parts | after.parts)[..., None]
    old, new = before.edges * matters, after.edges * matters
    texture = _texture_scores(before.texture, after.texture)
    is_bare = max(np.vdot(old, old), np.vdot(new, new)) < LEAST_EVIDENCE
    moving = np.maximum(texture - texture[::-1], 0)  # a fixed pattern matches itself equally both ways
    moving[moving < LEAST_TEXTURE] = 0
    if np.count_nonzero(is_changed) <= STILL_PIXELS:
        if is_bare and not moving.any():
            return Travel(0.0, is_seen=False)
        if not is_bare and not moving.any() and (is_next or texture[ROWS - 1] > 2 * LEAST_TEXTURE):
            return Travel(0.0)
    scores, evidence = _edge_scores(old, new)
    is_evident = (evidence > EVIDENT) | (moving > 0)
    scores, offsets = _at_peaks(scores + TEXTURE_WEIGHT * moving)
    places = (SHIFTS + offsets) / ALONG
    if expected is not None and abs(expected) > MOST_TRAVEL:
        # Only a true match can join the frames up now: where it is expected, or because the belt stopped meanwhile.
        is_due = np.abs(places - expected) < DUE
        scores[~is_evident | (scores < UNCONTRADICTED) | ((np.abs(places) > MOST_TRAVEL) & ~is_due)] = 0
        if not scores.any():
            return None
        expected = expected if scores[is_due].any() else None
    surprise = np.abs(places - expected) if expected is not None else np.maximum(places, -BACKWARDS * places)
    best = int(
        np.where(np.abs(places - (expected or 0)) <= REACH, scores - surprise * (SURPRISE + surprise), -np.inf).argmax()
    )
    is_rival = (offsets != 0) & is_evident & (scores > scores[best] - RIVAL_GAP) & (surprise < 2 * surprise[best])
    is_rival &= np.abs(SHIFTS - SHIFTS[best]) > 2 * MARGIN
    return Travel(float(places[best]), scores[best] >= LEAST_SCORE and not is_rival.any(), bool(is_evident[best]))


def _edge_scores(old: Rows, new: Rows) -> tuple[Scores, Scores]:
    """How well the edges agree at each shift, up to 1, and the share of that which rests on edges in both frames."""
    products, energies, nothing = _correlated(old, new)
    return (2 * products + UNCONTRADICTED * nothing) / (energies + nothing), 2 * products / (energies + nothing)


def _texture_scores(old: Rows, new: Rows) -> Scores:
    products, energies, nothing = _correlated(old, new)
    return 2 * products / (energies + nothing)


def _correlated(old: Rows, new: Rows) -> tuple[Scores, Scores, float]:
    """At each shift, the sum of products and the two energies where they overlap. And what counts as nothing."""
    old, new = old.reshape(ROWS, -1), new.reshape(ROWS, -1)
    products = np.bincount(_DIAGONALS, (old @ new.T).ravel())
    earlier, later = (np.append(0, np.cumsum(np.einsum("ij,ij->i", rows, rows), dtype=float)) for rows in (old, new))
    ahead, behind = np.maximum(SHIFTS, 0), np.maximum(-SHIFTS, 0)
    energies = earlier[ROWS - ahead] - earlier[behind] + later[ROWS - behind] - later[ahead]
    return np.asarray(products, np.float64), energies, LEAST_EVIDENCE + EVIDENCE_SHARE * (earlier[-1] + later[-1])


def _at_peaks(scores: Scores) -> tuple[Scores, Scores]:
    """Parabolic interpolation of each local maximum: the scores with their true heights, and the offsets of those."""
    before, after = np.append(scores[0], scores[:-1]), np.append(scores[1:], scores[-1])
    is_peak = (scores > before) & (scores > after)
    offsets = np.where(is_peak, (after - before) / (2 * (2 * scores - before - after) + 1e-9), 0)
    return scores + offsets * (after - before) / 4, offsets


def _around(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pixels near one that is set in any channel."""
    return cv2.dilate(np.asarray(mask.any(axis=2), np.uint8), np.ones((7, 3), np.uint8)) > 0
