import json
import shutil
from typing import Annotated, Literal

import click
import msgspec
import pytest
from click.testing import CliRunner
from msgspec import Meta

import pickglass
from pickglass.cli.options.task_flags import flags
from pickglass.simulation.knit import draw_knit, write_knits


def test_the_same_pictures_elsewhere_under_other_names_give_the_same_file(cli, knit_data, pilling_model, tmp_path):
    for grade in "12345":
        shutil.copytree(knit_data / grade, tmp_path / "data" / f"Grade {grade}")
    (tmp_path / "data/Grade 3/Thumbs.db").touch()
    (tmp_path / "data/Grade 3/broken.png").touch()
    done = cli("train", "pilling", tmp_path / "data", "-o", tmp_path / "m.npz")
    assert (tmp_path / "m.npz").read_bytes() == pilling_model.read_bytes()
    assert all(words in done.stderr for words in ("cross-validating", "Thumbs.db", "broken.png is empty"))
    assert "held-out specimens (20 pictures of 20 specimens)" in done.stdout
    assert "mean error" in done.stdout


def test_options_reach_the_model(cli, knit_data, tmp_path):
    options = ["--article", "A7", "--mm-per-px", "0.1", "--method", "paper", "--seed", "3", "--bees", "4"]
    cli("train", "--pass-grade", "3", "pilling", knit_data, "-o", tmp_path / "m.npz", *options)
    card = pickglass.load(tmp_path / "m.npz").card
    assert (card.article, card.mm_per_px, card.method, card.seed, card.labels.limit) == ("A7", 0.1, "paper", 3, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "no/m.npz"], "cannot write"),
        (["-o", "m.npz", "--report", "no/r.html"], "cannot write"),
        (["-o", "labels.csv"], "would be overwritten"),
    ],
)
def test_a_bad_output_stops_it_before_the_work(cli, knit_data, tmp_path, options, words):
    (tmp_path / "labels.csv").write_text(f"file,label\n{next(knit_data.glob('1/*'))},1\n")
    (line,) = cli("train", "pilling", "labels.csv", *options, status=1, cwd=tmp_path).stderr.splitlines()
    assert words in line
    assert [path.name for path in tmp_path.iterdir()] == ["labels.csv"]


def test_a_single_grade_leaves_the_old_model_whole(cli, knit_data, tmp_path):
    shutil.copytree(knit_data / "3", tmp_path / "data/3")
    (tmp_path / "m.npz").write_text("old")
    (line,) = cli("train", "pilling", tmp_path / "data", "-o", tmp_path / "m.npz", status=1).stderr.splitlines()
    assert "grade" in line
    assert (tmp_path / "m.npz").read_text() == "old"


def test_evaluate_counts_every_picture_and_knows_those_it_was_trained_on(cli, knit_data, pilling_model, tmp_path):
    write_knits(tmp_path, ((grade, draw_knit(200 + grade, grade)) for grade in (1, 3, 5)))
    (tmp_path / "5/empty.png").touch()
    model = pickglass.load(pilling_model)
    right = sum(model.inspect(pickglass.read_picture(p)).grade == int(p.parent.name) for p in tmp_path.glob("*/0*"))
    done = cli("evaluate", pilling_model, tmp_path, "--json")
    figures = json.loads(done.stdout)
    assert (figures["pictures"], figures["invalid"], figures["accuracy"], figures["trained_on"]) == (4, 1, right / 4, 0)
    assert "empty.png" in done.stderr
    shutil.copy(next(knit_data.glob("1/*")), tmp_path / "1/renamed.png")
    assert "was trained on 1 picture" in cli("evaluate", pilling_model, tmp_path).stderr


class Options(msgspec.Struct):
    pass_grade: Annotated[float, Meta(gt=1, le=5, description="The lowest that passes.")] = 3.5
    tile: Annotated[int, Meta(ge=8)] | None = None
    expect: Annotated[tuple[str, ...], Meta(description="May pass.")] = ()
    search: Literal["quick", "full"] = "quick"
    colour: bool = True


def given(*arguments):
    command = click.Command(
        "c", params=flags(Options), callback=lambda **values: print(msgspec.convert(values, Options))
    )
    return CliRunner().invoke(command, arguments)


def test_a_tasks_options_become_flags():
    assert given().output.strip() == str(Options())
    found = given(
        "--pass-grade", "4", "--tile", "8", "--expect", "a", "--expect", "b", "--search", "full", "--no-colour"
    )
    assert found.output.strip() == str(Options(4.0, 8, ("a", "b"), "full", False))
    assert all(words in given("--help").output for words in ("The lowest that passes.", "1<x<=5", "May pass."))
    for wrong in (["--pass-grade", "1"], ["--pass-grade", "nan"], ["--tile", "7"], ["--search", "x"]):
        assert given(*wrong).exit_code == 2
