"""What every real camera must do. It also runs inside the rigs, where there is no pytest.

A bench has `settings`, `plug()` and `unplug()`, and `show(colour)` if it can change its scene, which starts red.
"""

import threading
import time
from pathlib import Path

import numpy as np

from pickglass.devices.cameras import open_camera
from pickglass.devices.cameras.live import STALE
from pickglass.errors import PickglassError

PATIENCE = 120  # s
COLOURS = {"red": (0, 0, 255), "blue": (255, 0, 0)}  # BGR
GREYS = {"red": 76, "blue": 29}


def check(bench):
    """Prints, and gives, the seconds from each return of the camera to its next frame."""
    bench.unplug()
    with open_camera(bench.settings, Path()) as camera:
        assert camera.live
        fails(camera)
        returns = [comes_back(camera, bench)]
        gives_only_frames_exposed_after_a_trigger(camera, bench)
        gives_a_slow_station_the_newest_frame(camera)
        held = resources()
        for _ in range(2):
            bench.unplug()
            fails(camera)
            returns.append(comes_back(camera, bench))
        until(lambda: all(now <= before for now, before in zip(resources(), held, strict=True)), "nothing to leak")
    until(lambda: "camera" not in [thread.name for thread in threading.enumerate()], "the camera's thread to end")
    with open_camera(bench.settings, Path()) as camera:  # closing gave it back
        shows(patiently(camera), "red", bench)
    print("seconds to return:", *(f"{seconds:.2f}" for seconds in returns), flush=True)
    return returns


def comes_back(camera, bench):
    bench.plug()
    start = time.monotonic()
    frame = patiently(camera)
    seconds = time.monotonic() - start
    shows(frame, "red", bench)
    until(lambda: camera.fault is None, "the fault to clear")
    return seconds


def gives_only_frames_exposed_after_a_trigger(camera, bench):
    frames = []
    for colour in ("blue", "red") * 2 if hasattr(bench, "show") else ("red",) * 4:
        time.sleep(0.4)  # an idle line, while old frames fill every buffer
        if hasattr(bench, "show"):
            bench.show(colour)
        trigger = time.monotonic()
        frames.append((patiently(camera, trigger), colour))
        assert trigger < frames[-1][0].time < frames[-1][0].latest < time.monotonic()
        assert frames[-1][0].skipped == 0
    for frame, colour in frames:  # only now, so that a buffer which the driver reused would show
        shows(frame, colour, bench)


def gives_a_slow_station_the_newest_frame(camera):
    def skips():
        before = patiently(camera)
        time.sleep(2)
        asked = time.monotonic()
        frame = patiently(camera)
        assert frame.time > max(before.time, asked - STALE - 0.8)  # less the exposure, or a stream's latency
        return frame.skipped >= 2

    until(skips, "skipped frames to be counted")


def fails(camera):
    def failure():
        try:
            camera.take()
        except PickglassError as error:
            return camera.fault and error

    error = until(failure, "the camera to fail")
    assert error.cause and error.remedy
    return error


def shows(frame, colour, bench):
    expected = COLOURS[colour] if bench.settings.colour else GREYS[colour]
    assert frame.pixels.shape == (*bench.size[::-1], *np.shape(expected)), frame.pixels.shape
    assert frame.pixels.dtype == np.uint8 and frame.pixels.flags.c_contiguous
    assert np.abs(frame.pixels.astype(int) - expected).max() <= 6, (colour, frame.pixels[0, 0], frame.pixels[-1, -1])
    assert frame.source and frame.problem is None


def patiently(camera, after=None):
    """A loaded machine can time a camera out."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if frame := camera.take(after):
                return frame
        except PickglassError:
            if time.monotonic() > deadline:
                raise


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def refusal(settings, words):
    """Waits for the camera to report a fault with these words, and sees that it gives no frame."""
    with open_camera(settings, Path()) as camera:
        until(lambda: words in str(camera.fault), f"a fault that says {words!r}")
        try:
            frame = camera.take(timeout=0.2)
        except PickglassError:
            return
    raise AssertionError(f"it gave {frame}")


def resources():
    return len(list(Path("/proc/self/fd").iterdir())), threading.active_count()
