"""Frozen pictures and drift alarms, on runs of simulated pictures through a real model."""

from functools import cache

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import draw_knit
from pickglass.station.health.drift import DriftMonitor, FrozenFrameDetector


@cache
def specimen(number):
    return draw_knit(200 + number, 1 + number % 5)


@pytest.fixture(scope="module")
def model(pilling_model):
    return pickglass.load(pilling_model)


def follow(model, drift, pictures):
    """The verdict and the alarms after each picture."""
    for picture in pictures:
        finding = model.inspect(picture)
        drift.observe(picture, finding)
        yield finding.verdict, drift.alarms()


def specimens(count):
    return (specimen(number % 23) for number in range(count))


def test_a_repeated_picture_is_frozen_also_from_a_ring_of_buffers():
    repeats = FrozenFrameDetector()
    still = [spoil(specimen(0), "dim", 0, seed=seed, noise=0.3) for seed in range(4)]
    assert [repeats.frozen(picture) for picture in still] == [None] * 4
    assert all(repeats.frozen(picture.copy()).code == "frozen_picture" for picture in still * 3)
    assert repeats.frozen(specimen(1)) is None


def test_a_black_picture_is_left_to_the_gate():
    repeats = FrozenFrameDetector()
    assert [repeats.frozen(np.zeros((64, 64), np.uint8)) for _ in range(2)] == [None, None]


@pytest.mark.parametrize(
    ("fault", "strength", "alarm", "words"),
    [("dim", 0.2, "lamp", "lamp fading"), ("defocus", 0.17, "focus", "focus slipping"), ("dirt", 0.6, "dirt", "dirt")],
)
def test_drift_is_named_before_pictures_are_refused_and_clears_when_mended(model, fault, strength, alarm, words):
    drift = DriftMonitor(model)
    assert not any(alarms for _, alarms in follow(model, drift, specimens(150)))
    fading = (spoil(picture, fault, strength * min(1, n / 200), seed=n) for n, picture in enumerate(specimens(400)))
    for verdict, alarms in follow(model, drift, fading):
        assert verdict != "invalid"
        if alarms:
            break
    assert list(alarms) == [alarm]
    assert alarms[alarm].startswith(words)
    if alarm == "dirt":
        across, down = (int(word[:-1]) for word in alarms[alarm].split() if word.endswith("%"))
        assert abs(across - 42) + abs(down - 58) < 8
    assert list(follow(model, drift, specimens(200)))[-1][1] == {}


def test_changing_specimens_raise_no_alarm(model):
    def pictures():
        yield from specimens(200)
        for number in range(10):  # each lies there a while, one of them with a stain
            stained = spoil(specimen(number), "dirt", 1.5 * (number == 3))
            yield from (cv2.add(stained, (frame % 2,) * 3) for frame in range(150))
            yield from [spoil(specimen(0), "no-cloth")] * 40

    assert not any(alarms for _, alarms in follow(model, DriftMonitor(model), pictures()))
