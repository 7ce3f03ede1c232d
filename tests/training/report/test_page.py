from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

import pickglass
from pickglass.finding import Finding, invalid
from pickglass.inspection.gate import DARK
from pickglass.labels import Classes, Flaws
from pickglass.training.records import Dataset, Outcome, Sample, Section, Validation
from pickglass.training.report.page import training_report
from tests.rigs.dashboard import chromium

HOSTILE = '"><script>alert(1)</script>$\\frac{'


@pytest.fixture(scope="module")
def shown(need):
    """Opens a page in Chromium, and checks that it stands alone and fits a sheet of A4."""
    with chromium(need("chromium", "chromium")) as browser:

        def show(html):
            page, requests = browser.new_page(viewport={"width": 673, "height": 1000}), []
            page.on("request", lambda request: requests.append(request.url))
            page.emulate_media(media="print")
            page.set_content(html.decode())
            assert [url for url in requests if not url.startswith("data:")] == []
            assert page.locator("script").count() == 0
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 673
            return page

        yield show


def report(model_path, labels, outcomes, sections=(), divided=()):
    model = pickglass.load(model_path)
    model = replace(model, card=structs.replace(model.card, labels=labels, article=HOSTILE))
    validation = Validation(outcomes, divided, [HOSTILE], lambda: sections)
    return training_report(model, Path(HOSTILE), Dataset([sample for sample, _ in outcomes]), validation)


def outcome(name, label, verdict, said):
    finding = invalid(DARK) if verdict == "invalid" else Finding(verdict=verdict, label=said, score=1.0)
    return Outcome(Sample(Path(name), label, name), finding)


def rows(page, table):
    return [row.split() for row in page.locator(f"{table} tbody tr").all_inner_texts()]


@pytest.mark.slow
def test_the_commands_write_a_report_of_grades(cli, knit_data, shown, tmp_path):
    pictures = sorted(knit_data.glob("*/*.png"))
    lines = [f"{path},{path.parent.name},{path.parent.name},3" for path in pictures]
    lines[0] = f"{pictures[0]},5,5,3"  # heavy pilling, labelled as none
    (tmp_path / "copy.png").write_bytes(pictures[7].read_bytes())
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,grader 1,grader 2", *lines, "copy.png,2,2,2"]))
    cli("train", "pilling", "labels.csv", "-o", "m.npz", "--report", "train.html", "--bees", "4", cwd=tmp_path)
    cli("evaluate", "m.npz", "labels.csv", "--report", "evaluate.html", cwd=tmp_path)

    page = shown((tmp_path / "train.html").read_bytes())
    text = page.inner_text("body")
    for words in (
        "21 pictures of 20 specimens",
        "Weighted kappa",
        "False passes",
        "among the graders",
        "1 set of copies",
    ):
        assert words in text
    assert sum(int(cell) for row in rows(page, ".matrix") for cell in row[1:-1]) == 21
    assert f"1/{pictures[0].name}" in page.inner_text(".gallery")
    assert page.locator(".gallery img").count() > 0
    assert page.locator("img.chart").count() > 0
    assert "was trained on 21 pictures" in shown((tmp_path / "evaluate.html").read_bytes()).inner_text(".conclusion")


def test_flaws_put_false_passes_first(pilling_model, shown):
    outcomes = [
        outcome("a", "good", "pass", "good"),
        outcome("b", "good", "fail", "hole"),
        outcome("c", "hole", "pass", "good"),
        outcome("d", "hole", "invalid", None),
    ]
    page = shown(report(pilling_model, Flaws(("hole",), 2), outcomes))
    assert rows(page, ".matrix") == [["good", "1", "1", "0", "50.0%"], ["hole", "1", "0", "1", "0%"]]
    assert [text.split()[0] for text in page.locator("figcaption").all_inner_texts()] == ["c", "b", "d"]
    assert "AUROC" in page.inner_text("main")


def test_good_cloth_alone_says_that_the_miss_rate_is_unknown(pilling_model, shown):
    page = shown(report(pilling_model, Flaws((), 2), [outcome(f"{n}", "good", "pass", "good") for n in range(40)]))
    assert "miss rate is unknown" in page.inner_text(".conclusion")
    assert "Confusion matrix" not in page.inner_text("main")
    assert page.locator(".matrix").count() == 0
    assert page.locator(".conclusion code").all_inner_texts() == ["pickglass evaluate"]


def test_backticks_show_as_code_that_stays_text(pilling_model, shown):
    section = Section("Advice", f"Run `{HOSTILE}` on a`b.png")
    page = shown(report(pilling_model, Flaws((), 2), [], [section]))
    assert page.locator("h2:text('Advice') + p code").all_inner_texts() == [HOSTILE]
    assert f"Run {HOSTILE} on a`b.png" in page.inner_text("main")


@pytest.mark.parametrize("classes", [2, 14, 70])
def test_users_text_stays_text_and_any_number_of_classes_fits(pilling_model, shown, classes):
    names = (HOSTILE, *(f"hexagon_socket_screw_{n}" for n in range(classes - 1)))
    outcomes = [outcome(name, name, "pass", HOSTILE) for name in names]
    section = Section(HOSTILE, HOSTILE, [[HOSTILE], [HOSTILE]], [(HOSTILE, 0.0)], [(0, 0), (1, 1)], (HOSTILE, HOSTILE))
    page = shown(report(pilling_model, Classes(names, names), outcomes, [section]))
    assert HOSTILE in page.title()
    assert page.locator(".matrix").count() == (classes < 70)
    assert page.inner_text("main").count(HOSTILE) >= 7


def test_no_held_out_specimen_gives_no_figure(pilling_model, shown):
    page = shown(report(pilling_model, Flaws((), 2), []))
    assert "the error is unknown" in page.inner_text("main")
    assert page.locator(".tiles").count() == 0


def test_the_report_opens_with_its_conclusion_and_names_a_divided_specimen(pilling_model, shown):
    outcomes = [outcome(f"{n}", "ab"[n % 2], "pass", "ab"[n % 2]) for n in range(60)]
    labels = Classes(("a", "b"), ("a", "b"))
    assert shown(report(pilling_model, labels, outcomes)).inner_text("h2") == "Fit for the line"
    page = shown(report(pilling_model, labels, outcomes, divided=["7"]))
    assert page.inner_text("h2") == "Not yet shown to be fit for the line"
    assert "without '7'" in page.inner_text(".conclusion")
    assert "nothing of its specimen" not in page.inner_text("main")
