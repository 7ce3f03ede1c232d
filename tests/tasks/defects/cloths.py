"""Simulated data sets for the defect tests and benchmarks."""

import cv2
import numpy as np

from pickglass.simulation import weave
from pickglass.training.records import Dataset, Sample


def dataset_of(folder, pictures, mm_per_px=None):
    """Saves {label: pictures} as class folders."""
    samples = []
    for label, images in pictures.items():
        (folder / label).mkdir(parents=True)
        for index, image in enumerate(images):
            path = folder / label / f"{index:03}.png"
            cv2.imwrite(str(path), image)
            samples.append(Sample(path, label, str(path)))
    return Dataset(samples, mm_per_px)


def tiles(rng, count, side=256, article=weave.PLAIN):
    return [weave.cloth(rng, side, side, article) for _ in range(count)]


def flawed(rng, kind, side=256):
    at = tuple(int(place) for place in rng.integers(side // 8, side - side // 8, 2))
    return weave.plant(rng, weave.cloth(rng, side, side), kind, 1.2, at)


def lit(image, light):
    return np.clip(np.rint(image * light), 0, 255).astype(np.uint8)


def dyed(image, bgr=(1.2, 0.9, 0.7)):
    return lit(image[..., None], np.array(bgr))


def touches(region, mask):
    return bool(mask[region.y : region.y + region.height, region.x : region.x + region.width].any())
