"""Measures on parts of known size, and counts on running belts."""

import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.belt_strip import BeltStrip
from benchmarks.harness import data_set, header, row
from pickglass.devices.cameras.conveyor import SimulatedBeltSettings
from pickglass.inspection.tolerances import uncertainty_key
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.simulation.conveyor import Conveyor, Load, scattered, stop_and_go
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset
from tests.rigs import gauge_blocks as blocks
from tests.rigs.broker import wait_until
from tests.rigs.conveyor import followed, miscounted, owners, until_empty
from tests.rigs.line import journalled, running, station_file

ANGLES = 40
SIZE, NAMES = (288, 288), ("nut", "bolt", "washer")
DRAWN = {
    "light on dark, 80 to 130 px long": (1, {}),
    "the same, 32 to 52 px long": (0.4, {}),
    "the same, 400 to 650 px long": (5, {"size": (1000, 800)}),
    "noise of 6 grey levels": (1, {"noise": 6}),
    "blur of 1.5 px": (1, {"blur": 1.5}),
    "a contrast of 40 grey levels": (1, {"ground": (90, 90, 90), "colour": (130, 130, 130)}),
    "dark on light, with a soft shadow": (1, {"ground": (210, 210, 210), "colour": (70, 70, 70), "shadow": 0.3}),
}
BEVELLED_MM = {"nut": {"length": 21.94, "width": 19, "hole": 11}, "washer": {"length": 22, "width": 22, "hole": 11}}


class ExactSizes:
    """A random generator under which the simulator draws each part at its nominal size."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)

    def __getattr__(self, name):
        return getattr(self._random, name)

    def normal(self, mean, deviation, size=None):
        return self._random.normal(mean, deviation, size) if size else mean


def measuring():
    errors = "median error", "largest error", "the same without the wedge"
    header("parts of known size", "measures", "not measured", *errors, "median uncertainty", "errors beyond theirs")
    for title, (scale, look) in DRAWN.items():
        seeds = range(1000, 1000 + ANGLES // (4 if "size" in look else 1))
        errors = {
            name: [e for seed in seeds for e in _errors(blocks.draw(block, seed, **look), block.sizes)]
            for name, block in blocks.shapes(scale).items()
        }
        _error_row(title, errors)
    for surface in "belt", "paper":
        errors = {}
        for name, sizes in BEVELLED_MM.items():
            for seed in range(1000, 1000 + ANGLES):
                random = ExactSizes(seed)
                scene = belt.bare_surface(surface, (480, 360), random)
                belt.lay(scene, belt.Placed(name), -2.2, random, px := 360 / belt.VIEW_MM)
                true = {key: mm * px for key, mm in sizes.items()}
                errors.setdefault(name, []).extend(_errors(belt.exposed(scene, random), true))
        _error_row(f"bevelled steel with shadows, on {'a green belt' if surface == 'belt' else 'white paper'}", errors)


def real_washers(model, samples):
    """Their sizes are not known, but a washer's length should equal its width."""
    found = [model.at_scale(1.0).inspect(image).measures for label, image in samples if label == "washer"]
    gaps = [one["length_mm"] - one["width_mm"] if "hole_mm" in one else np.nan for one in found]
    doubts = np.array([[one.get(uncertainty_key(name), np.nan) for name in ("length", "width")] for one in found])
    columns = "length less width: median", "ninth decile", "median uncertainty", "differences beyond both uncertainties"
    header("real washers", "measured with their hole", *columns)
    figures = *np.nanpercentile(gaps, [50, 90]), np.nanmedian(doubts)
    row(len(gaps), np.isfinite(gaps).sum(), *(f"{one:.1f} px" for one in figures), np.sum(gaps > doubts.sum(axis=1)))


def _errors(image, sizes):
    """The error and the uncertainty of each measure."""
    measured = blocks.sizes(image)
    found = ((measured.get(name, (np.nan, np.nan)), size) for name, size in sizes.items())
    return [(abs(value - size), uncertainty) for (value, uncertainty), size in found]


