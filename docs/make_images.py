"""Makes the manual's pictures from simulated cloth and parts, through the `pickglass` command.

Run `make images`. It needs Mosquitto and Chromium. The SVG drawings in images/ are written by hand.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from pickglass.simulation import belt, knit, weave
from tests.rigs.broker import Mosquitto, wait_until
from tests.rigs.dashboard import chromium

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
GAP = 8  # px of white around each picture of a strip
WINDOW_WIDTH = 960  # px, wide enough for a row of five figures
SCREEN = {"width": 1366, "height": 768}
PATIENCE_MS = 240_000
ANY_PORTS = "--state-dir state --port 0 --broker-port 0 --no-browser"


def pickglass(folder, command):
    """Runs a command line in the folder. `inspect` gives status 1 when a picture does not pass."""
    done = subprocess.run([sys.executable, "-m", "pickglass", *command.split()], cwd=folder, check=False)
    if done.returncode and not command.startswith("inspect"):
        sys.exit(f"pickglass {command} failed")


def save_pictures(folder, pictures):
    folder.mkdir(parents=True)
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{number:02}.png"), picture)


def save_overlays(folder, pictures, name, *, with_first_plain=False):
    """Inspects the pictures with the folder's model, and saves their overlays side by side."""
    save_pictures(folder / "new", pictures)
    pickglass(folder, "inspect model.npz new --overlay marked")
    paths = [folder / "new" / "00.png"] * with_first_plain + sorted((folder / "marked").rglob("*.*"))
    tiles = [cv2.imread(str(path)) for path in paths]
    height = max(map(len, tiles))
    padded = [np.pad(t, ((GAP + height - len(t), GAP), (GAP, GAP), (0, 0)), constant_values=255) for t in tiles]
    cv2.imwrite(str(IMAGES / name), np.hstack(padded), [cv2.IMWRITE_JPEG_QUALITY, 80])


def save_page_part(page_file, first, last, name):
    """Saves the page from one element to the end of another, each given by a CSS selector."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": WINDOW_WIDTH, "height": 1123})
        page.goto(page_file.as_uri())
        start, end = (page.locator(selector).first.bounding_box() for selector in (first, last))
        top, bottom = max(0, start["y"] - 2 * GAP), end["y"] + end["height"] + 2 * GAP
        clip = {"x": 0, "y": top, "width": WINDOW_WIDTH, "height": bottom - top}
        page.screenshot(path=IMAGES / name, clip=clip, full_page=True)


@contextmanager
def served_page(folder, command):
    """Runs a command that prints a dashboard's address, and opens that."""
    arguments = [sys.executable, "-m", "pickglass", *command.split()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log) as process,
        chromium(shutil.which("chromium")) as browser,
    ):
        try:
            page = browser.new_page(viewport=SCREEN, locale="en-GB")
            page.set_default_timeout(PATIENCE_MS)
            page.goto(wait_until(lambda: re.search(r"http://\S+", (folder / "log").read_text()), "its address")[0])
            yield page
        finally:
            process.terminate()


def save_screen(page, name, last):
    """Saves the page from its top to the end of an element, once its pictures have come."""
    page.mouse.move(0, 0)
    page.evaluate("scrollTo(0, 0)")
    page.wait_for_function("() => [...document.images].every((each) => each.complete || each.loading === 'lazy')")
    box = page.locator(last).first.bounding_box()
    clip = {"x": 0, "y": 0, "width": SCREEN["width"], "height": box["y"] + box["height"] + 2 * GAP}
    page.screenshot(path=IMAGES / name, clip=clip, full_page=True, quality=85 if name.endswith(".jpg") else None)


def pilling(folder):
    grades = [1, 2, 3, 4, 5] * 20
    knit.write_knits(folder / "jersey", ((grade, knit.draw_knit(seed, grade)) for seed, grade in enumerate(grades)))
    pickglass(folder, "train pilling jersey -o model.npz --report report.html")
    save_overlays(folder, [knit.draw_knit(1000, 2), knit.draw_knit(1001, 4)], "pills.jpg", with_first_plain=True)
    save_page_part(folder / "report.html", "body", "table.matrix", "report.png")


