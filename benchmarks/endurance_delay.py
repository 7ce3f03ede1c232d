"""Parts pass a sensor and a camera whose delay is unknown within its stated bounds. Whose picture does each get?"""

import heapq
import logging
import math
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from gpiozero import Device
from gpiozero.pins.mock import MockFactory

from benchmarks.endurance_line import pickglass
from benchmarks.harness import header, row
from pickglass.devices.cameras.live import RawFrame
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.station.inspection.loop import InspectionLoop
from tests.rigs.line import Contact, LaggingCamera, journalled, running, station_file

LATENCY_S, WINDOW_S, PERIOD_S = 0.06, 0.1, 0.005
GAPS_S = 0.03, 0.2  # between two parts


class DelayingCamera(LaggingCamera):
    """Each frame takes anything up to LATENCY_S to arrive. Like a network camera, it tells only when it came."""

    def _raw_frames(self):
        rng, on_the_way, delay = np.random.default_rng(0), [], 0.0
        while True:
            delay = float(np.clip(delay + rng.normal(0, LATENCY_S / 8), 0, LATENCY_S))
            self.exposed.append(time.monotonic())
            heapq.heappush(on_the_way, (self.exposed[-1] + delay, len(self.exposed) - 1))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                came, number = heapq.heappop(on_the_way)
                yield RawFrame(came - LATENCY_S, came, lambda number=number: self._stamped(number))
            time.sleep(PERIOD_S)


def triggers(count, folder, model, picture, pins):
    """The results; those with a verdict; of them, those from another part's picture; and late pictures refused."""
    camera, came, submit = DelayingCamera(picture), [], InspectionLoop.submit
    tables = f'[trigger]\nkind = "gpio"\npin = 17\nwindow_ms = {1000 * WINDOW_S}'
    with (
        mock.patch.object(InspectionLoop, "submit", lambda loop, each: came.append(each.at) or submit(loop, each)),
        camera.watching() as source,
        running(station_file(folder, model, tables), source) as station,
    ):
        camera.judged.clear()  # the model's self-test
        contact = Contact(pins.pin(17))
        for gap in np.random.default_rng(1).uniform(*GAPS_S, count):
            contact.close()
            contact.open()
            time.sleep(gap)
        results = journalled(station, count)
    pictured = [result for result in results if result.views]
    verdicts = wrong = refused = 0
    for result, exposed in zip(pictured, camera.judged, strict=True):
        start, next_part = [*came, math.inf][result.trigger_number - 1 :][:2]
        is_its_own, has_verdict = start < exposed < min(next_part, start + WINDOW_S), result.verdict != "invalid"
        verdicts += has_verdict
        wrong += has_verdict and not is_its_own
        refused += not (has_verdict or is_its_own)
    return len(results), verdicts, wrong, refused


def main():
    logging.disable(logging.WARNING)  # the broker is down on purpose
    Device.pin_factory = pins = MockFactory()
    with tempfile.TemporaryDirectory() as scratch:
        folder, grades = Path(scratch), [1, 2, 3, 4, 5] * 4
        knits = write_knits(folder / "knit", ((grade, draw_knit(seed, grade)) for seed, grade in enumerate(grades)))
        pickglass("train", "pilling", knits, "-o", folder / "knit.npz")
        header("triggers", "results", "with a verdict", "of them, from another part's picture", "such pictures refused")
        row(1000, *triggers(1000, folder, folder / "knit.npz", draw_knit(700, 5), pins))
