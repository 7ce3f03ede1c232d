"""Camera faults that show only over many frames: a frozen picture, a fading lamp, slipping focus, and dirt.

A frozen picture is found by a CRC-32 of sampled rows. Light and focus are counts under a limit in a sliding window,
with hysteresis. Dirt is a dark spot in a temporal quantile of thumbnails, found by grey-level erosion with a ring.
"""

import math
import time
import zlib
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.codes import AlarmCode, Reason
from pickglass.finding import Finding, Region
from pickglass.inspection import gate
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image, as_grey

FROZEN = Reason(
    "frozen_picture", "frozen picture: the camera sent the same picture again; check its cable and power, or restart it"
)
LAMP = "lamp fading: the pictures are darker than any that the model was taught; clean or replace the lamp"
FOCUS = "focus slipping: the pictures are softer than any that the model was taught; focus the lens, and lock it"
DIRT = "dirt on the lens: a dark spot stays at {:.0%} across and {:.0%} down the picture; clean the lens and the stage"

# These values were set by judgement, and are tested on simulated faults only.
REMEMBERED = 8  # frames; a stuck driver may cycle through its buffers
RECENT = 32  # frames
EVERY, EVERY_S = 7, 0.2  # dirt is looked for after this many frames or seconds, whichever comes first
SCENES = 16  # thumbnails of different specimens, over which a spot must persist
CELLS = 32  # of a thumbnail, each way
DIRT_DEPTH = 0.1  # in log grey level: about the share of the light that the spot takes
_CLEAR_MARGIN = 1.05  # while an alarm stands, a reading must be this many times the limit to count as good
_RAISE_COUNT, _CLEAR_COUNT = RECENT // 4, RECENT // 16  # low readings above which an alarm rises, and stays
_NEW_SCENE = 0.6  # the change between thumbnails, over that between neighbouring rows, that means a new specimen
_LOG_OFFSET = np.float32(4)  # grey levels; keeps the noise of black out of the logarithm
_RING = np.asarray(cv2.circle(np.zeros((9, 9), np.uint8), (4, 4), 4, (1,)), np.uint8)


