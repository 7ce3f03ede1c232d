"""Follows the objects on a belt from frame to frame, and says when each leaves the view: tracking by detection.

The belt moves down the picture. It carries each track along, and the frame's sightings are matched to the tracks
greedily, by intersection over union. There is no clock, camera or model in here.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed
from pickglass.station.line.belt_travel import Travel
from pickglass.vision.boxes import Box, bounding_box

Picture = TypeVar("Picture")

# These are choices, tried on the simulated belts of benchmarks/accuracy_gauging.py. No real line has set them.
SAME_PLACE, SAME_PIECE = 0.3, 0.1  # of the smaller box, that a track and a whole view, or a piece, must share
ROUGH = 0.02  # of the view's length, by which a piece's box is widened
PIECE_OF = 0.5  # of a track's box, that another object's must cover to take it in, or to hide it
MOST_SLIDE = 1.5  # in its own lengths, that a part may move on the belt between two frames
# Of its way through the view. What was seen for less, and not recognised twice, was the belt's clutter.
LEAST_SEEN = 0.4
MOST_UNSEEN = 1 / 3  # of the view. A part that was not seen for so far, in two frames or more, has gone
# Of the view: how far from its reckoned place an object may come back, and how far if the belt's travel was not seen.
DRIFT, BLIND_DRIFT = 0.1, 1.0
REPLACED_AFTER = 3  # frames in which a part was missing from its place
DISPROVED_AFTER = 2  # more views that do not pass than that do, of a part that comes back after its pass
REMEMBERED = 1000  # tracks beyond each end of the view, in case the belt brings them back

LOST = Reason("lost_part", "the part was lost from sight on the belt; let the parts lie still, and keep the view clear")


class View(NamedTuple, Generic[Picture]):
    """One object in one frame."""

    box: Box
    finding: Finding
    is_whole: bool  # it was outlined and named, and the frame's edge does not cut it
    is_recognised: bool  # as a taught part, with confidence
    picture: Picture  # whatever the caller needs for a result from this view


@dataclass(eq=False)
class Track(Generic[Picture]):
    """One object on the belt. Distances are in pixels."""

    box: Box  # on the belt: in the picture, less the belt's position
    entered_at: int  # the belt's position when it came into view
    best: View[Picture] | None = None  # None: it has had its result
    rank: tuple[float, ...] = ()
    names: Counter[str | None] = field(default_factory=Counter)  # in the latest model's views that recognised it
    recognitions: int = 0
    was_whole: bool = False
    seen_for: int = 0
    unseen: list[int] = field(default_factory=list)  # the belt's steps since it was last seen, while it lay in view
    absences: int = 0  # frames since it was last seen, while it lay in view, even on a standing belt
    views: Counter[bool] = field(default_factory=Counter)  # the latest model's whole ones that pass, and that fail
    left_by: int = 0  # until it is seen again: 1, by the end of the view; -1, backwards
    left_after: int = 0  # so many steps of the belt that could not be seen
    passed: int | None = None  # if its result was a pass: the views since then that pass, less those that do not
    is_pending: bool = True  # it has not yet crossed the end of the view


class Departure(NamedTuple, Generic[Picture]):
    """An object whose middle has crossed the end of the view."""

    view: View[Picture] | None  # its best. None: it had its result before the station started
    share: float  # of the belt's last step, at which it crossed


class Tracker(Generic[Picture]):
    """For frames of one size."""

    def __init__(self, length: int, counted: Sequence[Box] = ()) -> None:
        """`length`: of the view, in pixels. `counted`: the objects in it that have had their results."""
        self._length, self._position, self._exact_position = length, 0, 0.0
        self._is_first, self._unseen_steps = True, 0
        self._tracks: list[Track[Picture]] = [Track(box, 0, recognitions=2) for box in counted]
        self._upstream: deque[Track[Picture]] = deque(maxlen=REMEMBERED)
        self._downstream: deque[Track[Picture]] = deque(maxlen=REMEMBERED)
        for track in self._tracks:
            track.is_pending = self._middle(track) < length

    @property
    def boxes(self) -> list[Box]:
        """Where the objects in view are."""
        return [self._in_picture(track) for track in self._tracks if self._is_real(track)]

    @property
    def best_views(self) -> list[View[Picture]]:
        """Of the objects that await their results."""
        return [track.best for track in self._tracks if track.best]

    def update(self, travel: Travel, views: Sequence[View[Picture]]) -> list[Departure[Picture]]:
        """Takes a frame, after that travel. Returns what has left the view, in the order of leaving.

        Unless the travel `is_sure`, the earlier views of a track may be of another part, and cannot make it pass.
        """
        self._exact_position += travel.views * self._length
        self._unseen_steps += not travel.is_seen
        step = round(self._exact_position) - self._position
        self._position += step
        self._bring_back()
        for track in () if travel.is_sure else self._tracks:
            if track.best:
                track.best, track.rank = _doubted(track.best, LOST), (*track.rank[:1], False)
                track.names.clear()
        seen = self._matched(views, step)
        for track in self._tracks:
            box = self._in_picture(track)
            if track in seen:
                track.seen_for, track.unseen = track.seen_for + abs(step), []
            elif box.y > 0 and box.bottom < self._length:
                track.absences += 1
                track.unseen += [abs(step)] if step else []
        self._absorb_pieces(seen)
        departures = list(self._departures(step))
        self._set_aside()
        self._is_first = False
        return departures

    def flush(self) -> list[View[Picture]]:
        """The best views of all that await their results, the foremost first. It cannot be used afterwards."""
        tracks = sorted(filter(self._is_real, self._tracks), key=self._middle, reverse=True)
        return [view for track in tracks if (view := self._final_view(track))]

    def _matched(self, views: Sequence[View[Picture]], step: int) -> set[Track[Picture]]:
        """Gives each view to its track, or to a new one. A track has one whole view, or any number of pieces."""
        tracks = list(self._tracks)
        # A piece is outlined roughly, and may be a sliver.
        boxes = [view.box if view.is_whole else _grown(view.box, round(ROUGH * self._length)) for view in views]
        shared, areas, own = _overlaps(boxes, [self._in_picture(track) for track in tracks])
        least = np.array([SAME_PLACE if view.is_whole else SAME_PIECE for view in views]).reshape(-1, 1)
        fits = np.where(shared > least * np.minimum(areas, own), shared / (areas + own - shared), 0)
        owners: dict[int, Track[Picture]] = {}
        taken: set[Track[Picture]] = set()
        pairs = sorted(np.argwhere(fits).tolist(), key=lambda pair: -fits[pair[0], pair[1]])
        for row, column in pairs:
            view, track = views[row], tracks[column]
            # A rail that has had its result must not swallow a part.
            is_barred = view.is_recognised and not (track.best or track.recognitions)
            if view.is_whole and row not in owners and track not in taken and not is_barred:
                owners[row] = track
                taken.add(track)
        for row, column in pairs:
            if not views[row].is_whole and tracks[column] not in taken:
                owners.setdefault(row, tracks[column])
        seen = set(owners.values())
        for row, view in sorted(enumerate(views), key=lambda pair: (not pair[1].is_whole, pair[1].box.y * step)):
            known = owners.get(row) or self._slid(view, seen) or self._joined(view, seen - taken)
            track = known or self._returned(view, step) or self._new(view, step)
            seen.add(track)
            self._add(track, view)
        # Parts that touch may be taken for one object in some frames.
        covered = np.flatnonzero((shared > PIECE_OF * own).any(axis=0))
        return seen | {tracks[column] for column in covered if tracks[column].recognitions}

    def _slid(self, view: View[Picture], seen: set[Track[Picture]]) -> Track[Picture] | None:
        """The nearest part of that name that is missing from its place."""

        def distance(track: Track[Picture]) -> float:
            return abs(_centre(self._in_picture(track)) - _centre(view.box)) / max(view.box[2:])

        missing = [one for one in self._tracks if one not in seen and one.names[view.finding.label]]
        in_view = [one for one in missing if 0 < one.box.y + self._position < self._length - one.box.height]
        near = [one for one in in_view if view.is_recognised and distance(one) < MOST_SLIDE]
        return min(near, key=distance, default=None)

    def _joined(self, view: View[Picture], seen: set[Track[Picture]]) -> Track[Picture] | None:
        """The track of another piece in this frame that this one overlaps."""
        pieces = (track for track in self._tracks if track in seen and not view.is_whole)
        return next((track for track in pieces if self._in_picture(track).overlaps(view.box)), None)

    def _returned(self, view: View[Picture], step: int) -> Track[Picture] | None:
        """The nearest object in that lane that left by the end where this one comes in, if it is about due."""

        def distance(track: Track[Picture]) -> float:
            return abs(self._middle(track) - _centre(view.box).imag) - track.box.height / 2

        outside = self._upstream if step > 0 else self._downstream
        due = [
            track
            for track in (*self._tracks, *outside)
            if track.left_by * step < 0
            and track.box._replace(y=view.box.y).overlaps(view.box)
            and distance(track) < self._length * (DRIFT if track.left_after == self._unseen_steps else BLIND_DRIFT)
        ]
        if track := min(due, key=distance, default=None):
            top = view.box.bottom - track.box.height if step > 0 else view.box.y
            track.box = track.box._replace(y=top - self._position)
            if track not in self._tracks:
                outside.remove(track)
                self._tracks.append(track)
        return track

    def _bring_back(self) -> None:
        while self._upstream and self._in_picture(self._upstream[-1]).bottom > 0:
            self._tracks.append(self._upstream.pop())
        while self._downstream and self._in_picture(self._downstream[-1]).y < self._length:
            self._tracks.append(self._downstream.pop())

    def _new(self, view: View[Picture], step: int) -> Track[Picture]:
        depth = 0 if self._is_first else max(view.box.y, abs(step))
        track = Track(view.box._replace(y=view.box.y - self._position), self._position - depth, view)
        track.seen_for = round(DRIFT * self._length) * self._is_first  # it may leave before it can be seen again
        self._tracks.append(track)
        return track

    def _add(self, track: Track[Picture], view: View[Picture]) -> None:
        box = view.box._replace(y=view.box.y - self._position)
        if view.is_whole or not track.was_whole:
            track.box = box if view.is_whole else bounding_box([track.box, box])
        track.was_whole |= view.is_whole
        track.left_by = 0
        track.recognitions += view.is_recognised
        if track.best is None and track.passed is not None and view.is_whole and view.finding.verdict != "invalid":
            # A pass must not cover another part that lies where the belt seemed to bring the first one back.
            track.passed += 1 if view.finding.verdict == "pass" else -1
            if track.passed <= -DISPROVED_AFTER:
                track.best, track.is_pending, track.passed, track.absences = view, True, None, REPLACED_AFTER
        if track.best is None:
            return
        # What lies where a part was missing may have been put in its place.
        if view.is_whole and (view.finding.model != track.best.finding.model or track.absences >= REPLACED_AFTER):
            track.names.clear()
            track.views.clear()
            track.rank = ()
        if view.is_whole:
            track.absences = 0
            track.views[view.finding.verdict == "pass"] += view.finding.verdict in ("pass", "fail")
        track.names[view.finding.label] += view.is_recognised
        # The verdict plays no part in the choice, or a bad part would have a chance to pass in every frame.
        rank = view.is_whole, view.finding.verdict != "invalid", -abs(_centre(view.box).imag - self._length / 2)
        if rank > track.rank:
            track.best, track.rank = view, rank

    def _absorb_pieces(self, seen: set[Track[Picture]]) -> None:
        """A part may come into view as several pieces that are not recognised, or as its shadow."""
        margin = round(ROUGH * self._length)
        parts = [_grown(track.box, margin) for track in self._tracks if track in seen and track.was_whole]
        pieces = [track for track in self._tracks if not (track in seen or track.recognitions)]
        shared, areas, _ = _overlaps([track.box for track in pieces], parts)
        for row in np.flatnonzero((shared > PIECE_OF * areas).any(axis=1)):
            self._tracks.remove(pieces[row])

    def _departures(self, step: int) -> Iterator[Departure[Picture]]:
        for track in sorted(self._tracks, key=self._middle, reverse=True):
            if track.is_pending and (beyond := self._middle(track) - self._length) >= 0:
                if not self._is_real(track):
                    self._tracks.remove(track)
                    continue
                view = self._final_view(track)
                yield Departure(view, 1 - min(beyond / max(step, 1), 1))
                track.passed = 0 if view and view.finding.verdict == "pass" else None
                track.best, track.is_pending = None, False

    def _set_aside(self) -> None:
        """What leaves backwards without a result is forgotten, and judged when it comes again."""
        for track in sorted(self._tracks, key=lambda one: -abs(self._middle(one) - self._length / 2)):
            box = self._in_picture(track)
            if box.bottom <= 0 or box.y >= self._length:
                self._tracks.remove(track)
                if track.best is None:
                    track.left_by, track.left_after = -1 if box.bottom <= 0 else 1, self._unseen_steps
                    (self._upstream if track.left_by < 0 else self._downstream).append(track)

    def _final_view(self, track: Track[Picture]) -> View[Picture] | None:
        if track.best is None:
            return None
        if len(track.unseen) > 1 and sum(track.unseen) > MOST_UNSEEN * self._length:
            return _doubted(track.best, LOST)
        if track.views[False] > track.views[True]:
            return _doubted(track.best, Reason("mixed_parts", "the views of the part differ: most of them fail"))
        label = track.best.finding.label
        if 2 * track.names[label] <= track.names.total() > 0:
            others = ", ".join(sorted(str(name) for name in +track.names))
            return _doubted(track.best, Reason("mixed_parts", f"the views of the part differ: {others}"))
        return track.best

    def _is_real(self, track: Track[Picture]) -> bool:
        way = min(self._position - track.entered_at, self._length)
        return track.best is None or track.recognitions > 1 or track.seen_for >= LEAST_SEEN * way

    def _in_picture(self, track: Track[Picture]) -> Box:
        return track.box._replace(y=track.box.y + self._position)

    def _middle(self, track: Track[Picture]) -> float:
        return _centre(track.box).imag + self._position


def _doubted(view: View[Picture], reason: Reason) -> View[Picture]:
    return view._replace(finding=reviewed(view.finding, reason)) if view.finding.verdict == "pass" else view


def _grown(box: Box, margin: int) -> Box:
    return Box(box.x - margin, box.y - margin, box.width + 2 * margin, box.height + 2 * margin)


def _centre(box: Box) -> complex:
    return complex(box.x + box.width / 2, box.y + box.height / 2)


def _overlaps(rows: Sequence[Box], columns: Sequence[Box]) -> tuple[NDArray[np.float64], ...]:
    """The area that each pair shares, and the areas of the rows' and the columns' own boxes."""
    one, other = np.array(rows, np.float64).reshape(-1, 1, 4), np.array(columns, np.float64).reshape(1, -1, 4)
    ends = np.minimum(one[..., :2] + one[..., 2:], other[..., :2] + other[..., 2:])
    shared = np.maximum(ends - np.maximum(one[..., :2], other[..., :2]), 0).prod(axis=2)
    return shared, one[..., 2:].prod(axis=2), other[..., 2:].prod(axis=2)
