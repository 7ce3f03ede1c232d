import pytest

from benchmarks.endurance_dashboard import measure


@pytest.mark.slow
def test_many_stations_lose_no_result_on_their_way_to_the_page(need):
    need("mosquitto", "mosquitto")
    sent, stored, *_ = measure(20, 4, need("chromium", "chromium"))
    assert stored == sent == 400
