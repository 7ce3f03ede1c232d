"""The bench's screens, in Debian's Chromium."""

import pytest
from playwright.sync_api import expect

from tests.rigs.bench import PUSH, Grader, bench_station, knit, taught
from tests.rigs.station import ON_REQUEST, SIMULATED

pytestmark = pytest.mark.slow
MARKUP = "<b class=planted>A7"


def open_job(page, site, name="Grader 1"):
    page.goto(f"{site.url}#bench?job=1")
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def asks_for(page, text):
    expect(page.locator(".bench-work[aria-busy=false] > h2")).to_have_text(text)


def shows_grades(page):
    expect(
        page.locator(".bench-work[aria-busy=false] :is(.grade-scale button, button:has-text('Use this'))").first
    ).to_be_enabled()


def test_a_whole_test_takes_two_keys_a_specimen_with_no_model(page, broker, site, tmp_path):
    with bench_station(tmp_path, None, broker, site, camera=SIMULATED, trigger=ON_REQUEST):
        page.goto(f"{site.url}#bench")
        page.get_by_role("link", name="New test").click()
        page.get_by_label("Lot or sample").fill(MARKUP)
        page.get_by_label("Article").fill("jersey")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Enter your name")
        page.keyboard.type("Grader 1")
        page.keyboard.press("Enter")
        steps = [("The unrubbed piece", "Enter")]
        for rubs, keys in {
            "125": "555",
            "500": "r4r",
            "1,000": "444",
            "2,000": "ee3",
            "5,000": "w22",
            "7,000": "q11",
        }.items():
            steps += [(f"Specimen {n} at {rubs} rubs", key) for n, key in enumerate(keys, 1)]
        for asked, key in steps:
            asks_for(page, asked)
            page.keyboard.press("Space")
            shows_grades(page)
            page.keyboard.press(key)
        expect(page.locator(".bench-finished")).to_contain_text("Met")
        means = [
            text.replace("\N{EN DASH}", "-") for text in page.locator(".bench-table td:nth-child(5)").all_inner_texts()
        ]
        assert means == ["5", "4-5", "4", "3-4", "2", "1"]
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open the report").click()
        sheet = opened.value
        expect(sheet.locator(".outcome")).to_contain_text("Requirement met")
        assert sheet.locator(".outcome").evaluate("box => getComputedStyle(box).display") == "flex"
        assert sheet.evaluate("[...document.images].filter((each) => each.naturalWidth).length") == 21
        assert page.locator(".planted").count() == sheet.locator(".planted").count() == 0
        sheet.set_viewport_size({"width": 390, "height": 844})
        assert sheet.evaluate("document.documentElement.scrollWidth") == 390
        Grader(site, number=1).delivered()
    assert len(taught(site)) == 19


def test_retaking_overriding_and_correcting_on_a_phone(page, broker, site, tmp_path, pilling_model):
    def hand_in(content):
        with page.expect_file_chooser() as chooser:
            page.locator(".bench-work").get_by_role("button", name="Choose").click()
        chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": content})

    page.set_viewport_size({"width": 390, "height": 844})
    work = page.locator(".bench-work")
    with bench_station(tmp_path, pilling_model, broker, site, **PUSH):
        grader = Grader(site, stages=[2000])
        grader.photograph(0, 0, knit(0, 5))
        grader.grade(0, 0, 5)
        open_job(page, site)
        asks_for(page, "Specimen 1 at 2,000 rubs")
        hand_in(knit(1, 5, light=0.05))
        expect(work).to_contain_text("dark")
        expect(work.locator(".grade-scale")).to_have_count(0)
        hand_in(knit(1, 5))
        shows_grades(page)
        page.get_by_label("fuzzing").select_option("4.5")
        page.get_by_role("button", name="Accept 5").dblclick()

        asks_for(page, "Specimen 2 at 2,000 rubs")
        dropped = page.evaluate_handle(
            """(bytes) => {
                const data = new DataTransfer();
                data.items.add(new File([new Uint8Array(bytes)], "b.png"));
                return data;
            }""",
            list(knit(2, 5, side=160)),
        )
        work.dispatch_event("drop", {"dataTransfer": dropped})
        expect(work).to_contain_text("Not sure")
        shows_grades(page)
        expect(work.get_by_role("button", name="Accept")).to_have_count(0)
        for key in "Enter", "m", "3", "4":
            page.keyboard.press(key)

        asks_for(page, "Specimen 3 at 2,000 rubs")
        hand_in(knit(3, 2))
        expect(work).to_contain_text("Grade 2")
        expect(page.locator(".bench-outcome")).to_have_text("Open")
        work.get_by_role("button", name="3", exact=True).click()
        expect(page.locator(".bench-finished .bench-outcome")).to_have_text("Met")
        page.get_by_role("button", name="Specimen 2 at 2,000 rubs").click()
        work.get_by_role("button", name="1", exact=True).click()
        expect(page.locator(".bench-finished .bench-outcome")).to_have_text("Not met")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    rows = [(row["pilling"], row["fuzzing"], row["matting"], row["basis"]) for row in grader.rows()[:3]]
    assert rows == [("5.0", "4.5", "", "accepted"), ("1.0", "", "3.0", "decided"), ("3.0", "", "", "overridden")]


