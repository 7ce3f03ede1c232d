"""Debian's Mosquitto on a free loopback port, and a client that records what it carries."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections import defaultdict

from pickglass.mqtt.connection import BrokerSettings, make_client

PATIENCE_S = 90


def freeze(process):
    """Returns once it has stopped. On a busy machine, its other threads run on for a while after the signal."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)


def wait_until(condition, what="the condition", timeout=PATIENCE_S):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mosquitto:
    """`with Mosquitto(folder, "max_packet_size 2000") as broker`. A restart keeps the port."""

    def __init__(self, folder, *configuration):
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.settings = BrokerSettings(url=self.url)
        self.configuration = ["allow_anonymous true", "max_queued_messages 0", "set_tcp_nodelay true", *configuration]
        self.process = None
        self.listeners = []

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", *self.configuration]
        path.write_text("\n".join(lines) + "\n")
        log = self.folder / "mosquitto.log"
        with log.open("w") as output:
            program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
            self.process = subprocess.Popen([program, "-c", path], stdout=output, stderr=output)
        wait_until(lambda: " running" in log.read_text() or self.process.poll() is not None, "Mosquitto")
        assert self.process.poll() is None, log.read_text()
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.thaw()
            self.process.terminate()
            self.process.wait()

    def restart(self, *configuration):
        """Forgets retained messages, unless persistence is configured."""
        self.stop()
        self.configuration += configuration
        self.start()

    def freeze(self):
        """A silent, half-dead link."""
        freeze(self.process)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def listen(self, pattern="pickglass/#", settings=None, **options):
        self.listeners.append(Listener(settings or self.settings, pattern, **options))
        return self.listeners[-1]

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        for listener in self.listeners:
            listener.close()
        self.stop()


class Listener:
    """Records payloads by topic, from the moment that it is made."""

    def __init__(self, settings, pattern, **options):
        self.payloads = defaultdict(list)
        subscribed = threading.Event()
        self.client = make_client(settings, **options)
        self.client.on_connect = lambda client, *_: client.subscribe(pattern, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda client, _, message: self.payloads[message.topic].append(message.payload)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE_S), "the listener could not subscribe"

    def json(self, topic, count=0):
        """All that came on the topic, once there are `count`."""
        wait_until(lambda: len(self.payloads[topic]) >= count, f"{count} messages on {topic}")
        return [json.loads(payload) for payload in list(self.payloads[topic])]

    def publish(self, topic, payload, retain=False):
        content = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self.client.publish(topic, content, qos=1, retain=retain).wait_for_publish(PATIENCE_S)

    def close(self):
        self.client.disconnect()
