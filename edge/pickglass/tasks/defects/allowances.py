"""Which defects a least size or an allowed kind lets pass, and the checks that nothing worse hides behind them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.codes import Reason
from pickglass.io.pictures import Image, as_grey
from pickglass.labels import DEFECT, Flaws
from pickglass.tasks.defects.decision import ScoredBox, ScoredLabel, Scorer
from pickglass.tasks.defects.patch_features import PATCH_SIDE
from pickglass.tasks.defects.regions import Anomaly, merge_boxes
from pickglass.tasks.defects.segmentation import tiles
from pickglass.tasks.defects.view import View
from pickglass.vision.boxes import Box, frame_of

MAX_SHARE = 0.5  # of the frame; beyond it, too little is left to judge
CHAIN_MM = 10  # pieces as close as this are one defect on a roll's sheet
# Set by trial, on defects planted in the training halves of the real sets and in simulated cloth.
MIN_CONFIDENCE = 0.95  # that a defect is of an allowed kind and of no other
MAX_SPREAD = 2.2  # the length of a defect of one kind over that of its strongest place
MAX_CHAIN = 3  # pieces
MIN_NAMED_SIDE = 24  # px of a cut defect that must be in view, for its kind to be trusted
EDGE_GAP = 2  # px: a box as close as this to the edge of what is judged may be cut by it
SLANT = 0.6  # the correlation of x and y from which a defect lies along its box's diagonal
PATCH_MARGIN, RING, SEARCH = 6, 6, 40  # px: round a box that is patched, that must match, and in which cloth is sought
MIN_PIECE = 12  # px, of a patch


def _unsure(cause: str) -> Reason:
    return Reason("unsure_allowed", f"this may be allowed, but {cause}; look at it")


CUT = _unsure("it runs out of view, and may be larger than it shows")
MANY = _unsure("it is one of many pieces, which may be one fault")
UNNAMED = _unsure("it may as well be of another kind")


class Defect(NamedTuple):
    """Places that lie together, and what the rule makes of them."""

    scored: ScoredLabel
    box: Box
    is_allowed: bool = False
    doubt: Reason | None = None  # why it is not allowed, if it nearly is


def defects_of(places: Sequence[ScoredBox]) -> list[tuple[Defect, list[ScoredBox]]]:
    """Each with its places. None is allowed yet."""
    groups = merge_boxes([place.box for place in places]) if places else []
    return [(Defect(max(places[i].scored for i in group), box), [places[i] for i in group]) for box, group in groups]


def in_doubt(defects: Sequence[Defect], doubt: Reason) -> list[Defect]:
    """With none of them allowed."""
    return [one._replace(is_allowed=False, doubt=doubt) if one.is_allowed else one for one in defects]


@dataclass(frozen=True)
class Allowance:
    """A model's least size and allowed kinds, for one frame."""

    scorer: Scorer
    view: View
    mm_per_px: float | None  # without it, nothing is small
    follows_cloth: bool  # whether the judging stops at the cloth's edge, and not only at the frame's

    def defects(self, places: Sequence[ScoredBox]) -> list[Defect]:
        """From the places that do not pass by their scores."""
        defects = self._chained([self._judged(defect, own) for defect, own in defects_of(places)])
        area = sum(one.box.width * one.box.height for one in defects if one.is_allowed)
        is_too_much = area > MAX_SHARE * math.prod(self.view.image.shape[:2])
        return in_doubt(defects, _unsure("it covers much of the frame")) if is_too_much else defects

    def renamed(self, place: ScoredBox, covered: Sequence[Box]) -> ScoredBox:
        """What juts out from under a patch is named in the picture as it is, where all of it shows."""
        is_beside = any(place.box.overlaps(box.grown(EDGE_GAP, frame_of(self.view.image))) for box in covered)
        return self._named(place, place.box) if is_beside and place.kinds and place.scored.label == DEFECT else place

    @property
    def _labels(self) -> Flaws:
        return self.scorer.labels

    def _judged(self, defect: Defect, places: Sequence[ScoredBox]) -> Defect:
        """Its kind is allowed only if that of each place is. Otherwise it takes its name from those that are not."""
        others = [place.scored for place in places if place.scored.label not in self._labels.allowed]
        is_small, is_cut = self._is_small(defect.box), self._is_cut(defect.box)
        if is_small and not is_cut:
            return defect._replace(is_allowed=True)
        if others:
            return Defect(
                ScoredLabel(defect.scored.score, max(others).label), defect.box, doubt=CUT if is_small else None
            )
        if is_cut and max(defect.box[2:]) < MIN_NAMED_SIDE:
            return defect._replace(doubt=CUT)
        if MAX_SPREAD * max(max(places).box[2:]) < min(max(defect.box[2:]), 2 * PATCH_SIDE):
            return defect._replace(doubt=_unsure("a stronger spot lies in it, which may be of another kind"))
        is_sure = all(self._allowed_share(place.kinds) >= MIN_CONFIDENCE for place in places)
        if is_sure and not self._holds_another_kind(defect.box, max(places)):
            return defect._replace(is_allowed=True)
        return defect._replace(doubt=UNNAMED)

    def _allowed_share(self, kinds: Sequence[float]) -> float:
        """Of the probability that it is any defect. `kinds` are the probabilities of the taught ones."""
        allowed = sum(own for name, own in zip(self._labels.names, kinds, strict=False) if name in self._labels.allowed)
        return allowed / max(sum(kinds), 1e-12)

    def _holds_another_kind(self, box: Box, worst: ScoredBox) -> bool:
        """The network saw only a patch of a long defect, so it is asked about the rest."""
        if max(box[2:]) <= PATCH_SIDE:
            return False
        rows, columns = tiles(box.y, box.bottom, PATCH_SIDE), tiles(box.x, box.right, PATCH_SIDE)
        named = (self._named(worst, Box(x, y, width, height)).kinds for y, height in rows for x, width in columns)
        return any(sum(kinds) * (1 - self._allowed_share(kinds)) > 0.5 for kinds in named)

    def _named(self, place: ScoredBox, around: Box) -> ScoredBox:
        """The place as the network names the patch in the middle of that box."""
        image, middle = self.view.image, (around.x + around.width // 2, around.y + around.height // 2)
        anomaly = Anomaly(place.box, middle, place.z_score, True)
        named = self.scorer.place(image, frame_of(image), anomaly, 0, 0, is_main=False)
        return named._replace(scored=ScoredLabel(place.scored.score, named.scored.label))

    def _is_small(self, box: Box) -> bool:
        """Its size is the longer side of its box, or the diagonal if it lies along that."""
        limit = self._labels.min_size_px(self.mm_per_px)
        if max(box[2:]) >= limit:
            return False
        return math.hypot(box.width, box.height) < limit or not _is_slanting(self.view.image, box)

    def _is_cut(self, box: Box) -> bool:
        view, frame = self.view, frame_of(self.view.image)
        around = box.grown(EDGE_GAP, frame)
        if around[2:] != (box.width + 2 * EDGE_GAP, box.height + 2 * EDGE_GAP):
            return True
        if view.judged is not None and not around.of(view.judged).all():
            return True
        corners = [Box(x, y, 1, 1) for x in (around.x, around.right - 1) for y in (around.y, around.bottom - 1)]
        return self.follows_cloth and not all(any(map(corner.overlaps, view.cloth)) for corner in corners)

    def _chained(self, defects: list[Defect]) -> list[Defect]:
        """Many pieces in a chain may be one fault, such as a dashed streak or a spray of oil."""
        pieces = [index for index, one in enumerate(defects) if one.is_allowed or one.doubt]
        if len(pieces) <= MAX_CHAIN:
            return defects
        gap = max(CHAIN_MM, self._labels.min_size_mm or 0) / self.mm_per_px if self.mm_per_px else PATCH_SIDE
        frame = frame_of(self.view.image)
        for _, chain in merge_boxes([defects[index].box.grown(round(gap / 2), frame) for index in pieces]):
            for index in (pieces[link] for link in chain if len(chain) > MAX_CHAIN):
                defects[index] = defects[index]._replace(is_allowed=False, doubt=MANY)
        return defects


def patched(image: Image, boxes: Sequence[Box]) -> tuple[Image, list[Box]]:
    """A copy with each box covered by the nearby cloth that best continues its surroundings, and what was covered.

    This is exemplar-based inpainting (Criminisi et al., 2004). Where no clear cloth is near, the box stays as it is,
    and is not among those covered.
    """
    frame, grey, copy = frame_of(image), as_grey(image), image.copy()
    holes = [box.grown(PATCH_MARGIN, frame) for box in boxes]
    covered = []
    for hole in holes:
        if pieces := _pieces(grey, hole, hole.grown(RING + SEARCH + min(hole[2:]), frame), holes):
            for piece, source in pieces:
                piece.of(copy)[:] = source.of(image)
            covered.append(hole)
    return copy, covered


def _pieces(grey: Image, hole: Box, search: Box, holes: Sequence[Box]) -> list[tuple[Box, Box]]:
    """Each piece of the hole with its source. It is halved until the pieces fit in the clear cloth, if they ever do."""
    if source := _best_source(grey, hole, search, holes):
        return [(hole, source)]
    if max(hole[2:]) < 2 * MIN_PIECE:
        return []
    x, y, width, height = hole
    if width > height:
        halves = Box(x, y, width // 2, height), Box(x + width // 2, y, width - width // 2, height)
    else:
        halves = Box(x, y, width, height // 2), Box(x, y + height // 2, width, height - height // 2)
    first = _pieces(grey, halves[0], search, holes)
    second = first and _pieces(grey, halves[1], search, holes)
    return first + second if second else []


def _best_source(grey: Image, hole: Box, search: Box, holes: Sequence[Box]) -> Box | None:
    """The box of the hole's size, clear of all holes, whose surroundings differ least from the hole's."""
    outer = hole.grown(RING, frame_of(grey))
    area, left, top = search.of(grey), hole.x - outer.x, hole.y - outer.y
    costs = np.asarray(cv2.matchTemplate(area, outer.of(grey), cv2.TM_SQDIFF), np.float32)
    costs -= cv2.matchTemplate(area, hole.of(grey), cv2.TM_SQDIFF)[top:, left:][: len(costs), : costs.shape[1]]
    x, y = search.x + left + np.arange(costs.shape[1]), search.y + top + np.arange(len(costs))
    for other in filter(search.overlaps, holes):
        rows, columns = (y < other.bottom) & (y + hole.height > other.y), (x < other.right) & (x + hole.width > other.x)
        costs[np.ix_(rows, columns)] = np.inf
    row, column = divmod(int(costs.argmin()), costs.shape[1])
    return hole._replace(x=int(x[column]), y=int(y[row])) if np.isfinite(costs[row, column]) else None


def _is_slanting(image: Image, box: Box) -> bool:
    """From the second moments of what stands out in the box."""
    grey = cv2.GaussianBlur(as_grey(np.ascontiguousarray(box.of(image))).astype(np.float32), (0, 0), 1)
    contrast = abs(grey - np.median(box.grown(PATCH_MARGIN, frame_of(image)).of(as_grey(image))))
    moments = cv2.moments(np.maximum(contrast - contrast.max() / 2, 0))
    return abs(moments["mu11"]) >= SLANT * math.sqrt(max(moments["mu20"] * moments["mu02"], 0))
