"""One model for several articles, the unrubbed piece, and several lamps, from DATA to a station's results."""

import itertools
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

import pickglass
from benchmarks import pilling_sets
from pickglass.cli.local.capture import capture
from pickglass.devices.cameras import Camera, Frame
from pickglass.devices.lamp import Lamp, LightSettings
from pickglass.errors import PickglassError
from pickglass.inspection.ratio_images import LEVEL, relief_picture
from pickglass.io.data_folders import add_view
from pickglass.io.pictures import png_bytes
from pickglass.labels import Grades
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import FABRICS, JERSEY, Light, draw_knit
from pickglass.simulation.specimens import Surface, drawn_cloth, photograph, under_lamps
from pickglass.tasks.pilling import unrubbed
from pickglass.tasks.pilling.detectors import OCTAVE
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset
from tests.rigs.broker import wait_until
from tests.rigs.line import journalled, running, station_file
from tests.rigs.station import ON_REQUEST, StationProcess

SIDE = 256


def checked(cloth):
    y, x = np.indices(cloth.bumps.shape) // 19 % 2
    return replace(cloth, colour=cloth.colour * np.float32(1.3 - 0.45 * (x + y))[..., None])


def lit(seed, grade, pattern=lambda cloth: cloth):
    rng = np.random.default_rng(seed)
    return under_lamps(rng, pilling_sets.pilled(rng, pattern(drawn_cloth(rng, JERSEY, (SIDE, SIDE))), grade))


def neppy(seed, grade):
    """A specimen, and the same piece before rubbing. Its neps are those of a grade 3."""
    rng = np.random.default_rng(seed)
    cloth = pilling_sets.pilled(rng, drawn_cloth(rng, JERSEY, (288, 288)), 3)
    return [photograph(rng, own, Light()) for own in (pilling_sets.pilled(rng, cloth, grade), cloth)]


def saved(folder, pictures):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:02}.png" for number in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        path.write_bytes(png_bytes(picture))
    return paths


@pytest.fixture(scope="module")
def model(pilling_model):
    return pickglass.load(pilling_model)


@pytest.fixture(scope="module")
def lamp_model(tmp_path_factory):
    data = tmp_path_factory.mktemp("lamps")
    for seed in range(15):
        add_view(data, lit(seed, seed % 5 + 1), str(seed % 5 + 1))
    path = tmp_path_factory.mktemp("model") / "lamps.npz"
    path.write_bytes(teach("pilling", read_dataset(data, Grades), bees=4).content)
    return path


@pytest.mark.slow
def test_train_holds_out_whole_articles_and_grades_another(cli, tmp_path):
    data = pilling_sets.write_set(tmp_path / "data", range(40), pilling_sets.drawn(["jersey", "rib", "twill", "felt"]))
    done = cli("train", "pilling", data, "-o", tmp_path / "m.npz", "--bees", 8, "--report", tmp_path / "r.html")
    assert "On held-out articles (4 articles; 40 pictures" in done.stdout
    assert "On articles that it has not seen" in (tmp_path / "r.html").read_text()
    model, specimen = pickglass.load(tmp_path / "m.npz"), pilling_sets.drawn(["melange"])
    pictures = {grade: specimen(np.random.default_rng(grade), 90 + grade, grade)[0][0] for grade in range(1, 6)}
    assert [model.inspect(picture).grade for picture in pictures.values()] == list(pictures)
    # Only cloth that is like no taught article gets the wider band.
    judge = replace(model.judge, settings=structs.replace(model.judge.settings, unseen_half_width=2.5))
    taught, other = cv2.imread(str(data / "4-0.png")), draw_knit(0, 5, FABRICS["plain-weave"])
    assert [judge.judge(image, None).finding.band[0] < 3.5 for image in (taught, other)] == [False, True]


@pytest.mark.parametrize("fabric", ["dark-coarse", "plain-weave", "felt", "twill"])
def test_a_model_of_one_article_sends_another_to_review_as_another_cloth(model, fabric):
    findings = [
        model.inspect(draw_knit(330, grade, FABRICS[fabric], Light(1 + (fabric == "dark-coarse")))) for grade in (2, 5)
    ]
    assert {(finding.verdict, finding.code) for finding in findings} == {("review", "another_cloth")}


