"""Getting a specimen's pictures from a station, with its grade if it has a pilling model."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pickglass.dashboard.bench.job import Place
from pickglass.dashboard.bench.photograph import BENCH_TASKS, Photograph
from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, decode_picture, picture_from_bytes
from pickglass.mqtt.capture import capture
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import Context, Result, TriggerRequest, TriggerResponse
from pickglass.reports.bench_grades import PIECE, Terms

# A choice: enough for 16 views, or for a phone's photograph on a small computer.
TRIGGER_TIMEOUT_S = 45.0


class Upload(NamedTuple):
    """A picture's file, as the grader handed it in."""

    content: bytes
    name: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]


class BenchCamera:
    """Its methods wait for the station."""

    def __init__(self, monitor: StationMonitor, client: StationClient) -> None:
        self._monitor, self._client = monitor, client

    def photograph(
        self, terms: Terms, place: Place, token: str, uploads: Sequence[Upload]
    ) -> tuple[Photograph, list[Image]]:
        """A request that is repeated with its `token` gets the station's first answer."""
        station = terms.station
        status = self._monitor.live_statuses().get(station)
        if status is None:
            cause = f"the station {station} is not live" if station else "the job names no station"
            raise PickglassError(cause, "start it or choose another under Details, or grade without a picture")
        # A file that is no picture is refused here, so that it leaves no result.
        handed_in = [picture_from_bytes(*upload) for upload in uploads]
        taken = partial(Photograph, id=token, station=station, file_digests=tuple(each.digest for each in uploads))
        if status.task not in BENCH_TASKS:
            # A trigger would count the specimen as a piece of that line's production, and might signal a reject.
            if uploads:
                return taken(frames=len(handed_in)), handed_in
            shot = capture(self._client, station)
            return taken(frames=len(shot.frames), lamps=len(shot.frames), mm_per_px=shot.mm_per_px), shot.frames
        result, loss = self._trigger(terms, place, token, uploads), None
        try:
            frames = self._kept_frames(result)
        except Refused as error:
            # What was handed in is what the model saw, unless a calibration profile corrected it.
            frames = handed_in if result.mm_per_px is None else []
            loss = None if frames else str(error)
        photograph = taken(frames=len(frames), lamps=result.lamps, mm_per_px=result.mm_per_px, result=result, loss=loss)
        return photograph, frames

    def _trigger(self, terms: Terms, place: Place, token: str, uploads: Sequence[Upload]) -> Result:
        specimen, rubs = place
        context: Context = {
            "lot": terms.lot,
            "article": terms.article,
            "specimen": "" if specimen == PIECE else specimen,
            "rubs": rubs,
            "final_rubs": terms.stages[-1],
        }
        request = TriggerRequest(
            transaction=f"bench-{token}",
            context=context,
            keep=True,
            timeout_ms=1000 * TRIGGER_TIMEOUT_S,
            views=len(uploads) or None,
            picture=[upload.content for upload in uploads] or None,
            picture_name=uploads[0].name if uploads else None,
        )
        return self._client.call(terms.station, "trigger", request, TriggerResponse, TRIGGER_TIMEOUT_S).result

    def _kept_frames(self, result: Result) -> list[Image]:
        files = (self._client.picture(result.station, result.seq, view) for view in range(result.views))
        return [decode_picture(content, f"the picture from {result.station}") for content in files]
