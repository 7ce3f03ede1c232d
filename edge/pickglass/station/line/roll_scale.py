"""Whether a model suits a station that measures rolls without a calibrated camera."""

import math

from pickglass.errors import PickglassError
from pickglass.inspection.model import SAME_SCALE, Model
from pickglass.station.config.line_settings import RollSettings

NO_SCALE = PickglassError(
    "the model has no scale, and the roll cannot be measured without a scale",
    "train it with --like or --mm-per-px, run `pickglass calibrate`, or give `mm_per_px` under [roll]",
)


def scale_fault(roll: RollSettings | None, model: Model, running: Model | None = None) -> PickglassError | None:
    """Why the model may not run there, or None. `running` is the model that has measured the roll so far."""
    if roll is None:
        return None
    taught = model.card.mm_per_px
    present = roll.mm_per_px or (running.card.mm_per_px if running else None)
    if taught is None and roll.mm_per_px is None:
        return NO_SCALE
    if taught and present and not math.isclose(taught, present, rel_tol=SAME_SCALE):
        return PickglassError(
            f"the model was taught at {taught:.4g} mm per pixel, but the roll is measured at {present:.4g}",
            "train it on this camera's pictures at that scale; if the camera has moved, run `pickglass calibrate` or "
            "set `mm_per_px` under [roll]",
        )
    return None
