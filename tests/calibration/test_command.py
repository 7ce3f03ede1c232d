"""The procedure as a user follows it, and a model's move to another station."""

import json
import os
import pty
import subprocess
from functools import cache

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.calibration.profile import load_profile
from pickglass.calibration.target import TARGETS
from pickglass.errors import PickglassError
from pickglass.io.pictures import as_grey
from pickglass.simulation.knit import Fabric, draw_knit, write_knits
from tests.conftest import PICKGLASS
from tests.rigs import line
from tests.rigs.lens import Optics

CAMERA = Optics()


def station_file(folder, camera, top=""):
    return line.station_file(folder, "model.npz", camera=camera, top=top)


def test_the_steps_build_one_profile_through_the_stations_camera(cli, tmp_path):
    station = station_file(tmp_path, 'kind = "folder"\npath = "frames"\nfps = 0', 'calibration = "bench.npz"')
    (tmp_path / "frames").mkdir()
    steps = [
        ("dark", CAMERA.expose(0.0), []),
        ("target", CAMERA.target(printed=0.94), ["--ruler-mm", 94]),
        ("flat", CAMERA.expose(180.0), []),
    ]
    for step, picture, options in steps:
        cv2.imwrite(str(tmp_path / "frames" / "0.png"), picture)
        cli("calibrate", step, station, *options)
    assert load_profile(tmp_path / "bench.npz").mm_per_px == pytest.approx(CAMERA.calibrated().mm_per_px, rel=2e-3)
    shown = cli("calibrate", "show", tmp_path / "bench.npz").stdout
    assert "not measured" not in shown
    assert "hot pixels: 2" in shown

    before = (tmp_path / "bench.npz").read_bytes()
    assert "no target is in view" in cli("calibrate", "target", station, status=1).stderr
    assert (tmp_path / "bench.npz").read_bytes() == before


def test_a_file_that_is_no_profile_is_never_overwritten(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "dark.png"), CAMERA.expose(0.0))
    (tmp_path / "profile.npz").write_text("a model")
    assert "not a Pickglass profile" in cli("calibrate", "dark", "dark.png", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "profile.npz").read_text() == "a model"


def test_the_aid_follows_a_slipping_focus_in_a_pipe_and_draws_on_a_terminal(cli, tmp_path):
    station = station_file(tmp_path, 'kind = "simulated"\nfault = "defocus"\nfault_after = 1')
    lines = cli("calibrate", "focus", station, "--frames", 2).stdout.splitlines()
    shares = [int(line.split("%")[0].split()[-1]) for line in lines if line.startswith("focus")]
    assert shares[0] == 100 > 20 > shares[1]
    assert "\x1b" not in "".join(lines)

    ours, theirs = pty.openpty()
    with (
        os.fdopen(ours, "rb") as screen,
        subprocess.Popen([PICKGLASS, "calibrate", "focus", station], stdout=theirs) as aid,
    ):
        os.close(theirs)
        try:
            assert any("\u2580".encode() in line for line in screen)
        finally:
            aid.terminate()


@cache
def specimen(seed, grade):
    """At 0.1 mm a pixel."""
    return as_grey(draw_knit(seed, grade, Fabric((150, 150, 150), pitch=12, pill_radius=7), size=(800, 640)))


@pytest.mark.slow
def test_a_model_moves_to_a_calibrated_station_of_another_scale_or_is_refused(cli, tmp_path):
    home = Optics(size=(480, 360), mm_per_px=0.14, barrel=0.03, turn=0, vignetting=0.2, hot=())
    away = Optics(size=(720, 540), mm_per_px=0.09, barrel=0.1, turn=0)
    for name, optics, sheet in ("home", home, 1), ("away", away, 0):
        (tmp_path / f"{name}.npz").write_bytes(optics.calibrated(TARGETS[sheet]).pack())
    grades = [1, 2, 3, 4, 5]
    data = write_knits(tmp_path / "data", ((g, home.photograph(specimen(n, g), 0.1)) for n, g in enumerate(grades * 5)))
    cli("train", "pilling", data, "-o", tmp_path / "model.npz", "--profile", tmp_path / "home.npz")

    def inspected(name, optics):
        folder = write_knits(tmp_path / name, ((g, optics.photograph(specimen(100 + g, g), 0.1)) for g in grades))
        done = cli("inspect", tmp_path / "model.npz", folder, "--json", "--profile", tmp_path / f"{name}.npz")
        return [json.loads(line) for line in done.stdout.splitlines()]

    for grade, here, there in zip(grades, inspected("home", home), inspected("away", away), strict=True):
        assert there["verdict"] != "invalid"
        assert abs(there["score"] - here["score"]) < 0.35
        assert abs(there["score"] - grade) < 0.75
        if grade < 3:
            assert np.isclose(there["measures"]["pills_per_cm2"], here["measures"]["pills_per_cm2"], rtol=0.2)

    model = pickglass.load(tmp_path / "model.npz")
    for scale in 0.2, 0.02:
        with pytest.raises(PickglassError, match=rf"other optics: 0\.1\d+ mm per pixel, not {scale}"):
            model.at_scale(scale)
