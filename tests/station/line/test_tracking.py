"""The follower on drawn belts, with a stand-in for the model that knows where each disc is."""

from itertools import accumulate, count
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickglass.devices.cameras import Frame
from pickglass.devices.signals import OutputSettings
from pickglass.finding import Finding, Region
from pickglass.inspection.sighting import ObjectFinding
from pickglass.simulation.conveyor import stop_and_go
from pickglass.station.line import belt
from pickglass.station.line.belt import BeltFollower
from pickglass.station.line.timing import OutputSchedule

LENGTH, WIDTH, RADIUS = 200, 120, 12
TURNS = {"down": 0, "right": 1, "up": 2, "left": 3}  # quarter turns of a picture in which the belt moves down


class Disc(NamedTuple):
    place: float  # the travel at which its centre enters the view
    x: float = WIDTH / 2
    verdict: str = "pass"


class Line:
    """Each whole disc's finding has its number in `measures`, beside where it was."""

    def __init__(self, folder, discs, direction="down", live=False, grain=0):
        self.discs, self.direction, self.model = discs, direction, "old"
        self.follower, self.passages, self.problems = BeltFollower(direction, folder, live), [], []
        self.random, self.now = np.random.default_rng(0), 0.0
        self.surface = 60 + grain * cv2.resize(self.random.standard_normal((500, 20)), (WIDTH, 4000))

    def show(self, travel, skipped=0, light=1.0, hidden=()):
        image = self.surface[(np.arange(LENGTH) - round(travel)) % len(self.surface)].astype(np.uint8)
        cv2.rectangle(image, (4, 90), (10, 120), 255, -1)  # a bracket that is fixed in the view
        objects = []
        for number, (place, x, verdict) in enumerate(self.discs):
            if -RADIUS + 2 < (y := travel - place) < LENGTH + RADIUS - 2 and number not in hidden:
                mask = cv2.circle(np.zeros_like(image), (round(16 * x), round(16 * y)), 16 * RADIUS, 255, -1, 16, 4)
                image = np.maximum(image, mask // 4 * 3)
                region = Region(**dict(zip(("x", "y", "width", "height"), self._box(mask), strict=True)))
                is_whole = RADIUS < y < LENGTH - RADIUS and x > RADIUS
                named = {"verdict": verdict, "label": "disc"} if is_whole else {"verdict": "review", "code": "cut_part"}
                finding = Finding(regions=[region], measures={"number": number, "y": y}, model=self.model, **named)
                objects.append(ObjectFinding(finding, is_whole, is_whole))
        image = cv2.add(
            (self._turned(image) * light).astype(np.uint8),
            self._turned(self.random.integers(0, 4, image.shape, np.uint8)),
        )
        whole = Finding(verdict="review", regions=[Region(x=0, y=0, width=1, height=1)], health={"brightness": 1})
        if light < 0.3:
            whole, objects = Finding(verdict="invalid", code="dark", health=whole.health), []
        self.now += 1 + skipped
        progress = self.follower.see(Frame(image, self.now, "", skipped), image, None, whole, objects)
        self.passages += progress.passages
        self.problems += [progress.problem.code] if progress.is_new else []
        return self

    def run(self, travels):
        for travel in travels:
            self.show(travel)
            if travel > self.discs[-1].place + LENGTH + RADIUS:
                break
        return self

    def stop(self, will_resume=False):
        self.passages += self.follower.finish(will_resume)
        return self

    @property
    def findings(self):
        return [one.finding for one in self.passages if one.finding]

    @property
    def numbers(self):
        return [finding.measures["number"] for finding in self.findings]

    @property
    def verdicts(self):
        return [finding.code or finding.verdict for finding in self.findings]

    def _turned(self, image):
        return np.ascontiguousarray(np.rot90(image, TURNS[self.direction]))

    def _box(self, mask):
        return cv2.boundingRect(self._turned(mask))


def spaced(number, pitch, first=20):
    return [Disc(first + pitch * n) for n in range(number)]


def played_at_random(folder, seed, number=8):
    random = np.random.default_rng(seed)
    places = np.cumsum(random.uniform(30, random.choice([50, 120, 400]), number)) - random.uniform(0, 150)
    discs = [Disc(place, random.choice([45, 50, 95]), str(random.choice(["pass", "fail"]))) for place in places]
    line, skipped = Line(folder, discs, random.choice(list(TURNS)), grain=random.choice([0, 6])), 0
    for travel in stop_and_go(random.uniform(15, 45), seed, reverses=True):
        if skipped < 1 and random.random() < 0.1:
            skipped += 1
            continue
        line.show(travel, skipped)
        skipped = 0
        if travel > places[-1] + LENGTH + RADIUS:
            return line.stop()


@settings(max_examples=5)
@given(st.integers(0, 10_000))
def test_each_part_is_counted_once_through_stops_reversals_and_dropped_frames(tmp_path_factory, seed):
    line = played_at_random(tmp_path_factory.mktemp("belt"), seed, 5)
    assert line.numbers == list(range(5)) and not line.problems
    assert all(one.verdict in (disc.verdict, "review") for one, disc in zip(line.findings, line.discs, strict=True))


@pytest.mark.parametrize("direction", TURNS)
def test_the_result_is_from_the_middle_and_is_timed_at_the_end_of_the_view(tmp_path, direction):
    line = Line(tmp_path, spaced(2, 70), direction).run(count(0, 30))
    assert line.verdicts == ["pass", "pass"]
    assert all(abs(finding.measures["y"] - LENGTH / 2) <= 15 for finding in line.findings)
    assert [one.at for one in line.passages] == pytest.approx(
        [1 + (d.place + LENGTH) / 30 for d in line.discs], abs=0.2
    )


def test_like_parts_at_an_even_pitch_are_told_apart_by_the_speed(tmp_path):
    line = Line(tmp_path, spaced(12, 40, first=-160))
    steps = [4, 8, 12, 16, 20, 24, 28, 28, 28, 0, 0, 6, 12, 12]
    for travel in accumulate(steps):
        line.show(travel)
    line.show(sum(steps) + 48, skipped=3).run(count(sum(steps) + 60, 12))
    assert line.numbers == list(range(12)) and set(line.verdicts) == {"pass"}


def test_the_belt_s_grain_shows_a_jump_of_one_pitch(tmp_path):
    line = Line(tmp_path, spaced(8, 50, first=-130), grain=6).run([0, 20, 40, 110]).run(count(130, 20))
    assert line.numbers == list(range(8))


def test_a_part_that_was_never_whole_does_not_pass(tmp_path):
    discs = [Disc(-LENGTH + 5), Disc(-100), Disc(30, x=2), Disc(195)]
    line = Line(tmp_path, discs).run(range(0, 201, 20)).stop()
    assert line.numbers == [0, 1, 2, 3] and line.verdicts == ["cut_part", "pass", "cut_part", "cut_part"]


def test_a_part_that_is_taken_off_the_belt_does_not_pass(tmp_path):
    line = Line(tmp_path, spaced(3, 60))
    for travel in range(0, 380, 20):
        line.show(travel, hidden=[1] * (travel > 150))
    assert line.verdicts == ["pass", "lost_part", "pass"]


@pytest.mark.parametrize("grain", [0, 6])
def test_a_part_that_is_put_in_a_sound_one_s_place_is_not_covered_by_its_pass(tmp_path, grain):
    line = Line(tmp_path, [Disc(20), Disc(20, verdict="fail")], grain=grain)
    for travels, hidden in (
        ([*range(0, 121, 20), 120, 120], [1]),
        ([120] * 5, [0, 1]),
        ([120, 120, *range(120, 300, 20)], [0]),
    ):
        for travel in travels:
            line.show(travel, hidden=hidden)
    assert (line.numbers[-1], line.verdicts[-1]) == (1, "fail")


def test_a_dark_spell_leaves_one_problem_and_no_second_count(tmp_path):
    line = Line(tmp_path, spaced(3, 55), live=True).run(range(0, 161, 20))
    for _ in range(20):
        line.show(170, light=0.05)
    assert "belt" in line.follower.alarms()
    line.show(170).run(count(170, 20))
    assert (line.problems, line.numbers, line.follower.alarms()) == (["dark"], [0, 1, 2], {})


def test_belt_that_went_by_unseen_is_put_on_record(tmp_path):
    discs = [Disc(20, 40), Disc(590, 95)]
    line = Line(tmp_path, discs).run(range(0, 121, 20)).show(660, skipped=26).run(count(680, 20))
    assert (line.problems, line.numbers) == (["lost_track"], [0, 1]) and "belt" in line.follower.alarms()
    assert [one.at is None for one in line.passages] == [True, False]


def test_a_belt_that_runs_the_other_way_raises_the_alarm(tmp_path):
    line = Line(tmp_path, [Disc(-place) for place in (900, 800, 730, 600, 520, 400, 330, 240)])
    for travel in range(0, -800, -40):
        line.show(travel)
    assert "backwards" in line.follower.alarms()["belt"] and not line.findings


@pytest.mark.parametrize("coast", [0, 35])
def test_the_parts_in_view_at_a_stop_are_not_counted_again(tmp_path, coast):
    discs = [Disc(20, 40), Disc(75, 95), Disc(150), Disc(260)]
    before = Line(tmp_path, discs).run(range(0, 181, 20)).stop(will_resume=True)
    after = Line(tmp_path, discs).run(count(180 + coast, 20))
    assert (before.numbers, after.numbers) == ([0, 1, 2], [3]) and not after.problems
    assert all(one.at is None for one in before.passages) and len(after.passages) == len(discs)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"{", b'{"format":1,"frame":[0,0,0,0],"thumbnail":"","counted":[[1,1,1,1]]}'])