def test_articles_are_read_from_a_column_from_folders_and_from_the_dashboard_s_names(tmp_path):
    rows = ["Article;file;grade"]
    for seed, (article, grade) in enumerate(itertools.product(["A/1", "B@2"], "25")):
        picture = [draw_knit(seed, 5, size=(32, 32))]
        (path,) = add_view(tmp_path / "folders" / article.replace("/", "%2F"), picture, grade)
        add_view(tmp_path / "names", picture, grade, article=article, group="g" * 160, mm_per_px=0.0123456)
        rows.append(f"{article};{path};{grade}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    for data in "folders", "names", "labels.csv":
        samples = list_dataset(tmp_path / data, Grades).samples
        assert sorted((s.article, s.grade) for s in samples) == [("a/1", 2), ("a/1", 5), ("b@2", 2), ("b@2", 5)]


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.integers(128, 1000))
def test_what_the_unrubbed_piece_shows_beyond_clean_cloth_is_taken_off(pills, neps, clean):
    own, before, floor = (round(OCTAVE * np.log2(total)) for total in (clean + pills + neps, clean + neps, clean))
    left = 2 ** (unrubbed.subtracted([own], [before], [floor])[0] / OCTAVE)
    assert left == pytest.approx(clean + pills, abs=0.002 * (clean + pills + neps) + 2)
    assert unrubbed.subtracted([own], [floor], [floor])[0] == own


@pytest.mark.parametrize("grade", [5, 2])
def test_neps_do_not_count_against_the_unrubbed_piece(model, grade):
    specimen, before = neppy(grade, grade)
    assert model.inspect(specimen).verdict == "fail"
    finding = model.inspect(specimen, reference=before)
    assert (finding.grade, round(finding.measures["unrubbed_score"])) == (grade, 3)
    assert finding.band[0] < 5  # another piece might have had fewer neps


def test_a_clean_reference_changes_no_grade_and_a_bad_one_never_passes(model):
    clean, specimen = draw_knit(1, 5), draw_knit(2, 4)
    assert model.inspect(specimen, reference=clean).score == pytest.approx(model.inspect(specimen).score, abs=0.1)
    for bad in spoil(clean, "lamp-off"), spoil(clean, "defocus", 0.7), clean[:8], "a path", [clean, clean]:
        finding = model.inspect(specimen, reference=bad)
        assert (finding.verdict, finding.code) == ("invalid", "bad_reference")
    assert model.inspect(specimen, reference=draw_knit(3, 5, FABRICS["rib"])).verdict != "pass"


def test_the_gate_takes_its_sharpness_from_the_unrubbed_piece(model):
    before, specimen = (draw_knit(seed, 5, replace(FABRICS["felt"], pill_radius=4), Light(noise=1)) for seed in (4, 5))
    before, specimen = (cv2.GaussianBlur(picture, (0, 0), 1.1) for picture in (before, specimen))
    assert model.inspect(specimen).verdict == "invalid"
    assert model.inspect(specimen, reference=before).grade == 5
    assert model.inspect(spoil(specimen, "defocus", 0.4), reference=before).code in ("defocus", "blur")


def test_inspect_takes_a_reference(pilling_model, cli, tmp_path):
    specimen, before = saved(tmp_path, neppy(7, 5))
    assert json.loads(cli("inspect", pilling_model, specimen, "--reference", before, "--json").stdout)["grade"] == 5


def test_a_station_grades_a_lot_against_its_picture_at_no_rubs_also_after_a_restart(broker, pilling_model, tmp_path):
    specimen, before = neppy(7, 5)
    listener, camera = broker.listen(), {"kind": "folder", "path": "frames"}

    def answers(pictures, *contexts):
        saved(tmp_path / "frames", pictures)
        with StationProcess(tmp_path, pilling_model, broker.url, camera=camera, trigger=ON_REQUEST) as station:
            station.online(listener)
            results = [station.ask(listener, "trigger", json.dumps({"context": own}))["result"] for own in contexts]
            assert station.stop() == 0
        return [(result["grade"], result["verdict"] == "fail") for result in results]

    rubbed = {"lot": "L1", "specimen": 2, "rubs": 2000}
    assert answers([before, specimen], {"lot": "l1", "specimen": 1, "rubs": 0}, rubbed) == [(5, False)] * 2
    assert answers([specimen, specimen], rubbed, rubbed | {"lot": "L2"}) == [(5, False), (3, True)]


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.integers(2, 4), st.integers(64, 99))
def test_a_flat_pattern_cancels_whatever_the_lamps_and_the_movement(seed, lamps, side):
    rng = np.random.default_rng(seed)
    cloth = checked(Surface.flat(np.full((side, 80), 150)))
    frames = under_lamps(rng, cloth, np.arange(lamps) * 90, Light(slope=0.4, noise=0.5), movement=2)
    assert np.abs(relief_picture(frames)[4:-4, 4:-4].astype(int) - LEVEL).mean() < 2.5 < 30 < frames[0].std()


