"""The pictures that triggers bring, and the limits of their size and rate."""

import threading

import msgspec

from pickglass.devices.cameras.push import NO_PICTURE, PushedPicture
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import MAX_PUSHED_BYTES, MAX_REQUEST_BYTES, PUSHED_TOO_MUCH, TriggerRequest
from pickglass.station.config.settings import StationFile

WAITING_BYTES = 64_000_000  # of pictures whose triggers have no result yet
MOST_TRIGGERS = 256  # that wait with pictures, however small


class PushedPictures:
    """Thread-safe. Its methods raise PickglassError for a trigger that is to be refused."""

    def __init__(self, settings: StationFile) -> None:
        self._is_push, self._views = settings.camera.kind == "push", settings.trigger.views
        self._waiting = 0  # bytes
        self._lock = threading.Lock()

    def of(self, request: TriggerRequest) -> tuple[PushedPicture, ...]:
        """The request's pictures, one for each view."""
        files = [request.picture] if isinstance(request.picture, bytes) else request.picture or []
        if self._is_push and not files:
            raise PickglassError(NO_PICTURE.cause, NO_PICTURE.remedy)
        if files and not self._is_push:
            raise PickglassError(
                "this station takes its own pictures", 'send none, or set kind = "push" under its [camera]'
            )
        if sum(map(len, files)) > MAX_PUSHED_BYTES:
            raise PickglassError(*PUSHED_TOO_MUCH)
        if (size := len(msgspec.json.encode(request.context))) > MAX_REQUEST_BYTES:
            raise PickglassError(f"the context has {size} bytes", f"send at most {MAX_REQUEST_BYTES}")
        views = request.views or (self._views if self._views > 1 else len(files))
        if files and len(files) != views:
            raise PickglassError(f"a result needs {views} views, not {len(files)}", "send them all, or give `views`")
        name = request.picture_name or "the picture"
        names = [name, *(f"view {view} of {name}" for view in range(2, len(files) + 1))]
        return tuple(map(PushedPicture, files, names))

    def admit(self, pictures: tuple[PushedPicture, ...]) -> int:
        """Counts them as waiting, and returns the bytes to `release`."""
        weight = max(sum(len(each.content) for each in pictures), WAITING_BYTES // MOST_TRIGGERS) if pictures else 0
        with self._lock:
            if self._waiting + weight > WAITING_BYTES:
                raise PickglassError(
                    f"{MOST_TRIGGERS} triggers or {WAITING_BYTES // 10**6} MB of pictures are waiting already",
                    "wait for results, and send this one again",
                )
            self._waiting += weight
        return weight

    def release(self, weight: int) -> None:
        """Their trigger has been answered."""
        with self._lock:
            self._waiting -= weight
