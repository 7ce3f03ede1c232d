import itertools
import time

import msgspec
import pytest

from pickglass.devices.cameras import Camera, Frame, open_camera
from pickglass.devices.cameras.folder import FolderSettings
from pickglass.devices.lamp import Lamp, LightSettings
from pickglass.errors import PickglassError


class Watcher:
    """A source that records the lamp's pin, and the moment that it is asked for."""

    live, fps, fault = True, 0, None

    def __init__(self, pin):
        self.pin, self.seen = pin, []

    def frame(self, after, timeout):
        self.seen.append((self.pin.state, after))
        if self.fault:
            raise self.fault
        return Frame(None, time.monotonic(), "watcher", skipped=3)

    def close(self):
        pass


def lit(pins, **table):
    watcher = Watcher(pins.pin(18))
    return watcher, Camera(watcher, Lamp(LightSettings(pin=18, **table)))


@pytest.mark.parametrize(
    ("table", "on", "off"),
    [
        ({}, 1, 0),
        ({"active_high": False}, 0, 1),
        ({"level": 0.25}, 0.25, 0),
        ({"level": 0.25, "active_high": False}, 0.75, 1),
    ],
)
def test_a_steady_lamp_is_on_until_the_camera_closes(pins, table, on, off):
    _, camera = lit(pins, **table)
    with camera:
        camera.take()
        assert pins.pin(18).state == on
        assert pins.pin(18).frequency == (2000 if "level" in table else None)
    states = [state for _, state in pins.pin(18).states]
    assert (on, off) in itertools.pairwise(states)


def test_no_frame_is_taken_while_the_lamp_warms_up(pins):
    watcher, camera = lit(pins, warmup=3000)
    with camera:
        assert camera.take(timeout=0.01) is None
        assert "warming up" in str(camera.fault)
        with pytest.raises(PickglassError, match="warming up"):
            camera.take(time.monotonic(), timeout=0.01)
    assert watcher.seen == []


def test_the_first_frame_is_exposed_after_the_warm_up(pins):
    start = time.monotonic()
    watcher, camera = lit(pins, warmup=0.05)
    with camera:
        assert camera.take().time >= watcher.seen[0][1] >= start + 0.05


def test_a_strobe_is_on_only_for_the_frame_and_also_goes_off_after_a_fault(pins):
    watcher, camera = lit(pins, strobe=True, warmup=0.02)
    with camera:
        assert not pins.pin(18).state
        trigger = time.monotonic()
        camera.take(trigger)
        state, after = watcher.seen[0]
        assert state and after >= trigger + 0.02
        assert not pins.pin(18).state
        watcher.fault = PickglassError("unplugged", "plug it in")
        with pytest.raises(PickglassError):
            camera.take()
        assert not pins.pin(18).state


def test_a_camera_that_cannot_open_leaves_the_lamp_off(pins, tmp_path):
    with pytest.raises(PickglassError):
        open_camera(FolderSettings(path="nowhere"), tmp_path, LightSettings(pin=18))
    assert not pins.pin(18).state


def test_a_strobe_cannot_have_a_long_warm_up():
    with pytest.raises(msgspec.ValidationError, match="at most 1 s"):
        msgspec.convert({"pin": 18, "strobe": True, "warmup": 30}, LightSettings)
