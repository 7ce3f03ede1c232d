"""The one reader of picture files. docs/data.md gives its rules."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.io.file_formats import format_named, format_of
from pickglass.io.picture_headers import JPEG_START, MAX_PAGES, Header, read_header, select_tiff_page

Image = NDArray[np.uint8]  # grey (height, width) or BGR (height, width, 3)

SUFFIXES = frozenset(
    {
        ".png",
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".mpo",
        ".apng",
        ".webp",
        ".bmp",
        ".tif",
        ".tiff",
        ".pgm",
        ".ppm",
        ".pnm",
    }
)
FORMAT_NAMES = "PNG, JPEG, WebP, BMP, TIFF or PGM"
OVERLAY_SUFFIX = ".overlay.png"
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 400_000_000  # that many pixels in 16-bit colour, uncompressed
MAX_FILE_PIXELS = 16 * MAX_PIXELS  # of all its pages
# Between the pixels of a Bayer cell, as a share of their mean. None of 4,000 benchmark pictures reaches it.
MOSAIC_CONTRAST = 0.05
# The rest of the test for a mosaic. These are choices.
_MOSAIC_LEVELS = 3  # the least contrast, in grey levels
_MOSAIC_GREENS = 1 / 8  # the most that the two greens may differ, as a share of the contrast
_MOSAIC_AGREEMENT = 0.9  # the share of the sampled rows that must show the pattern
_MOSAIC_ROWS = 16  # pairs of rows that are sampled
_MOSAIC_LEAST_CELLS = 32  # a side; in a smaller picture, a steep slope looks the same

_CLUTTER_STARTS = (".", "~$", "~syncthing~")
_CLUTTER_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "@recycle", "#recycle", "$recycle.bin", "lost+found", "thumbs.db"}
    | {"desktop.ini", "icon\r", "system volume information"}
)
_SAVE_AGAIN = f"copy it again, or save it as {FORMAT_NAMES}"


class Listing(NamedTuple):
    """A folder's files, sorted by kind."""

    pictures: list[Path]  # in name order; also those that `read_picture` will refuse, so that they are reported
    clutter: list[Path]  # what operating systems and sync tools leave, overlays, and the raw twin of a photograph
    others: list[Path]  # files of other kinds


def read_picture(path: Path | str) -> Image:
    """A uint8 array, grey or BGR, the right way up. Raises PickglassError, naming the file."""
    name = shown(path)
    return picture_from_bytes(_content(path, name), name)


def picture_from_bytes(content: bytes, name: str) -> Image:
    """As `read_picture`, of a file's bytes. `name` is for messages."""
    return _reject_bayer(decode_picture(content, name), name)


def read_pages(path: Path | str) -> Iterator[Image]:
    """As `read_picture`, but gives each page of a TIFF in turn."""
    name = shown(path)
    content = _content(path, name)
    header = _header(content, name)
    if len(header.tiff_pages) < 2:
        yield _reject_bayer(decode_picture(content, name), name)
        return
    if header.pages > MAX_PAGES or header.pages * header.width * header.height > MAX_FILE_PIXELS:
        raise PickglassError(
            f"{name} has more than {MAX_PAGES:,} pages or {MAX_FILE_PIXELS // 10**6:,} megapixels", "split it"
        )
    tiff = bytearray(content)
    for number, start in enumerate(header.tiff_pages, 1):
        select_tiff_page(tiff, start)
        page = f"page {number} of {name}"
        yield _reject_bayer(_decoded(tiff, header, page), page)


def decode_picture(content: bytes, name: str) -> Image:
    """The one picture in a file's bytes. `name` is for messages."""
    header = _header(content, name)
    if header.pages > 1:
        raise PickglassError(
            f"{name} holds {header.pages} {'pages' if header.tiff_pages else 'frames'}, not one picture",
            "save each as a file of its own",
        )
    if header.tiff_pages:  # a preview may stand before it
        select_tiff_page(tiff := bytearray(content), header.tiff_pages[0])
        return _decoded(tiff, header, name)
    return _decoded(content, header, name)


def _content(path: Path | str, name: str) -> bytes:
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise PickglassError(f"{name} is not a file", "give a picture")
        if status.st_size > MAX_FILE_BYTES:
            raise PickglassError(f"{name} is larger than {MAX_FILE_BYTES // 10**6} MB", "save a smaller picture")
        return Path(path).read_bytes()
    except OSError as error:
        raise PickglassError(f"cannot read {name}: {error.strerror}", "check the path") from error


def _header(content: bytes, name: str) -> Header:
    header = read_header(content)
    if not content:
        raise PickglassError(f"{name} is empty", _SAVE_AGAIN)
    # Most cameras' raw files are TIFFs that only their suffix gives away.
    named = format_named(name) if header is None or header.tiff_pages else None
    if known := (format_of(content) if header is None else None) or named:
        remedy = known.remedy if known.holds_pictures else f"give a {FORMAT_NAMES} file"
        raise PickglassError(f"{name} is {known.name}, which Pickglass does not read as a picture", remedy)
    if header is None:
        raise PickglassError(f"{name} is not a picture of a known kind", _SAVE_AGAIN)
    if header.width * header.height > MAX_PIXELS:
        raise PickglassError(
            f"{name} is too large: {header.width}x{header.height} px",
            f"save it with at most {MAX_PIXELS // 10**6} megapixels",
        )
    return header


