"""What `[[camera]]` asks of the rest of a station file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pickglass.devices.cameras import line_scan_of
from pickglass.errors import PickglassError
from pickglass.labels import name_key

if TYPE_CHECKING:
    from pickglass.station.config.settings import StationFile

MOST_CAMERAS = 16


def check_cameras(each: Sequence["StationFile"]) -> None:
    """Raises PickglassError unless these can work together. Each is the station file with one of its cameras."""
    first, cameras = each[0], [settings.camera for settings in each]
    if len(each) == 1:
        return
    if first.trigger.kind != "free" or first.trigger.views > 1 or first.belt:
        raise PickglassError(
            "several cameras run free, and each frame is judged alone",
            "remove [trigger] and [belt], or give each camera a station of its own",
        )
    if first.light and first.light.strobe:
        raise PickglassError("several cameras need one steady lamp", "give [light] one `pin` and no `strobe`")
    names = [name_key(camera.name or "") for camera in cameras]
    if "" in names or len(set(names)) < len(names):
        raise PickglassError(
            "the cameras cannot be told apart", 'give each [[camera]] its own name, as in name = "left"'
        )
    if len({settings.calibration is None for settings in each}) > 1:
        raise PickglassError(
            "only some of the cameras have a profile", "give each [[camera]] its `calibration`, or none"
        )
    if first.calibration and len({settings.calibration for settings in each}) < len(each):
        raise PickglassError(
            "a profile is of one camera's lens and light", "give each [[camera]] a `calibration` of its own"
        )
    if len({line_scan_of(camera) is None for camera in cameras}) > 1 or len({settings.roll for settings in each}) > 1:
        raise PickglassError(
            "the cameras measure the roll differently",
            "use area cameras only, or give each the same values under [camera.line_scan]",
        )


def check_offsets(each: Sequence["StationFile"]) -> None:
    """Raises PickglassError if the cameras over a roll have not been placed. `calibrate` needs no offsets yet."""
    if each[0].roll and len({settings.camera.offset_mm for settings in each}) < len(each):
        raise PickglassError(
            "two cameras have the same `offset_mm`", "measure each with `pickglass calibrate offsets`, and write it in"
        )
