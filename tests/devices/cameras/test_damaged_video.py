"""No frame of a damaged video is given to a model unless it is just as the whole video has it."""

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


@pytest.fixture(scope="module", params=VIDEOS, ids=lambda video: "-".join(video[:2]))
def video(request, tmp_path_factory):
    """Its path, its frames, and each packet's place and size."""
    codec, suffix, b_frames = request.param
    path, cloth = tmp_path_factory.mktemp("video") / f"whole.{suffix}", as_grey(draw_knit(0, 3))
    with av.open(path, "w", options={"movflags": "faststart"} if suffix == "mp4" else {}) as file:
        stream = file.add_stream(codec, 10, options={"g": str(GROUP), "bf": str(b_frames), "sc_threshold": "0"})
        stream.width, stream.height, stream.bit_rate = 96, 96, 500_000
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(COUNT):
            noise = np.random.default_rng(number).integers(0, 12, (96, 96), np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(cloth[number : number + 96, :96] // 2 + noise, "gray")))
        file.mux(stream.encode())
    with av.open(path) as file:
        packets = [(packet.pos, packet.size) for packet in file.demux() if packet.size]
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
