"""Runs the commands of docs/recipes.md, on the files beside it."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.broker import free_port, wait_until

DOCS = Path(__file__).parents[1] / "docs"

pytestmark = pytest.mark.slow


@pytest.fixture
def cook(tmp_path, broker):
    """cook(heading) gives what the recipe's commands printed. Its station is stopped afterwards."""
    folder, port = shutil.copytree(DOCS / "recipes", tmp_path / "recipes"), str(free_port())
    for file in folder.iterdir():
        file.write_text(file.read_text().replace("5020", port).replace("mqtt://127.0.0.1:1883", broker.url))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PICKGLASS_BROKER": broker.url}
    heard = broker.listen("pickglass/+/available").payloads

    def shell(line):
        done = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return done.stdout

    def run(heading):
        section = (DOCS / "recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
        printed, station = "", None
        try:
            for line in "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).splitlines():
                if line.startswith("export "):
                    env.update([line.removeprefix("export ").split("=")])
                elif line.endswith("&"):
                    station = subprocess.Popen(line.split()[:-1], cwd=folder, env=env)
                    wait_until(lambda: any(b"online" in states for states in list(heard.values())), "the station")
                else:
                    printed += shell(line)
        finally:
            if station:
                station.terminate()
                assert station.wait(90) == 0
        return printed

    def table(name):
        with (folder / name).open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    run.shell, run.table, run.folder = shell, table, folder
    return run


def test_a_lab_bench(cook):
    assert "lot A7: 4 results" in cook("A lab bench")
    rows = cook.table("lot.csv")
    assert [(row["lot"], row["specimen"], row["rubs"]) for row in rows] == [
        ("A7", "1", rubs) for rubs in ("125", "500", "1000", "2000")
    ]
    assert [float(row["grade"]) for row in rows] == pytest.approx([5, 4, 3, 2], abs=1)
    assert (cook.folder / "lot.html").read_text().count("<img") == 4


def test_a_conveyor_with_an_ejector(cook):
    kept = set(re.findall(r"part (\d): kept", cook("A conveyor with an ejector")))
    assert kept and kept <= {"1", "2", "5", "6"}  # on a loaded machine a nut may be late, and is ejected
    assert cook.table("shift.csv")[0]["count"] == "8"
    assert cook.shell("python plc.py").count("ejected") == 8
    assert "12 results (6 pass, 6 fail" in cook("A belt without a sensor")


def test_an_inspection_frame_for_rolls(cook):
    assert "5 defects, 7.42 m, 0.00 m uninspected" in cook("An inspection frame for rolls")
    defects = [row for row in cook.table("roll.csv") if row["item"] == "defect"]
    middles = [(float(row["from_m"]) + float(row["to_m"])) / 2 for row in defects]
    assert middles == pytest.approx([3, 4, 5, 6, 7], abs=0.02)
    assert (cook.folder / "roll.html").read_text().count("<img") == 5


def test_the_full_width(cook):
    printed = cook("The full width, article after article")
    offsets = [float(each) for each in re.findall(r"offset_mm = (-?[\d.]+)", printed)]
    assert offsets == pytest.approx([-32, 420, 872, 1324], abs=1.5)
    assert "5 defects" in printed and "0.00 m uninspected" in printed
    rows = cook.table("wide.csv")
    assert [float(row["width_mm"]) for row in rows if row["item"] == "width"] == pytest.approx([1800] * 3, abs=2)
    assert not [row for row in rows if row["item"] == "stop"]
