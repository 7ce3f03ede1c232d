"""Triggers, the time to the outputs, and a roll, through a real station. Pins, camera and cloth are simulated."""

import csv
import logging
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from gpiozero import Device
from gpiozero.pins.mock import MockFactory
from pymodbus.client import ModbusTcpClient

from benchmarks.harness import header, row
from pickglass.devices.cameras import EndOfFrames, Frame
from pickglass.inspection.model import Model
from pickglass.io.data_folders import add_picture
from pickglass.simulation.knit import draw_knit, write_knits
from tests.rigs.broker import Mosquitto, free_port, wait_until
from tests.rigs.cloth import INCH, YARD, journey, known_points, painted, scattered
from tests.rigs.line import Contact, LaggingCamera, Wheel, journalled, running, station_file

MALFORMED = (b"", b"{", b"[1]", b'{"context": 7}', b'{"contxt": {}}', b"\xff\xfe")
SHAPE, MM_PER_PX = (360, 640), 0.5  # of the roll's pictures
WIDTH_MM, VIEW_MM = SHAPE[1] * MM_PER_PX, SHAPE[0] * MM_PER_PX


def pickglass(*arguments):
    subprocess.run([sys.executable, "-m", "pickglass", *map(str, arguments)], check=True, capture_output=True)


@contextmanager
def _sender(kind, pins, broker, port):
    """Gives send(number): one trigger, with the noise that its kind suffers from."""
    if kind == "gpio":
        contact = Contact(pins.pin(17))
        yield lambda number: (contact.close(bounces=number % 4), contact.open(bounces=number % 3))
    elif kind == "modbus":
        with ModbusTcpClient("127.0.0.1", port=port, timeout=60, retries=0) as plc:

            def send(number):
                for level in [True] * (1 + number % 3) + [False] * (1 + number % 2):
                    assert not plc.write_coil(0, level).isError()
                if number % 5 == 0:
                    assert plc.write_coil(1, True).isError()

            yield send
    else:
        client = broker.listen("pickglass/line-1/available")
        wait_until(lambda: b"online" in client.payloads["pickglass/line-1/available"], "the station")

        def send(number):
            for _ in range(1 + (number % 3 == 0)):
                client.publish("pickglass/line-1/request/trigger", {"transaction": f"t-{number}"})
            if number % 5 == 0:
                client.publish("pickglass/line-1/request/trigger", MALFORMED[number // 5 % len(MALFORMED)])

        yield send


def triggers(kind, count, folder, model, pins, broker):
    """How many results there are, how many are `invalid`, and how many pictures were exposed before their trigger."""
    port, camera, sent = free_port(), LaggingCamera(draw_knit(500, 5, size=(128, 128))), []
    more = {"gpio": "pin = 17", "modbus": f'[modbus]\nhost = "127.0.0.1"\nport = {port}'}.get(kind, "")
    path = station_file(folder, model, f'[trigger]\nkind = "{kind}"\n{more}', broker.url)
    published = broker.listen("pickglass/line-1/result")
    with camera.watching() as source, running(path, source) as station, _sender(kind, pins, broker, port) as send:
        for number in range(count):
            sent.append(time.monotonic())
            send(number)
            if number % 10:  # every tenth has the next on its heels
                wait_until(lambda: station.counters.results >= len(sent), "a result")
        published.json("pickglass/line-1/result", count)
    results = journalled(station)
    assert [result.trigger_number for result in results] == list(range(1, len(results) + 1))
    pictured = [at for at, result in zip(sent, results, strict=False) if result.views]
    stale = sum(exposed <= at for at, exposed in zip(pictured, camera.judged, strict=True))
    return len(results), sum(result.verdict == "invalid" for result in results), stale


class _Studio:
    """Full HD colour frames, ready at once."""

    live, fps, fault = True, 0, None

    def __init__(self):
        tiles = [draw_knit(600 + number, grade) for number, grade in enumerate((5, 2, 4, 5))]
        self._pictures = [cv2.copyMakeBorder(tile, 0, 792, 0, 1632, cv2.BORDER_REFLECT) for tile in tiles]
        self._rng = np.random.default_rng(0)
        self.handed = []  # wall and CPU time

    def frame(self, after, timeout):
        pixels = self._pictures[len(self.handed) % len(self._pictures)].copy()
        pixels[..., 0] += self._rng.integers(0, 2, pixels.shape[1], np.uint8)  # or it would count as frozen
        cpu = time.thread_time()  # first: on a busy machine this call gives the core away
        self.handed.append((time.monotonic(), cpu))
        return Frame(pixels, self.handed[-1][0], "studio")

    def close(self):
        pass


def output_lag(count, folder, model, pins):
    """For each part, the wall and CPU seconds of its inspection, and from frame in hand to pin. The broker is down."""
    camera, inspections, raised, inspect = _Studio(), [], [], Model.inspect

    def timed(model, image):
        start = time.monotonic(), time.thread_time()
        finding = inspect(model, image)
        cpu = time.thread_time() - start[1]
        inspections.append((time.monotonic() - start[0], cpu))
        return finding

    def watch(pin):
        change = pin._change_state

        def changed(level):
            if level:
                raised.append((time.monotonic(), time.thread_time()))
            return change(level)

        return mock.patch.object(pin, "_change_state", changed)

    tables = '[trigger]\nkind = "gpio"\npin = 17\n'
    tables += "[outputs]\npass_pin = 23\nreject_pin = 24\npulse_ms = 5\ntimeout_ms = 60000"
    with running(station_file(folder, model, tables), camera), ExitStack() as spies:
        for spy in (mock.patch.object(Model, "inspect", timed), watch(pins.pin(23)), watch(pins.pin(24))):
            spies.enter_context(spy)
        contact = Contact(pins.pin(17))
        for number in range(count):
            contact.close()
            contact.open()
            time.sleep(0.03)
            wait_until(lambda: len(raised) > number and not (pins.pin(23).state or pins.pin(24).state))  # noqa: B023
    return np.array(inspections), np.array(raised) - np.array(camera.handed)


class _Frame:
    """An inspection frame: the cloth turns the encoder's wheel, and passes under the camera."""

    live, fps, fault = True, 0, None

    def __init__(self, rng, flaws, length, pins):
        self._rng, self._flaws, self._pins = rng, flaws, pins
        self._places, self._wheel = journey(rng, length - VIEW_MM, 0.9 * VIEW_MM), None
        self.frames = 0

    def frame(self, after, timeout):
        if (place := next(self._places, None)) is None:
            raise EndOfFrames
        self._wheel = self._wheel or Wheel(self._pins.pin(5), self._pins.pin(6), 2.0)
        self._wheel.turn_to(place)
        self.frames += 1
        exposed = time.monotonic()
        self._wheel.turn_to(place + 20)  # it has run on by the time that the frame is delivered
        return Frame(painted(self._rng, self._flaws, place, SHAPE, MM_PER_PX), exposed, "frame")

    def close(self):
        pass


def defects_model(folder, each=8):
    rng = np.random.default_rng(0)
    for _ in range(5 * each):
        add_picture(folder / "cloth", painted(rng, [], 0, SHAPE, MM_PER_PX), "good")
    for flaw in scattered(rng, 5 * each, 5000 * each, WIDTH_MM):
        place = flaw.along - rng.uniform(-flaw.length / 2, VIEW_MM - 20)
        add_picture(folder / "cloth", painted(rng, [flaw], place, SHAPE, MM_PER_PX), flaw.label)
    options = "--mm-per-px", MM_PER_PX, "--false-alarms", 1e-6, "--reviews", 0
    pickglass("train", "defects", folder / "cloth", "-o", folder / "cloth.npz", *options)
    return folder / "cloth.npz"


def roll(metres, count, folder, model, pins, seed):
    """The known flaws and score, then the rows of the report's CSV, and the number of frames."""
    rng = np.random.default_rng(seed)
    flaws = scattered(rng, count, 1000 * metres, WIDTH_MM)
    camera = _Frame(rng, flaws, 1000 * metres, pins)
    tables = f'[roll]\nwidth_mm = {WIDTH_MM}\ndirection = "up"\nencoder_pin = 5\nencoder_pin_b = 6\nmm_per_pulse = 2'
    path = station_file(folder, model, f'{tables}\n[context]\nroll = "R1"')
    with running(path, camera) as station:
        wait_until(lambda: station.loop.ended, "the end of the roll", timeout=3600)
    pickglass("report", "roll", path, "R1", "-o", folder / "roll.csv", "-o", folder / "roll.html")
    with (folder / "roll.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return flaws, known_points(flaws) * 3600 / (1000 * metres / YARD * WIDTH_MM / INCH), rows, camera.frames


def misplacement(flaws, defects):
    """In mm: the worst error of any defect's middle, and of any of its edges."""
    known = [(flaw.along, flaw.along + flaw.length, flaw.across, flaw.across + flaw.width) for flaw in flaws]
    found = [[float(each[key]) for key in ("from_m", "to_m", "across_mm", "width_mm")] for each in defects]
    edges = [(1000 * start, 1000 * end, left, left + width) for start, end, left, width in found]
    errors = (np.array(edges) - known).reshape(-1, 2)
    return float(np.abs(errors.mean(axis=1)).max()), float(np.abs(errors).max())


def main(parts=("triggers", "outputs", "roll")):
    logging.disable(logging.WARNING)  # the broker is down on purpose
    sys.setswitchinterval(0.0005)  # as `pickglass run` does
    Device.pin_factory = pins = MockFactory()
    with tempfile.TemporaryDirectory() as scratch:

        def fresh():
            return Path(tempfile.mkdtemp(dir=scratch))

        grades, model = [1, 2, 3, 4, 5] * 4, Path(scratch, "knit.npz")
        knits = write_knits(fresh(), ((grade, draw_knit(seed, grade)) for seed, grade in enumerate(grades)))
        pickglass("train", "pilling", knits, "-o", model)
        if "triggers" in parts:
            header("kind", "triggers", "results", "of them invalid", "from an earlier frame")
            for kind in ("request", "gpio", "modbus"):
                with Mosquitto(fresh()) as broker:
                    row(kind, 10_000, *triggers(kind, 10_000, fresh(), model, pins, broker))
        if "outputs" in parts:
            header("1920x1080, ms", "inspection, median", "the rest up to the pin, median", "99th percentile", "target")
            inspections, totals = output_lag(1000, fresh(), model, pins)
            for clock, name in enumerate(("wall clock", "CPU time")):
                rest = 1000 * np.percentile(totals[:, clock] - inspections[:, clock], (50, 99))
                row(name, f"{1000 * np.median(inspections[:, clock]):.2f}", *(f"{ms:.2f}" for ms in rest), 2)
        if "roll" in parts:
            header("roll", "frames", "defects", "found", "worst place, edge, mm", "score", "known score", "uninspected")
            flaws, known, (whole, *items), frames = roll(100, 30, fresh(), defects_model(fresh()), pins, seed=100)
            defects = [item for item in items if item["item"] == "defect"]
            worst = "{:.1f}, {:.1f}".format(*misplacement(flaws, defects)) if len(defects) == len(flaws) else "-"
            row("100 m", frames, 30, len(defects), worst, whole["score"], f"{known:.2f}", len(items) - len(defects))
