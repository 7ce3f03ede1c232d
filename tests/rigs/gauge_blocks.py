"""Flat parts of exactly known size, drawn by counting sub-pixel samples. The drawing uses none of the product."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.tasks.parts.dimensions import Gauge
from pickglass.tasks.parts.segmentation import segment

SAMPLES = 4  # each way in a pixel
MM_PER_PX = 0.25
TOLERANCES = ("plate:length=30.1+-0.2,width=12.5..", "ring:hole=9.05+-0.2")  # of `shapes`, at that scale


class Block(NamedTuple):
    """A shape and its true sizes, in pixels. `inside` tells which points (x, y) it covers."""

    inside: object
    length: float
    width: float
    hole: float | None = None

    @property
    def sizes(self):
        return {"length": self.length, "width": self.width} | ({"hole": self.hole} if self.hole else {})


def plate(length, width, hole=None):
    def inside(x, y):
        return (abs(x) < length / 2) & (abs(y) < width / 2) & (np.hypot(x - length / 5, y) >= (hole or 0) / 2)

    return Block(inside, length, width, hole)


def ring(outer, hole):
    return Block(lambda x, y: (np.hypot(x, y) < outer / 2) & (np.hypot(x, y) > hole / 2), outer, outer, hole)


def hexagon(flats, hole):
    def inside(x, y):
        return (np.maximum(abs(y), abs(x) * math.sqrt(0.75) + abs(y) / 2) < flats / 2) & (np.hypot(x, y) > hole / 2)

    return Block(inside, flats / math.sqrt(0.75), flats, hole)


def oval(length, width):
    return Block(lambda x, y: np.hypot(x / length, y / width) < 0.5, length, width)


def tee(length, head):
    def inside(x, y):
        return (abs(x) < length / 2) & (abs(y) < np.where(x < -0.35 * length, head / 2, 0.3 * head))

    return Block(inside, length, head)


def wedge(length, width):
    """An isosceles triangle that is narrowest from its long side to the apex."""
    return Block(lambda x, y: (y > -width / 2) & (abs(x) / (length / 2) < 0.5 - y / width), length, width)


def shapes(scale=1.0):
    return {
        "plate": plate(120.4 * scale, 50.7 * scale, 20.3 * scale),
        "ring": ring(80.6 * scale, 36.2 * scale),
        "hexagon": hexagon(70.3 * scale, 33.5 * scale),
        "oval": oval(110.2 * scale, 56.9 * scale),
        "tee": tee(130.5 * scale, 44.4 * scale),
        "wedge": wedge(120.8 * scale, 52.3 * scale),
    }


def draw(block, seed, size=(320, 240), ground=(40, 45, 40), colour=(190, 185, 180), blur=0.6, noise=2.0, shadow=0.0):
    """A BGR picture of it near the middle, at any angle."""
    random = np.random.default_rng(seed)
    angle, (cx, cy) = random.uniform(0, 2 * math.pi), np.array(size) / 2 + random.uniform(-15, 15, 2)
    cover = np.zeros(size[::-1], np.float32)
    # Each sample has a row and a column of its own, so that a level edge is placed as finely as a slanted one.
    for place in range(SAMPLES**2):
        x = np.arange(size[0], dtype=np.float32) + np.float32((place + 0.5) / SAMPLES**2 - cx)
        y = np.arange(size[1], dtype=np.float32)[:, None] + np.float32((place * 5 % SAMPLES**2 + 0.5) / SAMPLES**2 - cy)
        cover += block.inside(x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle))
    cover = cover[..., None] / SAMPLES**2
    shade = 1 - shadow * cv2.GaussianBlur(np.roll(cover, (4, 3), (0, 1)), (0, 0), 4)[..., None]
    scene = (cover * np.float32(colour) + (1 - cover) * shade * np.float32(ground)).astype(np.float32)
    scene = cv2.GaussianBlur(scene, (0, 0), blur) if blur else scene
    return np.clip(scene + noise * random.standard_normal(scene.shape, np.float32) + 0.5, 0, 255).astype(np.uint8)


def write_set(folder, names=("plate", "ring", "oval"), count=6):
    """A DATA folder, at MM_PER_PX."""
    for number, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for seed in range(number * count, (number + 1) * count):
            cv2.imwrite(str(folder / name / f"{seed}.png"), draw(shapes()[name], seed))
    return folder


def sizes(image, segmenter="contrast", seams=False):
    """The product's sizes of the most salient part, each with its uncertainty, in pixels and with no model."""
    return Gauge(image, 1.0).sizes(image, segment(image, segmenter), segmenter, seams)


def measured(image, segmenter="contrast"):
    return {name: size.value for name, size in sizes(image, segmenter).items()}
