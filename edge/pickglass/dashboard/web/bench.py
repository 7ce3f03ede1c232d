"""The addresses of the pilling bench screen. Each change answers with the whole job."""

import asyncio
from collections.abc import AsyncIterator, Callable
from itertools import accumulate, pairwise
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from pickglass.dashboard.bench.camera import BenchCamera, Upload
from pickglass.dashboard.bench.delivery import Delivery
from pickglass.dashboard.bench.job import GivenGrades, Job, Place, checked
from pickglass.dashboard.bench.sheet import job_report
from pickglass.dashboard.bench.store import JobStore
from pickglass.dashboard.bench.views import job_view, summary
from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import json_response, read_file, read_parameters, read_query, refusing_malformed
from pickglass.dashboard.web.sheets import Form, sheet_response
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import MAX_PUSHED_BYTES, MAX_VIEWS, PUSHED_TOO_MUCH, Count, Text
from pickglass.reports.bench_grades import Terms

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8,32}\Z")]
JobNumber = Annotated[int, Meta(ge=1, le=10**9)]
_Files = Annotated[list[tuple[Text, Count]], Meta(max_length=MAX_VIEWS)]


class JobQuery(Struct, kw_only=True):
    """A job."""

    job: JobNumber


class PictureQuery(JobQuery, kw_only=True):
    """One frame of a photograph."""

    id: Token
    frame: Count = 0
    original: bool = False


class Change(Struct, kw_only=True):
    """What every change has. Sent again with its token, it acts once."""

    by: Annotated[str, Meta(pattern=r"\S", max_length=64)]
    token: Token


class NewJob(Change, kw_only=True):
    """Begins a job."""

    terms: Terms


class JobChange(Change, kw_only=True):
    """A change to one job."""

    job: JobNumber


class Closing(JobChange, kw_only=True):
    """Closes or reopens it."""

    closed: bool


class TermsChange(JobChange, kw_only=True):
    """`seen` is the revision of the terms that the person has edited."""

    terms: Terms
    seen: Count


class CellChange(JobChange, kw_only=True):
    """`seen` is the revision of the cell that the person has before them."""

    specimen: Count
    rubs: Count
    seen: Count

    @property
    def place(self) -> Place:
        return self.specimen, self.rubs


class Grading(CellChange, kw_only=True):
    """Confirms or corrects a specimen's grades."""

    grades: GivenGrades


class Photographing(CellChange, kw_only=True):
    """A query. The body holds any pictures end to end, and `files` their names and sizes, as JSON."""

    files: str = "[]"


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/bench."""
    store, camera = JobStore(services.folder), BenchCamera(services.monitor, services.client)
    delivery = Delivery(store, services.reviews, services.data_sets)
    routes = web.RouteTableDef()

    def shown(job: Job) -> web.Response:
        return json_response(job_view(job, delivery))

    async def changed(change: JobChange, action: Callable[[Job], None]) -> web.Response:
        def apply() -> Job:
            job = store.change(change.job, change.token, action)
            delivery.wake(job.number)
            return job

        return shown(await asyncio.to_thread(apply))

    @routes.get("/api/bench/jobs")
    async def jobs(request: web.Request) -> web.Response:
        def listing() -> dict[str, object]:
            every, problems = store.read_all()
            return {"jobs": list(map(summary, every)), "problems": problems, "defaults": Terms(lot="", article="")}

        return json_response(await asyncio.to_thread(listing))

    @routes.post("/api/bench/jobs")
    async def begin(request: web.Request) -> web.Response:
        new = await read_parameters(request, NewJob)
        return shown(await asyncio.to_thread(store.create, new.terms, new.by, new.token))

    @routes.get("/api/bench/job")
    async def job(request: web.Request) -> web.Response:
        return shown(await asyncio.to_thread(store.read, (await read_parameters(request, JobQuery)).job))

    @routes.post("/api/bench/terms")
    async def terms(request: web.Request) -> web.Response:
        change = await read_parameters(request, TermsChange)
        return await changed(change, lambda job: job.change_terms(checked(change.terms), change.seen, change.by))

    @routes.post("/api/bench/close")
    async def close(request: web.Request) -> web.Response:
        change = await read_parameters(request, Closing)
        return await changed(change, lambda job: job.set_closed(change.closed, change.by))

    @routes.post("/api/bench/grade")
    async def grade(request: web.Request) -> web.Response:
        change = await read_parameters(request, Grading)
        return await changed(change, lambda job: job.grade(change.place, change.seen, change.grades, change.by))

    @routes.post("/api/bench/withdraw")
    async def withdraw(request: web.Request) -> web.Response:
        change = await read_parameters(request, CellChange)
        return await changed(change, lambda job: job.withdraw(change.place, change.seen, change.by))

    @routes.post("/api/bench/photograph")
    async def photograph(request: web.Request) -> web.Response:
        change, uploads = await _read_photographing(request)
        before = await asyncio.to_thread(store.read, change.job)
        if change.token in before.tokens:
            return shown(before)
        before.check_unconfirmed(change.place, change.seen)  # so that a stale page triggers nothing
        before.check_new_files(change.place, [upload.digest for upload in uploads])
        taken, frames = await services.asking(camera.photograph, before.terms, change.place, change.token, uploads)
        await asyncio.to_thread(store.save_frames, change.job, taken, frames)
        try:
            return await changed(change, lambda job: job.add_photograph(change.place, change.seen, taken, change.by))
        except PickglassError:
            # Someone else was quicker. The station's result must not count in place of theirs.
            await changed(change, lambda job: job.set_aside.append(taken))
            raise

    @routes.get("/api/bench/picture")
    async def picture(request: web.Request) -> web.StreamResponse:
        query = await read_parameters(request, PictureQuery)
        return web.FileResponse(store.frame_path(query.job, query.id, query.frame, preview=not query.original))

    @routes.get("/api/bench/report.{form:html|csv}")
    async def report(request: web.Request) -> web.Response:
        job = await asyncio.to_thread(store.read, (await read_parameters(request, JobQuery)).job)
        form: Form = "csv" if request.match_info["form"] == "csv" else "html"
        return await asyncio.to_thread(sheet_response, job_report(store, job), form, f"pilling {job.terms.lot}")

    async def delivering(app: web.Application) -> AsyncIterator[None]:
        delivery.start()
        yield
        await asyncio.to_thread(delivery.stop)

    app.cleanup_ctx.append(delivering)
    app.add_routes(routes)


async def _read_photographing(request: web.Request) -> tuple[Photographing, list[Upload]]:
    change = read_query(request, Photographing)
    content = await read_file(request, MAX_PUSHED_BYTES, PickglassError(*PUSHED_TOO_MUCH))
    with refusing_malformed():
        files = msgspec.json.decode(change.files, type=_Files)
    ends = list(accumulate((size for _, size in files), initial=0))
    if ends[-1] != len(content):
        raise web.HTTPBadRequest(text="The pictures did not arrive whole; send them again")
    return change, [
        Upload(content[start:end], name) for (name, _), (start, end) in zip(files, pairwise(ends), strict=True)
    ]
