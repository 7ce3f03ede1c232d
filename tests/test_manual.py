"""The README's and the first page's commands run as printed, and the manual's links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from pickglass.codes import AlarmCode, Code
from pickglass.station.config.settings import read_station_file
from tests.rigs.broker import PATIENCE_S, wait_until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("calibration/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                f"{page.name}: {anchor}"
            )
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in ROOT.glob("docs/*.md"))


def test_every_code_is_in_the_manual_and_the_schema():
    findings, alarms = (ROOT / "docs/codes.md").read_text().split("## Alarms")
    schema = json.loads((ROOT / "integrations/pickglass.schema.json").read_text())["$defs"]
    for text, codes, name in (findings, Code, "Result"), (alarms, AlarmCode, "Alarm"):
        listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`[^|]*)", text, re.MULTILINE)))
        assert sorted(listed) == sorted(get_args(codes))
        assert schema[name]["properties"]["code"]["anyOf"][0]["enum"] == list(get_args(codes))


def test_the_smallest_station_file_takes_the_tables_that_other_pages_show(tmp_path):
    pages = ("station-file", "broker", "models-and-swaps")
    (tmp_path / "station.toml").write_text("\n".join(blocks(f"docs/{page}.md", "toml")[0] for page in pages))
    settings = read_station_file(tmp_path / "station.toml")
    assert (settings.mqtt.username, settings.updates.keep_models) == ("line-1", 200)


@pytest.mark.slow
def test_from_pictures_to_a_running_line(broker, knit_data, tmp_path):
    for name in "data", "frames", "new-pictures":
        shutil.copytree(knit_data if name == "data" else knit_data / "4", tmp_path / name)
    shutil.copy(next(knit_data.glob("2/*")), tmp_path / "specimen.jpg")
    (tmp_path / "station.toml").write_text(
        blocks("docs/first-line.md", "toml")[0].replace("mqtt://127.0.0.1:1883", broker.url)
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "PICKGLASS_BROKER": broker.url}}
    lines = "".join(blocks("README.md", "sh") + blocks("docs/first-line.md", "sh")).splitlines()
    lines.remove("pickglass start")  # it runs until it is stopped, and has tests of its own
    listener, printed, station = broker.listen(), "", None
    try:
        for words in (line.split() for line in lines if line.startswith("pickglass")):
            if words[-1] == "&":
                station = subprocess.Popen(words[:-1], **options)
                wait_until(lambda: listener.payloads["pickglass/line-1/result"])
            else:
                printed += subprocess.check_output(words, text=True, **options)
    finally:
        if station:
            station.terminate()
    assert station.wait(PATIENCE_S) == 0
    assert "line-1  online" in printed
    assert printed.count("line-1: accepted") == 2
    python = subprocess.check_output([sys.executable, "-c", blocks("README.md", "python")[0]], text=True, **options)
    assert python.startswith("fail 2.0")
