"""The pages, in Debian's Chromium."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import cv2
import pytest
from playwright.sync_api import expect

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.finding import Region
from pickglass.labels import Classes
from pickglass.mqtt import topics
from pickglass.mqtt.messages import Alarm, Change, timestamp
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.pretend import Pretender, picture

MARKUP = "<img src=x class=planted><b class=planted>"


@pytest.mark.slow
def test_a_station_that_is_not_heard_never_shows_its_last_pass(page, broker, tmp_path):
    line = Pretender(broker)
    headline = page.locator("[data-station='line-1'] .headline strong")
    with serving(broker.settings, tmp_path) as url:
        Site(url).listening()
        page.goto(url)
        expect(page.get_by_text("No station yet")).to_be_visible()
        line.inspect()
        for state, fall_quiet in {
            "silent": lambda: line.report(interval_s=0.05),
            "offline": lambda: line.send(topics.AVAILABLE, topics.OFFLINE),
            "fault": lambda: line.report(state="fault"),
        }.items():
            line.report()
            expect(headline).to_have_text("pass")
            fall_quiet()
            expect(headline).to_have_text(state)
        line.report()
        expect(headline).to_have_text("pass")
    expect(headline).to_have_text("unknown")
    expect(page.get_by_text("server does not answer")).to_be_visible()


def test_the_station_page_works_without_internet(page, broker, site):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    line = Pretender(broker)
    for verdict in "pass", "fail", "pass", "pass":
        line.inspect(verdict, health={"brightness": 120}, regions=[Region(x=5, y=5, width=20, height=10)])
    change = Change(time=timestamp(), verb="deploy", model="ab" * 32, name="v2", previous=None, key="qa")
    line.report(changes=[change])
    line.send(topics.SNAPSHOT, cv2.imencode(".jpg", picture(4))[1].tobytes())
    page.goto(site.url)
    page.get_by_role("link", name="line-1").click()
    expect(page.locator(".now .figures")).to_contain_text("75%")
    expect(page.locator(".limit")).to_have_text("Fails below 3.5")
    expect(page.locator("pg-trend .uplot canvas")).to_be_visible()
    expect(page.locator(".bars tr", has_text="Grade 4").locator("td").last).to_have_text("3")
    expect(page.locator(".health")).to_contain_text("120")
    expect(page.locator(".changes")).to_contain_text("key qa")
    for image in ".now img", ".gallery img":
        expect(page.locator(image)).to_have_js_property("naturalWidth", 64)

    page.locator(".gallery .picture").click()
    expect(page.locator(".regions rect")).to_have_attribute("width", "20")
    page.get_by_role("link", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 5
    assert all(url.startswith(site.url) for url in requests)


def test_text_from_the_broker_stays_text_and_fits_a_phone(page, broker, site):
    line = Pretender(broker, "a" * 64, Classes((MARKUP, "b" * 200), ()), task=MARKUP)
    line.inspect("review", label=MARKUP, reason=MARKUP, health={MARKUP: 1}, context={MARKUP: MARKUP})
    line.report(alarms=[Alarm(MARKUP, MARKUP, MARKUP)], model_name=MARKUP, article=MARKUP)
    page.set_viewport_size({"width": 360, "height": 740})
    for view, part in ("overview", ".notice"), (f"station?station={line.name}", ".bars"), ("review", ".choices"):
        page.goto(f"{site.url}#{view}")
        expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator(".planted").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_each_verdict_has_its_own_word_and_shape(page, broker, site):
    verdicts = ["fail", "invalid", "pass", "review"]
    for verdict in verdicts:
        line = Pretender(broker, verdict)
        line.inspect(verdict)
        line.report()
    page.goto(site.url)
    expect(page.locator(".headline strong")).to_have_text(verdicts)
    assert len(set(page.locator(".headline svg").evaluate_all("all => all.map(each => each.innerHTML)"))) == 4


def test_signing_in_and_out(page, broker, tmp_path):
    with serving(
        broker.settings, tmp_path, ServerSettings(password="warp and weft", server_names=("mill.test",))
    ) as url:
        page.goto(url.replace("127.0.0.1", "mill.test"))
        for password, outcome in ("warp", "That is not the password"), ("warp and weft", "No station yet"):
            page.get_by_label("Password").fill(password)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome)).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Password")).to_be_visible()


@pytest.fixture
def other_site():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://other.test:{server.server_port}/"
        server.shutdown()


def test_another_site_can_neither_label_nor_look(page, broker, site, other_site):
    line = Pretender(broker)
    line.inspect("fail")
    line.report()
    wait_until(lambda: site.post("next"))
    page.goto(other_site)
    seen = page.evaluate(
        """async (url) => {
          const body = JSON.stringify({ id: "1-1", label: "5" });
          for (const mode of ["no-cors", "cors"]) {
            const headers = { "Content-Type": "application/json" };
            await fetch(url + "api/reviews", { method: "POST", mode, headers, body }).catch(() => {});
          }
          return Object.assign(new Image(), { src: url + "api/picture?id=1-1" }).decode().then(() => true, () => false);
        }""",
        site.url,
    )
    assert not seen
    assert site.rows()[0]["reviewed_at"] == ""
    assert page.goto(f"http://other.test:{urlsplit(site.url).port}/api/fleet").status == 421
