"""What a model can see, in words and pictures: the smallest planted defect of each kind that it finds."""

import math
from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.inspection.model_file import Card
from pickglass.io.pictures import Image
from pickglass.labels import Flaws
from pickglass.training.records import Section

TITLE = "The smallest planted defect that it finds nine times in ten"
RATES = (0.05, 0.01, 0.001, 0.0001)
EXAMPLE_SIDE, MAX_EXAMPLES = 240, 40  # px, and pictures
NAMES = {"line": "thin line", "displaced": "displaced pattern", "missing": "missing pattern"}


def as_text(card: Card) -> str:
    """A table for the terminal."""
    header, *rows = _table(card)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
    return "\n".join([f"{TITLE}, {_scope(card)}:", *lines])


def sections(card: Card, examples: Sequence[Image]) -> list[Section]:
    """None if the model has not been measured. `examples` has a picture for each `Sensitivity`, or is empty."""
    if not card.sensitivity:
        return []
    text = (
        f"{TITLE}, {_scope(card)}. Training drew each one ten times into good pictures, and judged them "
        "with a detector that had not learnt from those pictures. A size is a diameter, or the length of a line 2 px "
        "wide; a percentage is the change of brightness. The defects are simulated, so confirm it on real ones."
    )
    pictures = [
        (_enlarged(image), ": ".join(filter(None, (own.part, _name(own), _size(own, own.smallest, card)))))
        for own, image in zip(card.sensitivity, examples[:MAX_EXAMPLES], strict=False)
    ]
    return [Section("What it can see", text, _table(card), pictures=pictures)]


def _scope(card: Card) -> str:
    if not isinstance(card.labels, Flaws):
        return "on each part that is checked"
    size, kinds = card.labels.min_size_mm, " or ".join(card.labels.allowed)
    caveats = [f"from {size:g} mm up" if size else "", f"unless it is taken for {kinds}" if kinds else ""]
    return ", ".join([*filter(None, caveats), "at each --false-alarms"])


def _table(card: Card) -> list[Sequence[str]]:
    if not isinstance(card.labels, Flaws):
        by_part = [(part, list(own)) for part, own in groupby(card.sensitivity, lambda own: own.part or "")]
        rows = [[part, *(_size(own, own.smallest, card) for own in kinds)] for part, kinds in by_part]
        return [["part", *map(_name, by_part[0][1])], *rows]
    chosen = float(f"{10**-card.labels.limit:.3g}")
    rates = sorted({*RATES, chosen}, reverse=True)
    limits = [card.labels.limit if rate == chosen else -math.log10(rate) for rate in rates]
    header = ["defect", *(f"{rate:g}" + " (chosen)" * (rate == chosen) for rate in rates)]
    min_size = card.labels.min_size_px(card.mm_per_px)
    rows = [
        [_name(own), *(_size(own, own.smallest_above(limit, min_size), card) for limit in limits)]
        for own in card.sensitivity
    ]
    return [header, *rows]


def _name(own: Sensitivity) -> str:
    return NAMES.get(own.kind, own.kind) + (f", {own.contrast:.0%}" if own.contrast < 1 else "")


def _size(own: Sensitivity, size: int | None, card: Card) -> str:
    shown = size or max(own.sizes, default=0)
    length = f"{float(f'{shown * card.mm_per_px:.2g}'):g} mm" if card.mm_per_px else f"{shown} px"
    return length if size else f"not at {length}"


def _enlarged(image: Image) -> Image:
    zoom = max(1, EXAMPLE_SIDE // max(image.shape[:2]))
    return np.asarray(cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST), np.uint8)
