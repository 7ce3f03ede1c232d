"""Short versions of tests/benchmarks/endurance_station.py."""

import os

import pytest

from benchmarks import endurance_station as trials

pytestmark = pytest.mark.slow
WHOLE = {"gaps": 0, "lost": 0, "numbers reused": 0, "out of order": 0}


@pytest.fixture(scope="module")
def model(need, tmp_path_factory):
    need("mosquitto", "mosquitto")
    return trials.small_model(tmp_path_factory.mktemp("small"))


def test_kills_lose_nothing(model, tmp_path):
    figures = trials.kills(tmp_path, model, 12)
    assert figures["results"] > 12
    assert figures.items() >= WHOLE.items()


def test_a_backlog_arrives_whole(model, tmp_path):
    assert trials.broker_away(tmp_path, model, 5000).items() >= (WHOLE | {"results": 5000}).items()


def test_a_soak_leaks_no_thread_or_descriptor(model, tmp_path):
    figures = trials.soak(tmp_path, model, 10_000)
    assert figures["threads grown"] == 0
    assert figures["descriptors grown"] <= 1  # a picture may be being written


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk, so it needs root")
def test_a_full_disk_spends_the_reserve_and_then_passes_nothing(model, tmp_path):
    figures = trials.disk_full(tmp_path, model)
    assert figures["results in the reserve"] > 500
    expected = {"says it passes nothing": True, "a trigger passed meanwhile": False, "journal": "ok"}
    assert figures.items() >= (WHOLE | expected).items()


def test_swaps_drop_no_frame_and_run_no_bad_model(model, tmp_path):
    figures = trials.swaps(tmp_path, model, 35)
    assert figures["swaps accepted"] >= 20
    assert figures.items() >= (WHOLE | {"kills": 2, "frames lost": 0, "bad models run": 0}).items()
