"""From a roll's frames to its defects, its uninspected parts and its four-point score."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.labels import DEFECT
from pickglass.mqtt.messages import AmendRequest, FourPoint, Result
from pickglass.reports.amendments import Amendment, Change, match_amendments
from pickglass.reports.camera_track import SLACK_MM, CameraTrack, PlacedTrack, Span, overhung
from pickglass.reports.cloth_width import measure_width
from pickglass.reports.coverage import measure_coverage
from pickglass.reports.roll_defects import MergedDefect, merge_detections
from pickglass.reports.roll_frames import RollFrames
from pickglass.reports.roll_outcome import RollMap, ScoredDefect
from pickglass.rolls import fourpoint
from pickglass.rolls.merging import bounding_mark, group_marks, moved

HOLE = "hole"


class RollOptions(NamedTuple):
    """What a person may say of a roll when its sheet is made."""

    terms: Mapping[str, float] = {}  # `limit` and `hole_points`, in place of the station's
    length_mm: float | None = None  # on its ticket
    holes: Collection[int] = ()  # the numbers, from 1, of defects that were seen to be holes
    holes_named: bool = False  # with this, or with any `holes`, the other defects of unknown kind are no holes


class StationPart(NamedTuple):
    """One station's share of a roll's map."""

    frames: RollFrames
    shift_mm: float = 0.0  # from its positions along the roll to the map's
    amendments: Sequence[AmendRequest] = ()  # of any roll
    cameras: Mapping[str, Span] = {}  # their views on any roll, which name one that gave no result on this


def map_roll(results: Iterable[Result], terms: dict[str, float], length_mm: float | None = None) -> RollMap:
    """Maps a roll from one station's results of it."""
    frames = RollFrames()
    for result in results:
        frames.add(result)
    return map_parts([StationPart(frames)], RollOptions(terms, length_mm))


def map_parts(parts: Sequence[StationPart], options: RollOptions) -> RollMap:
    """Maps a roll from the frames of each station that watched it."""
    width, rules = max(part.frames.width_mm for part in parts), _strictest_terms(parts, options.terms)
    tracks = [track for part in parts for track in _tracks(part, is_alone=len(parts) == 1, width_mm=width)]
    coverage = measure_coverage(tracks, width, options.length_mm)
    seams = [moved(seam, part.shift_mm) for part in parts for seam in part.frames.seams]
    detections = [each.moved(part.shift_mm) for part in parts for each in part.frames.detections]

    def is_hole(label: str) -> bool:
        return label.casefold() in map(str.casefold, rules.holes)

    merged = merge_detections(detections, seams, is_hole)
    amendments = [
        Amendment(frames.station, request, shift + frames.shifts_mm[request.began])
        for frames, shift, requests, _ in parts
        for request in requests
        if request.began in frames.shifts_mm
    ]
    changes = match_amendments(merged, amendments, is_hole)
    defects = _scored(merged, changes, options.holes, rules)
    possible = [scored.defect for scored in defects if scored.may_score]
    as_holes = [defect._replace(label=rules.holes[0]) if defect.label == DEFECT else defect for defect in possible]
    points = sum(scored.counted for scored in defects)
    is_confirmed = all(scored.standing != "unconfirmed" for scored in defects)
    at_most = points if is_confirmed else sum(fourpoint.counted_points(possible, rules))
    if_holes = at_most if as_holes == possible else sum(fourpoint.counted_points(as_holes, rules))
    restarts = [(at + shift, ends + shift) for frames, shift, *_ in parts for at, ends in frames.restarts.items()]
    views = [(name, track.view) for name, track, _ in tracks if name and track.view]
    return RollMap(
        width_mm=width,
        measured_width=measure_width((part.frames.edges, part.shift_mm) for part in parts),
        terms=rules,
        coverage=coverage,
        cameras=sorted(views, key=lambda camera: camera[1]),
        defects=defects,
        seams=[bounding_mark(marks) for marks in group_marks(seams)],
        stops=[each.moved(part.shift_mm) for part in parts for each in part.frames.stops],
        changes=changes,
        points_in_doubt=at_most - points,
        restarts=[place for place, ends in restarts if ends + SLACK_MM < coverage.to_mm],  # unless the roll had ended
        points_if_holes=0 if options.holes or options.holes_named else if_holes,
        ticket_mm=options.length_mm,
        overhung=overhung(tracks),
    )


def _strictest_terms(parts: Sequence[StationPart], given: Mapping[str, float]) -> FourPoint:
    terms = [part.frames.terms for part in parts]
    return FourPoint(
        limit=given.get("limit", min(each.limit for each in terms)),
        hole_points=int(given.get("hole_points", max(each.hole_points for each in terms))),
        holes=tuple(dict.fromkeys(label for each in terms for label in each.holes)) or (HOLE,),
    )


def _tracks(part: StationPart, is_alone: bool, width_mm: float) -> Iterator[PlacedTrack]:
    tracks = dict(part.frames.tracks)
    for known, view in part.cameras.items() if tracks.keys() - {None} else ():
        if view[0] < width_mm and view[1] > 0 and not (known in tracks and tracks[known].view):
            tracks[known] = tracks.get(known, CameraTrack()).with_view(view)
    station = "" if is_alone else part.frames.station
    for camera, track in tracks.items():
        # A station with several cameras names none in a result that concerns them all.
        name = f"camera {camera}{station and ' of '}{station}" if camera else station if len(tracks) == 1 else ""
        yield PlacedTrack(name, track, part.shift_mm)


def _scored(
    merged: Sequence[MergedDefect], changes: Sequence[Change], holes: Collection[int], rules: FourPoint
) -> list[ScoredDefect]:
    if wrong := [number for number in holes if not 0 < number <= len(merged)]:
        raise PickglassError(f"the roll has no defect {wrong[0]}", "give --hole a number from the report")
    last_word = {each.number: each for effect in ("lapsed", "holds") for each in changes if each.effect == effect}
    scored = []
    for number, (defect, standing, detections) in enumerate(merged, 1):
        change = last_word.get(number)
        if number in holes:
            defect, standing = defect._replace(label=rules.holes[0]), "defect"
        elif change and change.request.action == "rename":  # even if it has lapsed, a person saw a defect there
            label = change.request.label if change.effect == "holds" else None
            defect, standing = defect._replace(label=label or defect.label), "defect"
        elif change and (change.request.action, change.effect) == ("dismiss", "holds"):
            standing = "dismissed"
        scored.append(ScoredDefect(defect, fourpoint.points_of(defect, rules), 0, standing, detections, change))
    counted = iter(fourpoint.counted_points([each.defect for each in scored if each.standing == "defect"], rules))
    return [each._replace(counted=next(counted)) if each.standing == "defect" else each for each in scored]
