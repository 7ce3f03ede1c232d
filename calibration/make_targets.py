"""Draws the printable targets. Run `python calibration/make_targets.py [FOLDER]`; it needs the `train` extra."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Shape

from pickglass.calibration.target import CELLS, RULER_MM, TARGETS, Target

PAGE = (279, 210)  # mm: what A4 and Letter have in common, on their side
MM_PER_INCH = 25.4


def draw(sheet: Target) -> Figure:
    figure = Figure(figsize=(PAGE[0] / MM_PER_INCH, PAGE[1] / MM_PER_INCH))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE[0]), ylim=(PAGE[1], 0))
    page.axis("off")

    corner = np.array([PAGE[0] - sheet.columns * sheet.square_mm, PAGE[1] - 12 - sheet.rows * sheet.square_mm]) / 2
    runs = []
    for y, row in enumerate(sheet.cells() == 0):
        for left, right in np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2):
            cells = np.array([(left, y), (right, y), (right, y + 1), (left, y + 1), (left, y)])
            runs.append(Shape(corner + cells * sheet.square_mm / CELLS, closed=True))
    page.add_patch(PathPatch(Shape.make_compound_path(*runs), facecolor="black", linewidth=0))

    left, y = 14, PAGE[1] - 12
    page.plot([left, left + RULER_MM], [y, y], "k|-", linewidth=0.5, markersize=8, markeredgewidth=0.5)
    page.text(
        left + RULER_MM / 2, y - 1.5, f"{RULER_MM:g} mm. If not, give its length with --ruler-mm", ha="center", size=8
    )
    about = f"Pickglass target: {sheet.square_mm} mm squares, for a view {sheet.view} wide."
    page.text(
        left + RULER_MM + 10, y, f"{about}\nPrint at actual size on matt paper, and tape it flat.", va="center", size=8
    )
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for sheet in TARGETS:
        draw(sheet).savefig(folder / f"target-{sheet.square_mm}mm.pdf", metadata={"CreationDate": None})