class FrozenFrameDetector:
    """Notices a live camera's picture coming again. A sensor's noise makes every real exposure differ."""

    def __init__(self) -> None:
        self._checksums: deque[int] = deque(maxlen=REMEMBERED)

    def frozen(self, image: Image) -> Reason | None:
        """The reason to refuse this frame, if it came before. Call it once a frame, before any correction."""
        rows = image[len(image) // 16 :: max(1, len(image) // 8)]
        checksum = zlib.crc32(rows.tobytes())
        seen = checksum in self._checksums
        self._checksums.append(checksum)
        # A black or white picture has no noise to tell by, and the picture gate names its cause better.
        return FROZEN if seen and rows.min() != rows.max() else None


class DriftMonitor:
    """Follows the pictures that one model is given.

    Light and focus are held against the worst picture that the model was taught, and not against the first of the
    run: so no taught kind of specimen raises an alarm, and drift that takes months is not forgotten at a restart.
    """

    def __init__(self, model: Model) -> None:
        self._limits = model.card.gate
        self._light = _LowLevelAlarm(self._limits.fading)
        self._focus = _LowLevelAlarm(self._limits.slipping)
        self._dirt = _DirtDetector()

    def observe(self, image: Image, finding: Finding) -> None:
        """Takes each picture that the model was given, and its finding."""
        refused = finding.code if finding.verdict == "invalid" else None
        # An empty stage or a moving specimen says nothing of the lamp or the lens.
        if not finding.health or refused not in (None, "dark", "defocus", "blur"):
            return
        self._light.add(gate.light_of(finding.health, self._limits.textured))
        if refused != "dark":
            self._focus.add(gate.focus_of(finding.health, self._limits))
        if not refused:
            # Parts are masked, since they may always lie in one place. Defects are not: dirt is reported as one.
            self._dirt.add(image, () if self._limits.textured else finding.regions)

    def alarms(self) -> dict[AlarmCode, str]:
        """The cause and remedy of each present alarm, by name: `lamp`, `focus` or `dirt`. Any thread may ask."""
        place = self._dirt.place
        raised: dict[AlarmCode, str | None] = {
            "lamp": LAMP if self._light.low else None,
            "focus": FOCUS if self._focus.low else None,
            "dirt": DIRT.format(*place) if place else None,
        }
        return {name: text for name, text in raised.items() if text}


class _LowLevelAlarm:
    """Rises when over a quarter of the recent readings are under a limit, and clears with hysteresis."""

    def __init__(self, limit: float) -> None:
        self.low = False
        self._limit = limit
        self._under: deque[bool] = deque(maxlen=RECENT)

    def add(self, reading: float | None) -> None:
        if reading is not None:
            self._under.append(reading < self._limit * (_CLEAR_MARGIN if self.low else 1))
            self.low = sum(self._under) > (_CLEAR_COUNT if self.low else _RAISE_COUNT)


class _DirtDetector:
    """Dirt is a new dark spot that stays where it is while the specimens change."""

    def __init__(self) -> None:
        self.place: tuple[float, float] | None = None  # in shares of the width and height
        self._maps = np.zeros((SCENES, CELLS, CELLS), np.uint8)
        self._scenes = self._skipped = 0
        self._sampled_at = -math.inf
        self._thumbnail = np.zeros((3 * CELLS, 3 * CELLS), np.uint8)
        self._baseline: NDArray[np.float32] | None = None

    def add(self, image: Image, parts: Sequence[Region]) -> None:
        self._skipped += 1
        if self._skipped < EVERY and time.monotonic() < self._sampled_at + EVERY_S:
            return
        self._skipped, self._sampled_at = 0, time.monotonic()
        thumbnail = as_grey(
            np.asarray(cv2.resize(image, self._thumbnail.shape, interpolation=cv2.INTER_NEAREST), np.uint8)
        )
        change = cv2.norm(thumbnail, self._thumbnail, cv2.NORM_L1)
        if change < _NEW_SCENE * cv2.norm(thumbnail[1:], thumbnail[:-1], cv2.NORM_L1):
            return  # the same specimen is still in view
        self._thumbnail = thumbnail
        cells = self._maps[self._scenes % SCENES]
        cells[:] = cv2.resize(thumbnail, cells.shape, interpolation=cv2.INTER_AREA)
        down, across = CELLS / image.shape[0], CELLS / image.shape[1]
        for part in parts:
            rows = slice(max(0, int(part.y * down) - 1), int((part.y + part.height) * down) + 2)
            cells[rows, max(0, int(part.x * across) - 1) : int((part.x + part.width) * across) + 2] = np.median(
                thumbnail
            )
        self._scenes += 1
        if self._scenes >= SCENES and self._scenes % (SCENES // 2) == 0:
            self._search()

    def _search(self) -> None:
        logs = np.log(self._maps + _LOG_OFFSET)
        logs -= logs.mean(axis=(1, 2), keepdims=True)
        # A spot must be dark in three scenes of four, and darker than all that is round it: an edge or a line is not.
        persistent = np.sort(logs, axis=0)[3 * SCENES // 4]
        depth = np.maximum(np.asarray(cv2.erode(persistent, _RING), np.float32) - persistent, 0)
        if self._baseline is None:  # a screw or a label may belong to the stage
            self._baseline = np.asarray(cv2.dilate(depth, np.ones((3, 3), np.uint8)), np.float32)
        _, deepest, _, (x, y) = cv2.minMaxLoc(depth - self._baseline)
        seen = deepest > (DIRT_DEPTH / 2 if self.place else DIRT_DEPTH)
        self.place = (self.place or ((x + 0.5) / CELLS, (y + 0.5) / CELLS)) if seen else None
