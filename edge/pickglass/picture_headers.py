"""What a picture file declares. OpenCV cannot be asked for a size without first allocating it."""

import re
import struct
from typing import NamedTuple

JPEG_START = b"\xff\xd8\xff"

_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")  # those that have a length
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_SEGMENTS = 4096
_PNM_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10}+)"
_PNM = re.compile(rb"P[2356]" + 3 * _PNM_NUMBER + rb"\s")
_TIFF_INTEGERS = {3: "H", 4: "I"}
_TIFF_WIDTHS, _TIFF_HEIGHTS = (256, 322), (257, 323)  # of the picture and of a tile: the decoder allocates both


class Header(NamedTuple):
    width: int
    height: int
    white: int | None = None  # the value of full brightness, where the file states it
    is_cut_short: bool = False  # in a way that the decoder would not notice


def read_header(content: bytes) -> Header | None:
    """None unless `content` starts as a PNG, JPEG, BMP, TIFF, PGM or PPM file does."""
    try:
        if content.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
            return Header(*struct.unpack_from(">II", content, 16))
        if content.startswith(JPEG_START):
            return _jpeg(content)
        if content.startswith(b"BM"):
            width, height = struct.unpack_from("<HH" if content[14:18] == b"\x0c\0\0\0" else "<ii", content, 18)
            return Header(abs(width), abs(height))
        if content.startswith((b"II*\0", b"MM\0*")):
            return _tiff(content)
    except struct.error:
        return None
    match = _PNM.match(content[:4096])
    return Header(int(match[1]), int(match[2]), int(match[3])) if match else None


def _jpeg(content: bytes) -> Header | None:
    place = 0
    for _ in range(_MAX_SEGMENTS):
        if not (marker := _JPEG_MARKER.search(content, place)):
            break
        length, _, height, width = struct.unpack_from(">HBHH", content, marker.end())
        if marker[1][0] in _JPEG_FRAMES:
            # A copy that stopped halfway may leave zeros, which decode as pixels.
            return Header(width, height, is_cut_short=content.rfind(_JPEG_END) < marker.end())
        place = marker.end() + length
    return None


def _tiff(content: bytes) -> Header | None:
    order = "<" if content.startswith(b"II") else ">"
    (start,) = struct.unpack_from(order + "I", content, 4)
    (count,) = struct.unpack_from(order + "H", content, start)
    sides = {_TIFF_WIDTHS: 0, _TIFF_HEIGHTS: 0}
    for tag, kind, _, value in struct.iter_unpack(order + "HHI4s", content[start + 2 : start + 2 + 12 * count]):
        for tags in sides:
            if tag in tags:
                if kind not in _TIFF_INTEGERS:
                    return None
                sides[tags] = max(sides[tags], *struct.unpack_from(order + _TIFF_INTEGERS[kind], value))
    return Header(sides[_TIFF_WIDTHS], sides[_TIFF_HEIGHTS])
