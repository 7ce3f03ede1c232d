"""Simulated woven cloth, and the faults that a loom or a finishing line leaves in it.

Everything follows from the random generator that is passed in, so a seed gives the same picture
again. `plant` also works on photographs of real cloth.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Field = NDArray[np.float32]


@dataclass(frozen=True)
class Article:
    """A cloth: each end passes over `over` picks and under `under`, one pick on from the last."""

    over: int = 1
    under: int = 1
    end_px: float = 3.3  # from one warp thread to the next
    pick_px: float = 3.7  # from one weft thread to the next
    level: float = 125.0  # mean grey
    contrast: float = 0.2  # of warp against weft


PLAIN = Article()
TWILL = Article(over=2, under=2, end_px=1.9, pick_px=2.3, contrast=0.25)
CANVAS = Article(end_px=6.4, pick_px=7.1, level=150.0)


def cloth(rng: np.random.Generator, width: int = 256, height: int = 256, article: Article = PLAIN) -> Grey:
    """Good cloth, with the warp running down the picture."""
    end = _threads(rng, width, article.end_px)[None, :]
    pick = _threads(rng, height, article.pick_px)[:, None]
    ends, picks = end.astype(np.int32), pick.astype(np.int32)
    warp_on_top = (picks - ends) % (article.over + article.under) < article.over
    warp = np.sin(np.pi * (end - ends)) * rng.normal(1.0, 0.03, ends.max() + 1)[ends]
    weft = np.sin(np.pi * (pick - picks)) * rng.normal(1.0, 0.03, picks.max() + 1)[picks]
    face = np.where(
        warp_on_top,
        (0.75 + 0.4 * warp.astype(np.float32)) * (1 + article.contrast),
        (0.75 + 0.4 * weft.astype(np.float32)) * (1 - article.contrast),
    )
    face *= 1 + 0.04 * _grain(rng, face.shape, 0.8) + 0.008 * _grain(rng, face.shape, 4.0)
    lit = cv2.GaussianBlur(face, (0, 0), 0.7) * article.level * rng.uniform(0.95, 1.05)
    return _grey(lit + 1.5 * rng.standard_normal(face.shape, np.float32))


def plant(
    rng: np.random.Generator,
    image: Grey,
    kind: str,
    strength: float = 1.0,
    at: tuple[int, int] | None = None,
) -> tuple[Grey, NDArray[np.bool_]]:
    """The cloth with one defect of a kind in `DEFECTS` around `at` (x, y), and the defect's mask.

    At a strength of 1 the defect is plain to see; at 0.4 one has to look for it.
    """
    height, width = image.shape
    x, y = at or (int(rng.integers(width)), int(rng.integers(height)))
    across = np.arange(width, dtype=np.float32)[None, :] - x
    down = np.arange(height, dtype=np.float32)[:, None] - y
    sound = image.astype(np.float32)
    cover, flawed = DEFECTS[kind](rng, sound, across, down)
    cover = np.broadcast_to(cover, image.shape)
    return _grey(sound + strength * cover * (flawed - sound)), cover > 0.3


def with_selvedge(
    rng: np.random.Generator, image: Grey, background: int = 96, selvedge: int = 40, level: int = 250
) -> Grey:
    """The picture with the cloth's left edge in view: `background` px of `level`, then selvedge."""
    height, edge = image.shape[0], background + selvedge
    tape = Article(over=3, under=1, end_px=1.5, level=0.9 * float(image.mean()), contrast=0.06)
    edged = image.copy()
    edged[:, :edge] = cloth(rng, edge, height, tape)
    fringe = background + 2 * _grain(rng, (height, 1), 3.0)
    beyond = np.arange(edge) < fringe
    edged[:, :edge][beyond] = _grey(rng.normal(level, 1.0, int(beyond.sum())))
    return edged


def _threads(rng: np.random.Generator, pixels: int, spacing: float) -> Field:
    """The thread under each pixel, counted with its fraction. Tension makes the spacing wander."""
    steps = (1 + 0.015 * _grain(rng, (pixels, 1), 12.0)[:, 0]) / spacing
    return (rng.uniform(0, 12) + np.cumsum(steps)).astype(np.float32)


def _grain(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> Field:
    """Smooth noise of unit variance."""
    reach = int(3 * sigma) + 1
    noise = rng.standard_normal((shape[0] + 2 * reach, shape[1] + 2 * reach), np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), sigma)[reach:-reach, reach:-reach]
    return np.asarray(smooth * (2 * np.sqrt(np.pi) * sigma), np.float32)


def _grey(values: NDArray[np.floating]) -> Grey:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def _patch(x: Field, y: Field, half_width: float, half_height: float) -> Field:
    """An ellipse with a soft rim."""
    squared = np.minimum((x / half_width) ** 2 + (y / half_height) ** 2, 8)
    return np.asarray(np.exp(-(squared**2)), np.float32)


def _turned(rng: np.random.Generator, x: Field, y: Field) -> tuple[Field, Field]:
    angle = rng.uniform(0, np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


# Each defect gives how much of each pixel it covers, and what the pixel looks like when covered.
Drawn = tuple[Field, Field]


def _hole(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    cover = _patch(*_turned(rng, x, y), rng.uniform(2.5, 8), rng.uniform(2.5, 8))
    return cover, np.full_like(sound, 0.2 * sound.mean())


def _knot(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    cover = _patch(*_turned(rng, x, y), rng.uniform(1.5, 3), rng.uniform(2, 5))
    return cover, np.full_like(sound, 1.7 * sound.mean())


def _fuzz(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    """A ball of loose fibre of the cloth's own colour: it hides the weave and casts a shadow."""
    radius = rng.uniform(4, 9)
    relief = 1 + 0.3 * np.clip(y / radius, -1, 1) + 0.08 * _grain(rng, sound.shape, 1.0)
    return _patch(x, y, radius, radius * rng.uniform(0.7, 1.3)), relief * sound.mean()


def _stain(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    return _patch(*_turned(rng, x, y), rng.uniform(10, 30), rng.uniform(10, 30)), 0.75 * sound


def _broken_end(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    """A warp thread is missing, and its neighbours close over the gap."""
    cover = _patch(x, y, rng.uniform(2, 4), rng.uniform(30, 200))
    return cover, np.roll(sound, int(rng.integers(2, 4)), axis=1) * rng.uniform(0.8, 0.95)


def _broken_pick(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    cover, flawed = _broken_end(rng, sound.T, y, x)
    return cover, flawed.T


def _crease(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    """A fold at any angle, lit on one side and shaded on the other."""
    across, along = _turned(rng, x, y)
    half_width = rng.uniform(3, 8)
    slope = np.clip(across / half_width, -1, 1)
    return _patch(across, along, half_width, rng.uniform(40, 150)), sound * (1 + 0.35 * slope)


def _stray_thread(rng: np.random.Generator, sound: Field, x: Field, y: Field) -> Drawn:
    across, along = _turned(rng, x, y)
    bent = across + rng.uniform(-0.01, 0.01) * along**2
    cover = _patch(bent, along, rng.uniform(0.8, 1.5), rng.uniform(12, 40))
    return cover, np.full_like(sound, rng.choice([0.45, 1.55]) * sound.mean())


DEFECTS: dict[str, Callable[[np.random.Generator, Field, Field, Field], Drawn]] = {
    "hole": _hole,
    "knot": _knot,
    "fuzz": _fuzz,
    "stain": _stain,
    "broken end": _broken_end,
    "broken pick": _broken_pick,
    "crease": _crease,
    "stray thread": _stray_thread,
}
