"""Pills and neps on any cloth, photographed under one lamp or several.

A surface is a colour and a relief, so a scan with a normal map serves as well as drawn cloth. It is lit as a matt
surface (Lambert), with cast shadows. Nothing here has been compared with a real lamp.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.simulation.fields import Field, blurred, cast_shadow, smooth_noise
from pickglass.simulation.knit import Fabric, Light, yarn_of

SIZE_SCATTER = 0.22  # the standard deviation of the logarithm of a pill's radius
CLUSTERED = 0.3  # the share of pills that form beside an earlier one


class Ball(NamedTuple):
    """Where a pill or a nep lies, in px."""

    x: float
    y: float
    radius: float


class Fibres(NamedTuple):
    """What a pill or a nep looks like."""

    radius: float = 4.5  # px, typically
    height: float = 1.0  # in radii
    tint: float = 1.06  # its shade over that of the cloth around it
    opacity: float = 1.0  # how well it hides the weave
    stretch: float = 1.4  # its length over its width, at most
    roughness: float = 0.06  # of its own shade


class Rig(NamedTuple):
    """What all the lamps of a set-up share."""

    elevation: float = 30.0  # degrees above the cloth
    shading: float = 0.24  # the change of brightness on a slope of 1
    shadow: float = 0.45  # the share of the light that a cast shadow takes away
    blur: float = 0.6  # px, of the lens


PILLS, RIG = Fibres(), Rig()


@dataclass(frozen=True)
class Surface:
    """A piece of cloth, before it is lit."""

    colour: Field  # (height, width, channel) under full light, in grey levels
    slopes: Field  # (height, width, x or y), of the yarn
    bumps: Field  # px above the yarn, of pills and neps
    radius: float = PILLS.radius  # px, of the largest kind of bump, which sets the length of the shadows

    @classmethod
    def flat(cls, colour: Field | Image) -> "Surface":
        """Cloth without relief, such as a photograph that already holds its own shading."""
        zeros = np.zeros((*colour.shape[:2], 2), np.float32)
        return cls(np.atleast_3d(colour).astype(np.float32), zeros, zeros[..., 0].copy())

    @property
    def size(self) -> tuple[int, int]:
        return self.bumps.shape[1], self.bumps.shape[0]


def drawn_cloth(rng: np.random.Generator, fabric: Fabric, size: tuple[int, int]) -> Surface:
    """One of the knit simulator's fabrics."""
    y, x = np.indices(size[::-1], np.float32)
    relief, shade = yarn_of(rng, fabric, x, y)
    colour = ((0.62 + 0.55 * relief) * shade)[..., None] * np.array(fabric.colour, np.float32)
    return replace(Surface.flat(colour), slopes=0.375 * fabric.pitch * _gradient(relief))


