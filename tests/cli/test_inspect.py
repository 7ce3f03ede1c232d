import hashlib
import json
import os
import shutil
import subprocess
import sys

import cv2
import msgspec
import pytest

import pickglass
from pickglass.calibration.profile import Profile, ProfileCard
from pickglass.simulation.knit import draw_knit


def findings(done):
    return [json.loads(line, parse_constant=pytest.fail) for line in done.stdout.splitlines()]


def test_a_folder_gives_the_findings_of_the_python_api_in_name_order(cli, pilling_model, knit_data):
    model, paths = pickglass.load(pilling_model), sorted(knit_data.glob("*/*.png"))
    expected = [{"source": str(p)} | json.loads(msgspec.json.encode(model.inspect(cv2.imread(str(p))))) for p in paths]
    assert findings(cli("inspect", pilling_model, knit_data, "--json")) == expected
    assert expected[0]["model"] == hashlib.sha256(pilling_model.read_bytes()).hexdigest()


def test_bad_pictures_are_named_and_the_batch_goes_on(cli, pilling_model, tmp_path):
    jpeg = cv2.imencode(".jpg", draw_knit(200, 1))[1].tobytes()
    (tmp_path / "a-half.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    cv2.imwrite(str(tmp_path / "b-dot.png"), draw_knit(200, 1)[:5, :5])
    (tmp_path / os.fsdecode(b"c-gr\xfcn.jpg")).write_bytes(jpeg)
    done = cli(
        "inspect", pilling_model, tmp_path / "gone.png", tmp_path, "--json", "--overlay", tmp_path / "out", status=1
    )
    assert "2 files of 4 could not be read" in done.stderr
    gone, half, dot, whole = findings(done)
    assert [f["verdict"] for f in (gone, half, dot, whole)] == ["invalid", "invalid", "invalid", "fail"]
    assert "gone.png" in gone["reason"]
    assert "a-half.jpg is cut short" in half["reason"]
    assert whole["source"].endswith(r"c-gr\xfcn.jpg")
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_a_file_name_cannot_forge_a_line_and_keeps_its_script(cli, pilling_model, tmp_path):
    (tmp_path / "見本\u3000a\npass  \x1b[1A.png").write_bytes(b"")
    (line,) = cli("inspect", pilling_model, tmp_path, status=1).stdout.splitlines()
    assert "見本\u3000a?pass  ?[1A.png" in line


def test_overlays_neither_clash_nor_overwrite_nor_get_inspected(cli, pilling_model, tmp_path):
    names = ["a.png", "a.jpg", "x/a.png", "x-a.png", "a.overlay.png"]
    (tmp_path / "x").mkdir()
    for name in names:
        cv2.imwrite(str(tmp_path / name), draw_knit(200, 2))
    originals = [(tmp_path / name).read_bytes() for name in names]
    for _ in range(2):
        done = cli("inspect", pilling_model, tmp_path, tmp_path / names[-1], "--overlay", tmp_path)
        assert len(done.stdout.splitlines()) == 5
    assert [(tmp_path / name).read_bytes() for name in names] == originals
    drawn = set(tmp_path.glob("*.overlay.png")) - {tmp_path / names[-1]}
    assert [cv2.imread(str(path)).shape for path in drawn] == [(288, 288, 3)] * 5


def test_views_give_one_finding_in_any_order(cli, pilling_model, knit_data):
    views = [*sorted(knit_data.glob("2/*"))[:2], *sorted(knit_data.glob("3/*"))[:2]]
    (one,), (other,) = (
        findings(cli("inspect", pilling_model, *order, "--views", "--json")) for order in (views, views[::-1])
    )
    assert one["views"] == list(map(str, views))
    assert (
        one["score"]
        == other["score"]
        == pickglass.load(pilling_model).inspect(*map(pickglass.read_picture, views)).score
    )


@pytest.mark.parametrize("name", ["back.heic", "back.gif", "back"])
def test_a_view_that_cannot_be_read_is_not_skipped(cli, pilling_model, tmp_path, name):
    cv2.imwrite(str(tmp_path / "front.png"), draw_knit(200, 5))
    (tmp_path / "notes.txt").write_text("rubbed 500 times")
    (tmp_path / name).write_bytes(bytes(100))
    (finding,) = findings(cli("inspect", pilling_model, tmp_path, "--views", "--json", status=1))
    assert (finding["verdict"], name in finding["reason"], len(finding["views"])) == ("invalid", True, 2)


def test_a_tiff_gets_the_verdict_of_its_worst_page(cli, pilling_model, tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [draw_knit(200, grade) for grade in (5, 1, 5)])
    (finding,) = findings(cli("inspect", pilling_model, tmp_path, "--json", "--overlay", tmp_path))
    assert (finding["verdict"], finding["page"]) == ("fail", 2)


def test_any_name_prints_on_any_terminal(cli, pilling_model, tmp_path):
    cv2.imwrite(str(tmp_path / "布料.png"), draw_knit(200, 1))
    done = cli("inspect", pilling_model, tmp_path, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert r"\u5e03\u6599.png" in done.stdout


def test_a_profile_gives_millimetres_and_refuses_another_size(cli, pilling_model, knit_data, tmp_path):
    (tmp_path / "profile.npz").write_bytes(Profile(ProfileCard(width=288, height=288, mm_per_px=0.1)).pack())
    shutil.copy(next(knit_data.glob("2/*")), tmp_path / "a.png")
    cv2.imwrite(str(tmp_path / "b.png"), draw_knit(200, 2, size=(200, 200)))
    right, other = findings(cli("inspect", pilling_model, tmp_path, "--json", "--profile", tmp_path / "profile.npz"))
    assert "pill_diameter_mm" in right["measures"]
    assert (other["verdict"], "288x288" in other["reason"]) == ("invalid", True)


def test_failures_take_one_line(cli, pilling_model, tmp_path):
    (tmp_path / "cut.npz").write_bytes(pilling_model.read_bytes()[:-9])
    for model, words in ((tmp_path / "cut.npz", "cut short"), (pilling_model, "holds no pictures")):
        done = cli("inspect", model, tmp_path, status=1)
        assert (done.stdout, len(done.stderr.splitlines()), words in done.stderr) == ("", 1, True)
    cli("inspect", pilling_model, tmp_path, "--mm-per-px", "nan", status=2)


@pytest.mark.parametrize("command", [["inspect"], ["bench", "--seconds", "0.01"]])
def test_it_needs_no_training_extra(pilling_model, knit_data, command):
    arguments = ["-X", "importtime", "-m", "pickglass", *command, pilling_model, next(knit_data.glob("2/*"))]
    log = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert "pickglass.inspection.model" in log
    assert not any(name in log for name in ("sklearn", "scipy", "matplotlib", "jinja2", "tqdm", "pickglass.training"))


def test_bench_times_a_frame_of_the_given_size(cli, pilling_model):
    (timing,) = findings(cli("bench", pilling_model, "--size", "640x480", "--seconds", "0.02", "--json"))
    assert (timing["task"], timing["width"], timing["height"]) == ("pilling", 640, 480)
    assert timing["verdict"] != "invalid"
    assert 0 < timing["median_ms"] <= timing["p99_ms"]
    assert timing["inspections"] >= 3
