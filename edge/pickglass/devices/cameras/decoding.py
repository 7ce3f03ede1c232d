"""Decoding a video so that damage shows. FFmpeg conceals it with parts of earlier frames, and OpenCV does not tell."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, cast

import av
import av.logging
import numpy as np
import simplejpeg
from av.container import InputContainer

from pickglass.io.picture_headers import HOLE, jpeg_has_hole
from pickglass.io.pictures import Image, as_grey

MAX_REORDERING = 16  # frames: the most that H.264 and H.265 allow between decoding and showing
DAMAGED = "is cut short or damaged"
PREDICTED = "is predicted from a frame that is damaged or missing"
MISSING = "is missing: the video is cut short or damaged there"
_RTP_LOSS = "RTP: missed"  # a warning of FFmpeg's rtpdec.c, and the only sign of a lost packet
_USB_CAMERA = b"AVI1"  # the marker that a USB camera's JPEG has in place of JFIF
_FRAME_IN_EACH_PACKET = ("h264", "hevc", "mpeg4", "mjpeg")  # others, such as VP8, have frames that are never shown
_PLACEHOLDER_BYTES = 16  # MPEG-4's "not coded" and H.264's "end of sequence" are shorter than this

Log: TypeAlias = list[tuple[int, str, str]]  # each message's level, source and text
VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"

# FFmpeg's messages then go to `av.logging.Capture`, and not to stderr, where they would show a camera's password.
av.logging.set_level(av.logging.WARNING)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").setLevel(logging.CRITICAL + 1)


class Decoded(NamedTuple):
    """One frame of a video, or the reason why it is unusable."""

    frame: av.VideoFrame | None  # None: there is a `problem`
    problem: str | None = None  # the end of a sentence about the frame
    time: float | None = None  # s, by the video's own clock

    def pixels(self, colour: bool) -> Image:
        """A BGR or grey copy of a whole frame, turned as the video says that it is to be shown."""
        assert self.frame is not None
        image = np.asarray(self.frame.to_ndarray(format="bgr24"), np.uint8)
        return np.ascontiguousarray(np.rot90(image if colour else as_grey(image), round(self.frame.rotation / 90)))


def open_video(
    source: str, timeout: tuple[float, float] | None = None, log: Log | None = None, **options: str
) -> InputContainer | None:
    """None if it cannot be opened, or holds no video. `timeout` is in seconds, for opening and for each read.

    FFmpeg's messages are added to `log`.
    """
    try:
        with av.logging.Capture() as messages:
            container = av.open(source, options=options, timeout=timeout)
        if log is not None:
            log += messages
    except (av.FFmpegError, OSError):
        return None
    if container.streams.video and container.streams.video[0].codec_context:
        return container
    container.close()
    return None


def frames_of(
    container: InputContainer, is_after_gap: Callable[[VideoPacket], bool] = lambda packet: False
) -> Iterator[Decoded]:
    """Every frame in the order of showing, whole or with its problem, until the video ends or falls silent.

    `is_after_gap` is given each packet, and says whether one is missing before it.
    """
    stream = container.streams.video[0]
    codec = stream.codec_context
    codec.thread_count = 1  # so that an error belongs to the packet that was just given
    # H.264's decoder marks the frames that it conceals. Made to stop at errors, it would also stop at the malformed
    # metadata that some network cameras send with every key frame.
    codec.options = {"err_detect": "crccheck+bitstream+buffer" + ("" if codec.name == "h264" else "+explode")}
    codec.copy_opaque = True
    tracker, packets = _DamageTracker(), container.demux(stream)
    is_interlaced = next_lacks_data = False
    for number in itertools.count():
        with av.logging.Capture() as log:
            try:
                packet = next(packets, None)
            except av.FFmpegError as error:
                packet = None
                if isinstance(error, av.InvalidDataError):
                    tracker.expect(number - 0.5, MISSING)  # a half number stands for a gap between two packets
        # A demuxer skips what it cannot parse, and only logs it.
        if container.format.name in _sources_of_errors(log):
            tracker.expect(number - 0.5, MISSING)
        # A parser ends a frame only as the next begins, so what was lost may belong to either.
        lacks_data, next_lacks_data = next_lacks_data or tells_of_loss(log), tells_of_loss(log)
        if packet is not None and not packet.size:
            if packet.dts is not None:  # AVI's mark for a frame that was never recorded
                continue
            packet = None
        if packet is not None:
            packet.opaque = [number]  # PyAV tells these apart by identity, which small integers share
            if is_after_gap(packet):
                tracker.expect(number - 0.5, MISSING)
            is_damaged = lacks_data or packet.is_corrupt or _has_silent_damage(codec.name, packet)
            has_frame = _has_frame(codec.name, packet) and not is_interlaced  # a field may have its own packet
            tracker.expect(number, DAMAGED if is_damaged else None, packet.pts, has_frame)
        with av.logging.Capture() as log:
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                frames = None
        # Some decoders only log what they conceal. These two also log harmless metadata, and are checked otherwise.
        if frames is None or (_sources_of_errors(log) and codec.name not in ("h264", "mjpeg")):
            tracker.expect(number, DAMAGED)
        for frame in frames or []:
            frame.time_base = stream.time_base  # those that come out at the end have none
            is_interlaced |= frame.interlaced_frame
            tracker.receive(frame)
        if packet is None:
            yield from tracker.release(number + 1)
            return
        yield from tracker.release(number + 1 - (MAX_REORDERING if codec.has_b_frames else 0))


def tells_of_loss(log: Log) -> bool:
    """Whether FFmpeg has noticed that packets of a network stream never came."""
    return any(_RTP_LOSS in text for _, _, text in log)


def _sources_of_errors(log: Log) -> set[str]:
    return {source for level, source, _ in log if level <= av.logging.ERROR}


def _has_frame(codec: str, packet: VideoPacket) -> bool:
    """Whether the packet must give a frame. A trimmed MP4 file begins with packets that are not to be shown."""
    is_trimmed = packet.is_discard and (packet.pts or 0) < ((packet.stream and packet.stream.start_time) or 0)
    return codec in _FRAME_IN_EACH_PACKET and packet.size > _PLACEHOLDER_BYTES and not is_trimmed


def _has_silent_damage(codec: str, packet: VideoPacket) -> bool:
    """Damage that FFmpeg decodes with no error."""
    if codec == "mjpeg":
        return jpeg_has_hole(content := bytes(packet)) or _has_wrong_length(content)
    # These escape their own zeros, so that only padding can hold a run.
    return codec in ("h264", "hevc") and HOLE in bytes(packet).rstrip(b"\0")


def _has_wrong_length(jpeg: bytes) -> bool:
    """Damaged data seldom ends with the last block. libjpeg checks that, and is quick at an eighth of the size."""
    if _USB_CAMERA in jpeg[:16]:  # these pad their data, which libjpeg would call damage
        return False
    try:
        simplejpeg.decode_jpeg_header(jpeg, strict=True)
    except (ValueError, KeyError):  # a form that only FFmpeg knows
        return False
    try:
        simplejpeg.decode_jpeg(jpeg, colorspace="GRAY", min_height=1, min_width=1, strict=True)
    except ValueError:
        return True
    return False


class _DamageTracker:
    """Matches frames to packets, which are numbered in the order of decoding. Damage lasts until the next key frame."""

    def __init__(self) -> None:
        self._awaited: dict[float, int | None] = {}  # with the time at which each is to be shown
        self._owed: set[float] = set()  # those that must give a frame
        self._damage: dict[float, str] = {}
        self._frames: deque[tuple[int, av.VideoFrame]] = deque()
        self._reported: deque[float] = deque(maxlen=2 * MAX_REORDERING)

    def expect(self, number: float, problem: str | None, pts: int | None = None, has_frame: bool = False) -> None:
        self._awaited.setdefault(number, pts)
        if has_frame:
            self._owed.add(number)
        if problem:
            self._damage[number] = problem

    def receive(self, frame: av.VideoFrame) -> None:
        (number,) = cast(list[int], frame.opaque)
        if number in self._reported:  # after an error, MPEG-4's decoder repeats a frame
            return
        self._reported.append(number)
        self._awaited.pop(number, None)
        self._owed.discard(number)
        self._frames.append((number, frame))
        if frame.is_corrupt:
            self._damage[number] = DAMAGED

    def release(self, overdue: int) -> Iterator[Decoded]:
        """The frames whose references have all been seen. Packets before `overdue` will give no frame any more."""
        while True:
            lost = min(self._awaited_before(*self._frames[0]) if self._frames else self._awaited, default=None)
            if self._frames and lost is None:
                number, frame = self._frames.popleft()
                if frame.key_frame:
                    self._damage = {at: problem for at, problem in self._damage.items() if at >= number}
                problem = self._problem(number)
                yield Decoded(None if problem else frame, problem, frame.time)
            elif lost is not None and lost < overdue:
                del self._awaited[lost]
                if lost in self._owed:
                    self._owed.remove(lost)
                    self._damage.setdefault(lost, DAMAGED)
                if problem := self._problem(lost):
                    self._reported.append(lost)
                    yield Decoded(None, problem)
            else:
                return

    def _awaited_before(self, number: int, frame: av.VideoFrame) -> Iterator[float]:
        """The packets that are decoded or shown before a frame, and have given none yet."""
        for other, pts in self._awaited.items():
            if other < number or (pts is not None and frame.pts is not None and pts < frame.pts):
                yield other

    def _problem(self, number: float) -> str | None:
        return self._damage.get(number) or (PREDICTED if any(at < number for at in self._damage) else None)
