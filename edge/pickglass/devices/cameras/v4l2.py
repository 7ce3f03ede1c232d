"""A USB camera, or any other V4L2 device."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from pickglass.devices.cameras import pixel_formats
from pickglass.devices.cameras.live import LiveSource
from pickglass.devices.cameras.source import Source, VideoSettings

Level = Annotated[int, Meta(ge=0, le=1_000_000)]


class V4l2Settings(VideoSettings, frozen=True, kw_only=True, tag="v4l2"):
    """The [camera] table of kind "v4l2"."""

    device: Annotated[int, Meta(ge=0)] | str = 0
    format: Annotated[str, Meta(min_length=4, max_length=4)] | None = None  # such as YUYV or MJPG
    gain: Level | None = None
    white_balance: Level | None = None  # K
    focus: Level | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format and self.format not in pixel_formats.V4L2:
            raise ValueError(f"`format` is one of {', '.join(map(repr, pixel_formats.V4L2))}")

    def open(self, base: Path) -> Source:
        from pickglass.devices.cameras.v4l2_driver import DEVICES, V4l2Device

        path = DEVICES / f"video{self.device}" if isinstance(self.device, int) else base / self.device
        device = V4l2Device(self, path)
        return LiveSource(device.name, device.raw_frames, keeps_all=self.external_trigger)
