"""Which marks belong to a seam, and so neither score nor stop the machine."""

from collections.abc import Iterable

from pickglass.mqtt.messages import Mark
from pickglass.rolls.merging import JOIN_MM, end_of, gap_across


def is_in_seam(mark: Mark, seams: Iterable[Mark]) -> bool:
    """Whether it lies within one of them, give or take `JOIN_MM`. A streak that crosses a seam does not."""
    return any(
        seam.along_mm - JOIN_MM <= mark.along_mm
        and end_of(mark) <= end_of(seam) + JOIN_MM
        and gap_across(mark, seam) <= JOIN_MM
        for seam in seams
    )
