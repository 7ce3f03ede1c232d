"""Simulated photographs of parts on a belt or a table: colour, relief, a cast shadow, uneven light and noise.

A part is a list of solids in millimetres. The same arguments give the same picture.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, png_bytes

Field = NDArray[np.floating[Any]]
Colour = tuple[float, float, float]  # BGR, from 0 to 1
Surface = Literal["belt", "ribbed", "table", "paper"]

VIEW_MM = 120.0  # across the frame's shorter side
REACH_MM = 48.0  # no part or shadow reaches further from the part's centre
STEEL, BRASS, COPPER = (0.60, 0.59, 0.57), (0.27, 0.56, 0.68), (0.28, 0.40, 0.68)
RED, BLUE, BLACK = (0.12, 0.12, 0.68), (0.62, 0.28, 0.10), (0.13, 0.13, 0.14)
SURFACES: dict[Surface, Colour] = {
    "ribbed": (0.42, 0.68, 0.22),
    "belt": (0.20, 0.27, 0.13),
    "table": (0.45, 0.62, 0.76),
    "paper": (0.82, 0.83, 0.82),
}


class Solid(NamedTuple):
    """A shape as a signed distance field, with its colour and relief."""

    depth: Field  # mm inside its edge; negative outside
    colour: Colour
    relief: Field | float = 0.0  # mm


def _disc(x: Field, y: Field, radius: float) -> Field:
    return radius - np.hypot(x, y)


def _bar(x: Field, y: Field, start: float, end: float, width: float) -> Field:
    return np.minimum(np.minimum(x - start, end - x), width / 2 - np.abs(y))


def _hexagon(x: Field, y: Field, across: float) -> Field:
    return across / 2 - np.maximum(np.abs(y), 0.866 * np.abs(x) + 0.5 * np.abs(y))


def _bolt(x: Field, y: Field) -> list[Solid]:
    thread = np.sin(4 * x + 0.5 * y)
    return [Solid(_bar(x, y, -14, 20, 8) + 0.3 * thread, STEEL, 0.2 * thread), Solid(_bar(x, y, -20, -14, 14), STEEL)]


def _spanner(x: Field, y: Field) -> list[Solid]:
    jaw = np.minimum(_disc(x - 27, y, 10), -_bar(x, y, 25, 40, 9))
    ring = np.minimum(_disc(x + 29, y, 8), -_hexagon(x + 29, y, 9))
    return [Solid(np.maximum(_bar(x, y, -23, 20, 7), np.maximum(jaw, ring)), STEEL)]


def _pliers(x: Field, y: Field) -> list[Solid]:
    grips = _bar(x, np.abs(y) - 2.2 * np.sqrt(np.maximum(8 - x, 0)), -34, 4, 5)
    return [Solid(np.minimum(_bar(x, y, 2, 32, 14), 0.25 * (36 - x) - np.abs(y)), BLACK), Solid(grips, BLUE)]


def _bracket(x: Field, y: Field) -> list[Solid]:
    plate = np.maximum(_bar(x, y + 8, -22, 22, 10), _bar(y, x + 17, -13, 14, 10))
    return [Solid(np.minimum(plate, -_disc(x - 16, y + 8, 2.5)), BRASS)]


def _token(colour: Colour, stamp: Callable[[Field, Field], Field]) -> Callable[[Field, Field], list[Solid]]:
    """Tokens are all one size. `stamp` is the depth inside the raised figure."""

    def solids(x: Field, y: Field) -> list[Solid]:
        raised = np.maximum(stamp(x, y), -_disc(x, y, 14.5))
        return [Solid(_disc(x, y, 16), colour, 0.25 * np.tanh(2.5 * raised))]

    return solids


_STAMPS: dict[str, Callable[[Field, Field], Field]] = {
    "star": lambda x, y: _disc(x, y, 8) + 3.5 * np.cos(5 * np.arctan2(y, x)),
    "cross": lambda x, y: np.maximum(_bar(x, y, -11, 11, 5), _bar(y, x, -11, 11, 5)),
    "seven": lambda x, y: np.maximum(_bar(x, y + 8, -7, 7, 4), _bar(y, x + 0.5 * y - 1, -9, 10, 4.5)),
}
HARDWARE: dict[str, Callable[[Field, Field], list[Solid]]] = {
    "nut": lambda x, y: [Solid(np.minimum(_hexagon(x, y, 19), -_disc(x, y, 5.5)), STEEL)],
    "small nut": lambda x, y: [Solid(np.minimum(_hexagon(x, y, 14), -_disc(x, y, 4)), STEEL)],
    "washer": lambda x, y: [Solid(np.minimum(_disc(x, y, 11), -_disc(x, y, 5.5)), STEEL)],
    "bolt": _bolt,
    "left bracket": _bracket,
    "right bracket": lambda x, y: _bracket(x, -y),
}
TOOLS: dict[str, Callable[[Field, Field], list[Solid]]] = {
    "spanner": _spanner,
    "pliers": _pliers,
    "screwdriver": lambda x, y: [Solid(_bar(x, y, -8, 38, 3.5), STEEL), Solid(_bar(x, y, -38, -8, 11), RED)],
    "hammer": lambda x, y: [Solid(_bar(x, y, -36, 26, 7), RED), Solid(_bar(x, y, 24, 34, 28), BLACK)],
    "chisel": lambda x, y: [Solid(_bar(x, y, -6, 36, 7), STEEL), Solid(_bar(x, y, -36, -6, 11), RED)],
}
TOKENS = {
    f"{metal} {figure}": _token(colour, stamp)
    for metal, colour in (("steel", STEEL), ("brass", BRASS), ("copper", COPPER))
    for figure, stamp in _STAMPS.items()
}
PARTS = HARDWARE | TOOLS | TOKENS


class Placed(NamedTuple):
    """A part and where it lies."""

    part: str  # a key of PARTS
    centre: tuple[float, float] | None = None  # as shares of the frame's width and height. None: anywhere in view
    angle: float | None = None  # degrees. None: any


def photograph(
    *parts: str | Placed, seed: int, size: tuple[int, int] = (480, 360), surface: Surface = "belt", light: float = 1.0
) -> Image:
    """A BGR picture of `size` (width, height), at VIEW_MM / min(size) mm a pixel. No parts: the bare surface."""
    random = np.random.default_rng(seed)
    scene = bare_surface(surface, size, random)
    lamp = random.normal(-2.2, 0.35)  # the bearing of the light, in radians
    for part in parts:
        lay(scene, Placed(part) if isinstance(part, str) else part, lamp, random, min(size) / VIEW_MM)
    slope_x, slope_y = random.uniform(-0.08, 0.08, 2).tolist()
    return exposed(scene, random, 255 * light * random.uniform(0.92, 1.08), slope_x, slope_y)


def exposed(
    scene: Field, random: np.random.Generator, white: float = 255, slope_x: float = 0, slope_y: float = 0
) -> Image:
    """The camera's picture of a scene, which is spoilt. The light slopes by so much from the middle to each side."""
    y, x = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in scene.shape[:2]))
    falloff = 1 + slope_x * x + slope_y * y - 0.07 * (x * x + y * y)
    scene *= falloff[..., None] * white
    seen = cv2.GaussianBlur(scene, (3, 3), 0.6) + 2 * random.standard_normal(scene.shape, np.float32)
    return np.clip(seen + 0.5, 0, 255).astype(np.uint8)


