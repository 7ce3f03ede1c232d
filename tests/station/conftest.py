import pytest

from tests.rigs.station import StationRig


@pytest.fixture
def rig(tmp_path, broker, pilling_model, knit_data):
    """Makes stations, not yet started, that play `knit_data` to `pilling_model` unless told otherwise."""
    made = []

    def make(model=pilling_model, frames=knit_data, folder=None, **document):
        made.append(StationRig(folder or tmp_path / f"station-{len(made)}", broker, model, frames, **document))
        return made[-1]

    yield make
    for station in made:
        station.kill()