def defects(folder):
    rng = np.random.default_rng(0)
    save_pictures(folder / "cloth" / "good", [weave.cloth(rng, 320, 256) for _ in range(40)])
    pickglass(folder, "train defects cloth -o model.npz")
    flawed = [weave.plant(rng, weave.cloth(rng, 320, 256), kind, at=(170, 140))[0] for kind in ("fuzz", "broken end")]
    save_overlays(folder, flawed, "heat-map.jpg", with_first_plain=True)


def parts(folder):
    belt.write_set(folder / "hardware", list(belt.HARDWARE), 12)
    pickglass(folder, "train parts hardware --expect bolt -o model.npz")
    save_overlays(folder, [belt.photograph(part, seed=7) for part in ("bolt", "nut")], "parts.jpg")


def roll(folder):
    """Follows the inspection frame's recipe."""
    with Mosquitto(folder / "broker") as broker:
        recipe = (DOCS / "recipes" / "frame.toml").read_text()
        (folder / "frame.toml").write_text(recipe.replace("mqtt://127.0.0.1:1883", broker.url))
        pickglass(folder, "capture frame.toml cloth --label good --count 24 --every 0")
        pickglass(folder, "train defects cloth --mm-per-px 0.5 --per-100m 1 -o frame.npz")
        pickglass(folder, "run frame.toml")
    pickglass(folder, "report roll frame.toml R-1 --hole 1 -o roll.html")
    save_page_part(
        folder / "roll.html", "section:has(svg)", "section:has(svg) ~ * table, section:has(svg) ~ table", "roll-map.png"
    )

    (folder / "frame.toml").write_text(recipe.replace("frame-state", "live-state").replace("fps = 20", "fps = 2"))
    with served_page(folder, f"start frame.toml {ANY_PORTS}") as page:
        page.get_by_role("link", name="Reports").click()
        page.locator(".roll-list a").first.click()
        page.locator(".roll-card img").nth(3).wait_for()
        save_screen(page, "live-roll.jpg", ".panel:has(.roll-cards)")


def dashboard(folder):
    """The demo, while line-3 is losing its focus."""
    with served_page(folder, "demo") as page:
        page.locator("[data-station=line-3].alarmed .headline.invalid").wait_for()
        page.locator("[data-station=line-2] .headline.fail").wait_for()
        save_screen(page, "dashboard.png", ".tiles")


def teaching(folder):
    """Teaches a pilling model in the browser, and begins a test with it."""
    grades = [1, 2, 3, 4, 5] * 7
    knit.write_knits(folder / "jersey", ((grade, knit.draw_knit(seed, grade)) for seed, grade in enumerate(grades)))
    save_pictures(folder / "new", [knit.draw_knit(1000, 5), knit.draw_knit(1001, 3)])
    with served_page(folder, f"start {ANY_PORTS}") as page:
        page.get_by_role("button", name="Use photographs").click()
        page.get_by_role("link", name="Teach a model").click()
        page.get_by_role("button", name="Grade pilling").click()
        page.locator("input[name=folder]").set_input_files(folder / "jersey")
        page.get_by_text(f"Added {len(grades)}").wait_for()
        page.get_by_role("button", name="Train", exact=True).click()
        page.get_by_label("Your name").fill("Quality")
        page.get_by_role("button", name="Make it live").click()
        page.get_by_role("link", name="Open the full report").wait_for()
        page.get_by_role("link", name="Judge a picture").wait_for()
        save_screen(page, "teach.jpg", ".teach")

        page.get_by_role("link", name="Bench", exact=True).click()
        page.get_by_role("link", name="New test").click()
        page.get_by_label("Lot or sample").fill("A7")
        page.get_by_label("Article").fill("Jersey")
        page.get_by_label("Stages").fill("500, 2000, 5000")
        page.get_by_role("button", name="Begin the test").click()
        page.locator(".bench-files").set_input_files(folder / "new" / "00.png")
        page.get_by_role("button", name="Use this picture").click()
        page.locator(".bench-work[aria-busy=false]", has_text="Photograph specimen 1").wait_for()
        page.locator(".bench-files").set_input_files(folder / "new" / "01.png")
        page.locator(".grade-scale button:enabled").first.wait_for()
        save_screen(page, "bench.jpg", ".bench-work")


if __name__ == "__main__":
    for make in pilling, defects, parts, roll, dashboard, teaching:
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                make(Path(scratch))
