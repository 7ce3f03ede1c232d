"""Measures a live camera on a still scene: lost frames, steadiness, and its delay against a flashing lamp."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.devices.cameras import Camera, Frame, line_scan_of, open_camera
from pickglass.devices.lamp import Lamp, LightSettings
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey
from pickglass.station.config.settings import StationFile
from pickglass.station.doctor.diagnosis import Figures, Level, Outcome

FRAMES, FRAMES_S = 100, 20.0  # how many are measured, and the most time that they get
FLASHES, FLASHES_S = 10, 15.0
ANSWER_S = 3.0  # for a switched lamp to show: twice the longest `latency`
SAMPLED_SIDE = 256  # px, about, of the part of a frame's pixels that is measured
# These limits are choices, checked only on simulated cameras.
MOST_FLICKER = 0.02  # the range of the mean level, as a share of it
MOST_BANDING = 0.01  # the change of a band of rows from frame to frame, as a share of its level
MOST_TONE_SHIFT = 2.0  # grey levels
MOST_LOST = 0.01  # of the frames, before it is a fault
LEAST_LAMP_SHARE = 0.2  # of the picture's light, for a flash to be told from the room's
MOST_SHORTFALL = 0.05  # of the lamp's light, in a trigger's frame
BANDS = 16


class Reading(NamedTuple):
    """What is kept of a frame. Levels are grey levels."""

    mean: float
    shadows: float  # the mean of its darkest tenth
    highlights: float
    bands: NDArray[np.float64]  # the mean of each band of rows


class Flash(NamedTuple):
    """Seconds are from the moment at which the lamp was switched on."""

    last_dark_s: float  # when the last frame came that did not show it
    first_lit_s: float
    lit_exposed_by_s: float  # the latest exposure that the driver gives for that frame
    served_by_s: float  # the same, for the frame that a trigger would have got
    served_level: float


class CameraTrial:
    """Checks as in `Checks`. `frames` takes what `brightness` and `tone` look at."""

    def __init__(self, settings: StationFile, base: Path, light: LightSettings | None, figures: Figures) -> None:
        self._settings, self._base, self._light, self._figures = settings, base, light, figures
        self._readings: list[Reading] = []

    def frames(self) -> Outcome:
        """None is lost."""
        lost = skipped = 0
        times = []
        with open_camera(self._settings.camera, self._base, self._light) as camera:
            for frame in _frames(camera, FRAMES_S + (self._light.warmup if self._light else 0)):
                lost, skipped = lost + frame.lost, skipped + frame.skipped
                if frame.pixels is not None:
                    self._readings.append(_reading(frame.pixels))
                    times.append(frame.time)
                if len(times) == FRAMES:
                    break
        self._figures["frames"] = {"taken": len(times), "lost": lost, "skipped": skipped}
        self._figures["frame_times_s"] = [round(moment - times[0], 4) for moment in times]
        if len(times) < 2:
            self._readings.clear()
            return "warning", "too few came to be measured; trigger the camera during the check"
        found = f"{len(times)} at {(len(times) - 1) / (times[-1] - times[0]):.3g} a second, {lost} lost"
        if not lost:
            return "ok", found
        level: Level = "fault" if lost > MOST_LOST * (len(times) + skipped) else "warning"
        return level, f"{found}; check its cable, or lower its size or rate"

    def brightness(self) -> Outcome | None:
        """The level is steady, from frame to frame and from row to row."""
        if not self._readings:
            return None
        means = np.array([reading.mean for reading in self._readings]) + 1
        bands = (np.array([reading.bands for reading in self._readings]) + 1) / means[:, None]
        flicker, banding = np.ptp(means) / means.mean(), float((bands.std(axis=0) / bands.mean(axis=0)).mean())
        self._figures["brightness"] = {"means": (means - 1).round(2).tolist(), "banding": round(banding, 4)}
        found = f"level {means.mean() - 1:.0f} varies by {flicker:.1%}, and bands of rows by {banding:.1%}"
        if flicker <= MOST_FLICKER and banding <= MOST_BANDING:
            return "ok", found
        return "warning", (
            f"{found}; keep the scene still, shut out daylight, and use a lamp on direct current that is not dimmed"
        )

    def tone(self) -> Outcome | None:
        """Shadows and highlights keep their levels, once the light's own changes are divided out."""
        if not self._readings:
            return None
        levels = np.array([reading[:3] for reading in self._readings])
        ends = levels[:, 1:] * (levels[:, 0].mean() + 1) / (levels[:, :1] + 1)
        self._figures["tone"] = {"shadows": ends[:, 0].round(2).tolist(), "highlights": ends[:, 1].round(2).tolist()}
        found = f"shadows and highlights move by {(shift := np.ptp(ends, axis=0).max()):.1f} grey levels"
        if shift <= MOST_TONE_SHIFT:
            return "ok", found
        return "warning", f"{found}; keep the scene still, and switch off the camera's own contrast enhancement"

    def delay(self) -> Outcome | None:
        """A trigger's frame shows what happened after the trigger, and comes within `window_ms`."""
        if not self._readings or line_scan_of(self._settings.camera):
            return None
        if self._light is None:
            return "warning", "not measured, since no lamp can be flashed; give its pin under [light]"
        lit = float(np.mean([reading.mean for reading in self._readings]))
        dark, flashes = self._flash(self._light, lit)
        self._figures["flashes"] = [{key: round(value, 4) for key, value in each._asdict().items()} for each in flashes]
        least, most = max(each.last_dark_s for each in flashes), max(each.first_lit_s for each in flashes)
        served, dimmest = max(each.served_by_s for each in flashes), min(each.served_level for each in flashes)
        found = f"a flash shows after {1000 * least:.0f} to {1000 * most:.0f} ms"
        if dimmest < (dark + lit) / 2:
            return "fault", (
                f"{found}, so a trigger gets a picture from before it; give `latency` = {math.ceil(100 * most) / 100} "
                "under [camera] if it has that key, or `warmup` under [light] if the lamp is slow"
            )
        if min(each.lit_exposed_by_s for each in flashes) < 0:
            return "fault", f"{found}, sooner than its pictures were said to be taken; lower `least_latency`"
        found += f", and a trigger's picture is taken within {1000 * served:.0f} ms"
        if (window := self._settings.trigger.window_ms) and 1000 * served > window:
            return "fault", f"{found}; raise `window_ms`, or `fps`, or narrow the camera's `latency`"
        if (shortfall := (lit - dimmest) / (lit - dark)) > MOST_SHORTFALL:
            return "warning", f"{found}, with {shortfall:.0%} too little light; the lamp is slow, or frames are blended"
        return "ok", found

    def _flash(self, light: LightSettings, lit: float) -> tuple[float, list[Flash]]:
        """The level with the lamp off, and each flash."""
        flashes: list[Flash] = []
        with closing(Lamp(structs.replace(light, strobe=True, warmup=0.0))) as lamp:
            with nullcontext() if light.strobe else lamp.shining():  # the light that it sets itself up in
                camera = open_camera(self._settings.camera, self._base)
            with camera:
                deadline = time.monotonic() + FLASHES_S
                while not flashes or (len(flashes) < FLASHES and time.monotonic() < deadline):
                    dark = _await_dark(camera, lit)
                    time.sleep(np.random.default_rng(len(flashes)).uniform(0, 0.05))  # out of step with the frames
                    with lamp.shining() as on:
                        flashes.append(_watch_flash(camera, on, light.warmup * light.strobe, (dark + lit) / 2))
        return dark, flashes