def write_set(
    folder: Path,
    parts: Sequence[str],
    count: int,
    *,
    seed: int = 0,
    size: tuple[int, int] = (480, 360),
    surface: Surface = "belt",
) -> Path:
    """Writes `count` photographs of each part into a folder of class folders."""
    seeds = np.random.default_rng(seed).integers(2**32, size=(len(parts), count)).tolist()
    for part, own in zip(parts, seeds, strict=True):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for number, one in enumerate(own):
            picture = photograph(part, seed=one, size=size, surface=surface)
            (folder / part / f"{number:04}.png").write_bytes(png_bytes(picture))
    return folder


def _mottle(cells: tuple[int, int], size: tuple[int, int], random: np.random.Generator) -> Field:
    coarse = random.standard_normal(cells[::-1], np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def bare_surface(surface: Surface, size: tuple[int, int], random: np.random.Generator) -> Field:
    """BGR, from 0 to 1."""
    grain = {"belt": 0.04, "ribbed": 0.01, "table": 0.05, "paper": 0.005}[surface] * _mottle((6, 70), size, random)
    shade = 1 + grain + 0.015 * _mottle((160, 120), size, random)
    if surface == "ribbed":
        shade *= _modules(size, random)
    return shade[..., None] * np.array(SURFACES[surface], np.float32)


def _modules(size: tuple[int, int], random: np.random.Generator) -> Field:
    """The shading of a modular belt at any place in its travel: pale ribs along it, and dark staggered seams across."""
    px = min(size) / VIEW_MM
    x = np.arange(size[0], dtype=np.float32) / px + random.uniform(0, 3)
    y = np.arange(size[1], dtype=np.float32)[:, None] / px + random.uniform(0, 40) + 12 * (x // 16 % 2)
    rib, groove, seam = (
        np.clip((width - phase) * px, 0, 1) for width, phase in ((5, x % 32), (1, x % 16), (1.3, y % 40))
    )
    return np.asarray((1 + 0.12 * rib) * (1 - 0.45 * groove) * (1 - 0.8 * seam), np.float32)


def lay(scene: Field, placed: Placed, lamp: float, random: np.random.Generator, px: float) -> None:
    """Draws a part and its shadow. `lamp` is the bearing of the light in radians, and `px` a millimetre."""
    height, width = scene.shape[:2]
    room = (REACH_MM if placed.part in TOOLS else 32) * px
    anywhere = random.uniform(room, width - room), random.uniform(room, height - room)
    cx, cy = (placed.centre[0] * width, placed.centre[1] * height) if placed.centre else anywhere
    angle = math.radians(random.uniform(0, 360) if placed.angle is None else placed.angle)
    left, top = max(0, int(cx - room)), max(0, int(cy - room))
    view = scene[top : max(0, int(cy + room)), left : max(0, int(cx + room))]
    if min(view.shape[:2]) < 2:
        return
    size = view.shape[1], view.shape[0]
    unit = px * random.normal(1, 0.008)
    across = (np.arange(size[0], dtype=np.float32) + (left - cx)) / unit
    down = (np.arange(size[1], dtype=np.float32)[:, None] + (top - cy)) / unit
    cos, sin = math.cos(angle), math.sin(angle)
    solids = PARTS[placed.part](cos * across + sin * down, cos * down - sin * across)

    covers = [np.clip(solid.depth * px + 0.5, 0, 1) for solid in solids]
    shift = np.array([[1, 0, -2 * px * math.cos(lamp)], [0, 1, -2 * px * math.sin(lamp)]])
    shadow = cv2.GaussianBlur(cv2.warpAffine(np.max(covers, axis=0), shift, size), (0, 0), 1.2 * px)
    view *= 1 - 0.35 * shadow[..., None]
    tarnish = random.uniform(0.88, 1.08) + 0.04 * _mottle((24, 24), size, random)
    for solid, cover in zip(solids, covers, strict=True):
        rise_y, rise_x = np.gradient(0.5 * np.tanh(solid.depth) + solid.relief, 1 / px)
        lit = tarnish * (1 - 0.8 * (rise_x * math.cos(lamp) + rise_y * math.sin(lamp)) - 0.3 * np.hypot(rise_x, rise_y))
        colour = np.array(solid.colour, np.float32) * random.normal(1, 0.015, 3).astype(np.float32)
        view += cover[..., None] * (lit[..., None] * colour - view)
