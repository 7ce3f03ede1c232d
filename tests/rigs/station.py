"""`pickglass run` as a process, from a station file that a test writes."""

import json
import os
import re
import subprocess
from pathlib import Path

from pickglass.station.storage.journal import Journal
from tests.conftest import PICKGLASS
from tests.rigs.broker import PATIENCE_S, wait_until

SIMULATED = {"kind": "simulated", "fps": 20, "grades": [5, 2]}
ON_REQUEST = {"kind": "request"}


def write_station_file(path, settings):
    def line(key, value):
        return f"{key} = {json.dumps(value, default=str)}\n"

    tables = {name: keys for name, keys in settings.items() if isinstance(keys, dict)}
    cameras = settings["camera"] if isinstance(settings.get("camera"), list) else []
    top = {key: value for key, value in settings.items() if key not in tables and value is not cameras}
    text = "".join(line(*pair) for pair in top.items())
    for name, keys in [*tables.items(), *(("[camera]", keys) for keys in cameras)]:
        text += f"\n[{name}]\n" + "".join(line(*pair) for pair in keys.items())
    path.write_text(text)
    return path


class StationProcess:
    """`with StationProcess(folder, model, broker.url, camera={...}) as station`. It can be started again."""

    def __init__(self, folder, model, url, name="line-1", environment=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.name, self.folder, self.state = name, folder, folder / settings.get("state_dir", "state")
        defaults = {"station": name, "model": model, "camera": SIMULATED}
        if model is None:
            del defaults["model"]
        settings["mqtt"] = {"url": url} | settings.get("mqtt", {})
        self.file = write_station_file(folder / "station.toml", defaults | settings)
        self.environment = os.environ | (environment or {})
        self.process = None

    def topic(self, *leaves):
        return "/".join(("pickglass", self.name, *leaves))

    @property
    def log(self):
        return (self.folder / "station.log").read_text()

    def start(self):
        with (self.folder / "station.log").open("a") as log:
            self.process = subprocess.Popen([PICKGLASS, "run", self.file], stdout=log, stderr=log, env=self.environment)
        return self

    def logged(self, text, times=1):
        def found():
            ended = self.process.poll() is not None
            assert self.log.count(text) >= times or not ended, self.log
            return self.log.count(text) >= times

        wait_until(found, f"{text!r} in the log")

    def online(self, listener):
        wait_until(lambda: listener.payloads[self.topic("available")][-1:] == [b"online"], "online")

    def status(self, listener, wanted):
        """The latest status, once `wanted` holds for it."""

        def latest():
            last = [json.loads(payload) for payload in listener.payloads[self.topic("status")][-1:]]
            return next(filter(wanted, last), None)

        return wait_until(latest, "a status")

    def alarm(self, listener, name):
        status = self.status(listener, lambda status: any(alarm["name"] == name for alarm in status["alarms"]))
        return next(alarm["message"] for alarm in status["alarms"] if alarm["name"] == name)

    def ask(self, listener, verb, payload):
        """The next response to that verb."""
        before = len(listener.payloads[self.topic("response", verb)])
        listener.publish(self.topic("request", verb), payload)
        return listener.json(self.topic("response", verb), before + 1)[before]

    def journalled(self):
        with Journal(self.state) as journal:
            return list(journal.results())

    def last_seq(self):
        if "is running" not in self.log:
            return 0
        with Journal(self.state) as journal:
            return journal.last

    def usage(self):
        """Resident and peak memory in MB, threads and descriptors."""
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        now, peak, threads = (int(re.search(rf"{key}:\s+(\d+)", text)[1]) for key in ("VmRSS", "VmHWM", "Threads"))
        descriptors = len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
        return {"MB": now * 1.024e-3, "peak MB": peak * 1.024e-3, "threads": threads, "descriptors": descriptors}

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """The exit status after SIGTERM."""
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *exception):
        self.kill()
        if kind:
            print(self.log[-3000:])
        else:
            assert "Traceback" not in self.log, self.log
