"""Pictures for teaching, just as a model would get them: from a running station's loop, or with none running."""

import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from msgspec import structs

from pickglass.calibration.profile import Profile, load_profile
from pickglass.devices.cameras import Camera, DriverHung, EndOfFrames, Frame, open_cameras
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, png_bytes
from pickglass.mqtt.capture import Shot
from pickglass.mqtt.messages import CaptureRequest, CaptureResponse
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.config.settings import StationFile
from pickglass.station.inspection.camera_loops import CameraLoops
from pickglass.station.inspection.pipeline import Pipeline
from pickglass.station.inspection.triggers import Captured, Trigger
from pickglass.station.link.queries import pieces

CAPTURE_TIMEOUT_S = 20.0
_HELD = 2  # pictures, for callers that are still fetching their pieces


def corrected(frame: Frame, profile: Profile | None) -> list[Image]:
    """The frame's picture under each lamp, after calibration. Raises PickglassError if one has a problem."""
    images = []
    for own in frame.each_lamp:
        if own.pixels is None or own.problem:
            raise PickglassError(own.problem or "the camera gave no picture", "try again")
        images.append(profile.apply(own.pixels) if profile else own.pixels)
    return images


def _scale(calibrated: float | None, roll: RollSettings | None) -> float | None:
    """A camera without a scale of its own has the one by which the roll is measured."""
    return calibrated or (roll.mm_per_px if roll else None)


def open_for_capture(stack: ExitStack, each_camera: Sequence[StationFile], base: Path) -> list[Callable[[], Shot]]:
    """Opens the cameras of a station that is not running, and gives for each a function that takes a view."""
    light = each_camera[0].light
    patience = CAPTURE_TIMEOUT_S + (light.warmup if light else 0)

    def taker(settings: StationFile, camera: Camera) -> Callable[[], Shot]:
        profile = load_profile(settings.calibration) if settings.calibration else None
        scale = _scale(settings.mm_per_px(profile), settings.roll)
        return lambda: Shot(capture_without_station(camera, profile, patience), scale, settings.camera.name)

    return list(map(taker, each_camera, open_cameras(stack, [own.camera for own in each_camera], base, light)))


def capture_without_station(camera: Camera, profile: Profile | None, patience: float) -> list[Image]:
    """One corrected view, with no station running. Waits `patience` seconds for the camera and the lamp."""
    deadline = time.monotonic() + patience
    while True:
        try:
            frame = camera.take(after=time.monotonic())
        except EndOfFrames:
            raise PickglassError("the camera has no more pictures", "set loop = true under [camera]") from None
        except PickglassError as error:
            if isinstance(error, DriverHung) or time.monotonic() > deadline:
                raise
        else:
            assert frame
            return corrected(frame, profile)


class _HeldShot(NamedTuple):
    frames: list[bytes]  # a PNG file for each lamp
    pipeline: Pipeline
    along_mm: float | None


class CaptureHandler:
    """Serves the `capture` request, on a worker's thread. It leaves no result and no signal."""

    def __init__(self, loops: CameraLoops, pipelines: Sequence[Pipeline], roll: RollSettings | None) -> None:
        self._loops, self._pipelines, self._roll = loops, pipelines, roll
        self._held: OrderedDict[str, _HeldShot] = OrderedDict()

    def serve(self, request: CaptureRequest) -> Iterator[CaptureResponse]:
        """Takes a picture, or finds the held one that `shot` names, and gives a piece of its PNG file."""
        shot = request.shot or self._take(request.camera)
        if shot not in self._held:
            raise PickglassError("that picture is no longer held", "capture again")
        frames, pipeline, along_mm = self._held[shot]
        if request.lamp >= len(frames):
            raise PickglassError("the station has no such lamp", f"give one below {len(frames)}")
        png = frames[request.lamp]
        if request.offset + 1 > len(png):
            raise PickglassError("the offset is past the picture's end", f"give one below {len(png)}")
        for piece in pieces(request.transaction, png, request.offset):
            yield CaptureResponse(
                **structs.asdict(piece),
                shot=shot,
                mm_per_px=_scale(pipeline.mm_per_px, self._roll),
                lamps=len(frames),
                camera=pipeline.name,
                along_mm=along_mm,
            )

    def _take(self, name: str | None) -> str:
        taken: SimpleQueue[Captured] = SimpleQueue()
        self._loops.submit_capture(Trigger(at=time.monotonic(), source="capture", views=1, on_capture=taken.put), name)
        try:
            frame, camera, along_mm = taken.get(timeout=CAPTURE_TIMEOUT_S)
        except Empty:
            raise PickglassError("the station is too busy to take a picture", "try again") from None
        shot, pipeline = secrets.token_hex(8), self._pipelines[camera]
        self._held[shot] = _HeldShot(list(map(png_bytes, corrected(frame, pipeline.profile))), pipeline, along_mm)
        while len(self._held) > _HELD:
            self._held.popitem(last=False)
        return shot
