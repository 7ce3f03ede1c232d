"""The GenICam camera on Aravis's fake GigE camera: on_aravis.py CHECK. Runs in a network namespace of its own."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pickglass.devices.cameras import open_camera
from pickglass.devices.cameras.genicam import GenicamSettings
from pickglass.devices.cameras.line_scan import LineScanSettings
from pickglass.errors import PickglassError
from tests.devices.cameras import contract
from tests.rigs import gige_camera


class Gige:
    """It goes away by turns as a camera that loses its power, and as one whose cable is pulled."""

    size = 160, 120

    def __init__(self, folder, loss=0.0, **keys):
        usual = {"format": "BayerRG8", "fps": 25, "exposure_ms": 5, "gain": 2, "width": 160, "height": 120}
        self.settings = GenicamSettings(device=gige_camera.ADDRESS, **usual | keys)
        self.folder, self.process, self.faults = folder, None, 0
        self.sent = np.memmap(folder / "sent", np.int64, "w+", shape=4)  # frames; the last one's exposure, gain, number
        self.state = {"loss": loss, "losses": {}, "wired": keys.get("trigger") == "Line0"}
        self.show("red")
        self.cable("up")

    def cable(self, state):
        subprocess.run(["ip", "link", "set", "lo", state], check=True)

    def plug(self):
        self.cable("up")
        if not self.process:
            command = [sys.executable, "-m", gige_camera.__name__, self.folder]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            assert self.process.stdout.readline() == b"listening\n"

    def unplug(self):
        self.faults += 1
        if self.faults % 2:
            self.close()
        else:
            self.cable("down")

    def show(self, colour):
        self.tell(colour=contract.COLOURS.get(colour))

    def tell(self, **state):
        self.state |= state
        (self.folder / "draft").write_text(json.dumps(self.state))
        (self.folder / "draft").replace(self.folder / "camera.json")

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None


def the_contract(folder):
    with closing(Gige(folder, loss=0.01)) as bench:
        contract.check(bench)


def formats_and_settings(folder):
    with closing(Gige(folder)) as bench:
        bench.plug()
        settings = bench.settings
        for name, (_, tile, _) in gige_camera.FORMATS.items():
            bench.settings = replace(settings, format=name, colour=bool(tile))
            with open_camera(bench.settings, Path()) as camera:
                contract.shows(contract.patiently(camera), "red", bench)
        with open_camera(replace(settings, device=None, width=None, x=2000, y=8), Path()) as camera:
            assert contract.patiently(camera).pixels.shape == (120, 48, 3)
            assert bench.sent[1:3].tolist() == [5000, 2]
            bench.process.send_signal(signal.SIGUSR1)
            contract.until(lambda: "has exposure_ms = 0.777, not exposure_ms = 5" in str(camera.fault), "the fault")
            contract.until(lambda: bench.sent[1] == 5000, "the exposure to be set again")
        for keys, words in (
            ({"gain": 11}, "cannot take gain = 11; under [camera], give 0 to 10"),
            ({"width": 4000}, "cannot take Width = 4000"),
            ({"format": "Mono14"}, "give `format` under [camera], one of BayerBG8"),
            ({"colour_gains": (1.5, 2)}, "no feature BalanceRatioSelector"),
            ({"trigger": "Line7", "fps": None}, "has no trigger Line7; give one of "),
            ({"features": {"TestBoolean": True, "Gamma": 1.0}}, "no feature Gamma"),
        ):
            contract.refusal(replace(settings, **keys), words)


def triggers(folder):
    with closing(Gige(folder, format="Mono8", fps=None, trigger="Software")) as bench:
        bench.tell(colour=None, losses={"3": 0.5})
        bench.plug()
        with open_camera(bench.settings, Path()) as camera:
            time.sleep(0.5)
            assert (bench.sent[0], camera.fault) == (0, None)
            numbers = []
            for _ in range(6):
                frame = contract.patiently(camera, asked := time.monotonic())
                assert asked < frame.time < frame.latest
                numbers.append(number_of(frame))
            assert numbers == sorted(set(numbers)) and 3 not in numbers and bench.sent[0] == numbers[-1] + 1, numbers
    with closing(Gige(folder, format="Mono8", fps=None, trigger="Line0")) as bench:
        bench.tell(colour=None, losses={"10": 0.5, "20": 1, "21": 1})
        bench.plug()
        with open_camera(bench.settings, Path()) as camera:
            time.sleep(1.5)  # a station that is held up loses no part
            frames = [contract.patiently(camera) for _ in range(40)]
        position = np.cumsum([frame.skipped + 1 for frame in frames])
        assert (
            len({number_of(frame) - at for frame, at in zip(frames, position, strict=True) if not frame.problem}) == 1
        )
        assert sum(frame.lost for frame in frames) >= 3


def line_scan(folder):
    roll = np.random.default_rng(0).integers(0, 256, (3000, 160), np.uint8)
    np.save(folder / "roll.npy", roll)
    joining = LineScanSettings(mm_per_px=0.5, mm_per_line=0.5, height=128)
    with closing(Gige(folder, format="Mono8", height=50, fps=None, trigger="Line0", line_scan=joining)) as bench:
        bench.tell(losses={"20": 0.9, "40": 1, "60": 1})  # the last lies beyond the roll, if a pulse comes too many
        bench.plug()
        seen, top = np.zeros(len(roll), bool), 0.0
        with open_camera(bench.settings, Path()) as camera:
            while not seen[-1]:  # the encoder has stopped, and the last lines are judged all the same
                frame = contract.patiently(camera)
                top += frame.advance * joining.step_lines
                if not frame.problem:
                    np.testing.assert_array_equal(frame.pixels, roll[round(top) :][:128])
                    seen[round(top) :][:128] = True
            time.sleep(3)
            assert (camera.take(), camera.fault) == (None, None)
    assert np.flatnonzero(~seen).tolist() == [*range(1000, 1050), *range(2000, 2050)]


def number_of(frame):
    """Of a frame that must be, to the last pixel, one that the camera sent."""
    number = int(frame.pixels[0, :4].view(np.uint32)[0])
    np.testing.assert_array_equal(frame.pixels, gige_camera.numbered(number, *frame.pixels.shape[::-1]))
    return number


def losses(folder, count, disconnections):
    """Prints the frames that were sent, given, given damaged, not given, and counted as such."""
    count, disconnections, given, damaged, counted, lost, returns = int(count), int(disconnections), [], 0, 0, 0, []
    with closing(Gige(folder, loss=0.005, format="Mono8", fps=100)) as bench:
        bench.tell(colour=None, losses={str(number): 1 for number in range(50, count, 97)})
        bench.plug()
        with open_camera(bench.settings, Path()) as camera:
            is_cut = False
            while is_cut or not given or given[-1] < count:
                is_due = len(returns) < disconnections and bench.sent[0] > count * (len(returns) + 1) / (
                    disconnections + 1
                )
                if is_due and not is_cut:
                    bench.cable("down")
                    is_cut = True
                try:
                    frame = camera.take()  # also while it is cut, since a last frame may be on its way
                except PickglassError:
                    if is_cut and camera.fault:
                        bench.cable("up")
                        is_cut = False
                        returns.append(-time.monotonic())
                    continue
                if returns and returns[-1] < 0:
                    returns[-1] += time.monotonic()
                counted, lost = counted + frame.skipped, lost + frame.lost
                try:
                    given.append(number_of(frame))
                except AssertionError:
                    damaged += 1
    sent = given[-1] - given[0] + 1
    figures = {"sent": sent, "given": len(given), "damaged": damaged, "not given": sent - len(given)}
    print(json.dumps(figures | {"counted": counted, "of them lost": lost, "slowest return, s": round(max(returns), 1)}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](Path(scratch), *sys.argv[2:])
    print("done")
