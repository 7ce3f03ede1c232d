"""The demo's model and its three stations, which run as `pickglass run` does anywhere."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.labels import Grades
from pickglass.mqtt.connection import BrokerSettings
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset

SIDE = 384  # px
SPECIMENS = 30
CAMERAS = {
    "line-1": "seed = 1\ngrades = [5, 4, 5, 5, 4, 3, 5, 4, 5, 4, 2, 5]",
    "line-2": "seed = 2\ngrades = [4, 3, 4, 2, 5, 4, 3, 1, 4, 5, 3, 4]",
    "line-3": 'grades = [5, 4, 4, 5]\nfault = "defocus"\nfault_after = 30\nfault_over = 120\nfault_strength = 0.5',
}
STATION = """\
station = "{name}"
model = "pilling.npz"
state_dir = "{name}"

[camera]
kind = "simulated"
width = {side}
height = {side}
fps = 2
{camera}

# Each result and its snapshot go out at once, so that a tile's picture is that of its verdict.
[snapshot]
interval_s = 0.1

[journal]
commit_ms = 0

[mqtt]
url = "{broker.url}"
version = "{broker.version}"
"""

Stations = dict[Path, subprocess.Popen[bytes]]  # by the file that holds its log


def train_model(folder: Path) -> None:
    """Trains `pilling.npz` in the folder, on simulated knit."""
    grades = [seed % 5 + 1 for seed in range(SPECIMENS)]
    data = write_knits(folder / "data", ((g, draw_knit(seed, g, size=(SIDE, SIDE))) for seed, g in enumerate(grades)))
    write_whole(folder / "pilling.npz", teach("pilling", read_dataset(data, Grades)).content)


@contextmanager
def running_stations(folder: Path, broker: BrokerSettings) -> Iterator[Stations]:
    """Starts each station as a process, and stops them all on leaving."""
    stations: Stations = {}
    try:
        for name, camera in CAMERAS.items():
            file, log = folder / f"{name}.toml", folder / f"{name}.log"
            file.write_text(STATION.format(name=name, side=SIDE, camera=camera, broker=broker))
            with log.open("wb") as output:
                command = [sys.executable, "-m", "pickglass", "run", str(file)]
                stations[log] = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
        yield stations
    finally:
        for process in stations.values():
            process.terminate()
        for process in stations.values():
            process.wait()


def check_alive(stations: Stations) -> None:
    """Raises PickglassError, with the last line of its log, if a station has failed."""
    for log, process in stations.items():
        if process.poll():
            last = log.read_text().strip().rpartition("\n")[2]
            raise PickglassError(f"the station {log.stem} stopped: {last}", "mend that, and start the demo again")
