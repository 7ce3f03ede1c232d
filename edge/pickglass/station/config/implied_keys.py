"""Keys of a station file that follow from others, so that nobody has to write them twice."""

from typing import Any

import msgspec

from pickglass.devices.cameras import CameraSettings, line_scan_of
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

    if camera.calibration is not None:
        document["calibration"] = camera.calibration
    roll = document.get("roll")
    if isinstance(camera, VideoSettings) and isinstance(roll, dict) and "mm_per_frame" in roll:
        imply("camera", external_trigger=True)
    if camera.kind == "push":
        imply("trigger", kind="request")
    if line_scan := line_scan_of(camera):
        if hasattr(camera, "loop"):  # a recording's end does not join its start
            imply("camera", loop=False)
        if isinstance(roll, dict):
            imply("roll", direction="up", mm_per_px=line_scan.mm_per_px)
            if not roll.keys() & {"encoder_pin", "speed_m_per_min"}:  # the reader says that they have no place
                imply("roll", mm_per_frame=line_scan.step_mm)
    return document
