"""What a picture file declares. OpenCV cannot be asked for a size without first allocating it."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

JPEG_START = b"\xff\xd8\xff"
MAX_PAGES = 1000
# A lost disk sector leaves 512 zeros. A quarter of that is still found where the sector lay across two frames.
HOLE = bytes(128)

_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")  # those that have a length
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_BASELINE, _JPEG_HUFFMAN, _JPEG_SCAN, _JPEG_APP2 = 0xC0, 0xC4, 0xDA, 0xE2
_MPO_COUNT, _MPO_ENTRIES = 0xB001, 0xB002
_MPO_MULTI_FRAME = 0x02
_MPO_PREVIEWS = frozenset({0x01, 0x05})  # the classes of large thumbnails and of gain maps
_MAX_SEGMENTS = 4096
_PNM_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10}+)"
_PNM = re.compile(rb"P[2356]" + 3 * _PNM_NUMBER + rb"\s")
_TIFF_INTEGERS = {3: "H", 4: "I"}
_TIFF_WIDTHS, _TIFF_HEIGHTS = (256, 322), (257, 323)  # of the picture and of a tile: the decoder allocates both
_TIFF_SUBFILE, _TIFF_PREVIEW_OR_MASK = 254, 0b101
_TIFF_DNG_VERSION = 50706
_MAX_TIFF_TAGS = 512  # of one page


class Header(NamedTuple):
    """A picture's size in pixels, and what else can be known without decoding it."""

    width: int
    height: int
    white: int | None = None  # the value of full brightness, where the file states it
    is_cut_short: bool = False  # or damaged, in a way that the decoder would not notice
    pages: int = 1  # or frames; previews do not count
    tiff_pages: tuple[int, ...] = ()  # where each page's directory starts


def read_header(content: bytes) -> Header | None:
    """None unless `content` starts as a PNG, JPEG, WebP, BMP, TIFF, PGM or PPM file does."""
    try:
        if content.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
            return _png(content)
        if content.startswith(JPEG_START):
            return _jpeg(content)
        if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
            return _webp(content)
        if content.startswith(b"BM"):
            width, height = struct.unpack_from("<HH" if content[14:18] == b"\x0c\0\0\0" else "<ii", content, 18)
            return Header(abs(width), abs(height))
        if content.startswith((b"II*\0", b"MM\0*")):
            return _tiff(content)
    except struct.error:
        return None
    return _pnm(content)


def select_tiff_page(content: bytearray, start: int) -> None:
    """Makes the page whose directory is at `start` the file's first."""
    struct.pack_into(_byte_order(content) + "I", content, 4, start)


def jpeg_has_hole(content: bytes) -> bool:
    """Whether zeros have replaced some of a baseline JPEG's data. They decode as pixels, with no error."""
    flat_is_zeros, is_baseline = False, False
    for marker, start, end in _jpeg_segments(content):
        is_baseline |= marker == _JPEG_BASELINE
        # Zeros are sound only if an AC table's first code is "end of block", as in an optimised file of a plain scene.
        while marker == _JPEG_HUFFMAN and start + 17 < end:
            flat_is_zeros |= content[start] == 0x10 and content[start + 17] == 0
            start += 17 + sum(content[start + 1 : start + 17])
        if marker == _JPEG_SCAN and is_baseline and not flat_is_zeros and (hole := content.find(HOLE, end)) >= 0:
            return content.find(_JPEG_END, end, hole) < 0
    return False


def _png(content: bytes) -> Header:
    width, height = struct.unpack_from(">II", content, 16)
    place, frames, is_first_a_frame = 8, 0, False
    for _ in range(_MAX_SEGMENTS):
        length, kind, number = struct.unpack_from(">I4sI", content[place : place + 12].ljust(12, b"\0"))
        if kind == b"IDAT" or place >= len(content):
            break
        frames = number if kind == b"acTL" else frames
        is_first_a_frame |= kind == b"fcTL"
        place += 12 + length
    return Header(width, height, pages=max(1, frames + (not is_first_a_frame)))


