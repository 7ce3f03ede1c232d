"""The addresses of the rolls and reports screen."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

from aiohttp import web
from msgspec import Meta, Struct

from pickglass.dashboard.decisions import DecisionExchange
from pickglass.dashboard.live_rolls import LiveRolls
from pickglass.dashboard.roll_view import defect_view, version_of
from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.dashboard.web.sheets import Form, sheet_response
from pickglass.errors import PickglassError
from pickglass.finding import Region
from pickglass.history import database
from pickglass.history.decisions import DecisionStore
from pickglass.io.pictures import decode_picture, jpeg_bytes
from pickglass.labels import name_key
from pickglass.mqtt.messages import AcknowledgeRequest, Count, Millimetres, Response, Result, Text
from pickglass.reports.amendments import Action, amendments_for
from pickglass.reports.close_ups import CLOSE_UP, outlined_crop
from pickglass.reports.common import Report
from pickglass.reports.lot import lot_report
from pickglass.reports.roll import inspection_report
from pickglass.reports.roll_map import RollOptions
from pickglass.reports.roll_outcome import RollMap
from pickglass.reports.shift import shift_report
from pickglass.reports.sources import history_records
from pickglass.station.line.context import key_of

MOST_LISTED = 50  # rolls, and lots of each station
INDEXING_S = 1.0  # in one request, after which it answers with its progress
JPEG_QUALITY = 90

Number = Annotated[int, Meta(ge=1, le=10**9)]
Pixels = Annotated[int, Meta(ge=0, le=10**6)]
Parameters = TypeVar("Parameters", bound=Struct)


class ListQuery(Struct):
    """A part of the names of the rolls to list, and the station whose lots to list."""

    find: Text = ""
    station: Text = ""


class RollQuery(Struct, kw_only=True):
    """A roll at a station, or its latest. Without `inspection`, the latest of those."""

    station: Text
    roll: Text | None = None
    inspection: Number | None = None


class MapQuery(RollQuery, kw_only=True):
    """The stretch to show, which is `span_mm` long and ends at `end_mm` or at the roll's end, and its page."""

    span_mm: Annotated[float, Meta(ge=1, le=1e9)] | None = None
    end_mm: Millimetres | None = None
    before: Number | None = None


class DefectQuery(RollQuery, kw_only=True):
    """A defect by its number."""

    number: Number


class AmendBody(DefectQuery, kw_only=True):
    """A person's word on the defect that they were shown as `version`."""

    version: Text
    action: Action
    label: Text | None = None
    by: Text


class PictureQuery(Struct, kw_only=True):
    """A region of a result's picture. Without a width, the whole."""

    station: Text
    journal: Text = ""
    seq: Count
    x: Pixels = 0
    y: Pixels = 0
    width: Pixels = 0
    height: Pixels = 0


class AcknowledgeBody(Struct):
    """Releases a station's stops up to the one that the person was shown."""

    station: Text
    number: Count
    by: Text


class SheetQuery(Struct, kw_only=True):
    """The arguments and the options of `pickglass report`."""

    kind: Literal["roll", "lot", "specimen", "shift"]
    form: Form = "html"
    station: Text
    name: Text | None = None
    inspection: Number | None = None
    limit: Annotated[float, Meta(ge=0, le=10_000)] | None = None
    hole_points: Annotated[int, Meta(ge=1, le=4)] | None = None
    length: Annotated[float, Meta(ge=0, le=1e6)] | None = None  # m
    no_holes: bool = False
    lot: Text | None = None
    final_rubs: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    since: Annotated[datetime, Meta(tz=True)] | None = None
    until: Annotated[datetime, Meta(tz=True)] | None = None
    stop: Annotated[float, Meta(ge=1, le=86_400)] = 60  # s


