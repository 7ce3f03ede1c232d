"""Calibration against a simulated camera whose faults are known."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from pickglass.calibration import aid, fields, lens
from pickglass.calibration.profile import Profile, ProfileCard
from pickglass.calibration.target import TARGETS, find_target
from pickglass.errors import PickglassError
from pickglass.io.pictures import as_grey
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import draw_knit
from tests.rigs.lens import Optics

FOLDER = Path(__file__).parents[2] / "calibration"
CAMERA = Optics()
EMPTY = Profile(ProfileCard(width=640, height=480))


def fitted(picture):
    return lens.with_lens(Profile(ProfileCard(width=picture.shape[1], height=len(picture))), *find_target(picture)[1:])


def worst_length_error(optics, profile):
    """In mm, between dots at known places all over the view, as the corrected picture shows them."""
    places = optics.on_stage[np.ix_(*(np.linspace(0.14 * n, 0.86 * n, 5).astype(int) for n in optics.size[::-1]))]
    distance = np.min([abs(optics.on_stage - place) for place in places.ravel()], axis=0)
    picture = profile.apply(optics.expose(180 * np.exp(-((distance / optics.mm_per_px / 4) ** 2))))
    count, labels = cv2.connectedComponents((picture > 60).view(np.uint8))
    assert count == 26
    y, x = np.indices(picture.shape)
    weights = (picture - 60.0).ravel()
    sums = [np.bincount(labels.ravel(), weights * along)[1:] for along in (x.ravel(), y.ravel(), 1)]
    seen = (sums[0] + 1j * sums[1]) / sums[2] * profile.mm_per_px
    lengths = [np.sort(abs(points[:, None] - points).ravel()) for points in (seen, places.ravel())]
    return abs(lengths[0] - lengths[1]).max()


@pytest.mark.parametrize(
    ("optics", "sheet"),
    [
        (CAMERA, 0),
        (Optics(barrel=-0.06, tilt=-0.04, turn=130), 0),
        (Optics(mm_per_px=0.17, barrel=0.12, turn=-93), 1),
        (Optics(size=(801, 451), mm_per_px=0.28, turn=2), 2),
    ],
)
def test_lengths_are_true_all_over_the_view(optics, sheet):
    profile = optics.calibrated(TARGETS[sheet])
    assert worst_length_error(optics, profile) < 0.6 * optics.mm_per_px
    assert worst_length_error(optics, profile.with_arrays(across=None, down=None)) > 5 * optics.mm_per_px


def test_a_true_lens_gives_its_scale_and_is_not_resampled():
    fit = fitted(Optics(barrel=0, tilt=0).target())
    assert fit.profile.mm_per_px == pytest.approx(0.08, rel=5e-4)
    assert "across" not in fit.profile.arrays


def test_a_small_target_gives_the_scale_only():
    picture = Optics(barrel=0, tilt=0).target()
    picture[:, 260:] = 200
    fit = fitted(picture)
    assert fit.coverage < lens.LEAST_COVERAGE
    assert fit.profile.mm_per_px == pytest.approx(0.08, rel=2e-3)


def test_paper_comes_out_even_to_the_very_edge_and_hot_pixels_are_gone():
    profile, paper = CAMERA.calibrated(), CAMERA.expose(110.0, seed=9)
    assert paper.max() - paper.min() > 100
    even = profile.apply(paper)
    assert np.ptp(cv2.blur(even.astype(np.float32), (9, 9))) < 3
    assert np.ptp(even) < 20
    assert profile.apply(CAMERA.expose(0.0, seed=9)).mean() < 1
    assert profile.arrays["hot"].tolist() == [[0, 0], [100, 200]]


def test_a_colour_cast_is_evened_and_the_colour_kept():
    across = np.linspace(-1, 1, 640)[None, :, None] * np.ones((480, 1, 1))
    paper = np.uint8([120, 160, 190] * (1 + across * [0.2, 0, -0.1]))
    even = fields.with_white(EMPTY, fields.mean_of([paper])).apply(paper)
    assert abs(even - np.array([120, 160, 190])).max() <= 2


def marked(picture):
    return cv2.circle(picture, (300, 200), 12, (60,), -1)


@pytest.mark.parametrize(
    ("step", "picture", "cause"),
    [
        (fields.with_dark, lambda: CAMERA.expose(100.0), "not dark"),
        (fields.with_dark, lambda: np.uint8(60 * (np.random.default_rng(0).random((480, 640)) < 0.1)), "glow"),
        (fields.with_white, lambda: CAMERA.expose(0.0), "too dark"),
        (fields.with_white, lambda: CAMERA.expose(270.0), "overexposed"),
        (fields.with_white, CAMERA.target, "texture"),
        (fields.with_white, lambda: draw_knit(0, 5, size=(640, 480)), "texture"),
        (fields.with_white, lambda: marked(CAMERA.expose(180.0)), "a mark"),
        (fields.with_white, lambda: Optics(vignetting=0.7).expose(180.0), "darkest place"),
        (fields.with_white, lambda: CAMERA.expose(180.0)[:400], "640x480 px, not 640x400"),
    ],
)
def test_a_wrong_view_is_refused(step, picture, cause):
    with pytest.raises(PickglassError, match=cause):
        step(EMPTY, fields.mean_of([picture()]))


def test_a_missing_buckled_or_slanted_target_is_refused():
    y, x = np.indices((480, 640), np.float32)
    buckled = cv2.remap(CAMERA.target(), x + 5 * np.sin(x / 40), y, cv2.INTER_LINEAR)
    slanted = Optics(tilt=0.25, mm_per_px=0.06).target()
    for picture, cause in (CAMERA.expose(180.0), "no target"), (buckled, "flat"), (slanted, "too distorted"):
        with pytest.raises(PickglassError, match=cause):
            fitted(picture)


@pytest.mark.parametrize("sheet", TARGETS, ids=lambda sheet: f"{sheet.square_mm}mm")
def test_the_shipped_targets_print_at_their_true_size(sheet, need):
    dpi = 900 // sheet.square_mm
    pdf = FOLDER / f"target-{sheet.square_mm}mm.pdf"
    page = subprocess.run([need("pdftoppm", "poppler-utils"), "-gray", "-r", str(dpi), pdf], capture_output=True)
    found, on_target, in_picture = find_target(cv2.imdecode(np.frombuffer(page.stdout, np.uint8), cv2.IMREAD_GRAYSCALE))
    assert found == sheet
    assert len(on_target) == (sheet.columns - 1) * (sheet.rows - 1)
    assert np.std(on_target, 0) / np.std(in_picture, 0) == pytest.approx(25.4 / dpi, rel=5e-4)


@pytest.mark.slow
def test_the_shipped_targets_are_what_the_script_draws(need, tmp_path):
    subprocess.run([sys.executable, FOLDER / "make_targets.py", tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == len(TARGETS)
    for drawn in tmp_path.iterdir():
        command = [need("pdftoppm", "poppler-utils"), "-gray", "-r", "100", "-H", "750"]  # all but the lettering
        assert subprocess.check_output([*command, drawn]) == subprocess.check_output([*command, FOLDER / drawn.name])


def test_the_focus_reading_falls_with_every_step_of_blur_whatever_the_light():
    cloth = as_grey(draw_knit(0, 4))
    readings = [aid.measure(spoil(cloth, "defocus", px / 12)).focus[0] for px in (0, 1, 2, 3, 5, 8, 12)]
    assert readings == sorted(readings, reverse=True)
    assert aid.measure(cloth // 2).focus[0] == pytest.approx(aid.measure(cloth).focus[0], rel=0.06)


def test_following_the_exposure_advice_makes_it_good():
    def light(image):
        reading = aid.measure(image)
        return aid.advice(reading, reading.focus)[-1]

    dim = draw_knit(0, 4) // 3
    assert light(cv2.convertScaleAbs(dim, alpha=float(light(dim).split("by ")[1]))).endswith("good")
    assert "clipped" in light(cv2.convertScaleAbs(dim, alpha=6))
    assert "uncap" in light(dim * 0)