def _frames(camera: Camera, seconds: float) -> Iterator[Frame]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if frame := camera.take():
            yield frame


def _levels(camera: Camera) -> Iterator[tuple[Frame, float]]:
    return ((frame, _reading(frame.pixels).mean) for frame in _frames(camera, ANSWER_S) if frame.pixels is not None)


def _await_dark(camera: Camera, lit: float) -> float:
    off, before = time.monotonic(), lit
    for frame, level in _levels(camera):
        if frame.time > off and before - MOST_FLICKER * lit < level < (1 - LEAST_LAMP_SHARE) * lit:
            return level
        before = level
    raise PickglassError(
        "the picture does not darken when the lamp is switched off",
        "check the lamp's wire and `active_high`, and shut out other light",
    )


def _watch_flash(camera: Camera, on: float, warmup: float, threshold: float) -> Flash:
    last_dark, first_lit, served = 0.0, None, None
    for frame, level in _levels(camera):
        came = time.monotonic() - on
        if level < threshold:
            last_dark = came
        elif first_lit is None:
            first_lit = came, frame.latest - on
        if served is None and frame.time > on + warmup:
            served = frame.latest - on, level
        if first_lit and served:
            return Flash(last_dark, *first_lit, *served)
    raise PickglassError(f"a flash of the lamp did not show within {ANSWER_S:g} s", "check the lamp, and the camera")


def _reading(pixels: Image) -> Reading:
    step = max(1, max(pixels.shape[:2]) // SAMPLED_SIDE)
    grey = as_grey(np.ascontiguousarray(pixels[::step, ::step]))
    ordered, tenth = np.sort(grey, axis=None), max(1, grey.size // 10)
    bands = np.array([band.mean() for band in np.array_split(grey, min(BANDS, len(grey)))])
    return Reading(float(grey.mean()), float(ordered[:tenth].mean()), float(ordered[-tenth:].mean()), bands)
