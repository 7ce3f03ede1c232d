"""The addresses of the teaching screen."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct, structs

from pickglass.dashboard import reviewed_folder
from pickglass.dashboard.deployment import Order
from pickglass.dashboard.services import Services
from pickglass.dashboard.teaching import run_files
from pickglass.dashboard.teaching.data_set import MAX_PICTURES, MAX_TEXT_LENGTH, DataSet, Edit, NewPicture, revision_of
from pickglass.dashboard.teaching.importing import import_reviewed
from pickglass.dashboard.teaching.readiness import readiness
from pickglass.dashboard.teaching.rules import base_model
from pickglass.dashboard.teaching.trainer import OldModel, Trainer
from pickglass.dashboard.teaching.uploads import MAX_FILE_BYTES, MAX_FILES, Uploads
from pickglass.dashboard.web.deployment import answer_order
from pickglass.dashboard.web.requests import json_response, read_file, read_parameters, read_query
from pickglass.dashboard.web.sheets import SHEET_POLICY
from pickglass.errors import PickglassError
from pickglass.inspection.model_file import read_bytes
from pickglass.io.data_folders import label_of
from pickglass.io.pictures import jpeg_bytes, read_picture, shown
from pickglass.mqtt.capture import capture
from pickglass.mqtt.messages import Sha256, Text

LARGE_SIDE, LARGE_QUALITY = 2000, 92

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f-]{8,32}\Z")]
Short = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]


class _Nothing(Struct):
    pass


class _Set(Struct, kw_only=True):
    set: Text


class _NewSet(_Set, kw_only=True):
    task: Text


class _Look(_Set, kw_only=True):
    known: Text = ""  # the revision whose pictures the page has


class _AtStation(_Set, kw_only=True):
    station: Text


class _Picture(_Set, kw_only=True):
    key: Token
    large: bool = False


class _File(Struct):
    batch: Token
    name: Annotated[str, Meta(max_length=4096)]


class _Import(_Set, kw_only=True):
    batch: Token
    label: Text = ""
    group: Short = ""
    reviewed: Annotated[str, Meta(max_length=1024)] | None = None


class _Capture(_AtStation, kw_only=True):
    label: Text = ""
    group: Short = ""
    camera: Text | None = None


class _Edit(_Set, kw_only=True):
    ids: Annotated[list[Token], Meta(max_length=MAX_PICTURES)]
    edit: Edit


class _Undo(_Set, kw_only=True):
    token: Token


class _Train(_Set, kw_only=True):
    rules: run_files.Rules = run_files.Rules()
    station: Text = ""
    like: Sha256 | None = None


class _Run(_Set, kw_only=True):
    run: Token


class _MissQuery(_Run, kw_only=True):
    number: Annotated[int, Meta(ge=0, le=1000)]


class _Send(_Run, kw_only=True):
    order: Order


class Screen:
    """A method for each address. Each takes the parameters, and runs in a thread."""

    def __init__(self, services: Services) -> None:
        self._services, self._sets = services, services.data_sets
        self._uploads = Uploads(services.folder / "uploads")
        self.trainer = Trainer()

    def sets(self, _: _Nothing) -> object:
        return [{"name": one.name, "task": one.task, "pictures": len(one.pictures())} for one in self._sets.all()]

    def create(self, body: _NewSet) -> object:
        return self._sets.create(body.set, body.task).name

    def discard(self, body: _Set) -> None:
        self._sets.discard(body.set)
        self.trainer.end_orphans()

    def look(self, query: _Look) -> object:
        data_set = self._sets.open(query.set)
        pictures, step = data_set.pictures(), data_set.last_step
        revision = revision_of(pictures)
        shown_pictures = [
            {"id": p.id, "key": p.key, "label": p.label, "name": p.source, "lamps": len(p.paths)}
            | {"group": p.origin.group, "article": p.origin.article, "mm_per_px": p.origin.mm_per_px}
            | {"has_reference": bool(p.origin.reference)}
            for p in (pictures if revision != query.known else [])
        ]
        return {
            "name": data_set.name,
            "task": data_set.task,
            "folder": shown(data_set.data),
            "revision": revision,
            "labelled_revision": revision_of(picture for picture in pictures if picture.label),
            "pictures": shown_pictures if revision != query.known else None,
            "undo": step and {"token": step.token, "text": step.text},
            "limits": {"file_bytes": MAX_FILE_BYTES, "files": MAX_FILES, "text": MAX_TEXT_LENGTH},
            "training": self.trainer.state(data_set),
        } | readiness(data_set, pictures)._asdict()

    def reviewed(self, query: _Set) -> object:
        data_set, offers = self._sets.open(query.set), []
        for name, folder in self._reviewed_folders(data_set).items():
            with suppress(PickglassError):  # such as a folder that someone is changing by hand
                due = import_reviewed(data_set, folder)
                if due.samples or due.withdrawn:
                    article = label_of(folder.name).removeprefix(data_set.task).strip()
                    numbers = {"pictures": len(due.samples), "withdrawn": len(due.withdrawn)}
                    offers.append({"id": name, "station": folder.parent.name, "article": article} | numbers)
        return offers

    def at_station(self, query: _AtStation) -> object:
        data_set, services = self._sets.open(query.set), self._services
        if (status := services.monitor.live_statuses().get(query.station)) is None:
            raise PickglassError(f"{query.station} is not running", "start it")
        result = self.trainer.state(data_set).result
        article = result.rules.get("article") if result else None
        base = base_model(services.client, services.deployment, query.station, data_set.task, article)
        return {"base": base, "has_camera": status.camera_kind != "push", "cameras": status.cameras}

    def picture(self, query: _Picture) -> web.Response:
        data_set = self._sets.open(query.set)
        if query.large:
            content = jpeg_bytes(read_picture(data_set.picture(query.key).paths[0]), LARGE_SIDE, LARGE_QUALITY)
        else:
            content = data_set.thumbnail(query.key)
        return web.Response(body=content, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    def save_file(self, query: _File, content: bytes) -> None:
        self._uploads.save(query.batch, query.name, content)

    def take_in(self, body: _Import) -> object:
        data_set = self._sets.open(body.set)
        folder = self._reviewed_folders(data_set).get(body.reviewed) if body.reviewed else None
        return self._uploads.step(data_set, body.batch, body.label, body.group, folder)

    def capture(self, body: _Capture) -> object:
        data_set, station = self._sets.open(body.set), self._services.monitor.station(body.station).name
        label, shot = data_set.spelt(body.label), capture(self._services.client, station, body.camera)
        source = f"{shot.camera or station} {datetime.now().astimezone():%d %b %H:%M:%S}"
        return data_set.add(
            NewPicture(shot.frames, label, body.group, mm_per_px=shot.mm_per_px, source=source)
        )._asdict()

    def edit(self, body: _Edit) -> None:
        self._sets.open(body.set).edit(body.ids, body.edit)

    def undo(self, body: _Undo) -> None:
        self._sets.open(body.set).undo(body.token)

    def train(self, body: _Train) -> None:
        data_set, like = self._sets.open(body.set), None
        if body.like:
            station = self._services.monitor.station(body.station).name
            like = OldModel(body.like, self._services.client.model_file(station, body.like))
        status = self._services.monitor.live_statuses().get(body.station)
        is_unstretched = data_set.task == "defects" and not like and status and status.has_area_camera
        self.trainer.start(data_set, structs.replace(body.rules, speed_range=1) if is_unstretched else body.rules, like)

    def cancel(self, body: _Run) -> None:
        self.trainer.cancel(self._sets.open(body.set), body.run)

    def miss(self, query: _MissQuery) -> web.StreamResponse:
        return web.FileResponse(run_files.miss_picture(self._folder_of(query)[0], query.number))

    def report(self, query: _Run) -> web.StreamResponse:
        headers = {"Content-Security-Policy": SHEET_POLICY, "Content-Type": "text/html; charset=utf-8"}
        return web.FileResponse(self._folder_of(query)[0] / run_files.REPORT, headers=headers)

    def download(self, query: _Run) -> web.StreamResponse:
        content, name = self.model(query)
        stem = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-")
        disposition = f'attachment; filename="{stem}.npz"'
        return web.Response(body=content, headers={"Content-Disposition": disposition})

    def model(self, query: _Run) -> tuple[bytes, str]:
        """The file and the name of a run's model."""
        folder, result = self._folder_of(query)
        return read_bytes(folder / run_files.MODEL), result.name

    def _folder_of(self, query: _Run) -> tuple[Path, run_files.Result]:
        return self.trainer.folder_of(self._sets.open(query.set), query.run)

    def _reviewed_folders(self, data_set: DataSet) -> dict[str, Path]:
        root = self._services.folder.absolute() / reviewed_folder.FOLDER_NAME
        return {shown(path.relative_to(root)): path for path in sorted(root.glob(f"*/{data_set.task}*/"))}


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/teach."""
    screen = Screen(services)

    def route(method: str, name: str, work: Callable[[Any], object], kind: type[Struct], *, asks: bool = False) -> None:
        async def handle(request: web.Request) -> web.StreamResponse:
            pool, parameters = services.station_pool if asks else None, await read_parameters(request, kind)
            answer = await asyncio.get_running_loop().run_in_executor(pool, work, parameters)
            return answer if isinstance(answer, web.StreamResponse) else json_response(answer)

        app.router.add_route(method, f"/api/teach/{name}", handle)

    async def upload(request: web.Request) -> web.Response:
        query = read_query(request, _File)
        too_large = PickglassError(f"{query.name[:100]} has more than {MAX_FILE_BYTES // 10**6} MB", "save it smaller")
        content = await read_file(request, MAX_FILE_BYTES, too_large)
        await asyncio.to_thread(screen.save_file, query, content)
        return json_response(None)

    async def send(request: web.Request) -> web.Response:
        body = await read_parameters(request, _Send)
        return await answer_order(services, body.order, *await asyncio.to_thread(screen.model, body))

    async def stop(_: web.Application) -> None:
        await asyncio.to_thread(screen.trainer.close)

    route("GET", "sets", screen.sets, _Nothing)
    route("POST", "sets", screen.create, _NewSet)
    route("POST", "discard", screen.discard, _Set)
    route("GET", "set", screen.look, _Look)
    route("GET", "reviewed", screen.reviewed, _Set)
    route("GET", "station", screen.at_station, _AtStation, asks=True)
    route("GET", "picture", screen.picture, _Picture)
    route("POST", "import", screen.take_in, _Import)
    route("POST", "capture", screen.capture, _Capture, asks=True)
    route("POST", "edit", screen.edit, _Edit)
    route("POST", "undo", screen.undo, _Undo)
    route("POST", "train", screen.train, _Train, asks=True)
    route("POST", "cancel", screen.cancel, _Run)
    route("GET", "miss", screen.miss, _MissQuery)
    route("GET", "report", screen.report, _Run)
    route("GET", "model", screen.download, _Run)
    app.router.add_post("/api/teach/upload", upload)
    app.router.add_post("/api/teach/send", send)
    app.on_cleanup.append(stop)
