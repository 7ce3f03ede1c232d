"""How soon a camera that returns gives a frame again, on each real rig, and what a lossy one gives. Needs root."""

import json
import re
import tempfile
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from benchmarks.harness import header, row
from tests.devices.cameras import contract
from tests.devices.cameras.on_rtsp import Rtsp
from tests.rigs.cameras import with_libcamera, with_vivid
from tests.rigs.debian import in_own_network, need_root

ON_ARAVIS = "tests.devices.cameras.on_aravis"


def on_rtsp(place):
    place.mkdir()
    with closing(Rtsp(place)) as bench, redirect_stdout(StringIO()) as output:
        contract.check(bench)
    return output.getvalue()


def main():
    try:
        need_root()
    except pytest.skip.Exception as reason:
        return print(f"skipped: {reason}")
    rigs = {
        "picamera, libcamera's virtual camera": lambda at: with_libcamera(at, "tests.devices.cameras.on_libcamera"),
        "v4l2, vivid in an emulated PC": lambda at: with_vivid(at, "tests.devices.cameras.on_vivid"),
        "stream, GStreamer's RTSP server": on_rtsp,
        "genicam, Aravis's fake GigE camera": lambda at: in_own_network("-m", ON_ARAVIS, "the_contract"),
    }
    header("camera", "slowest of three returns", "target")
    for name, rig in rigs.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = re.search("seconds to return: (.*)", rig(Path(folder, "rig")))[1].split()
        row(name, f"{max(map(float, seconds)):.1f} s", "5 s")
    figures = json.loads(in_own_network("-m", ON_ARAVIS, "losses", 10_000, 5).splitlines()[0])
    header("GigE frames, with packet loss and 5 disconnections", *figures)
    row("", *figures.values())
