"""The demo's three stations, one for each task, which are taught and run by the commands that anyone would use."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pickglass.errors import PickglassError
from pickglass.io.pictures import png_bytes
from pickglass.mqtt.connection import BrokerSettings
from pickglass.simulation import belt, weave
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.station.worker import BACKGROUND

SIDE = 384  # px
KNITS, WEAVES, OF_EACH_PART = 30, 16, 8  # pictures that teach
PARTS, PARTS_SIZE = ("bolt", "nut", "washer"), (440, 330)
STATION = """\
station = "{name}"
model = "{name}.npz"
state_dir = "{name}"

[camera]
kind = "simulated"
fps = 2
{camera}

# Each result and its snapshot go out at once, so that a tile's picture is that of its verdict.
[snapshot]
interval_s = 0.1

[journal]
commit_ms = 0

[updates]
trusted_keys = ["{key}"]

[mqtt]
url = "{broker.url}"
version = "{broker.version}"
"""


def _draw_knits(data: Path) -> None:
    grades = [seed % 5 + 1 for seed in range(KNITS)]
    write_knits(data, ((grade, draw_knit(seed, grade, size=(SIDE, SIDE))) for seed, grade in enumerate(grades)))


def _draw_weaves(data: Path) -> None:
    (data / "good").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number in range(WEAVES):
        (data / "good" / f"{number:02}.png").write_bytes(png_bytes(weave.cloth(rng, SIDE, SIDE * 2 // 3)))


class Line(NamedTuple):
    """A station of the demo."""

    name: str
    task: str
    draw: Callable[[Path], object]  # writes the pictures that teach it
    camera: str
    options: tuple[str, ...] = ()


LINES = (
    Line(
        "line-1",
        "pilling",
        _draw_knits,
        f"width = {SIDE}\nheight = {SIDE}\nseed = 1\ngrades = [5, 4, 5, 5, 4, 3, 5, 4, 5, 4, 2, 5]",
    ),
    Line(
        "line-2",
        "defects",
        _draw_weaves,
        f'scene = "weave"\nwidth = {SIDE}\nheight = {SIDE * 2 // 3}\n'
        'labels = ["good", "good", "hole", "good", "good", "good", "stain", "good", "good", "good", "knot", "good"]',
    ),
    Line(
        "line-3",
        "parts",
        lambda data: belt.write_set(data, PARTS, OF_EACH_PART, size=PARTS_SIZE),
        f'scene = "parts"\nwidth = {PARTS_SIZE[0]}\nheight = {PARTS_SIZE[1]}\n'
        'labels = ["bolt", "bolt", "bolt", "nut", "bolt", "bolt", "bolt", "washer"]\n'
        'fault = "defocus"\nfault_after = 30\nfault_over = 90\nfault_strength = 0.5',
        ("--expect", "bolt"),
    ),
)


class Mill:
    """Each station starts as soon as its model is taught. The first is given the processor before the others."""

    def __init__(self, folder: Path, public_key: Path) -> None:
        self._folder, self._key = folder, public_key.relative_to(folder)
        self._training: dict[Line, subprocess.Popen[bytes]] = {}
        self._running: dict[Line, subprocess.Popen[bytes]] = {}

    def teach(self) -> None:
        """Draws the pictures, and starts the trainings."""
        for line in LINES:
            line.draw(self._folder / f"{line.name}-data")
            arguments = "train", line.task, f"{line.name}-data", "-o", f"{line.name}.npz", *line.options
            self._training[line] = process = self._pickglass(line, *arguments)
            if line is not LINES[0]:
                os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + BACKGROUND)

    def poll(self, broker: BrokerSettings) -> None:
        """Starts the stations that are due. Raises PickglassError, with the last line of its log, if one has failed."""
        for line, process in [*self._training.items(), *self._running.items()]:
            if process.poll():
                last = (self._folder / f"{line.name}.log").read_text().strip().rpartition("\n")[2]
                raise PickglassError(f"{line.name} stopped: {last}", "mend that, and start the demo again")
        for line in [line for line, process in self._training.items() if process.returncode == 0]:
            del self._training[line]
            file = self._folder / f"{line.name}.toml"
            file.write_text(STATION.format(name=line.name, camera=line.camera, key=self._key, broker=broker))
            self._running[line] = self._pickglass(line, "run", file.name)

    def close(self) -> None:
        """Stops every process."""
        processes = [*self._training.values(), *self._running.values()]
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()

    def _pickglass(self, line: Line, *arguments: str) -> subprocess.Popen[bytes]:
        with (self._folder / f"{line.name}.log").open("wb") as log:
            command = [sys.executable, "-m", "pickglass", *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)