def scanned_cloth(
    rng: np.random.Generator, colour: Image, normals: Image | None, size: tuple[int, int], zoom: float
) -> Surface:
    """A random place of a scan, at any angle. `normals` is its normal map in OpenGL's convention, read as BGR."""
    angle = rng.uniform(0, 2 * math.pi)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]], np.float32)
    side = min(math.ceil(math.hypot(*size) / zoom) + 4, *colour.shape[:2])
    top, left = (int(rng.integers(length - side + 1)) for length in colour.shape[:2])

    def placed(scan: Image) -> Field:
        crop = scan[top : top + side, left : left + side]
        scaled = cv2.resize(crop, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        matrix = np.column_stack([turn, np.array(size) / 2 - turn @ np.full(2, len(scaled) / 2)])
        return cv2.warpAffine(scaled, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT).astype(np.float32)

    surface = Surface.flat(placed(colour))
    if normals is None:
        return surface
    z, up, right = np.moveaxis(placed(normals) / 127.5 - 1, -1, 0)
    return replace(surface, slopes=np.stack([-right, up], -1) / np.maximum(z, 0.3)[..., None] @ turn.T)


def scattered(rng: np.random.Generator, count: int, radius: float, size: tuple[int, int]) -> list[Ball]:
    """Places for that many balls, some of them in clusters."""
    balls: list[Ball] = []
    margin = min(2 * radius, min(size) / 2)
    for _ in range(count):
        centre = rng.uniform(margin, np.array(size) - margin)
        if balls and rng.random() < CLUSTERED:
            angle, distance = rng.uniform(0, 2 * math.pi), radius * rng.uniform(1.8, 5)
            centre = np.array(balls[rng.integers(len(balls))][:2]) + distance * np.array([np.cos(angle), np.sin(angle)])
        x, y = np.clip(centre, margin, np.array(size) - margin)
        balls.append(Ball(x, y, radius * math.exp(SIZE_SCATTER * np.clip(rng.normal(), -2, 2))))
    return balls


def with_balls(rng: np.random.Generator, surface: Surface, balls: Sequence[Ball], fibres: Fibres = PILLS) -> Surface:
    """The cloth with lumpy balls of its own fibres on it."""
    if not balls:
        return surface
    size = surface.size
    bumps, lumps = np.zeros_like(surface.bumps), smooth_noise(rng, size, 0.4 * fibres.radius)
    for x, y, radius in balls:
        stretch, turn = rng.uniform(1, fibres.stretch) ** 0.5, rng.uniform(0, np.pi)
        reach = 1.3 * radius * stretch + 1
        box = np.s_[max(int(y - reach), 0) : int(y + reach) + 1, max(int(x - reach), 0) : int(x + reach) + 1]
        dy, dx = np.indices(bumps[box].shape) + np.array([box[0].start - y, box[1].start - x])[:, None, None]
        along, across = dx * np.cos(turn) + dy * np.sin(turn), dy * np.cos(turn) - dx * np.sin(turn)
        inside = 1 - ((along / stretch) ** 2 + (across * stretch) ** 2) / radius**2 * (1 + 0.13 * lumps[box])
        tall = radius * fibres.height * rng.uniform(0.85, 1.25)
        np.maximum(bumps[box], tall * np.clip(inside, 0, 1) ** 0.7, out=bumps[box])
    cover = fibres.opacity * np.clip(bumps / (0.35 * fibres.radius * fibres.height), 0, 1)[..., None]
    shade = fibres.tint + fibres.roughness * smooth_noise(rng, size, 0.8)
    own = np.atleast_3d(blurred(surface.colour, fibres.radius * rng.uniform(0.7, 1.6))) * shade[..., None]
    colour = surface.colour * (1 - cover) + own * cover
    radius = max(fibres.radius, surface.radius) if surface.bumps.any() else fibres.radius
    return Surface(colour, surface.slopes * (1 - cover), np.maximum(surface.bumps, bumps), radius)


def photograph(
    rng: np.random.Generator, surface: Surface, light: Light, rig: Rig = RIG, shift: tuple[float, float] = (0, 0)
) -> Image:
    """The surface under one lamp, moved by `shift` px. It is grey if the surface has one channel."""
    width, height = surface.size
    towards = math.cos(math.radians(light.direction)), math.sin(math.radians(light.direction))
    facing = (surface.slopes + _gradient(surface.bumps)) @ np.array(towards, np.float32)
    lit = np.clip(1 - rig.shading * facing, 1 - max(rig.shadow, 0.45), 1 + max(rig.shading, 0.35))
    if surface.bumps.any():
        lit *= 1 - rig.shadow * cast_shadow(surface.bumps, towards, surface.radius, rig.elevation)
    y, x = np.indices((height, width), np.float32)
    lit *= light.strength * (1 + light.slope * ((x / width - 0.5) * towards[0] + (y / height - 0.5) * towards[1]))
    exposed = blurred(surface.colour * lit[..., None], rig.blur)
    if any(shift):
        moved = np.array([[1, 0, shift[0]], [0, 1, shift[1]]])
        exposed = np.asarray(cv2.warpAffine(exposed, moved, surface.size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT))
    exposed += light.noise * rng.standard_normal(exposed.shape, np.float32)
    return np.clip(exposed + 0.5, 0, 255).astype(np.uint8)


def under_lamps(
    rng: np.random.Generator,
    surface: Surface,
    directions: Sequence[float] = (0, 90, 180, 270),
    light: Light = Light(slope=0.35),  # noqa: B008 - it is frozen
    rig: Rig = RIG,
    movement: float = 1.0,
) -> list[Image]:
    """A frame under each lamp. The lamps differ in strength and aim, and frames move by up to `movement` px."""
    frames = []
    for direction in directions:
        strength, slope = light.strength * rng.uniform(0.75, 1.1), light.slope * rng.uniform(0.3, 1)
        own = Light(strength, direction + rng.uniform(-8, 8), slope, light.noise)
        x, y = rng.uniform(-movement / 2, movement / 2, 2)
        frames.append(photograph(rng, surface, own, rig, (x, y)))
    return frames


def _gradient(heights: Field) -> Field:
    down, across = np.gradient(heights)
    return np.stack([across, down], -1)
