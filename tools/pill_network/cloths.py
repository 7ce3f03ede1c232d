"""Random cloth for the pill network to learn from: scans, drawn weaves, patterns, and marks that are no pills."""

import math
from dataclasses import replace

import cv2
import numpy as np

from pickglass.simulation.fields import blurred, smooth_noise
from pickglass.simulation.knit import Fabric
from pickglass.simulation.specimens import Fibres, Surface, drawn_cloth, scanned_cloth, scattered, with_balls


def log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_cloth(rng, scans, side):
    """A grey surface whose mean colour is about 1. `scans` holds (colour, normals or None)."""
    kind, size = rng.random(), (side, side)
    if kind < 0.3:
        colour, normals = scans[rng.integers(len(scans))]
        surface = scanned_cloth(rng, colour, normals, size, log_uniform(rng, 0.35, 2.5))
        grey = surface.colour @ rng.dirichlet(np.ones(3)).astype(np.float32)
        logs, slopes = np.log(np.maximum(grey, 4)), surface.slopes * rng.uniform(1, 6)
        logs = (logs - logs.mean()) * min(log_uniform(rng, 0.8, 5), 0.5 / logs.std())
    elif kind < 0.6:
        pattern = rng.choice(["jersey", "jersey", "jersey", "rib", "plain", "twill", "felt"])
        fabric = Fabric((1,), pattern, log_uniform(rng, 3.5, 22), melange=rng.uniform(0.02, 0.14))
        surface = drawn_cloth(rng, fabric, size)
        logs, slopes = np.log(np.maximum(surface.colour[..., 0], 0.1)), surface.slopes * rng.uniform(0, 1.3)
        # Real stitches differ, and some of the gaps between them are much darker than others.
        uneven = 1 + rng.uniform(0, 0.45) * smooth_noise(rng, size, max(0.7, fabric.pitch * rng.uniform(0.15, 0.5)))
        logs = _warped(rng, (logs - np.percentile(logs, 70)) * uneven * rng.uniform(0.4, 1.5), fabric.pitch / 8)
        if rng.random() < 0.5:
            logs, slopes = logs.T, slopes.transpose(1, 0, 2)[..., ::-1]
    else:
        logs, slopes = _repeat(rng, side), np.zeros((side, side, 2), np.float32)
    for grain in (0.7, 1.5, 3, 8):
        if rng.random() < 0.55:
            streak = grain * (log_uniform(rng, 1, 12) if rng.random() < 0.4 else 1)
            noise = smooth_noise(rng, size, *rng.permutation([grain, streak]))
            logs = logs + noise * log_uniform(rng, 0.01, 0.16 if grain < 1 else 0.1 if grain < 2 else 0.06)
    if rng.random() < 0.4:  # uneven yarn, whose own light and shade come in pairs as a pill's do
        grain = log_uniform(rng, 1, 4)
        heights = blurred(smooth_noise(rng, size, grain), grain / 3) * grain * rng.uniform(0.1, 0.6)
        slopes = slopes + np.stack(np.gradient(heights)[::-1], -1)
    if rng.random() < 0.35:
        inks = _pattern(rng, side)
        if rng.random() < 0.4:  # another weave within the pattern, as in jacquard and lace
            logs = logs + (inks > np.median(inks)) * (_repeat(rng, side) - logs * rng.random())
        logs = logs + inks
    colour = np.exp(np.clip(logs - logs.mean(), -2.5, 1.6)).astype(np.float32)
    surface = replace(Surface.flat(colour / colour.mean()), slopes=np.ascontiguousarray(slopes, np.float32))
    return _marked(rng, surface) if rng.random() < 0.4 else surface


def _grid(rng, side, wander):
    """Coordinates that are turned, mostly by little, and wander by about so many px."""
    y, x = np.indices((side, side), np.float32)
    turn = rng.uniform(0, math.pi) if rng.random() < 0.35 else rng.normal(0, 0.03)
    grain = rng.uniform(8, 40)
    u = x * math.cos(turn) + y * math.sin(turn) + wander * smooth_noise(rng, (side, side), grain)
    v = y * math.cos(turn) - x * math.sin(turn) + wander * smooth_noise(rng, (side, side), grain)
    return u + np.float32(rng.uniform(side, 2 * side)), v + np.float32(rng.uniform(side, 2 * side))


