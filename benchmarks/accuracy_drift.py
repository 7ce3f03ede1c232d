"""A defects model that was taught on one roll: on the other rolls, under applied drift, and on what must not pass."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.harness import data_set, header, row
from pickglass.io.pictures import as_grey, read_picture
from pickglass.labels import GOOD
from pickglass.simulation import faults
from pickglass.simulation.planted import Defect, plant
from pickglass.tasks.teaching import teach
from pickglass.vision.boxes import Box, frame_of
from pickglass.wording import percent
from tests.tasks.defects.cloths import dataset_of

FABRICS = ("aitex-02", "aitex-04", "aitex-00")
TEACHINGS = {
    "aitex-02, one": ("aitex-02", 1, {}),
    "aitex-02, two": ("aitex-02", 2, {}),
    "aitex-02, three": ("aitex-02", 3, {}),
    "aitex-02, one, `--speed-range 1`": ("aitex-02", 1, {"speed_range": 1}),
    "aitex-04, one": ("aitex-04", 1, {}),
    "aitex-00, one": ("aitex-00", 1, {}),
}
BAD_PICTURES = (("dim", 1), ("defocus", 5 / faults.DEFOCUS_RADIUS), ("motion", 20 / faults.MOTION_LENGTH))
ZOOMS = 0.8, 1.25
COVER_MARGIN = 16  # px round a defect, of a card in the cloth's own grey
TILE = 256
EXPOSURE = 0.7  # the pictures are so bright that more light would clip them
NOISE = 0.7  # grey levels
# Each is applied either way. They are written apart from training's own copies.
DRIFTS = {
    "none": {},
    "light 20%": {"gain": 0.2},
    "gradient 15%": {"gradient": 0.15},
    "defocus 1 px": {"defocus": 1},
    "tension 3%": {"tension": 0.03},
    "skew 3°": {"skew": 3},
    "shade 3%": {"shade": 0.03},
}
DRIFTS["all of those"] = {name: size for own in DRIFTS.values() for name, size in own.items()}
DRIFTS["speed 2x"] = {"speed": 2}
PLANTED = Defect("hole", 8, 1.0), Defect("speck", 10, 0.6), Defect("line", 64, 0.5), Defect("stain", 48, 0.3)


class RollTrial(NamedTuple):
    """Whether each picture was stopped, by the model of some rolls."""

    good: list[bool]  # of the fabric's other rolls
    defects: list[bool]
    other_fabrics: list[bool]
    spoilt: list[bool]  # the defects that it stops, once dark, blurred, zoomed or covered


def main():
    if root := data_set("defects"):
        header(
            "fabric, rolls taught", "other rolls' good tiles stopped", "by the worst model", "defects stopped",
            "spoilt defects stopped", "other fabrics stopped",
        )  # fmt: skip
        for title, (name, number, options) in TEACHINGS.items():
            trials = rolls_taught(root, name, number, **options)
            good, defects, others, spoilt = pooled(trials)
            worst = percent(max(np.mean(own.good) for own in trials))
            stopped = f"{_share(good)} ({percent(np.mean(good))})"
            row(title, stopped, worst, *map(_share, (defects, spoilt, others)))
    if root and (scans := data_set("cloth")):
        header("good tiles stopped, by applied drift", *DRIFTS, "defects stopped: no drift", "all of those")
        for name, (good, flawed) in applied_drift(root, scans).items():
            row(name, *(percent(np.mean(stops)) for stops in (*good, *flawed)))
    if articles := data_set("pilling"):
        header("one of 46 scanned cloths taught", "the other cloths passed")
        row("every fourth in turn", _share(other_cloths_passed(articles / "articles")))


def rolls_of(folder):
    """AITEX names no rolls. A roll here is a run of strips with consecutive numbers, which were recorded together.

    The strips without a defect (code 000) have numbers of their own.
    """
    strips = defaultdict(list)
    for path in sorted(folder.glob("*/good/*.png")):
        number, code = path.name.split("_")[:2]
        strips["flawed" if int(code) else "clean", int(number)].append(read_picture(path))
    rolls = defaultdict(list)
    for series, number in sorted(strips):
        if (series, number - 1) not in strips:
            name = f"{series} strips from {number}"
        rolls[name] += strips[series, number]
    return rolls


def rolls_taught(root, name, number, **options):
    """Each roll is taught in turn, together with the rolls that follow it up to that number."""
    rolls, rng = list(rolls_of(root / name).values()), np.random.default_rng(0)
    flawed = _pictures(root / name / "test" / "defect")
    others = [tile for other in FABRICS if other != name for tile in _pictures(root / other / "test" / GOOD)]
    trials = []
    for first in range(len(rolls)):
        in_turn = rolls[first:] + rolls[:first]
        model = _taught(*in_turn[:number], **options)
        findings = [(tile, model.inspect(tile)) for tile in flawed]
        spoilt = [copy for tile, finding in findings if finding.regions for copy in _spoilt(tile, finding, rng)]
        good, defects = _stops(model, chain(*in_turn[number:])), [finding.verdict != "pass" for _, finding in findings]
        trials.append(RollTrial(good, defects, _stops(model, others), _stops(model, spoilt)))
    return trials


def pooled(trials):
    """All their pictures together."""
    return RollTrial(*(list(chain(*own)) for own in zip(*trials, strict=True)))


def _spoilt(tile, finding, rng):
    yield from (faults.spoil(tile, *fault, angle=rng.uniform(0, 180)) for fault in BAD_PICTURES)
    for zoom in ZOOMS:
        matrix = cv2.getRotationMatrix2D((TILE / 2, TILE / 2), 0, zoom)
        yield cv2.warpAffine(tile, matrix, (TILE, TILE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    covered, worst = tile.copy(), finding.regions[0]
    Box(worst.x, worst.y, worst.width, worst.height).grown(COVER_MARGIN, frame_of(tile)).of(covered)[:] = tile.mean()
    yield covered


def applied_drift(root, scans):
    """For each cloth: whether good tiles were stopped under each of DRIFTS, and flawed ones under none and all."""
    rng, found = np.random.default_rng(0), {}

    def trial(model, good, flawed, side):
        return (
            [_stops(model, [seen(tile, side, rng, **drift) for tile in good]) for drift in DRIFTS.values()],
            [
                _stops(model, [seen(tile, side, rng, **DRIFTS[name]) for tile in flawed])
                for name in ("none", "all of those")
            ],
        )

    for path in sorted(scans.glob("*-colour.jpg")):
        left, right = np.hsplit(read_picture(path), 2)
        model = _taught([seen(_crop(left, TILE, rng), TILE, rng) for _ in range(32)])
        good, flawed = ([_crop(right, 2 * TILE + 64, rng).copy() for _ in range(24)] for _ in range(2))
        for index, tile in enumerate(flawed):
            plant(tile, PLANTED[index % len(PLANTED)], tuple(rng.integers(-80, 80, 2) + len(tile) // 2), rng)
        found[path.stem.removesuffix("-colour")] = trial(model, good, flawed, TILE)
    tilda = root / "tilda"
    flawed = [tile for folder in sorted(tilda.glob("test/*")) if folder.name != GOOD for tile in _pictures(folder)]
    model = _taught([seen(tile, 64, rng) for tile in _pictures(tilda / "train" / GOOD)[:200]])
    found["tilda"] = trial(model, _pictures(tilda / "test" / GOOD)[::3], flawed[::3], 64)
    return found


def seen(cloth, side, rng, gain=0, gradient=0, defocus=0, tension=0, skew=0, shade=0, speed=1):
    """The middle of the cloth as a camera sees it after that drift. What the cloth lacks is filled by reflection."""
    signs = rng.choice([-1.0, 1.0], 8)
    matrix = cv2.getRotationMatrix2D((len(cloth) / 2, len(cloth) / 2), signs[0] * skew, 1)
    matrix[:, 2] -= len(cloth) / 2
    matrix *= [[1 - signs[1] * tension], [(1 + signs[1] * tension) * speed ** signs[2]]]
    matrix[:, 2] += side / 2
    view = cv2.warpAffine(cloth, matrix, (side, side), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    if defocus:
        view = faults.spoil(view, "defocus", defocus / faults.DEFOCUS_RADIUS, noise=0)
    slope = 1 + signs[3] * gradient * np.linspace(-1, 1, side)
    light = EXPOSURE * (1 + gain) ** signs[4] * (slope[:, None] if signs[5] > 0 else slope[None, :])
    if view.ndim == 3:
        light = light[..., None] * (1 + shade * np.array([signs[6], 0, signs[7]]))
    return np.clip(np.rint(view * light + rng.normal(0, NOISE, view.shape)), 0, 255).astype(np.uint8)


def other_cloths_passed(folder):
    """Each cloth has one unrubbed picture, so 16 crops of it teach."""
    rng = np.random.default_rng(0)
    cloths = [as_grey(read_picture(path)) for path in sorted(folder.glob("*/*-unrubbed.jpg"))]
    passed = []
    for own in cloths[::4]:
        model = _taught([_crop(own, 160, rng) for _ in range(16)])
        passed += [not stop for stop in _stops(model, [_crop(other, 160, rng) for other in cloths if other is not own])]
    return passed


def _taught(*rolls, **options):
    """Each roll is a group, as `pickglass teach` stores it."""
    groups = [f"roll {number}" for number, tiles in enumerate(rolls) for _ in tiles]
    with tempfile.TemporaryDirectory() as folder:
        dataset = dataset_of(Path(folder), {GOOD: list(chain(*rolls))})
        samples = [replace(sample, group=group) for sample, group in zip(dataset.samples, groups, strict=True)]
        return teach("defects", replace(dataset, samples=samples), **options).model


def _pictures(folder):
    return [read_picture(path) for path in sorted(folder.iterdir())]


def _crop(image, side, rng):
    top, left = (rng.integers(length - side + 1) for length in image.shape[:2])
    return image[top : top + side, left : left + side]


def _stops(model, pictures):
    return [model.inspect(picture).verdict != "pass" for picture in pictures]


def _share(flags):
    return f"{sum(flags)} of {len(flags)}"
