"""The report's line chart."""

import base64
import io
from collections.abc import Sequence
from typing import Any


def line_chart(points: Sequence[tuple[float, float]], titles: tuple[str, str]) -> str:
    """As the `src` of an `<img>`."""
    import matplotlib
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {
        "svg.fonttype": "none",
        "svg.hashsalt": "pickglass",
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    drawing = io.BytesIO()
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(6, 2.4), layout="constrained")
        axes = figure.add_subplot(xlabel=titles[0], ylabel=titles[1])
        xs, ys = zip(*points, strict=True)
        axes.plot(xs, ys, color="#1f5f8b", marker="o" if len(points) <= 20 else None, markersize=4, clip_on=False)
        axes.set_ylim(bottom=min(0, *ys), top=1.1 * max(ys) if max(ys) > 0 else 1)
        axes.grid(axis="y", color="#d8dee5")
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
