"""A person's word on a defect of a roll: which defect it is about, and whether it still holds.

An amendment names a box and the last result that the person can have seen. It holds for the defect that those
results show in just that box, as long as later results show nothing else there.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from pickglass.history.decisions import AddressedAmendment
from pickglass.mqtt.messages import AmendRequest, Mark
from pickglass.reports.roll_defects import MergedDefect, RollDetection
from pickglass.rolls.merging import JOIN_MM, bounding_mark, edges_of, moved, picture_mark
from pickglass.station.storage.decisions import completed, next_time

# Boxes are the same if no edge differs by more. Two separate defects always do.
SAME_BOX_MM = JOIN_MM / 2

Action = Literal["dismiss", "rename", "restore"]
Edges = Sequence[float]  # as `edges_of` gives them


class Amendment(NamedTuple):
    """A stored amendment, on the map of its roll."""

    station: str
    request: AmendRequest
    shift_mm: float = 0.0  # from its station's positions along the roll to the map's

    @property
    def place(self) -> Mark:
        """On the map."""
        return moved(self.request.place, self.shift_mm)


class Change(NamedTuple):
    """What a person decided, and what came of it. A defect that two stations saw has an amendment at each."""

    request: AmendRequest
    place: Mark
    number: int | None  # of the defect, from 1. None: there is none at that place
    was: str  # the name that the station gave it
    effect: Literal["holds", "replaced", "lapsed"]  # lapsed: the defect is no longer the one that the person saw

    @property
    def text(self) -> str:
        """As in "renamed from slub to hole by Ada"."""
        action, by = self.request.action, self.request.by.strip()
        renamed = f"renamed{self.was and ' from '}{self.was} to {self.request.label}"
        deed = {"dismiss": "dismissed", "rename": renamed, "restore": "restored"}[action]
        lapsed = "the defect has changed since" if self.number else "no defect is there now"
        after = {"holds": "", "replaced": "; changed again later", "lapsed": f"; this no longer counts: {lapsed}"}
        return f"{deed} by {by or 'a person who gave no name'}{after[self.effect]}"


def amendments_for(
    roll: str,
    detections: Iterable[RollDetection],
    action: Action,
    label: str | None,
    by: str,
    earlier: Iterable[Change],
) -> list[AddressedAmendment]:
    """What to tell each station that saw a defect."""
    parts: dict[tuple[str, str, str], list[RollDetection]] = defaultdict(list)
    for each in detections:
        assert each.result.cloth
        parts[each.result.station, each.result.journal, each.result.cloth.began].append(each)
    time, made = next_time(change.request for change in earlier), []
    for (station, journal, began), seen in parts.items():
        place = bounding_mark(moved(each.mark, -each.shift_mm) for each in seen)
        request = AmendRequest(
            roll=roll, began=began, place=place, action=action, label=label, by=by, id=secrets.token_hex(8), time=time
        )
        made.append(AddressedAmendment(station, journal, completed(request, (), max(each.result.seq for each in seen))))
    return made


def match_amendments(
    defects: Sequence[MergedDefect], amendments: Sequence[Amendment], is_hole: Callable[[str], bool]
) -> list[Change]:
    """Each decision with its defect, oldest first. At most one holds for a defect."""
    boxes = np.array([edges_of(each.defect) for each in defects] if amendments else []).reshape(-1, 4)
    by_defect: dict[int | None, dict[object, list[Amendment]]] = defaultdict(lambda: defaultdict(list))
    for each in sorted(amendments, key=lambda each: each.request.time):
        start, end, left, right = edges_of(each.place)
        gaps = np.maximum.reduce([boxes[:, 0] - end, start - boxes[:, 1], boxes[:, 2] - right, left - boxes[:, 3]])
        near = np.flatnonzero(gaps <= SAME_BOX_MM).tolist()
        ranked = ((not _seen(defects[at], each), _distance(boxes[at], edges_of(each.place)), at) for at in near)
        *_, index = min(ranked, default=(None,))
        request = each.request
        by_defect[index][request.time, request.action, request.label, request.by].append(each)
    changes = [
        Change(parts[0].request, parts[0].place, None, "", "lapsed") for parts in by_defect.pop(None, {}).values()
    ]
    for index, decisions in by_defect.items():
        assert index is not None
        changes += _changes_of(defects[index], index + 1, list(decisions.values()), is_hole)
    return sorted(changes, key=lambda change: change.request.time)


def _changes_of(
    merged: MergedDefect, number: int, decisions: list[list[Amendment]], is_hole: Callable[[str], bool]
) -> Iterator[Change]:
    """From the latest decision back."""
    later: list[Mark] = []
    is_settled = False
    for parts in reversed(decisions):
        request, place = parts[0].request, bounding_mark(each.place for each in parts)
        if is_settled or any(_is_same(edges_of(place), edges_of(other)) for other in later):
            yield Change(request, place, number, merged.defect.label, "replaced")
            continue
        # A hole is still a hole when it has grown.
        is_settled = _holds(merged, parts) or (request.action == "rename" and is_hole(request.label or ""))
        yield Change(request, place, number, merged.defect.label, "holds" if is_settled else "lapsed")
        later.append(place)


def _seen(merged: MergedDefect, amendment: Amendment) -> list[RollDetection]:
    """The detections that the person was shown; none if they do not make up the amendment's box."""
    request = amendment.request
    seen = [
        each
        for each in merged.detections
        if each.result.station == amendment.station
        and each.result.cloth
        and each.result.cloth.began == request.began
        and each.result.seq <= (request.seq or 0)
    ]
    return (
        seen
        if seen and _is_same(edges_of(bounding_mark(each.mark for each in seen)), edges_of(amendment.place))
        else []
    )


def _holds(merged: MergedDefect, parts: Sequence[Amendment]) -> bool:
    """Whether every detection was shown to the person, or shows the same thing again."""
    seen = [each for amendment in parts for each in _seen(merged, amendment)]
    if not seen:
        return False
    shown, labels, marks = set(map(id, seen)), {each.label for each in seen}, {each.mark for each in seen}
    whole = edges_of(bounding_mark(marks))

    def is_repeat(detection: RollDetection) -> bool:
        assert detection.result.cloth
        view, own = edges_of(moved(picture_mark(detection.result.cloth), detection.shift_mm)), edges_of(detection.mark)
        in_view = max(whole[0], view[0]), min(whole[1], view[1]), max(whole[2], view[2]), min(whole[3], view[3])
        is_alike = _is_same(own, in_view) or any(_is_same(own, edges_of(mark)) for mark in marks)
        return is_alike and detection.label in labels

    return all(id(each) in shown or is_repeat(each) for each in merged.detections)


def _distance(one: Edges, other: Edges) -> float:
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


def _is_same(one: Edges, other: Edges) -> bool:
    return _distance(one, other) <= SAME_BOX_MM
