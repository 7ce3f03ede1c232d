"""Pilling against OpenCV's own pipeline, the paper's FFT steps, pyit2fls and a NumPy fitness."""

import itertools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pyit2fls

from benchmarks import pilling_sets
from benchmarks.harness import data_set, duration, header, race, row, versus
from pickglass.io.pictures import as_grey, read_picture
from pickglass.kernels.pilling import pill_maps, pyramid, t2fcmac
from pickglass.labels import Grades
from pickglass.simulation.knit import Fabric, draw_knit, varied_light, write_knits
from pickglass.tasks.pilling import features
from pickglass.tasks.pilling.classifier import ONE_GRADE, Q14_ONE, parameter_bounds
from pickglass.tasks.pilling.detectors import PillDetector
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.pyramid import ClothPyramid
from pickglass.tasks.pilling.segmentation import find_cloth
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from tests.reference import pilling as reference

SQUARE = np.ones((3, 3), np.uint8)
FRAMES = 10  # that take turns
WIDE = Fabric(pitch=12, pill_radius=9)  # a 1920x1080 frame of about 20 cm


def opencv(image):
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    _, mask = cv2.threshold(cv2.GaussianBlur(grey, (13, 13), 0), 128, 255, cv2.THRESH_BINARY)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE)
    return cv2.connectedComponents(mask, ltype=cv2.CV_16U)[0], cv2.countNonZero(mask)


def fft_steps(grey):
    mask = cv2.morphologyEx((reference.fft_low_pass(grey, 3) >= 128).view(np.uint8), cv2.MORPH_OPEN, SQUARE)
    return cv2.connectedComponents(mask)[0], cv2.countNonZero(mask)


def taught(data, method="default"):
    return teach("pilling", read_dataset(data, Grades), method=method).model


def changing(run, frames):
    """A call takes the next frame, so that none is still in the nearest caches, as with a camera."""
    turns = itertools.cycle(frames)
    return lambda: run(next(turns))


