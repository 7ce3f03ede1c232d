"""The one reader of picture files."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError

Image = NDArray[np.uint8]  # grey (height, width) or BGR (height, width, 3)

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm"})
MAX_PIXELS = 64_000_000


def read_picture(path: Path | str) -> Image:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise PickglassError(f"cannot read {path}: {error.strerror}", "check the path") from error
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR) if content else None
    if image is None:
        raise PickglassError(f"{path} is cut short or is not a picture", "copy or save it again")
    return np.asarray(image, np.uint8)


def find_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder and below it, in name order."""
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def as_grey(image: Image) -> Image:
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)
