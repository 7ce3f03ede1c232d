"""Turns a driver's buffer into a grey or BGR picture of 8 bits."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image, as_grey


class PixelFormat(NamedTuple):
    """How a picture lies in a buffer."""

    channels: int = 1  # samples for each pixel of a row
    bits: int = 8  # that a sample uses. Above 8, they are the low ones of two bytes
    to_bgr: int | None = None  # OpenCV's conversion. None: it is grey or BGR as it is
    has_chroma_planes: bool = False  # half as many rows again follow the luma

    def row_bytes(self, width: int) -> int:
        """Of a row without padding."""
        return width * self.channels * (1 if self.bits == 8 else 2)

    def rows(self, height: int) -> int:
        """In the buffer."""
        return height * 3 // 2 if self.has_chroma_planes else height

    def picture(self, buffer: memoryview, width: int, height: int, stride: int, colour: bool) -> Image:
        """A copy. `stride` is the bytes from one row to the next. Grey stays grey, also with `colour`."""
        sample = np.dtype("u1" if self.bits == 8 else "<u2")
        shape, strides = (self.rows(height), width, self.channels), (stride, self.row_bytes(1), sample.itemsize)
        samples = np.ndarray(shape, sample, buffer, strides=strides)
        if self.bits > 8:
            samples = np.minimum(samples >> (self.bits - 8), 255).astype(np.uint8)
        if self.to_bgr is None:
            image = (samples[..., 0] if self.channels == 1 else samples).copy()
        else:
            image = np.asarray(cv2.cvtColor(samples, self.to_bgr), np.uint8)
        return image if colour else as_grey(image)


# By the colours of the first two pixels. OpenCV's short names go by the second row, so these are its long ones.
BAYER = {
    "RG": cv2.COLOR_BayerRGGB2BGR,
    "GR": cv2.COLOR_BayerGRBG2BGR,
    "GB": cv2.COLOR_BayerGBRG2BGR,
    "BG": cv2.COLOR_BayerBGGR2BGR,
}
_DEPTHS = (8, 10, 12, 14, 16)

# The names of GenICam's Pixel Format Naming Convention.
GENICAM = {
    **{f"Mono{bits}": PixelFormat(bits=bits) for bits in _DEPTHS},
    **{f"Bayer{tile}{bits}": PixelFormat(1, bits, code) for tile, code in BAYER.items() for bits in _DEPTHS},
    **dict.fromkeys(("RGB8", "RGB8Packed"), PixelFormat(3, to_bgr=cv2.COLOR_RGB2BGR)),
    **dict.fromkeys(("BGR8", "BGR8Packed"), PixelFormat(3)),
}

# V4L2's four-letter codes, in the order in which OpenCV prefers them. None: a JPEG.
V4L2 = {
    "BGR3": PixelFormat(3),
    "RGB3": PixelFormat(3, to_bgr=cv2.COLOR_RGB2BGR),
    "YV12": PixelFormat(to_bgr=cv2.COLOR_YUV2BGR_YV12, has_chroma_planes=True),
    "YU12": PixelFormat(to_bgr=cv2.COLOR_YUV2BGR_IYUV, has_chroma_planes=True),
    "YUYV": PixelFormat(2, to_bgr=cv2.COLOR_YUV2BGR_YUYV),
    "UYVY": PixelFormat(2, to_bgr=cv2.COLOR_YUV2BGR_UYVY),
    "NV12": PixelFormat(to_bgr=cv2.COLOR_YUV2BGR_NV12, has_chroma_planes=True),
    "NV21": PixelFormat(to_bgr=cv2.COLOR_YUV2BGR_NV21, has_chroma_planes=True),
    "BA81": PixelFormat(to_bgr=BAYER["BG"]),
    "GBRG": PixelFormat(to_bgr=BAYER["GB"]),
    "GRBG": PixelFormat(to_bgr=BAYER["GR"]),
    "RGGB": PixelFormat(to_bgr=BAYER["RG"]),
    "XR24": PixelFormat(4, to_bgr=cv2.COLOR_BGRA2BGR),
    "AR24": PixelFormat(4, to_bgr=cv2.COLOR_BGRA2BGR),
    "MJPG": None,
    "JPEG": None,
    "Y16 ": PixelFormat(bits=16),
    "Y12 ": PixelFormat(bits=12),
    "Y10 ": PixelFormat(bits=10),
    "GREY": PixelFormat(),
}
