"""What the inspection loop serves: a time and a context come in, and exactly one result goes out."""

import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from pickglass.codes import Reason
from pickglass.devices.cameras import Frame
from pickglass.devices.cameras.push import PushedPicture
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Context, Result, Transaction
from pickglass.station.line.timing import TrackedPart

FREE = "free"


class TriggerTracking(Struct):
    """A trigger's place in the sequence of parts. The line controller sets it."""

    number: int
    part: TrackedPart | None  # its place in the outputs' queue
    followed_at: float = math.inf  # when the sensor or the PLC announced the next part


class Captured(NamedTuple):
    """A frame for teaching."""

    frame: Frame
    camera: int
    along_mm: float | None  # the web position, on a station that inspects rolls


class Trigger(Struct, frozen=True, kw_only=True):
    """A request for one inspection, from any source."""

    at: float  # on the clock of time.monotonic(); only frames exposed after it are judged
    source: str  # FREE, BELT, request, gpio or modbus
    camera: int = 0  # its number, on a station with several
    context: Context = {}
    views: int | None = None  # None: as the station file says
    pictures: tuple[PushedPicture, ...] = ()  # one for each view, for a camera of kind "push"
    transaction: Transaction = None
    keep: bool = False  # its pictures are kept, whatever the verdict
    reply: Callable[[Result | PickglassError], None] | None = None  # once the result is in the journal, or cannot be
    problem: Reason | None = None  # why it cannot be served: the result is `invalid`, and no frame is taken
    timeout: float = math.inf  # s after which its sender gives up
    delay: float = 0.0  # s for which a stall may have held it up before `at`
    is_signalled: bool = True  # false: no moment at the ejector is its own, so the outputs say nothing of it
    tracking: TriggerTracking | None = None
    on_capture: Callable[[Captured], None] | None = None  # takes the frame for `capture`: no verdict, no result
