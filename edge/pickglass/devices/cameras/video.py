"""Helpers for cv2.VideoCapture."""

import os

import cv2
import numpy as np

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey


def silence_opencv_log() -> None:
    """OpenCV and FFmpeg would log each attempt to open a camera that is away, and its address with the password."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent; OpenCV 4.11 has the function at the top


def decoded(capture: cv2.VideoCapture, colour: bool) -> Image:
    """The frame that was grabbed last."""
    whole, pixels = capture.retrieve()
    if not whole:
        raise PickglassError("a frame from the camera cannot be decoded", "check its cable, or choose another format")
    image = np.asarray(pixels, np.uint8)
    return image if colour else as_grey(image)