def _webp(content: bytes) -> Header | None:
    kind, is_cut_short = content[12:16], struct.unpack_from("<I", content, 4)[0] + 8 > len(content)
    if kind == b"VP8 ":
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", content, 26))
    elif kind == b"VP8L":
        (bits,) = struct.unpack_from("<I", content, 21)
        width, height = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    elif kind == b"VP8X":
        width, height = (int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", content, 24))
    else:
        return None
    place, frames = 12, 0
    for _ in range(_MAX_SEGMENTS):
        if place + 8 > len(content):
            break
        kind, length = struct.unpack_from("<4sI", content, place)
        frames += kind == b"ANMF"
        place += 8 + length + length % 2
    return Header(width, height, is_cut_short=is_cut_short, pages=max(1, frames))


def _pnm(content: bytes) -> Header | None:
    if not (match := _PNM.match(content[:4096])):
        return None
    width, height, white = map(int, match.groups())
    size = match.end() + width * height * (3 if content.startswith(b"P6") else 1) * (2 if white > 255 else 1)
    # Binary pictures may follow one another in one file.
    has_more = content.startswith((b"P5", b"P6")) and _PNM.match(content[size : size + 4096].lstrip())
    return Header(width, height, white, pages=max(2, len(content) // size) if has_more else 1)


def _jpeg_segments(content: bytes, place: int = 0) -> Iterator[tuple[int, int, int]]:
    """Each marker up to that of the first scan, with the start and the end of its data."""
    for _ in range(_MAX_SEGMENTS):
        if not (marker := _JPEG_MARKER.search(content, place)):
            return
        place = min(marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2]), len(content))
        yield marker[1][0], marker.end() + 2, place
        if marker[1][0] == _JPEG_SCAN:
            return


def _jpeg(content: bytes) -> Header | None:
    size = _jpeg_size(content)
    if size is None:
        return None
    pages, scan = 1, 0
    for marker, start, end in _jpeg_segments(content):
        scan = end
        if marker == _JPEG_APP2 and content.startswith(b"MPF\0", start):
            with suppress(struct.error):  # editors leave an index that leads nowhere
                pages = 1 + _mpo_others(content, start + 4, end, size)
    # A copy that stopped halfway may leave zeros, which decode as pixels.
    return Header(*size, is_cut_short=content.rfind(_JPEG_END) < scan or jpeg_has_hole(content), pages=pages)


def _jpeg_size(content: bytes, place: int = 0) -> tuple[int, int] | None:
    for marker, start, _ in _jpeg_segments(content, place):
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", content, start + 1)
            return width, height
    return None


def _mpo_others(content: bytes, start: int, end: int, size: tuple[int, int]) -> int:
    """Counts the further pictures that an MPO index lists.

    Cameras and phones append previews, depth maps and gain maps to an ordinary photograph. Those are no pages: they
    have a class of their own, or are smaller.
    """
    index = content[start:end]
    order = _byte_order(index)
    tags = _tiff_directory(index, struct.unpack_from(order + "I", index, 4)[0])[0]
    count, first = (struct.unpack(order + "I", tags.get(tag, (0, b""))[1])[0] for tag in (_MPO_COUNT, _MPO_ENTRIES))
    others = 0
    for attributes, offset in struct.iter_unpack(order + "I4xI4x", index[first + 16 : first + 16 * min(count, 16)]):
        kind = attributes >> 16 & 0xFF
        if kind == _MPO_MULTI_FRAME:
            others += 1
        elif kind not in _MPO_PREVIEWS and content.startswith(JPEG_START, start + offset):
            others += math.prod(_jpeg_size(content, start + offset) or ()) >= math.prod(size)
    return others


def _tiff(content: bytes) -> Header | None:
    """The size is the largest of any page."""
    order = _byte_order(content)
    (start,) = struct.unpack_from(order + "I", content, 4)
    pages: list[int] = []
    width = height = 0
    seen: set[int] = set()
    while start and start not in seen and len(seen) <= MAX_PAGES:
        seen.add(start)
        try:
            tags, following = _tiff_directory(content, start)
        except struct.error:
            return Header(width, height, is_cut_short=True)
        if _TIFF_DNG_VERSION in tags or any(
            tags[tag][0] not in _TIFF_INTEGERS for tag in tags.keys() & {*_TIFF_WIDTHS, *_TIFF_HEIGHTS}
        ):
            return None
        numbers = {
            tag: struct.unpack_from(order + _TIFF_INTEGERS[kind], value)[0]
            for tag, (kind, value) in tags.items()
            if kind in _TIFF_INTEGERS
        }
        if not numbers.get(_TIFF_SUBFILE, 0) & _TIFF_PREVIEW_OR_MASK:
            pages.append(start)
            width = max(width, *(numbers.get(tag, 0) for tag in _TIFF_WIDTHS))
            height = max(height, *(numbers.get(tag, 0) for tag in _TIFF_HEIGHTS))
        start = following
    count = len(pages) if len(seen) <= MAX_PAGES else len(seen)
    # A camera's raw file has a preview as its only page.
    return Header(width, height, pages=count, tiff_pages=tuple(pages)) if pages else None


def _tiff_directory(content: bytes, start: int) -> tuple[dict[int, tuple[int, bytes]], int]:
    """Each tag's type and value, and where the next directory starts."""
    order = _byte_order(content)
    (count,) = struct.unpack_from(order + "H", content, start)
    (following,) = struct.unpack_from(order + "I", content, start + 2 + 12 * count)
    if count > _MAX_TIFF_TAGS:
        raise struct.error("too many tags")
    entries = list(struct.iter_unpack(order + "HHI4s", content[start + 2 : start + 2 + 12 * count]))
    # Of two entries for one tag, libtiff takes the first.
    return {tag: (kind, value) for tag, kind, _, value in reversed(entries)}, following


def _byte_order(content: bytes | bytearray) -> str:
    return "<" if content.startswith(b"II") else ">"
