"""The overview, a station's page and the export, in Debian's Chromium."""

import csv
import io
import time

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.finding import Region
from pickglass.labels import Classes, Flaws
from pickglass.mqtt import topics
from pickglass.mqtt.messages import Alarm, Stop, Totals, timestamp
from pickglass.mqtt.snapshot_tag import tagged
from pickglass.reports import lot
from tests.rigs.broker import wait_until
from tests.rigs.pretend import Pretender

pytestmark = pytest.mark.slow

PHONE, WALL = {"width": 390, "height": 844}, {"width": 1920, "height": 1080}
NOON = 1_700_000_000 - 1_700_000_000 % 86400 + 43200  # of 14 November 2023
# Notes each text that is drawn on a canvas, with its font.
NOTE_TEXTS = """window.texts = [];
const draw = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  texts.push([text, this.font]);
  draw.call(this, text, ...rest);
}"""
# The places of a colour on the trend, as shares of its width and height.
FIND_COLOUR = """(canvas, colour) => {
  const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return [...Array(width * height).keys()]
    .filter((n) => data[4 * n + 3] > 250 && colour.every((level, channel) => data[4 * n + channel] === level))
    .map((n) => [(n % width) / width, n / width / height]);
}"""
FAIL, INVALID = [255, 122, 112], [185, 168, 255]


def snapshot(line, result, width=64):
    jpeg = cv2.imencode(".jpg", np.full((96, width, 3), 128, np.uint8))[1].tobytes()
    line.send(topics.SNAPSHOT, tagged(jpeg, result.id))


def many(line, site, results):
    """Too many to send one by one."""
    for fields in results:
        line.send_soon(line.inspect(send=False, **fields))
    line.report(rate=1.0)
    site.tile(rate=1.0)


def places(page, colour):
    return np.array(wait_until(lambda: page.locator("pg-trend canvas").evaluate(FIND_COLOUR, colour), "the colour"))


def test_a_full_trends_times_move_on_and_are_legible_on_a_dense_screen(browser, broker, site):
    line = Pretender(broker)
    many(line, site, ({"time": timestamp(NOON + second)} for second in range(200)))
    with browser.new_context(device_scale_factor=3, viewport=PHONE, locale="en-GB", timezone_id="UTC") as context:
        page = context.new_page()
        page.add_init_script(NOTE_TEXTS)
        page.goto(f"{site.url}#station?station=line-1")
        page.wait_for_function("() => texts.some(([text]) => text === '12:00:00')")
        many(line, site, ({"time": timestamp(NOON + 3600 + second)} for second in range(200)))
        page.wait_for_function("() => texts.some(([text]) => text === '13:00:00')")
        assert min(float(font.split("px")[0]) for _, font in page.evaluate("texts")) >= 3 * 12


def test_a_long_trend_of_parts_shows_and_names_its_one_reject_and_marks_what_was_invalid(page, broker, site):
    line = Pretender(broker, labels=Classes(("nut", "bolt"), ("nut",)), task="parts")
    odd = {251: {"verdict": "fail", "label": "bolt", "score": 0.9}, 801: {"verdict": "invalid"}}
    many(line, site, (odd.get(seq, {"label": "nut", "score": 0.8 + seq % 3 / 10}) for seq in range(1, 1202)))
    page.goto(f"{site.url}#station?station=line-1&last=2000")
    (x, y), marks = places(page, FAIL).mean(axis=0), places(page, INVALID)
    assert 0.6 < marks[:, 0].min() < marks[:, 0].max() < 0.72
    box = page.locator("pg-trend canvas").bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    point = wait_until(lambda: page.locator("pg-trend").get_attribute("data-point"))
    assert point.startswith("No. 251 ") and point.endswith("fail 0.9 · the worst of 4")
    expect(page.locator(".shares")).to_contain_text("fail <0.1%")


