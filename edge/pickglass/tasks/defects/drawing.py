"""The overlay: a heat map of the evidence, and a box round each defect."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.finding import Finding
from pickglass.inspection.overlay import COLOURS, draw_tag, tag_size
from pickglass.io.pictures import Image
from pickglass.tasks.defects.features import Survey
from pickglass.tasks.defects.normal_model import Measured, Norms
from pickglass.tasks.defects.regions import strongest
from pickglass.tasks.defects.segmentation import Box

HOT_MAPS = 3
FAILING = 192  # the heat of a place that just fails
WARM = 112  # less heat than this is the grain of good cloth, and is not drawn
YELLOW, RED, BLUE = np.array([(0, 230, 255), (0, 30, 255), (140, 90, 40)], np.float32)


def heat_of(seen: Survey, values: Measured, norms: Norms, failing: float, window: Box) -> NDArray[np.int16]:
    """From 0 to 255 for each pixel of the window. `failing` is the deviation at the limit."""
    deviations = norms.deviations(values.peaks, values.spreads)
    heat = np.zeros((window.height, window.width), np.int16)
    for index, dark in strongest(deviations, norms, HOT_MAPS):
        plane = seen.plan.maps[index].plane
        over = np.exp(min((deviations[index, dark] - failing) * norms.scale[index, dark], 1.0))
        gain = min(FAILING * over, 255) * (-16 if dark else 16) / np.exp(values.peaks[index, dark])
        cells = np.clip(plane.view(seen.arena) * gain, 0, 255).astype(np.uint8)
        spread = cv2.resize(cells, (plane.width << plane.x_level, plane.height << plane.y_level))
        np.maximum(heat, spread[: window.height, : window.width], out=heat)
    return heat


def draw_heat(canvas: Image, heat: NDArray[np.int16]) -> None:
    """Tints warm places from yellow to red, and those of negative heat, which were not judged, blue."""
    for top in range(0, len(heat), 32):  # a whole frame's worth of floats would double a station's memory
        band, part = canvas[top : top + 32], heat[top : top + 32]
        marked = np.nonzero((part > WARM) | (part < 0))
        warmth = np.clip((part[marked][:, None] - WARM) / np.float32(FAILING - WARM), -1, 1)
        tints = np.where(warmth < 0, BLUE, YELLOW + warmth * (RED - YELLOW))
        band[marked] = band[marked] + 0.45 * abs(warmth) * (tints - band[marked])


def draw_regions(canvas: Image, finding: Finding) -> None:
    colour = COLOURS[finding.verdict]
    height, width = canvas.shape[:2]
    scale = max(0.4, min(height, width) / 1600)
    thickness = max(1, round(2 * scale))
    for region in finding.regions:
        left, top = max(region.x - 3, 0), max(region.y - 3, 0)
        right, bottom = min(region.x + region.width + 2, width - 1), min(region.y + region.height + 2, height - 1)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, thickness)
        text = f"{region.label} {region.score:.1f}"
        wide, tall = tag_size(text, scale)
        if 2 * wide < width:
            draw_tag(canvas, text, (left, bottom if bottom + tall < height else top - tall), colour, scale)
