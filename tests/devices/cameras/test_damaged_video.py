"""No frame of a damaged video is given to a model unless it is just as the whole video has it."""

from fractions import Fraction

import av
import numpy as np
import pytest

from pickglass.devices.cameras import EndOfFrames, open_camera
from pickglass.devices.cameras.stream import StreamSettings
from pickglass.io.pictures import as_grey
from pickglass.simulation.knit import draw_knit

COUNT, GROUP = 18, 6
VIDEOS = [("mjpeg", "avi", 0), ("mpeg4", "avi", 0), ("mpeg4", "mp4", 2), ("libx264", "mp4", 2), ("libx264", "mkv", 0)]


def played(path):
    frames = []
    with (
        open_camera(StreamSettings(path=path.name, fps=0, loop=False), path.parent) as camera,
        pytest.raises(EndOfFrames),
    ):
        while True:
            frames.append(camera.take())
    return frames


def record(path, codec, b_frames=0, milliseconds=None):
    """Returns each packet's place and size."""
    cloth = as_grey(draw_knit(0, 3))
    with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as file:
        stream = file.add_stream(codec, 10, options={"g": str(GROUP), "bf": str(b_frames), "sc_threshold": "0"})
        context = stream.codec_context
        context.width, context.height, context.bit_rate = 96, 96, 500_000
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.time_base = Fraction(1, 10 if milliseconds is None else 1000)
        for number in range(COUNT):
            noise = np.random.default_rng(number).integers(0, 12, (96, 96), np.uint8)
            frame = av.VideoFrame.from_ndarray(cloth[number : number + 96, :96] // 2 + noise, "gray")
            frame.pts = number if milliseconds is None else int(milliseconds[number])
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    with av.open(path) as file:
        return [(packet.pos, packet.size) for packet in file.demux() if packet.size]


@pytest.fixture(scope="module", params=VIDEOS, ids=lambda video: "-".join(video[:2]))
def video(request, tmp_path_factory):
    """Its path, its frames, and each packet's place and size."""
    codec, suffix, b_frames = request.param
    packets = record(path := tmp_path_factory.mktemp("video") / f"whole.{suffix}", codec, b_frames)
    whole = played(path)
    assert [frame.problem for frame in whole] == [None] * COUNT
    return path, [frame.pixels.tobytes() for frame in whole], packets


def judged_of(video, content):
    """The numbers of the frames that would be judged, and the problems of the rest."""
    path, whole, _ = video
    path.with_stem("damaged").write_bytes(content)
    frames = played(path.with_stem("damaged"))
    return [whole.index(f.pixels.tobytes()) for f in frames if not f.problem], [f.problem for f in frames if f.problem]


@pytest.mark.parametrize("packet", [7, COUNT - 1])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_frame_that_is_cut_short_is_named(video, packet, share):
    start, size = video[2][packet]
    judged, problems = judged_of(video, video[0].read_bytes()[: start + int(share * size)])
    assert packet - 3 <= len(judged) <= packet
    assert "cut short" in problems[0]


def test_a_cut_between_two_frames_is_named(video):
    _, problems = judged_of(video, video[0].read_bytes()[: sum(video[2][9])])
    assert "cut short" in problems[-1]


@pytest.mark.parametrize("packet", [0, 1, GROUP])
def test_damage_in_the_middle_lasts_until_the_next_key_frame(video, packet):
    content, (start, size) = bytearray(video[0].read_bytes()), video[2][packet]
    content[start + size - 300 : start + size - 100] = bytes(200)
    judged, problems = judged_of(video, content)
    assert problems
    assert len(judged) + len(problems) == COUNT
    assert judged[-3:] == [COUNT - 3, COUNT - 2, COUNT - 1]


def test_whichever_header_byte_of_a_frame_is_damaged_the_frame_does_not_vanish(video):
    path, _, packets = video
    sound, start = path.read_bytes(), packets[GROUP + 3][0]
    for at in range(start - 8, start + 8):
        for bits in 0x40, 0x1F:
            path.with_stem("damaged").write_bytes(sound[:at] + bytes([sound[at] ^ bits]) + sound[at + 1 :])
            frames = played(path.with_stem("damaged"))
            assert len(frames) == COUNT or any(frame.problem for frame in frames), at - start


@pytest.mark.parametrize(("codec", "suffix"), [("mpeg4", "avi"), ("libx264", "mkv"), ("libx264", "ts")])
def test_a_frame_that_the_demuxer_skips_is_named_in_its_place_with_those_that_depend_on_it(codec, suffix, tmp_path):
    packets = record(path := tmp_path / f"video.{suffix}", codec)
    content, start = bytearray(path.read_bytes()), packets[GROUP + 2][0]
    if suffix == "ts":
        content[content.index(b"\0\0\1\xe0", start) + 2] = 0x55
    else:
        content[start - {"avi": 8, "mkv": 3}[suffix]] = 0xEC  # in Matroska, this makes it padding
    path.write_bytes(content)
    assert [number for number, frame in enumerate(played(path)) if frame.problem] == list(range(GROUP + 2, 2 * GROUP))


def test_a_transport_stream_s_last_frame_does_not_vanish(tmp_path):
    record(path := tmp_path / "video.ts", "libx264")
    head, _, tail = path.read_bytes().rpartition(b"\0\0\1\xe0")
    path.write_bytes(head + b"\0\0\x55\xe0" + tail)
    assert [bool(frame.problem) for frame in played(path)] == [False] * (COUNT - 1) + [True]


@pytest.mark.parametrize(("box", "offset"), [(b"stsc", 19), (b"stsz", 15)])
def test_an_index_that_has_lost_frames_is_named(box, offset, tmp_path):
    record(path := tmp_path / "video.mp4", "libx264")
    content = bytearray(path.read_bytes())
    content[content.index(box) + offset] = 0 if box == b"stsc" else COUNT - 1
    path.write_bytes(content)
    assert played(path)[-1].problem


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_trimmed_video_and_an_uneven_frame_rate_are_no_damage(suffix, tmp_path):
    trimmed = 4 if suffix == "mp4" else 0
    times = np.cumsum(np.random.default_rng(0).integers(70, 130, COUNT))
    record(path := tmp_path / f"video.{suffix}", "libx264", 2, times - times[trimmed])
    assert [frame.problem for frame in played(path)] == [None] * (COUNT - trimmed)
