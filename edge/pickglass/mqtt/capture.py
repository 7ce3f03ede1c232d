"""Asks a running station for a picture to teach from."""

from typing import NamedTuple

from pickglass.io.pictures import Image, decode_picture
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import CaptureRequest, CaptureResponse

PATIENCE_S = 30.0  # a station waits 20 s for its camera, and then says why


class Shot(NamedTuple):
    """One view, as the station's model would get it."""

    frames: list[Image]  # one under each lamp
    mm_per_px: float | None
    camera: str | None = None  # on a station with several
    along_mm: float | None = None  # how far the cloth had travelled, on a station that inspects rolls


def capture(client: StationClient, station: str, camera: str | None = None) -> Shot:
    """From the named camera, or else from each in turn. Raises PickglassError."""

    def fetch(request: CaptureRequest) -> tuple[Image, CaptureResponse]:
        piece = client.call(station, "capture", request, CaptureResponse, PATIENCE_S)
        png = bytearray(piece.data)
        while piece.data and len(png) < piece.size:
            rest = CaptureRequest(shot=piece.shot, offset=len(png), lamp=request.lamp)
            piece = client.call(station, "capture", rest, CaptureResponse)
            png += piece.data
        return decode_picture(bytes(png), f"the picture from {station}"), piece

    first, piece = fetch(CaptureRequest(camera=camera))
    others = (fetch(CaptureRequest(shot=piece.shot, lamp=lamp))[0] for lamp in range(1, piece.lamps))
    return Shot([first, *others], piece.mm_per_px, piece.camera, piece.along_mm)