def _decoded(content: bytes | bytearray, header: Header, name: str) -> Image:
    try:
        # These flags apply EXIF rotation and drop alpha. Unlike imread, imdecode refuses half a JPEG.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        pixels = None
    if pixels is None or header.is_cut_short or (content.startswith(JPEG_START) and _has_grey_remainder(pixels)):
        raise PickglassError(f"{name} is cut short or damaged", _SAVE_AGAIN)
    if pixels.dtype == np.uint16:
        pixels = _to_8_bits(pixels, header.white, name)
    elif pixels.dtype != np.uint8:
        raise PickglassError(f"{name} holds {pixels.dtype} values", "save it with 8 or 16 bits, unsigned")
    elif header.white and header.white < 255 and content.startswith((b"P5", b"P6")):  # OpenCV scales only P2 and P3
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / header.white)
    return grey_if_colourless(np.asarray(pixels, np.uint8))


def grey_if_colourless(image: Image) -> Image:
    """One channel for three that are equal."""
    return np.ascontiguousarray(image[..., 0]) if image.ndim == 3 and _is_grey(image) else image


def png_bytes(image: Image, *, compressed: bool = True) -> bytes:
    """The picture as a PNG file. Compression takes ten times as long, and saves 12 to 25% on cloth."""
    no_filter = 19, 8  # IMWRITE_PNG_FILTER and IMWRITE_PNG_FILTER_NONE, which OpenCV 4.11 ignores and has no names for
    return cv2.imencode(".png", image, [] if compressed else [cv2.IMWRITE_PNG_COMPRESSION, 0, *no_filter])[1].tobytes()


def jpeg_bytes(image: Image, longest_side: int, quality: int) -> bytes:
    """Shrunk, if it is larger."""
    zoom = min(1.0, longest_side / max(image.shape[:2]))
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def as_grey(image: Image) -> Image:
    """The picture itself if it is grey, or else its luma."""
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
                (listing.pictures if _is_named_as_a_picture(path) else listing.others).append(path)
            elif (real := path.resolve()) not in visited:
                visited.add(real)
                with os.scandir(path) as entries:
                    children = sorted(((entry.name, _is_folder(entry)) for entry in entries), reverse=True)
                waiting += [(path / name, is_folder) for name, is_folder in children]
    except OSError as error:
        raise PickglassError(
            f"cannot list {shown(error.filename or folder)}: {error.strerror}", "check the path and its permissions"
        ) from error
    if refused := [path for path in listing.pictures if path.suffix.lower() not in SUFFIXES]:
        readable = {path.with_suffix("") for path in listing.pictures if path.suffix.lower() in SUFFIXES}
        twins = {path for path in refused if path.with_suffix("") in readable}
        listing.clutter.extend(sorted(twins))
        listing.pictures[:] = [path for path in listing.pictures if path not in twins]
    return listing


def is_clutter(name: str) -> bool:
    """Whether the name is of a hidden file, an overlay, or what operating systems and sync tools leave."""
    return name.startswith(_CLUTTER_STARTS) or name.lower() in _CLUTTER_NAMES or name.endswith(OVERLAY_SUFFIX)


def _is_named_as_a_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or bool((known := format_named(path)) and known.is_picture)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere
        return False


def _to_8_bits(pixels: NDArray[Any], white: int | None, name: str) -> NDArray[Any]:
    """8 bits from 16. Cameras often fill only the low 12, and few files say so."""
    if white is None or white == 0xFFFF:
        peak = int(pixels.max())
        # An 8-bit picture that was widened to 16 has only multiples of 256 or of 257, however dark it is.
        is_full = peak >= 1 << 12 or not (pixels % 256).any() or not (pixels % 257).any()
        if not is_full and peak < 1 << 10:
            raise PickglassError(
                f"{name} is a 16-bit file with no value above {peak}: it is dark, or uses 10 bits or fewer",
                "check the light, or save it scaled to 8, 12 or 16 bits",
            )
        white = 0xFFFF if is_full else 0xFFF
    levels = np.minimum(np.arange(1 << 16) * 256 // (white + 1), 255).astype(np.uint8)
    return levels[pixels]


def _reject_bayer(image: Image, name: str) -> Image:
    """Returns the picture, unless it is a raw Bayer mosaic.

    The colour filters leave a 2x2 pattern in step with the pixels, in which the two greens, on a diagonal, are alike.
    """
    height, width = image.shape[0] // 2, image.shape[1] // 2
    if image.ndim == 3 or min(height, width) < _MOSAIC_LEAST_CELLS:
        return image
    cells = image[: 2 * height, : 2 * width].reshape(height, 2, 2 * width)[:: height // _MOSAIC_ROWS]
    sums = np.hstack([cells[..., column::2].sum(axis=2) for column in (0, 1)])  # a row of four for each pair of rows
    means = sums.mean(axis=0) / width
    contrast, greens = np.ptp(means), min(abs(means[0] - means[3]), abs(means[1] - means[2]))
    if (
        contrast > max(_MOSAIC_LEVELS, MOSAIC_CONTRAST * means.mean())
        and greens < _MOSAIC_GREENS * contrast
        and (sums[:, means.argmax()] > sums[:, means.argmin()]).mean() > _MOSAIC_AGREEMENT
    ):
        raise PickglassError(
            f"{name} is a colour sensor's raw Bayer mosaic, saved as grey",
            "set the camera's pixel format to RGB or Mono, or demosaic the file",
        )
    return image


def _has_grey_remainder(pixels: NDArray[Any]) -> bool:
    """Where a JPEG's data stops early but its end marker is there, the decoder fills in mid-grey."""
    edges = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]  # EXIF may have turned the bottom to any side
    return sum(bool(edge.flat[0] == 128 and (edge == 128).all()) for edge in edges) == 1


def _is_grey(image: Image) -> bool:
    """Palette and grey-with-alpha files decode as three equal channels. One row settles it for most others."""
    return all((part[..., 0] == part[..., c]).all() for part in (image[len(image) // 2], image) for c in (1, 2))
