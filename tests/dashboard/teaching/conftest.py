from contextlib import ExitStack

import pytest

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.mqtt import signing
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess


@pytest.fixture
def signing_site(broker, tmp_path):
    """A dashboard that was given the key `plant`."""
    signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")
    settings = ServerSettings(secret_key=signing.read_secret_key(tmp_path / "plant.key"))
    with serving(broker.settings, tmp_path / "dashboard", settings) as url:
        yield Site(url, tmp_path / "dashboard").listening()


@pytest.fixture
def line(broker, signing_site, tmp_path):
    """`line(model)` starts the station line-1, which trusts that key. With None, it has no model."""
    with ExitStack() as running:

        def start(model, **tables):
            tables = {"camera": SIMULATED, "trigger": ON_REQUEST, "updates": {"trusted_keys": ["plant.pub"]}} | tables
            station = StationProcess(tmp_path, model, broker.url, **tables)
            station.file.write_text(station.file.read_text().replace("model = null\n", ""))
            running.enter_context(station)
            signing_site.tile(live=True)
            wait_until(
                lambda: signing_site.request("GET", "/api/deployment?station=line-1").status == 200, "its status"
            )
            return station

        yield start