def test_a_damaged_record_of_the_stop_is_ignored(tmp_path, content, caplog):
    (tmp_path / belt.FILE_NAME).write_bytes(content)
    assert Line(tmp_path, spaced(1, 0)).run(count(0, 40)).numbers == [0] and "counted again" in caplog.text


def test_after_a_swap_the_new_model_judges_what_it_sees_whole(tmp_path):
    line = Line(tmp_path, spaced(3, 70)).run(range(0, 211, 30))
    line.model = "new"
    line.run(count(240, 30))
    assert [finding.model for finding in line.findings] == ["old", "new", "new"]


def test_the_pictures_of_parts_that_pass_are_given_up_first(tmp_path, monkeypatch):
    monkeypatch.setattr(belt, "HELD_BYTES", 1)
    line = Line(tmp_path, [Disc(20), Disc(60, verdict="fail")]).run(count(0, 20))
    assert [one.shot.image is None for one in line.passages] == [True, False]


@pytest.mark.parametrize("verdicts", [("pass", "fail"), ("fail", "pass")])
def test_a_pass_is_not_signalled_abreast_of_a_reject(verdicts):
    schedule = OutputSchedule(OutputSettings(delay_ms=1000, pulse_ms=100))
    for number, (at, verdict) in enumerate(zip((0, 0.05, 0.3), (*verdicts, "pass"), strict=True), 1):
        schedule.settle(schedule.track(number, at, may_be_abreast=True), Finding(verdict=verdict), at)
    signals = {tick: schedule.signals(tick / 100 + 0.005) for tick in range(90, 150)}
    assert [tick for tick, one in signals.items() if one.passed] == list(range(130, 140))
    assert signals[106].rejected
