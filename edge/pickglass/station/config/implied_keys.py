"""Keys of a station file that follow from others, so that nobody has to write them twice."""

from typing import Any

import msgspec

from pickglass.devices.cameras import CameraSettings
from pickglass.devices.cameras.source import VideoSettings


def with_implied_keys(document: dict[str, Any]) -> dict[str, Any]:
    """A copy with those keys added. What the file itself says stands, and its mistakes are left for the reader."""
    try:
        camera = msgspec.convert(document.get("camera"), CameraSettings)
    except msgspec.ValidationError:
        return document
    document = dict(document)

    def imply(table: str, **keys: object) -> None:
        if isinstance(given := document.get(table, {}), dict):
            document[table] = keys | given

    roll = document.get("roll")
    if isinstance(camera, VideoSettings) and isinstance(roll, dict) and "mm_per_frame" in roll:
        imply("camera", external_trigger=True)
    return document
