"""The review page, in Debian's Chromium. The quick tests are those in which a slip would save a wrong label."""

import shlex

import pytest
from playwright.sync_api import expect

from pickglass.dashboard.server import serving
from pickglass.io.data_folders import origin_of
from pickglass.io.pictures import find_pictures, read_picture
from pickglass.labels import Flaws
from tests.rigs import pretend
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.pretend import Pretender

pytestmark = pytest.mark.slow


def rejects(broker, site, *each, **station):
    """A station with a `fail` for each set of fields."""
    line = Pretender(broker, **station)
    for fields in each:
        line.inspect("fail", **fields)
    line.report(rate=1.0)
    site.tile(rate=1.0, counted=len(each))
    return line


def ready(page, seq):
    page.wait_for_selector(f".case[data-id='1-{seq}'][aria-busy=false]")
    return page.keyboard


def button(page, name):
    return page.get_by_role("button", name=name)


def labels(site):
    """In the history, and as folders."""
    folders = [path.parent.name for path in find_pictures(site.folder / "reviewed")]
    return [row["reviewed_as"] if row["reviewed_at"] else None for row in site.rows()], folders


def test_one_key_confirms_or_corrects_and_a_double_press_labels_nothing_unseen(page, broker, site):
    rejects(broker, site, {}, {}, {}, {})
    page.goto(site.url)
    page.get_by_role("link", name="Review").click()
    ready(page, 4)
    # The second click and a bounced key come just as the next picture does, however slow the machine is.
    page.evaluate(
        """() => new MutationObserver((_, observer) => {
          if (!document.querySelector(".case[data-id='1-3'] img")) return;
          observer.disconnect();
          document.querySelector(".case .primary").click();
          document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        }).observe(document.body, { subtree: true, childList: true })"""
    )
    button(page, "Confirm").click()
    ready(page, 3)
    button(page, "Confirm").dispatch_event("click", {"detail": 2})
    page.keyboard.press("5")
    ready(page, 2).press("ArrowLeft")
    ready(page, 3).press("e")
    ready(page, 2).press("Delete")
    ready(page, 1).press("1")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    button(page, "Undo").click()
    ready(page, 1)
    assert labels(site) == ([None, "", "3.5", "2"], ["2", "3.5"])


def test_a_typed_name_is_saved_and_becomes_a_button(page, broker, site):
    rejects(broker, site, *[{"label": "defect"}] * 3, labels=Flaws((), 1.0), task="defects")
    page.goto(f"{site.url}#review")
    ready(page, 3).type("oil")  # with no click in the field
    page.locator(".case .primary").click()
    ready(page, 2)
    expect(page.get_by_label("Another name")).to_be_focused()
    expect(page.locator(".choices button").last).to_have_text("oil")
    page.keyboard.type("\nOIL\n")
    ready(page, 1)
    assert labels(site) == ([None, "oil", "oil"], ["oil", "oil"])


def test_no_label_is_taken_until_every_view_is_shown_and_specimens_of_two_lots_stay_apart(page, broker, site):
    contexts = [{"lot": "A"}, {"lot": "A"}, {"lot": "A", "specimen": 1}]
    last = {"views": 3, "context": {"lot": "B", "specimen": 1, "rubs": 2000}}
    rejects(broker, site, *({"context": each} for each in contexts), last)
    held = []
    page.route("**/api/picture?*view=2*", lambda route: held.append(route))
    page.goto(f"{site.url}#review")
    expect(page.locator(".views img")).to_have_count(2)
    expect(page.locator(".facts")).to_contain_text("LotBSpecimen1Rubs2000")
    page.keyboard.press("1")
    wait_until(lambda: page.title() and held)[0].continue_()
    ready(page, 4).press("4")
    ready(page, 3)
    for seq in 1, 2, 3:
        site.post("reviews", id=f"1-{seq}", label="2")
    groups = sorted(origin_of(path).group for path in find_pictures(site.folder / "reviewed"))
    assert groups == ["first-1", "first-2", "lot a specimen 1", *["lot b specimen 1"] * 3]
    assert labels(site)[0] == ["2", "2", "2", "4"]


def test_a_colleagues_correction_is_not_overwritten_unseen(page, broker, site):
    rejects(broker, site, {}, {})
    page.goto(f"{site.url}#review")
    page.get_by_label("Your name").fill("Line")
    page.locator("h1").click()
    ready(page, 2)
    site.post("reviews", id="1-2", label="4", by="Lab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Lab has meanwhile reviewed no. 2 as 4")
    ready(page, 2).press("Enter")  # keeps it
    ready(page, 1)
    page.evaluate("document.querySelector('footer').append(document.createElement('button'))")  # as Sign out
    page.locator("footer button").press("Enter")
    assert labels(site) == ([None, "4"], ["4"])
    page.keyboard.press("ArrowLeft")
    ready(page, 2).press("3")
    ready(page, 1)
    assert [(row["reviewed_as"], row["reviewed_by"]) for row in site.rows()] == [("", ""), ("3", "Line")]


