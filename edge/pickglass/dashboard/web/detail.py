"""What the page of one station shows, worked out from its latest results."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from pickglass.dashboard.station_state import StationState
from pickglass.finding import SEVERITY
from pickglass.history import database
from pickglass.history.recorder import ModelFacts, model_facts
from pickglass.labels import Flaws, Grades, Labels
from pickglass.mqtt.messages import Result

MAX_WINDOW = 20_000  # results
GALLERY = 12
_POINTS = 400  # of a trend
_BARS = 12
_READINGS = 20
_LARGEST = 1e100  # sums of such numbers stay finite


def detail(path: Path, station: StationState, window: int) -> dict[str, Any]:
    """The JSON of a station's page, over its last `window` results in the history at `path`."""
    status, last = station.status, station.last
    model = status.model if status else last.model if last else ""
    with database.reading(path) as connection:
        results = [each.result for each in reversed(database.latest(connection, station.name, window))]
        rejects = database.latest(connection, station.name, GALLERY, not_passed=True)
        facts = model_facts(connection, model)
        # A gap in a journal that the station no longer has can never be filled.
        missing, stranded, lost = connection.execute(
            "SELECT total(size * current), total(size * NOT current), total(lost) FROM (SELECT lost,"
            " journal = coalesce(?, journal) AS current,"
            " (SELECT total(last - first + 1) FROM gaps WHERE gaps.run = runs.run) AS size"
            " FROM runs WHERE station = ?)",
            (status and status.journal, station.name),
        ).fetchone()
    return {
        "model": model,
        "facts": ModelFacts(status.model_name, status.article) if status else facts,
        "task": status.task if status else last.task if last else "",
        "shadow": status and status.shadow,
        "totals": [each for each in (status.totals, status.lot_totals) if each] if status else [],
        "context": last.context if last else {},
        "clock_synced": status.clock_synced if status else True,
        "backlog": status.backlog if status else 0,
        "missing": int(missing),
        "lost": int(lost + stranded),
        "verdicts": dict.fromkeys(SEVERITY, 0) | Counter(result.verdict for result in results),
        "trend": trend(results, model, facts.labels),
        "distribution": distribution(results, facts.labels),
        "health": health(results),
        "changes": database.read_changes(path, station.name)[:-51:-1],
        "gallery": [with_key(each) for each in rejects],
    }


def with_key(entry: database.Entry) -> Result:
    """The result with its key in the history as its `id`, which is how the page knows it."""
    return msgspec.structs.replace(entry.result, id=entry.key)


def trend(results: Sequence[Result], model: str, labels: Labels | None) -> dict[str, Any]:
    """A point stands for one result or, in a long window, several; their extremes are kept."""
    graded = isinstance(labels, Grades) or (labels is None and any(result.grade is not None for result in results))
    if not graded:  # A grade means the same whatever gave it, but each model has its own scale of scores.
        results = [result for result in results if result.model == model]
    size = math.ceil(len(results) / _POINTS) or 1
    groups = [results[start : start + size] for start in range(0, len(results), size)]
    values = [[_bounded(v) for r in group if (v := r.grade if graded else r.score) is not None] for group in groups]
    return {
        "name": "Grade" if graded else "Score",
        "limit": labels.limit if isinstance(labels, Grades | Flaws) else None,
        "fails": "below" if graded else "above",
        "span": [1, 5] if graded else [],
        "seq": [group[-1].seq for group in groups],
        "time": [group[-1].time for group in groups],
        "mean": [statistics.fmean(group) if group else None for group in values],
        "low": [min(group, default=None) for group in values],
        "high": [max(group, default=None) for group in values],
    }


def distribution(results: Sequence[Result], labels: Labels | None) -> list[dict[str, Any]]:
    """Grades from best to worst, then labels by frequency, then what could not be judged."""
    grades = {step: Counter[str]() for step in labels.steps} if isinstance(labels, Grades) else {}
    names: defaultdict[str, Counter[str]] = defaultdict(Counter)
    unjudged = Counter[str]()
    for result in results:
        if result.grade is not None:
            grades.setdefault(result.grade, Counter())[result.verdict] += 1
        else:
            (unjudged if result.label is None else names[result.label])[result.verdict] += 1
    rows = [(f"Grade {grade:g}", grades[grade]) for grade in sorted(grades, reverse=True)]
    rows += sorted(names.items(), key=lambda row: (-row[1].total(), row[0]))
    if len(rows) > _BARS:
        rows[_BARS - 1 :] = [("Others", sum((counts for _, counts in rows[_BARS - 1 :]), Counter()))]
    if unjudged:
        rows.append(("Not judged", unjudged))
    return [
        {"name": name, "count": counts.total(), "verdicts": {each: counts[each] for each in SEVERITY if counts[each]}}
        for name, counts in rows
    ]


def health(results: Sequence[Result]) -> list[dict[str, Any]]:
    """The picture gate's readings: the latest beside the window's."""
    names = list(next((result.health for result in reversed(results) if result.health), {}))[:_READINGS]
    readings = {name: [_bounded(r.health[name]) for r in results if name in r.health] for name in names}
    return [
        {"name": name, "now": values[-1], "median": statistics.median(values), "low": min(values), "high": max(values)}
        for name, values in readings.items()
    ]


def _bounded(value: float) -> float:
    return max(-_LARGEST, min(value, _LARGEST))
