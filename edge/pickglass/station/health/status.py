"""Composes the station's status."""

import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from pickglass import __version__
from pickglass.codes import AlarmCode
from pickglass.mqtt.messages import BELT, Status, timestamp
from pickglass.station.health.alarms import AlarmSource
from pickglass.station.link.session import STATUS_INTERVAL_S
from pickglass.station.models.untaught import is_untaught

if TYPE_CHECKING:
    from pickglass.station.service import Station

# The alarms under which it cannot judge.
_FAULT_ALARMS: tuple[AlarmCode, ...] = ("camera", "frozen", "journal", "state_folder", "hung_disk", "inspection")
_LISTED_DIFFERENCES = 10
_RATE_SAMPLES = 6


class StatusReporter:
    """Gathers the status from the station's components, on the link's thread."""

    def __init__(self, station: "Station") -> None:
        self._station = station
        self._polled = AlarmSource(station.alarms)
        self._started = time.monotonic()
        self._counts = deque([(self._started, 0)], maxlen=_RATE_SAMPLES)

    def refresh_alarms(self) -> None:
        """Brings the alarms up to date, for the log and `systemctl status`. They need no broker."""
        station = self._station
        self._polled.mirror(station.line.alarms() | station.recorder.alarms() | station.context_check.alarms())
        for pipeline in station.pipelines:
            pipeline.refresh_alarms()
        alarms = ", ".join(alarm.name for alarm in station.alarms.raised()) or "none"
        station.notifier.send(f"STATUS={self._state()}; result {station.recorder.journal.last}; alarms: {alarms}")

    def statuses(self) -> Iterator[Status]:
        """The status, then shorter forms for a broker with a small packet limit."""
        self.refresh_alarms()
        yield (status := self._status())
        shadow = status.shadow and structs.replace(status.shadow, differences=[])
        yield structs.replace(status, changes=status.changes[-1:], shadow=shadow)
        status = structs.replace(
            status, totals=status.totals and structs.replace(status.totals, labels={}), lot_totals=None
        )
        yield structs.replace(status, changes=[], shadow=None, labels=None, health={}, alarms=status.alarms[:1])

    def _status(self) -> Status:
        station, now = self._station, time.monotonic()
        journal, model, counters = station.recorder.journal, station.model_store.live, station.counters
        since, count = self._counts[0]
        if now > self._counts[-1][0] + 1:
            self._counts.append((now, counters.results))
        shadow, tally = station.shadow_run.report(), station.recorder.tally
        return Status(
            station=station.settings.station,
            state=self._state(),
            time=timestamp(),
            interval_s=STATUS_INTERVAL_S,
            clock_synced=station.results.clock_synced,
            version=__version__,
            instance=station.instance,
            uptime_s=round(now - self._started, 1),
            journal=journal.id,
            seq=journal.last,
            oldest=journal.oldest,
            backlog=max(0, journal.last - station.recorder.sent),
            rate=round((counters.results - count) / max(now - since, 1), 2),
            trigger=BELT if station.settings.belt else station.settings.trigger.kind,
            context=station.line.context.keys,
            task=model.task,
            model=model.sha256,
            model_name=station.model_store.name_of(model.sha256),
            article=model.card.article,
            labels=None if is_untaught(model) else model.card.labels,
            cameras=[pipeline.name for pipeline in station.pipelines if pipeline.name],
            stops=station.line.stops.held,
            camera_kind=station.settings.camera.kind,
            counters=structs.replace(counters, line=station.line.counters()),
            totals=tally.overall,
            lot_totals=tally.lot,
            alarms=station.alarms.raised(),
            health=station.results.health,
            changes=station.model_store.changes,
            shadow=shadow and structs.replace(shadow, differences=shadow.differences[-_LISTED_DIFFERENCES:]),
        )

    def _state(self) -> Literal["running", "fault", "stopped"]:
        if self._station.loop.stopping:
            return "stopped"
        return "fault" if any(name in self._station.alarms for name in _FAULT_ALARMS) else "running"
