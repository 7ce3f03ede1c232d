"""From a caller's arrays to the frames that a judge takes: checked, at the taught scale, and in a fixed order."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Region
from pickglass.inspection import lamps
from pickglass.inspection.ratio_images import in_fixed_order
from pickglass.io.pictures import MAX_PIXELS, Image

MIN_SIDE = 16  # px
# A station's millimetres per pixel over the model's. Shrinking loses nothing; enlarging cannot bring detail back.
SCALE_RANGE = (0.25, 1.15)
SAME_SCALE = 0.02  # closer than this, resampling would do more harm than the difference


def zoom_between(mm_per_px: float | None, taught: float | None) -> float:
    """The factor that brings a picture to the taught scale. It is 1 if either is unknown."""
    zoom = mm_per_px / taught if mm_per_px and taught else 1.0
    return 1.0 if math.isclose(zoom, 1, abs_tol=SAME_SCALE) else zoom


def view_of(given: Sequence[Image], lamp_count: int, zoom: float) -> Sequence[Image] | Reason:
    """The frames of one view as a judge takes them, or what is wrong with them."""
    if len(given) != lamp_count:
        return lamps.wrong_count(len(given), lamp_count)
    try:
        if lamp_count == 1:
            return [zoomed(checked_image(given[0]), zoom)]
        frames = in_fixed_order([zoomed(checked_image(image), zoom) for image in given])
    except PickglassError as error:
        return Reason("bad_picture", str(error))
    return lamps.lamp_fault(frames) or frames


def checked_image(image: object) -> Image:
    """A caller's array as a contiguous grey or BGR picture. Raises PickglassError if it is none."""
    remedy = "give a uint8 array, grey (height, width) or BGR (height, width, 3)"
    if not isinstance(image, np.ndarray):
        raise PickglassError(f"the picture is a {type(image).__name__}", remedy)
    shape = image.shape
    channels = shape[2:]
    if image.dtype.type is not np.uint8 or len(shape) < 2 or channels not in ((), (1,), (3,), (4,)):
        raise PickglassError(f"the picture is {image.dtype} of shape {shape}", remedy)
    height, width = shape[:2]
    if height < MIN_SIDE or width < MIN_SIDE or height * width > MAX_PIXELS:
        raise PickglassError(
            f"the picture is {width}x{height} px",
            f"give one of at least {MIN_SIDE} px a side and at most {MAX_PIXELS // 10**6} megapixels",
        )
    if channels == (4,):
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGRA2BGR), np.uint8)
    return np.ascontiguousarray(image[..., 0] if channels == (1,) else image)


def zoomed(image: Image, zoom: float) -> Image:
    """The picture itself if `zoom` is 1."""
    if zoom == 1:
        return image
    size = [max(MIN_SIDE, round(side * zoom)) for side in image.shape[1::-1]]
    # Both modes give the same pixels on every CPU.
    mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR_EXACT
    return np.asarray(cv2.resize(image, size, interpolation=mode), np.uint8)


def unzoomed(region: Region, zoom: float, given: Image) -> Region:
    """A place in the zoomed picture, in the pixels of the `given` one."""
    x, y = min(int(region.x / zoom), given.shape[1] - 1), min(int(region.y / zoom), given.shape[0] - 1)
    width = min(math.ceil(region.width / zoom), given.shape[1] - x)
    height = min(math.ceil(region.height / zoom), given.shape[0] - y)
    return structs.replace(region, x=x, y=y, width=width, height=height)
