"""Upright rectangles in a picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pickglass.finding import Region


class Box(NamedTuple):
    """A rectangle in px."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    def of(self, image: NDArray[Any]) -> NDArray[Any]:
        """That part of the picture, without a copy."""
        return image[self.y : self.bottom, self.x : self.right]

    def cells(self, size: int) -> "Box":
        """The cells of that many px a side that it touches."""
        x, y = self.x // size, self.y // size
        return Box(x, y, -(-self.right // size) - x, -(-self.bottom // size) - y)

    def grown(self, margin: int, within: "Box") -> "Box":
        """With a margin on every side, as far as it lies within the other."""
        x, y = max(self.x - margin, within.x), max(self.y - margin, within.y)
        return Box(x, y, min(self.right + margin, within.right) - x, min(self.bottom + margin, within.bottom) - y)

    def is_within(self, other: "Box") -> bool:
        return self.grown(0, other) == self

    def overlaps(self, other: "Box") -> bool:
        return self.x < other.right and other.x < self.right and self.y < other.bottom and other.y < self.bottom


def frame_of(image: NDArray[Any]) -> Box:
    """The whole picture."""
    return Box(0, 0, image.shape[1], image.shape[0])


def region_of(box: Box, score: float, label: str, mm_per_px: float | None) -> Region:
    """A finding's region, with its size in mm if the scale is known."""
    width_mm, height_mm = (round(side * mm_per_px, 2) if mm_per_px else None for side in (box.width, box.height))
    return Region(**box._asdict(), score=score, label=label, width_mm=width_mm, height_mm=height_mm)


def bounding_box(boxes: Sequence[Box]) -> Box:
    """The least box that holds them all."""
    x, y = min(box.x for box in boxes), min(box.y for box in boxes)
    return Box(x, y, max(box.right for box in boxes) - x, max(box.bottom for box in boxes) - y)


def boxes_beside(box: Box, obstacles: Sequence[Box], min_side: int) -> list[Box]:
    """Large rectangles, which may overlap, that cover the box but for the obstacles and gaps under `min_side`."""
    free = [box]
    for obstacle in obstacles:
        parts = [part for each in free for part in _sides(each, obstacle) if min(part[2:]) >= min_side]
        free = [
            part for part in dict.fromkeys(parts) if not any(part != other and part.is_within(other) for other in parts)
        ]
    return free


def _sides(box: Box, obstacle: Box) -> list[Box]:
    if not box.overlaps(obstacle):
        return [box]
    return [
        box._replace(width=obstacle.x - box.x),
        box._replace(x=obstacle.right, width=box.right - obstacle.right),
        box._replace(height=obstacle.y - box.y),
        box._replace(y=obstacle.bottom, height=box.bottom - obstacle.bottom),
    ]
