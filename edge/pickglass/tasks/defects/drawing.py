"""The overlay: a heat map of the evidence, and a box round each defect."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.finding import Finding
from pickglass.inspection.overlay import COLOURS, draw_tag, tag_size
from pickglass.io.pictures import Image
from pickglass.tasks.defects.features import LOG_UNIT, STATISTIC_UNIT, FilterResponses, WindowFeatures
from pickglass.tasks.defects.normal_model import NormalModel
from pickglass.tasks.defects.regions import strongest_maps
from pickglass.vision.boxes import Box

MAPS_DRAWN = 3
UNJUDGED, COLD = 0, 1  # the lowest heats
FAILING_HEAT = 192  # the heat of a place that just fails
MIN_HEAT = 112  # less heat than this is the noise of good cloth, and is not drawn
WARM_Z = 3  # below the limit, where the learned detector's heat begins to show
OPACITY = 0.45
BAND_ROWS = 32  # drawn at a time: a whole frame of floats would double a station's memory
YELLOW, RED, BLUE = np.array([(0, 230, 255), (0, 30, 255), (140, 90, 40)], np.float32)


def heat_of(
    responses: FilterResponses, features: WindowFeatures, normal: NormalModel, z_limit: float, window: Box
) -> Image:
    """From COLD to 255 for each pixel of the window. `z_limit` is the z-score at which a window fails."""
    z_scores = normal.z_scores(features.peaks, features.spreads)
    heat = np.full((window.height, window.width), COLD, np.uint8)
    for index, dark in strongest_maps(z_scores, normal, MAPS_DRAWN):
        plane = responses.plan.maps[index].plane
        excess = np.exp(min((z_scores[index, dark] - z_limit) * normal.scale[index, dark], 1.0))
        if FAILING_HEAT * excess <= MIN_HEAT:
            continue
        gain = (
            min(FAILING_HEAT * excess, 255)
            * (-1 if dark else 1)
            * (STATISTIC_UNIT // LOG_UNIT)
            / np.exp(features.peaks[index, dark])
        )
        cells = np.clip(plane.view(responses.arena) * gain, 0, 255).astype(np.uint8)
        enlarged = cv2.resize(cells, (plane.width << plane.x_level, plane.height << plane.y_level))
        np.maximum(heat, enlarged[: window.height, : window.width], out=heat)
    return heat


def heat_of_z_scores(z_scores: NDArray[np.float32], z_limit: float) -> Image:
    """The same scale, for the learned detector."""
    return np.clip(FAILING_HEAT + (z_scores - z_limit) * (FAILING_HEAT - MIN_HEAT) / WARM_Z, COLD, 255).astype(np.uint8)


def draw_heat(canvas: Image, heat: Image) -> None:
    """Tints warm places from yellow to red, and the UNJUDGED blue."""
    for top in range(0, len(heat), BAND_ROWS):
        band, part = canvas[top : top + BAND_ROWS], heat[top : top + BAND_ROWS]
        if not (is_marked := (part > MIN_HEAT) | (part == UNJUDGED)).any():
            continue
        marked = np.nonzero(is_marked)
        warmth = np.clip((part[marked][:, None] - np.float32(MIN_HEAT)) / np.float32(FAILING_HEAT - MIN_HEAT), -1, 1)
        tints = np.where(warmth < 0, BLUE, YELLOW + warmth * (RED - YELLOW))
        band[marked] = band[marked] + OPACITY * abs(warmth) * (tints - band[marked])


def draw_regions(canvas: Image, finding: Finding) -> None:
    """Boxes each region, and tags it with its label and score if the tag fits."""
    height, width = canvas.shape[:2]
    scale = max(0.4, min(height, width) / 1600)
    thickness = max(1, round(2 * scale))
    for region in finding.regions:
        colour = COLOURS["pass" if region.allowed else finding.verdict]
        left, top = max(region.x - 3, 0), max(region.y - 3, 0)
        right, bottom = min(region.x + region.width + 2, width - 1), min(region.y + region.height + 2, height - 1)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, thickness)
        text = f"{region.label} {region.score:.1f}" + " allowed" * region.allowed
        wide, tall = tag_size(text, scale)
        if 2 * wide < width:
            draw_tag(canvas, text, (left, bottom if bottom + tall < height else top - tall), colour, scale)