def test_results_keep_the_limit_under_which_they_were_judged(page, broker, site):
    line = Pretender(broker, labels=Flaws((), 2.0), task="defects")
    many(line, site, [{"score": 1.5, "label": "good"}] * 20)
    line.labels, line.model = Flaws((), 1.0), "b" * 64
    many(line, site, [{"score": 0.5, "label": "good"}] * 20)
    page.add_init_script(NOTE_TEXTS)
    page.goto(f"{site.url}#station?station=line-1")
    page.wait_for_function("() => texts.some(([text]) => text === 'New model')")
    x, y = places(page, FAIL).T
    assert y[x < 0.45].max() < 0.2 < 0.5 < y[x > 0.55].min()


def test_a_tile_shows_the_whole_picture_under_its_own_verdict(page, broker, site):
    line = Pretender(broker)
    line.report()
    page.goto(site.url)
    expect(page.locator(".tile")).to_be_visible()
    page.evaluate(
        """() => { window.looks = new Set(); new MutationObserver(() => looks.add(
          document.querySelector(".headline strong").textContent + " " +
          document.querySelector(".tile img")?.naturalWidth
        )).observe(document.body, { subtree: true, childList: true, characterData: true }); }"""
    )
    widths = {"pass": 40, "fail": 50}
    for verdict, other in [("pass", "fail"), ("fail", "pass")] * 2:
        snapshot(line, line.inspect(verdict), widths[verdict])
        line.inspect(other)  # It has no picture.
        expect(page.locator(".tile img")).to_have_js_property("naturalWidth", widths[verdict])
        expect(page.locator(".tile img")).to_have_css("object-fit", "contain")
    expect(page.locator(".headline strong")).to_have_text("pass")  # No later picture comes.
    looks = set(page.evaluate("[...looks]"))
    assert {"pass 40", "fail 50"} <= looks and not {"pass 50", "fail 40"} & looks


def test_trouble_is_on_the_screen_and_long_names_differ(page, broker, site):
    names = [f"finishing-hall-north-stenter-frame-outlet-{n}" for n in range(4)]
    lines = [Pretender(broker, name) for name in names]
    for line in lines[:2]:
        snapshot(line, line.inspect())
        line.report()
    for _ in range(10):
        lines[1].inspect("fail")
    page.goto(site.url)
    for size in WALL, PHONE:
        page.set_viewport_size(size)
        expect(page.get_by_text("none of the last 10 results passed")).to_be_in_viewport(ratio=1)
        expect(page.locator(".tile h2").first).to_have_text(names[1])
        expect(page.locator(".tile .figures").first).to_be_in_viewport(ratio=1)
        assert page.locator(".tile h2").evaluate_all("all => all.every((h) => h.scrollWidth <= h.clientWidth)")
        for line in lines[2:]:
            line.report()
    assert page.title() == "(1) Pickglass"
    for link in page.locator(".top nav a").all():
        expect(link).to_be_in_viewport(ratio=1)


def test_a_stop_leads_to_its_roll_and_an_alarm_names_its_camera_and_age(page, broker, site):
    line = Pretender(broker, labels=Flaws((), 1.0), task="defects")
    line.inspect("fail", camera="left")
    stop = Stop(number=1, rule="running", message="a defect runs on", time=timestamp())
    alarm = Alarm("lamp", "the lamp is dim", timestamp(time.time() - 3.5 * 3600), camera="right")
    line.report(stops=[stop], alarms=[alarm], cameras=["left", "right"])
    page.goto(site.url)
    expect(page.locator(".notice").last).to_have_text("Camera right: the lamp is dim for 3 h")
    expect(page.locator(".headline strong")).to_have_text("stop")
    assert page.title() == "(1) Pickglass"
    page.get_by_role("link", name="acknowledge").click()
    assert page.url.endswith("#rolls?station=line-1")


def test_a_station_without_a_model_invites_to_teach(page, broker, site):
    line = Pretender(broker, labels=None, task="")
    line.model = ""
    for _ in range(12):
        line.inspect("invalid", code="no_model", reason="no model yet")
    line.report()
    wait_until(lambda: site.tile(model="")["last"]["seq"] == 12)
    for view in "overview", "station?station=line-1":
        page.goto(f"{site.url}#{view}")
        expect(page.get_by_role("link", name="Teach it")).to_have_attribute("href", "#teach?station=line-1")
        assert (page.title(), page.locator(".notice").count()) == ("Pickglass", 0)
    assert site.post("next") is None


