"""The cameras that play something back: a folder, a video file and the simulator."""

import hashlib
import threading
import time

import cv2
import msgspec
import numpy as np
import pytest

import pickglass
from pickglass.devices.cameras import CameraSettings, EndOfFrames, open_camera
from pickglass.devices.cameras.folder import FolderSettings
from pickglass.errors import PickglassError
from tests.devices.cameras.contract import patiently


@pytest.fixture
def camera(tmp_path):
    return lambda **table: open_camera(msgspec.convert(table, CameraSettings), tmp_path)


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for name, level in (("c", 30), ("a", 10), ("b", 20)):
        cv2.imwrite(str(tmp_path / "frames" / f"{name}.png"), np.full((16, 16), level, np.uint8))
    return tmp_path / "frames"


def all_of(camera):
    taken = []
    with camera, pytest.raises(EndOfFrames):
        while True:
            taken.append(camera.take())
    return taken


def test_a_folder_plays_in_name_order_and_ends(camera, frames):
    taken = all_of(camera(kind="folder", path="frames", fps=0, loop=False))
    assert [(frame.pixels[0, 0], frame.source, frame.skipped) for frame in taken] == [
        (level, str(frames / f"{name}.png"), 0) for name, level in (("a", 10), ("b", 20), ("c", 30))
    ]
    assert [frame.last for frame in taken] == [False, False, True]


def test_a_triggered_folder_loops_and_ignores_its_pace(camera, frames):
    with camera(kind="folder", path="frames", fps=0.001) as folder:
        assert not folder.live
        assert [folder.take(time.monotonic()).pixels[0, 0] for _ in range(4)] == [10, 20, 30, 10]


def test_a_damaged_or_vanished_file_is_named_and_the_rest_go_on(camera, frames):
    folder = camera(kind="folder", path="frames", fps=0, loop=False)
    (frames / "a.png").write_bytes((frames / "a.png").read_bytes()[:40])
    (frames / "b.png").unlink()
    cut, gone, whole = all_of(folder)
    assert cut.pixels is None and "a.png" in cut.problem
    assert gone.pixels is None and "b.png" in gone.problem
    assert whole.problem is None


def save(path, level):
    cv2.imwrite(str(path), np.full((16, 16), level, np.uint8))


def triggered(folder, timeout=0.3):
    frame = folder.take(time.monotonic(), timeout)
    return frame.problem or frame.pixels[0, 0]


def test_a_trigger_gets_the_picture_that_was_added_or_replaced_and_never_an_old_one(camera, frames):
    with camera(kind="folder", path="frames") as folder:
        assert [triggered(folder) for _ in range(4)] == [10, 20, 30, 10]
        save(frames / "0.png", 40)
        assert triggered(folder) == 40
        with pytest.raises(PickglassError, match="no new picture"):
            triggered(folder, 0)
        save(frames / "b.png", 50)
        assert triggered(folder) == 50


def test_a_half_written_picture_is_waited_for_and_does_not_shift_the_next(camera, frames):
    whole = (frames / "c.png").read_bytes()
    with camera(kind="folder", path="frames", watch=True) as folder:
        (frames / "d.png").write_bytes(whole[:50])
        threading.Timer(0.15, (frames / "d.png").write_bytes, [whole]).start()
        assert triggered(folder, 60) == 30
        (frames / "e.png").write_bytes(whole[:50])
        assert "e.png is cut short" in triggered(folder, 0)
        (frames / "e.png").write_bytes(whole)
        save(frames / "f.png", 60)
        assert triggered(folder) == 60


def test_a_picture_that_is_still_under_a_temporary_name_stops_the_replay(camera, frames):
    with camera(kind="folder", path="frames") as folder:
        assert [triggered(folder) for _ in range(3)] == [10, 20, 30]
        (frames / "d.png.part").touch()
        with pytest.raises(PickglassError, match="no new picture"):
            triggered(folder, 0)


def test_a_free_run_plays_what_was_added(camera, frames):
    folder = camera(kind="folder", path="frames", fps=0, loop=False)
    save(frames / "0.png", 40)
    assert [(frame.pixels[0, 0], frame.last) for frame in all_of(folder)][2:] == [(30, False), (40, True)]


def test_a_free_run_is_no_faster_than_its_fps(camera, frames):
    with camera(kind="folder", path="frames", fps=100) as folder:
        start = time.monotonic()
        assert [folder.take() for _ in range(11)][-1].time - start >= 0.09


def test_a_slow_pace_is_no_fault_and_closing_ends_the_wait(camera, frames):
    folder = camera(kind="folder", path="frames", fps=0.001)
    assert folder.take() is not None
    assert folder.take(timeout=0.01) is None
    threading.Timer(0.01, folder.close).start()
    assert folder.take(timeout=5000) is None


