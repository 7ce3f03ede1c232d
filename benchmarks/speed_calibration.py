"""Applying a profile beside OpenCV with ready tables, the memory that each holds, and the drift watch's cost."""

import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import cycle
from types import SimpleNamespace

import cv2
import numpy as np

from benchmarks.harness import duration, header, race, row, versus
from pickglass.calibration.target import TARGETS
from pickglass.finding import Finding
from pickglass.inspection import gate
from pickglass.io.pictures import as_grey
from pickglass.simulation.knit import draw_knit
from pickglass.station.health.drift import DriftMonitor, FrozenFrameDetector
from pickglass.training.gate_limits import fit_gate
from tests.rigs.lens import Optics

SIZE = (1920, 1080)


def main():
    whole = Optics(SIZE).calibrated(TARGETS[1])
    colour = np.tile(draw_knit(0, 3, size=(480, 360)), (3, 4, 1))
    camera = np.array([[1100.0, 0, 960], [0, 1100, 540], [0, 0, 1]])
    maps = cv2.initUndistortRectifyMap(camera, np.array([-0.08, 0, 0, 0]), None, camera, SIZE, cv2.CV_16SC2)

    header("profile, 1920x1080", "ours", "OpenCV", "ratio", "target")
    for kind, image in ("grey", as_grey(colour)), ("BGR", colour):
        dark, gain = np.full_like(image, 6), np.full_like(image, 70)

        def levelled(image=image, dark=dark, gain=gain):
            return cv2.multiply(cv2.subtract(image, dark), gain, scale=1 / 64)

        fields = whole.with_arrays(across=None, down=None)
        versus(f"dark and flat field, {kind}", partial(fields.apply, image), levelled, "2x")
        versus(f"and the lens, {kind}", partial(whole.apply, image), lambda: cv2.remap(levelled(), *maps, 1), "2x")

    tracemalloc.start()
    fresh = replace(whole)
    fresh.apply(colour)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    header("memory, BGR", "held", "while applying, the result included")
    row("profile", f"{held / 1e6:.1f} MB", f"{peak / 1e6:.1f} MB")

    health = gate.measure(colour, None)
    drift = DriftMonitor(SimpleNamespace(card=SimpleNamespace(gate=fit_gate([health], gate.ALL_CHECKS))))
    finding, frames = Finding(verdict="pass", health=health), cycle([colour, colour[::-1].copy()])
    header("a frame, 1920x1080 BGR", "drift", "frozen picture")
    row(
        "",
        *map(
            duration, race(lambda: drift.observe(next(frames), finding), partial(FrozenFrameDetector().frozen, colour))
        ),
    )
