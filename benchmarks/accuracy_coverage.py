"""How often a real picture that fails comes to pass when its defect is blurred, magnified or covered."""

from collections import Counter
from itertools import islice

import cv2
import numpy as np

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import trial
from pickglass.labels import GOOD
from tests.rigs.spoiling import blurred, covered

SETS = ("kolektor", "print-tulips", "print-feathers", "cookies", "aitex-02")
PICTURES = 20
MARGIN = 2  # px, round each region


def spoilt(image, regions):
    """(kind, picture)"""
    yield "all blurred by 1.5 px", blurred(image, np.s_[:, :], 1.5)
    centre = regions[0].x + regions[0].width / 2, regions[0].y + regions[0].height / 2
    matrix = cv2.getRotationMatrix2D(centre, 0, 1.35)
    yield "magnified 1.35 times", cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_CUBIC)
    slightly = badly = hidden = image
    for one in regions:
        box = tuple(
            slice(max(0, at - MARGIN), at + side + MARGIN) for at, side in ((one.y, one.height), (one.x, one.width))
        )
        slightly, badly = blurred(slightly, box, 1.5), blurred(badly, box, 3)
        hidden = covered(hidden, box, image[box].mean(axis=(0, 1)))
    yield from {"its box blurred by 1.5 px": slightly, "by 3 px": badly, "covered in its own colour": hidden}.items()


def passes(done):
    """How many failing pictures were tried, and how many of them passed, by kind."""
    failing = ((s, f) for s, f in done.outcomes if s.label != GOOD and f.verdict == "fail" and f.regions)
    chosen, passed = list(islice(failing, PICTURES)), Counter()
    for sample, finding in chosen:
        for kind, image in spoilt(sample.read(), finding.regions):
            passed[kind] += done.model.inspect(image).verdict == "pass"
    return len(chosen), passed


def main():
    found = {name: passes(trial("defects", folder)) for name in SETS if (folder := data_set(f"defects/{name}"))}
    header("spoilt defects that pass", "pictures", *dict.fromkeys(kind for _, own in found.values() for kind in own))
    for name, (tried, passed) in found.items():
        row(name, tried, *passed.values())
