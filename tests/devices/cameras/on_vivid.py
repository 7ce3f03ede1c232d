"""The V4L2 camera on the kernel's vivid driver. Runs inside the emulated PC."""

import subprocess
from pathlib import Path

from msgspec.structs import replace

from pickglass.devices.cameras import open_camera
from pickglass.devices.cameras.v4l2 import V4l2Settings
from tests.devices.cameras import contract

PATTERNS = {"red": 7, "blue": 9}


class Vivid:
    """It comes back under another number each time, with its controls as they left the factory."""

    size = 320, 180

    def __init__(self):
        self.number = -1

    @property
    def settings(self):
        """For the node that it has, or will have next."""
        device = self.number + (not Path("/sys/module/vivid").exists())
        return V4l2Settings(device=device, width=320, height=180, fps=10, format="YUYV", gain=77)

    def plug(self):
        self.number += 1
        options = f"vid_cap_nr={self.number}", "n_devs=1", "node_types=0x1", "num_inputs=1", "input_types=0"
        subprocess.run(["busybox", "insmod", "/mnt/vivid.ko", *options], check=True)
        self.node = Path("/dev/vivid")  # hidden until it shows the scene
        Path(f"/dev/video{self.number}").rename(self.node)
        self.control(f"--set-ctrl=osd_text_mode=2,test_pattern={PATTERNS['red']}")
        self.node = self.node.rename(f"/dev/video{self.number}")

    def unplug(self):
        if Path("/sys/module/vivid").exists():
            self.control("--set-ctrl=disconnect=1")
            remove = ["busybox", "rmmod", "vivid"]
            contract.until(lambda: subprocess.run(remove, capture_output=True).returncode == 0, "its node to be closed")

    def show(self, colour):
        self.control(f"--set-ctrl=test_pattern={PATTERNS[colour]}")

    def control(self, option):
        return subprocess.run(["v4l2-ctl", "-d", self.node, option], capture_output=True, text=True, check=True).stdout


def sets_its_controls_again(bench):
    def locked():
        return bench.control("--get-ctrl=gain_automatic,gain").split() == ["gain_automatic:", "0", "gain:", "77"]

    with open_camera(bench.settings, Path()) as camera:
        contract.patiently(camera)
        assert locked()
        bench.unplug()
        contract.fails(camera)
        contract.comes_back(camera, bench)
        assert locked()
        bench.control("--set-ctrl=gain=200")  # another program meddles
        contract.until(locked, "the gain to be set again")


def reads_each_format(bench):
    for code in "BGR3", "RGB3", "YV12", "YU12", "UYVY", "NV12", "NV21", "BA81", "GBRG", "GRBG", "RGGB", "XR24", "AR24":
        with open_camera(replace(bench.settings, format=code), Path()) as camera:
            contract.shows(contract.patiently(camera), "red", bench)
    for code in "GREY", "Y10 ", "Y12 ", "Y16 ":
        with open_camera(replace(bench.settings, format=code, colour=False), Path()) as camera:
            assert 50 < contract.patiently(camera).pixels.mean() < 90, code


def holds_back_flagged_buffers(bench):
    """Taken as a triggered camera, so that every frame is accounted for."""
    with open_camera(replace(bench.settings, external_trigger=True), Path()) as camera:
        for _ in range(3):
            bench.control("--set-ctrl=inject_v4l2_buf_flag_error=1")
            frame = contract.until(
                lambda: (frame := camera.take()) and "incomplete" in str(frame.problem) and frame, "the flagged frame"
            )
            assert (frame.pixels, frame.lost) == (None, 1)


def main():
    bench = Vivid()
    bench.plug()
    sets_its_controls_again(bench)
    settings = bench.settings
    contract.refusal(replace(settings, width=333), "cannot give 333x180 px, and offers ")
    contract.refusal(replace(settings, exposure_ms=5), "cannot set `exposure_ms`")
    contract.refusal(replace(settings, gain=300), "cannot take gain = 300, but 0 to 255 in steps of 1")
    contract.refusal(replace(settings, format="MJPG"), "cannot give the format MJPG, and offers BGR3, RGB3")
    reads_each_format(bench)
    holds_back_flagged_buffers(bench)
    contract.check(bench)


if __name__ == "__main__":
    main()
