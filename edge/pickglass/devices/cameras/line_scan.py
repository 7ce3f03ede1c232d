"""Joins the blocks of a line-scan camera, or of its recording, into overlapping frames with square pixels."""

import math
import re
import time
from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from pickglass.devices.cameras.source import EndOfFrames, Frame, Source
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

Scale = Annotated[float, Meta(ge=1e-4, le=100)]

MOST_STRETCH = 8  # the most that the two scales may differ by
STANDING_S = 1.0  # s without a block, after which the lines that have come are judged. It is a choice


class LineScanSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [camera.line_scan] table. The first line of a block is its top one."""

    mm_per_px: Scale  # across the cloth, and both ways in a frame
    mm_per_line: Scale  # along it
    height: Annotated[int, Meta(ge=32, le=4096)] = 512  # px of a frame
    overlap: Annotated[int, Meta(ge=0, le=4096)] | None = None  # px that it shares with the next. None: a quarter

    def __post_init__(self) -> None:
        if not 1 / MOST_STRETCH <= self.mm_per_line / self.mm_per_px <= MOST_STRETCH:
            raise ValueError(f"`mm_per_line` and `mm_per_px` differ by at most {MOST_STRETCH} times")
        if self.overlap and self.overlap > 3 * self.height // 4:
            raise ValueError(f"`overlap` is at most three quarters of `height`: {3 * self.height // 4}")

    @property
    def frame_lines(self) -> int:
        """The camera's lines in one frame."""
        return round(self.height * self.mm_per_px / self.mm_per_line)

    @property
    def step_lines(self) -> int:
        """The camera's lines from one frame to the next."""
        overlap = self.height // 4 if self.overlap is None else self.overlap
        return max(1, self.frame_lines * (self.height - overlap) // self.height)

    @property
    def step_mm(self) -> float:
        """The same, in millimetres."""
        return self.step_lines * self.mm_per_line


class LineScanSource:
    """A `Source` of frames, from one of blocks. No frame spans a lost block: a frame with a `problem` marks it.

    Lines are counted from the start, with the lost ones. A frame's `advance` is in steps of `step_lines`.
    """

    def __init__(self, blocks: Source, settings: LineScanSettings, files: Iterable[str] | None = None) -> None:
        """`files` are those of a recording in a folder. If they are numbered, a missing number is a lost block."""
        self.live, self.fps = blocks.live, blocks.fps
        self._blocks, self._settings = blocks, settings
        self._numbering = None if files is None else _FileNumbers(files)
        self._run: list[Image] = []  # the last lines of the unbroken run, at least a frame's if it has as many
        self._run_start = self._framed_to = self._end = 0  # lines
        self._position = 0  # the first line of the last frame that was made
        self._block_lines = settings.frame_lines  # of the last block, which a lost one is taken to have too
        self._made: deque[Frame] = deque()
        self._source, self._came_at = "", math.inf  # of the last block

    @property
    def fault(self) -> PickglassError | None:
        """That of the camera."""
        return self._blocks.fault

    def frame(self, after: float, timeout: float) -> Frame | None:
        """The next frame. The cloth is one picture without end, so a trigger gets that too."""
        deadline = time.monotonic() + timeout
        while not self._made:
            try:
                block = self._blocks.frame(-math.inf, timeout)
            except EndOfFrames:
                self._finish()
                if not self._made:
                    raise
                break
            if block:
                self._receive(block)
            elif time.monotonic() > self._came_at + STANDING_S:
                self._flush()
            if not self._made and (time.monotonic() > deadline or (block is None and after == -math.inf)):
                if after == -math.inf:
                    return None
                raise PickglassError("too few lines have come for a frame", "run the line")
        frame = self._made.popleft()
        # Its lines may have come over hours. What follows from its time, such as a pulse, is due from now.
        return frame._replace(
            pixels=None if frame.pixels is None else self._square(frame.pixels), time=time.monotonic()
        )

    def close(self) -> None:
        """Closes the camera."""
        self._blocks.close()

    def _receive(self, block: Frame) -> None:
        self._source, self._came_at = block.source, time.monotonic()
        if self._numbering and (missing := self._numbering.missed_before(block.source)):
            self._lose(missing, f"{missing} of the numbered blocks before {block.source} are missing; copy them again")
        pixels = block.pixels
        if pixels is None or block.problem:
            self._lose(block.skipped + 1, block.problem or "a block never came; check the camera")
        elif self._run and pixels.shape[1] != self._run[0].shape[1]:
            self._lose(1, f"{block.source} is not as wide as the block before it; record the roll at one width")
        else:
            self._run.append(pixels)
            self._block_lines = len(pixels)
            self._end += len(pixels)
            self._make_due_frames()

    def _make_due_frames(self) -> None:
        length, step = self._settings.frame_lines, self._settings.step_lines
        while (end := max(self._framed_to + step, self._run_start + length)) <= self._end:
            self._make(end)
        if len(self._run) == 1:
            self._run = [self._run[0][-length:]]

    def _make(self, end: int) -> None:
        if len(self._run) > 1:
            if len({block.ndim for block in self._run}) > 1:  # a colourless block of a recording is read as grey
                self._run = [np.dstack([block] * 3) if block.ndim == 2 else block for block in self._run]
            self._run = [np.concatenate(self._run)]
        stop, length = len(self._run[0]) - (self._end - end), self._settings.frame_lines
        self._add(Frame(self._run[0][stop - length : stop], 0.0, self._source), end - length)
        self._framed_to = end

    def _flush(self) -> None:
        """A frame that ends with the last line, and so overlaps the one before by more than usual."""
        if self._framed_to < self._end >= self._run_start + self._settings.frame_lines:
            self._make(self._end)

    def _finish(self) -> None:
        self._flush()
        if self._framed_to < self._end:
            self._lose(
                0, f"the recording ends at {self._source} with less than a frame; record more, or lower `height`"
            )

    def _lose(self, blocks: int, problem: str) -> None:
        self._flush()
        self._add(Frame(None, 0.0, self._source, problem=problem, lost=blocks), self._framed_to)
        self._run = []
        self._run_start = self._framed_to = self._end = self._end + blocks * self._block_lines

    def _add(self, frame: Frame, position: int) -> None:
        self._made.append(frame._replace(advance=(position - self._position) / self._settings.step_lines))
        self._position = position

    def _square(self, lines: Image) -> Image:
        """A copy, resampled along the cloth. Both methods give the same pixels on every CPU."""
        height = self._settings.height
        method = cv2.INTER_AREA if len(lines) > height else cv2.INTER_LINEAR_EXACT
        return np.asarray(cv2.resize(lines, (lines.shape[1], height), interpolation=method), np.uint8)


class _FileNumbers:
    """Names count as numbered once two are consecutive, so that times of day are not taken for numbers."""

    def __init__(self, files: Iterable[str]) -> None:
        numbers = [number for file in files if (number := _number_of(file)) is not None]
        self._is_numbered = any(later == earlier + 1 for earlier, later in pairwise(numbers))
        self._last: int | None = None

    def missed_before(self, file: str) -> int:
        last, self._last = self._last, _number_of(file)
        step = 0 if last is None or self._last is None else self._last - last
        self._is_numbered |= step == 1
        return max(0, step - 1) if self._is_numbered else 0


def _number_of(file: str) -> int | None:
    found = re.search(r"(?<!\d)(\d{1,6})$", PurePath(file).stem)
    return int(found[1]) if found else None
