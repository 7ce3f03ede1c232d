"""The rolls and reports screen, in Chromium."""

import csv
import io
import re

import pytest
from playwright.sync_api import expect

from pickglass.history import last_status
from pickglass.mqtt.messages import Mark, Stop, timestamp
from tests.rigs.broker import wait_until
from tests.rigs.cloth import Flaw
from tests.rigs.wide_roll import RollPretender, failing, frames

pytestmark = pytest.mark.slow

FLAWS = [Flaw(500, 450, 100, 20, "stain"), Flaw(2000, 1000, 8, 8, "defect")]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def station(site, broker, monkeypatch):
    monkeypatch.setattr(last_status, "PATIENCE_S", 0.1)  # this station sends a status only when it is told to
    return RollPretender(broker)


def figure(page, name):
    return page.locator(".roll-summary .figures div", has_text=name).locator("dd")


def test_a_person_dismisses_renames_and_restores_by_keyboard_and_on_the_map(site, station, page):
    station.run(frames(4000, FLAWS), MARKUP)
    page.goto(site.url + "#rolls")
    page.locator(".roll-list a", has_text=MARKUP).click()
    expect(page.locator("h1")).to_contain_text(f"Roll {MARKUP}")
    expect(figure(page, "Points")).to_have_text("3")
    expect(page.locator(".roll-card img")).to_have_count(2)

    page.locator(".roll-card", has_text="1. stain").press("Enter")
    page.get_by_role("button", name="Dismiss: no defect").press("Enter")
    expect(page.locator("dialog .notice")).to_contain_text("type your name")
    page.get_by_label("Your name").fill("Ada")
    page.get_by_role("button", name="Dismiss: no defect").dblclick()
    expect(figure(page, "Points")).to_have_text("1")
    expect(page.locator("dialog")).to_be_hidden()

    page.locator(".roll-map .map-defect").click(force=True)
    page.get_by_label("Its kind").fill("hole")
    page.keyboard.press("Enter")
    expect(figure(page, "Points")).to_have_text("4")
    expect(page.locator(".roll-log")).to_contain_text("renamed from defect to hole by Ada")
    page.locator(".roll-card.is-dismissed").click()
    page.get_by_role("button", name="Restore").click()
    expect(figure(page, "Points")).to_have_text("6")
    assert [(each.action, each.by) for each in station.asked] == [
        (verb, "Ada") for verb in ("dismiss", "rename", "restore")
    ]


def test_a_second_person_is_told_of_the_first_and_a_failed_click_can_be_repeated(site, station, page):
    station.run(frames(4000, FLAWS))
    page.goto(site.url + "#rolls?station=line-1")
    page.locator(".roll-card", has_text="2. defect").click()
    page.get_by_label("Your name").fill("Ada")
    shown = site.get("rolls/defect", station="line-1", number=2)
    site.post(
        "rolls/amend", station="line-1", number=2, version=shown["version"], action="rename", label="hole", by="Bo"
    )
    page.get_by_role("button", name="Dismiss: no defect").click()
    expect(page.locator("dialog .notice")).to_contain_text("renamed from defect to hole by Bo")
    expect(page.locator("dialog h2")).to_have_text("2. hole")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/api/rolls/amend", lose_the_answer, times=1)
    page.get_by_role("button", name="Dismiss: no defect").click()
    expect(page.locator("dialog .notice")).to_contain_text("may not have been saved")
    page.get_by_role("button", name="Dismiss: no defect").click()
    expect(page.locator("dialog")).to_be_hidden()
    assert [each.action for each in station.asked] == ["rename", "dismiss"]


def test_the_map_follows_the_roll_on_a_phone_and_a_stop_is_acknowledged(site, station, page):
    page.set_viewport_size({"width": 390, "height": 844})
    flaws = [Flaw(300 + 1000 * number, 1500, 9, 9) for number in range(30)]
    fields = list(failing(frames(31_000, flaws), "b", 20_000, 25_000))
    station.run(fields[:40])
    page.goto(site.url + "#rolls?station=line-1")
    expect(page.locator(".roll-card")).to_have_count(3)
    stop = Stop(number=7, rule="repeating", message=MARKUP, time=timestamp(), roll="R-1", place=Mark(0, 1500, 9, 9))
    station.run(fields[40:])
    station.report(stops=[stop])
    expect(page.locator(".roll-map .map-name")).to_have_text("camera b")
    expect(page.locator(".roll-card").first).to_contain_text("30. slub")
    page.get_by_role("button", name="Earlier", exact=True).click()
    expect(page.locator(".roll-card").first).to_contain_text("18. slub")
    page.get_by_role("button", name="Zoom in").click()
    expect(page.locator(".roll-card")).to_have_count(7)
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    expect(page.locator(".roll-stop")).to_contain_text(MARKUP)
    page.locator(".roll-stop").get_by_label("Your name").fill("Ada")
    page.get_by_role("button", name="Acknowledge").click()
    (asked,) = wait_until(lambda: station.asked)
    assert (asked.number, asked.by) == (7, "Ada")
    station.run(frames(2000, began="next"), "R-2")
    expect(page.locator(".roll-stop")).to_have_count(0)
    expect(page.locator("h1")).to_contain_text("Roll R-2")
    expect(page.locator(".roll-outcome")).to_have_text("Within the limit so far")
    page.route("**/api/rolls/map*", lambda route: route.abort())
    expect(page.locator(".roll-outcome")).to_have_text("Not up to date")


def test_every_sheet_opens_with_its_options(site, station, page):
    station.run(frames(4000, FLAWS), lot="A7", specimen=MARKUP)

    def opened(button):
        with page.expect_popup() as popup:
            button.click()
        popup.value.set_viewport_size({"width": 390, "height": 844})
        popup.value.wait_for_load_state()
        assert popup.value.evaluate("document.documentElement.scrollWidth") == 390
        return popup.value

    def downloaded():
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").click()
        return download.value.suggested_filename, list(
            csv.reader(io.StringIO(download.value.path().read_text("utf-8-sig")))
        )

    page.goto(site.url + "#rolls")
    sheet = opened(page.get_by_role("link", name="Sheet of R-1"))
    expect(sheet.locator(".outcome")).to_have_css("border-top-width", "2px")
    wait_until(lambda: sheet.locator(".gallery img").first.evaluate("image => image.naturalWidth"), "its pictures")
    for kind, title in ("Lot", "Lot A7"), ("Specimen", f"Specimen {MARKUP}"), ("Shift", "Shift report, line-1"):
        page.get_by_role("button", name=kind, exact=True).click()
        expect(opened(page.get_by_role("button", name="Open sheet")).locator("h1")).to_have_text(title)
    assert downloaded()[1][1][:2] == ["shift", "results"]
    page.get_by_label("From", exact=True).fill("2020-03-01T06:00")
    expect(opened(page.get_by_role("button", name="Open sheet")).locator("body")).to_have_text(
        re.compile("no result from")
    )

    page.locator(".roll-list a").first.click()
    page.get_by_label("Limit").fill("1")
    page.get_by_label("Length on its ticket").fill("5")
    name, (header, whole, *_) = downloaded()
    assert (name, [whole[header.index(key)] for key in ("what", "to_m", "limit")]) == (
        "roll-R-1.csv",
        ["rejected", "5.0", "1.0"],
    )
