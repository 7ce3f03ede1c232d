import random
import shutil

from pickglass.dashboard.picture_store import PictureStore
from pickglass.mqtt.messages import Result

QUOTA_MB = 0.001  # ten pictures of 100 bytes


def result(station, seq, views=1):
    return Result(verdict="fail", id=f"../{seq}", station=station, seq=seq, time="", views=views)


def add(store, station, seq, urgency=3, sizes=(100,)):
    store.add(result(station, seq, len(sizes)), (urgency, 1, seq), [bytes([seq % 256]) * size for size in sizes])


def held(store, station):
    return [seq for seq in range(100) if store.holds(station, f"../{seq}")]


def test_a_busy_station_leaves_a_quiet_one_its_share(tmp_path):
    store = PictureStore(tmp_path, QUOTA_MB)
    for seq in range(8):
        add(store, "off", seq)
    add(store, "busy", 0, urgency=4)
    for seq in range(1, 30):
        add(store, "busy", seq)
    add(store, "busy", 30, urgency=1)
    assert (held(store, "off"), held(store, "busy")) == ([3, 4, 5, 6, 7], [0, 26, 27, 28, 29])
    store.set_urgency(result("off", 7), 0)
    add(store := PictureStore(tmp_path, QUOTA_MB), "busy", 31)
    assert held(store, "off") == [3, 4, 5, 6]
    assert store.read(result("off", 3), 0) == b"\3" * 100


def test_the_quota_holds_and_a_result_has_all_its_views_or_none(tmp_path):
    store, draw = PictureStore(tmp_path, QUOTA_MB), random.Random(0)
    for seq in range(60):
        add(store, station := draw.choice("abc"), seq, draw.randint(1, 4), sizes := draw.sample(range(1, 500), 3))
        assert [len(store.read(result(station, seq, 3), view) or b"") for view in range(3)] in (sizes, [0] * 3)
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.png")) <= 1000
    PictureStore(tmp_path, 0)
    assert not list(tmp_path.rglob("*.png"))


def test_a_copy_that_someone_deleted_is_forgotten(tmp_path):
    add(store := PictureStore(tmp_path), "a", 1)
    shutil.rmtree(tmp_path / "waiting")
    assert (store.read(result("a", 1), 0), held(store, "a")) == (None, [])
    add(store, "a", 1)
    assert store.read(result("a", 1), 0)
