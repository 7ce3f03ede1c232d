"""One open V4L2 device node. OpenCV's capture would hide the flag with which the kernel marks a damaged frame."""

import errno
import fcntl
import itertools
import mmap
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import videodev2 as v4l2

BUFFERS = 4  # OpenCV's default
_CAPTURE = v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE
_RATE_DENOMINATOR = 1001  # of NTSC's rates, the finest in use


class Identity(NamedTuple):
    """What tells one camera from another: the driver's `card` and `bus_info`."""

    model: bytes
    port: bytes


class Layout(NamedTuple):
    """The format that the driver has chosen."""

    code: str  # four letters
    width: int
    height: int
    stride: int  # bytes


class Buffer(NamedTuple):
    """A frame that the driver has filled."""

    content: memoryview
    is_damaged: bool
    number: int
    stamp: float | None  # on the clock of time.monotonic(). None: it has none on that clock


class Node:
    """Its calls raise OSError, as when the camera is unplugged or another program has it."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._maps: list[mmap.mmap] = []

    def close(self) -> None:
        """Stops the stream, and gives the camera back."""
        for buffer in self._maps:
            buffer.close()
        os.close(self._descriptor)

    def identity(self) -> Identity | None:
        """None for a node that gives no pictures, such as a USB camera's second one."""
        found = self._ask(v4l2.VIDIOC_QUERYCAP, v4l2.v4l2_capability())
        can_capture = found.device_caps & v4l2.V4L2_CAP_VIDEO_CAPTURE
        return Identity(bytes(found.card), bytes(found.bus_info)) if can_capture else None

    def formats(self) -> Iterator[str]:
        """The four-letter codes that the camera offers."""
        for index in itertools.count():
            found = self._ask_if_known(v4l2.VIDIOC_ENUM_FMT, v4l2.v4l2_fmtdesc(index=index, type=_CAPTURE))
            if found is None:
                return
            yield _letters(found.pixelformat)

    def set_format(self, code: str, width: int, height: int) -> Layout:
        """The driver puts a format or a size of its own in place of one that it lacks."""
        wanted = v4l2.v4l2_format(type=_CAPTURE)
        pixels = wanted.fmt.pix
        pixels.width, pixels.height, pixels.pixelformat = width, height, int.from_bytes(code.encode(), "little")
        self._ask(v4l2.VIDIOC_S_FMT, wanted)
        return Layout(_letters(pixels.pixelformat), pixels.width, pixels.height, pixels.bytesperline)

    def set_rate(self, fps: float) -> float:
        """Returns the nearest rate, which the driver has chosen."""
        wanted, rate = v4l2.v4l2_streamparm(type=_CAPTURE), Fraction(fps).limit_denominator(_RATE_DENOMINATOR)
        period = wanted.parm.capture.timeperframe
        period.numerator, period.denominator = rate.denominator, rate.numerator
        is_set = self._ask_if_known(v4l2.VIDIOC_S_PARM, wanted) and period.numerator and period.denominator
        return period.denominator / period.numerator if is_set else fps

    def allowed(self, control: int) -> range | None:
        """The values that a control takes. None if the camera has no such control."""
        found = self._ask_if_known(v4l2.VIDIOC_QUERYCTRL, v4l2.v4l2_queryctrl(id=control))
        if found is None or found.flags & v4l2.V4L2_CTRL_FLAG_DISABLED:
            return None
        return range(found.minimum, found.maximum + 1, max(1, found.step))

    def get(self, control: int) -> int | None:
        """None if the camera has no such control."""
        found = self._ask_if_known(v4l2.VIDIOC_G_CTRL, v4l2.v4l2_control(id=control))
        return found and found.value

    def set(self, control: int, value: int) -> bool:
        """False if the camera lacks the control, or refuses the value."""
        try:
            self._ask(v4l2.VIDIOC_S_CTRL, v4l2.v4l2_control(id=control, value=value))
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise
            return False
        return True

    def start(self) -> None:
        """Maps the buffers, and starts the stream."""
        request = v4l2.v4l2_requestbuffers(count=BUFFERS, type=_CAPTURE, memory=v4l2.V4L2_MEMORY_MMAP)
        for index in range(self._ask(v4l2.VIDIOC_REQBUFS, request).count):
            buffer = self._ask(v4l2.VIDIOC_QUERYBUF, _buffer(index))
            self._maps.append(mmap.mmap(self._descriptor, buffer.length, offset=buffer.m.offset))
            self._ask(v4l2.VIDIOC_QBUF, buffer)
        self._ask(v4l2.VIDIOC_STREAMON, _CAPTURE.to_bytes(4, "little"))

    @contextmanager
    def next_buffer(self, timeout: float) -> Iterator[Buffer | None]:
        """Lends the next frame, or None if none comes in so many seconds."""
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        if not poll.poll(1000 * timeout):
            yield None
            return
        buffer = self._ask(v4l2.VIDIOC_DQBUF, _buffer())
        is_monotonic = buffer.flags & v4l2.V4L2_BUF_FLAG_TIMESTAMP_MASK == v4l2.V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC
        stamp = buffer.timestamp.tv_sec + buffer.timestamp.tv_usec / 1e6 if is_monotonic else None
        with memoryview(self._maps[buffer.index])[: buffer.bytesused] as content:
            yield Buffer(content, bool(buffer.flags & v4l2.V4L2_BUF_FLAG_ERROR), buffer.sequence, stamp)
        self._ask(v4l2.VIDIOC_QBUF, buffer)

    def _ask(self, request: int, argument: Any) -> Any:
        fcntl.ioctl(self._descriptor, request & 0xFFFFFFFF, argument)
        return argument

    def _ask_if_known(self, request: int, argument: Any) -> Any:
        try:
            return self._ask(request, argument)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOTTY):
                return None
            raise


def _buffer(index: int = 0) -> Any:
    return v4l2.v4l2_buffer(index=index, type=_CAPTURE, memory=v4l2.V4L2_MEMORY_MMAP)


def _letters(code: int) -> str:
    return code.to_bytes(4, "little").decode("latin-1")
