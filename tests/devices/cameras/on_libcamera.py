"""The Pi camera on picamera2 itself and libcamera's virtual camera, which has no controls and gives no RGB."""

# ruff: noqa: E402

import mmap
import os
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import cv2
import numpy as np
from msgspec.structs import replace

from pickglass.devices.cameras.picamera import PicameraSettings, PiDevice
from tests.devices.cameras import contract

sys.modules["pykms"] = MagicMock()  # picamera2 imports it for a preview window, and Debian lacks it

import libcamera
from picamera2 import picamera2
from picamera2.allocators.allocator import Allocator

WIDTH, HEIGHT = 640, 480
CAMERA = f"""%YAML 1.1
---
"Virtual0":
  supported_formats:
  - width: {WIDTH}
    height: {HEIGHT}
    frame_rates: [30]
  frames:
    path: "/opt/red.jpg"
  model: "rig"
"""


class MemoryAllocator(Allocator):
    """In place of dma-buf, which the host's kernel need not have."""

    def __init__(self):
        self.frames, self.maps = {}, {}
        self.sync = lambda allocator, frame, write: nullcontext(allocator.maps[frame])

    def allocate(self, configuration, use_case):
        for stream in configuration:
            luma = stream.stride * stream.size.height
            self.frames[stream.stream] = [self.new_frame(luma) for _ in range(stream.buffer_count)]

    def new_frame(self, luma):
        descriptor = os.memfd_create("frame")
        os.ftruncate(descriptor, luma * 3 // 2)
        planes = [libcamera.FrameBuffer.Plane() for _ in "YUV"]
        for plane, extent in zip(planes, [(0, luma), (luma, luma // 4), (luma * 5 // 4, luma // 4)], strict=True):
            plane.fd, (plane.offset, plane.length) = descriptor, extent
        frame = libcamera.FrameBuffer(planes)
        self.maps[frame] = mmap.mmap(descriptor, luma * 3 // 2)
        os.close(descriptor)
        return frame

    def buffers(self, stream):
        return self.frames[stream]


class Virtual:
    """A loose cable, as Python sees it on a Pi: the requests stop coming back until the camera is opened again."""

    size = WIDTH, HEIGHT
    settings = PicameraSettings(width=WIDTH, height=HEIGHT, colour=False)
    plugged = True

    def __init__(self):
        start = picamera2.Picamera2.start

        def start_on_this_cable(camera):
            camera.pre_callback = lambda request: self.plugged or request.acquire()
            if self.plugged:
                start(camera)

        picamera2.Picamera2.start = start_on_this_cable

    def plug(self):
        self.plugged = True

    def unplug(self):
        self.plugged = False


def restarts_the_manager_for_a_tuning(description):
    """The virtual camera has no tuning, but its description is read at the same moment."""
    device = PiDevice(picamera2.Picamera2, Virtual.settings)
    assert picamera2.Picamera2.global_camera_info()[0]["Model"] == "rig"
    description.write_text(CAMERA.replace('"rig"', '"tuned"'))
    assert picamera2.Picamera2.global_camera_info()[0]["Model"] == "rig"
    device._tuning = {"version": 2.0, "algorithms": []}
    with closing(device._acquire()) as camera:
        assert camera.camera_properties["Model"] == "tuned"


def main():
    cv2.imwrite("/opt/red.jpg", np.full((HEIGHT, WIDTH, 3), contract.COLOURS["red"], np.uint8))
    folder = Path("/usr/share/libcamera/pipeline/virtual")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "virtual.yaml").write_text(CAMERA)
    picamera2.DmaAllocator = MemoryAllocator
    picamera2.Picamera2._get_raw_modes = lambda self: [{"format": "NV12", "size": (WIDTH, HEIGHT)}]  # it has none

    restarts_the_manager_for_a_tuning(folder / "virtual.yaml")
    bench = Virtual()
    contract.refusal(replace(bench.settings, colour=True), "gives NV12, not RGB888")
    contract.refusal(replace(bench.settings, exposure_ms=5), "cannot set `exposure_ms`")
    contract.refusal(replace(bench.settings, device=3), "Pi camera 3 is not there")
    contract.check(bench)


if __name__ == "__main__":
    main()
