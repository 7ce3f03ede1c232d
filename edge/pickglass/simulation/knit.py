"""Simulated cloth with pills of its own colour, which show only by relief and shadow under raking light."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from pickglass.io.pictures import Image, png_bytes
from pickglass.simulation.fields import Field, blurred, cast_shadow, slope_towards, smooth_noise

PAPER = 0.88  # its reflectance
# Pills on a square of 72 pill radii a side, at grades 1 to 5.
PILLS_BY_GRADE = (110, 38, 13, 4, 0)


@dataclass(frozen=True)
class Fabric:
    """The cloth to draw."""

    colour: tuple[int, int, int] = (150, 105, 70)  # BGR under full light
    pattern: Literal["jersey", "rib", "plain", "twill", "felt"] = "jersey"
    pitch: float = 6.0  # px from wale to wale
    pill_radius: float = 4.0  # px
    melange: float = 0.04  # how much the yarn's shade varies
    unevenness: float = 0.0  # how much stitches differ in depth and shade, which in coarse knit is at a pill's scale


@dataclass(frozen=True)
class Light:
    """The lamp, and the noise of the camera."""

    strength: float = 1.0
    direction: float = 200.0  # degrees clockwise from +x, towards the lamp
    slope: float = 0.0  # the share by which the light falls across the picture
    noise: float = 2.0  # the sensor's, in grey levels


FABRICS = {
    "jersey": Fabric(),
    # Its unevenness makes it as hard to grade as real knit that is enlarged and darkened: see docs/accuracy.md.
    "dark-coarse": Fabric((48, 34, 30), pitch=11.0, pill_radius=5.0, unevenness=0.11),
    "melange": Fabric((135, 135, 140), pitch=7.0, melange=0.1),
    "rib": Fabric((60, 60, 175), "rib", pitch=8.0, pill_radius=4.5),
    "plain-weave": Fabric((175, 190, 195), "plain", pitch=5.0, pill_radius=3.5),
    "twill": Fabric((70, 110, 85), "twill", pitch=6.0, pill_radius=5.5),
    "felt": Fabric((60, 95, 125), "felt", pill_radius=4.5, melange=0.06),
}
JERSEY = FABRICS["jersey"]
STEADY = Light()


def varied_light(seed: int) -> Light:
    """Another strength, direction and slope for every seed."""
    rng = np.random.default_rng([seed, 3])
    return Light(rng.uniform(0.7, 1.2), rng.uniform(0, 360), rng.uniform(0, 0.35))


def draw_knit(
    seed: int,
    grade: float,
    fabric: Fabric = JERSEY,
    light: Light = STEADY,
    size: tuple[int, int] = (288, 288),
    *,
    disc: bool = False,
    pills: int | None = None,
) -> Image:
    """A BGR picture of `size` (width, height): cloth throughout, or a disc of it on paper with handwriting.

    `pills` overrides the number that the grade implies; for one seed, more pills only add to the earlier ones.
    """
    rng = np.random.default_rng([seed, 0])
    width, height = size
    y, x = np.indices((height, width), np.float32)
    relief, shade = yarn_of(rng, fabric, x, y)
    if pills is None:
        pills = pill_count(rng, grade, fabric.pill_radius, size)
    bumps = _pills(np.random.default_rng([seed, 1]), pills, fabric.pill_radius, size)

    rng = np.random.default_rng([seed, 2])
    towards = math.cos(math.radians(light.direction)), math.sin(math.radians(light.direction))
    cover = np.clip(bumps / (0.35 * fabric.pill_radius), 0, 1)
    yarn = (0.62 + 0.55 * relief) * (1 - 0.09 * fabric.pitch * slope_towards(relief, towards)) * shade
    fibres = blurred(yarn, 2 * fabric.pitch) * (1.06 + 0.06 * smooth_noise(rng, size, 0.7))
    pill = fibres * np.clip(1 - 0.24 * slope_towards(bumps, towards), 0.55, 1.35)
    lit = (yarn * (1 - cover) + pill * cover) * (1 - 0.45 * cast_shadow(bumps, towards, fabric.pill_radius))
    scene = lit[..., None] * np.array(fabric.colour, np.float32)
    if disc:
        scene = _on_paper(rng, scene, x, y, towards)
    fall = 1 + light.slope * ((x / width - 0.5) * towards[0] + (y / height - 0.5) * towards[1])
    exposed = blurred(scene * (light.strength * fall)[..., None], 0.6)
    exposed += light.noise * rng.standard_normal(exposed.shape, np.float32)
    return np.clip(exposed + 0.5, 0, 255).astype(np.uint8)


def pill_count(rng: np.random.Generator, grade: float, radius: float, size: tuple[int, int]) -> int:
    """How many pills of that radius a specimen of that grade and size has."""
    typical = np.expm1(np.interp(grade, range(1, 6), np.log1p(PILLS_BY_GRADE)))
    return round(typical * rng.uniform(0.82, 1.18) * size[0] * size[1] / (72 * radius) ** 2)


def write_knits(folder: Path, pictures: Iterable[tuple[float, Image]]) -> Path:
    """Saves (grade, picture) pairs as a DATA folder."""
    for number, (grade, image) in enumerate(pictures):
        (folder / f"{grade:g}").mkdir(parents=True, exist_ok=True)
        (folder / f"{grade:g}" / f"{number:04}.png").write_bytes(png_bytes(image))
    return folder


def yarn_of(rng: np.random.Generator, fabric: Fabric, x: Field, y: Field) -> tuple[Field, Field]:
    """The yarn's height, 0 to 1, and its shade, about 1."""
    size = x.shape[1], x.shape[0]
    turn, pitch = rng.normal(0, 0.05), fabric.pitch * rng.uniform(0.95, 1.05)
    u = (x * math.cos(turn) + y * math.sin(turn)) / pitch + rng.random() + 0.2 * smooth_noise(rng, size, 5 * pitch)
    v = (y * math.cos(turn) - x * math.sin(turn)) / pitch + rng.random() + 0.2 * smooth_noise(rng, size, 5 * pitch)
    u += 0.04 * smooth_noise(rng, size, pitch / 2)
    ridge = np.abs(np.sin(np.pi * u))
    if fabric.pattern == "plain":
        over = 0.5 + 0.5 * np.sin(np.pi * u) * np.sin(np.pi * v)
        relief = np.maximum(ridge * over, np.abs(np.sin(np.pi * v)) * (1 - over))
    elif fabric.pattern == "twill":
        relief = (0.5 + 0.5 * np.sin(np.pi * (u + v))) * (0.6 + 0.4 * ridge)
    elif fabric.pattern == "felt":
        relief = 0.55 + 0.1 * smooth_noise(rng, size, 0.9)
    else:
        legs = 0.5 + 0.5 * np.cos(2 * np.pi * (1.3 * v + 1.6 * np.abs(u % 1 - 0.5)))
        relief = ridge * (0.65 + 0.35 * legs)
        if fabric.pattern == "rib":
            relief *= 0.8 + 0.2 * np.sin(np.pi * u)
    streaks = 0.8 * smooth_noise(rng, size, 1.5 * pitch, 0.25 * pitch) + 0.6 * smooth_noise(rng, size, 0.25 * pitch)
    shade = (
        1 + fabric.melange * streaks + 0.05 * smooth_noise(rng, size, 0.6) + 0.015 * smooth_noise(rng, size, 4 * pitch)
    )
    if fabric.unevenness:
        gaps = 1 + 3 * fabric.unevenness * smooth_noise(rng, size, 0.3 * pitch)
        relief = np.maximum(1 - (1 - relief) * gaps, -0.7)
        shade = shade * (1 + fabric.unevenness * smooth_noise(rng, size, 0.2 * pitch))
    return relief.astype(np.float32), shade.astype(np.float32)


