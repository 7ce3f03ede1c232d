"""What the page of one station shows, worked out from its latest results."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pickglass.dashboard.review import with_key
from pickglass.dashboard.station_state import StationState
from pickglass.dashboard.web.trend import bounded, trend
from pickglass.finding import SEVERITY, cause_of
from pickglass.history import database, waiting
from pickglass.history.recorder import ModelFacts, is_untaught, model_facts
from pickglass.labels import Grades, Labels
from pickglass.mqtt.messages import Result

MAX_WINDOW = 20_000  # results
GALLERY = 12
_BARS = 12
_READINGS = 20


def detail(path: Path, station: StationState, window: int) -> dict[str, Any]:
    """The JSON of a station's page, over its last `window` results in the history at `path`."""
    status, last = station.status, station.last
    model = status.model if status else last.model if last else ""
    with database.reading(path) as connection:
        results = [each.result for each in reversed(database.latest(connection, station.name, window))]
        results = [result for result in results if not is_untaught(result)]
        rejects = database.latest(connection, station.name, GALLERY, not_passed=True)
        rejects = [each for each in rejects if not is_untaught(each.result)]
        # A long fault keeps few pictures, and must not push those out.
        kept = [each for each in rejects if each.result.kept]
        if len(kept) < len(rejects):
            kept += waiting.latest_not_passed(connection, station.name, GALLERY)
        kept = sorted({each.key: each for each in kept}.values(), key=lambda e: (e.run, e.result.seq), reverse=True)
        facts = model_facts(connection, model)
        rules = {name: model_facts(connection, name).labels for name in {model, *(each.model for each in results)}}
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
        "trend": trend(results, model, rules),
        "distribution": distribution(results, facts.labels),
        "health": health(results),
        "changes": database.read_changes(path, station.name)[:-51:-1],
        "gallery": [with_key(each) for each in kept[:GALLERY]],
        "unkept": [_unkept(each.result) for each in rejects if not each.result.kept],
    }


def _unkept(result: Result) -> dict[str, Any]:
    return {"seq": result.seq, "time": result.time, "verdict": result.verdict, "cause": cause_of(result)}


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
    readings = {name: [bounded(r.health[name]) for r in results if name in r.health] for name in names}
    return [
        {"name": name, "now": values[-1], "median": statistics.median(values), "low": min(values), "high": max(values)}
        for name, values in readings.items()
    ]
