"""Whether a parts model can do on this station what it and the station file promise."""

from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.labels import Classes
from pickglass.station.config.settings import StationFile


def check_suits(settings: StationFile, model: Model, mm_per_px: float | None) -> None:
    """Raises PickglassError if it cannot. `mm_per_px` is that of the station's profile."""
    labels = model.card.labels
    if isinstance(labels, Classes) and labels.tolerances and not mm_per_px:
        raise PickglassError(
            "the model has tolerances in millimetres, and this station has no scale",
            "run `pickglass calibrate target`, and name the profile as `calibration` in the station file",
        )
    if settings.belt and not isinstance(labels, Classes):
        raise PickglassError(f"a {model.task} model finds no parts to follow", "use a parts model, or remove [belt]")
    if settings.belt and isinstance(labels, Classes) and labels.kit:
        raise PickglassError(
            "a kit is counted in one picture, and [belt] judges each part alone",
            "trigger on each kit and remove [belt], or train without the kit",
        )
