"""What measuring adds to a part, and following to a frame."""

import tempfile
from itertools import count, cycle
from pathlib import Path

from benchmarks.harness import duration, header, race, row
from pickglass.devices.cameras import Frame
from pickglass.finding import Finding
from pickglass.simulation.conveyor import Conveyor, scattered
from pickglass.station.line.belt import BeltFollower
from pickglass.tasks.parts.dimensions import Gauge
from pickglass.tasks.parts.segmentation import segment
from tests.rigs import gauge_blocks as blocks


def measuring(scale, size):
    image = blocks.draw(blocks.shapes(scale)["hexagon"], 0, size=size)
    part = segment(image, "contrast")
    return lambda: Gauge(image, 1.0).sizes(image, part, "contrast")


def following(size, folder):
    conveyor = Conveyor(scattered(["nut"] * 3, size, 0, (40, 50)), size)
    images, times = cycle([conveyor.view(size[1] * share) for share in (0.9, 1.0)]), count()
    follower, judged = BeltFollower("down", folder, live=False), Finding(verdict="invalid", health={"brightness": 1})
    return lambda: follower.see(Frame(image := next(images), next(times), ""), image, None, judged, [])


def main():
    header("path", "time")
    with tempfile.TemporaryDirectory() as folder:
        for path, run in {
            "measuring a nut of 80 px, with its hole": measuring(1, (320, 240)),
            "measuring a nut of 400 px, with its hole": measuring(5, (1000, 800)),
            "the belt's travel, 640x480": following((640, 480), Path(folder)),
            "the belt's travel, 1920x1080": following((1920, 1080), Path(folder)),
        }.items():
            row(path, duration(*race(run)))
