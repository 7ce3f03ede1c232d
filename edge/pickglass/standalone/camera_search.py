"""Finds the cameras of this machine. It runs as a process of its own, since a driver may hang or hold on to them."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from pickglass.dashboard.local_station import CameraOffer
from pickglass.errors import PickglassError

DEVICES = Path("/dev")
TIMEOUT_S = 20
WIDTH, HEIGHT = 1280, 720  # px that are asked for; a camera answers with the nearest size that it has
# The nodes of a Raspberry Pi's own receivers, image processors and codecs. Its cameras are found by picamera2.
PI_NODES = ("unicam", "bcm2835", "rp1-cfe", "pispbe", "rpivid", "rpi-hevc")

Found = tuple[list[CameraOffer], list[str]]  # and why others may be missing


def search_cameras(industrial: bool) -> Found:
    """`industrial` also asks Aravis, which broadcasts on this machine's networks."""
    command = [sys.executable, "-m", __name__, *["industrial"] * industrial]
    try:
        done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, check=True, stdin=subprocess.DEVNULL)
        return msgspec.json.decode(done.stdout.splitlines()[-1], type=Found)
    except (subprocess.SubprocessError, OSError, IndexError, msgspec.MsgspecError):
        return [], ["the search for cameras failed or hung; unplug the camera, plug it in, and search again"]


def find_cameras(industrial: bool) -> Found:
    """The search itself."""
    offers: list[CameraOffer] = []
    problems = []
    finders: list[Callable[[], Iterator[CameraOffer | PickglassError]]] = [_video_nodes, _pi_cameras]
    for finder in [*finders, *[_industrial_cameras] * industrial]:
        try:
            for found in finder():
                offers.append(found) if isinstance(found, CameraOffer) else problems.append(str(found))
        except PickglassError as error:
            problems.append(str(error))
    return offers, problems


def _video_nodes() -> Iterator[CameraOffer | PickglassError]:
    from pickglass.devices.cameras import pixel_formats
    from pickglass.devices.cameras.source import permission_error
    from pickglass.devices.cameras.v4l2_node import Node

    lasting = {link.resolve(): link for link in sorted(DEVICES.glob("v4l/by-id/*"))}  # a node's number may change
    for path in sorted(DEVICES.glob("video*")):
        try:
            with closing(Node(path)) as node:
                identity = node.identity()
                name = identity.model.partition(b"\0")[0].decode(errors="replace") if identity else ""
                offered = list(node.formats()) if identity and not name.startswith(PI_NODES) else []
                if not (code := next((code for code in pixel_formats.V4L2 if code in offered), None)):
                    continue
                width, height = WIDTH, HEIGHT
                with suppress(OSError):  # it is busy
                    _, width, height, _ = node.set_format(code, width, height)
        except PermissionError:
            yield permission_error(path)
        except OSError:
            continue
        else:
            device = str(lasting.get(path, path))
            table: dict[str, str | int] = {"kind": "v4l2", "device": device, "width": width, "height": height}
            yield CameraOffer(f"v4l2:{device}", name, f"{path}, {width} x {height} px", table)


def _pi_cameras() -> Iterator[CameraOffer]:
    if find_spec("picamera2") is None:
        return
    try:
        from picamera2 import Picamera2

        cameras = Picamera2.global_camera_info()
    except Exception as error:  # libcamera raises types of its own, and a clash of numpy versions ValueError
        raise PickglassError(f"picamera2 does not load: {error}", "run systemd/install.sh again") from error
    for number, camera in enumerate(cameras):
        if "usb" not in camera.get("Id", ""):  # those are among the video nodes
            name, table = f"Raspberry Pi camera {camera.get('Model', '')}", {"kind": "picamera", "device": number}
            yield CameraOffer(f"picamera:{number}", name, f"port {number}, {WIDTH} x {HEIGHT} px", table)  # type: ignore[arg-type]


def _industrial_cameras() -> Iterator[CameraOffer]:
    from pickglass.devices.cameras import aravis

    for name in aravis.camera_names():
        yield CameraOffer(f"genicam:{name}", name, "GigE or USB3 Vision", {"kind": "genicam", "device": name})


if __name__ == "__main__":
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(find_cameras("industrial" in sys.argv[1:])))
