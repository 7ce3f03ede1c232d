"""The picture of a roll's defect."""

from collections.abc import Mapping

import cv2
import numpy as np

from pickglass.finding import Region
from pickglass.inspection.overlay import COLOURS
from pickglass.io.pictures import Image
from pickglass.reports.common import Records
from pickglass.reports.roll_defects import RollDetection

# These are choices of layout.
CLOSE_UP = (320, 240)  # px
MOST_ZOOM = 2.0
SURROUND = 1.3  # a close-up shows at least this multiple of the region's size
OUTLINE_GAP = 6  # px between a region and its outline
MOST_TRIED = 5  # of a defect's kept pictures, each of which may have to be fetched


def close_up(records: Mapping[str, Records], detections: list[RollDetection]) -> Image | None:
    """Of the first detection whose picture can be had. `records` are by station."""
    for detection in [each for each in detections if each.result.kept][:MOST_TRIED]:
        if (image := records[detection.result.station].picture(detection.result)) is not None:
            return outlined_crop(image, detection.region)
    return None


def outlined_crop(image: Image, region: Region | None) -> Image:
    """The region amid some of its cloth, outlined clear of the defect itself. None is the whole picture."""
    region = region or Region(x=0, y=0, width=image.shape[1], height=image.shape[0])
    zoom = min(MOST_ZOOM, CLOSE_UP[0] / (SURROUND * region.width + 1), CLOSE_UP[1] / (SURROUND * region.height + 1))
    width, height = (min(side, round(shown / zoom)) for side, shown in zip(image.shape[1::-1], CLOSE_UP, strict=True))
    left = min(max(0, region.x + (region.width - width) // 2), image.shape[1] - width)
    top = min(max(0, region.y + (region.height - height) // 2), image.shape[0] - height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    canvas = cv2.resize(image[top : top + height, left : left + width], size, interpolation=mode)
    if canvas.ndim == 2:
        canvas = cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)
    x, y = round((region.x - left) * zoom), round((region.y - top) * zoom)
    corner = x + round(region.width * zoom) + OUTLINE_GAP - 1, y + round(region.height * zoom) + OUTLINE_GAP - 1
    cv2.rectangle(canvas, (x - OUTLINE_GAP, y - OUTLINE_GAP), corner, COLOURS["fail"], 2)
    return np.asarray(canvas, np.uint8)