def test_a_lost_answer_and_a_second_grader_overwrite_nothing(page, site):
    other = Grader(site, "Grader 2", station="")
    open_job(page, site)
    page.keyboard.press("ArrowRight")
    held = []
    page.route("**/api/bench/job?*", lambda route: held.append(route))  # the page learns of no change
    page.route("**/api/bench/grade", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Grade without a picture").click()
    page.keyboard.press("4")
    expect(page.get_by_role("alert")).to_contain_text("may not have been saved")
    page.keyboard.press("4")
    asks_for(page, "Specimen 2 at 125 rubs")

    page.get_by_role("button", name="Grade without a picture").click()
    other.grade(2, 125, 2, without_picture=True)
    with page.expect_response("**/api/bench/grade"):
        page.keyboard.press("5")
    page.unroute_all()
    expect(page.get_by_role("alert")).to_contain_text("Grader 2 has changed specimen 2")
    expect(page.locator(".bench-work .said")).to_have_text("Grade 2")
    assert [entry["by"] for entry in Grader(site, number=1).job["log"]] == ["Grader 2", "Grader 1", "Grader 2"]


def test_a_key_does_not_count_for_a_specimen_that_has_just_changed(page, site):
    other = Grader(site, "Grader 2", station="")
    open_job(page, site)
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="Grade without a picture").click()
    page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
    other.grade(1, 125, 2, without_picture=True)
    expect(page.get_by_role("alert")).to_contain_text("has just been changed")
    page.keyboard.press("5")
    asks_for(page, "Specimen 1 at 125 rubs")
    expect(page.locator(".grade-scale button").first).to_be_disabled()
    assert Grader(site, number=1).cell(1, 125)["assessment"]["pilling"] == 2


def test_details_are_edited_with_stages_as_people_type_them(page, site):
    Grader(site)
    open_job(page, site)
    page.get_by_role("button", name="Edit details").click()
    for typed in "125,500,2000", "125 500 2,000", "2.000; 500; 125", "125, 500, 2,000":
        page.get_by_label("Stages").fill(typed)
        expect(page.locator(".bench-wide small")).to_have_text("125 · 500 · 2,000")
    page.get_by_label("Load").fill("155 g")
    page.keyboard.press("Enter")
    expect(page.locator(".bench-grades h2")).to_have_text("0 of 9 graded")
    page.get_by_text("Who did what").click()
    expect(page.locator(".bench-log")).to_contain_text("Changed load from none to “155 g”")


def test_a_double_press_does_not_grade_the_next_picture_unseen(page, broker, site, tmp_path):
    with bench_station(tmp_path, None, broker, site, **PUSH):
        grader = Grader(site)
        for specimen in 1, 2:
            grader.photograph(specimen, 125, knit(specimen, 4))
        open_job(page, site)
        for key, specimen in ("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1):
            page.keyboard.press(key)
            asks_for(page, f"Specimen {specimen} at 125 rubs")
        page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
        page.keyboard.press("4")
        asks_for(page, "Specimen 2 at 125 rubs")
        page.keyboard.press("4")
        expect(page.locator(".grade-scale button").first).to_be_disabled()
        page.evaluate("() => delete performance.now")
        shows_grades(page)
        assert Grader(site, number=1).job["graded"] == 1