def test_the_gallery_shows_dated_pictures_that_open_with_their_outlines(page, broker, site):
    line = Pretender(broker)
    line.inspect("fail", time=timestamp(NOON))
    line.inspect("fail", regions=[Region(x=5, y=5, width=20, height=10)])
    many(line, site, [{"verdict": "invalid", "code": "dark", "kept": False}] * 15)
    line.report(totals=Totals(since=timestamp(NOON), parts=1200, verdicts={"pass": 1100, "fail": 100}))
    page.goto(f"{site.url}#station?station=line-1")
    expect(page.locator(".gallery img")).to_have_count(2)
    expect(page.locator(".gallery .picture")).to_have_count(2)
    expect(page.locator(".unkept")).to_contain_text("invalid, dark")
    expect(page.locator(".belt dd")).to_have_text(["1,200", "1,100", "0", "100", "0"])
    page.get_by_role("link", name="14 Nov 2023").click()
    expect(page.get_by_alt_text("with the station's outlines")).to_be_visible()
    page.get_by_role("button", name="Outlines").click()
    expect(page.get_by_alt_text("The picture to review")).to_be_visible()


def test_back_and_reload_keep_the_place_and_a_hidden_station_keeps_its_page(page, broker, site):
    line = Pretender(broker)
    line.inspect("fail")
    line.report(state="stopped")
    page.set_viewport_size(PHONE)
    page.goto(f"{site.url}#station?station=line-1")
    expect(page.locator(".bars tr")).to_have_count(5)
    page.evaluate("scrollTo(0, 700)")
    page.locator(".gallery .button").dispatch_event("click")
    expect(page.locator("h1")).to_contain_text("Review")
    for go in page.go_back, page.reload:
        go()
        page.wait_for_function("() => scrollY === 700")
    page.get_by_role("button", name="Hide station").click()
    expect(page.get_by_text("No station yet")).to_be_visible()
    page.go_back()
    expect(page.locator("h1")).to_have_text("line-1 hidden")


def test_signing_in_keeps_the_focus_and_the_screen(page, broker, tmp_path):
    with serving(broker.settings, tmp_path, ServerSettings(password="warp and weft")) as url:
        page.goto(f"{url}#review")
        for password, outcome in ("warp", "That is not the password"), ("warp and weft", "Nothing to review"):
            expect(page.get_by_label("Password")).to_be_focused()
            page.keyboard.type(f"{password}\n")
            expect(page.get_by_text(outcome)).to_be_visible()
        page.get_by_role("button", name="Sign out").press("Enter")
        expect(page.get_by_label("Password")).to_be_visible()


def test_the_export_checks_its_times_and_has_the_sheets_columns(page, broker, site):
    line = Pretender(broker)
    line.inspect("fail", time=timestamp(NOON))
    line.report(rate=1.0)
    site.tile(rate=1.0)
    site.post("reviews", id="1-1", label="4", by="Lab")
    site.post("hide", station="line-1")
    page.goto(f"{site.url}#export")
    page.get_by_role("combobox", name="Station").select_option("line-1")
    page.get_by_label("From").fill("2023-11-14T06:00")
    page.get_by_label("Until").fill("2023-11-13T14:00")
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_role("alert")).to_contain_text("From must be earlier")
    page.get_by_label("Until").fill("2023-11-14T14:00")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename == "pickglass-line-1-from-2023-11-14T060000Z-until-2023-11-14T140000Z.csv"
    (row,) = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert set(lot.COLUMNS) - set(row) == {"outcome", "why"}
    said = [row[name] for name in ("verdict", "review", "station_verdict", "reviewed_by")]
    assert (said, site.rows()[0]["verdict"]) == (["pass", "corrected", "fail", "Lab"], "fail")
    assert site.request("GET", "/api/results.csv?since=2024-01-02T00:00Z&until=2024-01-01T00:00Z").status == 400
