"""A real `pickglass run` on a station file, and ways to watch it through the broker."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

from tests.rigs.broker import PATIENCE_S, wait_until

PICKGLASS = str(Path(sys.executable).with_name("pickglass"))
_transactions = itertools.count(1)


def write_station_file(path, **document):
    """Keys whose value is a dict become tables."""

    def lines(table):
        return [f"{key} = {json.dumps(value, default=str)}" for key, value in table.items() if type(value) is not dict]

    tables = [[f"[{name}]", *lines(table)] for name, table in document.items() if type(table) is dict]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(itertools.chain(lines(document), *tables)) + "\n")
    return path


class StationRig:
    """`with StationRig(folder, broker, model, frames, camera={"fps": 0}) as station`: it is online."""

    def __init__(self, folder, broker, model, frames, station="line-1", listener=None, **document):
        self.name, self.folder = station, folder
        camera = document.pop("camera", {})
        self.document = {
            "station": station,
            "model": model,
            "state_dir": "state",
            "camera": camera if "kind" in camera else {"kind": "folder", "path": frames, **camera},
            "mqtt": {"url": broker.url, **document.pop("mqtt", {})},
            **document,
        }
        self.path = write_station_file(folder / "station.toml", **self.document)
        self.state_dir = folder / self.document["state_dir"]
        self.heard = broker.listen(self.topic("#")) if listener is None else listener
        self.process = None

    def topic(self, leaf):
        return f"pickglass/{self.name}/{leaf}"

    def launch(self, *wrapper, **options):
        with (self.folder / "station.log").open("a") as log:
            self.process = subprocess.Popen([*wrapper, PICKGLASS, "run", self.path], stderr=log, **options)
        return self

    def start(self, *wrapper, **options):
        words = self.heard.payloads[self.topic("available")]
        before = len(words)
        self.launch(*wrapper, **options)
        wait_until(lambda: b"online" in words[before:] or self.process.poll() is not None, "the station")
        assert self.process.poll() in (None, 0), self.log
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "station.log").read_text()

    def results(self, count=0):
        return self.heard.json(self.topic("result"), count)

    def status(self, condition=lambda status: True):
        """The latest status, once it meets the condition."""
        payloads = self.heard.payloads[self.topic("status")]
        return wait_until(lambda: payloads and condition(last := json.loads(payloads[-1])) and last, "a status")

    def alarm(self, name, raised=True):
        """The status, once the alarm is raised or cleared."""
        return self.status(lambda status: any(alarm["name"] == name for alarm in status["alarms"]) == raised)

    def send(self, verb, payload):
        """The next response to the verb."""
        topic = self.topic(f"response/{verb}")
        before = len(self.heard.payloads[topic])
        self.heard.publish(self.topic(f"request/{verb}"), payload)
        wait_until(lambda: len(self.heard.payloads[topic]) > before, f"a response to {verb}")
        return json.loads(self.heard.payloads[topic][before])

    def trigger(self, **fields):
        """The result of a new trigger."""
        response = self.send("trigger", {"transaction": f"t-{next(_transactions)}", **fields})
        assert response["ok"], response
        return response["result"]

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
