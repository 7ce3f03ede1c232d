"""The caption that every task's overlay carries."""

import cv2

from pickglass.finding import Finding, Verdict, cause_of
from pickglass.pictures import Image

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
    if finding.label is not None:
        words.append(finding.label)
    if finding.verdict == "invalid" and finding.reason:
        words.append(cause_of(finding))
    text, font = "  ".join(words), cv2.FONT_HERSHEY_SIMPLEX
    height, width = canvas.shape[:2]
    (unit_width, _), _ = cv2.getTextSize(text, font, 1, 1)
    scale = min(max(0.45, min(height, width) / 650), 0.9 * width / unit_width)
    thickness = max(1, round(1.6 * scale))
    (text_width, text_height), drop = cv2.getTextSize(text, font, scale, thickness)
    pad = text_height // 3
    cv2.rectangle(canvas, (0, 0), (text_width + 2 * pad, text_height + drop + pad), COLOURS[finding.verdict], -1)
    cv2.putText(canvas, text, (pad, text_height + pad), font, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    return canvas
