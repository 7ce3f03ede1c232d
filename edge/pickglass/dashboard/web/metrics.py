"""/metrics: the stations' figures for Prometheus. docs/python.md lists them."""

import asyncio
from collections.abc import Iterator
from itertools import accumulate

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.services import Services
from pickglass.dashboard.station_state import LATENCY_BOUNDS_S, LONGEST_TEXT, MOST_ALARMS
from pickglass.dashboard.validation import MAX_SEQ
from pickglass.finding import SEVERITY

PATH = "/metrics"


class StationCollector(Collector):
    """Reads the monitor at each scrape. A hidden station is left out."""

    def __init__(self, monitor: StationMonitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"pickglass_{name}", meaning, labels=["station", *labels])

        up = gauge("station_up", "1 while the station is heard, and is not stalled or at fault.")
        backlog = gauge("backlog_results", "Results that the broker has not yet taken from the station.")
        stops = gauge("stops", "Stops that hold the station's machine.")
        alarms = gauge("alarms", "Alarms on the station's tile.")
        alarm = gauge("alarm", "1 for each alarm that the station has raised.", "code", "camera")
        results = CounterMetricFamily(
            "pickglass_results", "Results since the station started.", labels=["station", "verdict"]
        )
        latency = HistogramMetricFamily(
            "pickglass_latency_seconds", "From a picture's exposure to its result's arrival here.", labels=["station"]
        )
        bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
        for tile in self._monitor.tiles():
            name, station = tile.name, self._monitor.station(tile.name)
            up.add_metric([name], tile.state == "running")
            stops.add_metric([name], len(tile.stops))
            alarms.add_metric([name], len(tile.alarms))
            counts, total_s = station.latencies
            latency.add_metric([name], list(zip(bounds, accumulate(counts), strict=True)), total_s)
            if not (status := station.status):
                continue
            backlog.add_metric([name], status.backlog)
            raised = (((each.code or each.name), each.camera or "") for each in status.alarms[:MOST_ALARMS])
            for code, camera in {(code[:LONGEST_TEXT], camera[:LONGEST_TEXT]) for code, camera in raised}:
                alarm.add_metric([name, code, camera], 1)
            if status.counters:
                for verdict in SEVERITY:
                    results.add_metric([name, verdict], min(max(status.counters.verdicts.get(verdict, 0), 0), MAX_SEQ))
        yield GaugeMetricFamily("pickglass_broker_up", "1 while the dashboard has its broker.", self._monitor.connected)
        yield from (up, results, latency, backlog, alarms, alarm, stops)


def add_routes(app: web.Application, services: Services) -> None:
    """It answers in the format that the scraper asks for."""
    registry = CollectorRegistry()
    registry.register(StationCollector(services.monitor))

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=await asyncio.to_thread(encode, registry), headers={"Content-Type": content_type})

    app.router.add_get(PATH, metrics)
