"""The contract on real drivers, and a real server."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pickglass.devices.cameras import open_camera
from tests.devices.cameras import contract
from tests.devices.cameras.on_rtsp import Rtsp
from tests.rigs.cameras import with_libcamera, with_vivid
from tests.rigs.debian import in_own_network, need_packages, need_root, run, site

pytestmark = pytest.mark.slow

RTSP_SERVER = "python3-gi", "gir1.2-gst-rtsp-server-1.0", "gstreamer1.0-plugins-base", "gstreamer1.0-plugins-good"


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
    need_packages(*RTSP_SERVER)
    with closing(Rtsp(tmp_path)) as bench:
        with open_camera(bench.settings, tmp_path) as camera:
            fault = str(contract.fails(camera))
        contract.check(bench)
    out, err = capfd.readouterr()
    assert "cannot open rtsp://127.0.0.1:" in fault
    assert "hunter2" not in out + err + fault
    print(out)


def test_streams_on_the_opencv_of_raspberry_pi_os_12():
    need_packages(*RTSP_SERVER)
    old = site("3.11", "x86_64", "numpy==1.24.2", "opencv-python-headless==4.11.0.86")
    tests = "-k", "rtsp_server or video_file or cannot_be_played", Path(__file__).parent
    if sys.version_info[:2] != (3, 11):
        pytest.skip("numpy 1.24 has no wheels for a later Python than 3.11")
    run(sys.executable, "-m", "pytest", *tests, env=os.environ | {"PYTHONPATH": str(old)})


def on_aravis(*arguments):
    need_packages("libaravis-0.8-0")
    return in_own_network("-m", "tests.devices.cameras.on_aravis", *arguments)


def test_genicam_on_aravis_with_packet_loss():
    assert "seconds to return" in on_aravis("the_contract")


@pytest.mark.parametrize("check", ["formats_and_settings", "triggers", "line_scan"])
def test_genicam_does_all_that_it_offers(check):
    assert on_aravis(check) == "done\n"


def test_genicam_gives_no_damaged_frame_and_counts_every_lost_one():
    figures = json.loads(on_aravis("losses", 400, 1).splitlines()[0])
    assert (figures["damaged"], figures["counted"]) == (0, figures["not given"])
    assert figures["of them lost"] >= 3