def test_a_check_that_was_never_taught_grades_like_plain_cloth_in_any_order(lamp_model):
    model = pickglass.load(lamp_model)
    assert [model.inspect(*lit(50 + grade, grade, checked)).grade for grade in range(1, 6)] == [1, 2, 3, 4, 5]
    frames = lit(60, 5, checked)
    assert model.inspect(*frames).verdict == "pass"
    assert model.inspect(*frames) == model.inspect(*frames[::-1]) == model.inspect(*frames[1:], frames[0])
    assert model.inspect(*frames, reference=lit(61, 5, checked)).verdict == "pass"


def test_no_fault_of_a_lamp_passes(lamp_model):
    model, (first, *others) = pickglass.load(lamp_model), lit(62, 5)
    faults = {
        "wrong_lamps": [[first], others, [spoil(others[0], "dim", 0), *others]],
        "dark": [[spoil(first, "dim", 0.6), *others]],
        "bad_picture": [[first[1:], *others]],
        "defocus": [[spoil(frame, "defocus", 0.6) for frame in (first, *others)]],
    }
    for code, views in faults.items():
        assert {(finding.verdict, finding.code) for finding in (model.inspect(*view) for view in views)} == {
            ("invalid", code)
        }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,2,S1,n 1,2,S1,e 2,5,S2,n", "lacks a frame under lamp e"),
        ("0,2,S1,n 1,2,S1,e 2,5,S2,", "line 4: 02.png lacks its lamp"),
        ("0,2,,n 1,2,,e", "lacks its group"),
        ("0,2,S1,n,02.png 1,2,S1,e,02.png", "not given under every lamp"),
        ("0,2,S1,n,gone.png", "there is no file 'gone.png'"),
    ],
)
def test_a_label_file_that_makes_no_whole_views_is_refused(tmp_path, rows, message):
    saved(tmp_path, [np.zeros((16, 16), np.uint8)] * 3)
    lines = [f"0{row[0]}.png{row[1:]}" for row in rows.split()]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,group,lamp,reference", *lines]))
    with pytest.raises(PickglassError, match=message):
        list_dataset(tmp_path, Grades)


def test_each_frame_is_exposed_under_one_lamp_alone(pins):
    class Watcher:
        live, fps, fault, close = True, 0, None, list

        def frame(self, after, timeout):
            return Frame(None, after, "".join(str(int(pins.pin(pin).state)) for pin in (5, 6, 13)))

    with Camera(Watcher(), Lamp(LightSettings(pin=(5, 6, 13), warmup=0.001))) as camera:
        frames = camera.take(0.0).each_lamp
        assert [frame.source for frame in frames] == ["100", "010", "001"]
        assert frames[0].time < frames[1].time < frames[2].time <= frames[0].latest
        assert Watcher().frame(0, 0).source == "000"


def test_a_trigger_takes_a_frame_under_each_lamp(lamp_model, broker, pins, tmp_path):
    saved(tmp_path / "frames", [*lit(70, 2, checked), *lit(71, 5, checked)])
    tables = '[light]\npin = [5, 6, 13, 19]\n[trigger]\nkind = "request"'
    path, listener = (
        station_file(tmp_path, lamp_model, tables, broker.url, 'kind = "folder"\npath = "frames"'),
        broker.listen(),
    )
    with running(path) as station:
        wait_until(lambda: b"online" in listener.payloads["pickglass/line-1/available"], "online")
        for _ in range(2):
            listener.publish("pickglass/line-1/request/trigger", "{}")
        results = journalled(station, 2)
        assert (
            CliRunner().invoke(capture, [str(path), str(tmp_path / "data"), "--label", "2", "--count", "1"]).exit_code
            == 0
        )
    assert [(r.verdict, r.grade, r.views, r.lamps) for r in results] == [("fail", 2, 4, 4), ("pass", 5, 4, 4)]
    (sample,) = list_dataset(tmp_path / "data", Grades).samples
    assert all(map(np.array_equal, sample.read_frames(), lit(70, 2, checked))) and len(sample.other_lamps) == 3


def test_inspect_takes_a_frame_under_each_lamp(lamp_model, cli, tmp_path):
    saved(tmp_path / "frames", lit(70, 2, checked))
    done = cli("inspect", lamp_model, tmp_path / "frames", "--json", "--overlay", tmp_path / "out")
    assert json.loads(done.stdout)["grade"] == 2
    assert len(list((tmp_path / "out").iterdir())) == 1
