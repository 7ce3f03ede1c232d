"""Rendered pictures with the places of their pills, as the network's inputs and targets."""

from dataclasses import replace

import cv2
import numpy as np

from pickglass.inspection.ratio_images import relief_picture
from pickglass.io.pictures import read_picture
from pickglass.kernels.pilling.pill_maps import PAD
from pickglass.simulation.fields import blurred
from pickglass.simulation.knit import Light
from pickglass.simulation.specimens import Fibres, Rig, photograph, scattered, under_lamps, with_balls
from pickglass.tasks.pilling.features import network_inputs
from pickglass.tasks.pilling.pyramid import ClothPyramid
from pickglass.tasks.pilling.segmentation import whole_picture
from tools.pill_network.cloths import log_uniform, random_cloth

SIDE = 160  # px
RELIEF_SHARE = 0.17  # of the examples, which are relief pictures from several lamps
LAMP_LAYOUTS = ((0, 180), (0, 90), (0, 120, 240), (0, 90, 180), *[(0, 90, 180, 270)] * 4)
CORE = 0.75  # of a pill's radius, at which its target has fallen to a half


def read_scans(folder):
    """Each NAME-colour.jpg, with NAME-normals.jpg if there is one."""
    pairs = [
        (path, path.with_name(path.name.replace("colour", "normals"))) for path in sorted(folder.glob("*-colour.*"))
    ]
    return [(read_picture(colour), read_picture(normals) if normals.exists() else None) for colour, normals in pairs]


def picture(rng, scans):
    """A picture, and its pills."""
    cloth = random_cloth(rng, scans, SIDE)
    fibres = Fibres(
        radius=log_uniform(rng, 3.3, 7.5),
        height=rng.uniform(0.6, 1.2),
        tint=rng.uniform(0.95, 1.2),
        opacity=min(1, rng.uniform(0.6, 1.4)),
        stretch=rng.uniform(1.1, 2),
        roughness=rng.uniform(0.02, 0.12),
    )
    count = 0 if rng.random() < 0.1 else round(log_uniform(rng, 2, 40) * 4.5 / fibres.radius)
    pills = scattered(rng, count, fibres.radius, cloth.size)
    surface = with_balls(rng, cloth, pills, fibres)
    level = log_uniform(rng, 22, 170) if rng.random() < 0.5 else rng.uniform(70, 210)
    rig = Rig(rng.uniform(20, 42), rng.uniform(0.08, 0.36), rng.uniform(0.27, 0.62), rng.uniform(0.3, 1.0))
    light = Light(level, rng.uniform(0, 360), rng.uniform(0, 0.5), rng.uniform(0.7, 3.5))
    if rng.random() < RELIEF_SHARE:
        directions = light.direction + np.array(LAMP_LAYOUTS[rng.integers(len(LAMP_LAYOUTS))])
        return relief_picture(under_lamps(rng, surface, directions, light, rig, rng.uniform(0, 2))), pills
    if count and rng.random() < 0.4:  # fibres are translucent, so a real shadow is softer than a traced one
        surface = replace(surface, bumps=blurred(surface.bumps, fibres.radius * rng.uniform(0.1, 0.3)))
    image = photograph(rng, surface, light, rig)
    if rng.random() < 0.4:
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 96))])[1], 0)
    return image, pills


def example(seed, scans):
    """The inputs (row, column, channel), and the target for each cell, from 0 to 255."""
    image, pills = picture(np.random.default_rng(seed), scans)
    inputs = network_inputs(ClothPyramid(image, whole_picture(image)).level(2))[PAD:-PAD, PAD:-PAD]
    y, x = 2 * np.indices(inputs.shape[:2], np.float32) + 0.5
    target = np.zeros_like(x)
    for pill in pills:
        distance = ((x - pill.x) ** 2 + (y - pill.y) ** 2) / (CORE * pill.radius) ** 2
        np.maximum(target, np.exp2(-(np.minimum(distance, 9) ** 1.5)), out=target)
    return inputs, np.rint(255 * target).astype(np.uint8)
