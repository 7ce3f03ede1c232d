"""The web of cloth under a station's cameras: which of them see it, and where on the roll each frame lies."""

import time
from collections.abc import Sequence

from msgspec import structs

from pickglass.codes import Reason
from pickglass.devices.cameras import CameraSettings, Frame
from pickglass.finding import Finding
from pickglass.io.pictures import Image
from pickglass.mqtt.messages import Cloth, Context, Result
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.cloth_edges import SEARCHED_MM, find_edges
from pickglass.station.line.names import NameRegister
from pickglass.station.line.registration import moving_up
from pickglass.station.line.roll_book import RollBook
from pickglass.station.line.roll_scale import NO_SCALE
from pickglass.station.line.roll_terms import terms_of
from pickglass.station.line.rolls import RollTracker, Slip
from pickglass.station.line.slip import SlipCheck
from pickglass.station.line.web_position import open_web_positions


class Web:
    """For one thread at a time. A camera is given by its number, from 0."""

    def __init__(
        self,
        settings: RollSettings,
        cameras: Sequence[CameraSettings],
        live: bool,
        last: Result | None,
        register: NameRegister,
    ) -> None:
        """`live`: the cameras are real. `last` is the result before this start."""
        self._settings, self._cameras = settings, cameras
        book, count = RollBook(last, register), len(cameras)
        # A wheel or a set speed errs for all cameras alike, but a count of frames is each camera's own.
        slips = [Slip(share=1 / count) for _ in cameras] if settings.mm_per_frame else [Slip()] * count
        self.trackers = [
            RollTracker(settings, position, book, SlipCheck(settings.direction), slip, camera)
            for position, slip, camera in zip(open_web_positions(settings, live, count), slips, cameras, strict=True)
        ]
        # The cameras were opened one by one. Only from now on do all of them count the same pulses.
        self._counted_from = time.monotonic() if live and count > 1 and settings.mm_per_frame else 0.0
        self._views_mm = [0.0] * count  # how wide each camera's picture is, once it has given one

    def scale(self, model_scale: float | None) -> float | None:
        """The millimetres per pixel by which a frame is placed."""
        return self._settings.mm_per_px or model_scale

    def problem(self, context: Context, mm_per_px: float | None) -> Reason | None:
        """Why a frame cannot be placed on the roll."""
        return terms_of(self._settings, context).problem or (None if mm_per_px else Reason("no_scale", str(NO_SCALE)))

    def idle(self, context: Context) -> set[int]:
        """The cameras that the context's roll does not need. Any thread may ask."""
        if len(self._cameras) == 1:
            return set()
        terms, spans = terms_of(self._settings, context), {}
        for number, (camera, view_mm) in enumerate(zip(self._cameras, self._views_mm, strict=True)):
            if view_mm:
                start = camera.offset_mm + terms.shift_mm
                spans[number] = max(start, 0.0), min(start + view_mm, terms.width_mm)
        return {camera for camera in spans if not _is_needed(camera, spans)}

    def should_judge(self, camera: int, frame: Frame, context: Context, mm_per_px: float | None) -> bool:
        """False if the cloth stands still, or this camera looks at the empty machine beside a narrow roll."""
        if frame.time < self._counted_from:
            return False
        if frame.pixels is not None and mm_per_px:
            self._views_mm[camera] = frame.pixels.shape[0 if self._settings.is_sideways else 1] * mm_per_px
        if camera in self.idle(context):
            self.trackers[camera].pass_by(frame, context)
            return False
        return not self.trackers[camera].is_unmoved(frame, context)

    def place(
        self,
        camera: int,
        frame: Frame | None,
        view: Image | None,
        finding: Finding,
        context: Context,
        mm_per_px: float | None,
    ) -> Cloth:
        """As `RollTracker.place`, with the cloth's edges in `view`, which is the corrected picture."""
        cloth = self.trackers[camera].place(frame, finding, context, mm_per_px)
        own, offsets = self._cameras[camera].offset_mm, [each.offset_mm for each in self._cameras]
        cloth = structs.replace(cloth, neighbours=(min(offsets) < own, own < max(offsets)))
        start, end = cloth.offset_mm, cloth.offset_mm + cloth.view_mm
        left, right = start < SEARCHED_MM, end > cloth.width_mm - SEARCHED_MM
        if view is None or not mm_per_px or finding.verdict == "invalid" or not (left or right):
            return cloth
        first, last = (
            None if column is None else round(start + column * mm_per_px, 1)
            for column in find_edges(moving_up(view, self._settings.direction), left, right)
        )
        return structs.replace(cloth, edges_mm=(first, last))

    def close(self) -> None:
        """Saves where the roll was left, and releases the encoder."""
        for tracker in self.trackers:
            tracker.close()


def _is_needed(camera: int, spans: dict[int, tuple[float, float]]) -> bool:
    """Whether it sees cloth that no other camera shows whole. Of two that show the same, the first is needed."""
    own = start, end = spans[camera]
    return start < end and not any(
        other[0] <= start and end <= other[1] and (other != own or number < camera) for number, other in spans.items()
    )
