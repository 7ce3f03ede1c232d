import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import pickglass
from pickglass import Example, PickglassError
from pickglass.labels import Grades
from pickglass.training.data.arrays import list_arrays

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"
GREY = np.zeros((32, 32), np.uint8)


def examples_in(data):
    return [(pickglass.read_picture(path), path.parent.name) for path in sorted(data.glob("*/*.png"))]


@pytest.mark.slow
def test_the_manuals_examples_run(knit_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(knit_data, "data")
    shutil.copy(next(knit_data.glob("5/*.png")), "specimen.png")
    manual = MANUAL.read_text().partition("## Metrics")[0]  # the dashboard's tests run that example
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "pass 5.0" in printed
    assert "cross-validating: 1 of" in printed
    assert "20 of these pictures" in printed
    assert "pass_grade" in printed
    assert "Pilling evaluation report" in Path("report.html").read_text()


def test_arrays_give_the_commands_bytes(knit_data, pilling_model, tmp_path):
    steps = []
    in_colour = [
        (cv2.cvtColor(p, cv2.COLOR_GRAY2BGR) if p.ndim == 2 else p, float(g)) for p, g in examples_in(knit_data)
    ]
    model = pickglass.train("pilling", iter(in_colour), progress=steps.append, seed=np.int64(0))
    model.save(tmp_path / "m.npz")
    assert (tmp_path / "m.npz").read_bytes() == pilling_model.read_bytes()
    assert model.training.figures.pictures == len(model.training.outcomes) == 20
    assert steps[0] == ("reading pictures", 0, 20)
    assert steps[-1].done == steps[-1].total


def test_an_exception_from_the_callback_cancels(knit_data, tmp_path):
    def cancel(step):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        pickglass.train("pilling", knit_data, progress=cancel, output=tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_saves_what_it_read(pilling_model, tmp_path):
    path = Path(shutil.copy(pilling_model, tmp_path))
    model, lean = pickglass.load(path), pickglass.load(path, savable=False)
    path.unlink()
    model.at_scale(0.1).save(path)
    assert path.read_bytes() == pilling_model.read_bytes()
    with pytest.raises(PickglassError, match="without its file's bytes"):
        lean.save(path)


def test_findings_and_evaluations_are_plain_data(pilling_model, knit_data):
    picture, grade = examples_in(knit_data)[0]
    finding = pickglass.load(pilling_model).inspect(picture).as_dict()
    assert json.loads(json.dumps(finding)) == finding
    assert (finding["grade"], finding["code"]) == (float(grade), None)
    figures = pickglass.evaluate(pilling_model, {grade: [picture]}).as_dict()
    assert (figures["pictures"], figures["trained_on"], figures["accuracy"]) == (1, 1, 1)


def test_examples_have_a_label_files_columns():
    piece = GREY + 1
    samples = list_arrays([Example(GREY, "3-4", 7, "Jersey", piece), (GREY, 2, 7, None, piece)], Grades).samples
    assert [(s.grade, s.group, s.article) for s in samples] == [(2, "7", "jersey"), (3.5, "7", "jersey")]
    assert samples[0].reference == samples[1].reference
    assert (samples[0].read_reference()[0] == 1).all()


@pytest.mark.parametrize(
    ("task", "data", "options", "message"),
    [
        ("knots", [], {}, "not a task"),
        ("pilling", [], {}, "no pictures"),
        ("pilling", 3, {}, "not a collection"),
        ("pilling", [GREY], {}, "not a collection"),
        ("pilling", [(GREY / 2, 3)], {}, "example 000000: the picture is float64"),
        ("pilling", [(GREY, "six")], {}, "not a grade"),
        ("pilling", [], {"expect": "nut"}, "no option 'expect'; choose from pass_grade"),
        ("pilling", [], {"pass_grade": float("nan")}, "pass_grade"),
        ("pilling", [], {"method": "best"}, "method"),
        ("pilling", [], {"mm_per_px": 0}, "no scale"),
        ("parts", [], {"article": "\n"}, "printable"),
    ],
)
def test_mistakes_name_their_remedy(task, data, options, message):
    with pytest.raises(PickglassError, match=message):
        pickglass.train(task, data, **options)
