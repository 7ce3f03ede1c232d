"""A profile and the drift watch in a running station."""

import pytest

from pickglass.calibration.profile import Profile, ProfileCard
from pickglass.mqtt import signing
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer
from tests.rigs.broker import PATIENCE_S
from tests.rigs.station import StationProcess
from tests.rigs.swaps import variant


def profile_file(folder, **card):
    (folder / "profile.npz").write_bytes(Profile(ProfileCard(**card)).pack())
    return folder / "profile.npz"


def test_a_calibrated_station_measures_in_millimetres_and_refuses_a_model_of_other_optics(
    broker, pilling_model, tmp_path
):
    signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")
    listener, profile = broker.listen(), profile_file(tmp_path, width=288, height=288, mm_per_px=0.2)
    settings = {"calibration": profile, "updates": {"trusted_keys": ["plant.pub"]}}
    with StationProcess(tmp_path, pilling_model, broker.url, **settings) as station:
        pilled = listener.json(station.topic("result"), 2)[1]
        assert 0.5 < pilled["measures"]["pill_diameter_mm"] < 3  # they are drawn 8 px across
        with StationClient(broker.settings, PATIENCE_S) as caller, pytest.raises(Refused, match="other optics"):
            changer = ModelDeployer(caller, signing.read_secret_key(tmp_path / "plant.key"), "line-1")
            changer.upload("deploy", variant(pilling_model.read_bytes(), mm_per_px=0.05), "close-up.npz")
    assert {result.model for result in station.journalled()} == {pilled["model"]}


@pytest.mark.slow
def test_a_frame_of_another_size_than_the_profiles_is_invalid(broker, pilling_model, tmp_path):
    listener, profile = broker.listen(), profile_file(tmp_path, width=640, height=480)
    with StationProcess(tmp_path, pilling_model, broker.url, calibration=profile) as station:
        result = listener.json(station.topic("result"), 1)[0]
    assert result["verdict"] == "invalid"
    assert "640x480 px, not 288x288" in result["reason"]


@pytest.mark.slow
def test_a_fading_lamp_is_an_alarm_while_grading_goes_on(broker, pilling_model, tmp_path):
    listener = broker.listen()
    camera = {"kind": "simulated", "fps": 100, "fault": "dim", "fault_over": 40, "fault_strength": 0.15}
    with StationProcess(tmp_path, pilling_model, broker.url, camera=camera) as station:
        assert "lamp fading" in station.alarm(listener, "lamp")
        assert all(result["verdict"] != "invalid" for result in listener.json(station.topic("result"), 30))