def _pills(rng: np.random.Generator, count: int, radius: float, size: tuple[int, int]) -> Field:
    """Their height above the cloth, in px."""
    bumps = np.zeros(size[::-1], np.float32)
    margin = min(2 * radius, min(size) / 2)
    for _ in range(count):
        centre = rng.uniform(margin, np.array(size) - margin)
        across, turn = radius * rng.uniform(0.7, 1.3), rng.uniform(0, np.pi)
        along, tall = across * rng.uniform(1, 1.4), across * rng.uniform(0.9, 1.3)
        left, top = np.maximum(centre - along - 1, 0).astype(int)
        patch = bumps[top : int(centre[1] + along + 2), left : int(centre[0] + along + 2)]
        dy, dx = np.indices(patch.shape) + np.array([top - centre[1], left - centre[0]])[:, None, None]
        reach = ((dx * np.cos(turn) + dy * np.sin(turn)) / along) ** 2
        reach += ((dy * np.cos(turn) - dx * np.sin(turn)) / across) ** 2
        np.maximum(patch, tall * np.clip(1 - reach, 0, 1) ** 0.7, out=patch)
    return bumps


def _on_paper(rng: np.random.Generator, scene: Field, x: Field, y: Field, towards: tuple[float, float]) -> Field:
    height, width = x.shape
    radius = 0.44 * min(width, height)
    centre = np.array([width, height]) / 2 + rng.uniform(-0.04, 0.04, 2) * radius
    wobble = 1 + 0.015 * smooth_noise(rng, (width, height), radius / 6)

    def within(offset: float) -> Field:
        distance = np.hypot(x - centre[0] + offset * towards[0], y - centre[1] + offset * towards[1])
        return np.clip(radius * wobble - distance, 0, 1).astype(np.float32)

    paper = np.full((height, width), round(255 * PAPER), np.uint8)
    corner = round(0.02 * width), round(0.12 * height)
    cv2.putText(paper, "A7", corner, cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, radius / 200, (70,), 2, cv2.LINE_AA)
    ground = paper * (1 - 0.4 * blurred(within(0.015 * radius), 0.008 * radius + 0.5))
    cloth = within(0)[..., None]
    return (scene * cloth + ground[..., None] * (1 - cloth)).astype(np.float32)