def test_a_reviewed_lot_of_pilling_trains(page, broker, site, knit_data, cli, tmp_path, monkeypatch):
    paths = [path for grade in "15" for path in find_pictures(knit_data / grade)[:3]]
    monkeypatch.setattr(pretend, "picture", lambda seq, view: read_picture(paths[seq - 1]))
    rejects(broker, site, *[{"context": {"lot": "A7"}}] * len(paths))
    page.goto(f"{site.url}#review")
    for seq in range(len(paths), 0, -1):
        ready(page, seq).press(paths[seq - 1].parent.name)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    cli("train", "pilling", site.folder / "reviewed" / "line-1" / "pilling", "-o", tmp_path / "next.npz")


def test_pictures_wait_while_their_station_is_off(page, broker, tmp_path):
    folder = tmp_path / "dashboard"
    with serving(broker.settings, folder) as url:
        site, line = Site(url).listening(), Pretender(broker)
        line.without_picture.add(1)
        for views in 1, 1, 2:
            line.inspect("fail", views=views)
        line.report()
        wait_until(lambda: len(list(folder.glob("waiting/line-1/*/*.png"))) == 3, "the copies")
    line.link.close()
    with serving(broker.settings, folder) as url:
        site = Site(url, folder)
        page.goto(f"{url}#station?station=line-1")
        expect(page.locator(".gallery img")).to_have_count(2)
        page.goto(f"{url}#review")
        expect(page.locator("h1")).to_contain_text("3 waiting")
        ready(page, 3).press("4")
        ready(page, 2).press("ArrowRight")
        expect(page.get_by_text("1 more picture waits on line-1, which is not live")).to_be_visible()
        expect(page.get_by_text("Nothing to review")).to_be_hidden()
        button(page, "Show the 1 skipped").click()
        ready(page, 2)
        assert labels(site) == ([None, None, "4"], ["4", "4"])


def test_a_station_that_does_not_answer_holds_up_no_other(page, broker, site):
    rejects(broker, site, {})
    mute = Pretender(broker, "mute")
    mute.link.client.on_message = None
    mute.inspect("review")
    mute.report()
    site.tile("mute", counted=1, model=mute.model)
    page.goto(f"{site.url}#review")
    ready(page, 1)


def test_a_failed_or_hung_save_says_so_and_a_failed_picture_is_asked_for_again(page, broker, site):
    rejects(broker, site, {"label": "defect"}, labels=Flaws((), 1.0), task="defects")
    page.add_init_script(
        """const timeout = AbortSignal.timeout;
        AbortSignal.timeout = (time) => timeout.call(AbortSignal, window.impatient && time > 30000 ? 2000 : time)"""
    )
    page.route("**/api/picture?*", lambda route: route.abort(), times=1)
    page.route("**/api/reviews", lambda route: route.abort(), times=1)
    page.goto(f"{site.url}#review")
    ready(page, 1).type("oil\n")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached. This may not have been saved")
    page.route("**/api/reviews", lambda route: route.fetch(), times=1)  # It is saved, but the answer never comes.
    page.evaluate("window.impatient = true")
    ready(page, 1).press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not answer within 40 s")
    page.evaluate("window.impatient = false")
    ready(page, 1).press("Enter")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert labels(site) == (["oil"], ["oil"])


def test_a_review_that_the_station_refuses_shows_a_warning(page, broker, site):
    rejects(broker, site, {}, {}).takes_reviews = False
    page.goto(f"{site.url}#review")
    ready(page, 2).press("4")
    expect(page.get_by_text("no. 2 is saved here, but line-1 did not take it")).to_be_in_viewport()


def test_the_page_prints_a_whole_command_that_keeps_the_live_rule(page, broker, site):
    line = Pretender(broker)
    line.inspect("fail")
    line.report(rate=1.0, article="Men's rib $1", model_name="rib (2).npz")
    site.tile(rate=1.0, counted=1)
    page.goto(site.url + "#review")
    page.get_by_role("button", name="Confirm").click()
    folder = site.folder / "reviewed" / "line-1" / "pilling Men's rib $1"
    command = page.locator(".receipt code").text_content()
    assert shlex.split(command) == [
        "pickglass",
        "train",
        "pilling",
        str(folder),
        "--like",
        "rib (2).npz",
        "-o",
        "next.npz",
    ]
    assert len(find_pictures(folder)) == 1
