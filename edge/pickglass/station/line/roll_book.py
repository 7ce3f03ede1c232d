"""Which roll is running, and where along the web it began. All the cameras of a station share one book."""

from collections import deque
from typing import NamedTuple

from pickglass.mqtt.messages import Context, Result, timestamp
from pickglass.station.line.context import INSPECTION, key_of, starts_again
from pickglass.station.line.names import Bookmark, NameRegister

_REMEMBERED = 8  # runs, for a camera whose frames lag behind the others'


class RollRun(NamedTuple):
    """An unbroken stretch of the web under one roll's name."""

    number: int
    name: str  # as a `labels.name_key`
    inspection: str
    began: str
    origin: float  # the web position of the roll's start
    is_resumed: bool  # the name has come back
    is_unmeasured: bool  # it was left before this start, so cloth may have moved meanwhile

    def is_named_by(self, context: Context) -> bool:
        """Whether a frame with that context belongs to it."""
        return key_of(context, "roll") == self.name and not starts_again(context, self.inspection)


class RollBook:
    """A new `roll` in the context starts at 0, and one that comes back resumes. For one thread at a time."""

    def __init__(self, last: Result | None, register: NameRegister | None = None) -> None:
        """`last` is the result before this start. `register` remembers the rolls that are not running."""
        self._register = register
        self._bookmarks = dict(register.names.rolls) if register else {}
        if last and last.cloth:
            name = key_of(last.context, "roll")
            known = self._bookmarks.get(name)
            inspection = key_of(last.context, INSPECTION) or (known.inspection if known else "")
            self._bookmarks[name] = Bookmark(inspection, last.cloth.began, last.cloth.from_mm)
            if register:
                register.bookmark(name, self._bookmarks[name])
        self._left_at: dict[str, tuple[float, float]] = {}  # since this start: the position, and the frame's length
        self._runs: deque[RollRun] = deque(maxlen=_REMEMBERED)
        self._position = self._frame_mm = 0.0  # of the running roll's last frame

    def next_run(self, context: Context, after: RollRun | None, position: float) -> RollRun:
        """The run of a camera that was on `after`. Another camera may have begun it already."""
        newer = (run for run in reversed(self._runs) if after is None or run.number > after.number)
        return next((run for run in newer if run.is_named_by(context)), None) or self._begin(context, position)

    def note(self, run: RollRun, position: float, frame_mm: float) -> None:
        """A frame of that length was placed at that web position."""
        if run is self._runs[-1]:
            self._position, self._frame_mm = position, frame_mm

    def save(self) -> None:
        """Notes where the running roll is."""
        if not self._runs:
            return
        run = self._runs[-1]
        self._bookmarks[run.name] = Bookmark(run.inspection, run.began, round(self._position - run.origin, 1))
        self._left_at[run.name] = self._position, self._frame_mm
        if self._register:
            self._register.bookmark(run.name, self._bookmarks[run.name])
            self._bookmarks = dict(self._register.names.rolls)
            self._left_at = {key: left for key, left in self._left_at.items() if key in self._bookmarks}

    def _begin(self, context: Context, position: float) -> RollRun:
        self.save()
        number, name = self._runs[-1].number + 1 if self._runs else 0, key_of(context, "roll")
        left = self._bookmarks.get(name)
        if left is None or starts_again(context, left.inspection):
            run = RollRun(number, name, key_of(context, INSPECTION), timestamp(), position, False, False)
        else:
            # Cloth that ran under another name is not this roll's, so it resumes at most one frame further on.
            left_at, frame_mm = self._left_at.get(name, (position, 0.0))
            origin = position - left.from_mm - min(abs(position - left_at), frame_mm)
            run = RollRun(number, name, left.inspection, left.began, origin, True, name not in self._left_at)
        self._runs.append(run)
        self._position = position
        self.save()
        return run
