"""Makes the manual's pictures from simulated cloth and parts, through the `pickglass` command.

Run `make images`. It needs Mosquitto and Chromium. The SVG drawings in images/ are written by hand.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from pickglass.simulation import belt, knit, weave
from tests.rigs.broker import Mosquitto

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
GAP = 8  # px of white around each picture of a strip
WINDOW_WIDTH = 960  # px, wide enough for a row of five figures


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
        pickglass(folder, "train defects cloth --mm-per-px 0.5 --false-alarms 0.00001 -o frame.npz")
        pickglass(folder, "run frame.toml")
    pickglass(folder, "report roll frame.toml R-1 --hole 1 -o roll.html")
    save_page_part(
        folder / "roll.html", "section:has(svg)", "section:has(svg) ~ * table, section:has(svg) ~ table", "roll-map.png"
    )


if __name__ == "__main__":
    for make in pilling, defects, parts, roll:
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                make(Path(scratch))
