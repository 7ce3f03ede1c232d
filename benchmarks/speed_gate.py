"""The picture gate beside the usual check: the mean, the clipped share and the variance of the Laplacian."""

from functools import partial

import cv2
import numpy as np

from benchmarks.harness import header, versus
from pickglass.inspection import gate
from pickglass.io.pictures import as_grey
from pickglass.simulation.knit import draw_knit
from pickglass.training.gate_limits import fit_gate


def usual_check(image):
    grey = as_grey(image)
    return (
        cv2.mean(grey),
        cv2.countNonZero(cv2.inRange(grey, 250, 255)),
        cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S)),
    )


def gated(image, region, limits):
    return gate.refusal(gate.measure(image, region), limits)


def main():
    cloth = draw_knit(0, 3, size=(512, 512))
    disc = cv2.circle(np.zeros((135, 240), np.uint8), (120, 67), 60, 1, -1)
    outline = cv2.circle(np.zeros((135, 240), np.uint8), (120, 67), 30, 1, 2)
    header("picture gate", "ours", "OpenCV Laplacian", "ratio", "target")
    for name, (width, height), region, target in [
        ("64 px", (64, 64), None, ""),
        ("256 px", (256, 256), None, "15 us"),
        ("1920x1080, a disc", (1920, 1080), disc, "40 us"),
        ("1920x1080, an outline", (1920, 1080), outline, ""),
        ("4000x3000", (4000, 3000), None, ""),
    ]:
        colour = np.tile(cloth, (6, 8, 1))[:height, :width].copy()
        for kind, image in ("grey", as_grey(colour)), ("BGR", colour):
            limits = fit_gate([gate.measure(image, region)], gate.ALL_CHECKS)
            versus(f"{name}, {kind}", partial(gated, image, region, limits), partial(usual_check, image), target)
