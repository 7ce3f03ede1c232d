"""Learns how a class's parts are turned upright, and the size of their pictures."""

import math
from collections.abc import Sequence

import numpy as np

from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.upright import MAX_SIDE, MIN_SIDE, Layout, Template, polar_of, to_unit
from pickglass.tasks.parts.window import Floats
from pickglass.vision import alignment
from pickglass.vision.alignment import TURNS, Polar

# Set by trial. A larger picture found no more on bottles and biscuits, and the time grows with its area.
MIN_AREA, MAX_AREA = 48**2, 112**2  # px of the part's bounding box; between them it keeps the camera's resolution
MARGIN = 6  # px round that box
NEAR_BEST = 0.93  # of the best turn's correlation
JITTER = 0.4  # px, the standard deviation of a pose's shift
EXTENT_QUANTILE = 0.9  # of the parts lie within it


def fit_template(parts: Sequence[Segment]) -> tuple[Template, float]:
    """The template, turned so that the parts' long axis lies across the picture, and how alike their outlines are.

    That is the intersection over union of a silhouette with the template's, which three parts in four reach.
    """
    polars = [polar_of(part) for part in parts]
    template = alignment.mean_template(polars)
    x, y = np.concatenate(_contours(parts, polars, template)).T
    long_axis = np.angle(np.square(x + 1j * y).sum()) / 2
    template = np.roll(template, -round(long_axis * TURNS / (2 * math.pi)), axis=1)
    contours = _contours(parts, polars, template)
    before = np.quantile([-own.min(axis=0) for own in contours], EXTENT_QUANTILE, axis=0)
    extent = before + np.quantile([own.max(axis=0) for own in contours], EXTENT_QUANTILE, axis=0)
    native = np.median([1 / np.hypot(*to_unit(part, 0)[0, :2]) for part in parts])
    least, most = np.sqrt(np.array([MIN_AREA, MAX_AREA]) / max(extent.prod(), 1e-3))
    radius = round(float(min(np.clip(native, least, most), (MAX_SIDE - 2 * MARGIN) / max(extent.max(), 1))), 2)
    size = np.clip(np.ceil((extent * radius + 2 * MARGIN) / 8) * 8, MIN_SIDE, MAX_SIDE)
    centre = (size / 2 + (before - extent / 2) * radius).clip(0, size).round(2)
    layout = Layout(int(size[0]), int(size[1]), tuple(centre.tolist()), radius)
    fitted = Template(layout, template, np.empty(0, np.uint8))
    masks = np.array([layout.silhouette(part, fitted.pose(part)) for part in parts])
    fitted = fitted._replace(silhouette=(masks.mean(axis=0) > 0.5).view(np.uint8))
    return fitted, float(np.quantile(list(map(fitted.overlap, masks)), 0.25))


def other_pose(part: Segment, template: Template, rng: np.random.Generator) -> Floats:
    """A pose for data augmentation: shifted a little, at any turn that fits nearly as well. A nut has six such."""
    scores = alignment.turn_scores(polar_of(part), template.polar)
    pose = template.pose(part, int(rng.choice(np.flatnonzero(scores >= min(NEAR_BEST * scores.max(), scores.max())))))
    pose[:, 2] += rng.normal(0, JITTER, 2)
    return pose


def _contours(parts: Sequence[Segment], polars: Sequence[Polar], template: Polar) -> list[Floats]:
    """Upright, in equivalent radii."""
    maps = (to_unit(part, alignment.best_turn(polar, template)) for part, polar in zip(parts, polars, strict=True))
    return [
        part.window.to_frame(part.filled_contour) @ m[:, :2].T + m[:, 2] for part, m in zip(parts, maps, strict=True)
    ]
