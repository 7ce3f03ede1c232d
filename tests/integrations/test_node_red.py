"""The shipped flows, in a real Node-RED that the test installs."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pickglass.mqtt import topics
from pickglass.mqtt.messages import Alarm, timestamp
from tests.rigs.broker import PATIENCE_S, free_port, wait_until
from tests.rigs.dashboard import Site, chromium
from tests.rigs.pretend import Pretender

pytestmark = pytest.mark.slow

FLOWS = Path(__file__).parents[2] / "integrations" / "node-red"
PACKAGES = ["node-red@4.1.18", "@flowfuse/node-red-dashboard@1.31.0"]
# What a user would add: the results that did not pass go to a topic of their own.
USERS_NODES = [
    {"id": "mine", "type": "link in", "z": "pickglass.tab", "links": ["pickglass.rejects"], "wires": [["out"]]},
    {"id": "out", "type": "mqtt out", "z": "pickglass.tab", "topic": "rejects", "broker": "pickglass.broker"},
]


@pytest.fixture(scope="module")
def installed(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("node-red")
    flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--prefer-offline"]
    subprocess.run([need("npm", "npm"), "install", "--prefix", folder, *flags, *PACKAGES], check=True)
    return folder


@contextmanager
def node_red(installed, broker, folder, *names):
    nodes = [node for name in names for node in json.loads((FLOWS / name).read_text())] + USERS_NODES
    by_id = {node["id"]: node for node in nodes}
    by_id["pickglass.broker"]["port"] = str(broker.port)
    by_id["pickglass.rejects"]["links"].append("mine")
    (folder / "flows.json").write_text(json.dumps(nodes))
    port, log = free_port(), folder / "node-red.log"
    program = installed / "node_modules" / "node-red" / "red.js"
    command = ["node", program, "-u", folder, "-p", str(port), "-D", "uiHost=127.0.0.1", "--no-telemetry", "flows.json"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as process:
        try:
            wait_until(lambda: "Connected to broker" in log.read_text() or process.poll() is not None, "Node-RED")
            site = Site(f"http://127.0.0.1:{port}/")
            # `available` is the last that the flow subscribes to.
            broker.listen("none").publish(topics.topic("line-1", topics.AVAILABLE), topics.ONLINE, retain=True)
            listed(site, state="silent")
            yield site
        finally:
            process.terminate()
    assert "[error]" not in log.read_text()


def listed(site, **wanted):
    def matching():
        stations = json.loads(site.request("GET", "/pickglass/stations").content)
        return next((station for station in stations if wanted.items() <= station.items()), None)

    return wait_until(matching, f"a station with {wanted}")


def test_the_flow_counts_once_notices_silence_and_triggers(installed, broker, tmp_path):
    heard, requests = broker.listen("rejects"), broker.listen("pickglass/line-1/request/#")
    line = Pretender(broker)
    line.link.client.on_message = None
    with node_red(installed, broker, tmp_path, "flow.json") as site:
        failed = line.inspect("fail")
        for again in failed, b"null", b'{"verdict": "fail"}':
            line.send(topics.RESULT, again)
        line.inspect("invalid")
        line.inspect()
        line.inspect()
        line.report(alarms=[Alarm("lamp", "the lamp is fading", timestamp())])
        station = listed(site, alarms="the lamp is fading")
        assert {
            "state": "running",
            "verdict": "pass",
            "answer": 4,
            "results": 4,
            "yield": 50,
        }.items() <= station.items()
        assert [result["seq"] for result in heard.json("rejects", 2)] == [1, 2]

        line.report(interval_s=0.01)
        listed(site, state="silent", verdict=None)

        assert site.request("POST", "/inject/pickglass.press").status == 200
        (request,) = requests.json("pickglass/line-1/request/trigger", 1)
        assert request["context"] == {"lot": "A7"} and request["transaction"]


def test_the_page_shows_the_stations(installed, broker, tmp_path, need):
    line = Pretender(broker)
    with (
        node_red(installed, broker, tmp_path, "flow.json", "page.json") as site,
        chromium(need("chromium", "chromium")) as browser,
    ):
        for score in 4.2, 3.9, 4.4:
            line.inspect(score=score)
        line.report(alarms=[Alarm("lamp", "<b>fading</b>", timestamp())])
        page = browser.new_page()
        page.goto(f"{site.url}dashboard/pickglass", timeout=PATIENCE_S * 1000)
        cells = page.get_by_role("row").filter(has_text="line-1").get_by_role("cell")
        wanted = ["line-1", "running", "pass", "4", "3", "100", "<b>fading</b>"]
        expect(cells).to_have_text(wanted, timeout=PATIENCE_S * 1000)
        expect(page.locator(".nrdb-ui-chart canvas").first).to_be_visible(timeout=PATIENCE_S * 1000)