def inspection(folder):
    def compare(path, model, frames, target=""):
        versus(path, changing(model.inspect, frames), changing(opencv, frames), target)

    def small_pills(size):
        return [as_grey(draw_knit(1000 + k, k % 5 + 1, size=size)) for k in range(FRAMES)]

    if discs := data_set("pilling/discs"):
        model, frames = taught(discs / "labels.csv"), [read_picture(path) for path in sorted(discs.glob("*.jpg"))]
        compare("real discs 1584x1056, grey", model, list(map(as_grey, frames)), "10x")
        compare("real discs 1584x1056, BGR", model, frames, "7x")
    grades = [1, 2, 3, 4, 5] * 2
    data = write_knits(folder / "wide", ((g, draw_knit(k, g, WIDE, size=(1920, 1080))) for k, g in enumerate(grades)))
    model, frames = taught(data), [draw_knit(100 + k, k % 5 + 1, WIDE, size=(1920, 1080)) for k in range(FRAMES)]
    greys = list(map(as_grey, frames))
    compare("cloth filling 1920x1080, grey", model, greys, "10x")
    compare("cloth filling 1920x1080, BGR", model, frames, "7x")
    compare("the same, padded rows", model, [np.pad(grey, ((0, 0), (0, 64)))[:, :1920] for grey in greys])
    compare("the same, 1283x719", model, [grey[:719, :1283].copy() for grey in greys])
    compare("the same, 4000x3000", model, [np.tile(grey, (3, 3))[:3000, :4000].copy() for grey in greys])
    compare("noise, 1920x1080", model, list(np.random.default_rng(0).integers(0, 256, (FRAMES, 1080, 1920), np.uint8)))
    squares = [((np.indices((1080, 1920)) + k) // 12).sum(0).astype(np.uint8) % 2 * 200 for k in range(FRAMES)]
    compare("checkerboard, 1920x1080", model, squares)
    paper = changing(taught(data, "paper").inspect, greys)
    versus("`--method paper`, against the FFT steps", paper, changing(fft_steps, greys), "30x")

    data = write_knits(
        folder / "fine", ((k % 5 + 1, draw_knit(k, k % 5 + 1, light=varied_light(k))) for k in range(320))
    )
    start = time.process_time()
    model = taught(data)
    row("training on 320 pictures of 288 px", duration(time.process_time() - start), "", "", "")
    articles = pilling_sets.drawn(["jersey", "rib", "twill"])
    general = taught(pilling_sets.write_set(folder / "articles", range(15), articles))
    for size, target in {(64, 64): "1x", (288, 288): "3x", (641, 479): "", (1920, 1080): "5x"}.items():
        frames = small_pills(size)
        compare(f"pills of 8 px, {size[0]}x{size[1]}", model, frames, target)
        compare("the same, by the pill network", general, frames, target)
    return greys[2]


def classifier():
    rng = np.random.default_rng(0)
    low, high = parameter_bounds(5, 6)
    bees = rng.uniform(low, high, (30, 6, len(low)))
    network = bees[0].astype(np.int32)
    inputs, ranges = rng.integers(0, Q14_ONE, (5, 10_000), np.int32), np.array([[(0, Q14_ONE)] * 5], np.int32)
    system = pyit2fls.IT2TSK(pyit2fls.product_t_norm, pyit2fls.max_s_norm)
    names, domain = [f"x{i}" for i in range(5)], np.linspace(0, 1, 11)
    for name in names:
        system.add_input_variable(name)
    system.add_output_variable("y")
    for centres, spreads, sigmas, slopes, constant in zip(*reference.parameters(network, 5)[:5], strict=True):
        sets = [
            pyit2fls.IT2FS_Gaussian_UncertMean(domain, [m, 2 * d, s + 1, 1])
            for m, d, s in zip(centres, spreads, sigmas, strict=True)
        ]
        system.add_rule(
            list(zip(names, sets, strict=True)), [("y", dict(zip(names, slopes, strict=True), const=constant))]
        )
    ours, peer = race(
        lambda: t2fcmac.infer(inputs[None], ranges, network[None]), lambda: system.evaluate(dict.fromkeys(names, 0.4))
    )
    row(
        "T2FCMAC, an inference in batch, against pyit2fls",
        duration(ours / 1e4),
        duration(peer),
        f"{peer / ours * 1e4:.0f}x",
        "1000x",
    )

    inputs, truth = inputs[:, :320].copy(), rng.integers(ONE_GRADE, 5 * ONE_GRADE, 320, np.int32)
    layout, weights = np.arange(network.size, dtype=np.int32).reshape(network.shape), np.ones(320, np.int32)
    middle, radius = np.tile((low + high) / 2, 6), np.tile((high - low) / 2, 6)

    def compiled(positions):
        out = np.empty(len(positions))
        t2fcmac.mean_squared_errors(middle + positions * radius, layout, False, inputs, truth, weights, out)
        return np.sqrt(out)

    def vectorised(positions):
        networks = (middle + positions * radius).reshape(-1, *network.shape)
        return np.array(
            [np.sqrt(np.mean((reference.t2fcmac(n, inputs / Q14_ONE)[0] - truth / ONE_GRADE) ** 2)) for n in networks]
        )

    runs = [
        lambda f=f: bee_colony.minimise(f, network.size, 600, np.random.default_rng(0)) for f in (compiled, vectorised)
    ]
    versus("HGSABC, 600 evaluations on 320 pictures, against NumPy", *runs, "10x")


def kernels(grey):
    extractor = features.ResponseFeatures(ClothPyramid(grey, find_cloth(grey)))
    fine, _, smooth, spans = extractor.pyramid.level(4)
    contrast = extractor.response(PillDetector("highlight", 4, 1))
    other, ramps = contrast.copy(), features.soft_thresholds((150,))
    steps = {
        "read the frame once": grey.max,
        "find the cloth": lambda: find_cloth(grey),
        "pool": lambda: pyramid.pool(grey[..., None], 1),
        "halve and blur": lambda: pyramid.downsample(fine),
        "contrast": lambda: pill_maps.local_contrast(smooth, spans),
        "against the weave": lambda: pill_maps.weave_residual(contrast, spans),
        "roughness": lambda: pyramid.roughness(fine, smooth),
        "beside a body": lambda: pill_maps.body_response(contrast, other, spans),
        "tally": lambda: pill_maps.ramp_sums(contrast, spans, ramps),
    }
    times = race(*steps.values())
    header("kernel, 1920x1080 in cells of 4 px", "time", "frame reads")
    for name, seconds in zip(steps, times, strict=True):
        row(name, duration(seconds), f"{seconds / times[0]:.1f}")


def main():
    # Once so large a block has been freed, glibc keeps the peer's planes and does not map them afresh for each frame.
    np.ones(30_000_000, np.uint8)
    header("path", "ours", "peer", "ratio", "target")
    with tempfile.TemporaryDirectory() as folder:
        grey = inspection(Path(folder))
    classifier()
    kernels(grey)
