"""A wide web quilted from tiles of cloth, with known defects, which runs under several live cameras.

`python -m tests.rigs.web STATION.toml` runs a station as `pickglass run` does, with these cameras in place of its own.
"""

import itertools
import pickle
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np

from pickglass import cli
from pickglass.devices.cameras import Camera
from pickglass.devices.cameras.live import LiveSource, RawFrame

FEATHER = 32  # px over which two tiles blend
SLACK = 16  # px by which a tile may be shifted
CANDIDATES = 3  # tiles that are tried for each place
ROLLER = 70  # the grey level beside the cloth


class Patch(NamedTuple):
    """A defect: what it adds to the cloth's grey levels, and the place of that picture's corner, in px."""

    row: int
    column: int
    change: np.ndarray


def levelled(tile, level=128.0):
    """Without its light: tiles from several rolls then join."""
    grey = tile.astype(np.float32)
    return level * grey / cv2.GaussianBlur(grey, (0, 0), 40) - level


def quilt(rng, tiles, width, rows, level=128.0):
    """A band of `rows` rows of tiles whose end joins its start. Each tile is shifted to continue its neighbours."""
    flat = [levelled(tile, level) for tile in tiles]
    side = len(tiles[0]) - SLACK
    step, ramp = side - FEATHER, np.ones(side, np.float32)
    ramp[:FEATHER] = np.sin(np.pi / 2 * (np.arange(FEATHER) + 0.5) / FEATHER) ** 1.5
    window = np.outer(*[ramp * ramp[::-1]] * 2)
    band = np.zeros((rows * step, width + 2 * side), np.float32)
    for top, left in itertools.product(range(0, rows * step, step), range(0, width + FEATHER, step)):
        place = (top + np.arange(side)) % len(band), slice(left, left + side)
        offered = [flat[number] for number in rng.choice(len(flat), CANDIDATES)]
        fits = [cv2.minMaxLoc(cv2.matchTemplate(tile, window * band[place], cv2.TM_CCORR)) for tile in offered]
        best = int(np.argmax([fit[1] for fit in fits]))
        x, y = fits[best][3]
        band[place] += window * offered[best][y : y + side, x : x + side]
    return np.clip(band[:, FEATHER : FEATHER + width] + level, 0, 255).round().astype(np.uint8)


class Web(NamedTuple):
    band: np.ndarray
    patches: list  # of Patch
    shape: tuple  # of a picture: along, across
    mm_per_px: float
    mm_per_s: float
    fps: float

    def picture(self, rng, row, left):
        """What a camera sees from that corner. Columns beside the cloth show the roller."""
        (length, width), cloth_width = self.shape, self.band.shape[1]
        first, last = max(left, 0), min(left + width, cloth_width)
        pixels = np.full(self.shape, ROLLER, np.uint8)
        if first < last:
            pixels[:, first - left : last - left] = self.band[(row + np.arange(length)) % len(self.band), first:last]
        for top, column, change in self.patches:
            y, x = top - row, column - left
            if -len(change) < y < length and -change.shape[1] < x < width:
                seen = change[max(-y, 0) : length - y, max(-x, 0) : width - x]
                place = pixels[max(y, 0) :, max(x, 0) :][: len(seen), : seen.shape[1]]
                place[:] = np.clip(place + seen, 0, 255)
        pixels += rng.integers(0, 2, width, np.uint8) & (pixels < 255)  # or it would count as frozen
        return pixels

    def raw_frames(self, left, began):
        """A camera that keeps its own pace, out of step with the others. The web left its start at `began`."""
        rng = np.random.default_rng(abs(left))
        for moment in itertools.count(time.monotonic() + rng.uniform(0, 1 / self.fps), 1 / self.fps):
            time.sleep(max(moment - time.monotonic(), 0))
            row = round((moment - began) * self.mm_per_s / self.mm_per_px)
            yield RawFrame(moment, moment, lambda row=row: self.picture(rng, row, left))


def main(station_file):
    """`web.pickle` lies beside the station file. The Unix time at which the web began is written to `began`."""
    web, began = Web(*pickle.loads(station_file.with_name("web.pickle").read_bytes())), time.monotonic()
    web = web._replace(patches=[Patch(*patch) for patch in web.patches])
    station_file.with_name("began").write_text(repr(time.time()))

    def open_camera(settings, *_):
        left = round(settings.offset_mm / web.mm_per_px)
        return Camera(LiveSource(settings.name, lambda: web.raw_frames(left, began)))

    with mock.patch("pickglass.devices.cameras.open_camera", open_camera):
        sys.argv[1:] = "run", str(station_file)
        cli.main()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
