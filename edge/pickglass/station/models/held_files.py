"""The files of the models that a station holds."""

from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.station.config.settings import StationFile
from pickglass.tasks import load


def held_path(state_dir: Path, sha256: str) -> Path:
    """Where a station keeps the model with that hash."""
    return state_dir / "models" / f"{sha256}.npz"


def load_held(settings: StationFile, sha256: str) -> Model:
    """Raises PickglassError if the file is not that model's."""
    path = held_path(settings.state_dir, sha256)
    model = load(path, savable=False)
    if model.sha256 != sha256:
        raise PickglassError(f"{path} was replaced by another model", "put the right file back, or deploy it again")
    return model
