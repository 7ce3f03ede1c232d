"""Keeps a triggered `folder` camera from giving its old pictures to new specimens after a restart."""

from datetime import datetime
from itertools import pairwise

from pickglass.devices.cameras import Camera
from pickglass.station.storage.journal import Journal


def resume_folder(camera: Camera, journal: Journal) -> None:
    """Tells the camera when the station ran before, up to its last result."""
    if (last := journal.result(journal.last)) is None:
        return
    events = [(event.time, event.kind) for event in journal.events() if event.kind in ("start", "stop")]
    moments = [*(event for event in events if event[0] < last.time), (last.time, "stop")]
    runs = [(start, end) for (start, kind), (end, _) in pairwise(moments) if kind == "start"]
    camera.resume([(_seconds(start), _seconds(end)) for start, end in runs])


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
