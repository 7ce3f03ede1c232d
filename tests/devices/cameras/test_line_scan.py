"""Blocks of lines become frames that leave no line out."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import endurance_line, endurance_line_scan
from pickglass.devices.cameras import EndOfFrames, Frame, open_camera
from pickglass.devices.cameras.line_scan import LineScanSettings, LineScanSource
from pickglass.errors import PickglassError
from pickglass.station.config.settings import read_station_file
from tests.rigs.line import station_file

SCALES = "[camera.line_scan]\nmm_per_px = 0.5\nmm_per_line = 0.25\nheight = 32"


class Blocks:
    """Each line holds its own number, in two pixels."""

    live, fps, fault = False, 0, None

    def __init__(self, lines, are_lost):
        self._blocks = iter(
            Frame(None, 0, "", problem="lost") if is_lost else Frame(numbered(at * lines, lines), 0, "")
            for at, is_lost in enumerate(are_lost)
        )

    def frame(self, after, timeout):
        if (block := next(self._blocks, None)) is None:
            raise EndOfFrames
        return block


def numbered(first, count):
    return np.arange(first, first + count, dtype="<u2").view(np.uint8).reshape(-1, 2)


def placed(source, settings):
    """Each frame, with the line at which a roll would place it."""
    top = 0.0
    while True:
        try:
            frame = source.frame(-math.inf, 60)
        except EndOfFrames:
            return
        top += (frame.skipped + frame.advance) * settings.step_lines
        yield round(top), frame


@given(st.integers(1, 150), st.integers(0, 24), st.lists(st.sampled_from([False] * 7 + [True]), max_size=60))
def test_every_line_of_a_long_enough_run_is_in_a_frame_and_no_frame_spans_a_loss(lines, overlap, are_lost):
    are_lost, settings = [False, *are_lost], LineScanSettings(mm_per_px=1, mm_per_line=1, height=32, overlap=overlap)
    frames = list(placed(LineScanSource(Blocks(lines, are_lost), settings), settings))
    tops = [top for top, frame in frames if not frame.problem]
    for top, frame in frames:
        assert frame.problem or np.array_equal(frame.pixels, numbered(top, 32))
    assert sum(frame.lost for _, frame in frames) == sum(are_lost)
    came = ~np.repeat(are_lost, lines)
    # Whatever is no longer than the overlap, and lies in a run as long as a frame, is whole in some frame.
    for start in (start for start in range(len(came) - 31) if came[start : start + 32].all()):
        for first in start, start + 31 - overlap:
            assert any(top <= first and first + overlap < top + 32 for top in tops)
    assert all(came[top : top + 32].all() for top in tops)
    seen = {line for top in tops for line in range(top, top + 32)}
    assert (len(seen) < len(came)) == any(frame.problem for _, frame in frames)


@pytest.mark.parametrize("mm_per_line", [0.13, 0.5, 0.8])
def test_a_round_spot_is_round_and_in_its_place_at_any_two_scales(mm_per_line):
    along, across = np.ogrid[: round(200 / mm_per_line), :80]
    spot = 255 * (np.hypot((along + 0.5) * mm_per_line - 120, (across + 0.5) * 0.5 - 20) < 8).astype(np.uint8)
    settings, blocks = LineScanSettings(mm_per_px=0.5, mm_per_line=mm_per_line, height=128, overlap=48), Blocks(1, [])
    blocks._blocks = (Frame(block, 0, "") for block in np.array_split(spot, 17))
    frames = placed(LineScanSource(blocks, settings), settings)
    top, frame = max(frames, key=lambda pair: int(pair[1].pixels.sum()))
    _, y, width, height = cv2.boundingRect((frame.pixels > 127).astype(np.uint8))
    assert (width, height) == pytest.approx((32, 32), abs=1)
    assert top * mm_per_line + (y + height / 2) * 0.5 == pytest.approx(120, abs=0.6)


@pytest.mark.parametrize(
    ("names", "lost"), [([0, 1, 2, 5, 6, 7], 2), ([101500, 101502, 101505, 101507, 101510, 101512], 0)]
)
def test_a_missing_number_of_a_recording_is_a_lost_block_and_it_plays_once(tmp_path, names, lost):
    for name in names:
        cv2.imwrite(str(tmp_path / f"block-{name}.png"), np.full((40, 20), 100, np.uint8))
    path = station_file(tmp_path, "model.npz", camera=f'kind = "folder"\npath = "."\nfps = 0\n{SCALES}')
    settings = read_station_file(path).camera
    with open_camera(settings, tmp_path) as camera:
        frames = list(placed(camera._source, settings.line_scan))
    assert sum(frame.lost for _, frame in frames) == lost
    assert frames[-1][0] + 64 == 40 * (len(names) + lost)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ("[roll]\nwidth_mm = 100\nspeed_m_per_min = 3", "the lines of a line-scan camera give the position"),
        ('[roll]\nwidth_mm = 100\ndirection = "left"', "the lines of a line-scan camera give the position"),
        ("[roll]\nwidth_mm = 100\nmm_per_px = 0.3", "remove `direction`, `mm_per_px`"),
        ('[trigger]\nkind = "request"', "a line-scan camera runs free"),
    ],
)
def test_what_does_not_go_with_a_line_scan_camera_is_named(tmp_path, tables, words):
    with pytest.raises(PickglassError, match=words):
        read_station_file(station_file(tmp_path, "model.npz", tables, camera=f'kind = "genicam"\n{SCALES}'))


@pytest.mark.slow
def test_defects_on_joins_are_found_once_and_a_lost_block_is_uninspected(tmp_path):
    model = endurance_line.defects_model(tmp_path)
    flaws, (whole, *items) = endurance_line_scan.roll(10, tmp_path, model, seed=1, lost_blocks=[19])
    defects = [item for item in items if item["item"] == "defect"]
    assert len(defects) == 10
    assert endurance_line.misplacement(flaws, defects)[0] <= 10
    assert [(float(item["from_m"]), float(item["to_m"])) for item in items if item not in defects] == [(1.9, 2.0)]
    assert "100 mm in 1 place not inspected" in whole["why"]
