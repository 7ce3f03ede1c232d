"""/metrics, as Prometheus's own parsers read it."""

import re
import time
from base64 import b64encode
from pathlib import Path

import msgspec
import pytest
from prometheus_client import parser
from prometheus_client.openmetrics import parser as strict_parser

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.dashboard.web.login import GUESSES
from pickglass.mqtt import topics
from pickglass.mqtt.messages import Alarm, Counters, Status, timestamp
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.pretend import Pretender

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"
PASSWORD = "wörk: and weft"
AWKWARD = 'left"} 1\nplanted{a="\\'


def scraped(site, strict=False):
    """Each value, by its name and its labels' values."""
    text = site.request("GET", "/metrics", Accept="application/openmetrics-text" if strict else "*/*").content.decode()
    families = (strict_parser if strict else parser).text_string_to_metric_families(text)
    return {
        (sample.name.removeprefix("pickglass_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def basic(password):
    return {"Authorization": "Basic " + b64encode(f"scraper:{password}".encode()).decode()}


@pytest.mark.parametrize("strict", [False, True])
def test_verdicts_backlog_and_alarms_are_given_by_station_and_names_stay_text(broker, site, strict):
    alarm = Alarm("camera", "it is gone; plug it in", timestamp(), camera=AWKWARD)
    counters = Counters(verdicts={"pass": 7, "fail": 2, "review": 10**400, AWKWARD: 1})
    Pretender(broker).report(counters=counters, backlog=12, alarms=[alarm, alarm])
    Pretender(broker, "line-2").report(state="fault")
    site.tile(live=True), site.tile("line-2", live=True)
    values = scraped(site, strict)
    assert [values["results_total", "line-1", verdict] for verdict in ("pass", "fail", "invalid")] == [7, 2, 0]
    assert [values[name, "line-1"] for name in ("station_up", "backlog_results", "alarms", "stops")] == [1, 12, 2, 0]
    assert [values[name, "line-2"] for name in ("station_up", "backlog_results", "alarms")] == [0, 0, 0]
    assert [key for key in values if AWKWARD in key] == [("alarm", AWKWARD, "camera", "line-1")]
    assert values[("broker_up",)] == 1


def test_latency_is_taken_by_the_stations_own_clock(broker, site):
    line, ahead = Pretender(broker), 86400
    line.inspect(time=timestamp(time.time() - ahead))  # nothing is known of its clock yet
    status = Status(station=line.name, state="running", time="", interval_s=60.0, seq=1, journal=line.journal)
    line.send(topics.STATUS, msgspec.structs.replace(status, time=timestamp(time.time() + ahead)))
    for late in 35, 35, 500:
        line.inspect(time=timestamp(time.time() + ahead - late))
    site.tile(counted=4)
    values = scraped(site)
    assert [values["latency_seconds_bucket", bound, "line-1"] for bound in ("10.0", "60.0", "+Inf")] == [0, 2, 3]
    assert values["latency_seconds_sum", "line-1"] == pytest.approx(570, abs=60)


def test_a_scraper_gives_the_password_which_opens_nothing_else(broker, tmp_path, monkeypatch, capsys):
    with serving(broker.settings, tmp_path, ServerSettings(password=PASSWORD)) as url:
        site = Site(url)
        Pretender(broker).report(retain=True, counters=Counters(verdicts={"pass": 7}))
        wait_until(
            lambda: b"line-1" in site.request("GET", "/metrics", **basic(PASSWORD)).content.partition(b"total{")[2]
        )
        (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text().partition("## Metrics")[2], re.DOTALL)
        (tmp_path / "password.txt").write_text(PASSWORD + "\n")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "*")
        assert "http://127.0.0.1:8080/" in example
        exec(example.replace("http://127.0.0.1:8080/", url), {})
        assert "line-1 pass 7" in capsys.readouterr().out

        assert site.request("GET", "/api/fleet", **basic(PASSWORD)).status == 401
        assert site.request("GET", "/metrics", Host="other.test", **basic(PASSWORD)).status == 421
        for headers in {}, {"Authorization": "Basic \xff="}, *[basic("wrong")] * GUESSES:
            assert site.request("GET", "/metrics", **headers).status == 401
        assert site.request("GET", "/metrics", **basic(PASSWORD)).status == 429
