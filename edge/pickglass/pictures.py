"""The one reader of picture files. docs/data.md gives its rules."""

import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.picture_headers import JPEG_START, read_header

Image = NDArray[np.uint8]  # grey (height, width) or BGR (height, width, 3)

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm"})
OVERLAY_SUFFIX = ".overlay.png"
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 400_000_000  # that many pixels in 16-bit colour, uncompressed

_CLUTTER_STARTS = (".", "~$", "~syncthing~")
_CLUTTER_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "@recycle", "#recycle", "$recycle.bin", "lost+found", "thumbs.db"}
    | {"desktop.ini", "icon\r", "system volume information"}
)
_SAVE_AGAIN = "copy it again, or save it as PNG, JPEG, BMP, TIFF or PGM"


class Listing(NamedTuple):
    pictures: list[Path]  # in name order
    clutter: list[Path]  # what operating systems and sync tools leave, and overlays
    others: list[Path]  # files of other kinds


def read_picture(path: Path | str) -> Image:
    """A uint8 array, grey or BGR, the right way up. Raises PickglassError, naming the file."""
    name = shown(path)
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise PickglassError(f"{name} is not a file", "give a picture")
        if status.st_size > MAX_FILE_BYTES:
            raise PickglassError(f"{name} is larger than {MAX_FILE_BYTES // 10**6} MB", "save a smaller picture")
        content = Path(path).read_bytes()
    except OSError as error:
        raise PickglassError(f"cannot read {name}: {error.strerror}", "check the path") from error
    return decode_picture(content, name)


def decode_picture(content: bytes, name: str) -> Image:
    """As `read_picture`, from a file's bytes. `name` is for messages."""
    header = read_header(content)
    if header is None:
        raise PickglassError(f"{name} is {'not a picture of a known kind' if content else 'empty'}", _SAVE_AGAIN)
    if header.width * header.height > MAX_PIXELS:
        raise PickglassError(
            f"{name} is too large: {header.width}x{header.height} px",
            f"save it with at most {MAX_PIXELS // 10**6} megapixels",
        )
    try:
        # These flags apply EXIF rotation and drop alpha. Unlike imread, imdecode refuses half a JPEG.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        pixels = None
    if pixels is None or header.is_cut_short or (content.startswith(JPEG_START) and _has_grey_remainder(pixels)):
        raise PickglassError(f"{name} is cut short or damaged", _SAVE_AGAIN)
    if pixels.dtype == np.uint16:
        pixels = _narrowed(pixels, header.white, name)
    elif pixels.dtype != np.uint8:
        raise PickglassError(f"{name} holds {pixels.dtype} values", "save it with 8 or 16 bits, unsigned")
    elif header.white and header.white < 255 and content.startswith((b"P5", b"P6")):  # OpenCV scales only P2 and P3
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / header.white)
    image = np.asarray(pixels, np.uint8)
    return np.ascontiguousarray(image[..., 0]) if image.ndim == 3 and _is_grey(image) else image


def png_bytes(image: Image) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def jpeg_bytes(image: Image, longest_side: int, quality: int) -> bytes:
    """Shrunk, if it is larger."""
    zoom = min(1.0, longest_side / max(image.shape[:2]))
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def as_grey(image: Image) -> Image:
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def shown(path: Path | str) -> str:
    """A path as text that can be printed, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def find_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder and below it, in name order."""
    return list_folder(folder).pictures


def list_folder(folder: Path) -> Listing:
    """All that lies in a folder and below it. Links are followed, and each folder is listed once."""
    listing, visited, waiting = Listing([], [], []), set(), [(folder, True)]
    try:
        while waiting:
            path, is_folder = waiting.pop()
            if path is not folder and is_clutter(path.name):
                listing.clutter.append(path)
            elif not is_folder:
                (listing.pictures if path.suffix.lower() in SUFFIXES else listing.others).append(path)
            elif (real := path.resolve()) not in visited:
                visited.add(real)
                with os.scandir(path) as entries:
                    children = sorted(((entry.name, _is_folder(entry)) for entry in entries), reverse=True)
                waiting += [(path / name, is_folder) for name, is_folder in children]
    except OSError as error:
        raise PickglassError(
            f"cannot list {shown(error.filename or folder)}: {error.strerror}", "check the path and its permissions"
        ) from error
    return listing


def is_clutter(name: str) -> bool:
    return name.startswith(_CLUTTER_STARTS) or name.lower() in _CLUTTER_NAMES or name.endswith(OVERLAY_SUFFIX)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere
        return False


def _narrowed(pixels: NDArray[Any], white: int | None, name: str) -> NDArray[Any]:
    """8 bits from 16. Cameras often fill only the low 12, and few files say so."""
    if white is None or white == 0xFFFF:
        peak = int(pixels.max())
        # However dark it is, an 8-bit picture that was widened shows it in its low bytes.
        is_full = peak >= 1 << 12 or not (pixels % 256).any() or not (pixels % 257).any()
        if not is_full and peak < 1 << 10:
            raise PickglassError(
                f"{name} is a 16-bit file with no value above {peak}: it is dark, or uses 10 bits or fewer",
                "check the light, or save it scaled to 8, 12 or 16 bits",
            )
        white = 0xFFFF if is_full else 0xFFF
    levels = np.minimum(np.arange(1 << 16) * 256 // (white + 1), 255).astype(np.uint8)
    return levels[pixels]


def _has_grey_remainder(pixels: NDArray[Any]) -> bool:
    """Where a JPEG's data stops early but its end marker is there, the decoder fills in mid-grey."""
    edges = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]  # EXIF may have turned the bottom to any side
    return sum(bool(edge.flat[0] == 128 and (edge == 128).all()) for edge in edges) == 1


def _is_grey(image: Image) -> bool:
    """Palette and grey-with-alpha files decode as three equal channels. One row settles it for most others."""
    return all((part[..., 0] == part[..., c]).all() for part in (image[len(image) // 2], image) for c in (1, 2))
