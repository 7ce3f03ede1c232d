"""A line-scan camera's flat field of one line, and its two scales."""

import tomllib

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from pickglass.calibration import line_fields
from pickglass.calibration.profile import LINE_FORMAT, Profile, ProfileCard, load_profile
from pickglass.calibration.target import CELLS, TARGETS
from pickglass.cli.local.calibrate import calibrate
from pickglass.errors import PickglassError
from tests.rigs.line import station_file

WIDTH = 301
SCALES = "[camera.line_scan]\nmm_per_px = 0.1\nmm_per_line = 0.05\nheight = 400"


def run(*arguments):
    done = CliRunner().invoke(calibrate, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("channels", [1, 3])
def test_each_pixel_is_corrected_as_the_formula_says_in_a_picture_of_any_height(tmp_path, channels):
    rng = np.random.default_rng(0)
    black = rng.uniform(3, 9, (WIDTH, channels))
    response = rng.normal(1, 0.03, (WIDTH, channels)) * np.linspace(0.7, 1.1, WIDTH)[:, None]

    def expose(scene, lines):
        return np.rint(scene * response + black + rng.normal(0, 0.5, (lines, WIDTH, channels))).astype(np.uint8)

    for step, level in ("dark", 0), ("flat", 170):
        cv2.imwrite(str(tmp_path / "lines.png"), expose(level, 200))
        shown = run(step, tmp_path / "lines.png", "--line", "-o", tmp_path / "line.npz")
    assert "not measured" not in shown
    profile = load_profile(tmp_path / "line.npz")
    for lines in 1, 16, 75:
        picture = expose(rng.uniform(20, 200, (lines, WIDTH, 1)), lines)
        expected = (picture - black) * np.median(response, axis=0) / response
        assert np.abs(profile.apply(picture) - expected).max() < 1.1
    with pytest.raises(PickglassError, match="not 300x75"):
        profile.apply(picture[:, 1:])
    with pytest.raises(PickglassError, match="is the profile of a line-scan camera"):
        run("flat", tmp_path / "lines.png", "-o", tmp_path / "line.npz")


def test_the_threads_of_cloth_are_not_taken_for_a_flat_field():
    warp = np.tile(150 + 20 * np.sin(np.arange(WIDTH, dtype=np.float32)), (50, 1))[..., None]
    with pytest.raises(PickglassError, match="texture"):
        line_fields.with_white(Profile(ProfileCard(format=LINE_FORMAT, width=WIDTH, height=1)), warp)


def test_the_target_corrects_the_two_scales_that_the_station_file_guessed(tmp_path):
    sheet = TARGETS[0]
    pattern = cv2.convertScaleAbs(sheet.cells(), alpha=170 / 255, beta=30).repeat(12, 0).repeat(12, 1)
    printed = sheet.square_mm / CELLS / 12
    lines = cv2.resize(pattern, None, fx=printed / 0.09, fy=printed / 0.055, interpolation=cv2.INTER_AREA)
    (tmp_path / "blocks").mkdir()
    for number, block in enumerate(np.array_split(np.pad(lines, ((900, 0), (0, 0)), constant_values=200), 9)):
        cv2.imwrite(str(tmp_path / "blocks" / f"{number}.png"), block)
    path = station_file(tmp_path, "model.npz", camera=f'kind = "folder"\npath = "blocks"\nfps = 0\n{SCALES}')
    assert tomllib.loads(run("target", path)) == pytest.approx({"mm_per_px": 0.09, "mm_per_line": 0.055}, rel=0.003)
