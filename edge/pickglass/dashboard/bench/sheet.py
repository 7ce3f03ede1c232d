"""Hands a job to the reports."""

from pickglass.dashboard.bench.job import Cell, Job, Place
from pickglass.dashboard.bench.store import JobStore
from pickglass.errors import PickglassError
from pickglass.finding import cause_of
from pickglass.io.pictures import Image, read_picture
from pickglass.reports.bench import BenchTest, bench_report
from pickglass.reports.common import Report


def job_report(store: JobStore, job: Job) -> Report:
    """As the job stands, finished or not."""
    confirmed = [cell for cell in job.cells if cell.assessment]
    photographs = [cell.photograph for cell in confirmed if cell.photograph]
    results = [each.result for each in photographs if each.result and each.result.grade is not None]

    def picture(place: Place) -> Image | None:
        photograph = job.cell(place).photograph
        try:
            return read_picture(store.frame_path(job.number, photograph.id, 0, preview=True)) if photograph else None
        except PickglassError:
            return None  # the grade stands without it

    notes = {(cell.specimen, cell.rubs): note for cell in confirmed if (note := _note(cell))}
    stations = list(dict.fromkeys(each.station for each in photographs))
    models = list(dict.fromkeys(result.model for result in results))
    return bench_report(BenchTest(job.number, job.table, job.log, notes, stations, models, picture))


def _note(cell: Cell) -> str | None:
    photograph = cell.photograph
    if photograph is None or not photograph.frames:
        return "no picture"
    return f"picture refused: {cause_of(photograph.result)}" if photograph.result and photograph.refusal else None
