"""A roll with known defects, carried past a camera by a line that stops and changes speed."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding, Region
from pickglass.mqtt.messages import Result, timestamp
from pickglass.reports.common import Records
from pickglass.simulation import weave

INCH, YARD = 25.4, 914.4


class Flaw(NamedTuple):
    along: float  # mm
    across: float
    length: float
    width: float
    label: str = "slub"


def known_points(flaws):
    """The four-point system as a textbook gives it, for defects of up to a yard."""
    yards = {}
    for flaw in flaws:
        inches = max(flaw.length, flaw.width) / INCH
        points = 4 if flaw.label == "hole" or inches > 9 else 3 if inches > 6 else 2 if inches > 3 else 1
        yards[flaw.along // YARD] = min(4, yards.get(flaw.along // YARD, 0) + points)
    return sum(yards.values())


def journey(rng, length, longest_step):
    """Where the cloth is at each frame: spells of changing speed, stops, and a wind back to look again."""
    place = 0.0
    for spell in itertools.count():
        speed = rng.uniform(0.15, 1) * longest_step
        steps = (
            [speed] * int(rng.integers(5, 40)) + [0] * int(rng.integers(0, 30)) + [-speed / 2] * 3 * (spell % 5 == 4)
        )
        for step in steps:
            yield place
            if place == length:
                return
            place = min(length, max(0.0, place + step))


def regions_in_view(flaws, place, shape, mm_per_px, direction="up"):
    """What a faultless model would find in a picture of `shape` (along, across), turned to `direction`."""
    regions = []
    for flaw in flaws:
        first = max(0, round((flaw.along - place) / mm_per_px))
        last = min(shape[0], round((flaw.along + flaw.length - place) / mm_per_px))
        if first < last:
            y, height = shape[0] - last if direction in ("down", "right") else first, last - first
            x, width = round(flaw.across / mm_per_px), round(flaw.width / mm_per_px)
            if direction in ("left", "right"):
                x, y, width, height = y, x, height, width
            regions.append(Region(x=x, y=y, width=width, height=height, label=flaw.label))
    return regions


def scattered(rng, count, length, width):
    """Holes, stains, and faulty ends and picks of every class of points, well apart."""
    flaws = []
    for number in range(count):
        long = rng.choice([50, 115, 190, 270]) + rng.uniform(-15, 15)
        kinds = [(6, 6, "hole"), (long, 1.5, "end"), (1.5, long, "pick"), (long, 1.5, "end"), (18, 14, "stain")]
        along, across, label = kinds[number % len(kinds)]
        start = length * number / count + rng.uniform(30, length / count - 320)
        flaws.append(Flaw(start, rng.uniform(12, width - across - 12), along, across, label))
    return flaws


@functools.lru_cache(1)
def _endless_cloth(seed, width):
    """Woven cloth and its mirror image, joined along the middle of a pick so that no seam shows."""
    cloth = weave.cloth(np.random.default_rng(abs(round(seed))), width, 1200)
    rows = cloth.astype(np.float32)

    def asymmetry(row):
        return np.abs(rows[row - 3 : row] - rows[row + 3 : row : -1]).mean()

    first, last = min(range(4, 100), key=asymmetry), min(range(1100, 1196), key=asymmetry)
    return np.concatenate([cloth[first:last], cloth[last:first:-1]])


def painted(rng, flaws, place, shape, mm_per_px):
    """A picture of `shape` (along, across) of woven cloth that moves up, with the flaws that are in view."""
    pixels = weave.cloth(rng, shape[1], shape[0])
    if flaws:  # the same flaws lie on the same roll, so that its pictures overlap
        pattern = _endless_cloth(flaws[0].along, shape[1])
        view = pattern.take(round(place / mm_per_px) + np.arange(shape[0]), axis=0, mode="wrap")
        pixels = view + rng.integers(0, 2, shape, np.uint8)
    for region in regions_in_view(flaws, place, shape, mm_per_px):
        patch = pixels[region.y : region.y + region.height, region.x : region.x + region.width]
        patch[:] = 25 if region.label == "hole" else patch * {"end": 0.6, "pick": 1.4, "stain": 0.75}[region.label]
    return pixels


class Scripted:
    """A Travel that is wherever the test says."""

    place = 0.0

    overruns = 0

    def at(self, moment, pixels, frames):
        return self.place


def inspected(roll, travel, places, flaws, shape, direction="up", dark=(0, 0), context=None, first_seq=1):
    """The results of a station with a faultless model, whose lamp is off while the cloth is within `dark`."""
    context, results = context or {"roll": "R1"}, []
    pixels = np.zeros(shape if direction in ("up", "down") else shape[::-1], np.uint8)
    for travel.place in places:
        frame = Frame(pixels, 0.0, "")
        if roll.is_unmoved(frame, context):
            continue
        regions = regions_in_view(flaws, travel.place, shape, 1.0, direction)
        finding = Finding(verdict="fail" if regions else "pass", regions=regions)
        if dark[0] <= travel.place < dark[1]:
            finding = Finding(verdict="invalid", reason="too dark: 3 of 120; check the lamp")
        cloth = roll.place(frame, finding, context, 1.0)
        fields = {"verdict": finding.verdict, "reason": finding.reason, "regions": finding.regions}
        results.append(result(first_seq + len(results), context=context, cloth=cloth, **fields))
    return results


def result(seq, seconds=None, verdict="pass", model="a" * 64, **fields):
    """`seconds` count from 06:00 UTC on 1 March 2024."""
    time = timestamp(1_709_272_800 + (seq if seconds is None else seconds))
    return Result(verdict=verdict, id=f"j-{seq}", station="line-1", seq=seq, time=time, model=model, **fields)


def records(results, png=lambda result: None):
    def between(since="", until="~"):
        return (each for each in results if since <= each.time < until)

    return Records(between, lambda: reversed(list(results)), png)
