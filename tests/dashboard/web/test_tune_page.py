"""The tuning screen in Chromium, against a real station."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import pickglass
from pickglass.dashboard.server import ServerSettings, serving
from pickglass.inspection.pass_rule import mask_of
from pickglass.mqtt import signing
from pickglass.simulation import weave
from pickglass.simulation.planted import Defect, plant
from pickglass.tasks.teaching import teach
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, StationProcess
from tests.tasks.defects.cloths import dataset_of, flawed, tiles

pytestmark = pytest.mark.slow

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def cloth(tmp_path_factory):
    """A model with two kinds, and frames: three good, two with a speck, one with a hole top left, and one stained."""
    folder, rng = tmp_path_factory.mktemp("cloth"), np.random.default_rng(1)
    kinds = {
        name: [flawed(rng, kind, 128)[0] for _ in range(12)] for name, kind in {"hole": "hole", MARKUP: "stain"}.items()
    }
    data = dataset_of(folder / "data", kinds | {"good": tiles(rng, 24, 128)}, 0.25)
    (folder / "cloth.npz").write_bytes(teach("defects", data).content)
    frames = tiles(rng, 7, 128)
    plant(frames[3], Defect("hole", 4, 1.0), (80, 90), rng)
    plant(frames[4], Defect("hole", 4, 1.0), (90, 70), rng)
    plant(frames[5], Defect("hole", 24, 1.0), (24, 24), rng)
    frames[6] = weave.plant(rng, frames[6], "stain", 1.2, (76, 76))[0]
    (folder / "frames").mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / "frames" / f"{number}.png"), frame)
    return folder / "cloth.npz", folder / "frames", len(frames)


@pytest.fixture
def opened(broker, tmp_path, page):
    """opened(model, frames, count) runs a station over so many frames, and opens the screen."""
    with ExitStack() as running:

        def open_screen(model, frames, count, has_key=True):
            signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")
            settings = ServerSettings(secret_key=signing.read_secret_key(tmp_path / "plant.key") if has_key else None)
            site = Site(running.enter_context(serving(broker.settings, tmp_path / "dashboard", settings))).listening()
            tables = {"camera": {"kind": "folder", "path": frames}, "trigger": ON_REQUEST}
            tables |= {"updates": {"trusted_keys": ["plant.pub"]}, "journal": {"keep_pass_every": 1}}
            heard, station = (
                broker.listen(),
                running.enter_context(StationProcess(tmp_path, model, broker.url, **tables)),
            )
            station.online(heard)
            for _ in range(count):
                station.ask(heard, "trigger", {})
            site.tile(counted=count, live=True)
            wait_until(lambda: len(site.rows()) == count, "the history")
            page.goto(f"{site.url}#tune")
            expect(page.locator(".tune-thumbnail")).to_have_count(count)
            outcome(page, "None of")
            return SimpleNamespace(site=site, station=station, heard=heard)

        yield open_screen


def outcome(page, text):
    expect(page.locator('.tune-outcome[aria-busy="false"]')).to_contain_text(text)


def changed(page):
    return sorted(int(one.get_attribute("data-seq")) for one in page.locator(".tune-thumbnail.changed").all())


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the model").click()
    return Path(download.value.path())


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_box(page, *numbers):
    page.get_by_label("left").select_text()
    for number in numbers:
        page.keyboard.type(str(number))
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def test_a_least_size_goes_live_and_is_the_command_s_file(opened, page, cloth, cli, tmp_path):
    line = opened(*cloth)
    page.get_by_label("Least size in mm").press_sequentially("4.5")
    outcome(page, "2 of 7 kept pictures would change: 2 would now pass")
    assert changed(page) == [4, 5]
    expect(page.locator(".tune-changes")).to_contain_text("Looser: the least size rises from 0 to 4.5 mm")
    printed = cli("tune", cloth[0], line.station.file, "--min-size", 4.5, "-o", tmp_path / "new.npz").stdout
    assert re.findall(r"no\. (\d+).*: fail to pass", printed) == ["4", "5"]
    assert downloaded(page).read_bytes() == (tmp_path / "new.npz").read_bytes()

    page.get_by_role("link", name="Stations").click()
    page.get_by_role("link", name="Tune", exact=True).click()
    outcome(page, "2 of 7")
    page.get_by_label("Your name").fill("Quality")
    click(page, "Make it live")
    click(page, "Accept the looser rule")
    new = pickglass.load(tmp_path / "new.npz").sha256
    assert line.station.status(line.heard, lambda status: status["model"] == new)["model_name"] == "cloth-tuned.npz"
    click(page, "Start from the live model")
    outcome(page, "None of")
    expect(page.get_by_label("Least size in mm")).to_have_value("4.5")
    page.get_by_role("slider", name="Least size").press("Home")
    outcome(page, "2 would no longer pass")


def test_a_model_of_the_browser_is_tuned_in_its_words_and_keeps_that_when_it_is_trained_again(
    opened, page, cloth, tmp_path
):
    good = cloth[0].with_name("data") / "good"
    pickglass.train("defects", {"good": list(map(pickglass.read_picture, good.glob("*.png")))}).save(
        tmp_path / "a 9.30.npz"
    )
    line = opened(tmp_path / "a 9.30.npz", *cloth[1:])
    page.get_by_label("Least size in mm").fill("4.5")
    expect(page.get_by_role("alert")).to_have_text(re.compile("a least size needs .* give the millimetres per pixel"))
    page.get_by_label("Millimetres per pixel").fill("0.25")
    page.get_by_label("Your name").fill("Quality")
    click(page, "Make it live")
    click(page, "Accept the looser rule")
    expect(page.get_by_text("The new model is live")).to_be_visible()

    page.get_by_role("link", name="Teach", exact=True).click()
    page.get_by_role("button", name="Find defects").click()
    page.locator("input[name=folder]").set_input_files(good)
    expect(page.get_by_text("Keep the rules of a 9.30-tuned.npz")).to_be_visible()
    click(page, "Train")
    expect(page.locator(".teach-result")).to_contain_text("allows what is under 4.5 mm")
    assert "--" not in page.locator(".teach-result").text_content()
    tuned = line.site.tile()["model"]
    click(page, "Make it live")
    line.station.status(line.heard, lambda status: status["model"] != tuned)


def test_a_mask_by_mouse_finger_and_keyboard_without_a_key(opened, page, cloth):
    opened(*cloth, has_key=False)
    page.locator(".tune-mask").scroll_into_view_if_needed()
    box = page.locator(".tune-mask").bounding_box()

    def at(x, y):
        return {"x": box["x"] + box["width"] * x / 128, "y": box["y"] + box["height"] * y / 128}

    page.mouse.move(**at(48, 48))
    page.mouse.down()
    page.mouse.move(**at(-3, -3), steps=3)
    page.mouse.up()
    outcome(page, "1 of 7")
    assert changed(page) == [6]
    mask = mask_of(pickglass.load(downloaded(page)).card)
    assert mask[:47, :47].all() and mask.sum() <= 49 * 49
    expect(page.get_by_role("button", name="Make it live")).to_have_count(0)
    click(page, "Undo")
    outcome(page, "None of")

    click(page, "Brush")
    page.locator(".tune-mask").scroll_into_view_if_needed()
    box, touch = page.locator(".tune-mask").bounding_box(), page.context.new_cdp_session(page)
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [at(80, 84)]})
    for y in (88, 92, 96):
        touch.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [at(80, y)]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    outcome(page, "1 of 7")
    assert changed(page) == [4]
    click(page, "Clear")
    outcome(page, "None of")

    page.locator(".tune-picture summary").press("Enter")
    type_box(page, 0, 0, 128, 128)
    expect(page.locator(".tune-rule .notice")).to_contain_text("leaves out nearly everything")
    expect(page.get_by_role("button", name="Download the model")).to_be_disabled()
    click(page, "Undo all changes")
    type_box(page, 0, 0, 48, 48)
    outcome(page, "1 of 7")
    assert changed(page) == [6]


def test_a_kind_is_allowed_in_shadow_on_a_phone(opened, page, cloth):
    page.set_viewport_size({"width": 390, "height": 844})
    line = opened(*cloth)
    page.route("**/api/tune/preview", lambda route: route.abort(), times=1)
    page.get_by_label(MARKUP).check()
    click(page, "Try again")
    outcome(page, "1 of 7")
    assert changed(page) == [7]
    page.get_by_role("slider", name="Sensitivity").press("ArrowLeft")
    expect(page.locator(".tune-changes")).to_contain_text("the defect limit rises")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_label("Your name").fill("Quality")
    click(page, "Try it in shadow")
    status = line.station.status(line.heard, lambda status: status["shadow"])
    assert status["shadow"]["model"] == pickglass.load(downloaded(page)).sha256 != status["model"]


def test_the_pass_grade(opened, page, pilling_model, knit_data):
    opened(pilling_model, knit_data, 12)  # of grades 1 to 3
    page.get_by_label("The lowest grade that passes").select_option("2.5")
    outcome(page, "would now pass")
    assert set(changed(page)) == {9, 10, 11, 12}


def test_the_expected_part_a_kit_and_a_tolerance(opened, page, gauged, cli, tmp_path):
    cli("tune", gauged.model, "--tolerance", "none", "-o", tmp_path / "parts.npz")  # the station has no scale
    opened(tmp_path / "parts.npz", gauged.data / "ring", 3)
    page.get_by_label("What passes").select_option(label="Only plate")
    outcome(page, "3 would no longer pass")
    page.get_by_label("What passes").select_option("kit")
    for name in pickglass.load(gauged.model).card.labels.names:
        page.get_by_role("spinbutton", name=name, exact=True).fill("1" if name == "ring" else "0")
    expect(page.locator(".tune-changes")).to_contain_text("only the count ring=1 would pass")
    outcome(page, "None of")
    page.get_by_label("The part that they are for").select_option("ring")
    page.get_by_label("Greatest length in mm").fill("3")
    outcome(page, "3 would no longer pass")
    tolerances = pickglass.load(downloaded(page)).card.labels.tolerances
    assert tolerances == {"ring": {"length": (None, 3)}}
