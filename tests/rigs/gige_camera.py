"""Aravis's fake GigE Vision camera, as a process: gige_camera.py FOLDER. It must run in a network namespace of its own.

FOLDER/camera.json says what it shows and how many packets it loses, and is read for each frame. FOLDER/roll.npy is
the cloth of a line-scan camera. FOLDER/sent counts the frames that it has sent.
"""

import ctypes
import json
import signal
import socket
import sys
import time
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from pickglass.devices.cameras.aravis import call

ADDRESS = "127.0.0.1"
# The Pixel Format Naming Convention's codes, with the colours of a Bayer tile, and the bits of a sample.
FORMATS = {
    "Mono8": (0x01080001, None, 8),
    "Mono10": (0x01100003, None, 10),
    "Mono12": (0x01100005, None, 12),
    "Mono16": (0x01100007, None, 16),
    "BayerGR8": (0x01080008, "GRBG", 8),
    "BayerRG8": (0x01080009, "RGGB", 8),
    "BayerGB8": (0x0108000A, "GBRG", 8),
    "BayerBG8": (0x0108000B, "BGGR", 8),
    "BayerRG12": (0x01100011, "RGGB", 12),
    "RGB8": (0x02180014, "RGB", 8),
}
FILL = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint, c_uint, c_uint)
EXPOSURE, TRIGGER = 0x120, 0x30C  # its registers. SIGUSR1 changes the first, as another program might
BLOCK_LINES = 50


def numbered(count, width, height):
    """A picture that holds its own number, and that no other frame shares a packet with."""
    picture = np.random.default_rng(count).integers(0, 256, (height, width), np.uint8)
    picture[0, :4] = np.array([count], np.uint32).view(np.uint8)
    return picture


def samples(bgr, code):
    _, tile, bits = next(each for each in FORMATS.values() if each[0] == code)
    if tile == "RGB":
        return bgr[..., ::-1]
    plane = (bgr @ np.array([0.114, 0.587, 0.299])).round().astype(np.uint8)
    for place, colour in enumerate(tile or ""):
        plane[place // 2 :: 2, place % 2 :: 2] = bgr[place // 2 :: 2, place % 2 :: 2, "BGR".index(colour)]
    return plane if bits == 8 else (plane.astype("<u2") << (bits - 8)) + (1 << (bits - 9))


def description(folder, is_wired):
    """The fake's own, with the deeper formats that real cameras have.

    It has no working trigger input. `is_wired` calls its software trigger Line0, for this process to pulse.
    """
    stock = call("arv_fake_camera_new", c_void_p, "1")
    text, anchor = call("arv_fake_camera_get_genicam_xml", c_char_p, stock, byref(c_size_t())), "<pValue>PixelFormatReg"
    more = [name for name in FORMATS if f'"{name}"' not in text]
    entries = "".join(f'<EnumEntry Name="{name}"><Value>{FORMATS[name][0]}</Value></EnumEntry>' for name in more)
    if is_wired:
        text = text.replace('"Line0"', '"Line1"').replace('"Software"', '"Line0"')
    (folder / "camera.xml").write_text(text.replace(anchor, entries + anchor))
    return str(folder / "camera.xml")


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the fake camera needs a network of its own"
    is_wired = json.loads((folder / "camera.json").read_text())["wired"]
    server = call("arv_gv_fake_camera_new_full", c_void_p, ADDRESS, "GV01", description(folder, is_wired))
    assert call("arv_gv_fake_camera_is_running", c_int, server)
    camera = call("arv_gv_fake_camera_get_fake_camera", c_void_p, server)
    sent = np.memmap(folder / "sent", np.int64, "r+")
    roll = np.load(folder / "roll.npy") if (folder / "roll.npy").exists() else None

    def fill(pointer, _, exposure, gain, code):
        state, buffer = json.loads((folder / "camera.json").read_text()), c_void_p(pointer)
        width, height = (call(f"arv_buffer_get_image_{side}", c_int, buffer) for side in ("width", "height"))
        count = int(sent[0])
        loss = state["losses"].get(str(count), state["loss"])
        if roll is not None:
            picture = roll[count * height :][:height]
        elif state["colour"]:
            picture = samples(np.full((height, width, 3), state["colour"], np.uint8), code)
        else:
            picture = numbered(count, width, height)
        call("g_object_set", None, server, "gvsp-lost-ratio", c_double(loss), None)
        content = picture.tobytes()
        ctypes.memmove(call("arv_buffer_get_data", c_void_p, buffer, byref(c_size_t())), content, len(content))
        sent[:] = count + 1, exposure, gain, call("arv_buffer_get_frame_id", c_uint64, buffer)

    callback = FILL(fill)
    call("arv_fake_camera_set_fill_pattern", None, camera, callback, None)
    call("arv_fake_camera_set_trigger_frequency", None, camera, c_double(50))
    signal.signal(signal.SIGUSR1, lambda *_: call("arv_fake_camera_write_register", c_int, camera, EXPOSURE, 777))
    print("listening", flush=True)
    while True:
        time.sleep(0.03)
        if is_wired and (roll is None or sent[0] * BLOCK_LINES < len(roll)):
            call("arv_fake_camera_write_register", c_int, camera, TRIGGER, 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
