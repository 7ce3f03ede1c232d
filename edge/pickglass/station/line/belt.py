"""Turns the frames of a free-running belt into one finding for each part."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from pickglass.codes import AlarmCode, Reason
from pickglass.devices.cameras import Frame
from pickglass.errors import PickglassError
from pickglass.finding import Finding, reason_of
from pickglass.inspection.model import Model
from pickglass.inspection.sighting import ObjectFinding
from pickglass.io.files import read_capped, write_whole
from pickglass.io.pictures import Image, decode_picture, png_bytes
from pickglass.station.config.line_settings import Direction
from pickglass.station.line import belt_travel
from pickglass.station.line.belt_travel import Glimpse
from pickglass.station.line.tracking import Tracker, View
from pickglass.vision.boxes import Box, frame_of

log = logging.getLogger(__name__)

FILE_NAME = "belt.json"
MAX_FILE_BYTES = 1 << 20
# These are choices.
HELD_BYTES = 64_000_000  # of the pictures that show the parts in view at their best
LIGHT_CHANGE = 2.0  # a dark or glaring frame whose level differs by less from the belt's is only the bare belt
NEARLY_BLACK = 12  # grey levels; the same, until a part has shown what the belt's level is
MOST_BACKWARDS = 3.0  # views
UNSURE_RUN = 3  # frames in a row, that raise the alarm
ALARM_S = 60.0

LOST_TRACK = Reason(
    "lost_track",
    "the belt could not be followed, so parts may be missed or counted twice; slow it, use smaller pictures or a "
    "faster camera, and check `direction` under [belt]",
)
NO_OUTLINES = Reason("lost_track", "the model judges whole frames, and finds no parts to follow; remove [belt]")
_BACKWARDS = "the belt runs backwards, so nothing is counted; check `direction` under [belt]"


@dataclass
class Shot:
    """A judged frame, while it is the best view of some part."""

    frame: Frame  # without its pixels
    image: Image | None  # as the model saw it. None: there was no room to hold it
    model: Model


class Passage(NamedTuple):
    """A part that has left the view."""

    finding: Finding | None  # None: it had its result when the station last stopped, and must not pass now
    shot: Shot | None
    at: float | None  # when its middle crossed the end of the view. None: it is not known, so it gets no signal


class Progress(NamedTuple):
    """What one frame led to."""

    passages: Sequence[Passage] = ()
    problem: Reason | None = None  # why parts may be going by unseen
    is_new: bool = False  # the last frame did not have that problem


class _Stored(msgspec.Struct):
    """The last view before a stop, with the parts in it, which have had their results."""

    format: Literal[1]
    frame: Box
    thumbnail: bytes  # PNG
    counted: list[Box]


class BeltFollower:
    """For the inspection thread, but `alarms` for any."""

    def __init__(self, direction: Direction, state_dir: Path, live: bool) -> None:
        """`live`: the camera is real, so its frames' times tell of any gap. A recording's frames are counted."""
        self._direction, self._path, self._live = direction, state_dir / FILE_NAME, live
        self._tracker: Tracker[Shot] | None = None
        self._last: Glimpse | None = None
        self._frame = Box(0, 0, 0, 0)  # turned so that the belt moves down
        self._last_time = -math.inf
        self._frames = 0.0  # since `_last`
        self._speed: float | None = None  # views a second, or a frame
        self._level: float | None = None  # of the belt, beside the last part that could be judged
        self._problem: Reason | None = None
        self._unsure, self._backwards = 0, 0.0
        self._lost_at = -math.inf
        self._resume()

    def skip(self, frames: Sequence[Frame]) -> None:
        """Notes frames that were taken for something else, or the belt's travel would be a surprise."""
        self._frames += sum(frame.skipped + frame.advance for frame in frames)

    def see(
        self, frame: Frame, image: Image | None, model: Model, finding: Finding, objects: Sequence[ObjectFinding]
    ) -> Progress:
        """Takes each frame of the free run, with the model's finding for it all, and for each object in it."""
        self.skip([frame])
        passages: list[Passage] = []
        if not (problem := self._blindness(image, finding)):
            assert image is not None
            shot = Shot(frame._replace(pixels=None), image, model)
            passages, problem = self._follow(shot, image, objects)
        is_new = problem is not None and (self._problem is None or problem.code != self._problem.code)
        self._problem = problem
        return Progress(passages, problem, is_new)

    def finish(self, will_resume: bool) -> list[Passage]:
        """The parts that are still in view. If it `will_resume`, the next start knows that they have been counted."""
        if will_resume and self._tracker and self._last and (counted := self._tracker.boxes):
            stored = _Stored(1, self._frame, png_bytes(self._last.thumbnail), counted)
            try:
                write_whole(self._path, msgspec.json.encode(stored))
            except PickglassError as error:
                log.warning("the parts in view will be counted again at the next start: %s", error)
        return self._flushed()

    def alarms(self) -> dict[AlarmCode, str]:
        """The alarm of a belt whose parts are not being counted."""
        if problem := self._problem:
            return {"belt": problem.text}
        if self._backwards > MOST_BACKWARDS:
            return {"belt": _BACKWARDS}
        return {"belt": LOST_TRACK.text} if time.monotonic() < self._lost_at + ALARM_S else {}

    def _blindness(self, image: Image | None, finding: Finding) -> Reason | None:
        """Why the frame cannot show what is on the belt. A blurred one still does, though no part passes by it."""
        if image is None or not finding.health or finding.code == "too_many_parts":
            return reason_of(finding)
        level = float(np.median(image[:: len(image) // 16, :: image.shape[1] // 16])) + 1
        if finding.verdict != "invalid":
            self._level = level
            return None if finding.regions else NO_OUTLINES
        if finding.code not in ("dark", "glare"):
            return None
        # The gate's limits are for a part's outline, which may be far lighter or darker than the bare belt.
        is_usual = (
            level > NEARLY_BLACK if self._level is None else 1 / LIGHT_CHANGE < level / self._level < LIGHT_CHANGE
        )
        return None if is_usual else reason_of(finding)

    def _follow(
        self, shot: Shot, image: Image, objects: Sequence[ObjectFinding]
    ) -> tuple[list[Passage], Reason | None]:
        upright = self._upright(image)
        views = [
            View(self._turned(one.box, image), one.finding, one.is_whole, one.is_recognised, shot) for one in objects
        ]
        parts = [view.box for view in views if view.is_recognised]
        glimpse = belt_travel.glimpse_of(belt_travel.thumbnail_of(upright), parts, frame_of(upright))
        began, is_resuming = self._last_time, self._last_time == -math.inf
        elapsed = max(shot.frame.time - began, 1e-6) if self._live else max(self._frames, 1e-6)
        travel = None
        if self._last and self._tracker and frame_of(upright) == self._frame:
            expected = math.inf if is_resuming else None if self._speed is None else self._speed * elapsed
            travel = belt_travel.travel_between(self._last, glimpse, expected, self._frames <= 1)
        passages, is_lost = [], travel is None and not is_resuming
        if travel is None or self._tracker is None:
            passages, self._speed = self._flushed(), None
            self._tracker, travel = Tracker(len(upright)), belt_travel.Travel(0.0, is_seen=False)
        # A bare ribbed belt matches at every rib, and that does no harm.
        is_unsure = not travel.is_sure and bool(self._tracker.best_views)
        if travel.is_seen and not is_resuming:
            self._speed = travel.views / elapsed
            self._backwards = max(0.0, self._backwards - travel.views) if travel.views <= 0 else 0.0
        self._unsure = self._unsure + 1 if is_unsure else 0
        if is_lost or self._unsure >= UNSURE_RUN:
            is_lost, self._lost_at = True, time.monotonic()
        for view, share in self._tracker.update(travel, views):
            at = None if is_resuming else began + share * (shot.frame.time - began)
            passages.append(Passage(view.finding, view.picture, at) if view else Passage(None, None, at))
        self._last, self._frame, self._last_time, self._frames = glimpse, frame_of(upright), shot.frame.time, 0.0
        self._limit_memory(self._tracker.best_views)
        return passages, LOST_TRACK if is_lost else None

    def _flushed(self) -> list[Passage]:
        tracker, self._tracker = self._tracker, None
        return [Passage(view.finding, view.picture, None) for view in (tracker.flush() if tracker else ())]

    def _limit_memory(self, views: Sequence[View[Shot]]) -> None:
        """The pictures of parts that pass are given up first."""
        ordered = sorted(views, key=lambda view: view.finding.verdict == "pass")
        held = 0
        for shot in {id(view.picture): view.picture for view in ordered}.values():
            if held > HELD_BYTES:
                shot.image = None
            held += 0 if shot.image is None else shot.image.nbytes

    def _upright(self, image: Image) -> Image:
        turned = image.swapaxes(0, 1) if self._direction in ("left", "right") else image
        return turned[::-1] if self._direction in ("up", "left") else turned

    def _turned(self, box: Box, image: Image) -> Box:
        length = len(image)
        if self._direction in ("left", "right"):
            box, length = Box(box.y, box.x, box.height, box.width), image.shape[1]
        return box._replace(y=length - box.bottom) if self._direction in ("up", "left") else box

    def _resume(self) -> None:
        """The file is used once, since it says nothing of the belt after a kill."""
        if not self._path.exists():
            return
        try:
            stored = msgspec.json.decode(read_capped(self._path, MAX_FILE_BYTES, FILE_NAME, "check it"), type=_Stored)
            thumbnail = decode_picture(stored.thumbnail, FILE_NAME)
            self._last = belt_travel.glimpse_of(thumbnail, stored.counted, stored.frame)
            self._tracker, self._frame = Tracker(stored.frame.height, stored.counted), stored.frame
        except (PickglassError, msgspec.MsgspecError, ValueError, ArithmeticError) as error:
            log.warning("the parts that were in view at the last stop may be counted again: %s", error)
        with suppress(OSError):
            self._path.unlink()