@pytest.mark.parametrize("key", ["path", "url"])
def test_a_video_file_plays_like_a_folder(camera, tmp_path, key):
    writer = cv2.VideoWriter(str(tmp_path / "roll.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 25, (32, 32))
    colours = [[0, 0, 255], [0, 255, 0], [255, 0, 0]]
    for colour in colours:
        writer.write(np.full((32, 32, 3), colour, np.uint8))
    writer.release()
    taken = all_of(camera(kind="stream", fps=0, loop=False, **{key: "roll.avi"}))
    assert [frame.pixels[5, 5].tolist() for frame in taken] == colours
    assert taken[2].source.endswith("roll.avi#3")
    with camera(kind="stream", colour=False, **{key: "roll.avi"}) as looping:
        assert [looping.take().pixels[5, 5] for _ in range(4)] == [76, 150, 29, 76]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"kind": "folder", "path": "nowhere"}, "nowhere is not there"),
        ({"kind": "folder", "path": "."}, "holds no pictures"),
        ({"kind": "stream", "path": "nowhere.avi"}, "nowhere.avi is not there"),
        ({"kind": "stream", "path": "notes.avi"}, "is not a video"),
        ({"kind": "simulated", "fabric": "tweed"}, "no 'tweed'.*jersey"),
    ],
)
def test_what_cannot_be_played_is_named(camera, tmp_path, table, words):
    (tmp_path / "notes.avi").write_text("not a video")
    with pytest.raises(PickglassError, match=words):
        camera(**table)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"kind": "stream"}, "either `url`"),
        ({"kind": "stream", "url": "ftp://camera"}, "must start with rtsp://"),
        ({"kind": "stream", "url": "me:s3cret@camera/main"}, "must start with rtsp://"),
        ({"kind": "v4l2", "fps": 30, "exposure_ms": 50}, "at most 33.33"),
        ({"kind": "folder", "path": ".", "fps": float("nan")}, "fps"),
    ],
)
def test_impossible_settings_are_refused(table, words):
    with pytest.raises(msgspec.ValidationError, match=words):
        msgspec.convert(table, CameraSettings)


@pytest.mark.parametrize("rest", ["me:s3cret@cam:554/a", "me:s3/c@ret@cam:554", "cam:554/a?key=s3", "cam:554/pw=s3"])
def test_a_streams_name_holds_no_password(rest):
    settings = msgspec.convert({"kind": "stream", "url": f"rtsp://{rest}"}, CameraSettings)
    assert settings.address == "rtsp://cam:554"
    assert "s3" not in repr(settings)


def digests(taken):
    return [hashlib.sha256(frame.pixels).digest() for frame in taken]


@pytest.mark.parametrize("fault", [None, "cap"])
def test_the_simulator_never_repeats_a_frame(camera, fault):
    taken = all_of(camera(kind="simulated", width=32, height=32, fps=0, frames=2000, fault=fault))
    assert len(set(digests(taken))) == 2000


def test_a_frozen_simulator_repeats_its_last_frame_until_mended(camera):
    table = {"width": 32, "height": 32, "fps": 0, "frames": 6, "fault_after": 2, "fault_for": 3}
    seen = digests(all_of(camera(kind="simulated", fault="frozen", **table)))
    assert [seen.index(digest) for digest in seen] == [0, 1, 1, 1, 1, 5]


def test_a_simulated_fault_grows(camera):
    table = {"width": 64, "height": 64, "fps": 0, "frames": 8, "grades": [5], "fault_after": 2, "fault_over": 4}
    levels = np.array([frame.pixels.mean() for frame in all_of(camera(kind="simulated", fault="cap", **table))])
    np.testing.assert_allclose(levels / levels[0], [1, 1, 0.75, 0.5, 0.25, 0, 0, 0], atol=0.06)


def test_an_unplugged_simulator_comes_back(camera):
    with camera(kind="simulated", width=32, height=32, fps=0, fault="unplugged", fault_for=1) as simulated:
        with pytest.raises(PickglassError, match="unplugged"):
            simulated.take()
        assert simulated.fault
        assert simulated.take().pixels.shape == (32, 32, 3)
        assert simulated.fault is None


def test_a_model_grades_the_simulated_cloth_and_refuses_its_fault(camera, pilling_model):
    model = pickglass.load(pilling_model)
    taken = all_of(camera(kind="simulated", fps=0, frames=4, grades=[5, 3, 1], fault="defocus", fault_after=3))
    findings = [model.inspect(frame.pixels) for frame in taken]
    assert [finding.grade for finding in findings[:3]] == pytest.approx([5, 3, 1], abs=1)
    assert findings[3].verdict == "invalid"


def test_the_simulator_fills_a_large_frame(camera):
    with camera(kind="simulated", width=1920, height=1080) as simulated:
        assert simulated.take().pixels.shape == (1080, 1920, 3)


def test_the_simulator_shows_woven_cloth_and_parts(camera):
    good, holed = all_of(camera(kind="simulated", scene="weave", labels=["good", "hole"], fps=0, frames=2))
    assert cv2.blur(holed.pixels, (3, 3)).min() < 0.6 * cv2.blur(good.pixels, (3, 3)).min()
    (nut,) = all_of(camera(kind="simulated", scene="parts", labels=["nut"], width=640, height=480, frames=1))
    assert nut.pixels.shape == (480, 640, 3)
    assert nut.pixels[..., 2].max() > 2 * np.median(nut.pixels[..., 2])


def test_a_watched_folder_is_no_fault_while_empty_and_names_a_file_that_was_never_finished(tmp_path, monkeypatch):
    monkeypatch.setattr("pickglass.devices.cameras.folder.ABANDONED_S", 0.2)
    with open_camera(FolderSettings(path=".", watch=True, fps=0), tmp_path) as camera:
        assert camera.take(timeout=0) is None
        (tmp_path / "half.png").write_bytes(cv2.imencode(".png", np.eye(64, dtype=np.uint8))[1].tobytes()[:70])
        assert "half.png is cut short" in patiently(camera).problem
        assert camera.take() is None
