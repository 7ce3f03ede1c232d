"""The contract on real drivers, and a real server."""

from contextlib import closing

import pytest

from pickglass.devices.cameras import open_camera
from tests.devices.cameras import contract
from tests.devices.cameras.on_rtsp import Rtsp
from tests.rigs.cameras import with_libcamera, with_vivid
from tests.rigs.debian import need_packages, need_root

pytestmark = pytest.mark.slow


def test_picamera2_on_libcameras_virtual_camera(tmp_path):
    need_root()
    output = with_libcamera(tmp_path / "root", "tests.devices.cameras.on_libcamera")
    assert "seconds to return" in output
    print(output)


def test_v4l2_on_vivid(tmp_path):
    need_root()
    need_packages("qemu-system-x86", "kmod")
    output = with_vivid(tmp_path / "root", "tests.devices.cameras.on_vivid")
    assert "seconds to return" in output
    print(output)


def test_stream_on_an_rtsp_server(tmp_path, capfd):
    need_packages("python3-gi", "gir1.2-gst-rtsp-server-1.0", "gstreamer1.0-plugins-base", "gstreamer1.0-plugins-good")
    with closing(Rtsp(tmp_path)) as bench:
        with open_camera(bench.settings, tmp_path) as camera:
            fault = str(contract.fails(camera))
        contract.check(bench)
    out, err = capfd.readouterr()
    assert "cannot open rtsp://127.0.0.1:" in fault
    assert "hunter2" not in out + err + fault
    print(out)