class RollsScreen:
    """Each method takes a request's parameters, and may wait for a disk or a station."""

    def __init__(self, services: Services) -> None:
        self._services, self._path = services, services.history.path
        self._store = DecisionStore(self._path)
        self._rolls = LiveRolls(self._path, services.pictures.read)
        self.exchange = DecisionExchange(services.monitor, services.client, self._store)

    def listing(self, query: ListQuery) -> web.Response:
        """The latest rolls, each under the station that saw it last, and one station's latest lots."""
        index, wanted = self._rolls.index, name_key(query.find)
        indexed, rolls = index.refresh(INDEXING_S), dict[tuple[str, str], dict[str, Any]]()
        found = [
            (extent.until, station, key, extent.name)
            for station, extents in index.extents("roll").items()
            for key, extent in extents.items()
            if extent.is_placed and wanted in key
        ]
        for until, station, key, name in sorted(found, reverse=True):
            # Rolls without a name are each station's own.
            roll = rolls.setdefault((key, "" if key else station), {"name": name, "stations": [], "time": until})
            roll["stations"].append(station)
            roll["is_running"] = roll.get("is_running") or self._is_running(station, key)
        lots = sorted(index.extents("lot").get(query.station, {}).values(), key=lambda each: each.last, reverse=True)
        listed = {
            "rolls": list(rolls.values())[:MOST_LISTED],
            "lots": [each.name for each in lots[:MOST_LISTED] if each.name],
        }
        return json_response({"indexed": indexed, "found": len(rolls), **listed})

    def map(self, query: MapQuery) -> web.Response:
        """A roll as it stands now."""
        if (indexed := self._rolls.index.refresh(INDEXING_S)) < 1:
            return json_response({"indexed": indexed})
        with self._rolls.looking_at(query.station, query.roll, query.inspection) as snapshot:
            inspection, roll = snapshot.inspection, snapshot.roll
            view = snapshot.view(_stretch(roll, query), query.before)
        stations, made = list(inspection.records), {change.request.id for change in roll.changes}
        is_running = inspection.number == inspection.count and any(
            self._is_running(station, name_key(inspection.name)) for station in stations
        )
        return json_response(
            view
            | {
                "indexed": 1,
                "is_running": is_running,
                "undelivered": sorted({each.station for each in self._store.unsent() if each.request.id in made}),
                "problems": {name: self.exchange.problems[name] for name in stations if name in self.exchange.problems},
            }
        )

    def defect(self, query: DefectQuery) -> web.Response:
        """One that was chosen on the map."""
        with self._rolls.looking_at(query.station, query.roll, query.inspection) as snapshot:
            if query.number > len(snapshot.roll.defects):
                raise PickglassError(f"the roll has no defect {query.number}", "choose one on the map")
            return json_response(defect_view(snapshot.roll, query.number))

    def amend(self, body: AmendBody) -> web.Response:
        """Stores a decision, unless the defect is no longer as the person saw it, and hands it to the stations."""
        by = _person(body.by)
        with self._rolls.looking_at(body.station, body.roll, body.inspection) as snapshot:
            stations = list(snapshot.inspection.records)
        self.exchange.exchange(stations)  # somebody may have told a station meanwhile
        with self._rolls.looking_at(body.station, body.roll, body.inspection, fresh=True) as snapshot:
            inspection, roll = snapshot.inspection, snapshot.roll
            if scored := next((each for each in roll.defects if version_of(each) == body.version), None):
                made = amendments_for(inspection.name, scored.detections, body.action, body.label, by, roll.changes)
                self._store.add_amendments(made, sent=False)
            else:
                _require_repeat(roll, body, by)
        self.exchange.exchange(name for name in stations if name not in self.exchange.problems)
        return json_response(None)

    def standing_stops(self) -> list[dict[str, Any]]:
        """Of each station whose last status had any. It waits for nothing."""
        monitor = self._services.monitor
        statuses = ((tile, monitor.station(tile.name).status) for tile in monitor.tiles())
        return [
            {"name": tile.name, "live": tile.live, "stops": status.stops[:MOST_LISTED]}
            for tile, status in statuses
            if status and status.stops
        ]

    def acknowledge(self, body: AcknowledgeBody) -> web.Response:
        """Only a live station can release its machine, so nothing is kept for later."""
        if body.station not in self._services.monitor.live_statuses():
            raise PickglassError(f"{body.station} is not live, so its stop still holds", "try again when it is")
        request = AcknowledgeRequest(number=body.number, by=_person(body.by))
        self._services.client.call(body.station, "acknowledge", request, Response)
        self.exchange.exchange([body.station])
        return json_response(None)

    def picture(self, query: PictureQuery) -> web.Response:
        """A close-up. It never changes, so the browser may keep it."""
        result = self._result(query)
        image = decode_picture(self._services.pictures.read(result), f"picture {result.seq}")
        region = Region(x=query.x, y=query.y, width=query.width, height=query.height) if query.width else None
        content = jpeg_bytes(outlined_crop(image, region), max(CLOSE_UP), JPEG_QUALITY)
        return web.Response(body=content, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    def sheet(self, query: SheetQuery) -> web.Response:
        """The page or the CSV that `pickglass report` would write."""
        stem = " ".join(filter(None, (query.kind, query.name or query.station)))
        return sheet_response(self._report(query), query.form, stem)

    def _report(self, query: SheetQuery) -> Report:
        station, last = query.station, self._services.monitor.station(query.station).last
        if last and last.cloth:
            self.exchange.exchange([station])
        if query.kind == "roll":
            terms = {key: value for key in ("limit", "hole_points") if (value := getattr(query, key)) is not None}
            options = RollOptions(terms, query.length and 1000 * query.length, holes_named=query.no_holes)
            return inspection_report(self._rolls.for_sheet(station, query.name, query.inspection), options)
        records = history_records(self._path, station, self._services.pictures.read)
        if query.kind == "shift":
            try:
                start, end = (moment and moment.astimezone() for moment in (query.since, query.until))
                return shift_report(records, start, end, timedelta(seconds=query.stop))
            except (OverflowError, ValueError):
                raise PickglassError("the shift's times are out of range", "check them") from None
        return lot_report(records, query.kind, query.name, query.lot, query.final_rubs)

    def _is_running(self, station: str, key: str) -> bool:
        """Whether the station is live, and its latest result is of that roll."""
        monitor = self._services.monitor
        last = monitor.station(station).last if station in monitor.live_statuses() else None
        return last is not None and key_of(last.context, "roll") == key

    def _result(self, query: PictureQuery) -> Result:
        with database.reading(self._path) as connection:
            find = "SELECT coalesce(max(run), 0) FROM runs WHERE station = ? AND journal = ?"
            (run,) = connection.execute(find, (query.station, query.journal)).fetchone()
            return database.find(connection, f"{run}-{query.seq}").result


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/rolls."""
    screen = RollsScreen(services)
    # A sheet may read a whole history, and a long roll takes seconds to open: neither may hold up the other screens.
    sheets, maps = ThreadPoolExecutor(2, "sheets"), ThreadPoolExecutor(4, "rolls")

    def route(
        method: str,
        name: str,
        kind: type[Parameters],
        answer: Callable[[Parameters], web.Response],
        pool: ThreadPoolExecutor,
    ) -> None:
        async def handle(request: web.Request) -> web.Response:
            return await asyncio.wrap_future(pool.submit(answer, await read_parameters(request, kind)))

        app.router.add_route(method, f"/api/rolls{name}", handle)

    route("GET", "", ListQuery, screen.listing, maps)
    route("GET", "/map", MapQuery, screen.map, maps)
    route("GET", "/defect", DefectQuery, screen.defect, maps)
    route("GET", "/picture", PictureQuery, screen.picture, services.station_pool)
    route("GET", "/sheet", SheetQuery, screen.sheet, sheets)
    route("POST", "/amend", AmendBody, screen.amend, services.station_pool)
    route("POST", "/acknowledge", AcknowledgeBody, screen.acknowledge, services.station_pool)

    async def standing_stops(request: web.Request) -> web.Response:
        return json_response(screen.standing_stops())

    app.router.add_get("/api/rolls/stops", standing_stops)

    async def in_background(app: web.Application) -> AsyncIterator[None]:
        stopping = threading.Event()
        threading.Thread(target=screen.exchange.run_until, args=(stopping,), name="decisions", daemon=True).start()
        yield
        stopping.set()
        for pool in sheets, maps:
            pool.shutdown(wait=False, cancel_futures=True)

    app.cleanup_ctx.append(in_background)


def _stretch(roll: RollMap, query: MapQuery) -> tuple[float, float]:
    span = min(query.span_mm or roll.length_mm, roll.length_mm)
    end = roll.to_mm if query.end_mm is None else min(max(query.end_mm, roll.from_mm + span), roll.to_mm)
    return end - span, end


def _person(name: str) -> str:
    if not name.strip():
        raise PickglassError("the sheet says who decided", "type your name first")
    return name.strip()


def _require_repeat(roll: RollMap, body: AmendBody, by: str) -> None:
    """Raises PickglassError for a defect that has changed, unless this very decision changed it."""
    change = roll.defects[body.number - 1].change if body.number <= len(roll.defects) else None
    label = " ".join(body.label.split()) if body.label and body.action == "rename" else None
    if change is None or change.effect != "holds":
        raise PickglassError("nothing was saved, since the defect has changed meanwhile", "look at it again")
    if (change.request.action, change.request.label, change.request.by) != (body.action, label, by):
        raise PickglassError(
            f"nothing was saved, since it has changed meanwhile: it was {change.text}", "look at it again"
        )