def _warped(rng, logs, amount):
    y, x = np.indices(logs.shape, np.float32)
    dx, dy = (rng.uniform(0, amount) * smooth_noise(rng, logs.shape, max(2, 4 * amount)) for _ in range(2))
    return cv2.remap(logs.astype(np.float32), x + dx, y + dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _repeat(rng, side):
    """The logarithm of a weave with a random draft: a twill, a dobby, a honeycomb or a mesh."""
    threads, kind = rng.integers(2, 9), rng.random()
    rows, columns = np.indices((threads, threads))
    if kind < 0.45:
        draft = (columns + rng.integers(1, max(2, threads - 1)) * rows) % threads < rng.integers(1, threads)
    elif kind < 0.6:
        draft = (rows < rng.integers(1, threads)) & (columns < rng.integers(1, threads))
    else:
        draft = rng.normal(size=(threads, threads))
    tile = np.kron(draft, np.ones((4, 4))) + rng.uniform(0, 0.4) * np.tile(rng.normal(size=(4, 4)), (threads, threads))
    u, v = _grid(rng, side, rng.uniform(0.1, 1.5))
    pitch = log_uniform(rng, 1.5, min(8, 36 / threads))
    u, v = u * (4 / pitch), v * (4 / pitch / log_uniform(rng, 0.7, 1.4))
    logs = cv2.remap(tile.astype(np.float32), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    logs = blurred(logs - logs.mean(), rng.uniform(0.4, 0.5 + pitch / 4))
    uneven = 1 + rng.uniform(0, 0.4) * smooth_noise(rng, (side, side), rng.uniform(1, 5))
    return logs / (logs.std() + 1e-3) * uneven * rng.choice([-1, 1]) * log_uniform(rng, 0.05, 0.5)


def _pattern(rng, side):
    """The logarithm of stripes, checks, dots or a print."""
    u, v = _grid(rng, side, rng.uniform(0, 1.5))
    kind = rng.random()
    if kind < 0.5:
        widths = np.rint(np.exp(rng.uniform(0.7, 3.9, rng.integers(2, 7)))).astype(int)
        sett = np.repeat(rng.permutation(np.linspace(-0.5, 0.5, len(widths))), widths)
        inks = sett.take(u.astype(int), mode="wrap") + (kind < 0.33) * sett.take(v.astype(int), mode="wrap")
    elif kind < 0.7:
        pitch = log_uniform(rng, 10, 70)
        u = u + v // pitch * pitch / 2 * rng.integers(2)
        inks = np.hypot(u % pitch - pitch / 2, v % pitch - pitch / 2) < pitch * rng.uniform(0.12, 0.42)
    else:
        blots = [smooth_noise(rng, (side, side), log_uniform(rng, 3, 16)) > rng.uniform(0, 1.3) for _ in range(2)]
        inks = blots[0] + rng.uniform(-1, 1) * blots[1]
    return blurred(inks.astype(np.float32), rng.uniform(0.4, 1.5)) * rng.choice([-1, 1]) * log_uniform(rng, 0.15, 1.4)


def _marked(rng, surface):
    """With flat specks and holes, slubs and loose fibres, neps too small to be pills, or creases."""
    (side, _), kind = surface.size, rng.random()
    if kind < 0.2:
        neps = Fibres(rng.uniform(1, 1.8), tint=rng.uniform(0.8, 1.6))
        return with_balls(rng, surface, scattered(rng, rng.integers(5, 80), neps.radius, surface.size), neps)
    marks = np.zeros((side, side), np.float32)
    for _ in range(int(log_uniform(rng, 1, 40 if kind < 0.6 else 8))):
        radius = log_uniform(rng, 1, 6)
        axes = (radius * rng.uniform(1, 1.6), radius) if kind < 0.6 else (rng.uniform(12, 70), rng.uniform(0.6, 2.5))
        box = tuple(rng.uniform(0, side, 2)), (2 * axes[0], 2 * axes[1]), rng.choice([0, 90, rng.uniform(0, 180)])
        cv2.ellipse(marks, box, rng.uniform(0.5, 1), -1)
    marks = blurred(marks, rng.uniform(0.5, 1.5))
    if kind < 0.8:
        return replace(surface, colour=surface.colour * np.exp(marks * rng.uniform(-0.9, 0.7))[..., None])
    ridges = np.stack(np.gradient(blurred(marks, rng.uniform(0.7, 3)))[::-1], -1)
    return replace(surface, slopes=surface.slopes + ridges * rng.uniform(-8, 8))
