"""The teaching screen in Chromium, with a real station."""

import base64
import re

import pytest
from playwright.sync_api import expect

import pickglass
from pickglass.io.data_folders import add_picture
from pickglass.io.pictures import find_pictures, read_picture
from pickglass.mqtt import signing
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.deploy import ModelDeployer
from tests.rigs.swaps import variant

pytestmark = pytest.mark.slow

DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  for (const [name, text] of files) dataTransfer.items.add(new File([bytes(text)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


def shows(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def drop(page, paths, name=None):
    page.evaluate(DROP, [(name or path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths])


def labels(site, name):
    return sorted(picture["label"] for picture in site.get("teach/set", set=name)["pictures"])


def test_from_no_model_to_a_live_one_and_a_second(page, signing_site, line, broker, knit_data, tmp_path):
    def live_card():
        with StationClient(broker.settings) as client:
            content = client.model_file("line-1", signing_site.get("deployment", station="line-1")["seen"]["live"])
        (tmp_path / "live.npz").write_bytes(content)
        return pickglass.load(tmp_path / "live.npz").card

    station, heard = line(None), broker.listen()
    page.goto(f"{signing_site.url}#teach")
    page.get_by_role("button", name="Grade pilling").dblclick()
    shows(page, "Add pictures of at least two grades")
    expect(page.get_by_role("button", name="Train")).to_be_disabled()
    page.locator("input[name=folder]").set_input_files(knit_data)
    shows(page, "Added 20 pictures")
    page.get_by_label("Lowest passing grade").select_option("4")
    page.get_by_label("Article").fill("Jersey <b>")
    press(page, "Train")
    press(page, "Cancel")
    press(page, "Train")
    shows(page, "You may leave this page")
    page.reload()
    shows(page, "fit for the line")
    press(page, "Make it live")
    shows(page, "fill in your name")
    page.get_by_label("Your name").fill("QM")
    page.get_by_role("button", name="Make it live").dblclick()
    shows(page, "The new model is live")
    assert station.ask(heard, "trigger", {})["result"]["verdict"] == "pass"
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the full report").click()
    expect(report.value.locator("h1")).to_have_text("Pilling training report: Jersey <b>")
    report.value.close()

    page.evaluate("sessionStorage.clear()")
    page.reload()
    shows(page, "Keep the rules of Pilling")
    press(page, "2", ".teach-add")
    press(page, "Capture from line-1")
    shows(page, "The pictures have changed since")
    page.get_by_label("Lowest passing grade").select_option("3")
    press(page, "Train again")
    shows(page, "Looser: the pass grade falls from 4 to 3")
    press(page, "Try it in shadow")
    shows(page, "It has seen no picture yet")
    station.ask(heard, "trigger", {})
    shows(page, "It differs on 0 of 1 pictures")
    page.get_by_role("button", name="Make the shadow live").dblclick()
    shows(page, "More would pass")
    assert live_card().labels.limit == 4
    press(page, "Accept the looser rule")
    shows(page, "The model from the shadow is live")
    card = live_card()
    assert (card.labels.limit, card.article, card.pictures) == (3, "Jersey <b>", 21)
    page.get_by_role("button", name=re.compile("Roll back")).click()
    shows(page, "The earlier model is live again")
    assert live_card().labels.limit == 4

    with StationClient(broker.settings) as client:
        other = ModelDeployer(client, signing.read_secret_key(tmp_path / "plant.key"), "line-1", by="Lab")
        other.upload("deploy", variant((tmp_path / "live.npz").read_bytes(), seed=1), "theirs")
    shows(page, "The models have changed since you looked")
    expect(page.get_by_role("button", name="Make it live")).to_be_disabled()
    page.locator("summary", has_text="Change log").click()
    expect(page.locator(".changes li").first).to_contain_text("for Lab")
    expect(page.locator(".changes li").last).to_contain_text("for QM")
    press(page, "I have seen it")
    shows(page, "was not made from theirs")


def test_the_gallery_by_keyboard_on_a_phone(page, site, knit_data):
    pictures, name = find_pictures(knit_data), "<i>&#x"
    site.post("teach/sets", set=name, task="parts")
    add_picture(site.folder / "reviewed" / "line-1" / "parts", read_picture(pictures[9]), "washer")
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{site.url}#teach")
    page.get_by_role("link", name=name).click()
    shows(page, "There are no pictures yet")
    drop(page, pictures[:4], "image.png")
    shows(page, "Added 4 pictures")
    cards = page.locator(".teach-card > [aria-pressed]")
    cards.nth(0).press("Enter")
    cards.nth(2).click(modifiers=["Shift"])
    page.keyboard.press("l")
    page.get_by_label("Another label").fill("<img src=x>")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("Enter")
    shows(page, "Labelled 3 pictures as <img src=x>")
    press(page, "Select all 3")
    press(page, "One specimen")
    shows(page, "3 pictures of 1 specimen")
    press(page, "Select all 3")
    page.keyboard.press("Delete")
    shows(page, "Deleted 3 pictures")
    page.reload()
    page.get_by_role("button", name="Undo").dblclick()
    shows(page, "3 pictures of 1 specimen")
    press(page, "Add 1 reviewed picture from line-1")
    shows(page, "Add 2 more pictures of washer")
    assert labels(site, name) == ["", *["<img src=x>"] * 3, "washer"]

    cards.nth(0).click()
    seen = site.get("teach/set", set=name)
    page.route("**/api/teach/set?*", lambda route: route.fulfill(json=seen))  # This page misses what comes next.
    site.post("teach/edit", set=name, ids=[p["id"] for p in seen["pictures"] if not p["label"]], edit={"label": "bolt"})
    press(page, "washer", ".teach-bar")
    shows(page, "changed meanwhile, so nothing was done")
    assert "bolt" in labels(site, name)


def test_an_upload_that_breaks_off_goes_on_and_limits_are_kept(page, site, knit_data):
    site.post("teach/sets", set="cloth", task="defects")
    page.goto(f"{site.url}#teach?set=cloth")
    press(page, "good")
    page.route("**/api/teach/upload?*", lambda route: route.abort(), times=1)
    drop(page, find_pictures(knit_data)[:5])
    shows(page, "cannot be reached")
    press(page, "Try again")
    shows(page, "Added 5 pictures: good (5)")
    drop(page, find_pictures(knit_data)[:6])
    shows(page, "5 were here already")
    drop(page, find_pictures(knit_data)[:1], "film.mov")
    shows(page, "There is no picture to add")
    headers = {"Content_Type": "application/octet-stream", "Content_Length": str(10**9)}
    assert b"more than 100 MB" in site.request("POST", "/api/teach/upload?batch=abcdef01&name=a.png", **headers).content
    assert labels(site, "cloth") == ["good"] * 6
