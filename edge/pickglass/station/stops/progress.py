"""How far along the roll each camera has seen, and how much has gone by it unjudged."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pickglass.mqtt.messages import Cloth, Mark

MOST_LAG_MM = 2000.0  # behind the leading camera, beyond which a silent one is not waited for. It is a choice


@dataclass
class Strip:
    """One camera's share of the roll."""

    from_mm: float  # of its furthest frame
    to_mm: float
    counted_mm: float  # up to here, cloth has been counted as judged or not
    left_mm: float = math.inf
    right_mm: float = -math.inf
    unjudged_mm: float = 0.0  # less what it has judged since, so that a rare good frame does not clear it
    why: str = "it gives no pictures"

    def count_unjudged(self, up_to: float) -> None:
        """Nothing between `counted_mm` and there was judged."""
        self.unjudged_mm += max(up_to - self.counted_mm, 0)
        self.counted_mm = max(self.counted_mm, up_to)


class Progress:
    """Cloth that is wound back and seen again moves nothing here."""

    def __init__(self, cameras: Sequence[str | None], start_mm: float) -> None:
        self.strips = {camera: Strip(start_mm, start_mm, start_mm) for camera in cameras}
        self.leading_mm = start_mm

    def add(self, camera: str | None, cloth: Cloth, why_unjudged: str | None, idle: Collection[str | None]) -> None:
        """Notes a frame. The `idle` cameras look past the edge of this roll."""
        for name in idle:
            self.strips.pop(name, None)
        strip = self.strips.setdefault(camera, Strip(cloth.from_mm, cloth.to_mm, cloth.from_mm))
        strip.from_mm, strip.to_mm = max(strip.from_mm, cloth.from_mm), max(strip.to_mm, cloth.to_mm)
        self.leading_mm = max(self.leading_mm, cloth.to_mm)
        if cloth.view_mm:
            strip.left_mm, strip.right_mm = cloth.offset_mm, cloth.offset_mm + cloth.view_mm
        if why_unjudged or cloth.from_mm > strip.counted_mm:
            strip.why = why_unjudged or "its pictures do not meet; slow the line, or take more pictures"
        strip.count_unjudged(cloth.from_mm)
        if not why_unjudged and cloth.to_mm > strip.counted_mm:
            strip.unjudged_mm = max(strip.unjudged_mm - (cloth.to_mm - strip.counted_mm), 0)
            strip.counted_mm = cloth.to_mm
        for other in self.strips.values():
            if other.counted_mm < self.leading_mm - MOST_LAG_MM > other.to_mm:
                other.why = "it gives no pictures; check its cable"
                other.count_unjudged(self.leading_mm - MOST_LAG_MM)

    @property
    def seen_mm(self) -> float:
        """Every camera has shown the cloth up to here."""
        return max(min(strip.to_mm for strip in self.strips.values()), self.leading_mm - MOST_LAG_MM)

    @property
    def passed_mm(self) -> float:
        """The cloth up to here has left every camera's view."""
        return min(max(strip.from_mm, self.leading_mm - 2 * MOST_LAG_MM) for strip in self.strips.values())

    def width_in_view(self, roll_width_mm: float) -> float:
        """That of the roll, or less if the cameras watch only a part of it."""
        left = min(strip.left_mm for strip in self.strips.values())
        right = max(strip.right_mm for strip in self.strips.values())
        is_known = all(strip.left_mm < strip.right_mm for strip in self.strips.values())
        return min(roll_width_mm, right - left) if is_known else roll_width_mm


def unjudged_place(strip: Strip, roll_width_mm: float) -> Mark:
    """The cloth that a camera has missed."""
    left, right = (strip.left_mm, strip.right_mm) if strip.left_mm < strip.right_mm else (0, roll_width_mm)
    length = min(strip.unjudged_mm, 1e6)
    return Mark(round(strip.counted_mm - length, 1), left, round(length, 1), round(right - left, 1))
