"""The stream camera on GStreamer's RTSP server."""

import signal
import subprocess
from pathlib import Path

from pickglass.devices.cameras.stream import StreamSettings
from tests.rigs import broker

SERVER = Path(broker.__file__).with_name("rtsp_server.py")


class Rtsp:
    """It goes away by turns as a camera that restarts, and as one that falls silent."""

    size = 320, 240

    def __init__(self, folder):
        self.port, self.scene = broker.free_port(), folder / "scene"
        self.settings = StreamSettings(url=f"rtsp://operator:hunter2@127.0.0.1:{self.port}/camera")
        self.process, self.faults = None, 0
        self.show("red")

    def plug(self):
        if self.process:
            self.process.send_signal(signal.SIGCONT)
        else:
            self.process = subprocess.Popen(
                ["/usr/bin/python3", SERVER, str(self.port), self.scene], stdout=subprocess.PIPE
            )
            assert self.process.stdout.readline() == b"listening\n"

    def unplug(self):
        self.faults += 1
        if self.faults % 2:
            self.close()
        else:
            self.process.send_signal(signal.SIGSTOP)

    def show(self, colour):
        draft = self.scene.with_suffix(".draft")
        draft.write_text(colour)
        draft.replace(self.scene)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None
