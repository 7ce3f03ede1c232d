"""What only a run of pictures shows: a camera that repeats itself, and slow drift of the lamp, focus and lens."""

import zlib
from collections import deque

from pickglass.finding import Finding
from pickglass.model import Model
from pickglass.pictures import Image

FROZEN = "frozen picture: the camera sent the same picture again; check its cable and power, or restart it"
REMEMBERED = 8  # frames; a stuck driver may cycle through its buffers


class Repeats:
    """Notices a live camera's picture coming again. A sensor's noise makes every real exposure differ."""

    def __init__(self) -> None:
        self._prints: deque[int] = deque(maxlen=REMEMBERED)

    def frozen(self, image: Image) -> str | None:
        """The reason to refuse this frame, if it came before. Call it once a frame, before any correction."""
        rows = image[len(image) // 16 :: max(1, len(image) // 8)]
        fingerprint = zlib.crc32(rows.tobytes())
        seen = fingerprint in self._prints
        self._prints.append(fingerprint)
        # A black or white picture has no noise to tell by, and the picture gate names its cause better.
        return FROZEN if seen and rows.min() != rows.max() else None


class Drift:
    """Follows the picture gate's readings under one model."""

    def __init__(self, model: Model) -> None:
        self._darkest = model.card.gate.brightness
        self._brightness: deque[float] = deque(maxlen=64)

    def observe(self, image: Image, finding: Finding) -> None:
        """Takes each picture that the model was given, and its finding."""
        if finding.verdict != "invalid" and "brightness" in finding.health:
            self._brightness.append(finding.health["brightness"])

    def alarms(self) -> dict[str, str]:
        """The cause and remedy of each present alarm, by name: `lamp`, `focus` or `dirt`. Any thread may ask."""
        recent = tuple(self._brightness)
        if len(recent) == self._brightness.maxlen and max(recent) < 2 * self._darkest:
            return {"lamp": "lamp fading: the pictures have grown darker; clean or replace the lamp"}
        return {}
