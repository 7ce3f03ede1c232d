"""Finds every part in a picture, has each one named, and lists whatever else is in view."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection.coverage import RULES
from pickglass.io.pictures import Image
from pickglass.tasks.parts.matched_filter import levels
from pickglass.tasks.parts.mixture import mixed
from pickglass.tasks.parts.prediction import MIN_CONFIDENCE, Prediction
from pickglass.tasks.parts.segmentation import (
    CLOSE_UP,
    REGION_GROWING,
    SEGMENTERS,
    WHOLE_FRAME,
    Blob,
    Contour,
    Segment,
    Thumbnail,
    close_up_window,
    find_blobs,
    hull_blob,
    is_within,
    segments,
    thumbnail_of,
    thumbnail_step,
    trace,
    unsupported_share,
)
from pickglass.tasks.parts.settings import MAX_PARTS, MIN_CONTRAST_SHARE, Scene
from pickglass.tasks.parts.touching import Cluster, Group, clusters
from pickglass.tasks.parts.unclassified import UnclassifiedObject, find_unclassified
from pickglass.tasks.parts.window import Window

MAX_THUMBNAIL = 1200  # px, the longer side, for a frame that is larger than the taught ones
# These were set on scenes composed from the training halves of the real sets.
WIDER_VIEW = 1.25  # a frame that is so many times the taught one may show more of the belt, at the taught scale
MAX_DETACHED = 0.1  # a blob with more of its foreground outside the part's contour may hold a second part
MAX_UNSUPPORTED = 0.5  # with more of its contour on no edge, a blob is a patch of light or shade
MAX_GROWTH = 1.5  # pieces whose close-up is so many times the largest taught part's are not tried as one part
CLEAR_GAIN = 0.25  # in confidence, that the pieces must have over a blob that may be one part
NOVEL_WORTH = 0.4  # the confidence that a novel piece counts for, if it is plainly nearest to one class
SURE = 0.7  # the confidence that each piece needs to pass, if the blob would pass as one part
MAX_PIECES_OF_A_PART = 8  # such a blob with more pieces has a ragged outline, and is left whole
NO_PART = 0.18  # a blob with less confidence is surely not one taught part
FAINT = 0.7  # of the faintest taught part's contrast; beside a part, an unrecognised blob with less is not counted
MAX_TRIALS = 3 * MAX_PARTS  # close-ups of pieces in one picture, which bounds the time
MAX_FUTILE = 100  # close-ups in a row that are not recognised; then the picture is clutter, and no more is cut

FULLER = "contrast"  # the segmenter that outlines all of a part of which region growing took some
TOUCHING = RULES["touching"].reason


class NamedPart(NamedTuple):
    """A part and what the classifier says of it."""

    segment: Segment
    prediction: Prediction

    @property
    def is_recognised(self) -> bool:
        return self.prediction.rejection is None


class ObjectsInView(NamedTuple):
    """All that a picture holds."""

    parts: list[NamedPart]  # the most salient first
    unclassified: list[UnclassifiedObject]
    too_many: bool = False  # there are more than MAX_PARTS, and `parts` lacks some


Recogniser = Callable[[Segment], Prediction]


def find_objects(image: Image, scene: Scene, recognise: Recogniser) -> ObjectsInView:
    """A frame that is larger than the taught ones is searched as finely as they were, unless its parts are larger."""
    if scene.segmenter == WHOLE_FRAME:
        surfaces = segments(image, WHOLE_FRAME, scene.colour, None)
        return ObjectsInView([NamedPart(surface, recognise(surface)) for surface in surfaces], [])
    search = _Search(image, scene, recognise, thumbnail_step(image))
    if scene.step and thumbnail_step(image) > WIDER_VIEW * scene.step and not search.is_magnified():
        search = _Search(image, scene, recognise, max(scene.step, thumbnail_step(image, MAX_THUMBNAIL)))
    return search.run()


class _Search:
    """The search of one picture, in a thumbnail of one step."""

    def __init__(self, image: Image, scene: Scene, recognise: Recogniser, step: float) -> None:
        self._image, self._scene, self._recognise = image, scene, recognise
        self._thumbnail = thumbnail_of(image, scene.colour, scene.pattern, step, scene.matched_filter)
        self._blobs = find_blobs(self._thumbnail, scene.segmenter)
        self._min_span = scene.min_span * step / thumbnail_step(image)
        self._min_side = self._min_span * max(image.shape[:2])
        self._trials = self._futile = 0

    def is_magnified(self) -> bool:
        """Whether the most salient part is recognised, and larger in pixels than any taught one."""
        if not self._blobs or _side(close_up_window(self._blobs[0])) < WIDER_VIEW * self._scene.max_side:
            return False
        part = self._named(self._blobs[0])
        return bool(part and part.is_recognised and part.segment.detached < MAX_DETACHED)

    def run(self) -> ObjectsInView:
        blobs = self._blobs[:1] + [blob for blob in self._blobs[1:] if self._is_large_enough(blob)]
        too_many = len(blobs) > MAX_PARTS
        parts = self._salient_parts(blobs[:1] if too_many else blobs)
        if not parts or too_many:
            return ObjectsInView(parts, [], too_many)
        unclassified = self._unclassified(parts)
        # The edges show parts that are too faint or too slight to stand out beside the others.
        # On a patterned belt, the fine search outlines a dark part better than they do.
        for kinds in ("surplus", "faint"), ("speck",):
            hulls = [
                self._in_thumbnail(one.contour, one.window)
                for one in unclassified
                if one.kind in kinds and one.strength > 1
            ]
            blobs = [blob for hull in hulls if self._is_large_enough(blob := hull_blob(self._thumbnail, hull))]
            further = [part for blob in blobs[: MAX_PARTS + 1 - len(parts)] for part in self._parts_of(blob)]
            if further := [part for part in further if part.is_recognised and not part.segment.truncation]:
                parts += further
                unclassified = self._unclassified(parts)
        return ObjectsInView(parts[:MAX_PARTS], unclassified, len(parts) > MAX_PARTS)

    @property
    def _is_spent(self) -> bool:
        return self._trials > MAX_TRIALS or self._futile > MAX_FUTILE

    def _salient_parts(self, blobs: Sequence[Blob]) -> list[NamedPart]:
        """What is dropped here is found again as an unclassified object."""
        parts: list[NamedPart] = []
        hulls = np.zeros_like(self._thumbnail.planes[0])
        for blob in blobs:
            if parts and _holds_centre(hulls, self._thumbnail, close_up_window(blob)):
                continue
            for part in self._parts_of(blob):
                parts.append(part)
                cv2.fillConvexPoly(hulls, self._in_thumbnail(part.segment.filled_contour, part.segment.window), (1,))
        whole = [part for part in parts if not part.segment.truncation]
        if any(part.is_recognised for part in whole):
            return [part for part in whole if part.is_recognised or self._is_solid(part.segment)]
        return parts[:1] + [part for part in parts[1:] if not part.segment.truncation]

    def _parts_of(self, blob: Blob) -> list[NamedPart]:
        """The blob as one part, or as several if they are recognised better."""
        whole = self._named(blob)
        if whole is None:
            return []
        is_one = whole.is_recognised and whole.segment.detached < MAX_DETACHED
        method = SEGMENTERS[self._scene.segmenter]
        # Rims are found one by one, and what region growing takes of a part does not show where it ends.
        if is_one or method.by_rim or method.region_growing or self._scene.step is None or self._is_spent:
            return [whole]
        # The whole blob's name says nothing of what lies outside its contour.
        rival = whole.prediction.confidence * (1 - whole.segment.detached)
        # Where a part may have any size, a piece of one too easily looks like another.
        if rival >= NO_PART and whole.segment.detached < MAX_DETACHED and not self._scene.one_scale:
            return [whole]
        cuts = clusters(self._image, self._thumbnail, blob, self._scene.segmenter, self._min_side)
        at_necks = next(cuts)
        if apart := self._lying_apart(at_necks):
            return apart
        if whole.is_recognised and at_necks.piece_count > MAX_PIECES_OF_A_PART:
            return [whole]
        confidence, pieces = self._partition(at_necks)
        if confidence < SURE and not whole.is_recognised:
            confidence, pieces = max((confidence, pieces), self._partition(next(cuts)), key=itemgetter(0))
        parts = [piece for piece in pieces if piece]
        # A blob that is no part itself, and has one plainly in it, is a heap.
        is_heap = not whole.is_recognised and any(part.prediction.confidence >= SURE for part in parts)
        if len(parts) < 2 or confidence <= (NO_PART if rival < NO_PART or is_heap else rival + CLEAR_GAIN):
            return [whole]
        # What is plainly nearest to one class, and has no piece that is a part, is more likely broken than a heap.
        if whole.prediction.match > MIN_CONFIDENCE and not any(part.is_recognised for part in parts):
            return [whole]
        # A piece that cannot be named must not drop out of sight, nor one part with a broken outline pass as two.
        may_be_one = whole.is_recognised and min(part.prediction.confidence for part in parts) < SURE
        if len(parts) < len(pieces) or may_be_one:
            parts[0] = parts[0]._replace(prediction=parts[0].prediction._replace(rejection=TOUCHING))
        return parts

    def _partition(self, cluster: Cluster) -> tuple[float, list[NamedPart | None]]:
        """The mean confidence of the best way to join its pieces into parts, and those parts."""
        largest = MAX_GROWTH * self._scene.max_side

        @cache
        def named(group: Group) -> NamedPart | None:
            if self._is_spent or cluster.span(group) > largest:
                return None
            own = cluster.blob(group)
            if not self._is_large_enough(own) or _side(close_up_window(own)) > largest:
                return None
            self._trials += 1
            return self._named(own)

        groups, confidence = cluster.best_partition(lambda group: _worth(named(group)))
        return confidence, list(map(named, groups))

    def _lying_apart(self, cluster: Cluster) -> list[NamedPart]:
        """The parts of a blob that joins them only in the thumbnail. Nothing, if it may be one broken outline."""
        blobs = [cluster.blob(island) for island in cluster.islands]
        blobs = list(filter(self._is_large_enough, blobs))
        if len(blobs) < 2:
            return []
        self._trials += len(blobs)
        found = list(map(self._parts_of, blobs))
        is_plain = sum(any(part.is_recognised for part in own) for own in found) > 1
        return [part for own in found for part in own] if is_plain else []

    def _named(self, blob: Blob) -> NamedPart | None:
        part = trace(self._image, self._thumbnail, blob, self._scene.segmenter)
        named = NamedPart(part, self._recognise(part)) if part and part.contrast >= self._scene.min_contrast else None
        self._futile = 0 if named and named.is_recognised else self._futile + 1
        return named

    def _is_solid(self, part: Segment) -> bool:
        """Whether it is an object, and no patch of light or shade. A model of format 1 takes any blob for one."""
        is_faint = part.contrast < FAINT * self._scene.min_contrast / MIN_CONTRAST_SHARE
        if self._scene.pattern and (matched := self._scene.matched_filter):
            is_faint |= abs(levels(mixed(matched.weights, part.planes), part)[1]) < matched.rib_level
        return self._scene.step is None or not (is_faint or unsupported_share(part) > MAX_UNSUPPORTED)

    def _in_thumbnail(self, contour: Contour, window: Window) -> Contour:
        """The convex hull of a contour, in the thumbnail's pixels."""
        points = window.relative_to(self._thumbnail.window).to_frame(contour)
        return np.asarray(cv2.convexHull(points.astype(np.int32)), np.int32)

    def _is_large_enough(self, blob: Blob) -> bool:
        return _side(close_up_window(blob)) >= self._min_side

    def _unclassified(self, parts: Sequence[NamedPart]) -> list[UnclassifiedObject]:
        found = [part.segment for part in parts]
        # In dim light the parts in view are fainter than any taught one, and so is whatever lies beside them.
        faintest = min(self._scene.min_contrast / MIN_CONTRAST_SHARE, *(part.contrast for part in found))
        return find_unclassified(
            self._image,
            self._thumbnail,
            found,
            faintest,
            self._min_span,
            self._scene.matched_filter,
            self._extents(found),
        )

    def _extents(self, parts: Sequence[Segment]) -> list[Segment]:
        """Region growing may take only a part's highlight. The rest must not be taught as the belt's clutter."""
        if self._scene.segmenter != REGION_GROWING or self._scene.step is None:
            return []
        traced = (
            trace(self._image, self._thumbnail, blob, FULLER)
            for blob in find_blobs(self._thumbnail, FULLER)[:MAX_PARTS]
        )
        # Closing its slits would join a close neighbour to it.
        outlines = (one._replace(filled_contour=one.contour) for one in traced if one)
        return [one for one in outlines if any(is_within(part.window, one) for part in parts)]


def _worth(piece: NamedPart | None) -> float:
    """A cut leaves a flat or a bump, which can make a piece novel. It is then counted, but does not pass."""
    if piece is None:
        return 0.0
    return max(piece.prediction.confidence, NOVEL_WORTH * piece.prediction.match) * (1 - piece.segment.detached)


def _side(close_up: Window) -> float:
    return CLOSE_UP * close_up.step


def _holds_centre(mask: Image, thumbnail: Thumbnail, close_up: Window) -> bool:
    """Whether a mask of the thumbnail's size is set at the close-up's centre."""
    x, y = (int((start + _side(close_up) / 2) / thumbnail.window.step) for start in close_up[:2])
    return bool(mask[min(y, len(mask) - 1), min(x, mask.shape[1] - 1)])
