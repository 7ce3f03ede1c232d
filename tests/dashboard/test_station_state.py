import pytest

from pickglass.dashboard.station_state import Notice, StationState
from pickglass.io.pictures import decode_picture, jpeg_bytes
from pickglass.mqtt.messages import Result, Status, timestamp
from pickglass.mqtt.snapshot_tag import tagged, tagged_id
from tests.rigs.pretend import picture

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
    assert alarms == [Notice("dark; check the lamp")]


@pytest.mark.parametrize(
    ("verdicts", "said"),
    [
        (["fail", "review"] * 5, "none of the last 10 results passed"),
        (["fail", "fail", "fail", "pass"] * 10, "only 10 of the last 40 results passed"),
        (["fail", "pass"] * 20, None),
    ],
)
def test_one_camera_that_passes_little_calls_for_attention(station, verdicts, said):
    report(station, 100, cameras=["left", "right"])
    where = {"id": "", "station": "line-1", "seq": 101, "time": timestamp(100)}
    for verdict in verdicts:
        station.add_result(Result(verdict=verdict, camera="left", **where))
        station.add_result(Result(verdict="pass", camera="right", **where))
    alarms = station.tile(100, CONNECTED).alarms
    assert [(each.camera, each.text.split(";")[0]) for each in alarms] == ([("left", said)] if said else [])


def test_a_snapshot_waits_for_its_result(station):
    jpeg = jpeg_bytes(picture(1), 64, 80)
    for result_id in "99", "101":
        station.add_snapshot(tagged(jpeg, result_id))
    tile = station.tile(100, CONNECTED)
    assert (tile.pictured.seq, tagged_id(station.snapshot(tile.snapshot))) == (99, "99")
    assert (decode_picture(station.snapshot(), "it") == decode_picture(jpeg, "it")).all()
    assert tagged_id(jpeg) is None
