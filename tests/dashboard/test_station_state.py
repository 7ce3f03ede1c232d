import pytest

from pickglass.dashboard.station_state import StationState
from pickglass.mqtt.messages import Result, Status, timestamp

CONNECTED = -1000.0


def report(station, now, retained=False, **fields):
    status = Status(station="line-1", time=timestamp(now), **{"state": "running"} | fields)
    station.update_status(status, now, retained=retained)


@pytest.fixture
def station():
    """It passed a picture a second, the last at 100, by a clock that is decades slow."""
    station = StationState("line-1")
    for seq in range(1, 101):
        station.add_result(Result(verdict="pass", id=str(seq), station="line-1", seq=seq, time=timestamp(seq)))
    report(station, 100)
    return station


def test_three_missed_statuses_are_silence(station):
    assert [station.tile(now, CONNECTED).state for now in (105.9, 106.1)] == ["running", "silent"]


def test_no_interval_excuses_more_than_a_minute(station):
    report(station, 100, interval_s=1e300)
    assert station.tile(161, CONNECTED).state == "silent"


def test_a_retained_status_is_no_sign_of_life(station):
    report(station, 500, retained=True)
    assert station.tile(501, 500).state == "unknown"
    assert station.tile(507, 500).state == "silent"


def test_nothing_is_live_without_the_broker(station):
    tile = station.tile(100, None)
    assert (tile.state, tile.live) == ("unknown", False)


@pytest.mark.parametrize(("trigger", "state"), [("free", "stalled"), ("gpio", "running")])
def test_a_station_that_talks_but_does_not_inspect(station, trigger, state):
    report(station, 130, trigger=trigger)
    tile = station.tile(130, CONNECTED)
    assert (tile.state, tile.idle) == (state, 30)


def test_a_run_of_invalid_results_calls_for_attention(station):
    alarms = []
    for seq in range(101, 111):
        where = {"id": str(seq), "station": "line-1", "seq": seq, "time": timestamp(100)}
        station.add_result(Result(verdict="invalid", reason="dark; check the lamp", **where))
        alarms += station.tile(100, CONNECTED).alarms
    assert alarms == ["dark; check the lamp"]
