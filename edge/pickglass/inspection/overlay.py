"""What every task's overlay shares: the verdicts' colours, tags and the caption."""

import cv2

from pickglass.finding import Finding, Region, Verdict, cause_of
from pickglass.io.pictures import Image
from pickglass.vision.boxes import Box, frame_of

FONT = cv2.FONT_HERSHEY_SIMPLEX
COLOURS: dict[Verdict, tuple[int, int, int]] = {  # BGR
    "pass": (60, 125, 25),
    "fail": (35, 35, 190),
    "review": (0, 105, 175),
    "invalid": (85, 75, 70),
}


def captioned(canvas: Image, finding: Finding) -> Image:
    """Writes the verdict in the top left corner of a BGR picture."""
    words = [finding.verdict.upper()]
    if finding.grade is not None:
        words.append(f"grade {finding.grade:g}")
    if sum(finding.counts.values()) > 1:
        words.append(", ".join(f"{number} {name}" for name, number in finding.counts.items()))
    elif finding.label is not None:
        words.append(finding.label)
    if finding.verdict == "invalid" and finding.reason:
        words.append(cause_of(finding))
    text, (height, width) = "  ".join(words), canvas.shape[:2]
    scale = min(max(0.45, min(height, width) / 650), 0.9 * width / tag_size(text, 1)[0])
    draw_tag(canvas, text, (0, 0), COLOURS[finding.verdict], scale)
    return canvas


def spotlight(canvas: Image, region: Region) -> None:
    """Dims all of the picture but the region and a margin round it, which holds its tag."""
    margin = max(region.width, region.height) // 4 + min(canvas.shape[:2]) // 20
    lit = Box(region.x, region.y, region.width, region.height).grown(margin, frame_of(canvas))
    kept = lit.of(canvas).copy()
    canvas //= 2
    lit.of(canvas)[:] = kept


def tag_size(text: str, scale: float) -> tuple[int, int]:
    """The width and height in pixels of the tag that `draw_tag` draws."""
    (width, height), drop = cv2.getTextSize(text, FONT, scale, _stroke(scale))
    return width + 2 * (height // 3), height + height // 3 + drop


def draw_tag(canvas: Image, text: str, corner: tuple[int, int], colour: tuple[int, int, int], scale: float) -> None:
    """White text on a coloured box, with its top left at `corner` or as near to it as fits the picture."""
    width, height = tag_size(text, scale)
    x, y = max(0, min(corner[0], canvas.shape[1] - width)), max(0, min(corner[1], canvas.shape[0] - height))
    (text_width, _), drop = cv2.getTextSize(text, FONT, scale, _stroke(scale))
    cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, cv2.FILLED)
    origin = x + (width - text_width) // 2, y + height - drop
    cv2.putText(canvas, text, origin, FONT, scale, (255, 255, 255), _stroke(scale), cv2.LINE_AA)


def _stroke(scale: float) -> int:
    return max(1, round(1.6 * scale))
