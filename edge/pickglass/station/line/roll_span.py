"""Tells a model which part of a camera's picture the running roll fills."""

from pickglass.inspection.coverage.cloth_span import ClothSpan
from pickglass.inspection.model import Model
from pickglass.rolls.fourpoint import SELVEDGE_MM
from pickglass.station.config.line_settings import RollSettings


def cloth_span(roll: RollSettings, model: Model, offset_mm: float, width_mm: float) -> ClothSpan | None:
    """For a picture that begins `offset_mm` from the edge of a roll of that width. None without a scale."""
    if not (scale := roll.mm_per_px or model.mm_per_px):
        return None
    return ClothSpan(-offset_mm / scale, (width_mm - offset_mm) / scale, SELVEDGE_MM / scale, roll.is_sideways)
