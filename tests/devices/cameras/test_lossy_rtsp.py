"""An RTSP camera that drops packets, as one does when it cannot send fast enough. FFmpeg encodes and packs them."""

import socket
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest

from pickglass.devices.cameras import stream
from pickglass.devices.cameras.stream import StreamSettings

FRAMES, KEY_EVERY, SIDE = 120, 10, 96
SDP = {
    "libx264": "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1",
    "libx265": "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H265/90000",
    "mjpeg": "m=video 0 RTP/AVP 26",
}
OPTIONS = {
    "libx264": {"tune": "zerolatency", "x264-params": f"keyint={KEY_EVERY}:scenecut=0:repeat-headers=1:threads=1"},
    "libx265": {"tune": "zerolatency", "x265-params": f"keyint={KEY_EVERY}:repeat-headers=1:log-level=none:pools=none"},
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1"},
}


class Packets(list):
    write = list.append


def encoded(codec):
    """The RTP packets of each frame of moving cloth, and the pictures that they decode to."""
    cloth = np.random.default_rng(0).integers(60, 200, (SIDE // 4 + FRAMES, SIDE // 4, 3), np.uint8)
    cloth, sent, frames, pictures = cloth.repeat(4, 0).repeat(4, 1), Packets(), [], set()
    decoder = av.CodecContext.create({"libx264": "h264", "libx265": "hevc"}.get(codec, codec), "r")
    with av.open(sent, "w", "rtp", container_options={"rtpflags": "skip_rtcp"}, buffer_size=400) as output:
        video = output.add_stream(codec, 100, options=OPTIONS[codec])
        context = video.codec_context
        context.thread_count = 1  # more would put restart markers in a JPEG, which the packer does not announce
        context.width, context.height, context.pix_fmt = SIDE, SIDE, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(cloth[3 * number :][:SIDE], "bgr24")
            frame.pts, frame.time_base = number, Fraction(1, 100)
            for packet in video.encode(frame):
                pictures |= {
                    each.to_ndarray(format="bgr24").tobytes() for each in decoder.decode(av.Packet(bytes(packet)))
                }
                output.mux(packet)
            frames.append([bytes(packet) for packet in sent])
            sent.clear()
    pictures |= {each.to_ndarray(format="bgr24").tobytes() for each in decoder.decode(None)}
    return frames, pictures


def serve(server, codec, frames):
    connection, _ = server.accept()
    with connection, connection.makefile("rb") as requests, suppress(OSError):
        method = b""
        while method != b"PLAY":
            lines = list(iter(requests.readline, b"\r\n"))
            method, sequence = lines[0].split()[0], next(line for line in lines if line.startswith(b"CSeq"))
            body = f"v=0\r\ns=camera\r\n{SDP[codec]}\r\n" * (method == b"DESCRIBE")
            headers = f"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nContent-Length: {len(body)}"
            connection.sendall(b"RTSP/1.0 200 OK\r\n" + sequence + f"{headers}\r\n\r\n{body}".encode())
        for packets in frames:
            connection.sendall(b"".join(struct.pack(">cBH", b"$", 0, len(each)) + each for each in packets))
            time.sleep(0.001)
        connection.shutdown(socket.SHUT_WR)
        requests.read()


@pytest.mark.parametrize("codec", SDP)
def test_no_frame_is_given_that_lacks_a_packet_or_rests_on_one(codec, monkeypatch):
    monkeypatch.setattr(stream, "_unsteady", lambda name: None)
    frames, whole = encoded(codec)
    for number, lost in (53, slice(None)), (70, slice(-2, -1)), (82, slice(-1, None)), (101, slice(1)):
        del frames[number][lost]
    given = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server, codec, frames), daemon=True).start()
        url = f"rtsp://127.0.0.1:{server.getsockname()[1]}/camera"
        with pytest.raises(Exception, match="gave no frame"):
            given.extend(
                raw.pixels().tobytes() for raw in stream._raw_frames(url, StreamSettings(url=url)) if not raw.rejection
            )
    assert [number for number, picture in enumerate(given) if picture not in whole] == []
    assert len(given) >= FRAMES - 6 * KEY_EVERY