def _error_row(title, errors):
    every, uncertainties = np.concatenate(list(errors.values())).T
    blunt = np.concatenate([own for name, own in errors.items() if name != "wedge"])[:, 0]
    figures = np.nanmedian(every), np.nanmax(every), np.nanmax(blunt), np.nanmedian(uncertainties)
    beyond = np.sum(every > uncertainties)
    row(title, len(every), np.isnan(every).sum(), *(f"{figure:.2f} px" for figure in figures), beyond)


def counting(folder):
    header("running belt", "parts", "missed", "results too many", "passed", "passed under a wrong name")
    taught = {
        surface: teach(
            "parts", read_dataset(belt.write_set(folder / surface, NAMES, 20, size=SIZE, surface=surface), Classes)
        )
        for surface in ("belt", "ribbed")
    }
    _whole_station(folder, taught["belt"].content)
    random = np.random.default_rng(0)
    names, dropped = random.choice(NAMES, 100).tolist(), set(np.flatnonzero(random.random(10_000) < 0.1).tolist())
    even = [Load("washer", 60 + 90 * n, angle=0) for n in range(100)]
    abreast = [Load(name, 110 * (n // 2) - 220, (0.26, 0.74)[n % 2], seed=n) for n, name in enumerate(names)]
    for title, surface, loads, travels, skipped in (
        (
            "reversals, and a tenth of the frames dropped",
            "belt",
            scattered(names, SIZE, 11, (55, 200)),
            stop_and_go(60, 11, reverses=True),
            dropped,
        ),
        ("like parts at an even pitch, with those drops", "belt", even, stop_and_go(40, 12), dropped),
        ("two abreast, in view from the start", "belt", abreast, stop_and_go(60, 13), ()),
        ("two frames to cross the view", "belt", scattered(names, SIZE, 14, (60, 110)), count(0, 130.3), ()),
        ("a ribbed belt", "ribbed", scattered(names, SIZE, 15, (60, 200)), stop_and_go(60, 15), ()),
    ):
        view, travels = Conveyor(loads, SIZE, surface).view, until_empty(travels, loads, SIZE[1])
        _count_row(title, followed(taught[surface].model, view, travels, folder, dropped=skipped)[0], loads, SIZE[0])
    if real := data_set("parts/belt"):
        model = teach("parts", read_dataset(real / "train", Classes)).model
        samples = [(sample.label, sample.read()) for sample in list_dataset(real / "test", Classes).samples]
        found = [(label, image, model.inspect(image).regions) for label, image in samples[::2]]
        strip = BeltStrip([(label, image, regions[0]) for label, image, regions in found if regions])
        travels = until_empty(stop_and_go(130, 16), strip.loads, strip.height)
        _count_row("real frames, joined up", followed(model, strip.view, travels, folder)[0], strip.loads, strip.width)
        real_washers(model, samples)


def _whole_station(folder, content):
    (folder / "model.npz").write_bytes(content)
    camera = 'kind = "simulated-belt"\nparts = 1000\nstep = 70\nfps = 0'
    with running(station_file(folder, "model.npz", '[belt]\ndirection = "down"', camera=camera)) as station:
        wait_until(lambda: station.loop.ended, "the last part", 3600)
    results = journalled(station)
    assert station.recorder.tally.overall.verdicts == Counter(result.verdict for result in results)
    findings = [(result, float(result.source.partition("#")[2])) for result in results]
    loads = SimulatedBeltSettings(parts=1000).loads()
    _count_row("a whole station; stops and changes of speed", findings, loads, SIZE[0])


def _count_row(title, findings, loads, width):
    pairs = zip(findings, owners(findings, loads, width), strict=True)
    passed = [finding.label == loads[owner].part for (finding, _), owner in pairs if finding.verdict == "pass"]
    row(title, len(loads), *miscounted(findings, loads, width), len(passed), passed.count(False))


def main():
    measuring()
    with tempfile.TemporaryDirectory() as folder:
        counting(Path(folder))
