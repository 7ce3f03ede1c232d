"""A profile and the drift watch in a running station."""

import pytest

from pickglass.calibration.profile import Card, Profile


def profile_file(folder, **card):
    (folder / "profile.npz").write_bytes(Profile(Card(**card)).pack())
    return folder / "profile.npz"


def test_a_calibrated_station_measures_in_millimetres(rig, tmp_path):
    station = rig(calibration=profile_file(tmp_path, width=288, height=288, mm_per_px=0.2)).start()
    assert 0.5 < station.results(1)[0]["measures"]["pill_diameter_mm"] < 3  # they are drawn 8 px across


@pytest.mark.slow
def test_a_frame_of_another_size_than_the_profiles_is_invalid(rig, tmp_path):
    result = rig(calibration=profile_file(tmp_path, width=640, height=480)).start().results(1)[0]
    assert result["verdict"] == "invalid"
    assert "640x480 px, not 288x288" in result["reason"]


@pytest.mark.slow
def test_a_fading_lamp_is_an_alarm_while_grading_goes_on(rig):
    camera = {"kind": "simulated", "fps": 100, "fault": "dim", "fault_over": 40, "fault_strength": 0.15}
    station = rig(camera=camera).start()
    assert "lamp fading" in str(station.alarm("lamp")["alarms"])
    assert all(result["verdict"] != "invalid" for result in station.results(30))
