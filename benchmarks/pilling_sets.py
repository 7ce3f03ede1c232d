"""Simulated pilling specimens, written as DATA: on enlarged real knit, on nep cloth, and under several lamps."""

import csv
from dataclasses import replace

import cv2
import numpy as np

from pickglass.io.pictures import png_bytes, read_picture
from pickglass.simulation import specimens
from pickglass.simulation.fields import smooth_noise
from pickglass.simulation.knit import FABRICS, Light, pill_count, varied_light
from pickglass.simulation.prints import printed
from pickglass.simulation.specimens import PILLS, Fibres, Surface, drawn_cloth, scanned_cloth, scattered, with_balls

SIZE = 288, 288
ENLARGED, DARKENED = 2, 0.35
# What the cloth has before rubbing, and how many of them a picture shows on average.
NEPS = {
    "neps": (Fibres(2.3, tint=1.25), 40),
    "bouclé": (Fibres(3.0, height=0.6, tint=1.0, opacity=0.6, stretch=2.0), 150),
    "neps like pills": (PILLS, 12),
}
PATTERNED = "gingham_check", "fabric_pattern_05", "denim_fabric_06", "print", "melange"
PLAIN_SCANS = "caban", "cotton_jersey", "crepe_satin", "rough_linen"


def pilled(rng, cloth, grade):
    count = pill_count(rng, grade, PILLS.radius, cloth.size)
    return with_balls(rng, cloth, scattered(rng, count, PILLS.radius, cloth.size))


def bench_light(seed):
    """Of any strength and slope, from within 30 degrees of one side."""
    light = varied_light(seed)
    return replace(light, direction=150 + light.direction / 6)


def write_set(folder, seeds, specimen):
    """`specimen(rng, seed, grade)` gives its frames, its article, and its unrubbed piece's frames or none."""
    folder.mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["file", "label", "group", "article", "reference", "lamp"])
        for seed in seeds:
            grade = seed % 5 + 1
            frames, article, reference = specimen(np.random.default_rng([seed, 17]), seed, grade)
            for lamp, frame in enumerate(frames):
                name, unrubbed = f"{seed}-{lamp}.png", f"{seed}-{lamp}-unrubbed.png" if reference else ""
                (folder / name).write_bytes(png_bytes(frame))
                if reference:
                    (folder / unrubbed).write_bytes(png_bytes(reference[lamp]))
                rows.writerow([name, grade, seed, article, unrubbed, lamp + 1])
    return folder


def dark_knit(half, light=bench_light):
    """Specimens of the real knit without pills in `half`, enlarged and darkened before pills are put on it."""
    cloths = [read_picture(path) for path in sorted((half / "5").iterdir())]

    def specimen(rng, seed, grade):
        cloth, side = cloths[seed % len(cloths)], SIZE[0] // ENLARGED
        y, x = rng.integers(len(cloth) - side, size=2)
        coarse = cv2.resize(cloth[y : y + side, x : x + side], SIZE, interpolation=cv2.INTER_CUBIC)
        return [specimens.photograph(rng, pilled(rng, Surface.flat(DARKENED * coarse), grade), light(seed))], "", []

    return specimen


def nep_cloth(kind, *, same_piece=False):
    """Specimens with neps. The unrubbed piece is the specimen itself, or another piece, whose neps lie elsewhere."""
    fibres, mean = NEPS[kind]

    def piece(rng):
        cloth = drawn_cloth(rng, FABRICS["jersey"], SIZE)
        return with_balls(rng, cloth, scattered(rng, rng.poisson(mean), fibres.radius, SIZE), fibres)

    def specimen(rng, seed, grade):
        cloth, light = piece(rng), bench_light(seed)
        picture = specimens.photograph(rng, pilled(rng, cloth, grade), light)
        unrubbed = specimens.photograph(rng, cloth if same_piece else piece(rng), light)
        return [picture], "", [unrubbed]

    return specimen


def drawn(names):
    """Specimens of the knit simulator's fabrics, each an article."""

    def specimen(rng, seed, grade):
        name = names[seed // 5 % len(names)]
        cloth = pilled(rng, drawn_cloth(rng, FABRICS[name], SIZE), grade)
        return [specimens.photograph(rng, cloth, bench_light(seed))], name, []

    return specimen


def scanned(folder, names, directions=(0, 90, 180, 270)):
    """Specimens of the scans in `folder`. "print" and "melange" are dyed onto a plain scan."""
    scans = {path.stem: read_picture(path) for path in folder.glob("*.jpg")}

    def specimen(rng, seed, grade):
        name = names[seed // 5 % len(names)]
        base = {"print": "rough_linen", "melange": "cotton_jersey"}.get(name, name)
        normals = scans.get(f"{base}-normals", scans["rough_linen-normals"])
        cloth = scanned_cloth(rng, scans[f"{base}-colour"], normals, SIZE, rng.uniform(0.55, 0.7))
        colour = cloth.colour
        if name == "print":
            colour = colour * printed(rng, *SIZE, design=seed % 3) / 190
        elif name == "melange":
            streaks = 0.2 * smooth_noise(rng, SIZE, 8, 1.5) + 0.2 * smooth_noise(rng, SIZE, 2.5)
            colour = 0.6 * colour * np.exp(streaks)[..., None]
        cloth = Surface(
            (colour * min(1, 200 / np.percentile(colour, 95))).astype(np.float32), 3 * cloth.slopes, cloth.bumps
        )
        return specimens.under_lamps(rng, pilled(rng, cloth, grade), directions, Light(slope=0.4, noise=2.5)), name, []

    return specimen
