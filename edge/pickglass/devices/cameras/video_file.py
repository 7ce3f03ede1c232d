"""Finds the frames that a video file has lost. FFmpeg's demuxers pass over most of them silently."""

import math
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from pickglass.devices.cameras.decoding import MISSING, PREDICTED, Decoded, VideoPacket, frames_of

_LENGTH_TOLERANCE = 0.75  # frames: allows for rounding in a header, but not for a missing frame
_STEP_TOLERANCE = 0.25  # of a frame's time: allows for Matroska's whole milliseconds, up to 250 frames a second
_STEADY_STEPS = 3  # this many equal steps of time show a constant frame rate. It is a choice
_TS_PACKET_BYTES = 188
_VIDEO_START_CODE = re.compile(rb"\0\0\x01[\xe0-\xef]")
_AVI_HEADER_BYTES = 8  # of a chunk: its kind and its length
# The chunks that may lie between two frames of an AVI file: empty frames, other streams, indexes, padding, and lists.
_AVI_CHUNK = re.compile(rb"\d\d(?:d[bc]\0{4}|wb|tx|sb|pc|ix)|ix\d\d|idx1|JUNK|(?P<list>LIST|RIFF)")


def frames_of_file(container: InputContainer) -> Iterator[Decoded]:
    """As `frames_of`, with a missing frame at each gap, and if the file ends before its header says. Closes it."""
    with container, Path(container.name).open("rb") as file:
        stream, fps, length = container.streams.video[0], frame_rate(container), _stated_length(container)
        packets = _PacketAudit(file, container.format.name if len(container.streams.video) == 1 else "")
        frames = frames_of(container, packets.is_after_gap)
        count, first, last, is_whole = 0, math.inf, -math.inf, True
        for decoded in frames if stream.frames else _with_time_gaps(frames, float(stream.average_rate or 0)):
            count, is_whole = count + 1, not decoded.problem
            if decoded.time is not None:
                first, last = min(first, decoded.time), max(last, decoded.time)
            yield decoded
        if "mp4" in container.format.name and stream.frames:
            is_short = packets.count < stream.frames
        elif container.format.name == "mpegts":
            is_short = _ts_has_broken_frame(file, packets.start, container.size or 0)
        else:  # dropped frames spoil the count, and a file without timestamps the span, so either may vouch for it
            spanned = max(count, (last - first) * fps + 1)
            is_short = not 0 < stream.frames <= count and spanned < length * fps - _LENGTH_TOLERANCE
        if count and is_whole and is_short:
            yield Decoded(None, MISSING)


def frame_rate(container: InputContainer) -> float:
    """Frames a second, or 0 if the video does not say."""
    stream = container.streams.video[0]
    return float(stream.average_rate or stream.guessed_rate or 0)


def _stated_length(container: InputContainer) -> float:
    """In seconds, by the file's header, which outlasts a cut. 0 if it does not say."""
    stream = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg shortens its duration to fit the file, but not its count of frames
        return float(stream.frames * (stream.time_base or 0))
    if container.format.name.startswith("matroska") and len(container.streams) == 1:
        return (container.duration or 0) / av.time_base - (container.start_time or 0) / av.time_base
    return float((stream.duration or 0) * (stream.time_base or 0)) if stream.frames else 0.0


def _with_time_gaps(frames: Iterator[Decoded], fps: float) -> Iterator[Decoded]:
    """For a file that does not count its frames: at a constant frame rate, a gap in time is a missing frame."""
    steps = deque([1 / fps if fps else math.inf], maxlen=_STEADY_STEPS)
    before, lacks_reference = None, False
    for decoded in frames:
        if before is not None and decoded.time is not None and decoded.time > before:
            step, usual = decoded.time - before, steps[-1]
            is_steady = all(abs(each - usual) < _STEP_TOLERANCE * usual for each in steps)
            if is_steady and step > (2 - _STEP_TOLERANCE) * usual:
                lacks_reference = True
                yield Decoded(None, MISSING)
            steps.append(step)
        before = None if decoded.problem else decoded.time
        lacks_reference &= not (decoded.frame and decoded.frame.key_frame)
        yield Decoded(None, decoded.problem or PREDICTED, decoded.time) if lacks_reference else decoded


class _PacketAudit:
    """Counts a file's packets. In AVI files and transport streams, it looks at what lies between them."""

    def __init__(self, file: BinaryIO, container_format: str) -> None:
        self.count = 0
        self.start = self._end = 0  # of the last packet, in bytes
        self._file, self._format = file, container_format

    def is_after_gap(self, packet: VideoPacket) -> bool:
        self.count += 1
        if packet.pos is None:
            return False
        start, end, self.start, self._end = self.start, self._end, packet.pos, packet.pos + packet.size
        if end and self._format == "avi":
            return not _chunks_lead(self._file, end, self.start - _AVI_HEADER_BYTES)
        return end > 0 and self._format == "mpegts" and _ts_has_broken_frame(self._file, start, self.start)


def _ts_has_broken_frame(file: BinaryIO, start: int, end: int) -> bool:
    """Whether a frame with a damaged start code follows the one at `start` of a transport stream, before `end`."""
    file.seek(start)
    first = file.read(_TS_PACKET_BYTES)[:3]  # the sync byte, the flag of a frame's start, and the stream's number
    packets = (file.read(_TS_PACKET_BYTES) for _ in range((end - start) // _TS_PACKET_BYTES - 1))
    return any(packet.startswith(first) and not _VIDEO_START_CODE.match(_ts_payload(packet)) for packet in packets)


def _ts_payload(packet: bytes) -> bytes:
    has_adaptation_field = packet[3] & 0x20
    return packet[5 + packet[4] :] if has_adaptation_field else packet[4:]


def _chunks_lead(avi: BinaryIO, start: int, end: int) -> bool:
    """Whether sound chunks fill an AVI file between two places."""
    while (start := start + start % 2) < end:
        avi.seek(start)
        header = avi.read(_AVI_HEADER_BYTES)
        if not (chunk := _AVI_CHUNK.match(header)):
            return False
        start += _AVI_HEADER_BYTES + (4 if chunk["list"] else int.from_bytes(header[4:], "little"))  # into a list
    return start == end
